//! The sending end, which resynchronises and then streams messages within the window.

mod flow_control;
mod idle;
mod in_flight;
mod outbox;
mod rejects;

pub use flow_control::max_in_transit;

use crate::Blocker;
use crate::delay::Delay;
use crate::end::End;
use crate::exit_stage::{MessageExitStage, Processed};
use crate::output::Output;
use crate::progress::Progress;
use crate::{log, refusals};
use flow_control::FlowControl;
use idle::IdleTimer;
use in_flight::InFlight;
use outbox::Outbox;
use rejects::Rejects;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::text::{count, size};
use xmitq_core::message::{Lane, Priority, Reason, Refusal};
use xmitq_core::wire::{CloseReason, Frame, TrafficLimits, Window};
use xmitq_handshake::{Terms, fault, unexpected_frame, violation};
use xmitq_manager::{Rejected, SenderEvent, SenderRequest};
use xmitq_store::Limit;

/// Without flow control, a sender with `max_rate` has at most this many seconds' worth in flight. A
/// pause or a stop could otherwise wait for minutes behind what counts as sent.
const SECONDS_IN_FLIGHT_AT_MAX_RATE: u64 = 2;

/// Fetched messages pass through `exit_stage`, `outbox` and `in_flight`, unless they are rejected.
pub struct Sender {
    def: Arc<ChannelDef>,
    terms: Terms,
    /// The part of the agreed window that this agent can spare.
    our_window: Window,
    /// The part of the agreed window that the partner can spare.
    their_window: Window,
    /// The stricter of the two ends' limits.
    limits: TrafficLimits,
    phase: Phase,
    /// The lowest priority that the fetch under way asks for, if there is such a fetch.
    fetching_from: Option<Priority>,
    /// How many requests to release messages have no reply yet. Whatever is fetched meanwhile has
    /// been released too.
    pending_releases: usize,
    /// The connection is closing, so no more messages are fetched.
    is_finishing: bool,
    exit_stage: MessageExitStage,
    outbox: Outbox,
    /// This is `None` with a partner that takes no parts, since such a partner answers no pings.
    flow_control: Option<FlowControl>,
    in_flight: InFlight,
    stored_bytes_sent: u64,
    rejects: Rejects,
    idle_timer: IdleTimer,
    /// The number of milliseconds by which the partner's clock is ahead of this host's.
    pub partner_ahead_millis: i64,
    /// When the partner's pause began, while it lasts.
    pub partner_paused_since: Option<Instant>,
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

impl Sender {
    pub fn new(def: Arc<ChannelDef>, terms: Terms, out: &mut Output, now: Instant) -> Self {
        out.request(SenderRequest::Open(def.clone()));
        Self {
            our_window: terms.window,
            their_window: terms.window,
            limits: TrafficLimits::default(),
            phase: Phase::Opening,
            fetching_from: None,
            pending_releases: 0,
            is_finishing: false,
            exit_stage: MessageExitStage::new(&def),
            outbox: Outbox::default(),
            flow_control: terms
                .has_parts
                .then(|| FlowControl::new(max_in_transit(terms.window), now)),
            in_flight: InFlight::default(),
            stored_bytes_sent: 0,
            rejects: Rejects::new(def.put_retry_interval),
            idle_timer: IdleTimer::new(terms.idle_disconnect),
            partner_ahead_millis: 0,
            partner_paused_since: None,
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
                if !self.outbox.partials.is_empty() {
                    let kept = self.outbox.partials.iter().map(|kept| (kept.lane, kept.position));
                    out.request(SenderRequest::FindMissing(kept.collect()));
                }
            }
            SenderEvent::Missing(gone) if gone.is_empty() => {}
            SenderEvent::Missing(gone) => {
                self.outbox.partials.retain(|kept| !gone.contains(&(kept.lane, kept.position.n)));
                out.send(Frame::Forget(gone));
            }
            SenderEvent::Fetched(_) if self.pending_releases > 0 => {}
            SenderEvent::Fetched(transfers) => {
                self.fetching_from = None;
                for transfer in transfers {
                    self.exit_stage.push(transfer);
                }
                self.exit_stage.sort_by_urgency();
            }
            SenderEvent::Released => {
                self.pending_releases -= 1;
                // Any rejects that were stuck have been released too, and will be fetched again.
                self.rejects = Rejects::new(self.def.put_retry_interval);
            }
            SenderEvent::DeadLettered { done, rest, failure } => {
                self.rejects.handle_moved(&done, rest, failure, now);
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

    /// The partner has dropped the messages in flight after `last_kept`, and those under way.
    fn handle_rewind(&mut self, last_kept: &[(Lane, u64)], out: &mut Output) {
        self.in_flight.truncate(last_kept);
        tracing::debug!(
            "{} gave messages back; in flight: {}",
            self.def.partner,
            log::amount(self.in_flight.amount())
        );
        self.outbox.clear();
        self.release_unsent(out);
        out.send(Frame::Rewound);
    }

    /// Lets go of the fetched messages that have not begun to cross. Until they are fetched again,
    /// they take no memory, and can expire or be moved like any other waiting message.
    fn release_unsent(&mut self, out: &mut Output) {
        self.outbox.clear_waiting();
        self.exit_stage.truncate(0);
        self.fetching_from = None;
        self.pending_releases += 1;
        let mut last_held = [0; Lane::COUNT];
        for (lane, n) in self.in_flight.last_positions().chain(self.outbox.positions_under_way()) {
            last_held[lane.index()] = n;
        }
        out.request(SenderRequest::Release(Box::new(last_held)));
    }

    /// Fetches nothing more, but still sends the messages that have passed the exits.
    pub fn stop_fetching(&mut self) {
        self.is_finishing = true;
        self.exit_stage.close();
    }

    /// Sends nothing more, not even the rest of a message that is under way.
    pub fn stop_sending(&mut self) {
        self.stop_fetching();
        self.outbox.clear();
        while self.exit_stage.pop().is_some() {}
    }

    /// Whether closing now would leave nothing half done.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty()
            && (self.rejects.are_stuck() || (self.rejects.is_empty() && !self.has_unsent()))
    }

    /// Returns the priority of the most urgent message that is fetched and waits to be sent.
    fn top_unsent_priority(&self) -> Option<Priority> {
        self.outbox.top_priority().max(self.exit_stage.top_backlog_priority())
    }

    /// Whether a fetched message waits for anything but the schedule.
    fn has_unsent(&self) -> bool {
        self.top_unsent_priority().is_some_and(|priority| self.is_allowed(priority))
    }

    fn is_allowed(&self, priority: Priority) -> bool {
        self.limits.min_priority().is_some_and(|min| priority >= min)
    }

    fn is_idle(&self) -> bool {
        self.is_streaming()
            && self.exit_stage.is_empty()
            && self.rejects.is_empty()
            && self.is_settled()
    }

    pub fn note_ping_packed(&mut self, wire_len: usize) {
        if let Some(flow_control) = &mut self.flow_control {
            flow_control.note_packed(wire_len);
        }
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
        let mut window = self.our_window.min(self.their_window);
        if let Some(rate) = self.limits.max_rate.filter(|_| self.flow_control.is_none()) {
            let bytes = rate.saturating_mul(SECONDS_IN_FLIGHT_AT_MAX_RATE);
            window.bytes = window.bytes.min(bytes.try_into().unwrap_or(usize::MAX));
        }
        window
    }

    fn has_room(&self) -> bool {
        self.window().admits(self.in_flight.amount())
    }

    /// Asks the queue manager for more messages. If some fetched messages are still unsent, it asks
    /// only for messages of a higher priority, since nothing else could be sent before them.
    fn fetch_if_due(&mut self, out: &mut Output) {
        if !self.is_streaming() || self.is_finishing || !self.rejects.is_empty() || !self.has_room()
        {
            return;
        }
        let would_overtake = match self.top_unsent_priority() {
            Some(unsent) => unsent.next_higher(),
            None => Some(Priority::LOWEST),
        };
        let Some((would_overtake, allowed)) = would_overtake.zip(self.limits.min_priority()) else {
            return;
        };
        let min_priority = would_overtake.max(allowed);
        if self.fetching_from.replace(min_priority) == Some(min_priority) {
            return;
        }
        let window = self.window();
        let messages = self.def.batch_size.min(window.messages - self.in_flight.amount().messages);
        // A fetch takes a quarter of the window, so that reading, sending and syncing overlap. On a
        // slow network it takes less, because a fetched message can no longer expire or be moved.
        let read_ahead = self.flow_control.as_ref().map_or(usize::MAX, FlowControl::read_ahead);
        let bytes = window.bytes.div_ceil(4).min(read_ahead);
        out.request(SenderRequest::Fetch { limit: Limit { messages, bytes }, min_priority });
    }

    /// Calls the exits, unless their earlier results still take up the window. Less urgent results
    /// do not count, or a large message would hold up an urgent one.
    fn call_exits_if_due(&mut self, out: &mut Output, now: Instant) {
        let next = self.exit_stage.top_backlog_priority().unwrap_or(Priority::LOWEST);
        let passed = self.outbox.waiting_from(next);
        self.exit_stage.call_exits_if_due(passed, self.our_window.bytes, out, now);
    }

    /// Takes the messages that the exits have finished with. Each is rejected, or joins the outbox.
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
                    let stored_len = transfer.message.content.encoded().len();
                    if let Some(changed) = changed {
                        transfer.message = changed;
                    }
                    self.outbox.push(transfer, stored_len);
                }
                Err(why) => rejected.push(Rejected { transfer, why }),
            }
        }
        if !rejected.is_empty() {
            self.rejects.begin_move(rejected, out, now);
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

    /// Sends parts and messages, the most urgent first, while the window and the network have room.
    fn send_ready(&mut self, out: &mut Output, now: Instant) {
        let mut frames = Vec::new();
        let mut last_sent = BTreeMap::new();
        let messages_before = self.in_flight.amount().messages;
        if let Some(flow_control) = &mut self.flow_control {
            flow_control.is_fragile = self.outbox.is_continuing();
            frames.extend(flow_control.before_sending(now));
        }
        while self.has_room()
            && self.flow_control.as_ref().is_none_or(|flow| flow.has_room(now))
            && let Some(priority) = self.outbox.next_priority(|next| self.rejects.lets_pass(next))
            && self.is_allowed(priority)
        {
            let part_size = self.flow_control.as_ref().map_or(usize::MAX, FlowControl::part_size);
            let piece = self.outbox.next_piece(priority, part_size, self.partner_ahead_millis);
            self.stored_bytes_sent += piece.stored_len;
            if let Some(message) = piece.completes {
                last_sent.insert(message.lane, message.n);
                self.in_flight.add(message);
            }
            frames.push(piece.frame);
            frames.extend(
                self.flow_control.as_mut().and_then(|flow| flow.record_sent(piece.len, now)),
            );
        }
        if !last_sent.is_empty() {
            let lanes: Vec<_> = last_sent.into_iter().collect();
            tracing::debug!(
                "sending {}, up to {}; in flight: {}",
                count(self.in_flight.amount().messages - messages_before, "message"),
                log::positions(&lanes),
                log::amount(self.in_flight.amount())
            );
            // The queue manager must know that the messages are in doubt before their last bytes
            // leave.
            out.request(SenderRequest::Sent(lanes));
        }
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
        now: Instant,
    ) -> Result<(), CloseReason> {
        let partner = &self.def.partner;
        match frame {
            Frame::Marks(marks) if self.phase == Phase::AwaitingMarks => {
                tracing::debug!("{partner} reported the marks of {}", log::marks(&marks));
                self.phase = Phase::ApplyingMarks;
                out.request(SenderRequest::Resynchronise(marks));
            }
            Frame::Partials(partials) if self.phase == Phase::AwaitingMarks => {
                self.outbox.partials = partials;
            }
            Frame::Pong => {
                if !self.flow_control.as_mut().is_some_and(|flow| flow.handle_pong(now)) {
                    return Err(violation(partner, "it answered a ping that was not sent"));
                }
            }
            Frame::Rewind(last_kept) if self.is_streaming() => self.handle_rewind(&last_kept, out),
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
        if self.pending_releases > 0 {
            return self.send_ready(out, now);
        }
        self.rejects.retry_if_due(out, now);
        if self.rejects.is_empty() {
            self.collect_processed(out, now);
        }
        self.send_ready(out, now);
        self.call_exits_if_due(out, now);
        self.fetch_if_due(out);
    }

    fn is_streaming(&self) -> bool {
        self.phase == Phase::Streaming
    }

    fn awaits_partner(&self) -> bool {
        self.phase == Phase::AwaitingMarks
            || !self.in_flight.is_empty()
            || self.flow_control.as_ref().is_some_and(FlowControl::awaits_pong)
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

    fn set_limits(&mut self, limits: TrafficLimits, out: &mut Output) {
        let old = std::mem::replace(&mut self.limits, limits);
        if let Some(flow_control) = &mut self.flow_control
            && limits.max_rate != old.max_rate
        {
            flow_control.set_max_rate(limits.max_rate);
        }
        let now_holds_more = old.min_priority().is_some_and(|lowest| !self.is_allowed(lowest));
        if now_holds_more && self.is_streaming() {
            self.release_unsent(out);
        }
    }

    fn blocked_since(&self) -> Option<Instant> {
        self.partner_paused_since
    }

    /// The messages in flight take no memory here, so only the unsent ones need to go. A message
    /// that is under way stays, so that it need not start again.
    fn give_back(&mut self, _kept: Window, out: &mut Output) -> bool {
        if self.is_streaming() {
            self.release_unsent(out);
        }
        true
    }

    fn progress(&self) -> Progress {
        // Without flow control, sent bytes may wait in buffers for minutes, so only a confirmation
        // shows that they have crossed.
        let (stored_bytes_sent, stored_bytes_ahead) = if self.flow_control.is_some() {
            (self.stored_bytes_sent, self.in_flight.stored_bytes + self.outbox.stored_bytes_sent())
        } else {
            (self.in_flight.stored_bytes_confirmed, 0)
        };
        Progress {
            transfer: self.outbox.transfer_status(),
            round_trip: self.flow_control.as_ref().and_then(FlowControl::round_trip),
            has_work: !self.in_flight.is_empty() || self.has_unsent(),
            resumption: self.outbox.resumption,
            is_resumed_unfinished: self.outbox.is_resumed_unfinished()
                || self
                    .outbox
                    .resumption
                    .is_some_and(|how| self.in_flight.contains(how.position().n)),
            stored_bytes_sent,
            stored_bytes_ahead,
        }
    }

    fn shrink(&mut self) {
        self.exit_stage.shrink();
        self.outbox.shrink();
        self.in_flight.shrink();
    }

    fn retry_at(&self) -> Option<Instant> {
        self.rejects.retry_at().filter(|_| self.pending_releases == 0)
    }

    fn delay(&self) -> Option<Delay> {
        let slow_after = self.terms.heartbeat;
        self.rejects.delay(slow_after).or_else(|| self.exit_stage.delay(slow_after))
    }

    fn blocker(&self) -> Option<Blocker> {
        self.rejects.is_stuck().then_some(Blocker::DeadLetterQueue).or(self.exit_stage.blocker())
    }

    fn skip(&mut self, operator: &str) -> bool {
        self.rejects.skip(operator) || self.exit_stage.skip_paused(operator)
    }

    fn exit_stage(&self) -> &MessageExitStage {
        &self.exit_stage
    }

    fn exit_stage_mut(&mut self) -> &mut MessageExitStage {
        &mut self.exit_stage
    }
}
