//! What the status says of one channel.
//!
//! Pauses are logged from here too, so that the log and the status cannot disagree.

mod flapping;
mod traffic;

pub(super) use traffic::ConnectionReport;

use flapping::Flapping;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use traffic::Traffic;
use xmitq_channel::{Blocker, Condition, Tally};
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Priority;
use xmitq_core::message::text::{clipped, duration, timestamp};
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::status::{ChannelState, ChannelStatus};
use xmitq_core::wire::{CloseKind, CloseReason, TrafficLimits};
use xmitq_net::exits::LoadedChannel;
use xmitq_net::tls;
use xmitq_platform::wall_clock;

/// A clock skew this large gets a warning. Channels correct for any skew, but certificates, logs
/// and AMQP clients use each host's clock.
const LARGE_SKEW: Duration = Duration::from_secs(30);

/// A channel's supervisor and connection write here, and the status reads it without waiting for
/// either of them.
pub struct ChannelStatusCell(Mutex<State>);

struct State {
    def: Arc<ChannelDef>,
    loaded: Option<Arc<LoadedChannel>>,
    channel_state: ChannelState,
    /// This is when the state last changed, in milliseconds since 1970.
    since: u64,
    reason: Option<String>,
    next_retry: Option<Instant>,
    user: Option<String>,
    /// This says why the last peer that claimed to be the partner was refused.
    refused_partner: Option<String>,
    /// This says why the last peer that claimed nothing was refused. The status shows it only if
    /// `refused_partner` is `None`.
    refused_stranger: Option<String>,
    /// This is the fault that ended the last connection. It is kept until a new connection has
    /// shown that it works.
    fault: Option<String>,
    /// An exit caused that fault while it had one particular message.
    has_failed_message: bool,
    /// This is what the current connection is paused on.
    blocker: Option<Blocker>,
    last_connected: Option<Instant>,
    reconnections: u64,
    certificate_expiry: Option<u64>,
    partner_clock_ahead_ms: i64,
    totals: Tally,
    /// This is the condition that the current connection last reported, if there is a connection.
    condition: Option<Condition>,
    /// This is set while there is a connection.
    traffic: Option<Traffic>,
    flapping: Flapping,
    /// The channel's only problem is that the partner cannot be reached, or has not connected.
    is_partner_absent: bool,
    hold_log: Throttle,
    pause_log: Throttle,
    has_logged_pause: bool,
}

impl ChannelStatusCell {
    pub(super) fn new(def: Arc<ChannelDef>) -> Self {
        Self(Mutex::new(State {
            def,
            loaded: None,
            channel_state: ChannelState::Inactive,
            since: wall_clock(),
            reason: Some("the agent is starting".into()),
            next_retry: None,
            user: None,
            refused_partner: None,
            refused_stranger: None,
            fault: None,
            has_failed_message: false,
            blocker: None,
            last_connected: None,
            reconnections: 0,
            certificate_expiry: None,
            partner_clock_ahead_ms: 0,
            totals: Tally::default(),
            condition: None,
            traffic: None,
            flapping: Flapping::default(),
            is_partner_absent: false,
            hold_log: Throttle::for_events(),
            pause_log: Throttle::default(),
            has_logged_pause: false,
        }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn def(&self) -> Arc<ChannelDef> {
        self.lock().def.clone()
    }

    pub fn is_stopped(&self) -> bool {
        self.lock().channel_state == ChannelState::Stopped
    }

    pub(super) fn is_paused_by_schedule(&self) -> bool {
        self.lock().limits().min_priority().is_none()
    }

    pub(super) fn has_connected(&self) -> bool {
        self.lock().last_connected.is_some()
    }

    pub(super) fn set_definition(&self, def: &Arc<ChannelDef>, loaded: Option<Arc<LoadedChannel>>) {
        let mut state = self.lock();
        state.def = def.clone();
        state.loaded = loaded;
        state.fault = None;
    }

    /// Takes a definition that differs from the last only in its limits on traffic.
    pub(super) fn set_traffic(&self, def: &Arc<ChannelDef>) {
        self.lock().def = def.clone();
    }

    /// A channel that is only idle has no `reason`, and counts as healthy.
    pub(super) fn set_disconnected(
        &self,
        channel_state: ChannelState,
        reason: Option<String>,
        next_retry: Option<Instant>,
    ) {
        let mut state = self.lock();
        if reason.is_none() {
            state.fault = None;
        }
        state.set(channel_state, reason);
        state.next_retry = next_retry;
        state.user = None;
        state.condition = None;
        state.blocker = None;
        state.has_logged_pause = false;
        state.is_partner_absent = false;
    }

    /// Says that the reason just given is no problem while the channel's schedule pauses it. Some
    /// links exist only at certain hours.
    pub(super) fn note_partner_absent(&self) {
        self.lock().is_partner_absent = true;
    }

    pub(super) fn set_connected(
        &self,
        user: Option<String>,
        certificate_expiry: Option<u64>,
        has_parts: bool,
    ) {
        let mut state = self.lock();
        state.traffic = Some(Traffic::new(has_parts));
        state.is_partner_absent = false;
        if state.certificate_expiry != certificate_expiry {
            state.certificate_expiry = certificate_expiry;
            if let Some(warning) = state.expiry_warning() {
                tracing::warn!("{warning}");
            }
        }
        state.user = user;
        state.next_retry = None;
        state.refused_partner = None;
        state.refused_stranger = None;
        if state.last_connected.replace(Instant::now()).is_some() {
            state.reconnections += 1;
        }
    }

    pub(super) fn end_connection(&self, reason: &CloseReason) {
        let state = &mut *self.lock();
        if let Some(traffic) = state.traffic.take()
            && reason.kind == CloseKind::Lost
        {
            let partner = &state.def.partner;
            let was_flapping = state.flapping.problem(partner).is_some();
            state.flapping.note_lost(&traffic, partner, &reason.text);
            if !was_flapping && let Some(problem) = state.flapping.problem(partner) {
                tracing::warn!("{problem}");
            }
        }
    }

    pub(super) fn set_fault(&self, why: &str) {
        self.lock().fault = Some(why.into());
    }

    pub(super) fn set_has_failed_message(&self, has_failed_message: bool) {
        self.lock().has_failed_message = has_failed_message;
    }

    /// Returns what `channel skip` would clear now.
    pub(super) fn blocker(&self) -> Option<Blocker> {
        let state = self.lock();
        let has_failed = state.has_failed_message && state.fault.is_some();
        state.blocker.clone().or(has_failed.then_some(Blocker::Exit))
    }

    pub(super) fn fault(&self) -> Option<String> {
        self.lock().fault.clone()
    }

    /// Returns when the certificate that the partner last presented expires, in milliseconds since
    /// 1970.
    pub fn certificate_expiry(&self) -> Option<u64> {
        self.lock().certificate_expiry
    }

    pub(crate) fn expiry_warning(&self) -> Option<String> {
        self.lock().expiry_warning()
    }

    pub(super) fn skew_warning(&self) -> Option<String> {
        self.lock().skew_warning()
    }

    /// Without this warning, a channel whose exit hangs on one message would look healthy for a
    /// part of each attempt.
    pub(super) fn fault_warning(&self) -> Option<String> {
        let state = self.lock();
        let why = state.fault.as_ref().filter(|_| state.condition.is_some())?;
        let channel = state.def.key();
        Some(format!(
            "channel {channel} has reconnected, but has transferred no messages since its last \
             connection failed; the failure was: {why}"
        ))
    }

    /// The refusal is shown beside the reason and never in place of it, since anyone can cause one.
    pub(super) fn note_refused_partner(&self, why: &str) {
        let mut state = self.lock();
        if state.is_waiting() {
            state.refused_partner = Some(refusal_suffix(why));
        }
    }

    pub(super) fn note_refused_stranger(&self, why: &str) {
        let mut state = self.lock();
        if state.is_waiting() {
            state.refused_stranger = Some(refusal_suffix(why));
        }
    }

    pub(super) fn update(&self, report: ConnectionReport) {
        let mut state = self.lock();
        state.update_traffic(&report);
        let ConnectionReport { condition, blocker, moved, partner_clock_ahead_ms, .. } = report;
        state.blocker = blocker;
        if condition != Condition::Resynchronising {
            state.set_skew(partner_clock_ahead_ms);
        }
        state.totals.messages += moved.messages;
        state.totals.bytes += moved.bytes;
        if state.fault.is_some()
            && (moved.messages > 0
                || (condition == Condition::Running && state.is_old_enough_to_show_pause()))
        {
            state.fault = None;
        }
        if state.condition.as_ref() != Some(&condition) {
            state.set_condition(condition);
        }
    }

    /// Estimates the seconds that a backlog of this many bytes of each priority needs to cross.
    pub(super) fn backlog_seconds(&self, bytes: &[u64; Priority::COUNT]) -> Option<f64> {
        let state = self.lock();
        let traffic =
            state.traffic.as_ref().filter(|_| state.channel_state == ChannelState::Running)?;
        traffic.backlog_seconds(bytes, Instant::now())
    }

    /// Returns the channel's row. Only the store knows `in_doubt` and the backlog, so those are
    /// left out.
    pub(crate) fn row(&self) -> ChannelStatus {
        let state = self.lock();
        let def = &state.def;
        let refusal = state.refused_partner.as_deref().or(state.refused_stranger.as_deref());
        let refusal = refusal.filter(|_| state.is_waiting()).unwrap_or_default();
        // Once the retry is due, it is under way, and no time is shown.
        let until_retry =
            state.next_retry.and_then(|due| due.checked_duration_since(Instant::now()));
        let mut row = ChannelStatus {
            name: def.name.to_string(),
            kind: def.channel_type.as_str().into(),
            state: state.channel_state,
            since: timestamp(state.since),
            partner: def.partner.to_string(),
            transmission_queue: def.transmission_queue().map(ToString::to_string),
            user: state.user.clone(),
            connections: None,
            messages: state.totals.messages,
            bytes: state.totals.bytes,
            in_doubt: 0,
            reconnections: state.reconnections,
            next_retry_s: until_retry.map(|wait| wait.as_millis() as f64 / 1000.0),
            reason: state.reason.clone().map(|reason| reason + refusal),
            exits: state.loaded.as_ref().map(|loaded| loaded.plan.status()).unwrap_or_default(),
            ..ChannelStatus::default()
        };
        state.add_traffic(&mut row);
        state.add_limits(&mut row);
        row
    }
}

fn refusal_suffix(refusal: &str) -> String {
    format!("; at {} the agent {}", timestamp(wall_clock()), clipped(refusal))
}

impl State {
    fn update_traffic(&mut self, report: &ConnectionReport) {
        let is_idle = !report.progress.has_work && self.is_old_enough_to_show_pause();
        let Some(traffic) = &mut self.traffic else { return };
        if traffic.limits.hold != report.limits.hold {
            let waiting = traffic::describe_hold(report.limits, &self.def);
            self.hold_log
                .info(waiting.as_deref().unwrap_or("the schedule now allows all messages"));
        }
        // A pause by the schedule shows as a state of its own.
        if traffic.limits.min_priority().is_some() != report.limits.min_priority().is_some() {
            self.since = wall_clock();
        }
        traffic.update(report, Instant::now());
        self.flapping.observe(traffic, is_idle);
    }

    /// Without a connection, only this end's own limits are known.
    fn limits(&self) -> TrafficLimits {
        match &self.traffic {
            Some(traffic) => traffic.limits,
            None => self.def.traffic.limits_at(wall_clock()),
        }
    }

    fn add_traffic(&self, row: &mut ChannelStatus) {
        let Some(traffic) = &self.traffic else { return };
        traffic.fill_in(row, Instant::now());
        if row.state == ChannelState::Running {
            row.reason = traffic
                .ignored_schedule_problem(&self.def)
                .or_else(|| self.flapping.problem(&self.def.partner))
                .or_else(|| self.flapping.restart_problem(traffic));
        }
    }

    /// A channel that waits for its hours shows as idle, unless something else is wrong with it.
    fn add_limits(&self, row: &mut ChannelStatus) {
        let limits = self.limits();
        row.max_rate = limits.max_rate;
        let is_ignored = |traffic: &Traffic| traffic.ignored_schedule_problem(&self.def).is_some();
        let waiting = traffic::describe_hold(limits, &self.def);
        let Some(mut waiting) = waiting.filter(|_| !self.traffic.as_ref().is_some_and(is_ignored))
        else {
            return;
        };
        let is_absent = self.is_partner_absent && self.refused_partner.is_none();
        if limits.min_priority().is_none() && (row.state == ChannelState::Running || is_absent) {
            row.state = ChannelState::Inactive;
            if let Some(why) = row.reason.take().filter(|_| is_absent) {
                waiting = format!("{waiting}; the channel is not connected at present ({why})");
            }
        }
        row.waiting = Some(waiting);
        row.waiting_until = limits.hold.and_then(|hold| hold.until).map(timestamp);
    }

    fn is_waiting(&self) -> bool {
        matches!(self.channel_state, ChannelState::Inactive | ChannelState::Retrying)
    }

    /// Says whether the connection is old enough that anything blocking it would show as a pause.
    fn is_old_enough_to_show_pause(&self) -> bool {
        self.last_connected.is_some_and(|at| at.elapsed() > self.def.heartbeat * 3 / 2)
    }

    fn expiry_warning(&self) -> Option<String> {
        let notice = tls::notice(self.certificate_expiry?)?;
        let partner = &self.def.partner;
        Some(format!(
            "the certificate of partner {partner} {notice}; ask the operator of {partner} to renew \
             it"
        ))
    }

    fn set_skew(&mut self, partner_clock_ahead_ms: i64) {
        if self.partner_clock_ahead_ms == partner_clock_ahead_ms {
            return;
        }
        let was_large = self.skew_warning().is_some();
        self.partner_clock_ahead_ms = partner_clock_ahead_ms;
        if !was_large && let Some(warning) = self.skew_warning() {
            tracing::warn!("{warning}");
        }
    }

    fn skew_warning(&self) -> Option<String> {
        let ahead_ms = self.partner_clock_ahead_ms;
        let skew = Duration::from_secs(ahead_ms.unsigned_abs().saturating_add(500) / 1000);
        let direction = if ahead_ms > 0 { "ahead of" } else { "behind" };
        (skew >= LARGE_SKEW).then(|| {
            format!(
                "the clock on {} is {} {direction} the clock on this host; correct whichever clock \
                 is wrong",
                self.def.partner,
                duration(skew)
            )
        })
    }

    fn set_condition(&mut self, condition: Condition) {
        self.condition = Some(condition.clone());
        match condition {
            Condition::Resynchronising => {
                let doing = format!(
                    "checking with {} which messages have already been delivered",
                    self.def.partner
                );
                self.set(ChannelState::Connecting, Some(doing));
            }
            Condition::Running => {
                if std::mem::take(&mut self.has_logged_pause) {
                    tracing::info!("running again");
                }
                self.set(ChannelState::Running, None);
            }
            Condition::Paused(why) => {
                self.has_logged_pause |= self.pause_log.warn(&format!("paused: {why}"));
                self.set(ChannelState::Paused, Some(why));
            }
            Condition::Stopping(why) => self.set(ChannelState::Stopping, Some(why)),
        }
    }

    fn set(&mut self, channel_state: ChannelState, reason: Option<String>) {
        if self.channel_state != channel_state {
            self.channel_state = channel_state;
            self.since = wall_clock();
        }
        self.reason = reason;
    }
}
