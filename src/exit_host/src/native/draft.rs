//! A message while a hook reads and changes it.

use super::header_fields::{MessageField, WRONG_TYPE, read_header, write_header};
use super::value::{BadValue, LentData};
use bytes::Bytes;
use std::cell::OnceCell;
use xmitq_core::message::{Content, Headers, Message, Oversized, Value};
use xmitq_exit::abi;
use xmitq_exit_base::Verdict;

/// Collects a hook's changes, so that the message is encoded only once, and only if it changed.
pub struct Draft {
    message: Message,
    /// The headers are decoded when they are first needed.
    headers: OnceCell<Headers>,
    new_body: Option<Bytes>,
    writable: bool,
    content_changed: bool,
    redirected: bool,
    oversized: Option<Oversized>,
    /// The first misuse of a callback on this message.
    pub misuse: Option<String>,
    pub lent: LentData,
}

impl Draft {
    pub fn new(message: Message, writable: bool) -> Self {
        Self {
            message,
            headers: OnceCell::new(),
            new_body: None,
            writable,
            content_changed: false,
            redirected: false,
            oversized: None,
            misuse: None,
            lent: LentData::default(),
        }
    }

    pub fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| self.message.content.headers())
    }

    fn edit_headers<T>(&mut self, edit: impl FnOnce(&mut Headers) -> T) -> T {
        let mut headers = self.headers.take().unwrap_or_else(|| self.message.content.headers());
        let result = edit(&mut headers);
        self.headers = headers.into();
        self.content_changed = true;
        result
    }

    fn body(&self) -> Bytes {
        let content = &self.message.content;
        self.new_body.clone().unwrap_or_else(|| content.encoded().slice_ref(content.body()))
    }

    fn set_body(&mut self, body: Bytes) {
        self.new_body = Some(body);
        self.content_changed = true;
    }

    /// Returns a field by its number. A field from a later version of the interface is absent.
    pub fn get(&self, field: u32) -> Option<Value> {
        let envelope = &self.message.envelope;
        let lane = self.message.content.lane();
        match field {
            abi::BODY => Some(Value::Bytes(self.body())),
            abi::DESTINATION => envelope.destination.read(),
            abi::PRIORITY => Some(Value::U64(lane.priority.into())),
            abi::PERSISTENT => lane.persistent.read(),
            abi::HOPS => envelope.hops.read(),
            abi::TOPIC => self.headers().topic.as_ref().map(|topic| topic.as_str().into()),
            _ => read_header(self.headers(), field),
        }
    }

    pub fn set(
        &mut self,
        field: u32,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<(), &'static str> {
        match (field, self.check_write(value)?) {
            (abi::BODY, Some(Value::Bytes(body))) => self.set_body(body),
            (abi::BODY, Some(Value::String(body))) => self.set_body(body.into()),
            (abi::BODY, _) | (abi::DESTINATION, None) => return Err(WRONG_TYPE),
            (abi::DESTINATION, value) => {
                self.message.envelope.destination.write(value).ok_or(WRONG_TYPE)?;
                self.redirected = true;
            }
            (abi::PRIORITY | abi::PERSISTENT | abi::HOPS | abi::TOPIC, _) => {
                return Err("the field is read-only");
            }
            (_, value) => self.edit_headers(|headers| write_header(headers, field, value))?,
        }
        Ok(())
    }

    pub fn set_property(
        &mut self,
        name: &str,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<(), &'static str> {
        let value = self.check_write(value)?;
        self.edit_headers(|headers| match value {
            Some(value) => headers.set_property(name.into(), value),
            None => headers.properties.retain(|(other, _)| other != name),
        });
        Ok(())
    }

    /// Returns the value to write, if the hook may write and the value is valid.
    fn check_write(
        &mut self,
        value: Result<Option<Value>, BadValue>,
    ) -> Result<Option<Value>, &'static str> {
        if !self.writable {
            return Err("this hook is not allowed to change the message");
        }
        value.map_err(|error| match error {
            BadValue::Invalid(problem) => problem,
            BadValue::TooLong(len) => {
                self.oversized = Some(Oversized::Body(len));
                "the value is too long"
            }
        })
    }

    /// Returns the first misuse, unless the message grew too large. Growing too large is the fault
    /// of one message and not of the exit, so the message is rejected and the channel stays open.
    pub fn take_misuse(&mut self) -> Option<String> {
        self.misuse.take().filter(|_| self.oversized.is_none())
    }

    /// Applies the changes.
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
