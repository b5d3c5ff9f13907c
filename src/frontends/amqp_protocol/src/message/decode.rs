//! Turning an AMQP message into one that the agent stores.

use super::annotations::{
    DELIVERY_DELAY, DELIVERY_TIME, JMS_DESTINATION, JMS_MESSAGE_TYPE, JMS_REPLY_TO,
    JmsDestinationType, POSITION,
};
use super::body;
use super::properties::{PropertyFields, field, read_properties, reply_to_text};
use super::remainder::Remainder;
use super::sections::{
    SectionKind, Sections, encode_application_properties, list_fields, read_application_properties,
    read_milliseconds, read_unsigned,
};
use crate::node::Node;
use std::borrow::Cow;
use std::time::Duration;
use xmitq_core::message::amqp::{Invalid, Item, read_value};
use xmitq_core::message::{BodyKind, Content, Headers, Name, Oversized, Reason, Value, media};
use xmitq_manager::Checked;

/// AMQP's priorities go up to 255, and the agent's only up to this.
const MAX_PRIORITY: u64 = 9;

/// A message that has been read, and that the agent has yet to stamp.
pub struct DecodedMessage<'a> {
    pub headers: Headers,
    sections: Sections<'a>,
    properties: PropertyFields<'a>,
}

impl<'a> DecodedMessage<'a> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, Invalid> {
        let sections = Sections::split(payload)?;
        let properties = list_fields(sections.value(SectionKind::Properties));
        let [durable, priority] = list_fields(sections.value(SectionKind::Header));
        let priority =
            read_unsigned(priority).and_then(|number| number.min(MAX_PRIORITY).try_into().ok());
        let application_properties = sections.value(SectionKind::ApplicationProperties);
        let headers = Headers {
            persistent: read_value(durable) == Value::Bool(true),
            priority: priority.unwrap_or_default(),
            properties: read_application_properties(application_properties)?,
            ..read_properties(&properties)
        };
        let mut message = Self { headers, sections, properties };
        match message.node(field::REPLY_TO, JMS_REPLY_TO) {
            Some(Ok(Node::Queue(address))) => message.headers.reply_to = Some(address),
            Some(Ok(Node::Topic(topic))) => message.headers.reply_topic = Some(topic),
            // An address that means nothing here still reaches the consumer, in the remainder.
            Some(Err(_)) | None => {}
        }
        message.set_body_kind();
        Ok(message)
    }

    fn annotation(&self, name: &str) -> Option<Item<'a>> {
        let mut pairs = self.sections.value(SectionKind::MessageAnnotations).pairs();
        pairs.find(|(key, _)| key.data == name.as_bytes()).map(|(_, value)| value)
    }

    /// Parses the address in a field. JMS says in an annotation whether the address is a topic.
    fn node(&self, index: usize, type_annotation: &str) -> Option<Checked<Node>> {
        let address = self.properties[index].text()?;
        let jms_type = self.annotation(type_annotation).and_then(read_unsigned);
        Some(Node::parse(address, jms_type.is_some_and(JmsDestinationType::is_topic)))
    }

    pub fn to(&self) -> Option<Checked<Node>> {
        self.node(field::TO, JMS_DESTINATION)
    }

    /// Returns the user that the message claims to be from.
    pub fn user_id(&self) -> Option<Cow<'a, str>> {
        let user_id = self.properties[field::USER_ID].data;
        (!user_id.is_empty()).then(|| String::from_utf8_lossy(user_id))
    }

    /// If this is a copy of a message that `agent` delivered, returns that message's number in the
    /// agent's store.
    pub fn delivered_message_number(&self, agent: &Name) -> Option<u64> {
        let (n, from) = self.annotation(POSITION)?.text()?.split_once('@')?;
        n.parse().ok().filter(|_| from == agent.as_str())
    }

    /// Returns the shorter of `ttl` and the time until `absolute-expiry-time`. That time is
    /// measured from `creation-time` if the message has one. Both come from the client's clock, so
    /// it does no harm if that clock is wrong.
    pub fn time_to_live(&self, now: u64) -> Checked<Option<Duration>> {
        let [_durable, _priority, ttl] = list_fields(self.sections.value(SectionKind::Header));
        let start = self.headers.created.unwrap_or(now);
        let expiry = read_milliseconds(self.properties[field::ABSOLUTE_EXPIRY_TIME]);
        let until_expiry = expiry.map(|expiry| expiry.saturating_sub(start));
        if until_expiry == Some(0) {
            return Err(Reason::Expired.because(match self.headers.created {
                Some(_) => {
                    "the message has already expired: its absolute-expiry-time is not later than \
                     its creation-time"
                }
                None => {
                    "the message has already expired: its absolute-expiry-time is in the past; if \
                     the producer's clock is wrong, either correct the clock or make the producer \
                     set creation-time on each message"
                }
            }));
        }
        let shorter = [read_milliseconds(ttl), until_expiry].into_iter().flatten().min();
        Ok(shorter.map(Duration::from_millis))
    }

    /// Returns how long the message must be held back. JMS sets a delivery time by adding a delay
    /// to the time of the send, so for JMS the delay is measured from `creation-time`. For any
    /// other client it is measured from `now`.
    pub fn delay(&self, now: u64, is_jms: bool) -> Checked<Option<Duration>> {
        let start = self.headers.created.filter(|_| is_jms).unwrap_or(now);
        let delivery_time = self.time_annotation(DELIVERY_TIME)?;
        let until_delivery_time = delivery_time.map(|time| time.saturating_sub(start));
        let delay = until_delivery_time.max(self.time_annotation(DELIVERY_DELAY)?);
        Ok(delay.filter(|&delay| delay > 0).map(Duration::from_millis))
    }

    /// Reads an annotation in milliseconds. A value of another type is refused, because ignoring it
    /// would deliver the message early.
    fn time_annotation(&self, name: &str) -> Checked<Option<u64>> {
        let Some(item) = self.annotation(name) else { return Ok(None) };
        match read_value(item) {
            Value::Null => Ok(None),
            // JavaScript and Python programs often compute a time as a floating-point number.
            Value::F64(ms) if ms.is_finite() => Ok(Some(ms as u64)),
            Value::I8(..0) | Value::I16(..0) | Value::I32(..0) | Value::I64(..0) => Ok(None),
            _ => read_unsigned(item).map(Some).ok_or_else(|| {
                Reason::BadRequest.because(format!(
                    "the message annotation {name} is not valid; it must be a number of \
                     milliseconds"
                ))
            }),
        }
    }

    fn set_body_kind(&mut self) {
        let Some(first) = self.sections.body().next() else {
            self.headers.body_kind = BodyKind::EMPTY;
            return;
        };
        let content_type = self.headers.content_type.as_deref();
        let jms_type = self.annotation(JMS_MESSAGE_TYPE).and_then(read_unsigned);
        self.headers.body_kind = body::classify(first, content_type.unwrap_or_default(), jms_type);
        if first.kind == SectionKind::Data && self.headers.body_kind == BodyKind::TEXT {
            self.headers.charset = content_type.and_then(media::charset);
        }
    }

    /// Encodes the message for the store, together with its remainder.
    pub fn into_content(self) -> Result<Content, Oversized> {
        let Self { mut headers, sections, .. } = self;
        let mut body_sections = Vec::new();
        let mut body_parts = Vec::new();
        for section in sections.body() {
            let (prefix, part) = body::split_section(section);
            body_sections.push((prefix, part.len()));
            body_parts.push(part);
        }
        let mut application_properties = sections.bytes(SectionKind::ApplicationProperties);
        if application_properties == encode_application_properties(&headers.properties) {
            application_properties = &[];
        }
        let reply_to = reply_to_text(&headers);
        let remainder = Remainder {
            annotations: sections.bytes(SectionKind::MessageAnnotations),
            properties: sections.bytes(SectionKind::Properties),
            application_properties,
            footer: sections.bytes(SectionKind::Footer),
            body_sections,
            reply_to: reply_to.as_bytes(),
            body_kind: headers.body_kind,
            charset: headers.charset.as_deref().unwrap_or_default().as_bytes(),
        };
        headers.amqp = Some(remainder.encode());
        match body_parts[..] {
            [only] => Content::new(&headers, only),
            _ => Content::new(&headers, &body_parts.concat()),
        }
    }
}
