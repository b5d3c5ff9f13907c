//! The two ends of a channel, as state machines.
//!
//! A connection is a [`Handshake`] and then a [`Link`]. Neither touches a socket, a
//! disk or a clock: a driver tells them what happened and carries out what they ask.

mod backoff;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod handshake;
mod link;
mod pulse;
mod receiver;
mod screen;
mod sender;
mod share;
mod skew;
mod terms;

pub use backoff::Backoff;
pub use handshake::{Handshake, Heard, Next, Opening};
pub use link::{Condition, Input, Link};
pub use pulse::patience;
pub use screen::Skip;
pub use share::Pool;
pub use terms::{Identity, Peer, Terms};

use crate::exit::Call;
use crate::message::text::count;
use crate::message::{Name, Reason, Refusal};
use crate::queue::{Request, Undelivered};
use crate::wire::{Ending, EndingKind, Frame, Window};
use std::time::Instant;

/// What a link asks of its driver. The order matters.
#[derive(Debug)]
pub enum Action {
    Send(Frame),
    Queue(Request),
    Exit(Call),
}

/// Messages that are confirmed or settled, and the bytes of their bodies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

/// Why a connection is over, and who decided.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The partner is to be told.
    Ours(Ending),
    Theirs(Ending),
}

impl Outcome {
    pub fn ending(&self) -> &Ending {
        let (Self::Ours(ending) | Self::Theirs(ending)) = self;
        ending
    }

    pub fn said_by(partner: &Name, ending: Ending) -> Self {
        Self::Theirs(ending.kind.because(format!("{partner} says: {ending}")))
    }
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        Self::Ours(ending)
    }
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

    fn request(&mut self, request: Request) {
        self.actions.push(Action::Queue(request));
    }

    fn call(&mut self, call: Call) {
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

fn fault(text: impl Into<String>) -> Ending {
    EndingKind::Fault.because(text)
}

fn violation(partner: &Name, what: impl std::fmt::Display) -> Ending {
    fault(format!("{partner} broke the protocol: {what}"))
}

fn out_of_turn(partner: &Name, frame: &Frame) -> Ending {
    violation(partner, format_args!("its {} frame is out of turn", frame.name()))
}

/// The driver delivered an answer that nothing asked for.
fn unasked() -> Ending {
    fault("internal error: an answer came that nothing had asked for")
}

/// A refusal of the queue manager that only an operator can lift stops the channel.
fn refused(refusal: Refusal, otherwise: impl FnOnce(String) -> Ending) -> Ending {
    match refusal.reason {
        Reason::InDoubt | Reason::TwoCopies => EndingKind::Blocked.because(refusal.detail),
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
