//! What a supervisor is asked to do, and what it publishes in return.

use crate::channels::connection::{Connection, ConnectionCommand};
use std::sync::Arc;
use tokio::sync::oneshot;
use xmitq_core::config::ChannelDef;
use xmitq_core::wire::CloseReason;
use xmitq_core::wire::admin::Resolution;
use xmitq_handshake::Closed;
use xmitq_manager::Checked;
use xmitq_net::exits::LoadedChannel;

/// Says whether the channel accepts a connection from its partner now.
#[derive(Clone)]
pub enum Admission {
    /// The exits are being loaded, so a partner that connects must wait.
    Pending,
    Open(Arc<LoadedChannel>),
    Closed(CloseReason),
    /// The channel is closed, except that a requester's connection starts a sender.
    AwaitingManualStart(CloseReason),
}

/// What an operator can do to one channel. Record a start or a stop in the store first.
pub enum Operation {
    Start,
    Stop,
    Skip { user: String },
    Resolve { resolution: Resolution, user: String },
}

/// A success has a sentence for the operator, if there is anything to say.
pub type OperationResult = Checked<Option<String>>;

pub enum SupervisorCommand {
    Operate(Operation, oneshot::Sender<OperationResult>),
    /// The command is passed to the open connection, or dropped if there is none.
    ToConnection(ConnectionCommand),
    /// The partner has connected, and this is the result of its handshake.
    Accepted(Box<Result<Connection, Closed>>),
    /// The reply's sender is dropped once the old connection has ended.
    Redefine(Arc<LoadedChannel>, oneshot::Sender<()>),
    /// Only the definition's limits on traffic have changed. The reply's sender is dropped once the
    /// supervisor has them.
    SetTraffic(Arc<ChannelDef>, oneshot::Sender<()>),
    /// The reply's sender is dropped once the supervisor has ended.
    Remove(oneshot::Sender<()>),
}
