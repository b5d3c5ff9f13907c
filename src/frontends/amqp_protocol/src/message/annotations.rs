//! The message annotations that mean something to the agent, and their values.

use crate::node::Node;

pub const DELIVERY_TIME: &str = "x-opt-delivery-time";
pub const DELIVERY_DELAY: &str = "x-opt-delivery-delay";
pub const DEAD_LETTER_REASON: &str = "x-opt-dead-letter-reason";
pub const DEAD_LETTER_DETAIL: &str = "x-opt-dead-letter-detail";
pub const DEAD_LETTER_QUEUE: &str = "x-opt-dead-letter-queue";
pub const RETAINED: &str = "x-opt-retained";
/// Says where a message with a dedupe key was delivered from. If a consumer sends that message
/// again, the annotation shows that the consumer is putting the message back, and is not repeating
/// a put.
pub const POSITION: &str = "x-opt-xmitq-position";

/// The value is a [`JmsMessageType`].
pub const JMS_MESSAGE_TYPE: &str = "x-opt-jms-msg-type";
/// The value is the [`JmsDestinationType`] of the message's `to`.
pub const JMS_DESTINATION: &str = "x-opt-jms-dest";
/// The value is the [`JmsDestinationType`] of the message's `reply-to`.
pub const JMS_REPLY_TO: &str = "x-opt-jms-reply-to";

/// The classes of JMS messages, numbered as in the mapping of JMS to AMQP.
#[derive(Clone, Copy)]
pub enum JmsMessageType {
    Message = 0,
    Object = 1,
    Map = 2,
    Bytes = 3,
    Stream = 4,
    Text = 5,
}

/// The classes of JMS destinations, numbered as in the mapping of JMS to AMQP.
#[derive(Clone, Copy)]
pub enum JmsDestinationType {
    Queue = 0,
    Topic = 1,
    TemporaryQueue = 2,
    TemporaryTopic = 3,
}

impl JmsDestinationType {
    pub fn from_node(node: &Node) -> Self {
        match (node, node.is_temporary()) {
            (Node::Queue(_), false) => Self::Queue,
            (Node::Topic(_), false) => Self::Topic,
            (Node::Queue(_), true) => Self::TemporaryQueue,
            (Node::Topic(_), true) => Self::TemporaryTopic,
        }
    }

    pub fn is_topic(number: u64) -> bool {
        number == Self::Topic as u64 || number == Self::TemporaryTopic as u64
    }
}
