//! A message as a program builds it, and its conversion for a put.

use crate::delivery::Delivery;
use crate::destination::Destination;
use crate::error::{Error, Result, parse};
use crate::report::{Report, ReportBody};
use std::time::Duration;
use xmitq_core::message::report::DISCARD;
use xmitq_core::message::{Body, Content, Context, DedupeKey, Headers, Id, MAX_VALUES, Value};
use xmitq_core::wire::command::{ContextChoice, ContextPart, Dedupe, NewMessage, PutOptions};

/// A message to put or publish. Begin with [`Message::new`], and set the fields that you need.
///
/// ```
/// let mut order = xmitq::Message::new("2 coffees").with("shop", 12).with("total", 5.4);
/// order.priority = 7;
/// order.reply_to = Some("REPLIES".into());
/// assert_eq!(order.property("shop"), Some(&xmitq::Value::I32(12)));
/// ```
///
/// The fields from `lifetime` on are instructions for one put. A received message has their
/// defaults, so forwarding it does not repeat them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// The body may have up to 100 MiB, if its queue allows that much.
    pub body: Body,
    /// A message may have up to 1,000 properties, and they keep their order.
    pub properties: Vec<(String, Value)>,
    /// If this is `None`, each put generates a UUID.
    pub id: Option<Id>,
    /// In a reply, this is the id of the request.
    pub correlation_id: Option<Id>,
    /// Where replies and reports should go. The agent adds its own name to a queue without `@`.
    pub reply_to: Option<Destination>,
    /// A label for what the message means. Selectors know it as `JMSType`.
    pub message_type: Option<String>,
    /// The body's media type, such as `application/json`.
    pub content_type: Option<String>,
    /// The priority is from 0 to 9, and 4 by default. Higher priorities are delivered first.
    pub priority: u8,
    /// This is true by default. If it is false, a put does not wait for the disk, and a restart or
    /// a broken connection may lose the message.
    pub persistent: bool,
    /// The messages of one group go to one consumer, in the order of their queue.
    pub group: Option<Id>,
    /// The message's number in its group. The agent only carries it for the consumer.
    pub sequence: Option<u64>,
    /// Once this message is acknowledged, a later message of its group may go to any consumer.
    pub last_in_group: bool,
    /// The message is removed if no consumer has got it within this time.
    pub lifetime: Option<Duration>,
    /// No consumer gets the message for this long after the put. It crosses channels immediately,
    /// and waits on its destination queue. Any `lifetime` must be longer.
    pub delay: Option<Duration>,
    /// The reports that agents send to `reply_to`, which must then be a queue. A publication cannot
    /// ask for reports.
    pub reports: Vec<Report>,
    /// How much of the body each of those reports carries.
    pub report_body: ReportBody,
    /// If the message cannot be put at some hop, it is dropped instead of becoming a dead letter.
    /// One that an exit rejects, or that reaches `max_deliveries`, is still kept. A publication
    /// cannot ask for this.
    pub discard_undeliverable: bool,
    /// A key makes it safe to repeat a put after [`Error::Unknown`]. If this user has already put
    /// the same message with this key to the same destination, nothing is stored and the put
    /// returns the first message's id. A different message under the same key is refused as
    /// `key_reused`.
    pub dedupe_key: Option<String>,
    /// A publication with this set becomes the retained publication of its topic.
    pub retain: bool,
    context_choice: ContextChoice,
    /// The values for [`ContextChoice::Set`].
    context_to_set: Context,
}

/// A message that has been validated and encoded, with the options of its put.
pub(crate) struct PreparedPut {
    pub id: Id,
    pub message: NewMessage,
    pub options: PutOptions,
}

impl Message {
    /// Creates a persistent message of priority 4. Text and bytes convert to a [`Body`].
    pub fn new(body: impl Into<Body>) -> Self {
        Self::from_parts(body.into(), Headers { persistent: true, ..Headers::default() })
    }

    /// Sets a property. A property that is already set keeps its place in the order.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        match self.properties.iter_mut().find(|(existing, _)| existing == name) {
            Some((_, old_value)) => *old_value = value.into(),
            None => self.properties.push((name.into(), value.into())),
        }
        self
    }

    /// Returns the property of this name.
    pub fn property(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|(existing, _)| existing == name).map(|(_, value)| value)
    }

    /// Returns the body, if it is text.
    pub fn text(&self) -> Option<&str> {
        if let Body::Text(text) = &self.body { Some(text) } else { None }
    }

    /// Copies the identity of a message that is still held when this one is put. This needs the
    /// `context` permission.
    pub fn pass_identity(self, from: &Delivery) -> Self {
        Self { context_choice: from.choice_to_pass_context(ContextPart::Identity), ..self }
    }

    /// Copies both the identity and the origin of a message that is still held when this one is
    /// put. This needs the `context` permission.
    pub fn pass_context(self, from: &Delivery) -> Self {
        Self { context_choice: from.choice_to_pass_context(ContextPart::All), ..self }
    }

    /// Sets the identity to the one in `context`. This needs the `context` permission.
    pub fn set_identity(self, context: Context) -> Self {
        let context_choice = ContextChoice::Set(ContextPart::Identity);
        Self { context_choice, context_to_set: context, ..self }
    }

    /// Sets the whole context. This needs the `context` permission.
    pub fn set_context(self, context: Context) -> Self {
        let context_choice = ContextChoice::Set(ContextPart::All);
        Self { context_choice, context_to_set: context, ..self }
    }

    pub(crate) fn from_parts(body: Body, headers: Headers) -> Self {
        let reply_queue = headers.reply_to.map(|queue| Destination::Queue(queue.to_string()));
        let reply_topic = headers.reply_topic.map(|topic| Destination::topic(topic.as_str()));
        Self {
            body,
            properties: headers.properties,
            id: headers.id,
            correlation_id: headers.correlation_id,
            reply_to: reply_queue.or(reply_topic),
            message_type: headers.message_type,
            content_type: headers.content_type,
            priority: headers.priority.index() as u8,
            persistent: headers.persistent,
            group: headers.group,
            sequence: headers.sequence,
            last_in_group: headers.last_in_group,
            lifetime: None,
            delay: None,
            reports: Vec::new(),
            report_body: ReportBody::None,
            discard_undeliverable: false,
            dedupe_key: None,
            retain: false,
            context_choice: ContextChoice::Default,
            context_to_set: Context::default(),
        }
    }

    pub(crate) fn prepare(&self, to: Destination) -> Result<PreparedPut> {
        let id = self.id.clone().unwrap_or_else(|| Id::Uuid(uuid::Uuid::new_v4()));
        let Some((body_kind, body)) = self.body.encode() else {
            return Err(Error::Invalid(format!(
                "the body has too many values; a map body or a stream body can have at most \
                 {MAX_VALUES}"
            )));
        };
        let report = self.report_options(&to)?;
        let headers = Headers { id: Some(id.clone()), body_kind, report, ..self.headers()? };
        let content = Content::new(&headers, &body).map_err(Error::invalid)?;
        let options = self.put_options(to)?;
        let key = self.dedupe_key.as_deref().map(str::parse::<DedupeKey>).transpose();
        let dedupe = key.map_err(Error::invalid)?.map(Dedupe::new);
        Ok(PreparedPut { id, message: NewMessage { content, dedupe }, options })
    }

    fn headers(&self) -> Result<Headers> {
        let priority = u64::from(self.priority).try_into();
        let mut headers = Headers {
            correlation_id: self.correlation_id.clone(),
            priority: priority.map_err(|()| Error::invalid("the priority must be from 0 to 9"))?,
            persistent: self.persistent,
            message_type: self.message_type.clone(),
            content_type: self.content_type.clone(),
            group: self.group.clone(),
            sequence: self.sequence,
            last_in_group: self.last_in_group,
            properties: self.properties.clone(),
            context: self.context_to_set.clone(),
            ..Headers::default()
        };
        match &self.reply_to {
            Some(Destination::Queue(queue)) => {
                headers.reply_to = Some(parse("reply queue name", queue)?);
            }
            Some(Destination::Topic(topic)) => {
                headers.reply_topic = Some(parse("reply topic", topic)?);
            }
            None => {}
        }
        Ok(headers)
    }

    /// Returns the bits of the `report` header.
    fn report_options(&self, to: &Destination) -> Result<u32> {
        let mut options = if self.discard_undeliverable { DISCARD } else { 0 };
        for report in &self.reports {
            options |= report.option_bits(self.report_body);
        }
        if options != 0 && matches!(to, Destination::Topic(_)) {
            return Err(Error::invalid(
                "a publication cannot have `reports` or `discard_undeliverable`; clear both \
                 fields, or put the message to a queue",
            ));
        }
        if !self.reports.is_empty() && !matches!(self.reply_to, Some(Destination::Queue(_))) {
            return Err(Error::invalid(
                "the message requests reports, but reports need a reply queue; set `reply_to` to a \
                 queue",
            ));
        }
        Ok(options)
    }

    fn put_options(&self, to: Destination) -> Result<PutOptions> {
        let mut options = PutOptions {
            context: self.context_choice.clone(),
            expiry: self.lifetime,
            delay: self.delay,
            retain: self.retain,
            ..PutOptions::default()
        };
        match to {
            Destination::Queue(queue) => options.to.push(parse("queue name", &queue)?),
            Destination::Topic(topic) => options.topic = Some(parse("topic", &topic)?),
        }
        // The agent keeps times in whole milliseconds.
        if let Some(lifetime) = self.lifetime.map(|lifetime| lifetime.as_millis()) {
            if lifetime == 0 {
                return Err(Error::invalid(
                    "the message would expire immediately, because its `lifetime` is less than 1 \
                     ms; for no expiry, set `lifetime` to `None`",
                ));
            }
            if self.delay.is_some_and(|delay| lifetime <= delay.as_millis()) {
                return Err(Error::invalid(
                    "the message would expire before its delay ends; make `lifetime` longer than \
                     `delay`",
                ));
            }
        }
        Ok(options)
    }
}
