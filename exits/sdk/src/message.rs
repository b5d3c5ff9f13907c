//! A message, as a message or retry exit sees it.
//!
//! # Safety
//! A [`Message`] exists only within a hook, on its thread, and holds the message that the agent
//! gave that hook. What the agent lends lasts until the hook returns, and what it is given it
//! copies. Every `unsafe` block below rests on that.

use crate::abi;
use crate::context::{bytes, c_string, text};

/// A message that an exit may read and change.
///
/// Changes take effect when the exit passes the message. Setting a read-only field, or setting a
/// field to a value of the wrong type, closes the channel.
pub struct Message {
    message: *const abi::Message,
    host: &'static abi::Host,
}

/// The fields of a message besides its body. `xmitq_exit.h` gives the type of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Field {
    Destination = abi::DESTINATION,
    Id = abi::ID,
    CorrelationId = abi::CORRELATION_ID,
    Priority = abi::PRIORITY,
    Persistent = abi::PERSISTENT,
    Hops = abi::HOPS,
    Type = abi::TYPE,
    ReplyTo = abi::REPLY_TO,
    AddressedTo = abi::ADDRESSED_TO,
    Group = abi::GROUP,
    Sequence = abi::SEQUENCE,
    LastInGroup = abi::LAST_IN_GROUP,
    Report = abi::REPORT,
    Feedback = abi::FEEDBACK,
    BodyKind = abi::BODY_KIND,
    ContentType = abi::CONTENT_TYPE,
    Format = abi::FORMAT,
    Charset = abi::CHARSET,
    User = abi::USER,
    AccountingToken = abi::ACCOUNTING_TOKEN,
    IdentityData = abi::IDENTITY_DATA,
    ApplicationType = abi::APPLICATION_TYPE,
    Application = abi::APPLICATION,
    PutTime = abi::PUT_TIME,
    OriginData = abi::ORIGIN_DATA,
    Topic = abi::TOPIC,
}

/// The value of a field or a property, with its exact type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs)]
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
    Text(String),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    /// A time, in milliseconds since 1970.
    Timestamp(i64),
    /// A type that has no variant here, by its number, such as [`abi::AMQP`].
    Other(u32, Vec<u8>),
}

const ABSENT: abi::Value =
    abi::Value { kind: abi::ABSENT, integer: 0, real: 0.0, data: std::ptr::null(), len: 0 };

fn with_data(kind: u32, data: &[u8]) -> abi::Value {
    abi::Value { kind, data: data.as_ptr().cast(), len: data.len(), ..ABSENT }
}

impl Message {
    /// # Safety
    /// `message` is that of the running hook, and the result does not outlive the hook.
    pub(crate) unsafe fn new(message: *const abi::Message, host: &'static abi::Host) -> Self {
        Self { message, host }
    }

    /// Returns the body, without copying it.
    pub fn body(&self) -> &[u8] {
        // SAFETY: the message is the running hook's, and its body lasts until the hook returns.
        unsafe {
            let body = (self.host.get)(self.message, abi::BODY);
            bytes(body.data.cast(), body.len)
        }
    }

    /// Replaces the body.
    pub fn set_body(&mut self, body: impl AsRef<[u8]>) {
        self.set_field(abi::BODY, with_data(abi::BYTES, body.as_ref()));
    }

    /// Returns a field, if the message has it.
    pub fn get(&self, field: Field) -> Option<Value> {
        // SAFETY: the message is the running hook's, and the value is copied at once.
        unsafe { Value::from_abi((self.host.get)(self.message, field as u32)) }
    }

    /// Sets a field.
    pub fn set(&mut self, field: Field, value: impl Into<Value>) {
        self.set_field(field as u32, value.into().to_abi());
    }

    /// Removes a field.
    pub fn remove(&mut self, field: Field) {
        self.set_field(field as u32, ABSENT);
    }

    /// Returns a property, if the message has it.
    pub fn property(&self, name: &str) -> Option<Value> {
        // SAFETY: the message is the running hook's, and the value is copied at once.
        unsafe { Value::from_abi((self.host.property)(self.message, c_string(name).as_ptr())) }
    }

    /// Returns the names of the properties, in order.
    pub fn property_names(&self) -> impl Iterator<Item = &str> {
        // SAFETY: the message is the running hook's, and the name lasts until the hook returns.
        (0..).map_while(|index| unsafe { text((self.host.property_name)(self.message, index)) })
    }

    /// Sets a property. A property that already exists keeps its position.
    pub fn set_property(&mut self, name: &str, value: impl Into<Value>) {
        self.change_property(name, value.into().to_abi());
    }

    /// Removes a property.
    pub fn remove_property(&mut self, name: &str) {
        self.change_property(name, ABSENT);
    }

    fn set_field(&mut self, field: u32, value: abi::Value) {
        // SAFETY: the message is the running hook's, and the caller keeps `value` valid.
        unsafe { (self.host.set)(self.message, field, value) };
    }

    fn change_property(&mut self, name: &str, value: abi::Value) {
        // SAFETY: the message is the running hook's, and the caller keeps `value` valid.
        unsafe { (self.host.set_property)(self.message, c_string(name).as_ptr(), value) };
    }
}

impl Value {
    /// Returns the text, if the value is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Returns the value, if it is an integer of any type that an `i64` can hold.
    pub fn as_integer(&self) -> Option<i64> {
        let abi::Value { kind, integer, .. } = self.to_abi();
        let fits = (abi::I8..=abi::U32).contains(&kind) || (kind == abi::U64 && integer >= 0);
        fits.then_some(integer)
    }

    /// Converts the value for the agent. The result points into `self`.
    fn to_abi(&self) -> abi::Value {
        let integer = |kind, integer| abi::Value { kind, integer, ..ABSENT };
        match *self {
            Self::Null => integer(abi::NULL, 0),
            Self::Bool(value) => integer(abi::BOOL, value.into()),
            Self::I8(value) => integer(abi::I8, value.into()),
            Self::I16(value) => integer(abi::I16, value.into()),
            Self::I32(value) => integer(abi::I32, value.into()),
            Self::I64(value) => integer(abi::I64, value),
            Self::U8(value) => integer(abi::U8, value.into()),
            Self::U16(value) => integer(abi::U16, value.into()),
            Self::U32(value) => integer(abi::U32, value.into()),
            Self::U64(value) => integer(abi::U64, value as i64),
            Self::F32(value) => abi::Value { kind: abi::F32, real: value.into(), ..ABSENT },
            Self::F64(real) => abi::Value { kind: abi::F64, real, ..ABSENT },
            Self::Text(ref value) => with_data(abi::TEXT, value.as_bytes()),
            Self::Bytes(ref value) => with_data(abi::BYTES, value),
            Self::Uuid(ref value) => with_data(abi::UUID, value),
            Self::Timestamp(value) => integer(abi::TIMESTAMP, value),
            Self::Other(kind, ref value) => with_data(kind, value),
        }
    }

    /// # Safety
    /// The agent has just returned `value`.
    unsafe fn from_abi(value: abi::Value) -> Option<Self> {
        // SAFETY: the data of a value from the agent lasts until the hook returns.
        let data = unsafe { bytes(value.data.cast(), value.len) };
        let integer = value.integer;
        Some(match value.kind {
            abi::ABSENT => return None,
            abi::NULL => Self::Null,
            abi::BOOL => Self::Bool(integer != 0),
            abi::I8 => Self::I8(integer as i8),
            abi::I16 => Self::I16(integer as i16),
            abi::I32 => Self::I32(integer as i32),
            abi::I64 => Self::I64(integer),
            abi::U8 => Self::U8(integer as u8),
            abi::U16 => Self::U16(integer as u16),
            abi::U32 => Self::U32(integer as u32),
            abi::U64 => Self::U64(integer as u64),
            abi::F32 => Self::F32(value.real as f32),
            abi::F64 => Self::F64(value.real),
            abi::TEXT => Self::Text(String::from_utf8_lossy(data).into()),
            abi::BYTES => Self::Bytes(data.into()),
            abi::UUID => Self::Uuid(data.try_into().ok()?),
            abi::TIMESTAMP => Self::Timestamp(integer),
            kind => Self::Other(kind, data.into()),
        })
    }
}

macro_rules! values {
    ($($variant:ident $from:ty),*) => {
        $(impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

values! {
    Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64,
    Text &str, Text &String, Text String, Bytes &[u8], Bytes Vec<u8>
}
