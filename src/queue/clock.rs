//! Noticing that the wall clock has been set.

use super::Now;
use crate::message::text::duration;
use std::time::{Duration, Instant};

/// Milliseconds. Less than this is drift.
const JUMP: u64 = 5000;

pub struct Clock {
    last: Now,
    /// How far it has jumped forwards of late, and when it last did.
    leap: Option<(u64, Instant)>,
}

impl Clock {
    pub fn new(now: Now) -> Self {
        Self { last: now, leap: None }
    }

    pub fn observe(&mut self, now: Now) {
        let last = std::mem::replace(&mut self.last, now);
        let expected = last.wall + (now.instant - last.instant).as_millis() as u64;
        let by = now.wall.abs_diff(expected);
        if by < JUMP {
            return;
        }
        let (way, expiry) =
            if now.wall > expected { ("forwards", "sooner") } else { ("back", "later") };
        let shown = duration(Duration::from_millis(by));
        tracing::warn!(
            "the clock has jumped {way} by {shown}; messages with an expiry reach it that much {expiry}"
        );
        if now.wall > expected {
            self.leap = Some((by + self.leap.map_or(0, |(earlier, _)| earlier), now.instant));
        }
    }

    /// A time of the wall clock that is really at least this long ago, however the clock was set since.
    pub fn ago(&mut self, span: Duration) -> u64 {
        self.leap.take_if(|(_, at)| self.last.instant - *at >= span);
        self.last.wall.saturating_sub(span.as_millis() as u64 + self.leap.map_or(0, |(by, _)| by))
    }
}
