//! Why one end of a channel is moving no messages.

use std::time::Instant;
use xmitq_core::message::Refusal;

/// Something that an end is waiting for. If the wait lasts, the link announces it as a pause.
pub struct Delay {
    /// The time from which the delay counts as a pause.
    pub pause_from: Instant,
    pub cause: DelayCause,
}

pub enum DelayCause {
    SlowStore,
    SlowExit,
    /// The schedule pauses the channel, and the sending end cannot be told in any other way.
    Schedule,
    /// An exit has asked the channel to wait. The text says why.
    HeldByExit(String),
    /// The queue manager has refused to put a message.
    Refused(Refusal),
}
