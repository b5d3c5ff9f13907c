//! The stage at either end in which messages wait for the message exits.

use super::{Cause, Delay, Output, fault, skipped};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use xmitq_core::exit_call::{ExitCall, MessageVerdicts, Stop};
use xmitq_core::message::{Message, Position, Refusal};
use xmitq_core::wire::{CloseReason, Transfer};

/// Batches shrink to take about this long, so that a slow exit does not hold
/// back the messages that it has finished with.
const PACE: Duration = Duration::from_millis(100);
/// How long a pause lasts before its exit is asked again.
const ASK_AGAIN: Duration = Duration::from_secs(1);

pub struct Screen {
    enabled: bool,
    waiting: VecDeque<Transfer>,
    /// With the exits, and with no verdict yet.
    given: VecDeque<Transfer>,
    called: Option<Instant>,
    /// Why an exit holds the first of `given`, and when it last said so.
    pause: Option<(String, Instant)>,
    done: VecDeque<Screened>,
    size: usize,
    max_size: usize,
    /// Takes no more messages.
    shut: bool,
    /// The one message that the exits had when they closed the channel.
    pub culprit: Option<Position>,
    pub skip: Option<Skip>,
}

/// A message that is to become a dead letter without meeting the exits again.
#[derive(Clone, Debug)]
pub struct Skip {
    position: Position,
    why: Refusal,
}

impl Skip {
    pub fn new(position: Position, by: &str, cause: &str) -> Self {
        Self { position, why: skipped(by, cause) }
    }
}

pub struct Screened {
    /// As it was before the exits, which is what a dead letter holds.
    pub original: Transfer,
    /// The message as the exits changed it, if they did.
    pub verdict: Result<Option<Box<Message>>, Box<Refusal>>,
}

impl Screen {
    pub fn new(enabled: bool, max_size: usize) -> Self {
        let (waiting, given, called, pause, done, shut, culprit, skip) = Default::default();
        Self {
            enabled,
            waiting,
            given,
            called,
            pause,
            done,
            size: 1,
            max_size,
            shut,
            culprit,
            skip,
        }
    }

    pub fn push(&mut self, original: Transfer) {
        match (self.shut, self.enabled) {
            (true, _) => {}
            (false, true) => self.waiting.push_back(original),
            (false, false) => self.done.push_back(Screened { original, verdict: Ok(None) }),
        }
    }

    pub fn pop(&mut self) -> Option<Screened> {
        self.done.pop_front().or_else(|| self.pop_skipped())
    }

    /// Those that the exits held behind it are given to them anew.
    fn pop_skipped(&mut self) -> Option<Screened> {
        let next = self.given.front().or(self.waiting.front()).filter(|_| self.called.is_none())?;
        let Skip { why, .. } = self.skip.take_if(|skip| skip.position == next.position)?;
        self.given.drain(..).rev().for_each(|given| self.waiting.push_front(given));
        self.pause = None;
        Some(Screened { original: self.waiting.pop_front()?, verdict: Err(Box::new(why)) })
    }

    /// False unless an exit has paused on a message.
    pub fn skip_paused(&mut self, by: &str) -> bool {
        let Some(((cause, _), held)) = self.pause.as_ref().zip(self.given.front()) else {
            return false;
        };
        self.skip = Some(Skip::new(held.position, by, cause));
        true
    }

    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
        self.given.shrink_to_fit();
        self.done.shrink_to_fit();
    }

    pub fn is_empty(&self) -> bool {
        self.given.is_empty() && !self.has_backlog()
    }

    /// Whether anything is here besides the batch that the exits are working on.
    pub fn has_backlog(&self) -> bool {
        let left = self.called.is_none() && !self.given.is_empty();
        left || !self.waiting.is_empty() || !self.done.is_empty()
    }

    pub fn delay(&self, patience: Duration) -> Option<Delay> {
        match (&self.pause, self.called) {
            (Some((why, since)), _) => {
                Some(Delay { from: *since, cause: Cause::Held(why.clone()) })
            }
            (_, called) => Some(Delay { from: called? + patience, cause: Cause::SlowExit }),
        }
    }

    pub fn timer(&self) -> Option<Instant> {
        self.pause.as_ref().map(|(_, since)| *since + ASK_AGAIN)
    }

    /// `passed` are those that have left here and are still in memory. The window has counted
    /// them only as they were before the exits, so no more are screened while they fill `room`.
    pub fn pump<'a>(
        &mut self,
        passed: impl Iterator<Item = &'a Transfer>,
        room: usize,
        out: &mut Output,
        now: Instant,
    ) {
        let is_due = self.called.is_none() && self.timer().is_none_or(|due| due <= now);
        let mut sizes = passed.map(|transfer| transfer.message.content.encoded().len());
        if !is_due
            || (self.given.is_empty() && self.waiting.is_empty())
            || !self.done.is_empty()
            || sizes.try_fold(room, usize::checked_sub).is_none()
        {
            return;
        }
        if !self.given.is_empty() {
            self.called = Some(now);
            return out.call(ExitCall::MoreMessages);
        }
        let skip = self.skip.as_ref().map(|skip| skip.position);
        let batch =
            self.waiting.iter().take(self.size).take_while(|next| Some(next.position) != skip);
        if let len @ 1.. = batch.count() {
            self.called = Some(now);
            self.given.extend(self.waiting.drain(..len));
            out.call(ExitCall::Messages(
                self.given.iter().map(|given| given.message.clone()).collect(),
            ));
        }
    }

    /// If an exit stopped the channel, the messages before that one still go on, so
    /// that one message cannot hold up those ahead of it.
    pub fn answer(&mut self, screening: MessageVerdicts, now: Instant) -> Option<CloseReason> {
        let since = self.called.take().filter(|_| !self.shut)?;
        let answered = screening.verdicts.len().min(self.given.len());
        let fitting =
            answered as f64 * PACE.div_duration_f64((now - since).max(Duration::from_micros(1)));
        self.size = (fitting as usize).clamp(1, self.max_size.min(self.size * 4));
        let verdicts = self.given.drain(..answered).zip(screening.verdicts);
        self.done.extend(verdicts.map(|(original, verdict)| Screened { original, verdict }));
        self.pause = None;
        match screening.stop? {
            Stop::Pause(why) => {
                self.pause = Some((why, now));
                None
            }
            Stop::Close(why) => {
                // Each connection begins with a batch of one, so the culprit is soon alone.
                self.culprit =
                    self.given.front().filter(|_| self.given.len() == 1).map(|it| it.position);
                self.shut();
                Some(fault(why))
            }
        }
    }

    /// Forgets what the exits have not passed. The sending store still has it.
    pub fn shut(&mut self) {
        (self.shut, self.pause) = (true, None);
        self.waiting.clear();
        self.given.clear();
    }
}
