//! The sending end, which resynchronises and then streams messages within the window.

use crate::delay::{Delay, DelayCause};
use crate::end::End;
use crate::exit_stage::{MessageExitStage, Processed};
use crate::idle::IdleTimer;
use crate::in_flight::InFlight;
use crate::output::Output;
use crate::{log, refusals};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::text::{count, size};
use xmitq_core::message::{Lane, Reason, Refusal};
use xmitq_core::wire::{CloseReason, Frame, Transfer, Window};
use xmitq_handshake::{Terms, fault, unexpected_frame, violation};
use xmitq_manager::rules::Rule;
use xmitq_manager::{Rejected, SenderEvent, SenderRequest};
use xmitq_store::Limit;

/// Fetched messages pass through `exit_stage`, `ready` and `in_flight`, unless they are rejected.
pub struct Sender {
    def: Arc<ChannelDef>,
    terms: Terms,
    /// The part of the agreed window that this agent can spare.
    our_window: Window,
    /// The part of the agreed window that the partner can spare.
    their_window: Window,
    phase: Phase,
    is_fetching: bool,
    /// The connection is closing, so no more messages are fetched.
    is_finishing: bool,
    exit_stage: MessageExitStage,
    /// These messages have passed the exits, and wait for room in the window.
    ready: VecDeque<Transfer>,
    in_flight: InFlight,
    rejects: Rejects,
    /// The first rejected `n` of each lane. Nothing later in the lane may be sent until the
    /// rejected messages are removed, which is delivery rule 2.
    barrier: [u64; Lane::COUNT],
    /// The operator who has asked to skip the first of the stuck rejects.
    skipped_by: Option<String>,
    idle_timer: IdleTimer,
    /// The number of milliseconds by which the partner's clock is ahead of this host's.
    pub partner_ahead_millis: i64,
}

#[derive(PartialEq)]
enum Phase {
    /// The queue manager is opening the transmission queue.
    Opening,
    AwaitingMarks,
    /// The queue manager is removing the messages that the partner's marks cover.
    ApplyingMarks,
    Streaming,
}

/// The state of the fetched messages that will not be sent.
enum Rejects {
    None,
    /// They are being moved to the dead-letter queue. `failure` is from the previous attempt.
    Moving {
        since: Instant,
        failure: Option<Refusal>,
    },
    /// The move has failed, and will be tried again.
    Stuck {
        rest: Vec<Rejected>,
        failure: Refusal,
        since: Instant,
    },
}

impl Sender {
    pub fn new(def: Arc<ChannelDef>, terms: Terms, out: &mut Output) -> Self {
        out.request(SenderRequest::Open(def.clone()));
        Self {
            our_window: terms.window,
            their_window: terms.window,
            phase: Phase::Opening,
            is_fetching: false,
            is_finishing: false,
            exit_stage: MessageExitStage::new(&def),
            ready: VecDeque::new(),
            in_flight: InFlight::default(),
            rejects: Rejects::None,
            barrier: [u64::MAX; Lane::COUNT],
            skipped_by: None,
            idle_timer: IdleTimer::new(terms.idle_disconnect),
            partner_ahead_millis: 0,
            def,
            terms,
        }
    }

    pub fn handle_event(
        &mut self,
        event: SenderEvent,
        out: &mut Output,
        now: Instant,
    ) -> Result<(), CloseReason> {
        let partner = &self.def.partner;
        match event {
            SenderEvent::Opened(request) => {
                tracing::debug!(
                    "asking {partner} for its marks for {}",
                    log::resync_request(&request)
                );
                self.phase = Phase::AwaitingMarks;
                out.send(Frame::Resync(request));
            }
            SenderEvent::Resynchronised { removed } => {
                tracing::debug!("resynchronised with {partner}");
                self.phase = Phase::Streaming;
                if removed > 0 {
                    let removed = count(removed, "message");
                    tracing::info!(
                        "{partner} had already received {removed}, but the confirmation was lost; \
                         nothing is sent twice"
                    );
                }
            }
            SenderEvent::Fetched(transfers) => {
                self.is_fetching = false;
                for transfer in transfers {
                    self.exit_stage.push(transfer);
                }
            }
            SenderEvent::DeadLettered { done, rest, failure } => {
                log::warn_undelivered(&done);
                if !done.is_empty() {
                    // The message that the operator meant to skip has left the queue.
                    self.skipped_by = None;
                }
                self.set_barrier(&rest);
                self.rejects = match failure {
                    Some(failure) => Rejects::Stuck { rest, failure, since: now },
                    None => Rejects::None,
                };
            }
            SenderEvent::Depth(depth) => self.idle_timer.handle_depth(depth, self.is_idle())?,
            SenderEvent::Refused(refusal) => return Err(refusals::close_reason(refusal, fault)),
        }
        Ok(())
    }

    fn handle_confirm(
        &mut self,
        lanes: Vec<(Lane, u64)>,
        out: &mut Output,
    ) -> Result<(), CloseReason> {
        let partner = &self.def.partner;
        let before = out.tally;
        let is_valid = !lanes.is_empty()
            && lanes.iter().all(|&(lane, n)| self.in_flight.confirm(lane, n, &mut out.tally));
        if !is_valid {
            return Err(violation(
                partner,
                "it confirmed a message that was not awaiting confirmation",
            ));
        }
        tracing::debug!(
            "{partner} confirmed {}, up to {}; in flight: {}",
            count(out.tally.since(before).messages, "message"),
            log::positions(&lanes),
            log::amount(self.in_flight.amount())
        );
        out.request(SenderRequest::Confirmed(lanes));
        Ok(())
    }

    /// Fetches nothing more, but still sends the messages that have passed the exits.
    pub fn stop_fetching(&mut self) {
        self.is_finishing = true;
        self.exit_stage.close();
    }

    /// Sends nothing more, not even the messages that have passed the exits.
    pub fn stop_sending(&mut self) {
        self.stop_fetching();
        self.ready.clear();
        while self.exit_stage.pop().is_some() {}
    }

    /// Whether closing now would leave nothing half done.
    pub fn is_settled(&self) -> bool {
        match self.rejects {
            Rejects::None => self.in_flight.is_empty() && !self.has_unsent(),
            Rejects::Stuck { .. } => self.in_flight.is_empty(),
            Rejects::Moving { .. } => false,
        }
    }

    fn has_unsent(&self) -> bool {
        !self.ready.is_empty() || self.exit_stage.has_backlog()
    }

    fn has_rejects(&self) -> bool {
        !matches!(self.rejects, Rejects::None)
    }

    fn is_idle(&self) -> bool {
        self.is_streaming()
            && self.exit_stage.is_empty()
            && !self.has_rejects()
            && self.is_settled()
    }

    pub fn idle_deadline(&self) -> Option<Instant> {
        self.idle_timer.deadline()
    }

    pub fn update_idle_timer(&mut self, out: &mut Output, now: Instant) {
        if self.idle_timer.update(self.is_idle(), now) {
            let queue = self.def.transmission_queue().expect("a sending channel names its queue");
            out.request(SenderRequest::Depth(queue.clone()));
        }
    }

    fn window(&self) -> Window {
        self.our_window.min(self.their_window)
    }

    fn has_room(&self) -> bool {
        self.window().admits(self.in_flight.amount())
    }

    fn fetch_if_due(&mut self, out: &mut Output) {
        if !self.is_streaming() || self.is_fetching || self.is_finishing {
            return;
        }
        // Reading any further ahead would put messages in front of a later, more urgent one.
        if self.has_unsent() || self.has_rejects() || !self.has_room() {
            return;
        }
        self.is_fetching = true;
        let window = self.window();
        let messages = self.def.batch_size.min(window.messages - self.in_flight.amount().messages);
        // A fetch takes a quarter of the window, so that reading, sending and syncing overlap.
        let bytes = window.bytes.div_ceil(4);
        out.request(SenderRequest::Fetch(Limit { messages, bytes }));
    }

    /// Takes the messages that the exits have finished with. Each becomes ready or is rejected.
    fn collect_processed(&mut self, out: &mut Output, now: Instant) {
        let mut rejected = Vec::new();
        while let Some(Processed { original: mut transfer, verdict }) = self.exit_stage.pop() {
            let checked = verdict.map_err(|why| *why).and_then(|changed| {
                let outgoing = changed.as_deref().unwrap_or(&transfer.message);
                self.check_size(outgoing.content.body().len())?;
                Ok(changed)
            });
            match checked {
                Ok(changed) => {
                    if let Some(changed) = changed {
                        transfer.message = *changed;
                    }
                    self.ready.push_back(transfer);
                }
                Err(why) => rejected.push(Rejected { transfer, why }),
            }
        }
        if !rejected.is_empty() {
            self.move_rejects(rejected, None, out, now);
        }
    }

    fn check_size(&self, len: usize) -> Result<(), Refusal> {
        if len <= self.terms.max_message_size {
            return Ok(());
        }
        Err(Reason::TooBig.because(format!(
            "the message body is {len} bytes, but channel {} accepts at most {}; raise \
             `max_message_size` at both ends of the channel",
            self.def.name,
            size(self.terms.max_message_size)
        )))
    }

    fn move_rejects(
        &mut self,
        rejected: Vec<Rejected>,
        last_failure: Option<Refusal>,
        out: &mut Output,
        now: Instant,
    ) {
        self.set_barrier(&rejected);
        self.rejects = Rejects::Moving { since: now, failure: last_failure };
        out.request(SenderRequest::DeadLetter(rejected));
    }

    /// Tries again to move stuck rejects, if the retry is due or an operator has skipped the first.
    fn retry_rejects(&mut self, out: &mut Output, now: Instant) {
        let is_due = self.retry_at().is_some_and(|due| due <= now) || self.skipped_by.is_some();
        if is_due && let Rejects::Stuck { rest, failure, .. } = &mut self.rejects {
            let mut rest = std::mem::take(rest);
            let failure = failure.clone();
            if let Some(operator) = self.skipped_by.take()
                && let Some(first) = rest.first_mut()
            {
                first.why = refusals::skipped_refusal(&operator, &first.why);
            }
            self.move_rejects(rest, Some(failure), out, now);
        }
    }

    fn set_barrier(&mut self, rejected: &[Rejected]) {
        self.barrier = [u64::MAX; Lane::COUNT];
        if Rule::PassOverNothing.is_broken() {
            return;
        }
        // The order is reversed so that the first reject of each lane is written last.
        for Rejected { transfer, .. } in rejected.iter().rev() {
            self.barrier[transfer.lane().index()] = transfer.position.n;
        }
    }

    fn send_ready(&mut self, out: &mut Output) {
        let mut frames = Vec::new();
        let mut last_sent = BTreeMap::new();
        while self.has_room() {
            let is_before_barrier =
                |next: &mut Transfer| next.position.n < self.barrier[next.lane().index()];
            let Some(mut transfer) = self.ready.pop_front_if(is_before_barrier) else { break };
            transfer.message.envelope.shift_times(self.partner_ahead_millis);
            self.in_flight.add(&transfer);
            last_sent.insert(transfer.lane(), transfer.position.n);
            frames.push(Frame::Message(Box::new(transfer)));
        }
        if frames.is_empty() {
            return;
        }
        let lanes: Vec<_> = last_sent.into_iter().collect();
        tracing::debug!(
            "sending {}, up to {}; in flight: {}",
            count(frames.len(), "message"),
            log::positions(&lanes),
            log::amount(self.in_flight.amount())
        );
        // The queue manager must know that the messages are in doubt before they leave.
        out.request(SenderRequest::Sent(lanes));
        for frame in frames {
            out.send(frame);
        }
    }
}

impl End for Sender {
    fn handle_frame(
        &mut self,
        frame: Frame,
        out: &mut Output,
        _now: Instant,
    ) -> Result<(), CloseReason> {
        let partner = &self.def.partner;
        match frame {
            Frame::Marks(marks) if self.phase == Phase::AwaitingMarks => {
                tracing::debug!("{partner} reported the marks of {}", log::marks(&marks));
                self.phase = Phase::ApplyingMarks;
                out.request(SenderRequest::Resynchronise(marks));
            }
            Frame::Confirm(lanes) if self.is_streaming() => self.handle_confirm(lanes, out)?,
            Frame::Window(window) => {
                if window.messages == 0 || window.bytes == 0 {
                    return Err(violation(partner, "it set a window size of zero"));
                }
                tracing::debug!("{partner} set its window to {}", log::amount(window));
                self.their_window = window;
            }
            Frame::Return => {
                tracing::debug!(
                    "{partner} returned the unconfirmed messages: {}",
                    log::amount(self.in_flight.amount())
                );
                self.stop_sending();
                // The partner has stored none of these messages, so they are no longer in doubt.
                out.request(SenderRequest::Sent(self.in_flight.positions_before_non_persistent()));
            }
            frame => return Err(unexpected_frame(partner, &frame)),
        }
        Ok(())
    }

    fn make_progress(&mut self, out: &mut Output, now: Instant) {
        self.retry_rejects(out, now);
        if !self.has_rejects() {
            self.collect_processed(out, now);
        }
        self.send_ready(out);
        self.exit_stage.call_exits_if_due(self.ready.iter(), self.our_window.bytes, out, now);
        self.fetch_if_due(out);
    }

    fn is_streaming(&self) -> bool {
        self.phase == Phase::Streaming
    }

    fn awaits_partner(&self) -> bool {
        self.phase == Phase::AwaitingMarks || !self.in_flight.is_empty()
    }

    fn in_flight(&self) -> Window {
        self.in_flight.amount()
    }

    fn set_window(&mut self, window: Window, _out: &mut Output) {
        if window != self.our_window {
            tracing::debug!("set this end's window to {}", log::amount(window));
            self.our_window = window;
        }
    }

    fn shrink(&mut self) {
        self.exit_stage.shrink();
        self.ready.shrink_to_fit();
        self.in_flight.shrink();
    }

    fn retry_at(&self) -> Option<Instant> {
        let Rejects::Stuck { since, .. } = self.rejects else { return None };
        Some(since + self.def.put_retry_interval)
    }

    fn delay(&self) -> Option<Delay> {
        match &self.rejects {
            Rejects::Stuck { failure, since, .. }
            | Rejects::Moving { failure: Some(failure), since } => {
                Some(Delay { pause_from: *since, cause: DelayCause::Refused(failure.clone()) })
            }
            Rejects::Moving { failure: None, since } => {
                let pause_from = *since + self.terms.heartbeat;
                Some(Delay { pause_from, cause: DelayCause::SlowStore })
            }
            Rejects::None => self.exit_stage.delay(self.terms.heartbeat),
        }
    }

    fn skip(&mut self, operator: &str) -> bool {
        if matches!(self.delay(), Some(Delay { cause: DelayCause::Refused(_), .. })) {
            self.skipped_by = Some(operator.into());
        }
        self.skipped_by.is_some() || self.exit_stage.skip_paused(operator)
    }

    fn exit_stage(&self) -> &MessageExitStage {
        &self.exit_stage
    }

    fn exit_stage_mut(&mut self) -> &mut MessageExitStage {
        &mut self.exit_stage
    }
}
