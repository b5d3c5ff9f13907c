//! The states of a supervisor, and what it waits for in each.

use crate::channels::connection::{Connection, ConnectionCommand, ConnectionEnd};
use std::future::pending;
use std::pin::Pin;
use std::time::Instant;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use xmitq_core::wire::{CloseKind, CloseReason};

type BoxedFuture<T> = Pin<Box<dyn Future<Output = T> + Send + Sync>>;

pub(super) enum Activity {
    Stopped(StopCause),
    /// The supervisor waits for the partner to connect.
    Listening,
    /// The supervisor waits until there is a message to send.
    Idle(BoxedFuture<()>),
    /// The supervisor tries again at this time.
    WaitingToRetry(Instant),
    Dialling(BoxedFuture<Result<Connection, CloseReason>>),
    Connected {
        task: JoinHandle<ConnectionEnd>,
        commands: mpsc::UnboundedSender<ConnectionCommand>,
        dialled: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StopCause {
    Operator,
    /// The channel has `start = "manual"`.
    ManualStart,
    /// The channel has stopped by itself, and waits for an operator's decision.
    Blocked,
    /// Another agent of this name may have the store.
    AgentInactive,
}

/// The way in which an activity has ended.
pub(super) enum Progress {
    WaitOver,
    Dialled(Box<Result<Connection, CloseReason>>),
    Disconnected { end: ConnectionEnd, dialled: bool },
}

impl Activity {
    /// Waits for the activity to end. It is safe to cancel.
    pub async fn progress(&mut self) -> Progress {
        match self {
            Self::Stopped(_) | Self::Listening => pending().await,
            Self::Idle(has_message) => {
                has_message.await;
                Progress::WaitOver
            }
            Self::WaitingToRetry(until) => {
                tokio::time::sleep_until((*until).into()).await;
                Progress::WaitOver
            }
            Self::Dialling(dialling) => Progress::Dialled(Box::new(dialling.await)),
            Self::Connected { task, dialled, .. } => {
                let end = task.await.unwrap_or_else(|error| ConnectionEnd {
                    closed: CloseKind::Fault.because(error.to_string()).into(),
                    was_healthy: false,
                    failed_message: None,
                });
                Progress::Disconnected { end, dialled: *dialled }
            }
        }
    }
}
