//! Noticing that the wall clock has been set.

use super::Now;
use super::records::Leap;
use std::time::Duration;
use xmitq_core::message::text::duration;
use xmitq_store::{Change, Result, Store};

/// Milliseconds. Less than this is drift.
const JUMP: u64 = 5000;

pub struct Clock {
    last: Now,
    leap: Leap,
}

impl Clock {
    pub fn load(store: &mut dyn Store, now: Now) -> Result<Self> {
        Ok(Self { last: now, leap: Leap::load(store)? })
    }

    /// The change keeps a jump in mind across a restart. `memory` is the longest span for [`Clock::ago`].
    pub fn observe(&mut self, now: Now, memory: Duration) -> Option<Change> {
        let last = std::mem::replace(&mut self.last, now);
        let expected = last.wall + (now.instant - last.instant).as_millis() as u64;
        let by = now.wall.abs_diff(expected);
        if by < JUMP {
            return None;
        }
        let (way, expiry) =
            if now.wall > expected { ("forwards", "sooner") } else { ("back", "later") };
        let shown = duration(Duration::from_millis(by));
        tracing::warn!(
            "the clock has jumped {way} by {shown}; messages with an expiry reach it that much {expiry}"
        );
        // A jump back makes up for as much of one forwards.
        let earlier = self.leapt(expected, memory);
        let by = if now.wall > expected {
            earlier.saturating_add(by)
        } else {
            earlier.saturating_sub(by)
        };
        self.leap = Leap { by, to: now.wall };
        Some(self.leap.save())
    }

    /// A time of the wall clock that is really at least this long ago, however the clock was set since.
    pub fn ago(&self, span: Duration) -> u64 {
        let now = self.last.wall;
        now.saturating_sub(span.as_millis() as u64).saturating_sub(self.leapt(now, span))
    }

    /// How far it may have jumped forwards in the `span` before `now`.
    fn leapt(&self, now: u64, span: Duration) -> u64 {
        if now.abs_diff(self.leap.to) < span.as_millis() as u64 { self.leap.by } else { 0 }
    }
}
