//! What a consumer reads: some of a queue, or a subscription.

use super::error::{Result, parse};
use xmitq_core::message::{Address, Filter, Id};
use xmitq_core::wire::command::Subscribe;

/// A queue, and which of its messages are wanted. A `&str` converts to all of a queue.
#[derive(Clone, Debug)]
pub struct Source {
    queue: String,
    selector: Option<String>,
    ids: Filter,
}

impl Source {
    /// All of this queue, which must be on the agent itself.
    pub fn queue(name: &str) -> Self {
        Self { queue: name.into(), selector: None, ids: Filter::default() }
    }

    /// Only what this JMS selector takes, such as `SYMBOL = 'AAPL' AND PRICE > 101.5`.
    pub fn selector(self, selector: &str) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// Only the message with this id. The queue is searched from its head.
    pub fn message_id(mut self, id: impl Into<Id>) -> Self {
        self.ids.id = Some(id.into().to_string());
        self
    }

    /// Only messages with this correlation id. They are found by an index, however deep the queue is.
    pub fn correlation_id(mut self, id: impl Into<Id>) -> Self {
        self.ids.correlation_id = Some(id.into().to_string());
        self
    }

    pub(super) fn parse(self) -> Result<(Address, Filter)> {
        let selector = self.selector.map(|text| parse("selector", &text)).transpose()?;
        Ok((parse("queue", &self.queue)?, Filter { selector, ..self.ids }))
    }
}

impl From<&str> for Source {
    fn from(queue: &str) -> Self {
        Self::queue(queue)
    }
}

/// The topics that a subscriber wants, and how its subscription lives. A `&str` converts to a plain one.
#[derive(Clone, Debug)]
pub struct Subscription {
    pattern: String,
    selector: Option<String>,
    name: Option<String>,
    durable: bool,
    shared: bool,
    new_only: bool,
}

impl Subscription {
    /// A plain one, which ends with its consumer. In the pattern, `+` is one level and a last `#` any more.
    pub fn new(pattern: &str) -> Self {
        let (selector, name, durable, shared, new_only) = Default::default();
        Self { pattern: pattern.into(), selector, name, durable, shared, new_only }
    }

    /// It keeps this name, and collects publications until it is removed, across restarts too.
    pub fn durable(self, name: &str) -> Self {
        Self { name: Some(name.into()), durable: true, ..self }
    }

    /// Each publication goes to one of the consumers that give this name. It may be durable too,
    /// and then has the name that was given last.
    pub fn shared(self, name: &str) -> Self {
        Self { name: Some(name.into()), shared: true, ..self }
    }

    /// Only what this JMS selector takes.
    pub fn selector(self, selector: &str) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// It does not begin with the retained publications.
    pub fn new_only(self) -> Self {
        Self { new_only: true, ..self }
    }

    pub(super) fn parse(self) -> Result<Subscribe> {
        let Self { pattern, selector, name, durable, shared, new_only } = self;
        let selector = selector.map(|text| parse("selector", &text)).transpose()?;
        let topic: xmitq_core::message::TopicPattern = parse("pattern", &pattern)?;
        Ok(Subscribe { selector, name, durable, shared, new_only, ..topic.into() })
    }
}

impl From<&str> for Subscription {
    fn from(pattern: &str) -> Self {
        Self::new(pattern)
    }
}
