//! What a consumer reads: some or all of a queue, or a subscription.

use crate::error::{Result, parse};
use xmitq_core::message::{Address, Filter, Id, TopicPattern};
use xmitq_core::wire::command::Subscribe;

/// A queue, and which of its messages to read. A `&str` converts to the whole of a queue.
#[derive(Clone, Debug)]
pub struct Source {
    queue: String,
    selector: Option<String>,
    ids: Filter,
}

impl Source {
    /// Selects all of this queue, which must be on the agent that the client is connected to.
    pub fn queue(name: &str) -> Self {
        Self { queue: name.into(), selector: None, ids: Filter::default() }
    }

    /// Selects only what matches this JMS selector, such as `SYMBOL = 'AAPL' AND PRICE > 101.5`.
    pub fn selector(self, selector: &str) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// Selects only the message with this id. The queue is searched from its head.
    pub fn message_id(mut self, id: impl Into<Id>) -> Self {
        self.ids.id = Some(id.into().to_string());
        self
    }

    /// Selects only messages with this correlation id. An index finds them, however deep the queue
    /// is.
    pub fn correlation_id(mut self, id: impl Into<Id>) -> Self {
        self.ids.correlation_id = Some(id.into().to_string());
        self
    }

    pub(crate) fn parse(self) -> Result<(Address, Filter)> {
        let selector = self.selector.map(|text| parse("selector", &text)).transpose()?;
        Ok((parse("queue name", &self.queue)?, Filter { selector, ..self.ids }))
    }
}

impl From<&str> for Source {
    fn from(queue: &str) -> Self {
        Self::queue(queue)
    }
}

/// The topics to subscribe to, and how long the subscription lasts. A `&str` converts to a plain
/// subscription.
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
    /// Creates a plain subscription, which ends with its consumer. In the pattern, `+` matches one
    /// level, and a final `#` matches any further levels.
    pub fn new(pattern: &str) -> Self {
        Self {
            pattern: pattern.into(),
            selector: None,
            name: None,
            durable: false,
            shared: false,
            new_only: false,
        }
    }

    /// Makes the subscription durable under this name. It collects publications until it is
    /// removed, even across restarts.
    pub fn durable(self, name: &str) -> Self {
        Self { name: Some(name.into()), durable: true, ..self }
    }

    /// Shares the subscription, so that each publication goes to one of the consumers that give
    /// this name. It may be durable too, and then has the name that was given last.
    pub fn shared(self, name: &str) -> Self {
        Self { name: Some(name.into()), shared: true, ..self }
    }

    /// Selects only the publications that match this JMS selector.
    pub fn selector(self, selector: &str) -> Self {
        Self { selector: Some(selector.into()), ..self }
    }

    /// Omits the retained publications, with which a subscription otherwise begins.
    pub fn new_only(self) -> Self {
        Self { new_only: true, ..self }
    }

    pub(crate) fn parse(self) -> Result<Subscribe> {
        let Self { pattern, selector, name, durable, shared, new_only } = self;
        let selector = selector.map(|text| parse("selector", &text)).transpose()?;
        let topic: TopicPattern = parse("topic pattern", &pattern)?;
        Ok(Subscribe { selector, name, durable, shared, new_only, ..topic.into() })
    }
}

impl From<&str> for Subscription {
    fn from(pattern: &str) -> Self {
        Self::new(pattern)
    }
}
