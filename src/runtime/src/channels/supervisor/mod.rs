//! The task that keeps one channel connected to one partner, for as long as the channel is started.
//!
//! It handles its commands one at a time, so that they cannot race.

mod activity;
mod command;
mod operations;

pub(super) use command::{Admission, SupervisorCommand};
pub use command::{Operation, OperationResult};

use super::connection::{Connection, ConnectionCommand, ConnectionEnd};
use super::load::{load_channel, load_failure_for_partner, reloaded_during_handshake};
use super::{ChannelStatusCell, establish};
use crate::Agent;
use crate::store::AgentRole;
use activity::{Activity, Progress, StopCause};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, watch};
use tracing::Instrument;
use xmitq_channel::{Backoff, Skip};
use xmitq_core::config::{ChannelDef, ChannelKey, ChannelType, Start};
use xmitq_core::message::Position;
use xmitq_core::message::text::joined;
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::status::ChannelState;
use xmitq_core::wire::{CloseKind, CloseReason};
use xmitq_handshake::{Closed, Opening};
use xmitq_manager::{OperatorRequest, StoppedChannels};
use xmitq_net::exits::LoadedChannel;
use xmitq_net::{ShutdownGuard, tls};

pub(super) struct Supervisor {
    agent: Arc<Agent>,
    def: Arc<ChannelDef>,
    status: Arc<ChannelStatusCell>,
    activity: Activity,
    admission: watch::Sender<Admission>,
    roles: watch::Receiver<AgentRole>,
    backoff: Backoff,
    /// An exit closed the last connection on this message.
    failed_message: Option<Position>,
    /// Each new connection is told to skip this message, until one of them has moved a message.
    skip: Option<Skip>,
    failure_log: Throttle,
    connection_log: Throttle,
    _guard: ShutdownGuard,
}

/// Says when a channel with `start = "on_message"` dials. Other channels dial immediately.
#[derive(Clone, Copy, PartialEq)]
enum Dial {
    Now,
    IfMessagesWait,
}

impl Supervisor {
    pub fn new(
        agent: Arc<Agent>,
        def: Arc<ChannelDef>,
        status: Arc<ChannelStatusCell>,
        admission: watch::Sender<Admission>,
    ) -> Self {
        Self {
            status,
            activity: Activity::Listening,
            admission,
            roles: agent.watch_role(),
            backoff: Backoff::new(def.reconnect_min, def.reconnect_max),
            failed_message: None,
            skip: None,
            failure_log: Throttle::default(),
            connection_log: Throttle::for_events(),
            _guard: agent.shutdown_guard(),
            agent,
            def,
        }
    }

    /// Says whether an operator has stopped this channel. The key always includes the partner,
    /// since the stop may date from a time when the channel had many partners.
    pub fn is_stopped_in(&self, stopped: &StoppedChannels) -> bool {
        let partner = Some(self.def.partner.clone());
        stopped.is_stopped(&ChannelKey { name: self.def.name.clone(), partner })
    }

    pub async fn run(
        mut self,
        mut commands: mpsc::Receiver<SupervisorCommand>,
        loaded: Option<Arc<LoadedChannel>>,
        is_stopped: bool,
    ) {
        self.reset(loaded, is_stopped).await;
        let agent = self.agent.clone();
        let (why, removed) = loop {
            tokio::select! {
                () = agent.stopping() => break (format!("agent {} is stopping", agent.name), None),
                Ok(()) = self.roles.changed() => self.follow_role().await,
                Some(command) = commands.recv() => match command {
                    SupervisorCommand::Operate(operation, reply) => {
                        let _ = reply.send(self.operate(operation).await);
                    }
                    SupervisorCommand::ToConnection(command) => self.tell_connection(command),
                    SupervisorCommand::Accepted(accepted) => self.on_accepted(*accepted).await,
                    SupervisorCommand::Redefine(loaded, _done) => self.redefine(loaded).await,
                    SupervisorCommand::SetTraffic(def, _done) => self.set_traffic(def),
                    SupervisorCommand::Remove(done) => {
                        let why = format!("the channel has been removed on {}", agent.name);
                        break (why, Some(done));
                    }
                },
                progress = self.activity.progress() => self.on_progress(progress).await,
            }
        };
        self.admission.send_replace(Admission::Closed(CloseKind::Stopped.because(&why)));
        self.disconnect(ConnectionCommand::Settle(why)).await;
        agent.channel_memory.partials.forget(&self.def.key());
        drop(removed);
    }

    async fn follow_role(&mut self) {
        let role = self.roles.borrow_and_update().clone();
        let is_stopped = role.stopped_channels().is_some_and(|stopped| self.is_stopped_in(stopped));
        self.reset(None, is_stopped).await;
    }

    /// Enters the first state, at the agent's start and each time that it takes over or steps down.
    async fn reset(&mut self, loaded: Option<Arc<LoadedChannel>>, is_stopped: bool) {
        let reason = CloseKind::Lost.because(
            "the channel is being reset, because the agent has gained or lost access to its \
             PostgreSQL store",
        );
        self.disconnect(ConnectionCommand::Close(reason)).await;
        if let Some(why) = self.agent.why_inactive() {
            self.admission.send_replace(Admission::Closed(CloseKind::Stopped.because(&why)));
            self.enter_stopped(StopCause::AgentInactive, ChannelState::Inactive, why);
        } else if is_stopped {
            self.stop(StopCause::Operator).await;
        } else if self.def.start == Start::Manual {
            self.stop(StopCause::ManualStart).await;
        } else {
            self.start(loaded, Dial::IfMessagesWait).await;
        }
    }

    fn tell_connection(&self, command: ConnectionCommand) {
        if let Activity::Connected { commands, .. } = &self.activity {
            // If the connection has ended, whoever waits for a reply finds it dropped.
            let _ = commands.send(command);
        }
    }

    async fn on_accepted(&mut self, accepted: Result<Connection, Closed>) {
        let connection = match accepted {
            Ok(connection) => connection,
            // A handshake that fails must not disturb a connection that works.
            Err(closed) => {
                let why = format!("an incoming connection failed: {}", closed.reason());
                if matches!(self.activity, Activity::Listening) {
                    self.listen(Some(&why));
                }
                self.failure_log.warn(&why);
                return;
            }
        };
        let admission = self.admission.borrow().clone();
        match admission {
            Admission::Open(_) | Admission::AwaitingManualStart(_)
                if self.def.channel_type == ChannelType::Sender =>
            {
                self.call_back(connection).await;
            }
            Admission::Open(loaded) if Arc::ptr_eq(&loaded, &connection.exits.channel) => {
                self.run_connection(connection).await;
            }
            Admission::Closed(reason) | Admission::AwaitingManualStart(reason) => {
                connection.close(reason);
            }
            Admission::Open(_) | Admission::Pending => {
                connection.close(reloaded_during_handshake(&self.agent));
            }
        }
    }

    /// A sender's messages leave only for the address in `connect`, whoever has asked for them. So
    /// the sender closes the requester's connection, and dials that address itself.
    async fn call_back(&mut self, requester: Connection) {
        let why = format!(
            "{} is closing this connection, and will connect back to the requester",
            self.agent.name
        );
        requester.close(CloseKind::CallingBack.because(&why));
        match self.activity {
            Activity::Dialling(_) => {}
            Activity::Stopped(_) => self.start(None, Dial::Now).await,
            _ => {
                self.disconnect(ConnectionCommand::Settle(why)).await;
                self.connect(Dial::Now).await;
            }
        }
    }

    /// A stopped channel stays stopped, unless the cause was `start = "manual"` and the new
    /// definition no longer has that setting.
    async fn redefine(&mut self, loaded: Arc<LoadedChannel>) {
        self.def = loaded.def.clone();
        if let Activity::Stopped(cause) = self.activity
            && (cause != StopCause::ManualStart || self.def.start == Start::Manual)
        {
            self.status.set_definition(&self.def, None);
            return;
        }
        self.admission.send_replace(Admission::Pending);
        let why = format!("the channel is being reloaded on {}", self.agent.name);
        self.disconnect(ConnectionCommand::Settle(why)).await;
        self.start(Some(loaded), Dial::IfMessagesWait).await;
    }

    /// The connection stays open, so that a large message under way is not disturbed.
    fn set_traffic(&mut self, def: Arc<ChannelDef>) {
        self.status.set_traffic(&def);
        self.tell_connection(ConnectionCommand::SetTraffic(def.traffic.clone()));
        self.def = def;
    }

    async fn on_progress(&mut self, progress: Progress) {
        match progress {
            Progress::WaitOver => {
                let was_idle = matches!(self.activity, Activity::Idle(_));
                self.connect(if was_idle { Dial::Now } else { Dial::IfMessagesWait }).await;
            }
            Progress::Dialled(dialled) => match *dialled {
                Ok(connection) => self.run_connection(connection).await,
                Err(reason) => {
                    self.log_and_retry(reason.text);
                    self.note_if_partner_absent(reason.kind);
                }
            },
            Progress::Disconnected { end, dialled } => self.on_disconnected(end, dialled),
        }
    }

    /// Without `loaded`, the exits are read again, so a stop and a start pick up a new library.
    async fn start(&mut self, loaded: Option<Arc<LoadedChannel>>, dial: Dial) {
        self.set_loaded(loaded);
        self.backoff = Backoff::new(self.def.reconnect_min, self.def.reconnect_max);
        self.failure_log = Throttle::default();
        let doing = Some("loading the channel's exits".into());
        self.status.set_disconnected(ChannelState::Connecting, doing, None);
        self.connect(dial).await;
        self.show_dialling();
    }

    fn show_dialling(&self) {
        if matches!(self.activity, Activity::Dialling(_)) {
            let addresses = joined(&self.def.connect, " or ");
            let proxy = self.def.proxy.as_ref().map(|proxy| format!(" through the proxy {proxy}"));
            let partner = &self.def.partner;
            let doing =
                format!("connecting to {partner} at {addresses}{}", proxy.unwrap_or_default());
            self.status.set_disconnected(ChannelState::Connecting, Some(doing), None);
            self.status.note_partner_absent();
        }
    }

    /// Begins one attempt to get a connection, by dialling or by waiting for the partner.
    async fn connect(&mut self, dial: Dial) {
        let loaded = match self.ensure_loaded().await {
            Ok(loaded) => loaded,
            Err(why) => {
                let reason = load_failure_for_partner(&self.agent, &self.def);
                self.admission.send_replace(Admission::Closed(reason));
                return self.log_and_retry(why);
            }
        };
        if !self.def.dials() {
            return self.listen(None);
        }
        if self.def.start == Start::OnMessage
            && dial == Dial::IfMessagesWait
            && !self.wait_for_depth(0).await
        {
            return self.go_idle(false, Duration::ZERO);
        }
        let was_idle = matches!(self.activity, Activity::Idle(_));
        let dialling = establish::dial(self.agent.clone(), loaded, || Opening::Dial);
        self.activity = Activity::Dialling(Box::pin(dialling));
        if was_idle {
            self.show_dialling();
        }
    }

    /// Waits until the transmission queue holds `at_least` messages, and says whether it holds any.
    /// If it cannot tell, it says yes, so that no message is left waiting.
    fn wait_for_depth(&self, at_least: u64) -> impl Future<Output = bool> + use<> {
        let store = self.agent.store.clone();
        let queue = self.def.transmission_queue().cloned();
        async move {
            let Some(queue) = queue else { return true };
            let depth = store.ask(|reply| OperatorRequest::WatchDepth { queue, at_least, reply });
            !matches!(depth.await, Ok(0))
        }
    }

    /// Loading is tried at each attempt until it succeeds, so that a library may arrive late.
    async fn ensure_loaded(&mut self) -> Result<Arc<LoadedChannel>, String> {
        if let Some(loaded) = self.loaded() {
            return Ok(loaded);
        }
        let loaded = load_channel(&self.agent, self.def.clone()).await?;
        self.set_loaded(Some(loaded.clone()));
        Ok(loaded)
    }

    fn loaded(&self) -> Option<Arc<LoadedChannel>> {
        match &*self.admission.borrow() {
            Admission::Open(loaded) => Some(loaded.clone()),
            _ => None,
        }
    }

    fn set_loaded(&self, loaded: Option<Arc<LoadedChannel>>) {
        if let Some(loaded) = &loaded {
            for exit in loaded.plan.status() {
                tracing::info!("loaded {exit}");
            }
        }
        self.status.set_definition(&self.def, loaded.clone());
        self.admission.send_replace(loaded.map_or(Admission::Pending, Admission::Open));
    }

    fn listen(&mut self, problem: Option<&str>) {
        let is_server = self.def.channel_type == ChannelType::Server;
        let how = if is_server { " as a requester" } else { "" };
        let waiting = format!("waiting for {} to connect{how}", self.def.partner);
        let reason = match problem {
            Some(problem) => Some(format!("{waiting}; {problem}")),
            None => (self.def.start != Start::OnMessage).then_some(waiting),
        };
        self.status.set_disconnected(ChannelState::Inactive, reason, None);
        if problem.is_none() {
            self.status.note_partner_absent();
        }
        self.activity = Activity::Listening;
    }

    fn note_if_partner_absent(&self, how_it_ended: CloseKind) {
        if matches!(how_it_ended, CloseKind::Lost | CloseKind::Stopped) {
            self.status.note_partner_absent();
        }
    }

    /// Makes the channel healthy and disconnected, for `min_pause` or longer. A requester that has
    /// `dialled` cannot be told of new messages, so it reconnects every `reconnect_max` to check.
    fn go_idle(&mut self, dialled: bool, min_pause: Duration) {
        let polls = dialled && !self.def.sends();
        let next_poll = polls.then(|| Instant::now() + self.def.reconnect_max);
        self.status.set_disconnected(ChannelState::Inactive, None, next_poll);
        self.activity = match next_poll {
            Some(due) => Activity::WaitingToRetry(due),
            None if self.def.dials() && self.def.sends() => {
                let pause = tokio::time::sleep(min_pause);
                let message = self.wait_for_depth(1);
                Activity::Idle(Box::pin(async {
                    tokio::join!(pause, message);
                }))
            }
            None => Activity::Listening,
        };
    }

    fn log_and_retry(&mut self, why: String) {
        self.failure_log.warn(&format!("will retry: {why}"));
        self.retry(why);
    }

    fn retry(&mut self, why: String) {
        let until = Instant::now() + self.backoff.next(fastrand::f64());
        self.status.set_disconnected(ChannelState::Retrying, Some(why), Some(until));
        self.activity = Activity::WaitingToRetry(until);
    }

    /// The new connection replaces any old one. A partner reconnects only once it has lost the old
    /// connection, even if this end has not noticed that yet.
    async fn run_connection(&mut self, connection: Connection) {
        let reason = CloseKind::Lost.because("a newer connection has replaced this connection");
        self.disconnect(ConnectionCommand::Close(reason)).await;

        let peer = &connection.peer;
        let user = connection.exits.context.user();
        let security = if peer.identity.is_some() { "TLS" } else { "no TLS" };
        let as_user = user.as_ref().map(|user| format!(", user {user}")).unwrap_or_default();
        let line =
            format!("connected to {} ({}, {security}{as_user})", self.def.partner, peer.address);
        if self.connection_log.info(&line) {
            self.failure_log = Throttle::default();
        }
        let certificate = peer.identity.as_ref().and_then(|identity| identity.certificate.as_ref());
        let expiry = certificate.and_then(|der| tls::expiry(der));
        self.status.set_connected(user, expiry, connection.has_parts());

        let dialled = connection.exits.context.dialled;
        let (commands, receiver) = mpsc::unbounded_channel();
        let running = connection.run(
            self.agent.clone(),
            self.status.clone(),
            self.def.traffic.clone(),
            self.skip.clone(),
            receiver,
        );
        let task = tokio::spawn(running.in_current_span());
        self.activity = Activity::Connected { task, commands, dialled };
    }

    fn on_disconnected(&mut self, end: ConnectionEnd, dialled: bool) {
        if end.was_healthy {
            self.backoff.reset();
            self.skip = None;
        }
        let CloseReason { kind, text } = end.closed.reason().clone();
        if kind == CloseKind::Fault {
            self.status.set_fault(&text);
        }
        self.failed_message = end.failed_message;
        self.status.set_has_failed_message(end.failed_message.is_some());
        match kind {
            CloseKind::Blocked if matches!(end.closed, Closed::Ours(_)) => self.block(text),
            CloseKind::Idle => {
                self.connection_log.info(&format!("disconnected: {text}"));
                // A partner that takes nothing and says that it is idle must not be dialled in a loop.
                let pause = if end.was_healthy {
                    Duration::ZERO
                } else {
                    self.backoff.next(fastrand::f64())
                };
                self.go_idle(dialled, pause);
            }
            CloseKind::CallingBack if dialled => self.retry(format!(
                "waiting for {0} to connect back; if it does not, run `xmitq status` on {0} to see \
                 why",
                self.def.partner
            )),
            _ if self.def.dials() => self.log_and_retry(text),
            _ => self.listen_after_close(kind, &text),
        }
        self.note_if_partner_absent(kind);
    }

    fn listen_after_close(&mut self, kind: CloseKind, text: &str) {
        // The reason for a lost connection already says that it has ended.
        let why = if kind == CloseKind::Lost {
            text.to_owned()
        } else {
            format!("{text}; the connection has ended")
        };
        if kind == CloseKind::Stopped {
            self.connection_log.info(&why);
        } else {
            self.connection_log.warn(&why);
        }
        // A partner that stops cleanly need not connect until it has a message. The same goes for a
        // cluster member that has died, which may never have another message.
        let is_expected =
            kind == CloseKind::Stopped || (kind == CloseKind::Lost && self.def.is_clustered);
        let is_healthy = is_expected && self.def.start == Start::OnMessage && !self.def.sends();
        self.listen((!is_healthy).then_some(&why));
    }

    fn block(&mut self, why: String) {
        tracing::error!("stopped: {why}");
        self.admission.send_replace(Admission::Closed(CloseKind::Blocked.because(&why)));
        self.enter_stopped(StopCause::Blocked, ChannelState::Stopped, why);
    }

    async fn stop(&mut self, cause: StopCause) {
        let is_manual = cause == StopCause::ManualStart;
        let what =
            if is_manual { "has `start = \"manual\"`" } else { "was stopped by an operator" };
        let why = format!(
            "the channel {what} on {0}; to start it, run `xmitq channel start {1}` on {0}",
            self.agent.name,
            self.def.key().arguments()
        );
        let reason = CloseKind::Stopped.because(&why);
        let (admission, state) = if is_manual {
            (Admission::AwaitingManualStart(reason), ChannelState::Inactive)
        } else {
            (Admission::Closed(reason), ChannelState::Stopped)
        };
        self.admission.send_replace(admission);
        self.disconnect(ConnectionCommand::Settle(why.clone())).await;
        tracing::info!("{why}");
        self.enter_stopped(cause, state, why);
    }

    fn enter_stopped(&mut self, cause: StopCause, state: ChannelState, why: String) {
        self.activity = Activity::Stopped(cause);
        self.status.set_definition(&self.def, None);
        self.status.set_disconnected(state, Some(why), None);
    }

    /// Ends the current activity, and waits until any connection has let go of the store.
    async fn disconnect(&mut self, command: ConnectionCommand) {
        self.tell_connection(command);
        if let Activity::Connected { task, .. } =
            std::mem::replace(&mut self.activity, Activity::Listening)
            && let Ok(end) = task.await
            && let Closed::Ours(CloseReason { kind: CloseKind::Fault | CloseKind::Blocked, text })
            | Closed::Theirs(CloseReason { kind: CloseKind::Fault, text }) = end.closed
        {
            self.connection_log.warn(&format!("{text}; the connection has ended"));
        }
    }
}
