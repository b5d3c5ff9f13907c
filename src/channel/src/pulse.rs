//! The two timers of a link. Heartbeats prove that the line is up; only progress
//! proves that the partner is doing its work.

use super::Output;
use std::time::{Duration, Instant};
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason, Frame};
use xmitq_handshake::silence_timeout;

pub struct Pulse {
    heartbeat: Duration,
    sent: Instant,
    heard: Instant,
    /// Since when the partner has owed us something and shown no progress.
    owed: Option<Instant>,
    /// Rises as parts of messages arrive, so that a large one on a slow line counts.
    our_progress: u64,
    their_progress: u64,
}

impl Pulse {
    pub fn new(heartbeat: Duration, now: Instant) -> Self {
        Self { heartbeat, sent: now, heard: now, owed: None, our_progress: 0, their_progress: 0 }
    }

    fn patience(&self) -> Duration {
        silence_timeout(self.heartbeat)
    }

    /// No frames means that a part of one has come.
    pub fn hear(&mut self, frames: &[Frame], now: Instant) {
        self.heard = now;
        self.our_progress +=
            u64::from(frames.iter().all(|frame| matches!(frame, Frame::Message(_))));
        for frame in frames {
            match frame {
                Frame::Heartbeat { progress } if *progress > self.their_progress => {
                    (self.their_progress, self.owed) = (*progress, None);
                }
                Frame::Confirm(_) | Frame::Marks(_) => self.owed = None,
                _ => {}
            }
        }
    }

    pub fn expect(&mut self, owed: bool, now: Instant) {
        self.owed = owed.then(|| self.owed.unwrap_or(now));
    }

    pub fn check(&self, partner: &Name, now: Instant) -> Result<(), CloseReason> {
        let over = |since: Instant| now >= since + self.patience();
        let problem = if over(self.heard) {
            "has been silent"
        } else if self.owed.is_some_and(over) {
            "keeps the link up, but has made no progress"
        } else {
            return Ok(());
        };
        Err(CloseKind::Lost
            .because(format!("{partner} {problem} for {}", duration(self.patience()))))
    }

    /// Well before the partner is dropped for it, the status should say that it is late.
    pub fn lateness(&self) -> Duration {
        self.heartbeat * 3 / 2
    }

    pub fn late_from(&self) -> Option<Instant> {
        Some(self.owed? + self.lateness())
    }

    /// Sends a heartbeat if nothing else has gone out for that long.
    pub fn beat(&mut self, out: &mut Output, now: Instant) {
        if out.actions.iter().any(|action| matches!(action, super::Action::Send(_))) {
            self.sent = now;
        } else if now >= self.sent + self.heartbeat {
            out.send(Frame::Heartbeat { progress: self.our_progress });
            self.sent = now;
        }
    }

    pub fn deadline(&self) -> Instant {
        let oldest = self.owed.map_or(self.heard, |owed| owed.min(self.heard));
        (self.sent + self.heartbeat).min(oldest + self.patience())
    }
}
