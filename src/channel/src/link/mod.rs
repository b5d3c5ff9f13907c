//! An authenticated connection: one end of a channel, with its timers, pauses and orderly close.

mod closing;

use crate::Blocker;
use crate::clock_skew::ClockSkew;
use crate::delay::DelayCause;
use crate::end::End;
use crate::exit_stage::Skip;
use crate::liveness::Liveness;
use crate::log;
use crate::output::{Action, Output, Tally};
use crate::partial_store::PartialStore;
use crate::progress::Progress;
use crate::receiver::Receiver;
use crate::sender::Sender;
use crate::window_pool::{MIN_WINDOW, Pool, WindowShare};
use closing::{Closing, RETURN_PERIOD};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::{ExitReply, MessageVerdicts};
use xmitq_core::message::Position;
use xmitq_core::message::text::duration;
use xmitq_core::wire::{Frame, TrafficLimits};
use xmitq_handshake::{Closed, Terms, fault, unexpected_frame, unrequested_reply};
use xmitq_manager::{ChannelEvent, Now};

/// An end that has been blocked for this long gives its memory back if other connections need it.
/// It also checks this often whether they do.
const GIVE_BACK_AFTER: Duration = Duration::from_secs(1);

/// The memory that all the links of one agent share. Clones refer to the same memory.
#[derive(Clone, Default)]
pub struct SharedMemory {
    pub window_pool: Pool,
    pub partials: PartialStore,
}

/// Something that has happened, which a driver passes to [`Link::handle`].
#[derive(Debug)]
pub enum Input {
    /// Data has arrived from the partner. The list is empty if the data was only part of a frame.
    Frames(Vec<Frame>),
    /// The queue manager has an event for this connection's session.
    Queue(ChannelEvent),
    /// The exits have replied to a call.
    Exit(ExitReply),
    /// The link is to settle the messages in flight, and then close with this reason.
    Stop(String),
    /// Time has passed.
    Tick,
}

/// What a link is doing, as the channel's status shows it. Each text gives the reason.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Resynchronising,
    Running,
    Paused(String),
    Stopping(String),
}

/// One connection of a channel, after its handshake.
///
/// A driver repeats these steps until `handle` fails:
///
/// 1. Call [`Link::observe_clock`] and [`Link::set_limits`], and then [`Link::handle`] with the
///    next input.
/// 2. Carry out [`Link::take_actions`], even if `handle` has failed.
/// 3. Wait for the next input. If none comes by [`Link::deadline`], use [`Input::Tick`].
pub struct Link {
    def: Arc<ChannelDef>,
    heartbeat: Duration,
    has_parts: bool,
    our_limits: TrafficLimits,
    their_limits: TrafficLimits,
    role: Role,
    liveness: Liveness,
    window_share: WindowShare,
    clock_skew: ClockSkew,
    out: Output,
    our_pause: Option<String>,
    their_pause: Option<String>,
    is_partner_late: bool,
    closing: Option<Closing>,
}

enum Role {
    Sender(Box<Sender>),
    Receiver(Box<Receiver>),
}

impl Role {
    fn end(&self) -> &dyn End {
        match self {
            Self::Sender(sender) => sender.as_ref(),
            Self::Receiver(receiver) => receiver.as_ref(),
        }
    }

    fn end_mut(&mut self) -> &mut dyn End {
        match self {
            Self::Sender(sender) => sender.as_mut(),
            Self::Receiver(receiver) => receiver.as_mut(),
        }
    }
}

impl Link {
    /// `user` is the channel's user, which the security exit may have changed.
    pub fn new(
        def: Arc<ChannelDef>,
        user: Option<String>,
        terms: Terms,
        memory: SharedMemory,
        now: Instant,
    ) -> Self {
        tracing::debug!(
            "agreed with {} on a window of {}, and a heartbeat every {}",
            def.partner,
            log::amount(terms.window),
            duration(terms.heartbeat)
        );
        let heartbeat = terms.heartbeat;
        let has_parts = terms.has_parts;
        let window_share = WindowShare::new(memory.window_pool, terms.window, now);
        let mut out = Output::default();
        let role = if def.sends() {
            Role::Sender(Box::new(Sender::new(def.clone(), terms, &mut out, now)))
        } else {
            Role::Receiver(Box::new(Receiver::new(def.clone(), user, terms, memory.partials, now)))
        };
        Self {
            heartbeat,
            has_parts,
            our_limits: TrafficLimits::default(),
            their_limits: TrafficLimits::default(),
            role,
            liveness: Liveness::new(heartbeat, now),
            window_share,
            clock_skew: ClockSkew::new(def.sends(), now),
            out,
            our_pause: None,
            their_pause: None,
            is_partner_late: false,
            closing: None,
            def,
        }
    }

    /// Tells the link the wall-clock time, so that the two ends can compare their clocks.
    pub fn observe_clock(&mut self, now: Now) {
        if let Some(reading) = self.clock_skew.observe(now) {
            self.out.send(Frame::Clock(reading));
        }
    }

    /// Tells the link what this end's `max_rate` and `schedule` allow now.
    pub fn set_limits(&mut self, limits: TrafficLimits) {
        if std::mem::replace(&mut self.our_limits, limits) == limits {
            return;
        }
        if self.has_parts {
            self.out.send(Frame::Limits(limits));
        }
        self.apply_limits();
    }

    /// Returns the stricter of the two ends' limits.
    pub fn limits(&self) -> TrafficLimits {
        self.our_limits.stricter(self.their_limits)
    }

    /// Returns the rate to which the driver must slow the bytes that carry messages. That is the
    /// sending end's job, unless it is too old to be told the receiving end's limit.
    pub fn pacing_rate(&self) -> Option<u64> {
        self.limits().max_rate.filter(|_| self.def.sends() || !self.has_parts)
    }

    /// Tells the link how many bytes the send exits have made of the frames up to the next ping. A
    /// driver with such exits calls this for each ping, before it passes on the pong.
    pub fn note_ping_packed(&mut self, wire_len: usize) {
        if let Role::Sender(sender) = &mut self.role {
            sender.note_ping_packed(wire_len);
        }
    }

    pub fn progress(&self) -> Progress {
        let progress = self.role.end().progress();
        // A message that is not sent in parts shows only as a frame that takes long to arrive.
        let is_arriving = self.liveness.is_within_frame && !self.def.sends() && self.is_streaming();
        Progress { has_work: progress.has_work || is_arriving, ..progress }
    }

    /// Handles one input. An error means that the connection is over, and says why.
    pub fn handle(&mut self, input: Input, now: Instant) -> Result<(), Closed> {
        let tally_before = self.out.tally;
        let result = self.dispatch(input, now).and_then(|()| self.advance(tally_before, now));
        if let Err(Closed::Ours(_)) = result
            && let Role::Receiver(receiver) = &self.role
            && receiver.has_confirmed_all_stored()
        {
            // Without this frame, the sender would drop its non-persistent messages in flight.
            tracing::debug!(
                "returning the unconfirmed messages to the sender: {}",
                log::amount(receiver.in_flight())
            );
            self.out.send(Frame::Return);
        }
        result
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.out.actions)
    }

    /// Returns how much has been confirmed since the last call.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.out.tally)
    }

    /// Returns the time by which the link needs its next input.
    pub fn deadline(&self, now: Instant) -> Instant {
        let end = self.role.end();
        let idle_deadline = match &self.role {
            Role::Sender(sender) => sender.idle_deadline(),
            Role::Receiver(_) => None,
        };
        let may_give_back = end.blocked_since().is_some() && !self.window_share.is_withdrawn();
        let timers = [
            end.retry_at(),
            idle_deadline,
            self.stop_deadline(),
            self.window_share.busy_until(),
            may_give_back.then(|| now + GIVE_BACK_AFTER),
        ];
        // These times can stay set after they have passed, and would then make the driver spin.
        let thresholds = [
            end.delay().map(|delay| delay.pause_from),
            end.exit_stage().retry_at(),
            self.stop_deadline().map(|deadline| deadline - RETURN_PERIOD),
            self.liveness.late_from(),
        ];
        let upcoming = thresholds.into_iter().flatten().filter(|&time| time > now);
        timers.into_iter().flatten().chain(upcoming).fold(self.liveness.deadline(), Instant::min)
    }

    /// Whether the resynchronisation is over, so that messages may flow.
    pub fn is_streaming(&self) -> bool {
        self.role.end().is_streaming()
    }

    pub fn blocker(&self) -> Option<Blocker> {
        self.our_pause.as_ref().and_then(|_| self.role.end().blocker())
    }

    pub fn condition(&self) -> Condition {
        let partner = &self.def.partner;
        if let Some(closing) = &self.closing {
            Condition::Stopping(closing.reason.to_string())
        } else if matches!(&self.role, Role::Receiver(receiver) if receiver.is_held()) {
            // The sender is told of a pause, but for this end it is no problem.
            Condition::Running
        } else if let Some(why) = &self.our_pause {
            Condition::Paused(why.clone())
        } else if let Some(why) = &self.their_pause {
            Condition::Paused(format!("{partner} has paused the channel: {why}"))
        } else if !self.is_streaming() {
            Condition::Resynchronising
        } else if self.is_partner_late {
            let time = duration(self.liveness.late_after());
            Condition::Paused(format!(
                "{partner} has not confirmed any message for more than {time}"
            ))
        } else {
            Condition::Running
        }
    }

    /// Returns the number of milliseconds by which the partner's clock is ahead of this host's.
    pub fn partner_ahead_millis(&self) -> i64 {
        self.clock_skew.partner_ahead_millis()
    }

    /// Gives up on the message that this end has paused on. This takes effect at the next input.
    /// Returns false if no message blocks this end.
    pub fn skip(&mut self, operator: &str) -> bool {
        self.role.end_mut().skip(operator)
    }

    /// Names a message to skip when it turns up. This is for the [`Link::culprit`] of an earlier
    /// connection.
    pub fn skip_on_sight(&mut self, skip: Option<Skip>) {
        self.role.end_mut().exit_stage_mut().skip = skip;
    }

    /// Returns the message on which an exit has closed the channel, if that is certain.
    pub fn culprit(&self) -> Option<Position> {
        self.role.end().exit_stage().culprit
    }

    fn dispatch(&mut self, input: Input, now: Instant) -> Result<(), Closed> {
        match (input, &mut self.role) {
            (Input::Frames(frames), _) => {
                self.liveness.record_received(&frames, now);
                for frame in frames {
                    self.handle_frame(frame, now)?;
                }
            }
            (Input::Queue(ChannelEvent::Sender(event)), Role::Sender(sender)) => {
                sender.handle_event(event, &mut self.out, now)?;
            }
            (Input::Queue(ChannelEvent::Receiver(event)), Role::Receiver(receiver)) => {
                receiver.handle_event(event, &mut self.out, now)?;
            }
            (Input::Exit(ExitReply::Messages(verdicts)), _) => self.handle_verdicts(verdicts, now),
            (Input::Exit(ExitReply::Retry { retry, last_call }), Role::Receiver(receiver))
                if receiver.awaits_retry_exit() =>
            {
                receiver.handle_retry_decision(retry, last_call, now);
            }
            (Input::Exit(ExitReply::Close(why)), _) => return Err(fault(why).into()),
            (Input::Stop(why), _) => self.stop_and_tell_partner(why, now),
            (Input::Tick, _) => self.liveness.check(&self.def.partner, now)?,
            // Only a driver that mixes up its sessions or its calls to the exits can get here.
            (
                Input::Queue(ChannelEvent::Sender(_) | ChannelEvent::Receiver(_))
                | Input::Exit(ExitReply::Ready | ExitReply::Security(_) | ExitReply::Retry { .. }),
                _,
            ) => return Err(unrequested_reply().into()),
        }
        Ok(())
    }

    fn handle_frame(&mut self, frame: Frame, now: Instant) -> Result<(), Closed> {
        let partner = &self.def.partner;
        match frame {
            frame if frame.needs_parts() && !self.has_parts => {
                return Err(unexpected_frame(partner, &frame).into());
            }
            Frame::Heartbeat { .. } => {}
            Frame::Limits(limits) => {
                self.their_limits = limits;
                self.apply_limits();
            }
            Frame::Clock(reading) => {
                if let Some(reply) = self.clock_skew.handle_reading(reading) {
                    self.out.send(Frame::Clock(reply));
                }
            }
            Frame::Pause(why) => {
                tracing::debug!("{partner} paused: {why}");
                self.their_pause = Some(why);
            }
            Frame::Resume => {
                tracing::debug!("{partner} resumed");
                self.their_pause = None;
            }
            Frame::Finish(why) => self.stop(format!("{partner} says: {why}"), now),
            Frame::Close(their_reason) => {
                // A link that was closing anyway already has the real reason.
                return Err(match self.closing.take() {
                    Some(closing) => Closed::Theirs(closing.reason),
                    None => Closed::by_partner(partner, their_reason),
                });
            }
            frame => self.role.end_mut().handle_frame(frame, &mut self.out, now)?,
        }
        Ok(())
    }

    fn apply_limits(&mut self) {
        let limits = self.limits();
        tracing::debug!("the limits are now {}", log::limits(limits));
        self.role.end_mut().set_limits(limits, &mut self.out);
    }

    fn handle_verdicts(&mut self, verdicts: MessageVerdicts, now: Instant) {
        if let Some(reason) = self.role.end_mut().exit_stage_mut().handle_verdicts(verdicts, now) {
            if let Role::Sender(sender) = &mut self.role {
                sender.stop_fetching();
            }
            self.closing = Some(Closing { reason, deadline: self.stop_deadline() });
        }
    }

    /// Does all the work that the last input has made possible.
    fn advance(&mut self, tally_before: Tally, now: Instant) -> Result<(), Closed> {
        if let Role::Sender(sender) = &mut self.role {
            sender.partner_ahead_millis = self.clock_skew.partner_ahead_millis();
            let paused_since = sender.partner_paused_since.unwrap_or(now);
            sender.partner_paused_since = self.their_pause.as_ref().map(|_| paused_since);
        }
        self.give_back_if_blocked(now);
        self.update_window(self.out.tally.since(tally_before), now);
        self.role.end_mut().make_progress(&mut self.out, now);
        self.announce_pause(now);
        self.update_liveness(now);
        self.close_if_settled(now)?;
        if let Role::Sender(sender) = &mut self.role {
            sender.update_idle_timer(&mut self.out, now);
        }
        Ok(())
    }

    /// Keeps a connection whose messages cannot move on from starving the connections whose
    /// messages can.
    fn give_back_if_blocked(&mut self, now: Instant) {
        let end = self.role.end_mut();
        let Some(since) = end.blocked_since() else { return };
        self.window_share.note_blocked();
        if since + GIVE_BACK_AFTER <= now
            && self.closing.is_none()
            && !self.window_share.is_withdrawn()
            && self.window_share.is_contended()
            && end.give_back(MIN_WINDOW, &mut self.out)
        {
            self.window_share.withdraw();
            end.shrink();
        }
    }

    fn update_window(&mut self, confirmed: Tally, now: Instant) {
        let end = self.role.end_mut();
        let was_busy = self.window_share.is_busy();
        let window = self.window_share.update(end.in_flight(), confirmed, now);
        end.set_window(window, &mut self.out);
        if was_busy && !self.window_share.is_busy() {
            end.shrink();
        }
    }

    fn update_liveness(&mut self, now: Instant) {
        // A partner that has announced a pause is not expected to make progress.
        let is_waiting = self.role.end().awaits_partner() && self.their_pause.is_none();
        self.liveness.set_waiting(is_waiting, now);
        self.is_partner_late = self.liveness.late_from().is_some_and(|from| from <= now);
        self.liveness.send_heartbeat_if_due(&mut self.out, now);
    }

    /// Tells the partner when this end pauses, resumes, or has a new reason for its pause.
    fn announce_pause(&mut self, now: Instant) {
        let delay = self.role.end().delay().filter(|delay| delay.pause_from <= now);
        let pause = delay.map(|delay| self.describe(delay.cause));
        if pause == self.our_pause {
            return;
        }
        if let Some(why) = &pause {
            tracing::debug!("pausing: {why}");
            self.out.send(Frame::Pause(why.clone()));
        } else {
            tracing::debug!("resuming");
            self.out.send(Frame::Resume);
        }
        self.our_pause = pause;
    }

    fn describe(&self, cause: DelayCause) -> String {
        let slow = |part: &str| {
            format!("{part} has not responded for more than {}", duration(self.heartbeat))
        };
        match cause {
            DelayCause::SlowStore => slow("the store"),
            DelayCause::SlowExit => {
                let names: Vec<_> = self.def.exits.message.iter().map(|exit| &*exit.name).collect();
                slow(&format!("message exit {}", names.join(" or ")))
            }
            DelayCause::Schedule => "its `schedule` allows no messages at this time".into(),
            DelayCause::HeldByExit(why) => why,
            DelayCause::Refused(refusal) => refusal.to_string(),
        }
    }
}
