//! The handle through which the rest of the agent reaches one channel's supervisor.

use super::ChannelStatusCell;
use super::connection::{Connection, ConnectionCommand};
use super::supervisor::{Admission, Supervisor, SupervisorCommand};
use crate::Agent;
use crate::log::channel_span;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::Reason;
use xmitq_core::wire::{CloseKind, CloseReason, Probe, ProbeReply};
use xmitq_handshake::Closed;
use xmitq_manager::StoppedChannels;
use xmitq_net::exits::LoadedChannel;

pub use super::supervisor::{Operation, OperationResult};

/// A handle on one channel with one partner.
#[derive(Clone)]
pub struct ChannelHandle {
    pub key: ChannelKey,
    pub status: Arc<ChannelStatusCell>,
    admission: watch::Receiver<Admission>,
    commands: mpsc::Sender<SupervisorCommand>,
}

impl ChannelHandle {
    /// Starts a supervisor, which loads the channel's exits itself unless they are given.
    pub(super) fn start(
        agent: &Arc<Agent>,
        def: Arc<ChannelDef>,
        loaded: Option<Arc<LoadedChannel>>,
        stopped: &StoppedChannels,
    ) -> Self {
        let key = def.key();
        let status = Arc::new(ChannelStatusCell::new(def.clone()));
        let (commands, command_receiver) = mpsc::channel(16);
        let (admission_sender, admission) = watch::channel(Admission::Pending);
        let supervisor = Supervisor::new(agent.clone(), def, status.clone(), admission_sender);
        let is_stopped = supervisor.is_stopped_in(stopped);
        let task = supervisor.run(command_receiver, loaded, is_stopped);
        tokio::spawn(task.instrument(channel_span(&key)));
        Self { key, status, admission, commands }
    }

    pub fn def(&self) -> Arc<ChannelDef> {
        self.status.def()
    }

    /// Restarts the channel with a new definition, and returns once its old connection has ended.
    pub(super) async fn redefine(self, loaded: Arc<LoadedChannel>) {
        self.ask(|done| SupervisorCommand::Redefine(loaded, done)).await;
    }

    /// Gives the channel a definition that differs only in its limits on traffic.
    pub(super) async fn set_traffic(self, def: Arc<ChannelDef>) {
        self.ask(|done| SupervisorCommand::SetTraffic(def, done)).await;
    }

    /// Ends the channel permanently, and returns once its connection has ended.
    pub(super) async fn remove(self) {
        self.ask(SupervisorCommand::Remove).await;
    }

    /// Returns once the operation has taken effect.
    pub async fn operate(self, operation: Operation) -> OperationResult {
        self.ask(|reply| SupervisorCommand::Operate(operation, reply)).await.ok_or_else(|| {
            Reason::StoreUnavailable
                .because("the channel has been removed, or the agent is stopping")
        })?
    }

    /// Sends a probe over the open connection. Returns `None` if there is none, or if it ends first.
    pub(super) async fn probe(&self, probe: Probe) -> Option<ProbeReply> {
        let command = |reply| ConnectionCommand::Probe(Box::new(probe), reply);
        self.ask(|reply| SupervisorCommand::ToConnection(command(reply))).await
    }

    async fn ask<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<T>) -> SupervisorCommand,
    ) -> Option<T> {
        let (reply, response) = oneshot::channel();
        self.commands.send(command(reply)).await.ok()?;
        response.await.ok()
    }

    /// Returns the exits for a new connection, or the reason why the channel accepts none.
    pub(super) async fn loaded(&self) -> Result<Arc<LoadedChannel>, CloseReason> {
        let mut receiver = self.admission.clone();
        let decided = receiver.wait_for(|admission| !matches!(admission, Admission::Pending)).await;
        match decided.as_deref() {
            Ok(Admission::Open(loaded)) => Ok(loaded.clone()),
            Ok(Admission::Closed(reason) | Admission::AwaitingManualStart(reason)) => {
                Err(reason.clone())
            }
            Ok(Admission::Pending) | Err(_) => Err(CloseKind::Stopped
                .because("the channel has been removed, or the agent is stopping")),
        }
    }

    pub(super) fn awaits_manual_start(&self) -> bool {
        matches!(*self.admission.borrow(), Admission::AwaitingManualStart(_))
    }

    /// Gives the supervisor a connection that the partner has opened, or tells it why that failed.
    pub(super) async fn hand_over(&self, accepted: Result<Connection, Closed>) {
        // A supervisor that has ended drops the connection, which closes it.
        let _ = self.commands.send(SupervisorCommand::Accepted(Box::new(accepted))).await;
    }
}
