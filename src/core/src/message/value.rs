//! Typed ids and property values. Each is encoded as a type byte, then its data.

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

/// A property's value. It keeps the exact type that the putter gave it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is named for its type")]
pub enum Value {
    Null,
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    F32(f32),
    F64(f64),
    String(String),
    Bytes(Bytes),
    Uuid(Uuid),
    /// Milliseconds since 1970.
    Timestamp(i64),
    /// A type that has no variant, carried as it came. Type 16 is one value as AMQP 1.0 encodes
    /// it, such as a character or a list.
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

/// A message, correlation or group id. It keeps its type, and is compared with others by its text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named for its type")]
pub enum Id {
    Bytes(Bytes),
    String(String),
    Uuid(Uuid),
    U64(u64),
}

impl Id {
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
