//! The two ends of a channel, as state machines.
//!
//! A connection is a [`Handshake`] and then a [`Link`]. Neither touches a socket, a
//! disk or a clock: a driver tells them what happened and carries out what they ask.

mod backoff;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod link;
mod pulse;
mod receiver;
mod screen;
mod sender;
mod share;
mod skew;

pub use backoff::Backoff;
pub use link::{Condition, Input, Link};
pub use screen::Skip;
pub use share::Pool;

use xmitq_handshake::{Closed, Terms, fault, unasked, unexpected_frame, violation};

use std::time::Instant;
use xmitq_core::exit_call::ExitCall;
use xmitq_core::message::text::count;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::{CloseKind, CloseReason, Frame, Window};
use xmitq_manager::{Request, Undelivered};

/// What a link asks of its driver. The order matters.
#[derive(Debug)]
pub enum Action {
    Send(Frame),
    Queue(Request),
    Exit(ExitCall),
}

/// Messages that are confirmed or settled, and the bytes of their bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

/// What the sending and the receiving end both give back to their link.
#[derive(Default)]
struct Output {
    actions: Vec<Action>,
    tally: Tally,
}

impl Output {
    fn send(&mut self, frame: Frame) {
        self.actions.push(Action::Send(frame));
    }

    fn request(&mut self, request: impl Into<Request>) {
        self.actions.push(Action::Queue(request.into()));
    }

    fn call(&mut self, call: ExitCall) {
        self.actions.push(Action::Exit(call));
    }
}

/// Why an end moves nothing, if that is still so at `from`.
struct Delay {
    from: Instant,
    cause: Cause,
}

enum Cause {
    SlowStore,
    SlowExit,
    /// By an exit, in its words.
    Held(String),
    Refused(Refusal),
}

/// A refusal of the queue manager that only an operator can lift stops the channel.
fn refused(refusal: Refusal, otherwise: impl FnOnce(String) -> CloseReason) -> CloseReason {
    match refusal.reason {
        Reason::InDoubt | Reason::TwoCopies => CloseKind::Blocked.because(refusal.detail),
        _ => otherwise(refusal.detail),
    }
}

fn skipped(by: &str, cause: impl std::fmt::Display) -> Refusal {
    Reason::Skipped.because(format!("{by} skipped it; it held up the channel: {cause}"))
}

/// One line for each run with the same fate and reason.
fn log_undelivered(all: &[Undelivered]) {
    let fate = |undelivered: &Undelivered| match undelivered {
        Undelivered::DeadLetter(why) => ("made", "dead letter", why.clone()),
        Undelivered::Dropped(why) => ("dropped", "message", why.clone()),
    };
    let fates: Vec<_> = all.iter().map(fate).collect();
    for run in fates.chunk_by(|a, b| (a.0, &a.2.reason) == (b.0, &b.2.reason)) {
        let (verb, noun, why) = &run[0];
        tracing::warn!("{verb} {}: {why}", count(run.len(), noun));
    }
}

#[cfg(test)]
mod tests;
