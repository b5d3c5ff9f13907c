//! The fields of the `properties` section, and the headers that they correspond to.

use super::sections::{read_milliseconds, read_unsigned};
use crate::node::Node;
use xmitq_core::message::amqp::{Item, read_value};
use xmitq_core::message::{Headers, Id};

/// The index of each field in the section's list.
pub mod field {
    pub const MESSAGE_ID: usize = 0;
    pub const USER_ID: usize = 1;
    pub const TO: usize = 2;
    pub const SUBJECT: usize = 3;
    pub const REPLY_TO: usize = 4;
    pub const CORRELATION_ID: usize = 5;
    pub const CONTENT_TYPE: usize = 6;
    pub const ABSOLUTE_EXPIRY_TIME: usize = 8;
    pub const CREATION_TIME: usize = 9;
    pub const GROUP_ID: usize = 10;
    pub const GROUP_SEQUENCE: usize = 11;
    pub const COUNT: usize = 13;
}

pub type PropertyFields<'a> = [Item<'a>; field::COUNT];

/// Reads the fields that an exit may change, except `reply-to`. A field counts as absent if AMQP
/// does not allow its type there.
pub fn read_properties(properties: &PropertyFields) -> Headers {
    let id = |index: usize| Id::try_from(read_value(properties[index])).ok();
    let text = |index: usize| properties[index].text().map(String::from);
    Headers {
        id: id(field::MESSAGE_ID),
        correlation_id: id(field::CORRELATION_ID),
        message_type: text(field::SUBJECT),
        content_type: text(field::CONTENT_TYPE),
        group: text(field::GROUP_ID).filter(|group| !group.is_empty()).map(Id::String),
        sequence: read_unsigned(properties[field::GROUP_SEQUENCE]),
        created: read_milliseconds(properties[field::CREATION_TIME]),
        ..Headers::default()
    }
}

/// Returns where the message was sent.
pub fn destination_node(headers: &Headers) -> Option<Node> {
    match &headers.topic {
        Some(topic) => Some(Node::Topic(topic.clone())),
        None => headers.addressed_to.clone().map(Node::Queue),
    }
}

pub fn reply_to_node(headers: &Headers) -> Option<Node> {
    match &headers.reply_to {
        Some(address) => Some(Node::Queue(address.clone())),
        None => headers.reply_topic.clone().map(Node::Topic),
    }
}

/// Returns the address for replies as the remainder records it, which is empty if there is none.
pub fn reply_to_text(headers: &Headers) -> String {
    reply_to_node(headers).map(|node| node.to_string()).unwrap_or_default()
}
