//! A channel's life: calling and being called, running, resting, retrying and stopping.

use super::{Gate, Order, is_stopped};
use crate::board::Board;
use crate::connection::{Connection, Control, Finished};
use crate::log::Throttle;
use crate::storage::Duty;
use crate::{Shared, ShutdownGuard, greet, tls};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tracing::Instrument;
use xmitq_channel::{Backoff, Skip};
use xmitq_core::config::{ChannelDef, ChannelType, Start};
use xmitq_core::message::Position;
use xmitq_core::message::text::joined;
use xmitq_core::wire::status::ChannelState;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Closed, Opening};
use xmitq_manager::{Event, Request};
use xmitq_net::exits::LoadedChannel;

pub(super) struct Supervisor {
    pub shared: Arc<Shared>,
    pub def: Arc<ChannelDef>,
    pub board: Arc<Board>,
    pub activity: Activity,
    /// The message on which an exit closed the last connection.
    pub culprit: Option<Position>,
    /// For each connection, until one has moved a message.
    pub skip: Option<Skip>,
    gate: watch::Sender<Gate>,
    backoff: Backoff,
    failures: Throttle,
    /// Their beginnings and ends.
    connections: Throttle,
}

type Pending<T> = Pin<Box<dyn Future<Output = T> + Send + Sync>>;

pub(super) enum Activity {
    Stopped(Hold),
    Listening,
    /// Until there is a message to send.
    Resting(Pending<()>),
    Waiting(Instant),
    Dialling(Pending<Result<Connection, CloseReason>>),
    Running {
        task: JoinHandle<Finished>,
        controls: mpsc::UnboundedSender<Control>,
        dialled: bool,
    },
}

/// What keeps a channel stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    Operator,
    Manual,
    /// It stopped by itself, and waits for a decision.
    Blocked,
    /// Another agent of this name may have the store.
    OffDuty,
}

enum Step {
    Due,
    Dialled(Box<Result<Connection, CloseReason>>),
    Finished { finished: Finished, dialled: bool },
}

impl Activity {
    async fn next(&mut self) -> Step {
        match self {
            Self::Stopped(_) | Self::Listening => std::future::pending().await,
            Self::Resting(woken) => woken.await,
            Self::Waiting(until) => tokio::time::sleep_until((*until).into()).await,
            Self::Dialling(dialling) => return Step::Dialled(Box::new(dialling.await)),
            Self::Running { task, dialled, .. } => {
                let finished = task.await.unwrap_or_else(|error| Finished {
                    outcome: CloseKind::Fault.because(error.to_string()).into(),
                    was_healthy: false,
                    culprit: None,
                });
                return Step::Finished { finished, dialled: *dialled };
            }
        }
        Step::Due
    }
}

impl Supervisor {
    pub fn new(
        shared: Arc<Shared>,
        def: Arc<ChannelDef>,
        board: Arc<Board>,
        gate: watch::Sender<Gate>,
    ) -> Self {
        let (backoff, activity) =
            (Backoff::new(def.reconnect_min, def.reconnect_max), Activity::Listening);
        let (culprit, skip, failures) = Default::default();
        let connections = Throttle::for_events();
        Self { shared, def, board, activity, culprit, skip, gate, backoff, failures, connections }
    }

    pub async fn run(
        mut self,
        mut orders: mpsc::Receiver<Order>,
        mut duty: watch::Receiver<Duty>,
        kit: Option<Arc<LoadedChannel>>,
        stopped: bool,
        _work: ShutdownGuard,
    ) {
        self.begin(kit, stopped).await;
        let shared = self.shared.clone();
        let (why, _doing) = loop {
            tokio::select! {
                () = shared.stopping() => break (format!("agent {} is stopping", shared.name), None),
                Ok(()) = duty.changed() => {
                    let stopped = duty.borrow_and_update().stops().is_some_and(|it| is_stopped(&self.def, it));
                    self.begin(None, stopped).await
                }
                Some(order) = orders.recv() => match order {
                    Order::Operate(operation, reply) => drop(reply.send(self.operate(operation).await)),
                    Order::Control(control) => self.control(control),
                    Order::Called(call) => self.called(*call).await,
                    Order::Redefine(Some(kit), _doing) => self.redefine(kit).await,
                    Order::Redefine(None, doing) => break (format!("the channel has been removed on {}", shared.name), Some(doing)),
                },
                step = self.activity.next() => self.advance(step).await,
            }
        };
        self.gate.send_replace(Gate::Shut(CloseKind::Stopped.because(&why)));
        self.halt(Control::Settle(why)).await;
    }

    /// At the agent's start, and each time that it takes over or steps down.
    async fn begin(&mut self, kit: Option<Arc<LoadedChannel>>, stopped: bool) {
        self.halt(Control::Close(CloseKind::Lost.because("the store has changed hands"))).await;
        match (self.shared.off_duty(), stopped, self.def.start) {
            (Some(why), ..) => {
                self.gate.send_replace(Gate::Shut(CloseKind::Stopped.because(&why)));
                self.activity = Activity::Stopped(Hold::OffDuty);
                self.board.equip(&self.def, None);
                self.board.show(ChannelState::Inactive, Some(why), None);
            }
            (None, true, _) => self.stop(Hold::Operator).await,
            (None, false, Start::Manual) => self.stop(Hold::Manual).await,
            (None, false, _) => self.start(kit, false).await,
        }
    }

    pub fn control(&self, control: Control) {
        if let Activity::Running { controls, .. } = &self.activity {
            // If it has finished, whoever asks finds the reply dropped.
            let _ = controls.send(control);
        }
    }

    async fn called(&mut self, call: Result<Connection, Closed>) {
        let connection = match call {
            Ok(connection) => connection,
            // A caller that fails must not disturb the connection that works.
            Err(outcome) => {
                let why = format!("a call failed: {}", outcome.ending());
                if matches!(self.activity, Activity::Listening) {
                    self.listen(Some(&why));
                }
                self.failures.warn(&why);
                return;
            }
        };
        let gate = self.gate.borrow().clone();
        match (gate, self.def.channel_type) {
            (Gate::Open(_) | Gate::Manual(_), ChannelType::Sender) => {
                self.call_back(connection).await
            }
            (Gate::Open(kit), _) if Arc::ptr_eq(&kit, &connection.exits.kit) => {
                self.adopt(connection).await
            }
            (Gate::Shut(ending) | Gate::Manual(ending), _) => connection.dismiss(ending),
            _ => connection.dismiss(self.shared.reloaded_meanwhile()),
        }
    }

    /// Messages leave only for the address in `connect`, whoever has asked for them.
    async fn call_back(&mut self, connection: Connection) {
        let why = format!("{} is calling back", self.shared.name);
        connection.dismiss(CloseKind::CallingBack.because(&why));
        match self.activity {
            Activity::Dialling(_) => {}
            Activity::Stopped(_) => self.start(None, true).await,
            _ => {
                self.halt(Control::Settle(why)).await;
                self.attempt(true).await;
            }
        }
    }

    /// A stopped channel stays so, unless only `start = "manual"` held it and that has gone.
    async fn redefine(&mut self, kit: Arc<LoadedChannel>) {
        self.def = kit.def.clone();
        if let Activity::Stopped(hold) = self.activity
            && (hold != Hold::Manual || self.def.start == Start::Manual)
        {
            return self.board.equip(&self.def, None);
        }
        self.gate.send_replace(Gate::Pending);
        self.halt(Control::Settle(format!(
            "the channel is being reloaded on {}",
            self.shared.name
        )))
        .await;
        self.start(Some(kit), false).await;
    }

    async fn advance(&mut self, step: Step) {
        match step {
            Step::Due => self.attempt(matches!(self.activity, Activity::Resting(_))).await,
            Step::Dialled(dialled) => match *dialled {
                Ok(connection) => self.adopt(connection).await,
                Err(ending) => self.retry(ending.text),
            },
            Step::Finished { finished, dialled } => self.finished(finished, dialled),
        }
    }

    /// With no kit it loads the exits anew, so that a stop and a start pick up a replaced library.
    /// `insist` is as for [`Supervisor::attempt`].
    pub async fn start(&mut self, kit: Option<Arc<LoadedChannel>>, insist: bool) {
        self.equip(kit);
        self.backoff = Backoff::new(self.def.reconnect_min, self.def.reconnect_max);
        self.failures = Throttle::default();
        self.board.show(ChannelState::Connecting, Some("loading its exits".into()), None);
        self.attempt(insist).await;
        self.show_calling();
    }

    fn show_calling(&self) {
        if matches!(self.activity, Activity::Dialling(_)) {
            let doing =
                format!("calling {} at {}", self.def.partner, joined(&self.def.connect, " or "));
            self.board.show(ChannelState::Connecting, Some(doing), None);
        }
    }

    /// With `insist`, it dials even if it starts on a message and has none.
    pub async fn attempt(&mut self, insist: bool) {
        let kit = match self.load().await {
            Ok(kit) => kit,
            Err(why) => {
                self.gate.send_replace(Gate::Shut(self.shared.cannot_load(&self.def)));
                return self.retry(why);
            }
        };
        if !self.def.dials() {
            return self.listen(None);
        }
        if self.def.start == Start::OnMessage && !insist && !self.has_messages(0).await {
            return self.rest(false, Duration::ZERO);
        }
        let was_resting = matches!(self.activity, Activity::Resting(_));
        self.activity =
            Activity::Dialling(Box::pin(greet::dial(self.shared.clone(), kit, || Opening::Dial)));
        if was_resting {
            self.show_calling();
        }
    }

    /// Waits for the depth to be `at_least`. In doubt it says yes, so that no message is stranded.
    fn has_messages(&self, at_least: u64) -> impl Future<Output = bool> + use<> {
        let (storage, queue) =
            (self.shared.storage.clone(), self.def.transmission_queue().cloned());
        async move {
            let Some(queue) = queue else { return true };
            !matches!(storage.ask(Request::Depth { queue, at_least }).await, Ok(Event::Done(0)))
        }
    }

    /// Tried at each attempt until it succeeds, so that a library may arrive late.
    async fn load(&mut self) -> Result<Arc<LoadedChannel>, String> {
        if let Some(kit) = self.kit() {
            return Ok(kit);
        }
        let kit = self.shared.load_kit(self.def.clone()).await?;
        self.equip(Some(kit.clone()));
        Ok(kit)
    }

    pub fn kit(&self) -> Option<Arc<LoadedChannel>> {
        if let Gate::Open(kit) = &*self.gate.borrow() { Some(kit.clone()) } else { None }
    }

    fn equip(&self, kit: Option<Arc<LoadedChannel>>) {
        let exits = kit.iter().flat_map(|kit| kit.plan.status());
        exits.for_each(|exit| tracing::info!("loaded {exit}"));
        self.board.equip(&self.def, kit.clone());
        self.gate.send_replace(kit.map_or(Gate::Pending, Gate::Open));
    }

    fn listen(&mut self, trouble: Option<&str>) {
        let how =
            if self.def.channel_type == ChannelType::Server { ", as a requester does" } else { "" };
        let waiting = format!("waiting for {} to call{how}", self.def.partner);
        let reason = match trouble {
            Some(trouble) => Some(format!("{waiting}; {trouble}")),
            None => (self.def.start != Start::OnMessage).then_some(waiting),
        };
        self.board.show(ChannelState::Inactive, reason, None);
        self.activity = Activity::Listening;
    }

    /// Not connected, and well. A requester that `dialled` has no other way to hear of a message
    /// than to call again.
    fn rest(&mut self, dialled: bool, at_least: Duration) {
        let poll = (dialled && !self.def.sends()).then(|| Instant::now() + self.def.reconnect_max);
        self.board.show(ChannelState::Inactive, None, poll);
        self.activity = match poll {
            Some(due) => Activity::Waiting(due),
            None if self.def.dials() && self.def.sends() => {
                let (rested, woken) = (tokio::time::sleep(at_least), self.has_messages(1));
                Activity::Resting(Box::pin(async { _ = tokio::join!(rested, woken) }))
            }
            None => Activity::Listening,
        };
    }

    fn retry(&mut self, why: String) {
        self.failures.warn(&format!("will retry: {why}"));
        self.wait(why);
    }

    fn wait(&mut self, why: String) {
        let until = Instant::now() + self.backoff.next(fastrand::f64());
        self.board.show(ChannelState::Retrying, Some(why), Some(until));
        self.activity = Activity::Waiting(until);
    }

    /// A partner calls again only when it has lost the old connection, whatever this end believes.
    async fn adopt(&mut self, connection: Connection) {
        self.halt(Control::Close(CloseKind::Lost.because("a newer connection took over"))).await;
        let (peer, user) = (&connection.peer, connection.exits.site.user());
        let security = if peer.identity.is_some() { "TLS" } else { "no TLS" };
        let as_user = user.as_ref().map(|user| format!(", user {user}")).unwrap_or_default();
        let line =
            format!("connected to {} ({}, {security}{as_user})", self.def.partner, peer.address);
        if self.connections.info(&line) {
            self.failures = Throttle::default();
        }
        let expiry =
            peer.identity.as_ref().and_then(|identity| tls::expiry(identity.certificate.as_ref()?));
        self.board.connected(user, expiry);
        let ((controls, inbox), dialled) =
            (mpsc::unbounded_channel(), connection.exits.site.dialled);
        let running =
            connection.run(self.shared.clone(), self.board.clone(), self.skip.clone(), inbox);
        self.activity =
            Activity::Running { task: tokio::spawn(running.in_current_span()), controls, dialled };
    }

    fn finished(&mut self, Finished { outcome, was_healthy, culprit }: Finished, dialled: bool) {
        if was_healthy {
            self.backoff.reset();
            self.skip = None;
        }
        let CloseReason { kind, text } = outcome.ending().clone();
        if kind == CloseKind::Fault {
            self.board.failed(&text);
        }
        self.culprit = culprit;
        match kind {
            CloseKind::Blocked if matches!(outcome, Closed::Ours(_)) => self.block(text),
            CloseKind::Idle => {
                self.connections.info(&format!("disconnected: {text}"));
                // A partner that takes nothing and says that it is idle must not be called in a loop.
                let wait =
                    if was_healthy { Duration::ZERO } else { self.backoff.next(fastrand::f64()) };
                self.rest(dialled, wait);
            }
            CloseKind::CallingBack if dialled => self.wait(format!(
                "waiting for {} to call back; if it does not, its status says why",
                self.def.partner
            )),
            _ if self.def.dials() => self.retry(text),
            _ => {
                let why = format!("the connection ended: {text}");
                match kind {
                    CloseKind::Stopped => self.connections.info(&why),
                    _ => self.connections.warn(&why),
                };
                // A partner that stops in good order owes no call until it has a message. Nor does a
                // member of a cluster that has died, and it may never have another.
                let is_well = (kind == CloseKind::Stopped
                    || (kind == CloseKind::Lost && self.def.is_clustered))
                    && self.def.start == Start::OnMessage
                    && !self.def.sends();
                self.listen((!is_well).then_some(&why));
            }
        }
    }

    fn block(&mut self, why: String) {
        tracing::error!("stopped: {why}");
        self.gate.send_replace(Gate::Shut(CloseKind::Blocked.because(&why)));
        self.board.equip(&self.def, None);
        self.board.show(ChannelState::Stopped, Some(why), None);
        self.activity = Activity::Stopped(Hold::Blocked);
    }

    pub async fn stop(&mut self, hold: Hold) {
        let (state, cause, gate): (_, _, fn(CloseReason) -> Gate) = match hold {
            Hold::Manual => (ChannelState::Inactive, "has start = \"manual\"", Gate::Manual),
            _ => (ChannelState::Stopped, "was stopped by an operator", Gate::Shut),
        };
        let (channel, manager) = (self.def.key().arguments(), &self.shared.name);
        let why = format!(
            "the channel {cause} on {manager}; `xmitq channel start {channel}` there starts it"
        );
        self.gate.send_replace(gate(CloseKind::Stopped.because(&why)));
        self.halt(Control::Settle(why.clone())).await;
        tracing::info!("{why}");
        self.activity = Activity::Stopped(hold);
        self.board.equip(&self.def, None);
        self.board.show(state, Some(why), None);
    }

    /// Ends whatever is going on, and waits for a connection to let go of the store.
    async fn halt(&mut self, control: Control) {
        self.control(control);
        if let Activity::Running { task, .. } =
            std::mem::replace(&mut self.activity, Activity::Listening)
            && let Ok(Finished { outcome, .. }) = task.await
        {
            match outcome {
                Closed::Ours(CloseReason { kind: CloseKind::Fault | CloseKind::Blocked, text })
                | Closed::Theirs(CloseReason { kind: CloseKind::Fault, text }) => {
                    self.connections.warn(&format!("the connection ended: {text}"));
                }
                _ => {}
            }
        }
    }
}
