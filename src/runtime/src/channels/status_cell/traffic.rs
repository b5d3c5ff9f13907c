//! The part of a channel's status that shows how messages are moving on its connection.

use std::time::Instant;
use xmitq_channel::{Blocker, Condition, Progress, Tally};
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Priority;
use xmitq_core::rate_meter::RateMeter;
use xmitq_core::wire::TrafficLimits;
use xmitq_core::wire::status::ChannelStatus;
use xmitq_platform::wall_clock;

/// What a connection reports after each of its steps.
pub struct ConnectionReport {
    pub condition: Condition,
    pub blocker: Option<Blocker>,
    /// What has been confirmed since the last report.
    pub moved: Tally,
    /// The bytes that have crossed in the direction of the messages since the last report.
    pub wire_bytes: u64,
    pub progress: Progress,
    /// The stricter of the two ends' limits.
    pub limits: TrafficLimits,
    pub partner_clock_ahead_ms: i64,
}

/// The traffic of one connection.
pub struct Traffic {
    /// Whether the partner can take a message in parts, and follow this end's schedule.
    pub has_parts: bool,
    pub progress: Progress,
    pub limits: TrafficLimits,
    pub has_delivered: bool,
    wire_rate: RateMeter,
    /// The rate at which the backlog shrinks. Compression makes this differ from `wire_rate`.
    stored_rate: RateMeter,
}

impl Traffic {
    pub fn new(has_parts: bool) -> Self {
        Self {
            has_parts,
            progress: Progress::default(),
            limits: TrafficLimits::default(),
            has_delivered: false,
            wire_rate: RateMeter::default(),
            stored_rate: RateMeter::default(),
        }
    }

    pub fn update(&mut self, report: &ConnectionReport, now: Instant) {
        // A heartbeat must not count as the start of the traffic, or the rate would begin too low.
        if report.progress.has_work || report.moved.messages > 0 {
            self.wire_rate.add(report.wire_bytes, now);
        }
        self.stored_rate
            .add(report.progress.stored_bytes_sent - self.progress.stored_bytes_sent, now);
        self.has_delivered |= report.moved.messages > 0;
        self.progress = report.progress;
        self.limits = report.limits;
    }

    pub fn fill_in(&self, row: &mut ChannelStatus, now: Instant) {
        row.transfer = self.progress.transfer;
        row.bytes_per_s = Some(self.wire_rate.rate(now) as u64);
        row.round_trip_s = self.progress.round_trip.map(|time| time.as_micros() as f64 / 1e6);
    }

    /// Estimates the seconds that the messages of a backlog need to cross, not counting those that
    /// the schedule makes wait.
    pub fn backlog_seconds(&self, bytes: &[u64; Priority::COUNT], now: Instant) -> Option<f64> {
        let allowed: u64 = bytes[self.limits.min_priority()?.index()..].iter().sum();
        let left = allowed.saturating_sub(self.progress.stored_bytes_ahead);
        let rate = self.stored_rate.rate(now);
        (left > 0 && rate > 0.0).then(|| (left as f64 / rate * 10.0).round() / 10.0)
    }

    /// An older sender takes no notice of `min_priority`, and the receiving end cannot make it.
    pub fn ignored_schedule_problem(&self, def: &ChannelDef) -> Option<String> {
        let has_min_priority = self.limits.hold.is_some_and(|hold| hold.min_priority.is_some());
        (has_min_priority && !self.has_parts && !def.sends()).then(|| {
            format!(
                "{0} is sending messages of every priority, because its version of xmitq cannot \
                 follow `min_priority` in this channel's `schedule`; upgrade xmitq on {0}",
                def.partner
            )
        })
    }
}

/// Says which messages wait, until when, and whose schedule makes them.
pub fn describe_hold(limits: TrafficLimits, def: &ChannelDef) -> Option<String> {
    let hold = limits.hold?;
    let which = match hold.min_priority {
        Some(min) => format!("messages below priority {} are", min.index()),
        None => "all messages are".into(),
    };
    let until = match hold.until {
        Some(until) if limits.schedules > 1 => {
            format!("until at least {}", def.traffic.local_time(until))
        }
        Some(until) => format!("until {}", def.traffic.local_time(until)),
        None => "until the configuration changes".into(),
    };
    let is_ours = def.traffic.limits_at(wall_clock()).hold == Some(hold);
    let whose = if is_ours { "this agent" } else { def.partner.as_str() };
    Some(format!("{which} waiting {until}, because of the channel's `schedule` on {whose}"))
}
