//! Turning a stored message into an AMQP message.

use super::annotations::{
    DEAD_LETTER_DETAIL, DEAD_LETTER_QUEUE, DEAD_LETTER_REASON, DELIVERY_TIME, JMS_DESTINATION,
    JMS_MESSAGE_TYPE, JMS_REPLY_TO, JmsDestinationType, POSITION, RETAINED,
};
use super::body::{BodyEncoding, JAVA_OBJECT, is_utf8};
use super::properties::{
    PropertyFields, destination_node, field, read_properties, reply_to_node, reply_to_text,
};
use super::remainder::Remainder;
use super::sections::{
    Section, SectionKind, Sections, encode_application_properties, list_fields,
    read_application_properties,
};
use crate::node::Node;
use xmitq_core::message::amqp::{Item, code, write_compound, write_list, write_sized, write_value};
use xmitq_core::message::{
    BodyKind, DedupeKey, Envelope, Headers, Message, Name, Retention, Value,
};

/// Where a message is delivered from.
pub struct Position {
    pub agent: Name,
    /// This is the message's number in that agent's store.
    pub n: u64,
}

struct Encoder<'a> {
    position: Option<&'a Position>,
    envelope: &'a Envelope,
    headers: &'a Headers,
    body: &'a [u8],
    /// Only a message that came by AMQP has a remainder.
    remainder: Option<Remainder<'a>>,
    out: Vec<u8>,
}

/// Encodes a message for a consumer. `now` is in milliseconds since 1970.
pub fn encode(message: &Message, position: Option<&Position>, now: u64) -> Vec<u8> {
    let Message { envelope, content } = message;
    let headers = content.headers();
    let mut encoder = Encoder {
        position,
        envelope,
        headers: &headers,
        body: content.body(),
        remainder: headers.amqp.as_ref().and_then(|encoded| Remainder::decode(encoded).ok()),
        out: Vec::with_capacity(content.encoded().len() + 128),
    };
    encoder.write_header(now);
    encoder.write_annotations();
    encoder.write_properties();
    encoder.write_application_properties();
    encoder.write_body();
    encoder.write_footer();
    encoder.out
}

fn timestamp(milliseconds: u64) -> Value {
    Value::Timestamp(milliseconds.try_into().unwrap_or(i64::MAX))
}

fn text(text: impl ToString) -> Value {
    Value::String(text.to_string())
}

fn jms_destination_type(node: Node) -> Value {
    Value::I8(JmsDestinationType::from_node(&node) as i8)
}

impl<'a> Encoder<'a> {
    /// Returns a section as the producer sent it, if the remainder has it and it is well formed.
    fn original_section(&self, kind: SectionKind) -> Option<Section<'a>> {
        self.remainder.as_ref()?.section(kind)
    }

    fn has_original_body_type(&self) -> bool {
        let Some(remainder) = &self.remainder else { return false };
        let charset = self.headers.charset.as_deref().unwrap_or_default();
        remainder.body_kind == self.headers.body_kind && remainder.charset == charset.as_bytes()
    }

    fn has_original_reply_to(&self) -> bool {
        let Some(remainder) = &self.remainder else { return false };
        remainder.reply_to == reply_to_text(self.headers).as_bytes()
    }

    fn write_header(&mut self, now: u64) {
        let expiry = self.envelope.expires_at();
        let ttl = expiry.and_then(|expiry| u32::try_from(expiry.saturating_sub(now).max(1)).ok());
        // A message that was only prefetched leaves no trace, so the agent cannot tell a client
        // that it is the first to acquire one.
        let first_acquirer = false;
        let fields = [
            Value::Bool(self.headers.persistent),
            Value::U8(self.headers.priority.index() as u8),
            ttl.map_or(Value::Null, Value::U32),
            Value::Bool(first_acquirer),
            Value::U32(self.envelope.deliveries),
        ];
        SectionKind::Header.write_descriptor(&mut self.out);
        write_list(&fields, &mut self.out);
    }

    /// Returns the annotations that the agent sets. Each replaces the producer's annotation of that
    /// name, or removes it if the value is `None`.
    fn agent_annotations(&self) -> Vec<(&'static str, Option<Value>)> {
        let envelope = self.envelope;
        let dead_letter = envelope.dead_letter.as_ref();
        let mut annotations = vec![
            (DEAD_LETTER_REASON, dead_letter.map(|dead| text(&dead.why.reason))),
            (DEAD_LETTER_DETAIL, dead_letter.map(|dead| text(&dead.why.detail))),
            (DEAD_LETTER_QUEUE, dead_letter.and(envelope.destination.as_ref()).map(text)),
            (RETAINED, (envelope.retention == Retention::Retained).then_some(true.into())),
        ];
        if self.headers.property(DedupeKey::PROPERTY).is_some() {
            let position = self.position.map(|Position { agent, n }| format!("{n}@{agent}"));
            annotations.push((POSITION, position.map(Value::String)));
        }
        if !self.has_original_body_type() {
            let jms_type = BodyEncoding::choose(self.headers, self.body).jms_type;
            annotations.push((JMS_MESSAGE_TYPE, jms_type.map(|class| Value::I8(class as i8))));
        }
        if !self.has_original_reply_to() {
            annotations.push((JMS_REPLY_TO, reply_to_node(self.headers).map(jms_destination_type)));
        }
        if self.remainder.is_none() {
            annotations
                .push((JMS_DESTINATION, destination_node(self.headers).map(jms_destination_type)));
            annotations.push((DELIVERY_TIME, envelope.delivery_time.map(timestamp)));
        }
        annotations
    }

    fn write_annotations(&mut self) {
        let agent_annotations = self.agent_annotations();
        let mut items = Vec::with_capacity(80);
        let mut count = 0;
        if let Some(original) = self.original_section(SectionKind::MessageAnnotations) {
            for (key, value) in original.value.pairs() {
                if agent_annotations.iter().all(|(name, _)| name.as_bytes() != key.data) {
                    key.write(&mut items);
                    value.write(&mut items);
                    count += 2;
                }
            }
        }
        for (name, value) in agent_annotations {
            if let Some(value) = value {
                write_sized(code::SYMBOL, name, &mut items);
                write_value(&value, &mut items);
                count += 2;
            }
        }
        if count > 0 {
            SectionKind::MessageAnnotations.write_descriptor(&mut self.out);
            write_compound(code::MAP, count, &items, &mut self.out);
        }
    }

    fn content_type(&self) -> Option<String> {
        let Headers { content_type, charset, body_kind, .. } = self.headers;
        if self.has_original_body_type() {
            return content_type.clone();
        }
        match (*body_kind, charset) {
            (BodyKind::OBJECT, _) => content_type.clone().or(Some(JAVA_OBJECT.into())),
            (BodyKind::TEXT, Some(charset)) if content_type.is_some() || !is_utf8(self.headers) => {
                let media_type = content_type.as_deref().and_then(|text| text.split(';').next());
                Some(format!("{}; charset={charset}", media_type.unwrap_or("text/plain")))
            }
            _ => content_type.clone(),
        }
    }

    /// Returns the value that the stored message gives to a field of the `properties` section.
    fn property_field(&self, index: usize) -> Option<Value> {
        let headers = self.headers;
        match index {
            field::MESSAGE_ID => headers.id.clone().map(Value::from),
            field::USER_ID => headers.context.user.clone().map(|user| user.into_bytes().into()),
            field::TO => destination_node(headers).map(text),
            field::SUBJECT => headers.message_type.as_ref().map(text),
            field::REPLY_TO => reply_to_node(headers).map(text),
            field::CORRELATION_ID => headers.correlation_id.clone().map(Value::from),
            // This field is a symbol, and a symbol must be ASCII.
            field::CONTENT_TYPE => self.content_type().filter(|name| name.is_ascii()).map(text),
            field::ABSOLUTE_EXPIRY_TIME => self.envelope.expires_at().map(timestamp),
            field::CREATION_TIME => headers.timestamp().map(timestamp),
            field::GROUP_ID => headers.group.as_ref().map(text),
            field::GROUP_SEQUENCE => headers.sequence?.try_into().ok().map(Value::U32),
            _ => None,
        }
    }

    /// Says for each field whether the producer's value no longer applies.
    fn changed_fields(&self, original: &PropertyFields) -> [bool; field::COUNT] {
        if self.remainder.is_none() {
            return [true; field::COUNT];
        }
        let before = read_properties(original);
        let after = self.headers;
        std::array::from_fn(|index| match index {
            // An id that the agent has added is not shown to the consumer.
            field::MESSAGE_ID => before.id.is_some() && before.id != after.id,
            field::SUBJECT => before.message_type != after.message_type,
            field::REPLY_TO => !self.has_original_reply_to(),
            field::CORRELATION_ID => before.correlation_id != after.correlation_id,
            field::CONTENT_TYPE => before.content_type != self.content_type(),
            field::GROUP_ID => before.group != after.group,
            field::GROUP_SEQUENCE => before.sequence != after.sequence,
            _ => false,
        })
    }

    fn write_properties(&mut self) {
        let section = self.original_section(SectionKind::Properties);
        let original = list_fields(section.map_or(Item::NULL, |section| section.value));
        let changed = self.changed_fields(&original);
        if !changed.contains(&true) {
            if let Some(section) = section {
                self.out.extend_from_slice(section.bytes);
            }
            return;
        }
        let mut items = Vec::new();
        for (index, original) in original.iter().enumerate() {
            if !changed[index] {
                original.write(&mut items);
                continue;
            }
            match self.property_field(index).unwrap_or(Value::Null) {
                Value::String(content_type) if index == field::CONTENT_TYPE => {
                    write_sized(code::SYMBOL, content_type, &mut items);
                }
                value => write_value(&value, &mut items),
            }
        }
        SectionKind::Properties.write_descriptor(&mut self.out);
        write_compound(code::LIST, field::COUNT, &items, &mut self.out);
    }

    fn write_application_properties(&mut self) {
        let current = encode_application_properties(&self.headers.properties);
        // The encodings are compared, and not the values, because NaN does not equal itself.
        if let Some(original) = self.original_section(SectionKind::ApplicationProperties)
            && let Ok(properties) = read_application_properties(original.value)
            && encode_application_properties(&properties) == current
        {
            self.out.extend_from_slice(original.bytes);
        } else {
            self.out.extend_from_slice(&current);
        }
    }

    fn write_body(&mut self) {
        let start = self.out.len();
        if !self.try_write_original_body_sections() {
            self.out.truncate(start);
            BodyEncoding::choose(self.headers, self.body).write(self.body, &mut self.out);
        }
    }

    /// Writes the body in the sections that it came in, and says whether it still matches them. If
    /// it does not, the caller must discard what has been written.
    fn try_write_original_body_sections(&mut self) -> bool {
        let Some(remainder) = &self.remainder else { return false };
        if !self.has_original_body_type() {
            return false;
        }
        let start = self.out.len();
        let mut rest = self.body;
        for &(prefix, len) in &remainder.body_sections {
            let Some(part) = rest.split_off(..len) else { return false };
            self.out.extend_from_slice(prefix);
            self.out.extend_from_slice(part);
        }
        rest.is_empty()
            && Sections::split(&self.out[start..]).is_ok_and(|sections| sections.is_all_body())
    }

    fn write_footer(&mut self) {
        if let Some(footer) = self.original_section(SectionKind::Footer) {
            self.out.extend_from_slice(footer.bytes);
        }
    }
}
