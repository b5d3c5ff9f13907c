//! What other tasks send to the store's thread.

use std::sync::mpsc::Sender;
use tokio::sync::{mpsc, oneshot, watch};
use xmitq_core::config::Queues;
use xmitq_manager::{ChannelEvent, Request, SessionId};
use xmitq_store::StoreError;
use xmitq_store_backends::Backup;

/// The queue of commands is unbounded. Each connection limits what it has outstanding, and keeps
/// its permit until the thread has read all of its commands.
pub(super) enum StoreCommand {
    OpenSession(SessionId, SessionEnd),
    Request(SessionId, Request),
    BeginBackup(oneshot::Sender<Result<Backup, StoreError>>),
    /// Gives a standby the definitions to open the store with. A dry run has none. The reply is
    /// dropped if the store is open, since the queue manager must then check them.
    KeepDefinitions(Option<Box<Queues>>, oneshot::Sender<()>),
    /// A backup has found a damaged page, so the database should be rebuilt.
    ReportBadPage,
    /// The thread drops the sender once it has closed the store.
    Stop(Sender<()>),
}

/// The end of a session that the store's thread holds.
pub(super) struct SessionEnd {
    /// The thread drops this when the store closes, which is how the session learns of that.
    pub _alive: watch::Sender<()>,
    /// Only the session of a channel has this. Other sessions get replies, and no events.
    pub channel_events: Option<mpsc::UnboundedSender<ChannelEvent>>,
}
