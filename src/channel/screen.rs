//! The stage at either end in which messages wait for the message exits.

use super::{Output, fault};
use crate::exit::{Call, Screening};
use crate::message::{Message, Refusal};
use crate::wire::{Ending, Transfer};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Batches shrink to take about this long, so that a slow exit does not hold
/// back the messages that it has finished with.
const PACE: Duration = Duration::from_millis(100);

pub struct Screen {
    enabled: bool,
    waiting: VecDeque<Transfer>,
    called: Option<(Instant, Vec<Transfer>)>,
    done: VecDeque<Screened>,
    size: usize,
    max_size: usize,
    /// Takes no more messages.
    shut: bool,
}

pub struct Screened {
    /// As it was before the exits, which is what a dead letter holds.
    pub original: Transfer,
    /// The message as the exits changed it, if they did.
    pub verdict: Result<Option<Box<Message>>, Box<Refusal>>,
}

impl Screen {
    pub fn new(enabled: bool, max_size: usize) -> Self {
        let (waiting, called, done) = Default::default();
        Self { enabled, waiting, called, done, size: 1, max_size, shut: false }
    }

    pub fn push(&mut self, original: Transfer) {
        match (self.shut, self.enabled) {
            (true, _) => {}
            (false, true) => self.waiting.push_back(original),
            (false, false) => self.done.push_back(Screened { original, verdict: Ok(None) }),
        }
    }

    pub fn pop(&mut self) -> Option<Screened> {
        self.done.pop_front()
    }

    /// Whether anything is here besides the batch that the exits have.
    pub fn has_backlog(&self) -> bool {
        !self.waiting.is_empty() || !self.done.is_empty()
    }

    pub fn busy_since(&self) -> Option<Instant> {
        self.called.as_ref().map(|(since, _)| *since)
    }

    pub fn pump(&mut self, out: &mut Output, now: Instant) {
        if self.called.is_none() && !self.waiting.is_empty() {
            let batch: Vec<_> = self.waiting.drain(..self.size.min(self.waiting.len())).collect();
            out.call(Call::Messages(
                batch.iter().map(|transfer| transfer.message.clone()).collect(),
            ));
            self.called = Some((now, batch));
        }
    }

    /// If an exit closed the channel, the messages before that one still go on, so
    /// that one message cannot hold up those ahead of it.
    pub fn answer(&mut self, screening: Screening, now: Instant) -> Option<Ending> {
        let (since, batch) = self.called.take().filter(|_| !self.shut)?;
        let fitting =
            batch.len() as f64 * PACE.div_duration_f64((now - since).max(Duration::from_micros(1)));
        self.size = (fitting as usize).clamp(1, self.max_size.min(self.size * 4));
        let verdicts = batch.into_iter().zip(screening.verdicts);
        self.done.extend(verdicts.map(|(original, verdict)| Screened { original, verdict }));
        screening.close.map(fault).inspect(|_| self.shut())
    }

    /// Forgets what the exits have not passed. The sending store still has it.
    pub fn shut(&mut self) {
        self.shut = true;
        self.waiting.clear();
    }
}
