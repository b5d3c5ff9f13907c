//! The receiving end, which reports its marks and then settles and confirms messages in order.

mod assembly;
mod failed_put;
mod unsettled;

use crate::Blocker;
use crate::delay::{Delay, DelayCause};
use crate::end::End;
use crate::exit_stage::{MessageExitStage, Processed};
use crate::output::Output;
use crate::partial_store::PartialStore;
use crate::progress::Progress;
use crate::{log, refusals};
use assembly::Assembly;
use failed_put::FailedPut;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use unsettled::Unsettled;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Reason;
use xmitq_core::message::text::count;
use xmitq_core::wire::{Begin, CloseKind, CloseReason, Frame, TrafficLimits, Transfer, Window};
use xmitq_handshake::{Terms, unexpected_frame, violation};
use xmitq_manager::{Arrival, Disposal, IncomingChannel, ReceiverEvent, ReceiverRequest, Settled};

/// Messages pass through `exit_stage` and `ready`, and then go to the queue manager in batches.
pub struct Receiver {
    def: Arc<ChannelDef>,
    user: Option<String>,
    terms: Terms,
    /// The window that the sender has been asked to keep within. More may be in flight, because
    /// the sender may have sent it before it saw the request.
    requested_window: Window,
    phase: Phase,
    assembly: Assembly,
    unsettled: Unsettled,
    exit_stage: MessageExitStage,
    ready: VecDeque<Arrival>,
    /// This is set while the first message of `ready` cannot be put.
    failed_put: Option<FailedPut>,
    /// This becomes false once the retry exit asks not to be called again.
    has_retry_exit: bool,
    /// The connection is closing, and what is not yet stored goes back to the sender.
    is_returning: bool,
    /// Messages have been given back, and those that the sender has sent since are to be ignored.
    awaits_rewound: bool,
    /// The schedule pauses the channel, but the sender is too old to follow a schedule. So this end
    /// stores nothing, and lets only one message in.
    is_held: bool,
    /// The round trip that the sending end has measured.
    round_trip: Option<Duration>,
    partial_store: PartialStore,
    /// The time of the last input.
    now: Instant,
}

/// Each `Instant` without a name is the time at which the phase began.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    AwaitingResyncRequest,
    ReadingMarks(Instant),
    Idle,
    Storing(Instant),
    AwaitingRetryExit,
    WaitingToRetry {
        until: Instant,
        /// Whether room on a queue ends the wait early.
        wake_on_room: bool,
    },
}

impl Receiver {
    pub fn new(
        def: Arc<ChannelDef>,
        user: Option<String>,
        terms: Terms,
        partial_store: PartialStore,
        now: Instant,
    ) -> Self {
        let kept = if terms.has_parts { partial_store.take(&def.key()) } else { Vec::new() };
        Self {
            requested_window: terms.window,
            phase: Phase::AwaitingResyncRequest,
            assembly: Assembly::new(kept),
            unsettled: Unsettled::default(),
            exit_stage: MessageExitStage::new(&def),
            ready: VecDeque::new(),
            failed_put: None,
            has_retry_exit: def.exits.retry.is_some(),
            is_returning: false,
            awaits_rewound: false,
            is_held: false,
            round_trip: None,
            partial_store,
            now,
            def,
            user,
            terms,
        }
    }

    /// Whether every message that has passed the exits is settled.
    pub fn is_settled(&self) -> bool {
        self.ready.is_empty() && self.phase == Phase::Idle
    }

    pub fn is_storing(&self) -> bool {
        matches!(self.phase, Phase::Storing(_))
    }

    pub fn has_confirmed_all_stored(&self) -> bool {
        self.is_streaming() && !self.is_storing()
    }

    pub fn awaits_retry_exit(&self) -> bool {
        self.phase == Phase::AwaitingRetryExit
    }

    pub fn is_returning(&self) -> bool {
        self.is_returning
    }

    /// Starts no more commits, so that the remaining messages can go back to the sender.
    pub fn stop_storing(&mut self) {
        self.is_returning = true;
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    fn handle_message_data(&mut self, frame: Frame, now: Instant) -> Result<(), CloseReason> {
        let received = match frame {
            _ if self.awaits_rewound => Ok(()),
            Frame::Message(transfer) => self.receive_whole(transfer, now),
            Frame::Begin(begin) if begin.offset > 0 && !self.assembly.has_kept(begin.position) => {
                return Err(CloseKind::Lost.because(
                    "the receiving end no longer has the start of a large message, so a new \
                     connection will send that message again",
                ));
            }
            Frame::Begin(begin) => self.begin(*begin),
            Frame::Part(priority, data) => match self.assembly.add_part(priority, &data) {
                Ok(Some(transfer)) => self.receive(transfer, true, now),
                incomplete => incomplete.map(drop),
            },
            frame => return Err(unexpected_frame(&self.def.partner, &frame)),
        };
        received.map_err(|problem| violation(&self.def.partner, problem))
    }

    fn begin(&mut self, begin: Begin) -> Result<(), &'static str> {
        self.check_size(begin.body_len)?;
        self.assembly.begin(begin)
    }

    fn receive_whole(&mut self, transfer: Transfer, now: Instant) -> Result<(), &'static str> {
        self.check_size(transfer.message.content.body().len())?;
        self.assembly.note_next(transfer.lane(), transfer.position.n)?;
        self.receive(transfer, false, now)
    }

    fn check_size(&self, body_len: usize) -> Result<(), &'static str> {
        if body_len > self.terms.max_message_size {
            return Err("it sent a message larger than the agreed maximum size");
        }
        Ok(())
    }

    /// Takes a message from the partner. An error says which rule the partner has broken.
    fn receive(
        &mut self,
        mut transfer: Transfer,
        came_in_parts: bool,
        now: Instant,
    ) -> Result<(), &'static str> {
        if !self.terms.window.admits(self.in_flight()) {
            return Err("it sent more unconfirmed data than the agreed window allows");
        }
        self.unsettled.add(&transfer, came_in_parts, now)?;
        transfer.message.envelope.needs_author_permission = None;
        self.exit_stage.push(transfer);
        Ok(())
    }

    pub fn handle_event(
        &mut self,
        event: ReceiverEvent,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason> {
        match event {
            ReceiverEvent::Marks(marks) => {
                tracing::debug!("reporting the marks of {}", log::marks(&marks));
                self.phase = Phase::Idle;
                let partials = self.assembly.partials();
                if !partials.is_empty() {
                    out.send(Frame::Partials(partials));
                }
                out.send(Frame::Marks(marks));
            }
            ReceiverEvent::Settled(settled) => self.handle_settled(settled, out, now),
            ReceiverEvent::Room => {
                if let Phase::WaitingToRetry { wake_on_room: true, .. } = self.phase {
                    self.phase = Phase::Idle;
                }
            }
            ReceiverEvent::Replaced => {
                return Err(
                    CloseKind::Lost.because("a newer connection has replaced this connection")
                );
            }
            ReceiverEvent::Refused(refusal) => {
                let blame_partner = |detail| violation(&self.def.partner, detail);
                return Err(refusals::close_reason(refusal, blame_partner));
            }
        }
        Ok(())
    }

    fn handle_settled(&mut self, settled: Settled, out: &mut Output, now: Instant) {
        self.phase = Phase::Idle;
        log::warn_undelivered(&settled.undelivered);
        if settled.count > 0 {
            self.failed_put = None;
            self.confirm(settled.count, out);
        }
        for arrival in settled.rest.into_iter().rev() {
            self.ready.push_front(arrival);
        }
        if let Some(why) = settled.failure {
            self.handle_failed_put(why, out, now);
        }
    }

    /// Tells the partner that the oldest `settled` messages are synced.
    fn confirm(&mut self, settled: usize, out: &mut Output) {
        let lanes = self.unsettled.settle(settled, &mut out.tally);
        tracing::debug!(
            "committed {}; confirming up to {}",
            count(settled, "message"),
            log::positions(&lanes)
        );
        out.send(Frame::Confirm(lanes));
    }

    /// Takes up to half of the window, so that the other half can arrive during the commit.
    fn next_batch(&mut self) -> Vec<Arrival> {
        let max_bytes = self.terms.window.bytes.div_ceil(2);
        let mut len = 0;
        let mut bytes = 0;
        for arrival in self.ready.iter().take(self.def.batch_size) {
            if bytes >= max_bytes {
                break;
            }
            len += 1;
            bytes += arrival.transfer.message.content.encoded().len();
        }
        self.ready.drain(..len).collect()
    }
}

impl End for Receiver {
    fn handle_frame(
        &mut self,
        frame: Frame,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason> {
        match frame {
            Frame::Resync(resync) if self.phase == Phase::AwaitingResyncRequest => {
                tracing::debug!(
                    "{} asked for the marks for {}",
                    self.def.partner,
                    log::resync_request(&resync)
                );
                self.phase = Phase::ReadingMarks(now);
                let source = IncomingChannel { def: self.def.clone(), user: self.user.clone() };
                out.request(ReceiverRequest::Open { source, resync });
                Ok(())
            }
            Frame::Ping(round_trip) => {
                self.round_trip = round_trip;
                out.send(Frame::Pong);
                Ok(())
            }
            Frame::Forget(gone) => {
                self.assembly.forget(&gone);
                Ok(())
            }
            Frame::Rewound if self.awaits_rewound => {
                self.awaits_rewound = false;
                Ok(())
            }
            frame if frame.has_message_data() && self.is_streaming() => {
                self.handle_message_data(frame, now)
            }
            frame => Err(unexpected_frame(&self.def.partner, &frame)),
        }
    }

    fn make_progress(&mut self, out: &mut Output, now: Instant) {
        self.now = now;
        self.assembly.drop_expired(now);
        if self.is_returning {
            return;
        }
        while let Some(processed) = self.exit_stage.pop() {
            self.ready.push_back(to_arrival(processed));
        }
        self.apply_skip();
        if self.retry_at().is_some_and(|due| due <= now) {
            self.phase = Phase::Idle;
        }
        if self.phase == Phase::Idle && !self.ready.is_empty() && !self.is_held {
            self.phase = Phase::Storing(now);
            let arrivals = self.next_batch();
            tracing::debug!(
                "committing {}; in flight: {}",
                count(arrivals.len(), "message"),
                log::amount(self.in_flight())
            );
            out.request(ReceiverRequest::Settle { arrivals, divert: !self.has_retry_exit });
        }
        let passed = self.ready.iter().map(|arrival| &arrival.transfer);
        self.exit_stage.call_exits_if_due(passed, self.requested_window.bytes, out, now);
    }

    fn is_streaming(&self) -> bool {
        !matches!(self.phase, Phase::AwaitingResyncRequest | Phase::ReadingMarks(_))
    }

    fn awaits_partner(&self) -> bool {
        self.phase == Phase::AwaitingResyncRequest
    }

    fn in_flight(&self) -> Window {
        self.unsettled.amount()
    }

    fn set_window(&mut self, window: Window, out: &mut Output) {
        let window = if self.is_held { Window { messages: 1, bytes: 1 } } else { window };
        if window != self.requested_window {
            tracing::debug!("set this end's window to {}", log::amount(window));
            self.requested_window = window;
            out.send(Frame::Window(window));
        }
    }

    fn set_limits(&mut self, limits: TrafficLimits, _out: &mut Output) {
        self.is_held = !self.terms.has_parts && limits.min_priority().is_none();
    }

    fn blocked_since(&self) -> Option<Instant> {
        let is_blocked = self.failed_put.is_some() || self.exit_stage.is_paused() || self.is_held;
        self.unsettled.oldest_arrival().filter(|_| is_blocked)
    }

    /// The first message always stays, so the attempts to put it go on undisturbed.
    fn give_back(&mut self, kept: Window, out: &mut Output) -> bool {
        let count = self.unsettled.count_within(kept);
        if count == self.in_flight().messages {
            return true;
        }
        if !self.terms.has_parts || self.is_storing() || self.awaits_rewound {
            return false;
        }
        self.ready.truncate(count);
        self.exit_stage.truncate(count - self.ready.len());
        self.assembly.drop_under_way();
        self.awaits_rewound = true;
        out.send(Frame::Rewind(self.unsettled.truncate(count)));
        tracing::debug!("gave messages back; in flight: {}", log::amount(self.in_flight()));
        true
    }

    fn progress(&self) -> Progress {
        let transfer = self.assembly.transfer_status();
        Progress {
            transfer,
            round_trip: self.round_trip,
            has_work: transfer.is_some() || self.in_flight().messages > 0,
            resumption: self.assembly.resumption,
            is_resumed_unfinished: self.assembly.is_resumed_unfinished(),
            ..Progress::default()
        }
    }

    fn shrink(&mut self) {
        self.exit_stage.shrink();
        self.ready.shrink_to_fit();
        self.unsettled.shrink();
    }

    fn retry_at(&self) -> Option<Instant> {
        let Phase::WaitingToRetry { until, .. } = self.phase else { return None };
        Some(until)
    }

    fn delay(&self) -> Option<Delay> {
        if let Some(failed_put) = &self.failed_put {
            return Some(self.failed_put_delay(failed_put));
        }
        if self.is_held {
            return Some(Delay { pause_from: self.now, cause: DelayCause::Schedule });
        }
        let heartbeat = self.terms.heartbeat;
        match self.phase {
            Phase::ReadingMarks(since) | Phase::Storing(since) => {
                Some(Delay { pause_from: since + heartbeat, cause: DelayCause::SlowStore })
            }
            _ => self.exit_stage.delay(heartbeat),
        }
    }

    fn blocker(&self) -> Option<Blocker> {
        let Some(failed_put) = &self.failed_put else { return self.exit_stage.blocker() };
        match failed_put.why.reason {
            Reason::DiskFull => None,
            Reason::NoDeadLetterQueue => Some(Blocker::DeadLetterQueue),
            _ => Some(Blocker::Destination(failed_put.destination.clone())),
        }
    }

    fn skip(&mut self, operator: &str) -> bool {
        match &mut self.failed_put {
            // Skipping a message would not help, because the full disk would block the next one
            // too.
            Some(failed_put) if failed_put.why.reason == Reason::DiskFull => false,
            Some(failed_put) => {
                failed_put.skipped_by = Some(operator.into());
                true
            }
            None => self.exit_stage.skip_paused(operator),
        }
    }

    fn exit_stage(&self) -> &MessageExitStage {
        &self.exit_stage
    }

    fn exit_stage_mut(&mut self) -> &mut MessageExitStage {
        &mut self.exit_stage
    }
}

/// However a connection ends, the next one can continue the messages that came in parts.
impl Drop for Receiver {
    fn drop(&mut self) {
        let unfinished = std::mem::take(&mut self.assembly).into_partial_messages(self.now);
        let whole = std::mem::take(&mut self.unsettled).into_partial_messages(self.now);
        let max_bytes = self.terms.window.bytes + 2 * self.terms.max_message_size;
        self.partial_store.keep(&self.def.key(), unfinished.chain(whole), max_bytes);
    }
}

fn to_arrival(processed: Processed) -> Arrival {
    let Processed { original: mut transfer, verdict } = processed;
    let mut as_arrived = None;
    let disposal = match verdict {
        Ok(Some(changed)) => {
            let original = std::mem::replace(&mut transfer.message, changed);
            if transfer.message.content.encoding().is_some() {
                as_arrived = Some(original);
            }
            Disposal::Deliver
        }
        Ok(None) => Disposal::Deliver,
        Err(why) => Disposal::Reject(why),
    };
    Arrival { transfer, disposal, as_arrived }
}
