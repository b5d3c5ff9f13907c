//! The ways in which a connection ends.

use std::time::Duration;
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseKind, CloseReason, Frame};

/// Why a connection has ended, and which end decided that.
#[derive(Clone, Debug, PartialEq)]
pub enum Closed {
    /// This end closed the connection, and must tell the partner why.
    Ours(CloseReason),
    /// The partner closed the connection.
    Theirs(CloseReason),
}

impl Closed {
    pub fn reason(&self) -> &CloseReason {
        let (Self::Ours(reason) | Self::Theirs(reason)) = self;
        reason
    }

    /// Wraps the reason that the partner sent, with the partner's name in front.
    pub fn by_partner(partner: &Name, reason: CloseReason) -> Self {
        Self::Theirs(reason.kind.because(format!("{partner} says: {reason}")))
    }
}

impl From<CloseReason> for Closed {
    fn from(reason: CloseReason) -> Self {
        Self::Ours(reason)
    }
}

/// Returns a reason of the kind [`CloseKind::Fault`].
pub fn fault(text: impl Into<String>) -> CloseReason {
    CloseKind::Fault.because(text)
}

/// Returns the fault for a partner that has broken the protocol.
pub fn violation(partner: &Name, what: impl std::fmt::Display) -> CloseReason {
    fault(format!("{partner} violated the channel protocol: {what}"))
}

pub fn unexpected_frame(partner: &Name, frame: &Frame) -> CloseReason {
    violation(partner, format_args!("it sent an unexpected {} frame", frame.name()))
}

/// Returns the fault for a reply that the state machine had not requested, which is a bug in its
/// driver.
pub fn unrequested_reply() -> CloseReason {
    fault("internal error: received a reply for which there was no request")
}

/// Returns how long a partner may be silent before the connection counts as lost.
pub fn silence_timeout(heartbeat: Duration) -> Duration {
    heartbeat * 5 / 2
}
