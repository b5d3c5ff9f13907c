//! Says why a connection between two agents ends.

use std::fmt;

/// Why a connection ended, as a kind for the other end to act on and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloseReason {
    pub kind: CloseKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseKind {
    /// Something is wrong that a new connection may meet again.
    Fault,
    /// One end was stopped.
    Stopped,
    /// The link broke, fell silent or was replaced.
    Lost,
    /// An operator has to decide before messages can move.
    Blocked,
    /// Nothing has moved for `idle_disconnect`.
    Idle,
    /// A sender has closed a requester's connection, and will connect to the requester itself.
    CallingBack,
}

impl CloseKind {
    /// Adds the sentence that explains the close to a person.
    pub fn because(self, text: impl Into<String>) -> CloseReason {
        CloseReason { kind: self, text: text.into() }
    }

    pub(super) fn code(self) -> u8 {
        match self {
            Self::Fault => 0,
            Self::Stopped => 1,
            Self::Lost => 2,
            Self::Blocked => 3,
            Self::Idle => 4,
            Self::CallingBack => 5,
        }
    }

    /// Treats a kind from a later version as a fault.
    pub(super) fn from_code(code: u64) -> Self {
        let known = [Self::Stopped, Self::Lost, Self::Blocked, Self::Idle, Self::CallingBack];
        known.into_iter().find(|kind| u64::from(kind.code()) == code).unwrap_or(Self::Fault)
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
