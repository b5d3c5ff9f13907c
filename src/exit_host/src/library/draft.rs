//! A message while a hook looks at it and changes it.

use super::abi::{self, BODY, DESTINATION, HOPS, PERSISTENT, PRIORITY, PUT_TIME};
use super::value::{BadValue, Lent};
use crate::Verdict;
use bytes::Bytes;
use std::cell::OnceCell;
use xmitq_core::message::{Address, Content, Headers, Id, Message, Oversized, Value};

pub struct Draft {
    message: Message,
    /// Decoded when first needed.
    headers: OnceCell<Headers>,
    body: Option<Bytes>,
    writable: bool,
    content_changed: bool,
    redirected: bool,
    oversized: Option<Oversized>,
    pub mistake: Option<String>,
    pub lent: Lent,
}

impl Draft {
    pub fn new(message: Message, writable: bool) -> Self {
        let (headers, body, content_changed, redirected, oversized, mistake, lent) =
            Default::default();
        Self {
            message,
            headers,
            body,
            writable,
            content_changed,
            redirected,
            oversized,
            mistake,
            lent,
        }
    }

    pub fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| self.message.content.headers())
    }

    fn edit_headers<T>(&mut self, edit: impl FnOnce(&mut Headers) -> T) -> T {
        let mut headers = self.headers.take().unwrap_or_else(|| self.message.content.headers());
        let result = edit(&mut headers);
        (self.headers, self.content_changed) = (headers.into(), true);
        result
    }

    fn body(&self) -> Bytes {
        let content = &self.message.content;
        self.body.clone().unwrap_or_else(|| content.encoded().slice_ref(content.body()))
    }

    /// A field of a later version is absent.
    pub fn get(&self, field: u32) -> Option<Value> {
        let (envelope, lane) = (&self.message.envelope, self.message.content.lane());
        match field {
            BODY => Some(Value::Bytes(self.body())),
            DESTINATION => envelope.destination.read(),
            PRIORITY => Some(Value::U64(lane.priority.into())),
            PERSISTENT => lane.persistent.read(),
            HOPS => envelope.hops.read(),
            abi::TOPIC => self.headers().topic.as_ref().map(|topic| topic.as_str().into()),
            _ => read_header(self.headers(), field),
        }
    }

    pub fn set(
        &mut self,
        field: u32,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<(), &'static str> {
        match (field, self.admit(value)?) {
            (BODY, Some(Value::Bytes(body))) => {
                (self.body, self.content_changed) = (Some(body), true)
            }
            (BODY, Some(Value::String(body))) => {
                (self.body, self.content_changed) = (Some(body.into()), true)
            }
            (BODY, _) | (DESTINATION, None) => return Err(WRONG_TYPE),
            (DESTINATION, value) => {
                self.message.envelope.destination.write(value).ok_or(WRONG_TYPE)?;
                self.redirected = true;
            }
            (PRIORITY | PERSISTENT | HOPS | abi::TOPIC, _) => return Err("the field is read only"),
            (_, value) => self.edit_headers(|headers| write_header(headers, field, value))?,
        }
        Ok(())
    }

    pub fn set_property(
        &mut self,
        name: &str,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<(), &'static str> {
        let value = self.admit(value)?;
        self.edit_headers(|headers| match value {
            Some(value) => headers.set_property(name.into(), value),
            None => headers.properties.retain(|(known, _)| known != name),
        });
        Ok(())
    }

    fn admit(
        &mut self,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<Option<Value>, &'static str> {
        match value {
            _ if !self.writable => Err("this hook may not change the message"),
            Ok(value) => Ok(value),
            Err(BadValue::Invalid(why)) => Err(why),
            Err(BadValue::TooLong(len)) => {
                self.oversized = Some(Oversized::Body(len));
                Err("the value is too long")
            }
        }
    }

    /// Growing too large is the fault of one message, not of the exit, so it overrides
    /// the mistake that the host function reported.
    pub fn take_mistake(&mut self) -> Option<String> {
        self.mistake.take().filter(|_| self.oversized.is_none())
    }

    pub fn finish(mut self) -> Verdict<Message> {
        if self.content_changed && self.oversized.is_none() {
            match Content::new(self.headers(), &self.body()) {
                Ok(content) => self.message.content = content,
                Err(oversized) => self.oversized = Some(oversized),
            }
        }
        match self.oversized {
            Some(oversized) => Verdict::Reject(oversized.into()),
            None if self.content_changed || self.redirected => Verdict::Replace(self.message),
            None => Verdict::Pass,
        }
    }
}

const WRONG_TYPE: &str = "the field cannot take that value";

/// Numbers the headers as `xmitq_exit.h` does, once for both reading and writing.
macro_rules! header_fields {
    ($($number:ident $($path:tt).+,)*) => {
        fn read_header(headers: &Headers, field: u32) -> Option<Value> {
            match field {
                $(abi::$number => headers.$($path).+.read(),)*
                PUT_TIME => headers.context.put_time.map(|time| Value::Timestamp(time.cast_signed())),
                _ => None,
            }
        }

        fn write_header(headers: &mut Headers, field: u32, value: Option<Value>) -> Result<(), &'static str> {
            match field {
                $(abi::$number => headers.$($path).+.write(value),)*
                PUT_TIME => headers.context.put_time.write(value),
                _ => return Err("the field is unknown"),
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

/// A type that a field has.
trait Typed: Sized {
    fn to_value(&self) -> Value;
    fn from_value(value: Value) -> Option<Self>;
}

/// A field. Writing fails if the value is of the wrong type.
trait Slot {
    fn read(&self) -> Option<Value>;
    fn write(&mut self, value: Option<Value>) -> Option<()>;
}

impl<T: Typed> Slot for Option<T> {
    fn read(&self) -> Option<Value> {
        self.as_ref().map(T::to_value)
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        *self = value.map_or(Some(None), |value| T::from_value(value).map(Some))?;
        Some(())
    }
}

impl Slot for u32 {
    fn read(&self) -> Option<Value> {
        Some(Value::U64((*self).into()))
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        *self = value.map_or(Some(0), u64::from_value)?.try_into().ok()?;
        Some(())
    }
}

impl Slot for bool {
    fn read(&self) -> Option<Value> {
        Some(Value::Bool(*self))
    }

    fn write(&mut self, value: Option<Value>) -> Option<()> {
        let Value::Bool(flag) = value.unwrap_or(Value::Bool(false)) else { return None };
        *self = flag;
        Some(())
    }
}

impl Typed for u64 {
    fn to_value(&self) -> Value {
        Value::U64(*self)
    }

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::I8(n) => n.try_into().ok(),
            Value::I16(n) => n.try_into().ok(),
            Value::I32(n) => n.try_into().ok(),
            Value::I64(n) | Value::Timestamp(n) => n.try_into().ok(),
            Value::U8(n) => Some(n.into()),
            Value::U16(n) => Some(n.into()),
            Value::U32(n) => Some(n.into()),
            Value::U64(n) => Some(n),
            _ => None,
        }
    }
}

impl Typed for String {
    fn to_value(&self) -> Value {
        Value::String(self.clone())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::String(text) = value { Some(text) } else { None }
    }
}

impl Typed for Bytes {
    fn to_value(&self) -> Value {
        Value::Bytes(self.clone())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }
}

impl Typed for Id {
    fn to_value(&self) -> Value {
        self.clone().into()
    }

    fn from_value(value: Value) -> Option<Self> {
        value.try_into().ok()
    }
}

impl Typed for Address {
    fn to_value(&self) -> Value {
        Value::String(self.to_string())
    }

    fn from_value(value: Value) -> Option<Self> {
        String::from_value(value)?.parse().ok()
    }
}
