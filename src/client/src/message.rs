//! A message as a program makes it.

use super::Delivery;
use super::error::{Error, Result, parse};
use std::time::Duration;
use xmitq_core::message::{Body, Content, Context, DedupeKey, Headers, Id, MAX_VALUES, Value};
use xmitq_core::wire::command::{ContextChoice, ContextPart, Dedupe, NewMessage, PutOptions};

/// A queue or a topic. A `&str` converts to a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Destination {
    /// `QUEUE`, or `QUEUE@MANAGER`.
    Queue(String),
    /// Such as `Sport/Soccer/Event/ScoreUpdate`.
    Topic(String),
}

impl Destination {
    /// The topic of this name.
    pub fn topic(name: &str) -> Self {
        Self::Topic(name.into())
    }
}

impl From<&str> for Destination {
    fn from(queue: &str) -> Self {
        Self::Queue(queue.into())
    }
}

impl From<&Destination> for Destination {
    fn from(destination: &Destination) -> Self {
        destination.clone()
    }
}

/// What a putter decides. Begin with [`Message::new`], and set the fields that you need.
///
/// ```
/// let mut order = xmitq::Message::new("2 coffees").with("shop", 12).with("total", 5.4);
/// order.priority = 7;
/// order.reply_to = Some("REPLIES".into());
/// assert_eq!(order.property("shop"), Some(&xmitq::Value::I32(12)));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Up to 100 MiB, and no more than its queue takes.
    pub body: Body,
    /// Up to 1,000, in order.
    pub properties: Vec<(String, Value)>,
    /// With none, each put makes a UUID.
    pub id: Option<Id>,
    /// In a reply, the id of the request.
    pub correlation_id: Option<Id>,
    /// The agent adds its own name to a queue that has no manager's.
    pub reply_to: Option<Destination>,
    /// A label for what it means. Selectors know it as `JMSType`.
    pub message_type: Option<String>,
    /// Such as `application/json`.
    pub content_type: Option<String>,
    /// 0 to 9, and 4 by default. Higher goes first.
    pub priority: u8,
    /// True by default. Otherwise a put does not wait for the disk, and a restart or a broken link may lose it.
    pub persistent: bool,
    /// The messages of one group go to one consumer, in the order of their queue.
    pub group: Option<Id>,
    /// Its number in the group. It is carried for the reader.
    pub sequence: Option<u64>,
    /// Once it is acknowledged, a later message of the group may go to any consumer.
    pub last_in_group: bool,
    /// It is removed if it has not been got in this long. A received one has an expiration instead.
    pub lifetime: Option<Duration>,
    /// Makes it safe to repeat a put after [`Error::Unknown`]. If this user has already put the same
    /// message with this key to the same destination, nothing is stored and the put returns the first
    /// message's id. A different message under the same key is refused as `key_reused`.
    pub dedupe_key: Option<String>,
    /// A publication becomes the retained one of its topic.
    pub retain: bool,
    choice: ContextChoice,
    given: Context,
}

/// A message that is ready to be sent.
pub struct Prepared {
    pub id: Id,
    pub fresh: NewMessage,
    pub options: PutOptions,
}

impl Message {
    /// A persistent one of priority 4. Text and bytes convert to a [`Body`].
    pub fn new(body: impl Into<Body>) -> Self {
        Self::of(body.into(), Headers { persistent: true, ..Headers::default() })
    }

    /// Sets a property. One that is already there keeps its place.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        match self.properties.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = value.into(),
            None => self.properties.push((name.into(), value.into())),
        }
        self
    }

    /// The property of this name.
    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// The body, if it is text.
    pub fn text(&self) -> Option<&str> {
        if let Body::Text(text) = &self.body { Some(text) } else { None }
    }

    /// Gives it the identity of a message that is still held when this is put. Like the next three,
    /// it needs the `context` authority.
    pub fn pass_identity(self, from: &Delivery) -> Self {
        Self { choice: from.pass(ContextPart::Identity), ..self }
    }

    /// Gives it both the identity and the origin of a message that is still held.
    pub fn pass_context(self, from: &Delivery) -> Self {
        Self { choice: from.pass(ContextPart::All), ..self }
    }

    /// Gives it the identity that is in `context`.
    pub fn set_identity(self, context: Context) -> Self {
        Self { choice: ContextChoice::Set(ContextPart::Identity), given: context, ..self }
    }

    /// Gives it exactly this context.
    pub fn set_context(self, context: Context) -> Self {
        Self { choice: ContextChoice::Set(ContextPart::All), given: context, ..self }
    }

    pub(super) fn of(body: Body, headers: Headers) -> Self {
        let reply_topic = headers.reply_topic.map(|topic| Destination::topic(topic.as_str()));
        Self {
            body,
            properties: headers.properties,
            id: headers.id,
            correlation_id: headers.correlation_id,
            reply_to: headers.reply_to.map(|to| Destination::Queue(to.to_string())).or(reply_topic),
            message_type: headers.message_type,
            content_type: headers.content_type,
            priority: headers.priority.index() as u8,
            persistent: headers.persistent,
            group: headers.group,
            sequence: headers.sequence,
            last_in_group: headers.last_in_group,
            lifetime: None,
            dedupe_key: None,
            retain: false,
            choice: ContextChoice::Default,
            given: Context::default(),
        }
    }

    pub(super) fn prepare(&self, to: Destination) -> Result<Prepared> {
        let invalid = |why: String| Error::Invalid(why);
        let too_many = || invalid(format!("a map or a stream may have {MAX_VALUES} values"));
        let (id, (body_kind, body)) = (
            self.id.clone().unwrap_or_else(|| Id::Uuid(uuid::Uuid::new_v4())),
            self.body.encode().ok_or_else(too_many)?,
        );
        let headers = Headers { id: Some(id.clone()), body_kind, ..self.headers()? };
        let content =
            Content::new(&headers, &body).map_err(|oversized| invalid(oversized.to_string()))?;
        let (context, expiry) = (self.choice.clone(), self.lifetime);
        let mut options =
            PutOptions { context, expiry, retain: self.retain, ..PutOptions::default() };
        match to {
            Destination::Queue(queue) => options.to.push(parse("queue", &queue)?),
            Destination::Topic(topic) => options.topic = Some(parse("topic", &topic)?),
        }
        if expiry.is_some_and(|lifetime| lifetime.as_millis() == 0) {
            return Err(invalid(
                "the message would expire at once; for no expiry, give it no lifetime".into(),
            ));
        }
        let key = self.dedupe_key.as_deref().map(str::parse::<DedupeKey>).transpose();
        let dedupe = key.map_err(|why| invalid(why.to_string()))?.map(Dedupe::new);
        Ok(Prepared { id, fresh: NewMessage { content, dedupe }, options })
    }

    fn headers(&self) -> Result<Headers> {
        let priority = u64::from(self.priority).try_into();
        let mut headers = Headers {
            correlation_id: self.correlation_id.clone(),
            priority: priority.map_err(|()| Error::Invalid("a priority is from 0 to 9".into()))?,
            persistent: self.persistent,
            message_type: self.message_type.clone(),
            content_type: self.content_type.clone(),
            group: self.group.clone(),
            sequence: self.sequence,
            last_in_group: self.last_in_group,
            properties: self.properties.clone(),
            context: self.given.clone(),
            ..Headers::default()
        };
        match &self.reply_to {
            Some(Destination::Queue(queue)) => {
                headers.reply_to = Some(parse("reply queue", queue)?)
            }
            Some(Destination::Topic(topic)) => {
                headers.reply_topic = Some(parse("reply topic", topic)?)
            }
            None => {}
        }
        Ok(headers)
    }
}
