//! Defines what a message is, and the one encoding that it has in the store and on the wire.

pub mod amqp;
mod body;
mod charset;
mod content;
mod dedupe_key;
mod encoding;
mod envelope;
pub mod fields;
mod filter;
mod fingerprint;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod headers;
pub mod json;
pub mod media;
mod name;
mod pattern;
mod position;
mod reason;
pub mod report;
mod selector;
pub mod text;
pub mod topic;
pub mod user_input;
mod value;

pub use body::{Body, MAX_VALUES};
pub use charset::Charset;
pub use content::{
    Content, FILE_PART_TYPE, MAX_BODY, MAX_HEADERS, MAX_PROPERTIES, Oversized, correlation_tag,
};
pub use dedupe_key::DedupeKey;
pub use encoding::Encoding;
pub(crate) use envelope::MAX_ENVELOPE;
pub use envelope::{DeadLetter, Envelope, EnvelopeCodec, Retention, Stamp};
pub use filter::Filter;
pub use fingerprint::fingerprint;
pub use headers::{BodyKind, Context, Headers, Priority};
pub use name::{Address, DynamicQueueKind, Name};
pub(crate) use pattern::matches_partner;
pub use pattern::{AddressPattern, Pattern, matches_glob};
pub use position::{Lane, Position, QueueId, RunId, StoreId};
pub use reason::{Reason, Refusal};
pub use selector::Selector;
pub use topic::{Topic, TopicPattern};
pub use value::{Id, Value};

/// A message. Cloning is cheap, because the content is shared.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub envelope: Envelope,
    pub content: Content,
}

impl Message {
    /// Names the message by its id, so that an operator can find it.
    pub fn label(&self) -> Option<String> {
        let id = self.content.headers().id?.to_string();
        Some(format!("message {}", &id[..id.floor_char_boundary(100)]))
    }
}

#[cfg(test)]
mod tests;
