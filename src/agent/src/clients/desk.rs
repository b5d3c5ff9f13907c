//! One client channel: its exits, whether it takes calls, and what the status says of it.

use crate::Shared;
use crate::log::{Throttle, channel_span};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::watch;
use tracing::Instrument;
use xmitq_core::config::ClientChannel;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Content, Reason, Refusal};
use xmitq_core::wire::status::{ChannelState, ChannelStatus};
use xmitq_net::exits::LoadedChannel;
use xmitq_platform::wall_clock;

pub struct Desk {
    pub channel: ClientChannel,
    pub tally: Arc<Tally>,
    state: Mutex<State>,
    /// Held while the exits are loaded, so that a crowd of callers does that once.
    loading: tokio::sync::Mutex<()>,
    /// Tells the connections why they must end.
    dismissal: watch::Sender<String>,
}

#[derive(Default)]
struct State {
    /// Why it takes no calls.
    shut: Option<String>,
    /// None until they have been tried.
    exits: Option<Result<Arc<LoadedChannel>, String>>,
    connections: u64,
    since: u64,
    log: Throttle,
}

/// What clients have sent and been sent.
#[derive(Default)]
pub struct Tally {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Tally {
    pub fn add(&self, content: &Content) {
        self.messages.fetch_add(1, Ordering::Relaxed);
        self.bytes.fetch_add(content.body().len() as u64, Ordering::Relaxed);
    }

    /// Messages, and the bytes of their bodies.
    pub fn read(&self) -> (u64, u64) {
        (self.messages.load(Ordering::Relaxed), self.bytes.load(Ordering::Relaxed))
    }
}

/// One connection's share of `max_connections`.
pub struct Seat {
    desk: Arc<Desk>,
    dismissal: watch::Receiver<String>,
}

impl Desk {
    /// It loads its exits by itself, unless it is given a `kit`.
    pub fn new(
        shared: &Arc<Shared>,
        channel: ClientChannel,
        kit: Option<Arc<LoadedChannel>>,
        is_stopped: bool,
    ) -> Arc<Self> {
        let state = State {
            exits: kit.map(Ok),
            since: wall_clock(),
            log: Throttle::for_events(),
            ..State::default()
        };
        let (tally, loading, dismissal) = Default::default();
        let desk = Arc::new(Self { channel, tally, state: state.into(), loading, dismissal });
        if is_stopped {
            desk.stop(shared);
        } else {
            let (desk, shared, span) = (desk.clone(), shared.clone(), desk.span());
            tokio::spawn(async move { desk.kit(&shared).await }.instrument(span));
        }
        desk
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn span(&self) -> tracing::Span {
        channel_span(&self.channel.def.key())
    }

    pub fn is_stopped(&self) -> bool {
        self.state().shut.is_some()
    }

    fn loaded(&self) -> Option<Result<Arc<LoadedChannel>, String>> {
        self.state().exits.clone()
    }

    /// As [`Desk::kit`], but a failure is not tried again.
    pub async fn kit_as_it_is(&self, shared: &Shared) -> Result<Arc<LoadedChannel>, String> {
        match self.loaded() {
            Some(loaded) => loaded,
            None => self.kit(shared).await,
        }
    }

    /// Tried at each call until it succeeds, so that a library may arrive late.
    pub async fn kit(&self, shared: &Shared) -> Result<Arc<LoadedChannel>, String> {
        let _loading = self.loading.lock().await;
        if let Some(Ok(kit)) = self.loaded() {
            return Ok(kit);
        }
        let loaded = shared.load_kit(self.channel.def.clone()).await;
        match &loaded {
            Ok(kit) => kit.plan.status().iter().for_each(|exit| tracing::info!("loaded {exit}")),
            Err(why) => self.log(&format!("takes no calls: {why}")),
        }
        self.state().exits = Some(loaded.clone());
        loaded
    }

    pub fn log(&self, line: &str) {
        self.state().log.info(line);
    }

    pub fn stop(&self, shared: &Shared) {
        let (name, manager) = (&self.channel.def.name, &shared.name);
        self.shut(format!(
            "the channel was stopped by an operator on {manager}; `xmitq channel start {name}` there starts it"
        ));
    }

    /// Ends its connections, each once its commands are answered.
    pub fn shut(&self, why: String) {
        let mut state = self.state();
        (state.shut, state.exits, state.since) = (Some(why.clone()), None, wall_clock());
        self.dismissal.send_replace(why);
    }

    pub async fn start(&self, shared: &Shared) {
        if self.state().shut.take().is_some() {
            self.state().since = wall_clock();
        }
        // The status shows a failure.
        let _ = self.kit(shared).await;
    }

    /// Why a caller would be turned away now.
    pub fn refusal(&self) -> Option<Refusal> {
        self.obstacle(&self.state()).map(|why| Reason::ChannelDown.because(why))
    }

    fn obstacle(&self, state: &State) -> Option<String> {
        let ClientChannel { def, max_connections: max, .. } = &self.channel;
        let full = || format!("{} has its `max_connections` of {max}", def.name);
        state.shut.clone().or_else(|| (state.connections >= *max).then(full))
    }

    pub fn seat(self: &Arc<Self>) -> Result<Seat, Refusal> {
        let mut state = self.state();
        if let Some(why) = self.obstacle(&state) {
            return Err(Reason::ChannelDown.because(why));
        }
        let seated = state.connections + 1;
        state.count(seated);
        Ok(Seat { desk: self.clone(), dismissal: self.dismissal.subscribe() })
    }

    pub fn status(&self) -> ChannelStatus {
        let (state, def) = (self.state(), &self.channel.def);
        let (fault, (messages, bytes)) =
            (state.exits.clone().and_then(Result::err), self.tally.read());
        ChannelStatus {
            name: def.name.to_string(),
            kind: def.channel_type.word().into(),
            state: match state.connections {
                _ if state.shut.is_some() => ChannelState::Stopped,
                _ if fault.is_some() => ChannelState::Retrying,
                0 => ChannelState::Inactive,
                _ => ChannelState::Running,
            },
            since: timestamp(state.since),
            partner: "*".into(),
            transmission_queue: None,
            user: None,
            connections: Some(state.connections),
            messages,
            bytes,
            in_doubt: 0,
            reconnections: 0,
            next_retry_s: None,
            reason: self.obstacle(&state).or(fault),
            exits: state.exits.iter().flatten().flat_map(|kit| kit.plan.status()).collect(),
        }
    }
}

impl State {
    fn count(&mut self, connections: u64) {
        if (std::mem::replace(&mut self.connections, connections) == 0) != (connections == 0) {
            self.since = wall_clock();
        }
    }
}

impl Seat {
    pub async fn dismissed(&mut self) -> Refusal {
        // The seat keeps the sender alive.
        let _ = self.dismissal.changed().await;
        Reason::ChannelDown.because(&*self.dismissal.borrow())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.desk.state();
        let left = state.connections - 1;
        state.count(left);
    }
}
