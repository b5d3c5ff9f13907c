//! Where a message is sent.

/// A queue or a topic. A `&str` converts to a queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Destination {
    /// A queue, written `QUEUE` or `QUEUE@AGENT`.
    Queue(String),
    /// A topic, such as `Sport/Soccer/Event/ScoreUpdate`.
    Topic(String),
}

impl Destination {
    /// Returns the topic of this name.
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
