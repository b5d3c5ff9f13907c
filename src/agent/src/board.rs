//! What the status says of a channel. Pauses are logged from here too, so that the
//! log and the status cannot disagree.

use super::log::Throttle;
use super::{tls, wall_clock};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use xmitq_channel::{Condition, Tally};
use xmitq_core::config::ChannelDef;
use xmitq_core::message::text::{clipped, duration, timestamp};
use xmitq_core::wire::status::{ChannelState, ChannelStatus};
use xmitq_net::exits::LoadedChannel;

/// Channels make up for any skew, but certificates, logs and AMQP clients go by each host's clock.
const LARGE_SKEW: Duration = Duration::from_secs(30);

pub struct Board {
    entry: Mutex<Entry>,
}

struct Entry {
    def: Arc<ChannelDef>,
    kit: Option<Arc<LoadedChannel>>,
    state: ChannelState,
    since: u64,
    reason: Option<String>,
    next_retry: Option<Instant>,
    user: Option<String>,
    /// The last caller that did not prove itself. It may have been the partner.
    stranger: Option<String>,
    /// The last caller that said nothing of who it is. It is shown only if there is no `stranger`.
    unknown: Option<String>,
    /// What ended the last connection, until a new one has shown that it works.
    fault: Option<String>,
    connected: Option<Instant>,
    reconnections: u64,
    expiry: Option<u64>,
    /// By how many milliseconds the partner's clock was last found to be ahead.
    partner_ahead: i64,
    tally: Tally,
    /// The last that the current connection reported.
    condition: Option<Condition>,
    pauses: Throttle,
    pause_logged: bool,
}

impl Board {
    pub fn new(def: Arc<ChannelDef>) -> Self {
        let entry = Entry {
            def,
            kit: None,
            state: ChannelState::Inactive,
            since: wall_clock(),
            reason: Some("the agent is starting".into()),
            next_retry: None,
            user: None,
            stranger: None,
            unknown: None,
            fault: None,
            connected: None,
            reconnections: 0,
            expiry: None,
            partner_ahead: 0,
            tally: Tally::default(),
            condition: None,
            pauses: Throttle::default(),
            pause_logged: false,
        };
        Self { entry: Mutex::new(entry) }
    }

    fn entry(&self) -> MutexGuard<'_, Entry> {
        self.entry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn def(&self) -> Arc<ChannelDef> {
        self.entry().def.clone()
    }

    pub fn is_stopped(&self) -> bool {
        self.entry().state == ChannelState::Stopped
    }

    pub fn has_connected(&self) -> bool {
        self.entry().connected.is_some()
    }

    /// What the channel runs with from now on.
    pub fn equip(&self, def: &Arc<ChannelDef>, kit: Option<Arc<LoadedChannel>>) {
        let mut entry = self.entry();
        (entry.def, entry.kit, entry.fault) = (def.clone(), kit, None);
    }

    /// For a channel with no connection. One that is only idle has no `reason`.
    pub fn show(&self, state: ChannelState, reason: Option<String>, next_retry: Option<Instant>) {
        let mut entry = self.entry();
        entry.fault.take_if(|_| reason.is_none());
        entry.set(state, reason);
        (entry.next_retry, entry.user, entry.condition, entry.pause_logged) =
            (next_retry, None, None, false);
    }

    pub fn connected(&self, user: Option<String>, expiry: Option<u64>) {
        let mut entry = self.entry();
        if std::mem::replace(&mut entry.expiry, expiry) != expiry {
            entry.expiry_warning().inspect(|warning| tracing::warn!("{warning}"));
        }
        (entry.user, entry.next_retry, entry.stranger, entry.unknown) = (user, None, None, None);
        entry.reconnections += u64::from(entry.connected.replace(Instant::now()).is_some());
    }

    pub fn failed(&self, why: &str) {
        self.entry().fault = Some(why.into());
    }

    pub fn fault(&self) -> Option<String> {
        self.entry().fault.clone()
    }

    /// Of the certificate that the partner last showed.
    pub fn expiry(&self) -> Option<u64> {
        self.entry().expiry
    }

    pub fn expiry_warning(&self) -> Option<String> {
        self.entry().expiry_warning()
    }

    pub fn skew_warning(&self) -> Option<String> {
        self.entry().skew_warning()
    }

    /// An exit that hangs on one message would otherwise look well for part of each attempt.
    pub fn warning(&self) -> Option<String> {
        let entry = self.entry();
        let why = entry.fault.as_ref().filter(|_| entry.condition.is_some())?;
        Some(format!(
            "{} has moved nothing since its last connection failed: {why}",
            entry.def.key()
        ))
    }

    /// Shown beside the reason, never in place of it, since anyone can cause it.
    pub fn turned_away(&self, why: &str) {
        let mut entry = self.entry();
        if entry.is_waiting() {
            entry.stranger = Some(dated(why));
        }
    }

    pub fn turned_away_unknown(&self, why: &str) {
        let mut entry = self.entry();
        if entry.is_waiting() {
            entry.unknown = Some(dated(why));
        }
    }

    pub fn follow(&self, condition: Condition, tally: Tally, partner_ahead: i64) {
        let mut entry = self.entry();
        if condition != Condition::Resynchronising && entry.partner_ahead != partner_ahead {
            let was_large = entry.skew_warning().is_some();
            entry.partner_ahead = partner_ahead;
            if let Some(warning) = entry.skew_warning().filter(|_| !was_large) {
                tracing::warn!("{warning}");
            }
        }
        entry.tally.messages += tally.messages;
        entry.tally.bytes += tally.bytes;
        // By then, whatever holds it up has paused it.
        let is_idle = |entry: &Entry| {
            entry.connected.is_some_and(|at| at.elapsed() > entry.def.heartbeat * 3 / 2)
        };
        if entry.fault.is_some()
            && (tally.messages > 0 || (condition == Condition::Running && is_idle(&entry)))
        {
            entry.fault = None;
        }
        if entry.condition.as_ref() == Some(&condition) {
            return;
        }
        entry.condition = Some(condition.clone());
        match condition {
            Condition::Resynchronising => {
                let doing = format!("comparing progress with {}", entry.def.partner);
                entry.set(ChannelState::Connecting, Some(doing));
            }
            Condition::Running => {
                if std::mem::take(&mut entry.pause_logged) {
                    tracing::info!("running again");
                }
                entry.set(ChannelState::Running, None);
            }
            Condition::Paused(why) => {
                entry.pause_logged |= entry.pauses.warn(&format!("paused: {why}"));
                entry.set(ChannelState::Paused, Some(why));
            }
            Condition::Stopping(why) => entry.set(ChannelState::Stopping, Some(why)),
        }
    }

    pub fn status(&self, in_doubt: u64) -> ChannelStatus {
        let entry = self.entry();
        let def = &entry.def;
        let stranger = entry.stranger.as_deref().or(entry.unknown.as_deref());
        let stranger = stranger.filter(|_| entry.is_waiting());
        // Once it is due, the attempt is under way.
        let left = |due: Instant| {
            Some(due.checked_duration_since(Instant::now())?.as_millis() as f64 / 1000.0)
        };
        ChannelStatus {
            name: def.name.to_string(),
            kind: def.channel_type.word().into(),
            state: entry.state,
            since: timestamp(entry.since),
            partner: def.partner.to_string(),
            transmission_queue: def.transmission_queue().map(ToString::to_string),
            user: entry.user.clone(),
            connections: None,
            messages: entry.tally.messages,
            bytes: entry.tally.bytes,
            in_doubt,
            reconnections: entry.reconnections,
            next_retry_s: entry.next_retry.and_then(left),
            reason: entry.reason.clone().map(|reason| reason + stranger.unwrap_or_default()),
            exits: entry.kit.iter().flat_map(|kit| kit.plan.status()).collect(),
        }
    }
}

fn dated(refusal: &str) -> String {
    format!("; at {} the agent {}", timestamp(wall_clock()), clipped(refusal))
}

impl Entry {
    fn is_waiting(&self) -> bool {
        matches!(self.state, ChannelState::Inactive | ChannelState::Retrying)
    }

    fn expiry_warning(&self) -> Option<String> {
        let (notice, partner) = (tls::notice(self.expiry?)?, &self.def.partner);
        Some(format!("the certificate of the partner {partner} {notice}; have it renewed there"))
    }

    fn skew_warning(&self) -> Option<String> {
        let skew =
            Duration::from_secs(self.partner_ahead.unsigned_abs().saturating_add(500) / 1000);
        let direction = if self.partner_ahead > 0 { "ahead of" } else { "behind" };
        (skew >= LARGE_SKEW).then(|| {
            format!(
                "the clock of {} is {} {direction} this host's; correct the clock that is wrong",
                self.def.partner,
                duration(skew)
            )
        })
    }

    fn set(&mut self, state: ChannelState, reason: Option<String>) {
        if std::mem::replace(&mut self.state, state) != state {
            self.since = wall_clock();
        }
        self.reason = reason;
    }
}
