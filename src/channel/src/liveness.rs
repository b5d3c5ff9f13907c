//! The timers that detect a dead or stuck partner.
//!
//! Heartbeats prove only that the connection is up. A second timer watches for progress, which
//! proves that the partner is doing its work.

use crate::output::Output;
use std::time::{Duration, Instant};
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason, Frame};
use xmitq_handshake::silence_timeout;

pub struct Liveness {
    heartbeat: Duration,
    last_sent: Instant,
    last_received: Instant,
    /// The time since which the partner has owed this end a frame and shown no progress.
    waiting_since: Option<Instant>,
    /// This rises as parts of messages arrive. Heartbeats report it, so that a large message on a
    /// slow network counts as progress.
    our_progress: u64,
    their_progress: u64,
    /// The last data that arrived did not complete a frame.
    pub is_within_frame: bool,
}

impl Liveness {
    pub fn new(heartbeat: Duration, now: Instant) -> Self {
        Self {
            heartbeat,
            last_sent: now,
            last_received: now,
            waiting_since: None,
            our_progress: 0,
            their_progress: 0,
            is_within_frame: false,
        }
    }

    fn timeout(&self) -> Duration {
        silence_timeout(self.heartbeat)
    }

    /// Records that data has arrived. `frames` is empty if the data was only part of a frame.
    pub fn record_received(&mut self, frames: &[Frame], now: Instant) {
        self.last_received = now;
        self.is_within_frame = frames.is_empty();
        if frames.is_empty() || frames.iter().any(Frame::has_message_data) {
            self.our_progress += 1;
        }
        for frame in frames {
            match frame {
                Frame::Heartbeat { progress } if *progress > self.their_progress => {
                    self.their_progress = *progress;
                    self.waiting_since = None;
                }
                Frame::Confirm(_) | Frame::Marks(_) | Frame::Pong => self.waiting_since = None,
                _ => {}
            }
        }
    }

    /// Starts or stops the progress timer. A timer that is already running is not restarted.
    pub fn set_waiting(&mut self, is_waiting: bool, now: Instant) {
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(now));
    }

    /// Fails if the partner has been silent, or has made no progress, for too long.
    pub fn check(&self, partner: &Name, now: Instant) -> Result<(), CloseReason> {
        let timeout = self.timeout();
        let has_expired = |since: Instant| now >= since + timeout;
        let problem = if has_expired(self.last_received) {
            "has sent no data and no heartbeat"
        } else if self.waiting_since.is_some_and(has_expired) {
            "is still connected, but has made no progress"
        } else {
            return Ok(());
        };
        Err(CloseKind::Lost.because(format!("{partner} {problem} for {}", duration(timeout))))
    }

    /// Returns how long the partner may make no progress before the status shows it as late. This
    /// is well before the connection is dropped.
    pub fn late_after(&self) -> Duration {
        self.heartbeat * 3 / 2
    }

    /// Returns the time from which the partner counts as late, if it owes this end a frame.
    pub fn late_from(&self) -> Option<Instant> {
        Some(self.waiting_since? + self.late_after())
    }

    /// Sends a heartbeat if no other frame has been sent for one heartbeat interval.
    pub fn send_heartbeat_if_due(&mut self, out: &mut Output, now: Instant) {
        if out.has_frames() {
            self.last_sent = now;
        } else if now >= self.last_sent + self.heartbeat {
            out.send(Frame::Heartbeat { progress: self.our_progress });
            self.last_sent = now;
        }
    }

    pub fn deadline(&self) -> Instant {
        let next_heartbeat = self.last_sent + self.heartbeat;
        let oldest = self.last_received.min(self.waiting_since.unwrap_or(self.last_received));
        next_heartbeat.min(oldest + self.timeout())
    }
}
