//! The ways in which the queue manager's work can fail.

use xmitq_core::message::text::count;
use xmitq_core::message::{DynamicQueueKind, Name, Reason, Refusal};
use xmitq_store::StoreError;

/// The outcome of one request. A refusal concerns only that request, whereas a [`StoreError`] ends
/// every session. A function that can meet both returns `Result<Checked<T>>`.
pub type Checked<T = ()> = Result<T, Refusal>;

/// Why the queue manager cannot start on a store, or cannot take new definitions.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "the data directory belongs to {stored} and holds its messages, but this agent is named {name}; \
         restore the name and empty its queues first, or give {name} a `data_dir` of its own"
    )]
    Renamed { stored: Name, name: Name },
    #[error(
        "{name} holds {}, but is no longer defined as a {kind} queue; \
         define {} as before, and change it once it is empty: `xmitq queue move` and `xmitq queue clear` empty it",
        count(*depth, "message"),
        if name.dynamic_kind() == Some(DynamicQueueKind::Cluster) { "[cluster]" } else { "it" }
    )]
    Undefined { name: Name, kind: String, depth: u64 },
}

/// Turns a failure to read messages into a refusal. The cause may be temporary, so the messages
/// stay where they are, and only their reader is stopped.
pub fn refuse_unreadable<T>(error: StoreError) -> xmitq_store::Result<Checked<T>> {
    match error {
        StoreError::Unreadable { .. } => Ok(Err(Reason::Unreadable.because(error.to_string()))),
        _ => Err(error),
    }
}

/// Does for a [`Checked`] what `?` does, in a function that returns `Result<Checked<T>>`.
macro_rules! or_refuse {
    ($checked:expr) => {
        match $checked {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal)),
        }
    };
}
pub(crate) use or_refuse;
