//! Between a message of AMQP and one of xmitq.
//!
//! One that comes in is made an ordinary message, which selectors, exits and commands can read. What
//! that loses is kept beside it as a [`remainder::Remainder`]. On the way out, each part is given back
//! byte for byte, unless an exit has changed what it says.

mod inward;
mod outward;
mod remainder;
mod sections;

pub use inward::Draft;
pub use outward::{Position, write};
pub use sections::Sections;

use super::node::Node;
use xmitq_core::message::Headers;

/// Annotations of the mapping of JMS to AMQP.
const JMS_BODY: &str = "x-opt-jms-msg-type";
const JMS_TO: &str = "x-opt-jms-dest";
const JMS_REPLY_TO: &str = "x-opt-jms-reply-to";
const DELIVERY_TIME: &str = "x-opt-delivery-time";
const DELIVERY_DELAY: &str = "x-opt-delivery-delay";
/// Says where a message with a dedupe key was delivered from. If a consumer sends that message
/// again, this shows that it is putting the message back and is not repeating a put.
const POSITION: &str = "x-opt-xmitq-position";
const JAVA_OBJECT: &str = "application/x-java-serialized-object";

/// The places in the section `properties`.
mod field {
    pub const ID: usize = 0;
    pub const USER: usize = 1;
    pub const TO: usize = 2;
    pub const SUBJECT: usize = 3;
    pub const REPLY_TO: usize = 4;
    pub const CORRELATION_ID: usize = 5;
    pub const CONTENT_TYPE: usize = 6;
    pub const EXPIRY: usize = 8;
    pub const CREATED: usize = 9;
    pub const GROUP: usize = 10;
    pub const SEQUENCE: usize = 11;
    pub const COUNT: usize = 13;
}

fn reply_node(headers: &Headers) -> Option<Node> {
    headers.reply_to.clone().map(Node::Queue).or(headers.reply_topic.clone().map(Node::Topic))
}

/// As the remainder notes it.
fn reply_text(headers: &Headers) -> String {
    reply_node(headers).map(|node| node.to_string()).unwrap_or_default()
}
