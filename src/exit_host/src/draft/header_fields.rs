//! Reads and writes the fields of a message as values, by their numbers in `xmitq_exit.h`.

use bytes::Bytes;
use xmitq_core::message::{Address, Headers, Id, Value};
use xmitq_exit::abi;

pub const WRONG_TYPE: &str = "the value is not valid for this field";

/// Defines `read_header` and `write_header` from one list of numbers and fields.
macro_rules! header_fields {
    ($($number:ident $($path:tt).+,)*) => {
        pub fn read_header(headers: &Headers, field: u32) -> Option<Value> {
            match field {
                $(abi::$number => headers.$($path).+.read(),)*
                abi::PUT_TIME => headers.context.put_time.map(|time| Value::Timestamp(time.cast_signed())),
                _ => None,
            }
        }

        pub fn write_header(headers: &mut Headers, field: u32, value: Option<Value>) -> Result<(), &'static str> {
            match field {
                $(abi::$number => headers.$($path).+.write(value),)*
                abi::PUT_TIME => headers.context.put_time.write(value),
                _ => return Err("there is no field with this number"),
            }
            .ok_or(WRONG_TYPE)
        }
    };
}

header_fields! {
    ID id,
    CORRELATION_ID correlation_id,
    TYPE message_type,
    REPLY_TO reply_to,
    ADDRESSED_TO addressed_to,
    GROUP group,
    SEQUENCE sequence,
    LAST_IN_GROUP last_in_group,
    REPORT report,
    FEEDBACK feedback,
    BODY_KIND body_kind.0,
    CONTENT_TYPE content_type,
    FORMAT format,
    CHARSET charset,
    USER context.user,
    ACCOUNTING_TOKEN context.accounting_token,
    IDENTITY_DATA context.identity_data,
    APPLICATION_TYPE context.application_type,
    APPLICATION context.application,
    ORIGIN_DATA context.origin_data,
}

/// A type that converts to and from a [`Value`].
trait ValueType: Sized {
    fn to_value(&self) -> Value;
    fn from_value(value: Value) -> Option<Self>;
}

/// A field of a message. Writing `None` clears the field. Writing returns `None` if the value has
/// the wrong type.
pub trait MessageField {
    fn read(&self) -> Option<Value>;
    fn write(&mut self, value: Option<Value>) -> Option<()>;
}

impl<T: ValueType> MessageField for Option<T> {
    fn read(&self) -> Option<Value> {
        self.as_ref().map(T::to_value)
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        *self = match value {
            Some(value) => Some(T::from_value(value)?),
            None => None,
        };
        Some(())
    }
}

impl MessageField for u32 {
    fn read(&self) -> Option<Value> {
        Some(Value::U64((*self).into()))
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        let number = value.map_or(Some(0), u64::from_value)?;
        *self = number.try_into().ok()?;
        Some(())
    }
}

impl MessageField for bool {
    fn read(&self) -> Option<Value> {
        Some(Value::Bool(*self))
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        let Value::Bool(flag) = value.unwrap_or(Value::Bool(false)) else { return None };
        *self = flag;
        Some(())
    }
}

impl ValueType for u64 {
    fn to_value(&self) -> Value {
        Value::U64(*self)
    }

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::I8(number) => number.try_into().ok(),
            Value::I16(number) => number.try_into().ok(),
            Value::I32(number) => number.try_into().ok(),
            Value::I64(number) | Value::Timestamp(number) => number.try_into().ok(),
            Value::U8(number) => Some(number.into()),
            Value::U16(number) => Some(number.into()),
            Value::U32(number) => Some(number.into()),
            Value::U64(number) => Some(number),
            _ => None,
        }
    }
}

impl ValueType for String {
    fn to_value(&self) -> Value {
        Value::String(self.clone())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::String(text) = value { Some(text) } else { None }
    }
}

impl ValueType for Bytes {
    fn to_value(&self) -> Value {
        Value::Bytes(self.clone())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }
}

impl ValueType for Id {
    fn to_value(&self) -> Value {
        self.clone().into()
    }

    fn from_value(value: Value) -> Option<Self> {
        value.try_into().ok()
    }
}

impl ValueType for Address {
    fn to_value(&self) -> Value {
        Value::String(self.to_string())
    }

    fn from_value(value: Value) -> Option<Self> {
        String::from_value(value)?.parse().ok()
    }
}
