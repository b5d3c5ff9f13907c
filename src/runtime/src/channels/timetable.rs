//! Following a channel's schedule as time passes.

use std::time::{Duration, Instant};
use xmitq_core::config::TrafficDef;
use xmitq_core::wire::TrafficLimits;
use xmitq_manager::Now;

/// The wall clock may be set at any time, so the schedule is checked at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Remembers the limits until the schedule's next boundary, since a connection asks at every step.
pub(super) struct Timetable {
    def: TrafficDef,
    limits: TrafficLimits,
    /// The limits apply from this time, in milliseconds since 1970.
    valid_from: u64,
    valid_until: Option<u64>,
}

impl Timetable {
    pub fn new(def: TrafficDef, now: Now) -> Self {
        let limits = def.limits_at(now.wall);
        Self { limits, valid_from: now.wall, valid_until: def.next_boundary(now.wall), def }
    }

    pub fn limits(&mut self, now: Now) -> TrafficLimits {
        if self.valid_until.is_some_and(|until| !(self.valid_from..until).contains(&now.wall)) {
            *self = Self::new(std::mem::take(&mut self.def), now);
        }
        self.limits
    }

    /// Returns when [`Self::limits`] must next be called.
    pub fn deadline(&self, now: Now) -> Option<Instant> {
        let wait = Duration::from_millis(self.valid_until?.saturating_sub(now.wall));
        Some(now.instant + wait.min(LONGEST_WAIT))
    }
}
