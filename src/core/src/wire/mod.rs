//! Encodes and decodes frames and segments. `docs/internals/protocol.md` is the specification, and
//! gives the numbers of the fields.

pub mod admin;
mod close;
pub mod command;
pub mod connections;
pub mod files;
mod frame;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod hello;
pub mod inquiry;
pub mod notice;
mod parts;
mod probe;
mod reply;
pub mod segment;
pub mod status;
mod stream;
pub mod trace;
mod traffic;

pub use close::{CloseKind, CloseReason};
pub use frame::{ClockReading, Frame, Mark, Marks, ResyncRequest, Transfer, Window};
pub use hello::{Hello, VERSION};
pub use parts::{Begin, MAX_PARTIALS, Partial};
pub use probe::{Probe, ProbeReply, RouteStep};
pub use stream::{Chunks, FrameReader, RawFrame};
pub use traffic::{Hold, MIN_RATE, TrafficLimits};

use crate::message::fields::{Malformed, Record, WriteFields};
use crate::message::{MAX_ENVELOPE, MAX_HEADERS};

const MAX_SEGMENT: usize = 64 << 10;

/// The most bytes that any frame takes beyond a message's body.
pub const FRAME_ALLOWANCE: usize = 2 << 20;
const _: () = assert!(FRAME_ALLOWANCE > 2 * (MAX_HEADERS + MAX_ENVELOPE));

/// What is wrong with the bytes that a peer has sent.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the received data is not xmitq's protocol: {0}")]
    Foreign(&'static str),
    #[error("a received {what} declares a length of {len} bytes, but the limit is {max} bytes")]
    TooLong { what: &'static str, len: usize, max: usize },
    #[error("a segment from the other end of the connection cannot be decoded")]
    BadSegment,
    #[error("a frame (a unit of xmitq's protocol) from the other end cannot be decoded: {0}")]
    Malformed(#[from] Malformed),
}

/// Writes a value as JSON in field 1. This is for frames that are rare, and have no content that
/// must be passed on untouched.
fn write_json(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    out.optional(1, serde_json::to_vec(value).ok());
}

fn read_json<T: serde::de::DeserializeOwned>(frame: &Record) -> Result<T, Malformed> {
    let json = frame.required(1, "JSON")?;
    serde_json::from_slice(json.data).map_err(|_| json.invalid())
}

#[cfg(test)]
mod tests;
