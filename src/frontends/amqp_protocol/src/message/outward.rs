//! From a stored message to one of AMQP.

use super::inward::read_properties;
use super::remainder::Remainder;
use super::sections::{Kind, Section, Sections, fields, read_application, write_application};
use super::*;
use xmitq_core::message::amqp::{Item, code, write_compound, write_list, write_sized, write_value};
use xmitq_core::message::{
    BodyKind, Charset, DedupeKey, Envelope, Message, Name, Retention, Value,
};

/// The agent that delivers a message, and the message's `n` in that agent's store.
pub type Position = (Name, u64);

struct Writer<'a> {
    position: Option<&'a Position>,
    envelope: &'a Envelope,
    headers: &'a Headers,
    /// None if it did not come by AMQP.
    kept: Option<Remainder<'a>>,
    out: Vec<u8>,
}

pub fn write(
    Message { envelope, content }: &Message,
    position: Option<&Position>,
    now: u64,
) -> Vec<u8> {
    let (headers, out) = (&content.headers(), Vec::with_capacity(content.encoded().len() + 128));
    let kept = headers.amqp.as_ref().and_then(|kept| Remainder::decode(kept).ok());
    let mut writer = Writer { position, envelope, headers, kept, out };
    writer.header(now);
    writer.annotations(content.body());
    writer.properties();
    writer.application();
    if !writer.body_as_it_came(content.body()) {
        writer.body(content.body());
    }
    if let Some(footer) = writer.section(Kind::Footer, |kept| kept.footer) {
        writer.out.extend_from_slice(footer.bytes);
    }
    writer.out
}

fn time(time: u64) -> Value {
    Value::Timestamp(time.try_into().unwrap_or(i64::MAX))
}

fn text(text: impl ToString) -> Value {
    Value::String(text.to_string())
}

impl<'a> Writer<'a> {
    fn section(&self, kind: Kind, of: impl Fn(&Remainder<'a>) -> &'a [u8]) -> Option<Section<'a>> {
        Section::only(kind, of(self.kept.as_ref()?))
    }

    fn compound(&mut self, kind: Kind, code: u8, count: usize, items: &[u8]) {
        kind.write(&mut self.out);
        write_compound(code, count, items, &mut self.out);
    }

    fn header(&mut self, now: u64) {
        let left = self
            .envelope
            .lapses()
            .and_then(|end| u32::try_from(end.saturating_sub(now).max(1)).ok());
        let fields = [
            Value::Bool(self.headers.persistent),
            Value::U8(self.headers.priority.index() as u8),
            left.map_or(Value::Null, Value::U32),
            // A message that was only prefetched leaves no trace, so no client is told that it is the first.
            Value::Bool(false),
            Value::U32(self.envelope.deliveries),
        ];
        Kind::Header.write(&mut self.out);
        write_list(&fields, &mut self.out);
    }

    fn has_same_labels(&self) -> bool {
        let charset = self.headers.charset.as_deref().unwrap_or_default().as_bytes();
        self.kept
            .as_ref()
            .is_some_and(|it| (it.body_kind, it.charset) == (self.headers.body_kind, charset))
    }

    fn has_same_reply_to(&self) -> bool {
        let now = reply_text(self.headers);
        self.kept.as_ref().is_some_and(|kept| kept.reply_to == now.as_bytes())
    }

    fn destination(&self) -> Option<Node> {
        let Headers { addressed_to, topic, .. } = self.headers;
        topic.clone().map(Node::Topic).or(addressed_to.clone().map(Node::Queue))
    }

    /// Each takes the place of the sender's of that name, even if it is None.
    fn own_annotations(&self, body: &[u8]) -> Vec<(&'static str, Option<Value>)> {
        let (envelope, kind) = (self.envelope, |node: Node| Value::I8(node.jms_kind()));
        let dead = envelope.dead_letter.as_ref();
        let mut own = vec![
            ("x-opt-dead-letter-reason", dead.map(|dead| text(&dead.why.reason))),
            ("x-opt-dead-letter-detail", dead.map(|dead| text(&dead.why.detail))),
            ("x-opt-dead-letter-queue", dead.and(envelope.destination.as_ref()).map(text)),
            ("x-opt-retained", (envelope.retention == Retention::Retained).then_some(true.into())),
        ];
        if self.headers.property(DedupeKey::PROPERTY).is_some() {
            own.push((POSITION, self.position.map(|(agent, n)| text(format_args!("{n}@{agent}")))));
        }
        if !self.has_same_labels() {
            own.push((JMS_BODY, self.form(body).2.map(Value::I8)));
        }
        if !self.has_same_reply_to() {
            own.push((JMS_REPLY_TO, reply_node(self.headers).map(kind)));
        }
        if self.kept.is_none() {
            own.push((JMS_TO, self.destination().map(kind)));
            own.push((DELIVERY_TIME, envelope.delivery_time.map(time)));
        }
        own
    }

    fn annotations(&mut self, body: &[u8]) {
        let (own, mut items, mut count) = (self.own_annotations(body), Vec::with_capacity(80), 0);
        let senders = self.section(Kind::Annotations, |kept| kept.annotations);
        for (key, value) in senders.into_iter().flat_map(|section| section.value.pairs()) {
            if own.iter().all(|(name, _)| name.as_bytes() != key.data) {
                [key, value].iter().for_each(|item| item.write(&mut items));
                count += 2;
            }
        }
        for (name, value) in own.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            write_sized(code::SYMBOL, name, &mut items);
            write_value(value, &mut items);
            count += 2;
        }
        if count > 0 {
            self.compound(Kind::Annotations, code::MAP, count, &items);
        }
    }

    fn content_type(&self) -> Option<String> {
        let Headers { content_type, charset, body_kind, .. } = self.headers;
        match (*body_kind, charset) {
            _ if self.has_same_labels() => content_type.clone(),
            (BodyKind::OBJECT, _) => content_type.clone().or(Some(JAVA_OBJECT.into())),
            (BodyKind::TEXT, Some(charset)) if content_type.is_some() || !self.is_utf8() => {
                let media = content_type.as_deref().and_then(|it| it.split(';').next());
                Some(format!("{}; charset={charset}", media.unwrap_or("text/plain")))
            }
            _ => content_type.clone(),
        }
    }

    fn field(&self, index: usize) -> Option<Value> {
        let headers = self.headers;
        match index {
            field::ID => headers.id.clone().map(Value::from),
            field::USER => headers.context.user.clone().map(|user| user.into_bytes().into()),
            field::TO => self.destination().map(text),
            field::SUBJECT => headers.message_type.as_ref().map(text),
            field::REPLY_TO => reply_node(headers).map(text),
            field::CORRELATION_ID => headers.correlation_id.clone().map(Value::from),
            field::CONTENT_TYPE => self.content_type().filter(|it| it.is_ascii()).map(text),
            field::EXPIRY => self.envelope.lapses().map(time),
            field::CREATED => headers.timestamp().map(time),
            field::GROUP => headers.group.as_ref().map(text),
            field::SEQUENCE => headers.sequence.and_then(|it| it.try_into().ok()).map(Value::U32),
            _ => None,
        }
    }

    /// For each field, whether the sender's no longer holds. An id that the agent has added is not shown.
    fn changes(&self, senders: &[Item; field::COUNT]) -> [bool; field::COUNT] {
        let (was, now) = (read_properties(senders), self.headers);
        std::array::from_fn(|index| match index {
            _ if self.kept.is_none() => true,
            field::ID => was.id.is_some() && was.id != now.id,
            field::SUBJECT => was.message_type != now.message_type,
            field::REPLY_TO => !self.has_same_reply_to(),
            field::CORRELATION_ID => was.correlation_id != now.correlation_id,
            field::CONTENT_TYPE => was.content_type != self.content_type(),
            field::GROUP => was.group != now.group,
            field::SEQUENCE => was.sequence != now.sequence,
            _ => false,
        })
    }

    fn properties(&mut self) {
        let section = self.section(Kind::Properties, |kept| kept.properties);
        let senders = fields(section.map_or(Item::NULL, |section| section.value));
        let (changes, mut items) = (self.changes(&senders), Vec::new());
        if !changes.contains(&true) {
            return self.out.extend_from_slice(section.map_or(&[], |section| section.bytes));
        }
        for (index, senders) in senders.iter().enumerate() {
            match changes[index].then(|| self.field(index).unwrap_or(Value::Null)) {
                Some(Value::String(it)) if index == field::CONTENT_TYPE => {
                    write_sized(code::SYMBOL, it, &mut items)
                }
                Some(own) => write_value(&own, &mut items),
                None => senders.write(&mut items),
            }
        }
        self.compound(Kind::Properties, code::LIST, field::COUNT, &items);
    }

    fn application(&mut self) {
        let own = write_application(&self.headers.properties);
        // As bytes, because a number that is none equals nothing.
        let says_the_same = |it: &Section| {
            read_application(it.value).is_ok_and(|was| write_application(&was) == own)
        };
        let senders =
            self.section(Kind::Application, |kept| kept.application).filter(says_the_same);
        self.out.extend_from_slice(senders.map_or(&own, |section| section.bytes));
    }

    /// Says whether the body still fits the sections that it came in.
    fn body_as_it_came(&mut self, mut body: &[u8]) -> bool {
        let Some(kept) = self.kept.as_ref().filter(|_| self.has_same_labels()) else {
            return false;
        };
        let (start, out) = (self.out.len(), &mut self.out);
        let is_filled = kept.body.iter().all(|&(opening, len)| {
            out.extend_from_slice(opening);
            body.split_off(..len).map(|part| out.extend_from_slice(part)).is_some()
        });
        let fits = is_filled
            && body.is_empty()
            && Sections::split(&out[start..]).is_ok_and(|it| it.is_all_body());
        if !fits {
            out.truncate(start);
        }
        fits
    }

    fn is_utf8(&self) -> bool {
        self.headers.charset.iter().all(|name| name.parse().ok() == Some(Charset::UTF_8))
    }

    /// Its section; the type to give it, unless it is encoded already; and what JMS calls it. One that
    /// is not what its kind says goes as bytes.
    fn form(&self, body: &[u8]) -> (Kind, Option<u8>, Option<i8>) {
        let is_one = |code| Item::only(body).is_some_and(|item| item.is(code));
        let data = |jms| (Kind::Data, Some(code::BINARY), jms);
        match self.headers.body_kind {
            BodyKind::EMPTY if body.is_empty() => (Kind::Value, Some(code::NULL), Some(0)),
            BodyKind::TEXT if !self.is_utf8() => data(None),
            BodyKind::TEXT if str::from_utf8(body).is_err() => data(Some(3)),
            BodyKind::TEXT if self.headers.content_type.is_some() => data(Some(5)),
            BodyKind::TEXT => (Kind::Value, Some(code::STRING), Some(5)),
            BodyKind::OBJECT => data(Some(1)),
            BodyKind::MAP if is_one(code::MAP) => (Kind::Value, None, Some(2)),
            BodyKind::STREAM if is_one(code::LIST) => (Kind::Sequence, None, Some(4)),
            BodyKind::VALUE if Item::only(body).is_some() => (Kind::Value, None, None),
            _ => data(Some(3)),
        }
    }

    fn body(&mut self, body: &[u8]) {
        let (kind, code, _) = self.form(body);
        kind.write(&mut self.out);
        match code {
            Some(code::NULL) => Item::NULL.write(&mut self.out),
            Some(code) => write_sized(code, body, &mut self.out),
            None => self.out.extend_from_slice(body),
        }
    }
}
