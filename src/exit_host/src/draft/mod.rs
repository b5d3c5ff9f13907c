//! A message while a hook reads and changes it.

mod header_fields;

use bytes::Bytes;
use header_fields::{MessageField, WRONG_TYPE, read_header, write_header};
use std::cell::OnceCell;
use std::mem::take;
use xmitq_core::message::{Address, Content, Headers, Message, Oversized, Value};
use xmitq_exit::abi;
use xmitq_exit_base::Verdict;

const NOT_AN_ADDRESS: &str = "the value is not valid; an address is QUEUE@AGENT or QUEUE";

/// Collects a hook's changes, so that the message is encoded only once, and only if it changed.
pub struct Draft {
    message: Message,
    /// The headers are decoded when they are first needed.
    headers: OnceCell<Headers>,
    new_body: Option<Bytes>,
    content_changed: bool,
    redirected: bool,
    /// The limit that a change has exceeded. The message is then rejected.
    pub oversized: Option<Oversized>,
}

impl Draft {
    pub fn new(message: Message) -> Self {
        Self {
            message,
            headers: OnceCell::new(),
            new_body: None,
            content_changed: false,
            redirected: false,
            oversized: None,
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

    pub fn redirect(&mut self, destination: Address) {
        self.message.envelope.destination = Some(destination);
        self.redirected = true;
    }

    pub fn set_body(&mut self, body: Bytes) {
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

    /// Sets a field by its number. `None` clears the field.
    pub fn set(&mut self, field: u32, value: Option<Value>) -> Result<(), &'static str> {
        match (field, value) {
            (abi::BODY, Some(Value::Bytes(body))) => self.set_body(body),
            (abi::BODY, Some(Value::String(body))) => self.set_body(body.into()),
            (abi::BODY, _) | (abi::DESTINATION, None) => return Err(WRONG_TYPE),
            (abi::DESTINATION, value) => {
                self.message.envelope.destination.write(value).ok_or(NOT_AN_ADDRESS)?;
                self.redirected = true;
            }
            (abi::PRIORITY | abi::PERSISTENT | abi::HOPS | abi::TOPIC, _) => {
                return Err("the field is read-only");
            }
            (_, value) => self.edit_headers(|headers| write_header(headers, field, value))?,
        }
        Ok(())
    }

    /// Sets a property. `None` removes the property.
    pub fn set_property(&mut self, name: &str, value: Option<Value>) {
        self.edit_headers(|headers| match value {
            Some(value) => {
                // If a partner has repeated the name, the copies that the exit never saw must go.
                let mut is_first = true;
                headers.properties.retain(|(other, _)| other != name || take(&mut is_first));
                headers.set_property(name.into(), value);
            }
            None => headers.properties.retain(|(other, _)| other != name),
        });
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
