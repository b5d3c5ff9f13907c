//! The ways in which a connection ends.

use std::time::Duration;
use xmitq_core::message::Name;
use xmitq_core::wire::{CloseKind, CloseReason, Frame};

/// Why a connection is over, and who decided.
#[derive(Clone, Debug, PartialEq)]
pub enum Closed {
    /// The partner is to be told.
    Ours(CloseReason),
    Theirs(CloseReason),
}

impl Closed {
    pub fn ending(&self) -> &CloseReason {
        let (Self::Ours(ending) | Self::Theirs(ending)) = self;
        ending
    }

    pub fn said_by(partner: &Name, ending: CloseReason) -> Self {
        Self::Theirs(ending.kind.because(format!("{partner} says: {ending}")))
    }
}

impl From<CloseReason> for Closed {
    fn from(ending: CloseReason) -> Self {
        Self::Ours(ending)
    }
}

pub fn fault(text: impl Into<String>) -> CloseReason {
    CloseKind::Fault.because(text)
}

pub fn violation(partner: &Name, what: impl std::fmt::Display) -> CloseReason {
    fault(format!("{partner} broke the protocol: {what}"))
}

pub fn unexpected_frame(partner: &Name, frame: &Frame) -> CloseReason {
    violation(partner, format_args!("its {} frame is out of turn", frame.name()))
}

/// The driver delivered an answer that nothing asked for.
pub fn unasked() -> CloseReason {
    fault("internal error: an answer came that nothing had asked for")
}

/// How long a partner may be silent.
pub fn silence_timeout(heartbeat: Duration) -> Duration {
    heartbeat * 5 / 2
}
