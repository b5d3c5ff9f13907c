//! The client's errors.

use crate::reason::Reason;
use std::fmt::Display;
use std::str::FromStr;
use xmitq_core::message::Refusal;

/// Why a call failed. A failed call has changed nothing, unless the error is [`Error::Unknown`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings, a name, a selector or a message cannot be used. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(String),
    /// The agent refused the call. [`Error::refusal`] gives the reason as an enum.
    #[error("{detail} ({reason})")]
    Refused {
        /// A stable word, such as `queue_full`, `unknown_queue` or `not_authorized`.
        reason: String,
        /// The cause and the remedy, for people to read.
        detail: String,
    },
    /// The connection has ended, and the call had no effect. Connect again.
    #[error("{0}")]
    Disconnected(String),
    /// The connection ended before the reply came, so the call has taken effect wholly or not at
    /// all. The client never repeats it.
    #[error("{0}")]
    Unknown(String),
}

impl Error {
    /// Returns the word for why the agent refused, or `None` for any other error.
    pub fn reason(&self) -> Option<&str> {
        if let Self::Refused { reason, .. } = self { Some(reason) } else { None }
    }

    /// Returns why the agent refused, as an enum to match on, or `None` for any other error.
    pub fn refusal(&self) -> Option<Reason> {
        self.reason().map(Reason::from_word)
    }

    pub(crate) fn invalid(why: impl Display) -> Self {
        Self::Invalid(why.to_string())
    }

    #[doc(hidden)]
    pub fn refused(Refusal { reason, detail }: Refusal) -> Self {
        Self::Refused { reason: reason.to_string(), detail }
    }

    /// Returns the error for a reply that cannot be decoded or does not match its command.
    #[doc(hidden)]
    pub fn unexpected_reply() -> Self {
        Self::Unknown(
            "cannot understand the agent's reply; use the same version of xmitq as the agent"
                .into(),
        )
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Parses an argument of a call. `what` names it in the error, as in "topic".
pub(crate) fn parse<T: FromStr<Err: Display>>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| Error::Invalid(format!("the {what} is not valid: {why}")))
}
