//! Messages in a response, for both browsing and getting.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use xmitq_core::message::Content;
use xmitq_core::message::json::MessageJson;
use xmitq_core::wire::command::Delivery;
use xmitq_runtime::LARGE_BODY;

/// The most messages that one response may contain.
pub const MAX_MESSAGES: usize = 1000;

/// A message, with the size of its body.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Message<'a> {
    #[serde(flatten)]
    fields: MessageJson<'a>,
    /// The size of the whole body, in bytes.
    size: usize,
    /// Whether the body was truncated to `max_body` bytes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// A message that becomes a [`Message`] only while it is serialized.
///
/// The JSON form takes many times the memory of the stored one, so a response converts its messages
/// one at a time.
pub struct LazyMessage {
    delivery: Delivery,
    full_size: usize,
}

impl LazyMessage {
    /// Cuts the body to at most `max_body` bytes. Text is cut between characters.
    pub fn new(mut delivery: Delivery, max_body: usize) -> Self {
        let content = &mut delivery.message.content;
        let body = content.body();
        let full_size = body.len();
        if full_size > max_body {
            let end = match str::from_utf8(&body[..max_body]) {
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                _ => max_body,
            };
            if let Ok(truncated) = Content::new(&content.headers(), &body[..end]) {
                *content = truncated;
            }
        }
        Self { delivery, full_size }
    }
}

impl Serialize for LazyMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let message = Message {
            fields: MessageJson::new(&self.delivery.message, self.delivery.in_doubt),
            size: self.full_size,
            truncated: self.delivery.message.content.body().len() < self.full_size,
        };
        message.serialize(serializer)
    }
}

/// Returns the bytes that the messages take in their stored form.
pub fn total_size(messages: &[LazyMessage]) -> usize {
    messages.iter().map(|message| message.delivery.message.content.encoded().len()).sum()
}

/// Serializes `body`, which contains `messages`, without blocking other tasks if they are large.
pub fn json_response(body: &impl Serialize, messages: &[LazyMessage]) -> Response {
    let respond = || Json(body).into_response();
    if total_size(messages) > LARGE_BODY / 16 {
        tokio::task::block_in_place(respond)
    } else {
        respond()
    }
}
