//! What a message is, and its one encoding for the store and the wire.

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
mod place;
mod reason;
pub mod report;
mod selector;
pub mod text;
pub mod topic;
pub mod typed;
mod value;

pub use body::{Body, MAX_VALUES};
pub use charset::Charset;
pub use content::{Content, MAX_BODY, MAX_HEADERS, MAX_PROPERTIES, Oversized, correlation_tag};
pub use dedupe_key::DedupeKey;
pub use encoding::Encoding;
pub use envelope::{DeadLetter, Envelope, Envelopes, MAX_ENVELOPE, Retention, Stamp};
pub use filter::Filter;
pub use fingerprint::fingerprint;
pub use headers::{BodyKind, Context, Headers, Priority};
pub use name::{Address, DynamicQueueKind, Name};
pub(crate) use pattern::matches_partner;
pub use pattern::{AddressPattern, Pattern, fits};
pub use place::{Lane, Position, QueueId, RunId, StoreId};
pub use reason::{Reason, Refusal};
pub use selector::Selector;
pub use topic::{Topic, TopicPattern};
pub use value::{Id, Value};

/// Cloning is cheap: the content is shared.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub envelope: Envelope,
    pub content: Content,
}

impl Message {
    /// For an operator who has to find it.
    pub fn label(&self) -> Option<String> {
        let id = self.content.headers().id?.to_string();
        Some(format!("message {}", &id[..id.floor_char_boundary(100)]))
    }
}

#[cfg(test)]
mod tests;
