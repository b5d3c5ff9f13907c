//! What an address names.

use std::fmt;
use std::str::FromStr;
use xmitq_core::config::Queues;
use xmitq_core::message::{Address, DynamicQueueKind, Name, Reason, Topic};
use xmitq_core::wire::command::PutOptions;
use xmitq_manager::Checked;

pub const TOPIC_PREFIX: &str = "topic://";
const QUEUE_PREFIX: &str = "queue://";
const TEMPORARY_TOPICS: &str = "SYSTEM.TEMP/";

/// `T` is a topic, or a pattern of topics.
#[derive(Clone, Debug, PartialEq)]
pub enum Node<T = Topic> {
    Queue(Address),
    Topic(T),
}

impl<T: FromStr<Err: fmt::Display>> Node<T> {
    /// `is_topic` is what the client has said besides, and decides only if the address does not.
    pub fn parse(text: &str, is_topic: bool) -> Checked<Self> {
        let queue =
            text.strip_prefix(QUEUE_PREFIX).map(|rest| rest.strip_prefix('/').unwrap_or(rest));
        let topic =
            text.strip_prefix(TOPIC_PREFIX).or((is_topic && queue.is_none()).then_some(text));
        let node = match topic {
            Some(topic) => topic.parse().map(Self::Topic).map_err(|why| why.to_string()),
            None => (queue.unwrap_or(text).parse().map(Self::Queue))
                .map_err(|why| format!("{why}; write QUEUE, QUEUE@MANAGER or {TOPIC_PREFIX}TOPIC")),
        };
        node.map_err(|why| {
            Reason::UnknownQueue.because(format!("\"{text:.200}\" is no address: {why}"))
        })
    }
}

impl Node {
    pub fn temporary_topic(manager: &Name) -> Checked<Topic> {
        let name = format!("{TEMPORARY_TOPICS}{}@{manager}", uuid::Uuid::new_v4().simple());
        name.parse().map_err(|_| Reason::BadRequest.because("no temporary topic can be made"))
    }

    /// A reply to another agent's temporary topic would vanish, unless a subscription takes it there.
    pub fn check_reachable(&self, queues: &Queues) -> Checked {
        let Self::Topic(topic) = self else { return Ok(()) };
        let is_forwarded = || queues.topics.subscriptions.iter().any(|it| it.topic.matches(topic));
        match topic.as_str().strip_prefix(TEMPORARY_TOPICS).and_then(|rest| rest.split_once('@')) {
            Some((_, home)) if home != queues.manager.as_str() && !is_forwarded() => Err(Reason::UnknownQueue.because(format!(
                "{topic} is a temporary topic of {home}, and nothing on {} sends it there; ask for replies on a temporary queue",
                queues.manager
            ))),
            _ => Ok(()),
        }
    }

    /// The number by which JMS knows its kind.
    pub fn jms_kind(&self) -> i8 {
        match self {
            Self::Queue(address)
                if address.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary) =>
            {
                2
            }
            Self::Queue(_) => 0,
            Self::Topic(topic) if topic.as_str().starts_with(TEMPORARY_TOPICS) => 3,
            Self::Topic(_) => 1,
        }
    }
}

impl From<Node> for PutOptions {
    fn from(node: Node) -> Self {
        match node {
            Node::Queue(address) => Self { to: vec![address], ..Self::default() },
            Node::Topic(topic) => Self { topic: Some(topic), ..Self::default() },
        }
    }
}

impl<T: fmt::Display> fmt::Display for Node<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Queue(address) => address.fmt(f),
            Self::Topic(topic) => write!(f, "{TOPIC_PREFIX}{topic}"),
        }
    }
}
