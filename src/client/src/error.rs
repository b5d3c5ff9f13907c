//! How a call of the client fails.

use xmitq_core::message::Refusal;

/// Only after [`Error::Unknown`] may a call that failed have changed anything.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings, a name, a selector or a message cannot be used. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// No connection could be made.
    #[error("{0}")]
    Unreachable(String),
    /// The agent said no. The connection goes on.
    #[error("{detail} ({reason})")]
    Refused {
        /// A stable word, such as `queue_full`, `unknown_queue` or `not_authorized`.
        reason: String,
        /// The cause and the remedy, for people.
        detail: String,
    },
    /// The connection has ended, and the call had no effect. Connect again.
    #[error("{0}")]
    Disconnected(String),
    /// The connection ended before the answer came, so the call has taken effect wholly or not at
    /// all. The client never repeats it.
    #[error("{0}")]
    Unknown(String),
}

impl Error {
    /// The word for why the agent refused, if it did.
    pub fn reason(&self) -> Option<&str> {
        if let Self::Refused { reason, .. } = self { Some(reason) } else { None }
    }

    #[doc(hidden)]
    pub fn refused(Refusal { reason, detail }: Refusal) -> Self {
        Self::Refused { reason: reason.to_string(), detail }
    }

    #[doc(hidden)]
    pub fn garbled() -> Self {
        Self::Unknown("the agent's reply is not understood; use the agent's own xmitq".into())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// `what` is such as "topic".
pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| Error::Invalid(format!("the {what} is not valid: {why}")))
}
