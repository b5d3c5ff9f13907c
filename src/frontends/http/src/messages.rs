//! Messages in a response, for both browsing and getting.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use xmitq_core::message::json::SizedMessage;
use xmitq_runtime::LARGE_BODY;

/// The most messages that one response may contain.
pub const MAX_MESSAGES: usize = 1000;

/// Returns the bytes that the messages take in their stored form.
pub fn total_size(messages: &[SizedMessage]) -> usize {
    messages.iter().map(SizedMessage::stored_size).sum()
}

/// Serializes `body`, which contains `messages`, without blocking other tasks if they are large.
pub fn json_response(body: &impl Serialize, messages: &[SizedMessage]) -> Response {
    let respond = || Json(body).into_response();
    if total_size(messages) > LARGE_BODY / 16 {
        tokio::task::block_in_place(respond)
    } else {
        respond()
    }
}
