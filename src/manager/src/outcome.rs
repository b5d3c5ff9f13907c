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
        "the data directory belongs to agent {stored} and still contains its messages, but this \
         agent is named {name}; either set `name` back to {stored} and empty the queues before you \
         rename the agent, or give {name} its own `data_dir`"
    )]
    Renamed { stored: Name, name: Name },
    #[error(
        "queue {name} still contains {}, but the configuration no longer defines it as a {kind} \
         queue; restore the previous definition of {}, empty the queue with `xmitq queue move` or \
         `xmitq queue clear`, then make the change again",
        count(*depth, "message"),
        if name.dynamic_kind() == Some(DynamicQueueKind::Cluster) {
            "[cluster]"
        } else {
            "the queue"
        }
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
