//! The timer that closes a connection after `idle_disconnect` with nothing to send.
//!
//! Only the sending end has this timer, because only that end knows that nothing is on the way.

use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;
use xmitq_core::wire::{CloseKind, CloseReason};

pub struct IdleTimer {
    timeout: Option<Duration>,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Busy,
    IdleSince(Instant),
    /// The time is up, but a slow store may still hold messages, so its depth has been requested.
    AwaitingDepth,
}

impl IdleTimer {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, state: State::Busy }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let State::IdleSince(since) = self.state else { return None };
        since.checked_add(self.timeout?)
    }

    /// Returns true when the time runs out. The caller must then request the depth of the
    /// transmission queue, and pass it to [`Self::handle_depth`].
    pub fn update(&mut self, is_idle: bool, now: Instant) -> bool {
        match self.state {
            State::AwaitingDepth => {}
            _ if !is_idle => self.state = State::Busy,
            State::Busy => self.state = State::IdleSince(now),
            State::IdleSince(_) => {
                if self.deadline().is_some_and(|deadline| deadline <= now) {
                    self.state = State::AwaitingDepth;
                    return true;
                }
            }
        }
        false
    }

    /// Closes the connection if the queue is empty and the end is still idle.
    pub fn handle_depth(&mut self, depth: u64, is_idle: bool) -> Result<(), CloseReason> {
        self.state = State::Busy;
        match self.timeout {
            Some(timeout) if depth == 0 && is_idle => {
                Err(CloseKind::Idle.because(format!("idle for {}", duration(timeout))))
            }
            _ => Ok(()),
        }
    }
}
