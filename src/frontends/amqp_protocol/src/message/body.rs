//! The correspondence between AMQP's body sections and the kinds of body that the agent knows.

use super::annotations::JmsMessageType;
use super::sections::{Section, SectionKind};
use xmitq_core::message::amqp::{Item, code, write_sized};
use xmitq_core::message::{BodyKind, Charset, Headers, media};

pub const JAVA_OBJECT: &str = "application/x-java-serialized-object";

/// Returns the kind of the body that begins with this section. `jms_type` is the value of the
/// annotation that JMS clients add.
pub fn classify(first: &Section, content_type: &str, jms_type: Option<u64>) -> BodyKind {
    let value = first.value;
    if first.kind == SectionKind::Data {
        classify_data(content_type, jms_type)
    } else if value == Item::NULL {
        BodyKind::EMPTY
    } else if value.is(code::STRING) {
        BodyKind::TEXT
    } else if value.is(code::BINARY) {
        BodyKind::BYTES
    } else if value.is(code::LIST) {
        BodyKind::STREAM
    } else if value.is(code::MAP) && value.pairs().all(|(key, _)| key.text().is_some()) {
        BodyKind::MAP
    } else {
        BodyKind::VALUE
    }
}

fn classify_data(content_type: &str, jms_type: Option<u64>) -> BodyKind {
    let is_text = match jms_type {
        Some(number) => number == JmsMessageType::Text as u64,
        None => media::is_text(content_type),
    };
    let may_be_object = jms_type.is_none_or(|number| number == JmsMessageType::Object as u64);
    if is_text {
        BodyKind::TEXT
    } else if may_be_object && media::essence(content_type) == JAVA_OBJECT {
        BodyKind::OBJECT
    } else {
        BodyKind::BYTES
    }
}

/// Splits a body section into its prefix, which goes in the remainder, and its part of the stored
/// body. Text and bytes are stored without their AMQP encoding, and every other value with it.
pub fn split_section<'a>(section: &Section<'a>) -> (&'a [u8], &'a [u8]) {
    let Section { bytes, value, encoded_value, .. } = *section;
    let is_raw = value == Item::NULL || value.is(code::STRING) || value.is(code::BINARY);
    let stored_len = if is_raw { value.data.len() } else { encoded_value.len() };
    bytes.split_at(bytes.len() - stored_len)
}

/// Says whether the body's charset is UTF-8, which is the default.
pub fn is_utf8(headers: &Headers) -> bool {
    headers.charset.as_ref().is_none_or(|name| name.parse().ok() == Some(Charset::UTF_8))
}

/// How a stored body is sent if it did not come by AMQP, or has been changed since.
pub struct BodyEncoding {
    section: SectionKind,
    /// The body is written as a value of this type. This is `None` if the body is encoded already.
    type_code: Option<u8>,
    pub jms_type: Option<JmsMessageType>,
}

impl BodyEncoding {
    /// A body that is not what its kind says is sent as bytes.
    pub fn choose(headers: &Headers, body: &[u8]) -> Self {
        use JmsMessageType as Jms;
        use SectionKind::{AmqpSequence, AmqpValue, Data};

        let is_one_value_of = |code| Item::only(body).is_some_and(|item| item.is(code));
        let data = |jms_type| (Data, Some(code::BINARY), jms_type);
        let (section, type_code, jms_type) = match headers.body_kind {
            BodyKind::EMPTY if body.is_empty() => (AmqpValue, Some(code::NULL), Some(Jms::Message)),
            BodyKind::TEXT if !is_utf8(headers) => data(None),
            BodyKind::TEXT if str::from_utf8(body).is_err() => data(Some(Jms::Bytes)),
            BodyKind::TEXT if headers.content_type.is_some() => data(Some(Jms::Text)),
            BodyKind::TEXT => (AmqpValue, Some(code::STRING), Some(Jms::Text)),
            BodyKind::OBJECT => data(Some(Jms::Object)),
            BodyKind::MAP if is_one_value_of(code::MAP) => (AmqpValue, None, Some(Jms::Map)),
            BodyKind::STREAM if is_one_value_of(code::LIST) => {
                (AmqpSequence, None, Some(Jms::Stream))
            }
            BodyKind::VALUE if Item::only(body).is_some() => (AmqpValue, None, None),
            _ => data(Some(Jms::Bytes)),
        };
        Self { section, type_code, jms_type }
    }

    pub fn write(&self, body: &[u8], out: &mut Vec<u8>) {
        self.section.write_descriptor(out);
        match self.type_code {
            Some(code::NULL) => Item::NULL.write(out),
            Some(code) => write_sized(code, body, out),
            None => out.extend_from_slice(body),
        }
    }
}
