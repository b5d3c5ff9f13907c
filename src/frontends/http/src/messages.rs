//! Messages in a response, for both browsing and getting.

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use xmitq_runtime::LARGE_BODY;
use xmitq_runtime::memory::Charge;

/// The most messages that one response may contain.
pub const MAX_MESSAGES: usize = 1000;

/// A response's body, which counts against the clients' memory until it has been sent.
struct ChargedBody {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for ChargedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn charged_body(bytes: Bytes, mut charge: Charge) -> Bytes {
    charge.set(bytes.len());
    Bytes::from_owner(ChargedBody { bytes, _charge: charge })
}

/// Serializes `body`, whose messages take `stored_size` bytes, without blocking other tasks if they
/// are large. The charge for the messages passes to the response.
pub fn json_response(body: &impl Serialize, stored_size: usize, charge: Charge) -> Response {
    let encode = || serde_json::to_vec(body).expect("a message can be written as JSON");
    let is_large = stored_size > LARGE_BODY / 16;
    let mut json = if is_large { tokio::task::block_in_place(encode) } else { encode() };
    json.shrink_to_fit();
    ([(CONTENT_TYPE, "application/json")], charged_body(json.into(), charge)).into_response()
}
