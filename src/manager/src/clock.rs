//! The time, and noticing that the wall clock has been set.

use crate::records::ClockJump;
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;
use xmitq_store::{Change, Result, Store};

/// A smaller difference between the wall clock and the monotonic clock counts as drift.
const MIN_JUMP_MS: u64 = 5000;
/// The wall clock may jump, so a wait for a wall-clock time is cut into steps of at most this
/// length.
const MAX_WAIT_MS: u64 = 10_000;

/// The time, as the driver read it. Timers use only `instant`, so a wall clock may jump.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970.
    pub wall: u64,
}

/// How long to wait before looking again at whether the wall clock has reached `due`.
pub fn wait_before_recheck(due: u64, now: u64) -> Duration {
    Duration::from_millis(due.saturating_sub(now).min(MAX_WAIT_MS))
}

/// Watches the wall clock, so that a jump forwards does not make dedupe keys, stamps or pins expire
/// early.
pub struct Clock {
    last: Now,
    jump: ClockJump,
}

impl Clock {
    pub fn load(store: &mut dyn Store, now: Now) -> Result<Self> {
        Ok(Self { last: now, jump: ClockJump::load(store)? })
    }

    /// If the clock has jumped, returns the change that remembers the jump across a restart.
    /// `longest_span` is the longest span that is ever given to [`Clock::ago`].
    pub fn observe(&mut self, now: Now, longest_span: Duration) -> Option<Change> {
        let last = std::mem::replace(&mut self.last, now);
        let expected = last.wall + (now.instant - last.instant).as_millis() as u64;
        let distance = now.wall.abs_diff(expected);
        if distance < MIN_JUMP_MS {
            return None;
        }
        let is_forwards = now.wall > expected;
        let (way, expiry) = if is_forwards { ("forwards", "sooner") } else { ("back", "later") };
        let span = duration(Duration::from_millis(distance));
        tracing::warn!(
            "the system clock has jumped {way} by {span}; messages that have an expiry time will \
             expire that much {expiry}"
        );
        // A jump back cancels as much of an earlier jump forwards.
        let earlier = self.jumped_within(expected, longest_span);
        let by = if is_forwards {
            earlier.saturating_add(distance)
        } else {
            earlier.saturating_sub(distance)
        };
        self.jump = ClockJump { by, to: now.wall };
        Some(self.jump.save())
    }

    /// Returns a wall-clock time that is really at least `span` ago, even if the clock has jumped.
    pub fn ago(&self, span: Duration) -> u64 {
        let now = self.last.wall;
        now.saturating_sub(span.as_millis() as u64).saturating_sub(self.jumped_within(now, span))
    }

    /// How far the clock may have jumped forwards in the `span` before `now`.
    fn jumped_within(&self, now: u64, span: Duration) -> u64 {
        if now.abs_diff(self.jump.to) < span.as_millis() as u64 { self.jump.by } else { 0 }
    }
}
