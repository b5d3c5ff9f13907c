//! The ways in which a connection ends.

use std::time::Duration;
use xmitq_core::message::Name;
use xmitq_core::wire::{Ending, EndingKind, Frame};

/// Why a connection is over, and who decided.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The partner is to be told.
    Ours(Ending),
    Theirs(Ending),
}

impl Outcome {
    pub fn ending(&self) -> &Ending {
        let (Self::Ours(ending) | Self::Theirs(ending)) = self;
        ending
    }

    pub fn said_by(partner: &Name, ending: Ending) -> Self {
        Self::Theirs(ending.kind.because(format!("{partner} says: {ending}")))
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        Self::Ours(ending)
    }
}

pub fn fault(text: impl Into<String>) -> Ending {
    EndingKind::Fault.because(text)
}

pub fn violation(partner: &Name, what: impl std::fmt::Display) -> Ending {
    fault(format!("{partner} broke the protocol: {what}"))
}

pub fn out_of_turn(partner: &Name, frame: &Frame) -> Ending {
    violation(partner, format_args!("its {} frame is out of turn", frame.name()))
}

/// The driver delivered an answer that nothing asked for.
pub fn unasked() -> Ending {
    fault("internal error: an answer came that nothing had asked for")
}

/// How long a partner may be silent.
pub fn patience(heartbeat: Duration) -> Duration {
    heartbeat * 5 / 2
}
