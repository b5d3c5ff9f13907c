//! One task for each channel and partner. It keeps a connection going for as long as the channel
//! is started, and takes its orders one at a time, so that they cannot race.

mod operate;
mod task;

use super::Shared;
use super::board::Board;
use super::connection::{Connection, Control};
use super::log::channel_span;
use std::sync::Arc;
use task::Supervisor;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::Instrument;
use xmitq_core::config::{ChannelDef, ChannelKey};
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::admin::Resolution;
use xmitq_core::wire::{CloseKind, CloseReason, Probe, RouteStep};
use xmitq_handshake::Closed;
use xmitq_manager::StoppedChannels;
use xmitq_net::exits::LoadedChannel;

/// How the rest of the agent reaches a channel.
#[derive(Clone)]
pub struct Channel {
    pub key: ChannelKey,
    pub board: Arc<Board>,
    gate: watch::Receiver<Gate>,
    orders: mpsc::Sender<Order>,
}

/// What a caller meets.
#[derive(Clone)]
enum Gate {
    Pending,
    Open(Arc<LoadedChannel>),
    Shut(CloseReason),
    /// Shut, though a requester's call starts a sender.
    Manual(CloseReason),
}

/// A stop or a start is in the store before it is ordered.
pub enum Operation {
    Start,
    Stop,
    /// With who orders it.
    Skip(String),
    Resolve(Resolution),
}

/// What has been done, if that needs saying.
pub type Operated = Result<Option<String>, Refusal>;

enum Order {
    Operate(Operation, oneshot::Sender<Operated>),
    /// Dropped if there is no connection.
    Control(Control),
    /// The listener's news of a caller.
    Called(Box<Result<Connection, Closed>>),
    /// With no kit, the channel is no longer defined. The sender is dropped when it is done.
    Redefine(Option<Arc<LoadedChannel>>, oneshot::Sender<()>),
}

/// By the partner too, in case it was stopped as one of many.
fn is_stopped(def: &ChannelDef, stops: &StoppedChannels) -> bool {
    stops.has(&ChannelKey { name: def.name.clone(), partner: Some(def.partner.clone()) })
}

impl Channel {
    /// It loads its exits by itself, unless it is given a `kit`.
    pub fn start(
        shared: &Arc<Shared>,
        def: Arc<ChannelDef>,
        kit: Option<Arc<LoadedChannel>>,
        stops: &StoppedChannels,
    ) -> Self {
        let ((orders, inbox), (gate, watched)) = (mpsc::channel(16), watch::channel(Gate::Pending));
        let (key, board) = (def.key(), Arc::new(Board::new(def.clone())));
        let (stopped, duty) = (is_stopped(&def, stops), shared.duty.subscribe());
        let supervisor = Supervisor::new(shared.clone(), def, board.clone(), gate);
        let task = supervisor.run(inbox, duty, kit, stopped, shared.work());
        tokio::spawn(task.instrument(channel_span(&key)));
        Self { key, board, gate: watched, orders }
    }

    pub fn def(&self) -> Arc<ChannelDef> {
        self.board.def()
    }

    /// Returns once the old connection is settled. With no kit, the channel ends for good.
    pub async fn redefine(self, kit: Option<Arc<LoadedChannel>>) {
        self.order(|doing| Order::Redefine(kit, doing)).await;
    }

    /// Returns once it has taken effect.
    pub async fn operate(self, operation: Operation) -> Operated {
        let gone = || {
            Reason::StoreUnavailable
                .because("the channel has been removed, or the agent is stopping")
        };
        self.order(|reply| Order::Operate(operation, reply)).await.ok_or_else(gone)?
    }

    /// Over the connection that runs. None if there is none, or it ends first.
    pub async fn probe(&self, probe: Probe) -> Option<Vec<RouteStep>> {
        self.order(|reply| Order::Control(Control::Probe(Box::new(probe), reply))).await
    }

    async fn order<T>(&self, order: impl FnOnce(oneshot::Sender<T>) -> Order) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.orders.send(order(reply)).await.ok()?;
        answer.await.ok()
    }

    pub async fn admit(&self) -> Result<Arc<LoadedChannel>, CloseReason> {
        let mut gate = self.gate.clone();
        let gate =
            gate.wait_for(|gate| !matches!(gate, Gate::Pending)).await.map(|gate| gate.clone());
        match gate {
            Ok(Gate::Open(kit)) => Ok(kit),
            Ok(Gate::Shut(ending) | Gate::Manual(ending)) => Err(ending),
            _ => Err(CloseKind::Stopped.because("the channel has ended")),
        }
    }

    pub fn awaits_manual_start(&self) -> bool {
        matches!(*self.gate.borrow(), Gate::Manual(_))
    }

    pub async fn called(&self, call: Result<Connection, Closed>) {
        let _ = self.orders.send(Order::Called(Box::new(call))).await;
    }
}
