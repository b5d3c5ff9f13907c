//! The stage at either end in which messages wait for the message exits.

use crate::Blocker;
use crate::delay::{Delay, DelayCause};
use crate::output::Output;
use crate::refusals::skipped_refusal;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{ExitCall, MessageVerdicts, Stop};
use xmitq_core::message::{Message, Position, Priority, Refusal};
use xmitq_core::wire::{CloseReason, Transfer};
use xmitq_handshake::fault;

/// Batches are sized to take about this long, so that a slow exit does not hold back the messages
/// that it has finished with.
const TARGET_CALL_TIME: Duration = Duration::from_millis(100);
/// An exit that has paused the channel is called again after this long.
const PAUSE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Messages pass through `waiting`, `with_exits` and `done`. They keep their order, unless the
/// sending end sorts them by urgency.
pub struct MessageExitStage {
    has_exits: bool,
    waiting: VecDeque<Transfer>,
    /// The exits have been given these messages, and have not yet returned verdicts for them.
    with_exits: VecDeque<Transfer>,
    done: VecDeque<Processed>,
    /// The start of the call to the exits that is under way, if any.
    call_started: Option<Instant>,
    /// This is set while an exit holds the first message of `with_exits`.
    pause: Option<Pause>,
    batch_size: usize,
    max_batch_size: usize,
    is_closed: bool,
    /// The only message that the exits had when they closed the channel.
    pub culprit: Option<Position>,
    pub skip: Option<Skip>,
}

struct Pause {
    why: String,
    /// The last time that the exit asked for the pause.
    renewed_at: Instant,
}

/// Names a message that is to become a dead letter without going to the exits again.
#[derive(Clone, Debug)]
pub struct Skip {
    position: Position,
    why: Refusal,
}

impl Skip {
    /// `cause` says how the message blocked the channel.
    pub fn new(position: Position, operator: &str, cause: &str) -> Self {
        Self { position, why: skipped_refusal(operator, cause) }
    }
}

/// A message that has been through the exits.
pub struct Processed {
    /// The message from before the exits, which is what a dead letter holds.
    pub original: Transfer,
    /// The changed message if the exits changed it, or the reason if they rejected it.
    pub verdict: Result<Option<Box<Message>>, Box<Refusal>>,
}

impl MessageExitStage {
    pub fn new(def: &ChannelDef) -> Self {
        Self {
            has_exits: !def.exits.message.is_empty(),
            waiting: VecDeque::new(),
            with_exits: VecDeque::new(),
            done: VecDeque::new(),
            call_started: None,
            pause: None,
            batch_size: 1,
            max_batch_size: def.batch_size,
            is_closed: false,
            culprit: None,
            skip: None,
        }
    }

    /// Adds a message. A closed stage drops it, since the sending store still has it.
    pub fn push(&mut self, original: Transfer) {
        if self.is_closed {
            return;
        }
        if self.has_exits {
            self.waiting.push_back(original);
        } else {
            self.done.push_back(Processed { original, verdict: Ok(None) });
        }
    }

    /// Moves urgent messages ahead of the others that wait for the exits.
    pub fn sort_by_urgency(&mut self) {
        self.waiting.make_contiguous().sort_by_key(|transfer| Reverse(transfer.lane().priority));
    }

    /// Keeps only the first `count` messages. If the exits are working on any of the others, those
    /// verdicts are ignored.
    pub fn truncate(&mut self, count: usize) {
        self.done.truncate(count);
        self.with_exits.truncate(count - self.done.len());
        self.waiting.truncate(count - self.done.len() - self.with_exits.len());
        if self.with_exits.is_empty() {
            self.pause = None;
        }
    }

    pub fn pop(&mut self) -> Option<Processed> {
        self.done.pop_front().or_else(|| self.pop_skipped())
    }

    /// Rejects the next message if it is the one to be skipped. The messages that the exits held
    /// behind it go back to `waiting`, and will be given to the exits in a new batch.
    fn pop_skipped(&mut self) -> Option<Processed> {
        if self.call_started.is_some() {
            return None;
        }
        let next = self.with_exits.front().or(self.waiting.front())?;
        let skip = self.skip.take_if(|skip| skip.position == next.position)?;
        for transfer in self.with_exits.drain(..).rev() {
            self.waiting.push_front(transfer);
        }
        self.pause = None;
        let original = self.waiting.pop_front().expect("the skipped message is first in line");
        Some(Processed { original, verdict: Err(Box::new(skip.why)) })
    }

    /// Skips the message on which an exit has paused. Returns false if there is no such message.
    pub fn skip_paused(&mut self, operator: &str) -> bool {
        let (Some(pause), Some(held)) = (&self.pause, self.with_exits.front()) else {
            return false;
        };
        self.skip = Some(Skip::new(held.position, operator, &pause.why));
        true
    }

    pub fn blocker(&self) -> Option<Blocker> {
        (self.pause.is_some() && !self.with_exits.is_empty()).then_some(Blocker::Exit)
    }

    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
        self.with_exits.shrink_to_fit();
        self.done.shrink_to_fit();
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.with_exits.is_empty() && self.done.is_empty()
    }

    /// Returns the highest priority in a sorted stage, not counting a batch that the exits are
    /// working on.
    pub fn top_backlog_priority(&self) -> Option<Priority> {
        let unfinished = self.with_exits.front().filter(|_| self.call_started.is_none());
        let done = self.done.front().map(|processed| &processed.original);
        let first_of_each = [self.waiting.front(), unfinished, done].into_iter().flatten();
        first_of_each.map(|transfer| transfer.lane().priority).max()
    }

    /// Whether an exit has asked the channel to wait.
    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// A call to the exits counts as a pause once it has taken `slow_after`.
    pub fn delay(&self, slow_after: Duration) -> Option<Delay> {
        if let Some(Pause { why, renewed_at }) = &self.pause {
            let cause = DelayCause::HeldByExit(why.clone());
            return Some(Delay { pause_from: *renewed_at, cause });
        }
        Some(Delay { pause_from: self.call_started? + slow_after, cause: DelayCause::SlowExit })
    }

    /// Returns when an exit that has paused the channel is to be called again.
    pub fn retry_at(&self) -> Option<Instant> {
        self.pause.as_ref().map(|pause| pause.renewed_at + PAUSE_RETRY_INTERVAL)
    }

    /// Calls the exits, if there is work for them and no call is under way.
    ///
    /// `passed` are the messages that have left this stage and are still in memory. An exit may
    /// have enlarged them, and the window has counted only their original sizes. So no call is
    /// made while they take more than `max_passed_bytes`.
    pub fn call_exits_if_due<'a>(
        &mut self,
        passed: impl Iterator<Item = &'a Transfer>,
        max_passed_bytes: usize,
        out: &mut Output,
        now: Instant,
    ) {
        let is_due = self.call_started.is_none() && self.retry_at().is_none_or(|due| due <= now);
        let has_work = !self.with_exits.is_empty() || !self.waiting.is_empty();
        if !is_due
            || !has_work
            || !self.done.is_empty()
            || total_size_exceeds(passed, max_passed_bytes)
        {
            return;
        }
        if self.with_exits.is_empty() {
            self.start_batch(out, now);
        } else {
            self.call_started = Some(now);
            out.call_exit(ExitCall::MoreMessages);
        }
    }

    /// Gives the exits the next batch, which stops short of a message that is to be skipped.
    fn start_batch(&mut self, out: &mut Output, now: Instant) {
        let skipped_position = self.skip.as_ref().map(|skip| skip.position);
        let len = self
            .waiting
            .iter()
            .take(self.batch_size)
            .take_while(|transfer| Some(transfer.position) != skipped_position)
            .count();
        if len == 0 {
            return;
        }
        self.call_started = Some(now);
        self.with_exits.extend(self.waiting.drain(..len));
        let messages = self.with_exits.iter().map(|transfer| (*transfer.message).clone()).collect();
        out.call_exit(ExitCall::Messages(messages));
    }

    /// Takes the exits' reply. Returns a reason to close if an exit has closed the channel. The
    /// messages that already have verdicts still go on, so one bad message cannot block those
    /// ahead of it.
    pub fn handle_verdicts(&mut self, reply: MessageVerdicts, now: Instant) -> Option<CloseReason> {
        let started = self.call_started.take()?;
        if self.is_closed {
            return None;
        }
        let finished_count = reply.verdicts.len().min(self.with_exits.len());
        self.adjust_batch_size(finished_count, now - started);
        for (original, verdict) in self.with_exits.drain(..finished_count).zip(reply.verdicts) {
            self.done.push_back(Processed { original, verdict });
        }
        self.pause = None;
        match reply.stop? {
            // The message that the exit has paused on has been dropped from this stage.
            Stop::Pause(_) if self.with_exits.is_empty() => None,
            Stop::Pause(why) => {
                self.pause = Some(Pause { why, renewed_at: now });
                None
            }
            Stop::Close(why) => {
                // Each connection begins with a batch of one, so after a reconnection the message
                // at fault is soon the only one in its batch.
                if self.with_exits.len() == 1 {
                    self.culprit = Some(self.with_exits[0].position);
                }
                self.close();
                Some(fault(why))
            }
        }
    }

    /// Sizes the next batch by the speed of the last call, but lets it grow at most fourfold.
    fn adjust_batch_size(&mut self, finished_count: usize, elapsed: Duration) {
        let elapsed = elapsed.max(Duration::from_micros(1));
        let ideal = finished_count as f64 * TARGET_CALL_TIME.div_duration_f64(elapsed);
        let max = self.max_batch_size.min(self.batch_size * 4);
        self.batch_size = (ideal as usize).clamp(1, max);
    }

    /// Takes no more messages, and forgets those without a verdict. The sending store has them.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.pause = None;
        self.waiting.clear();
        self.with_exits.clear();
    }
}

/// Whether the messages together take more than `max_bytes`.
fn total_size_exceeds<'a>(messages: impl Iterator<Item = &'a Transfer>, max_bytes: usize) -> bool {
    let mut bytes = 0;
    for transfer in messages {
        bytes += transfer.message.content.encoded().len();
        if bytes > max_bytes {
            return true;
        }
    }
    false
}
