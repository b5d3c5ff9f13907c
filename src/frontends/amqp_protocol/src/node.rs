//! Nodes, which are the queues and topics that AMQP addresses name.

use std::fmt;
use std::str::FromStr;
use xmitq_core::config::Queues;
use xmitq_core::message::{Address, DynamicQueueKind, Name, Reason, Topic};
use xmitq_core::wire::command::PutOptions;
use xmitq_manager::Checked;
use xmitq_session::put::Destination;

pub const TOPIC_PREFIX: &str = "topic://";
const QUEUE_PREFIX: &str = "queue://";
const TEMPORARY_TOPIC_PREFIX: &str = "SYSTEM.TEMP/";

/// A queue or a topic. In a link's source, `T` is a pattern of topics.
#[derive(Clone, Debug, PartialEq)]
pub enum Node<T = Topic> {
    Queue(Address),
    Topic(T),
}

impl<T: FromStr<Err: fmt::Display>> Node<T> {
    /// Parses an address. `is_topic` is what the client's capabilities or annotations say, and
    /// decides only if the address has no prefix.
    pub fn parse(address: &str, is_topic: bool) -> Checked<Self> {
        let node = if let Some(topic) = address.strip_prefix(TOPIC_PREFIX) {
            Self::parse_topic(topic)
        } else if let Some(queue) = address.strip_prefix(QUEUE_PREFIX) {
            Self::parse_queue(queue.strip_prefix('/').unwrap_or(queue))
        } else if is_topic {
            Self::parse_topic(address)
        } else {
            Self::parse_queue(address)
        };
        node.map_err(|why| {
            Reason::UnknownQueue
                .because(format!("\"{address:.200}\" is not a valid address: {why}"))
        })
    }

    fn parse_topic(text: &str) -> Result<Self, String> {
        text.parse().map(Self::Topic).map_err(|why| why.to_string())
    }

    fn parse_queue(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self::Queue)
            .map_err(|why| format!("{why}; expected QUEUE, QUEUE@AGENT or {TOPIC_PREFIX}TOPIC"))
    }
}

impl Node {
    /// Returns a new temporary topic. Its name is random, and ends with `@` and the agent's name.
    pub fn new_temporary_topic(agent: &Name) -> Checked<Self> {
        let name = format!("{TEMPORARY_TOPIC_PREFIX}{}@{agent}", uuid::Uuid::new_v4().simple());
        name.parse().map(Self::Topic).map_err(|_| {
            Reason::BadRequest
                .because("cannot create a temporary topic, because the generated name is not valid")
        })
    }

    /// Refuses another agent's temporary topic, unless a subscription forwards publications there.
    /// A reply to it would otherwise vanish.
    pub fn check_reachable(&self, queues: &Queues) -> Checked {
        let Self::Topic(topic) = self else { return Ok(()) };
        let Some(name) = topic.as_str().strip_prefix(TEMPORARY_TOPIC_PREFIX) else { return Ok(()) };
        let Some((_, owner)) = name.split_once('@') else { return Ok(()) };
        let subscriptions = &queues.topics.subscriptions;
        if owner == queues.manager.as_str()
            || subscriptions.iter().any(|subscription| subscription.topic.matches(topic))
        {
            return Ok(());
        }
        Err(Reason::UnknownQueue.because(format!(
            "cannot publish to {topic}, which is a temporary topic on agent {owner}; agent {} has \
             no subscription that would forward the publication there; use a temporary queue for \
             replies instead",
            queues.manager
        )))
    }

    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Queue(address) => {
                address.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary)
            }
            Self::Topic(topic) => topic.as_str().starts_with(TEMPORARY_TOPIC_PREFIX),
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

/// The temporary nodes that one connection has created. It may use them without a permission.
#[derive(Default)]
pub struct TemporaryNodes(Vec<Node>);

impl TemporaryNodes {
    pub fn insert(&mut self, node: Node) {
        self.0.push(node);
    }

    pub fn remove(&mut self, node: &Node) {
        self.0.retain(|own| own != node);
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.0.iter().any(|node| matches!(node, Node::Topic(own) if own.as_str() == topic))
    }

    /// Says whether the node is one of this connection's own, for the permission check of a put.
    pub fn classify(&self, node: &Node) -> Destination {
        let is_own = match node {
            Node::Queue(address) => address.queue.dynamic_kind().is_some() && self.0.contains(node),
            Node::Topic(topic) => self.has_topic(topic.as_str()),
        };
        if is_own { Destination::OwnTemporary } else { Destination::Shared }
    }
}
