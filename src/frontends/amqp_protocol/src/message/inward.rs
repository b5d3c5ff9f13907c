//! From a message of AMQP to one that the agent stores.

use super::remainder::Remainder;
use super::sections::{Kind, Section, Sections, fields, read_application, write_application};
use super::*;
use std::borrow::Cow;
use std::time::Duration;
use xmitq_core::message::amqp::{Invalid, Item, code, read_value};
use xmitq_core::message::{BodyKind, Content, Id, Name, Oversized, Reason, Value, media};
use xmitq_manager::Checked;

/// A message that has been read, and that the agent has yet to stamp.
pub struct Draft<'a> {
    pub headers: Headers,
    sections: Sections<'a>,
    properties: [Item<'a>; field::COUNT],
}

fn whole(item: Item) -> Option<u64> {
    match read_value(item) {
        Value::U8(n) => Some(n.into()),
        Value::U16(n) => Some(n.into()),
        Value::U32(n) => Some(n.into()),
        Value::U64(n) => Some(n),
        Value::I8(n) => n.try_into().ok(),
        Value::I16(n) => n.try_into().ok(),
        Value::I32(n) => n.try_into().ok(),
        Value::I64(n) | Value::Timestamp(n) => n.try_into().ok(),
        _ => None,
    }
}

/// Some clients write 0 for a time that is not set.
fn time(item: Item) -> Option<u64> {
    whole(item).filter(|&time| time > 0)
}

/// What an exit may change of the section `properties`, but for the address for replies. A field
/// of a type that AMQP does not allow there counts as absent.
pub(super) fn read_properties(properties: &[Item; field::COUNT]) -> Headers {
    let id = |index: usize| Id::try_from(read_value(properties[index])).ok();
    let text = |index: usize| properties[index].text().map(String::from);
    Headers {
        id: id(field::ID),
        correlation_id: id(field::CORRELATION_ID),
        message_type: text(field::SUBJECT),
        content_type: text(field::CONTENT_TYPE),
        group: text(field::GROUP).filter(|group| !group.is_empty()).map(Id::String),
        sequence: whole(properties[field::SEQUENCE]),
        created: time(properties[field::CREATED]),
        ..Headers::default()
    }
}

impl<'a> Draft<'a> {
    pub fn read(payload: &'a [u8]) -> Result<Self, Invalid> {
        let sections = Sections::split(payload)?;
        let properties = fields(sections.value(Kind::Properties));
        let [durable, priority] = fields(sections.value(Kind::Header));
        let headers = Headers {
            persistent: read_value(durable) == Value::Bool(true),
            priority: whole(priority).and_then(|it| it.min(9).try_into().ok()).unwrap_or_default(),
            properties: read_application(sections.value(Kind::Application))?,
            ..read_properties(&properties)
        };
        let mut draft = Self { headers, sections, properties };
        // One that means nothing here is still carried.
        match draft.node(field::REPLY_TO, JMS_REPLY_TO) {
            Some(Ok(Node::Queue(address))) => draft.headers.reply_to = Some(address),
            Some(Ok(Node::Topic(topic))) => draft.headers.reply_topic = Some(topic),
            _ => {}
        }
        draft.label_body();
        Ok(draft)
    }

    fn annotation(&self, name: &str) -> Option<Item<'a>> {
        let mut pairs = self.sections.value(Kind::Annotations).pairs();
        pairs.find(|(key, _)| key.data == name.as_bytes()).map(|(_, value)| value)
    }

    fn node(&self, index: usize, annotation: &str) -> Option<Checked<Node>> {
        let address = self.properties[index].text()?;
        Some(Node::parse(
            address,
            matches!(self.annotation(annotation).and_then(whole), Some(1 | 3)),
        ))
    }

    pub fn to(&self) -> Option<Checked<Node>> {
        self.node(field::TO, JMS_TO)
    }

    /// Whom it says that it is from.
    pub fn user(&self) -> Option<Cow<'a, str>> {
        Some(self.properties[field::USER].data)
            .filter(|user| !user.is_empty())
            .map(String::from_utf8_lossy)
    }

    /// The `n` of the message that this one is a copy of, if this agent delivered that.
    pub fn delivered_as(&self, agent: &Name) -> Option<u64> {
        let (n, from) = self.annotation(POSITION)?.text()?.split_once('@')?;
        n.parse().ok().filter(|_| from == agent.as_str())
    }

    /// The earlier of `ttl` and `absolute-expiry-time`. The second is measured from any
    /// `creation-time`, which is by the same clock, so that a client's wrong clock does no harm.
    pub fn lifetime(&self, now: u64) -> Checked<Option<Duration>> {
        let [_, _, ttl] = fields(self.sections.value(Kind::Header));
        let start = self.headers.created.unwrap_or(now);
        let left = time(self.properties[field::EXPIRY]).map(|end| end.saturating_sub(start));
        if left == Some(0) {
            return Err(Reason::Expired.because(match self.headers.created {
                Some(_) => "its absolute-expiry-time is not after its creation-time",
                None => {
                    "its absolute-expiry-time has passed; if the sender's clock is wrong, correct \
                     it, or set creation-time too"
                }
            }));
        }
        Ok(time(ttl).into_iter().chain(left).min().map(Duration::from_millis))
    }

    /// JMS sets a delivery time by adding a delay to the time of the send. For such a client it is
    /// measured from `creation-time`, and for any other it is a time of day.
    pub fn delay(&self, now: u64, is_jms: bool) -> Checked<Option<Duration>> {
        let start = self.headers.created.filter(|_| is_jms).unwrap_or(now);
        let by_time = self.milliseconds(DELIVERY_TIME)?.map(|time| time.saturating_sub(start));
        let delay = by_time.max(self.milliseconds(DELIVERY_DELAY)?);
        Ok(delay.filter(|&delay| delay > 0).map(Duration::from_millis))
    }

    /// Passing over an annotation that cannot be read would deliver the message early.
    fn milliseconds(&self, annotation: &str) -> Checked<Option<u64>> {
        let Some(item) = self.annotation(annotation) else { return Ok(None) };
        match read_value(item) {
            Value::Null => Ok(None),
            // JavaScript and Python programs easily arrive at a fraction.
            Value::F64(ms) if ms.is_finite() => Ok(Some(ms as u64)),
            Value::I8(..0) | Value::I16(..0) | Value::I32(..0) | Value::I64(..0) => Ok(None),
            _ => whole(item).map(Some).ok_or_else(|| {
                Reason::BadRequest.because(format!("{annotation} must be a number of milliseconds"))
            }),
        }
    }

    fn label_body(&mut self) {
        let Some(Section { kind, value, .. }) = self.sections.body().next().copied() else {
            return self.headers.body_kind = BodyKind::EMPTY;
        };
        self.headers.body_kind = match kind {
            Kind::Data => self.kind_of_data(),
            _ if value == Item::NULL => BodyKind::EMPTY,
            _ if value.is(code::STRING) => BodyKind::TEXT,
            _ if value.is(code::BINARY) => BodyKind::BYTES,
            _ if value.is(code::LIST) => BodyKind::STREAM,
            _ if value.is(code::MAP) && value.pairs().all(|(key, _)| key.text().is_some()) => {
                BodyKind::MAP
            }
            _ => BodyKind::VALUE,
        };
        if kind == Kind::Data && self.headers.body_kind == BodyKind::TEXT {
            self.headers.charset = self.headers.content_type.as_deref().and_then(media::charset);
        }
    }

    fn kind_of_data(&self) -> BodyKind {
        let content_type = self.headers.content_type.as_deref().unwrap_or_default();
        match self.annotation(JMS_BODY).and_then(whole) {
            Some(5) => BodyKind::TEXT,
            None if media::is_text(content_type) => BodyKind::TEXT,
            None | Some(1) if media::essence(content_type) == JAVA_OBJECT => BodyKind::OBJECT,
            _ => BodyKind::BYTES,
        }
    }

    pub fn finish(mut self) -> Result<Content, Oversized> {
        let (sections, headers) = (&self.sections, &self.headers);
        let (starts, parts): (Vec<_>, Vec<_>) = sections.body().map(cut).unzip();
        let application = sections.bytes(Kind::Application);
        let reply_to = reply_text(headers);
        let remainder = Remainder {
            annotations: sections.bytes(Kind::Annotations),
            properties: sections.bytes(Kind::Properties),
            application: if application == write_application(&headers.properties) {
                &[]
            } else {
                application
            },
            footer: sections.bytes(Kind::Footer),
            body: starts.into_iter().zip(parts.iter().map(|part| part.len())).collect(),
            reply_to: reply_to.as_bytes(),
            body_kind: headers.body_kind,
            charset: headers.charset.as_deref().unwrap_or_default().as_bytes(),
        };
        self.headers.amqp = Some(remainder.encode());
        match parts[..] {
            [only] => Content::new(&self.headers, only),
            _ => Content::new(&self.headers, &parts.concat()),
        }
    }
}

/// Into its start and its share of the body. Text and bytes are kept bare, and all else encoded.
fn cut<'a>(&Section { bytes, value, encoded, .. }: &Section<'a>) -> (&'a [u8], &'a [u8]) {
    let is_bare = value == Item::NULL || value.is(code::STRING) || value.is(code::BINARY);
    bytes.split_at(bytes.len() - if is_bare { value.data.len() } else { encoded.len() })
}
