//! The end that receives: report the marks, then settle in order and confirm.

use super::screen::{Screen, Screened};
use super::*;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{FailedDelivery, Retry};
use xmitq_core::message::Lane;
use xmitq_core::message::text::duration;
use xmitq_core::wire::Transfer;
use xmitq_manager::{Arrival, Disposal, IncomingChannel, ReceiverEvent, ReceiverRequest, Settled};

/// A queue that is full for less than this is being read, and is no cause for alarm.
const BRIEF: Duration = Duration::from_millis(200);

pub struct Receiver {
    def: Arc<ChannelDef>,
    user: Option<String>,
    terms: Terms,
    /// What the sender has been asked to keep within. What it had sent by then may be more.
    asked: Window,
    phase: Phase,
    /// Received and not settled, in the order of arrival.
    held: VecDeque<Held>,
    held_bytes: usize,
    last_n: [u64; Lane::COUNT],
    pub screen: Screen,
    ready: VecDeque<Arrival>,
    /// Why the first of `ready` could not be put.
    obstacle: Option<Obstacle>,
    has_retry_exit: bool,
    /// What is left goes back to the sender.
    returning: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    AwaitingQuestion,
    ReadingMarks(Instant),
    Idle,
    Storing(Instant),
    AskingExit,
    /// With `wake`, room on a queue ends the wait early.
    Waiting {
        until: Instant,
        wake: bool,
    },
}

struct Held {
    lane: Lane,
    n: u64,
    size: usize,
    body: usize,
}

struct Obstacle {
    why: Refusal,
    since: Instant,
    /// Failed puts, not counting those that were woken early.
    attempts: u32,
    due: Instant,
    /// The last that the retry exit asked for.
    wait: Option<Duration>,
    /// Who has ordered that the message be given up on.
    skipped_by: Option<String>,
}

impl Receiver {
    pub fn new(def: Arc<ChannelDef>, user: Option<String>, terms: Terms) -> Self {
        Self {
            screen: Screen::new(!def.exits.message.is_empty(), def.batch_size),
            has_retry_exit: def.exits.retry.is_some(),
            asked: terms.window,
            phase: Phase::AwaitingQuestion,
            held: VecDeque::new(),
            held_bytes: 0,
            last_n: [0; Lane::COUNT],
            ready: VecDeque::new(),
            obstacle: None,
            returning: false,
            def,
            user,
            terms,
        }
    }

    pub fn is_streaming(&self) -> bool {
        !matches!(self.phase, Phase::AwaitingQuestion | Phase::ReadingMarks(_))
    }

    pub fn awaits_partner(&self) -> bool {
        self.phase == Phase::AwaitingQuestion
    }

    /// Whether all that has passed the exits is settled.
    pub fn is_settled(&self) -> bool {
        self.ready.is_empty() && self.phase == Phase::Idle
    }

    pub fn is_storing(&self) -> bool {
        matches!(self.phase, Phase::Storing(_))
    }

    pub fn has_confirmed_all_stored(&self) -> bool {
        self.is_streaming() && !self.is_storing()
    }

    pub fn is_returning(&self) -> bool {
        self.returning
    }

    pub fn store_no_more(&mut self) {
        self.returning = true;
    }

    pub fn frame(
        &mut self,
        frame: Frame,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason> {
        match frame {
            Frame::Ask(question) if self.phase == Phase::AwaitingQuestion => {
                self.phase = Phase::ReadingMarks(now);
                let source = IncomingChannel { def: self.def.clone(), user: self.user.clone() };
                out.request(ReceiverRequest::Open { source, resync: question });
                Ok(())
            }
            Frame::Message(transfer) if self.is_streaming() => {
                self.hold(*transfer).map_err(|what| violation(&self.def.partner, what))
            }
            frame => Err(unexpected_frame(&self.def.partner, &frame)),
        }
    }

    fn hold(&mut self, mut transfer: Transfer) -> Result<(), &'static str> {
        let (lane, n, body) =
            (transfer.lane(), transfer.position.n, transfer.message.content.body().len());
        if !self.terms.window.admits(self.in_flight()) {
            return Err("it sent more than the window");
        }
        if body > self.terms.max_message_size {
            return Err("it sent a message over the agreed size");
        }
        if std::mem::replace(&mut self.last_n[lane.index()], n) >= n {
            return Err("it sent a message out of order");
        }
        self.held_bytes +=
            self.held.push_back_mut(Held { lane, n, size: transfer.size(), body }).size;
        transfer.message.envelope.needs_authors_authority = None;
        self.screen.push(transfer);
        Ok(())
    }

    pub fn event(
        &mut self,
        event: ReceiverEvent,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason> {
        match event {
            ReceiverEvent::Marks(marks) => {
                self.phase = Phase::Idle;
                out.send(Frame::Marks(marks));
            }
            ReceiverEvent::Settled(settled) => self.settled(settled, out, now),
            ReceiverEvent::Room => {
                if let Phase::Waiting { wake: true, .. } = self.phase {
                    self.phase = Phase::Idle;
                }
            }
            ReceiverEvent::Replaced => {
                return Err(CloseKind::Lost.because("a newer connection took over"));
            }
            ReceiverEvent::Refused(refusal) => {
                return Err(refused(refusal, |detail| violation(&self.def.partner, detail)));
            }
        }
        Ok(())
    }

    fn settled(&mut self, settled: Settled, out: &mut Output, now: Instant) {
        self.phase = Phase::Idle;
        log_undelivered(&settled.undelivered);
        if settled.count > 0 {
            self.obstacle = None;
            self.confirm(settled.count, out);
        }
        settled.rest.into_iter().rev().for_each(|arrival| self.ready.push_front(arrival));
        if let Some(why) = settled.failure {
            self.failed(why, out, now);
        }
    }

    fn confirm(&mut self, count: usize, out: &mut Output) {
        let mut lanes = BTreeMap::new();
        for held in self.held.drain(..count.min(self.held.len())) {
            lanes.insert(held.lane, held.n);
            self.held_bytes -= held.size;
            out.tally.messages += 1;
            out.tally.bytes += held.body as u64;
        }
        out.send(Frame::Confirm(lanes.into_iter().collect()));
    }

    fn failed(&mut self, why: Refusal, out: &mut Output, now: Instant) {
        let (since, mut attempts, mut due, wait, skipped_by) =
            self.obstacle.take().map_or((now, 0, now, None, None), |old| {
                (old.since, old.attempts, old.due, old.wait, old.skipped_by)
            });
        if due <= now {
            (attempts, due) = (attempts.saturating_add(1), now + self.def.put_retry_interval);
        }
        self.obstacle = Some(Obstacle { why: why.clone(), since, attempts, due, wait, skipped_by });
        let Some(head) = self.ready.front().filter(|head| head.disposal == Disposal::Deliver)
        else {
            // Not even the dead-letter queue takes it. Waiting is all that is left.
            self.phase = Phase::Waiting { until: due, wake: true };
            return;
        };
        if self.has_retry_exit {
            self.phase = Phase::AskingExit;
            out.call(ExitCall::Retry(Box::new(FailedDelivery {
                message: head.transfer.message.clone(),
                why,
                attempts,
            })));
        } else if why.reason.is_transient()
            && self.def.put_retries.is_none_or(|max| u64::from(attempts) <= max)
        {
            self.phase = Phase::Waiting { until: due, wake: true };
        } else {
            self.give_up();
        }
    }

    pub fn retry(
        &mut self,
        retry: Retry,
        last_call: bool,
        now: Instant,
    ) -> Result<(), CloseReason> {
        let (Phase::AskingExit, Some(obstacle)) = (self.phase, &mut self.obstacle) else {
            return Err(unasked());
        };
        self.has_retry_exit = !last_call;
        obstacle.due = now;
        obstacle.wait =
            if let (Retry::After(wait), false) = (retry, last_call) { Some(wait) } else { None };
        match retry {
            Retry::After(delay) => self.phase = Phase::Waiting { until: now + delay, wake: false },
            Retry::GiveUp => self.give_up(),
        }
        Ok(())
    }

    fn give_up(&mut self) {
        self.phase = Phase::Idle;
        if let Some(head) = self.ready.front_mut() {
            head.disposal = Disposal::DeliverOrDeadLetter;
        }
    }

    /// False unless a message holds this end up. A full disk is no message's fault.
    pub fn skip(&mut self, by: &str) -> bool {
        match &mut self.obstacle {
            Some(obstacle) if obstacle.why.reason == Reason::DiskFull => false,
            Some(obstacle) => {
                obstacle.skipped_by = Some(by.into());
                true
            }
            None => self.screen.skip_paused(by),
        }
    }

    /// The order waits for a put or a retry exit that is under way.
    fn carry_out_skip(&mut self) {
        if let (Phase::Idle | Phase::Waiting { .. }, Some(obstacle), Some(head)) =
            (self.phase, &mut self.obstacle, self.ready.front_mut())
            && let Some(by) = obstacle.skipped_by.take()
        {
            head.disposal = match &head.disposal {
                Disposal::Reject(why) => Disposal::Reject(Box::new(skipped(&by, why))),
                _ => Disposal::Skip(Box::new(skipped(&by, &obstacle.why))),
            };
            self.phase = Phase::Idle;
        }
    }

    pub fn in_flight(&self) -> Window {
        Window { messages: self.held.len(), bytes: self.held_bytes }
    }

    pub fn keep_within(&mut self, window: Window, out: &mut Output) {
        if std::mem::replace(&mut self.asked, window) != window {
            out.send(Frame::Window(window));
        }
    }

    /// Gives back the memory that a busy time has left in its queues.
    pub fn shrink(&mut self) {
        self.screen.shrink();
        self.ready.shrink_to_fit();
        self.held.shrink_to_fit();
    }

    pub fn pump(&mut self, out: &mut Output, now: Instant) {
        if self.returning {
            return;
        }
        while let Some(screened) = self.screen.pop() {
            self.ready.push_back(arrival(screened));
        }
        self.carry_out_skip();
        if self.timer().is_some_and(|until| until <= now) {
            self.phase = Phase::Idle;
        }
        if self.phase == Phase::Idle && !self.ready.is_empty() {
            self.phase = Phase::Storing(now);
            out.request(ReceiverRequest::Settle {
                arrivals: self.next_batch(),
                divert: !self.has_retry_exit,
            });
        }
        let passed = self.ready.iter().map(|arrival| &arrival.transfer);
        self.screen.pump(passed, self.asked.bytes, out, now);
    }

    /// Up to half of the window, so that the other half can arrive meanwhile.
    fn next_batch(&mut self) -> Vec<Arrival> {
        let mut bytes = 0;
        let fits = |arrival: &&Arrival| {
            let before = bytes;
            bytes += arrival.transfer.message.content.encoded().len();
            before < self.terms.window.bytes.div_ceil(2)
        };
        let len = self.ready.iter().take(self.def.batch_size).take_while(fits).count();
        self.ready.drain(..len).collect()
    }

    pub fn timer(&self) -> Option<Instant> {
        let Phase::Waiting { until, .. } = self.phase else { return None };
        Some(until)
    }

    pub fn delay(&self) -> Option<Delay> {
        if let Some(Obstacle { why, since, wait, .. }) = &self.obstacle {
            let cause = match (wait, &self.def.exits.retry) {
                (Some(wait), Some(exit)) => Cause::Held(format!(
                    "at the last try, {why}; retry exit {} waits {} before the next",
                    exit.name,
                    duration(*wait)
                )),
                _ => Cause::Refused(why.clone()),
            };
            return Some(Delay { from: *since + BRIEF.min(self.terms.heartbeat), cause });
        }
        let (Phase::ReadingMarks(since) | Phase::Storing(since)) = self.phase else {
            return self.screen.delay(self.terms.heartbeat);
        };
        Some(Delay { from: since + self.terms.heartbeat, cause: Cause::SlowStore })
    }
}

fn arrival(Screened { original: mut transfer, verdict }: Screened) -> Arrival {
    let mut as_arrived = None;
    let disposal = match verdict {
        Ok(Some(changed)) => {
            let original = std::mem::replace(&mut transfer.message, *changed);
            as_arrived = transfer.message.content.encoding().map(|_| Box::new(original));
            Disposal::Deliver
        }
        Ok(None) => Disposal::Deliver,
        Err(why) => Disposal::Reject(why),
    };
    Arrival { transfer, disposal, as_arrived }
}
