//! Defines typed ids and property values. Each is encoded as a type byte followed by its data.

use super::fields::{Field, Malformed, WriteFields};
use bytes::Bytes;
use std::fmt;
use uuid::Uuid;

const NULL: u8 = 0;
const BOOL: u8 = 1;
const I8: u8 = 2;
const I16: u8 = 3;
const I32: u8 = 4;
const I64: u8 = 5;
const U8: u8 = 6;
const U16: u8 = 7;
const U32: u8 = 8;
const U64: u8 = 9;
const F32: u8 = 10;
const F64: u8 = 11;
const STRING: u8 = 12;
const BYTES: u8 = 13;
const UUID: u8 = 14;
const TIMESTAMP: u8 = 15;

/// The value of a property, or one value in a map or a stream.
///
/// It keeps the exact type that its sender gave it, across every hop. Booleans, signed integers,
/// floats, strings and `Vec<u8>` convert into it.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value. This is not the same as a property that is absent.
    Null,
    /// True or false.
    Bool(bool),
    /// A signed 8-bit integer, which is `byte` in JMS.
    I8(i8),
    /// A signed 16-bit integer, which is `short` in JMS.
    I16(i16),
    /// A signed 32-bit integer, which is `int` in JMS.
    I32(i32),
    /// A signed 64-bit integer, which is `long` in JMS.
    I64(i64),
    /// An unsigned 8-bit integer.
    U8(u8),
    /// An unsigned 16-bit integer.
    U16(u16),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// An unsigned 64-bit integer.
    U64(u64),
    /// A 32-bit floating-point number, which is `float` in JMS.
    F32(f32),
    /// A 64-bit floating-point number, which is `double` in JMS.
    F64(f64),
    /// Unicode text.
    String(String),
    /// Uninterpreted bytes.
    Bytes(Bytes),
    /// A UUID.
    Uuid(Uuid),
    /// A time, in milliseconds since the start of 1970 in UTC.
    Timestamp(i64),
    /// A value of a type that has no variant, as the number of the type and the bytes that came.
    /// Type 16 holds one value as AMQP 1.0 encodes it, such as a character or a list.
    Other(u8, Bytes),
}

fn write_typed(out: &mut Vec<u8>, tag: u64, kind: u8, data: &[u8]) {
    out.open_field(tag, 1 + data.len());
    out.push(kind);
    out.extend_from_slice(data);
}

impl Value {
    #[doc(hidden)]
    pub fn write(&self, tag: u64, out: &mut Vec<u8>) {
        let mut typed = |kind, data: &[u8]| write_typed(out, tag, kind, data);
        match self {
            Self::Null => typed(NULL, &[]),
            Self::Bool(v) => typed(BOOL, &[u8::from(*v)]),
            Self::I8(v) => typed(I8, &v.to_be_bytes()),
            Self::I16(v) => typed(I16, &v.to_be_bytes()),
            Self::I32(v) => typed(I32, &v.to_be_bytes()),
            Self::I64(v) => typed(I64, &v.to_be_bytes()),
            Self::U8(v) => typed(U8, &v.to_be_bytes()),
            Self::U16(v) => typed(U16, &v.to_be_bytes()),
            Self::U32(v) => typed(U32, &v.to_be_bytes()),
            Self::U64(v) => typed(U64, &v.to_be_bytes()),
            Self::F32(v) => typed(F32, &v.to_be_bytes()),
            Self::F64(v) => typed(F64, &v.to_be_bytes()),
            Self::String(v) => typed(STRING, v.as_bytes()),
            Self::Bytes(v) => typed(BYTES, v),
            Self::Uuid(v) => typed(UUID, v.as_bytes()),
            Self::Timestamp(v) => typed(TIMESTAMP, &v.to_be_bytes()),
            Self::Other(kind, data) => typed(*kind, data),
        }
    }

    #[doc(hidden)]
    pub fn read(field: &Field) -> Result<Self, Malformed> {
        let mut rest = *field;
        let kind = *rest.data.split_off_first().ok_or(field.invalid())?;
        Ok(match kind {
            NULL => rest.array::<0>().map(|_| Self::Null)?,
            BOOL => Self::Bool(rest.array()? != [0]),
            I8 => Self::I8(i8::from_be_bytes(rest.array()?)),
            I16 => Self::I16(i16::from_be_bytes(rest.array()?)),
            I32 => Self::I32(i32::from_be_bytes(rest.array()?)),
            I64 => Self::I64(i64::from_be_bytes(rest.array()?)),
            U8 => Self::U8(u8::from_be_bytes(rest.array()?)),
            U16 => Self::U16(u16::from_be_bytes(rest.array()?)),
            U32 => Self::U32(u32::from_be_bytes(rest.array()?)),
            U64 => Self::U64(u64::from_be_bytes(rest.array()?)),
            F32 => Self::F32(f32::from_be_bytes(rest.array()?)),
            F64 => Self::F64(f64::from_be_bytes(rest.array()?)),
            STRING => Self::String(rest.text()?),
            BYTES => Self::Bytes(rest.bytes()),
            UUID => Self::Uuid(Uuid::from_bytes(rest.array()?)),
            TIMESTAMP => Self::Timestamp(i64::from_be_bytes(rest.array()?)),
            _ => Self::Other(kind, rest.bytes()),
        })
    }
}

macro_rules! from_types {
    ($into:ident: $($type:ty => $variant:ident,)*) => {
        $(impl From<$type> for $into {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

from_types! { Value:
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, f32 => F32, f64 => F64,
    &str => String, String => String, Vec<u8> => Bytes,
}
from_types! { Id: &str => String, String => String, u64 => U64, Vec<u8> => Bytes, }

/// The id of a message or of a group, or a correlation id.
///
/// It keeps its type across every hop, and `==` compares the type too. Filters and selectors
/// compare only the text that `Display` gives, so for them `Id::U64(7)` matches the string `"7"`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Id {
    /// A binary id, as IBM MQ's programs use. Its text is lower-case hexadecimal.
    Bytes(Bytes),
    /// An id that is text.
    String(String),
    /// A UUID. Its text is in lower case, with hyphens.
    Uuid(Uuid),
    /// A number. Its text is decimal.
    U64(u64),
}

impl Id {
    /// JMS over AMQP shows an id with its type, as in `ID:AMQP_ULONG:7`. Returns the id's own text,
    /// if `text` has that form.
    #[doc(hidden)]
    pub fn without_jms_type(text: &str) -> Option<String> {
        match text.strip_prefix("ID:AMQP_")?.split_once(':')? {
            ("UUID" | "ULONG" | "BINARY", id) => Some(id.to_lowercase()),
            ("STRING" | "NO_PREFIX", id) => Some(id.into()),
            _ => None,
        }
    }

    #[doc(hidden)]
    pub fn write(&self, tag: u64, out: &mut Vec<u8>) {
        Value::from(self.clone()).write(tag, out);
    }

    #[doc(hidden)]
    pub fn read(field: &Field) -> Result<Self, Malformed> {
        Value::read(field)?.try_into().map_err(|()| field.invalid())
    }
}

impl From<Id> for Value {
    fn from(id: Id) -> Self {
        match id {
            Id::Bytes(v) => Self::Bytes(v),
            Id::String(v) => Self::String(v),
            Id::Uuid(v) => Self::Uuid(v),
            Id::U64(v) => Self::U64(v),
        }
    }
}

impl TryFrom<Value> for Id {
    type Error = ();

    fn try_from(value: Value) -> Result<Self, ()> {
        match value {
            Value::Bytes(v) => Ok(Self::Bytes(v)),
            Value::String(v) => Ok(Self::String(v)),
            Value::Uuid(v) => Ok(Self::Uuid(v)),
            Value::U64(v) => Ok(Self::U64(v)),
            _ => Err(()),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bytes(v) => f.write_str(&hex::encode(v)),
            Self::String(v) => f.write_str(v),
            Self::Uuid(v) => v.fmt(f),
            Self::U64(v) => v.fmt(f),
        }
    }
}
