//! Frames and segments, to and from bytes. `docs/protocol.md` is the specification.

pub mod command;
mod frame;
mod hello;
pub mod segment;
pub mod status;
mod stream;

pub use frame::{Ending, EndingKind, Frame, Mark, Question, Transfer};
pub use hello::{Hello, VERSION};
pub use stream::{Chunks, FrameReader, RawFrame};

use crate::message::fields::Malformed;
use crate::message::{MAX_ENVELOPE, MAX_HEADERS};

const MAX_SEGMENT: usize = 64 << 10;

/// The most that any frame takes beyond a message's body.
pub const FRAME_ALLOWANCE: usize = 2 << 20;
const _: () = assert!(FRAME_ALLOWANCE > 2 * (MAX_HEADERS + MAX_ENVELOPE));

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("it does not speak xmitq's protocol: {0}")]
    Foreign(&'static str),
    #[error("it announced a {what} of {len} bytes, and the limit is {max}")]
    TooLong { what: &'static str, len: usize, max: usize },
    #[error("it sent a segment that cannot be read")]
    BadSegment,
    #[error("it sent a frame that cannot be read: {0}")]
    Malformed(#[from] Malformed),
}

#[cfg(test)]
mod tests;
