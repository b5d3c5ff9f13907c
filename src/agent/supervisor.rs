//! One task for each channel. It keeps a connection going for as long as the channel
//! is started, and takes its orders one at a time, so that they cannot race.

use super::board::Board;
use super::connection::{Connection, Finished, Halt};
use super::exits::Kit;
use super::log::{Throttle, channel_span};
use super::{Shared, greet};
use crate::channel::{Backoff, Outcome};
use crate::config::{ChannelDef, Start};
use crate::exit::Plan;
use crate::message::text::count;
use crate::message::{Name, Reason, Refusal};
use crate::queue::{Event, Request};
use crate::wire::command::{ChannelAction, Resolution};
use crate::wire::status::ChannelState;
use crate::wire::{Ending, EndingKind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tracing::Instrument;

/// How the rest of the agent reaches a channel.
#[derive(Clone)]
pub struct Channel {
    pub name: Name,
    pub board: Arc<Board>,
    gate: watch::Receiver<Gate>,
    orders: mpsc::Sender<Order>,
}

/// The exits for a caller, or why it is turned away. None until that is known.
type Gate = Option<Result<Arc<Kit>, Ending>>;

enum Order {
    Operate(ChannelAction, oneshot::Sender<Result<u64, Refusal>>),
    /// The listener's news of a caller.
    Called(Box<Result<Connection, Outcome>>),
    /// With no kit, the channel is no longer defined. The sender is dropped when it is done.
    Redefine(Option<Arc<Kit>>, oneshot::Sender<()>),
}

impl Channel {
    /// It loads its exits by itself, unless it is given a `kit`.
    pub fn start(
        shared: &Arc<Shared>,
        def: Arc<ChannelDef>,
        kit: Option<Arc<Kit>>,
        stopped: &[Name],
    ) -> Self {
        let ((orders, inbox), (gate, watched)) = (mpsc::channel(16), watch::channel(None));
        let board = Arc::new(Board::new(def.clone()));
        let supervisor = Supervisor {
            shared: shared.clone(),
            def: def.clone(),
            board: board.clone(),
            gate,
            activity: Activity::Listening,
            backoff: Backoff::new(def.reconnect_min, def.reconnect_max),
            failures: Throttle::default(),
        };
        let task = supervisor.run(inbox, kit, stopped.contains(&def.name), shared.work());
        tokio::spawn(task.instrument(channel_span(&def.name)));
        Self { name: def.name.clone(), board, gate: watched, orders }
    }

    pub fn def(&self) -> Arc<ChannelDef> {
        self.board.def()
    }

    /// Returns once the old connection is settled. With no kit, the channel ends for good.
    pub async fn redefine(self, kit: Option<Arc<Kit>>) {
        let (doing, done) = oneshot::channel();
        let _ = self.orders.send(Order::Redefine(kit, doing)).await;
        let _ = done.await;
    }

    /// Returns once it has taken effect, with the number of messages that it settled.
    pub async fn operate(&self, action: ChannelAction) -> Result<u64, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.orders.send(Order::Operate(action, reply)).await;
        answer.await.unwrap_or_else(|_| {
            Err(Reason::StoreUnavailable
                .because("the channel has been removed, or the agent is stopping"))
        })
    }

    pub async fn admit(&self) -> Result<Arc<Kit>, Ending> {
        let gate =
            self.gate.clone().wait_for(Option::is_some).await.ok().and_then(|gate| gate.clone());
        gate.unwrap_or_else(|| Err(EndingKind::Stopped.because("the channel has ended")))
    }

    pub async fn called(&self, call: Result<Connection, Outcome>) {
        let _ = self.orders.send(Order::Called(Box::new(call))).await;
    }
}

struct Supervisor {
    shared: Arc<Shared>,
    def: Arc<ChannelDef>,
    board: Arc<Board>,
    gate: watch::Sender<Gate>,
    activity: Activity,
    backoff: Backoff,
    failures: Throttle,
}

enum Activity {
    Stopped(Hold),
    Listening,
    Waiting(Instant),
    Dialling(Pin<Box<dyn Future<Output = Result<Connection, Outcome>> + Send + Sync>>),
    Running { task: JoinHandle<Finished>, halts: mpsc::UnboundedSender<Halt> },
}

/// What keeps a channel stopped.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Operator,
    Manual,
    /// It stopped by itself, and waits for a decision.
    Blocked,
}

enum Step {
    Due,
    Dialled(Box<Result<Connection, Outcome>>),
    Finished(Finished),
}

impl Activity {
    async fn next(&mut self) -> Step {
        match self {
            Self::Stopped(_) | Self::Listening => std::future::pending().await,
            Self::Waiting(until) => {
                tokio::time::sleep_until((*until).into()).await;
                Step::Due
            }
            Self::Dialling(dialling) => Step::Dialled(Box::new(dialling.await)),
            Self::Running { task, .. } => {
                Step::Finished(task.await.unwrap_or_else(|error| Finished {
                    outcome: EndingKind::Fault.because(error.to_string()).into(),
                    was_healthy: false,
                }))
            }
        }
    }
}

impl Supervisor {
    async fn run(
        mut self,
        mut orders: mpsc::Receiver<Order>,
        kit: Option<Arc<Kit>>,
        stopped: bool,
        _work: super::Work,
    ) {
        match (stopped, self.def.start) {
            (true, _) => self.stop(Hold::Operator).await,
            (false, Start::Manual) => self.stop(Hold::Manual).await,
            (false, Start::Auto) => self.start(kit).await,
        }
        let shared = self.shared.clone();
        let (why, _doing) = loop {
            tokio::select! {
                () = shared.stopping() => break (format!("agent {} is stopping", shared.name), None),
                Some(order) = orders.recv() => match order {
                    Order::Operate(action, reply) => drop(reply.send(self.operate(action).await)),
                    Order::Called(call) => self.called(*call).await,
                    Order::Redefine(Some(kit), _doing) => self.redefine(kit).await,
                    Order::Redefine(None, doing) => break (format!("the channel has been removed on {}", shared.name), Some(doing)),
                },
                step = self.activity.next() => self.advance(step).await,
            }
        };
        self.gate.send_replace(Some(Err(EndingKind::Stopped.because(&why))));
        self.halt(Halt::Settle(why)).await;
    }

    async fn called(&mut self, call: Result<Connection, Outcome>) {
        let kit = self.kit();
        let is_current =
            |made: &Connection| kit.as_ref().is_some_and(|kit| Arc::ptr_eq(kit, &made.exits.kit));
        match (call, &self.activity) {
            (Ok(connection), Activity::Listening | Activity::Running { .. })
                if is_current(&connection) =>
            {
                self.adopt(connection).await
            }
            // Stopped or redefined during the handshake. The partner calls again.
            (Ok(_), _) => {}
            // A caller that fails must not disturb the connection that works.
            (Err(outcome), activity) => {
                let why = format!("a call failed: {}", outcome.ending());
                if matches!(activity, Activity::Listening) {
                    self.listen(Some(&why));
                }
                self.failures.warn(&why);
            }
        }
    }

    /// A stopped channel stays so, unless only `start = "manual"` held it and that has gone.
    async fn redefine(&mut self, kit: Arc<Kit>) {
        self.def = kit.def.clone();
        if let Activity::Stopped(hold) = self.activity
            && (hold, self.def.start) != (Hold::Manual, Start::Auto)
        {
            return self.board.equip(&self.def, Vec::new());
        }
        self.gate.send_replace(None);
        self.halt(Halt::Settle(format!("the channel is being reloaded on {}", self.shared.name)))
            .await;
        self.start(Some(kit)).await;
    }

    async fn advance(&mut self, step: Step) {
        match step {
            Step::Due => self.attempt().await,
            Step::Dialled(dialled) => match *dialled {
                Ok(connection) => self.adopt(connection).await,
                Err(outcome) => self.retry(outcome.ending().to_string()),
            },
            Step::Finished(finished) => self.finished(finished),
        }
    }

    async fn operate(&mut self, action: ChannelAction) -> Result<u64, Refusal> {
        let stopped = match action {
            ChannelAction::Resolve(resolution) => return self.resolve(resolution).await,
            action => action == ChannelAction::Stop,
        };
        self.shared
            .storage
            .ask(Request::SetStopped { channel: self.def.name.clone(), stopped })
            .await?;
        if stopped {
            self.stop(Hold::Operator).await;
        } else if matches!(self.activity, Activity::Stopped(_) | Activity::Waiting(_)) {
            // One that is only retrying keeps what it has loaded.
            self.start(self.kit()).await;
        }
        Ok(0)
    }

    async fn resolve(&mut self, resolution: Resolution) -> Result<u64, Refusal> {
        let Some(queue) = self.def.transmission_queue().cloned() else {
            return Err(Reason::WrongType
                .because("messages are in doubt only at the end that sends; resolve them there"));
        };
        if resolution == Resolution::Discard && !matches!(self.activity, Activity::Stopped(_)) {
            return Err(Reason::InUse.because(format!(
                "{} has not stopped, and settles what is in doubt by itself once it is connected; \
                 if the partner's store is gone for good, stop the channel first",
                self.def.name
            )));
        }
        let Event::Done(resolved) =
            self.shared.storage.ask(Request::Resolve { queue, resolution }).await?
        else {
            return Ok(0);
        };
        let fate =
            if resolution == Resolution::Resend { "released for sending" } else { "discarded" };
        tracing::warn!("{} in doubt {fate}", count(resolved, "message"));
        if matches!(self.activity, Activity::Stopped(Hold::Blocked)) {
            self.start(None).await;
        }
        Ok(resolved)
    }

    /// With no kit it loads the exits anew, so that a stop and a start pick up a replaced library.
    async fn start(&mut self, kit: Option<Arc<Kit>>) {
        self.equip(kit);
        self.backoff.reset();
        self.failures = Throttle::default();
        self.board.show(ChannelState::Connecting, "loading its exits".into(), None);
        self.attempt().await;
        if let (Some(endpoint), Activity::Dialling(_)) = (&self.def.connect, &self.activity) {
            let doing = format!("calling {} at {endpoint}", self.def.partner);
            self.board.show(ChannelState::Connecting, doing, None);
        }
    }

    async fn attempt(&mut self) {
        let kit = match self.load().await {
            Ok(kit) => kit,
            Err(why) => {
                let told = format!(
                    "{} does not run on {}, because an exit cannot be loaded; its status says why",
                    self.def.name, self.shared.name
                );
                self.gate.send_replace(Some(Err(EndingKind::Fault.because(told))));
                return self.retry(why);
            }
        };
        match self.def.connect.clone() {
            Some(endpoint) => {
                self.activity =
                    Activity::Dialling(Box::pin(greet::dial(self.shared.clone(), kit, endpoint)))
            }
            None => self.listen(None),
        }
    }

    /// Tried at each attempt until it succeeds, so that a library may arrive late.
    async fn load(&mut self) -> Result<Arc<Kit>, String> {
        if let Some(kit) = self.kit() {
            return Ok(kit);
        }
        let (def, current, span) =
            (self.def.clone(), self.shared.current(), tracing::Span::current());
        let load = move || span.in_scope(|| Plan::load(&def, &current.config.exits_dir));
        let loaded = tokio::task::spawn_blocking(load).await.map_err(|error| error.to_string())?;
        let plan = loaded.map_err(|errors| {
            errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("; and ")
        })?;
        let kit = Kit::new(self.def.clone(), plan);
        self.equip(Some(kit.clone()));
        Ok(kit)
    }

    fn kit(&self) -> Option<Arc<Kit>> {
        self.gate.borrow().clone()?.ok()
    }

    fn equip(&self, kit: Option<Arc<Kit>>) {
        let exits = kit.as_ref().map(|kit| kit.plan.status()).unwrap_or_default();
        exits.iter().for_each(|exit| tracing::info!("loaded {exit}"));
        self.board.equip(&self.def, exits);
        self.gate.send_replace(kit.map(Ok));
    }

    fn listen(&mut self, trouble: Option<&str>) {
        let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
        self.board.show(
            ChannelState::Inactive,
            format!("waiting for {} to call{trouble}", self.def.partner),
            None,
        );
        self.activity = Activity::Listening;
    }

    fn retry(&mut self, why: String) {
        let until = Instant::now() + self.backoff.next(fastrand::f64());
        self.failures.warn(&format!("will retry: {why}"));
        self.board.show(ChannelState::Retrying, why, Some(until));
        self.activity = Activity::Waiting(until);
    }

    /// A partner calls again only when it has lost the old connection, whatever this end believes.
    async fn adopt(&mut self, connection: Connection) {
        self.halt(Halt::Now(EndingKind::Lost.because("a newer connection took over"))).await;
        let (peer, user) = (&connection.peer, connection.exits.site.user());
        let security = if peer.identity.is_some() { "TLS" } else { "no TLS" };
        let as_user = user.as_ref().map(|user| format!(", user {user}")).unwrap_or_default();
        tracing::info!("connected to {} ({}, {security}{as_user})", self.def.partner, peer.address);
        self.board.connected(user);
        self.failures = Throttle::default();
        let (halts, inbox) = mpsc::unbounded_channel();
        let task = tokio::spawn(
            connection.run(self.shared.clone(), self.board.clone(), inbox).in_current_span(),
        );
        self.activity = Activity::Running { task, halts };
    }

    fn finished(&mut self, Finished { outcome, was_healthy }: Finished) {
        if was_healthy {
            self.backoff.reset();
        }
        if outcome.ending().kind == EndingKind::Fault {
            self.board.failed(&outcome.ending().text);
        }
        match outcome {
            Outcome::Ours(Ending { kind: EndingKind::Blocked, text }) => {
                tracing::error!("stopped: {text}");
                self.gate.send_replace(Some(Err(EndingKind::Blocked.because(&text))));
                self.board.equip(&self.def, Vec::new());
                self.board.show(ChannelState::Stopped, text, None);
                self.activity = Activity::Stopped(Hold::Blocked);
            }
            outcome if self.def.connect.is_some() => self.retry(outcome.ending().to_string()),
            outcome => {
                let why = format!("the connection ended: {}", outcome.ending());
                match outcome.ending().kind {
                    EndingKind::Stopped => tracing::info!("{why}"),
                    _ => tracing::warn!("{why}"),
                }
                self.listen(Some(&why));
            }
        }
    }

    async fn stop(&mut self, hold: Hold) {
        let (state, cause) = match hold {
            Hold::Manual => (ChannelState::Inactive, "has start = \"manual\""),
            _ => (ChannelState::Stopped, "was stopped by an operator"),
        };
        let (channel, manager) = (&self.def.name, &self.shared.name);
        let why = format!(
            "the channel {cause} on {manager}; `xmitq channel start {channel}` there starts it"
        );
        self.gate.send_replace(Some(Err(EndingKind::Stopped.because(&why))));
        self.halt(Halt::Settle(why.clone())).await;
        tracing::info!("{why}");
        self.activity = Activity::Stopped(hold);
        self.board.equip(&self.def, Vec::new());
        self.board.show(state, why, None);
    }

    /// Ends whatever is going on, and waits for a connection to let go of the store.
    async fn halt(&mut self, halt: Halt) {
        if let Activity::Running { task, halts } =
            std::mem::replace(&mut self.activity, Activity::Listening)
        {
            // If it has already finished, there is nobody to tell and nothing to wait for.
            let _ = halts.send(halt);
            if let Ok(Finished { outcome, .. }) = task.await
                && outcome.ending().kind == EndingKind::Fault
            {
                tracing::warn!("the connection ended: {}", outcome.ending());
            }
        }
    }
}
