//! An authenticated connection: one end, its timers, its pauses and its orderly close.
//!
//! After each [`Link::handle`], carry out [`Link::take_actions`], even if it failed,
//! and come back by [`Link::deadline`].

use super::pulse::Pulse;
use super::receiver::Receiver;
use super::sender::Sender;
use super::share::Share;
use super::skew::Skew;
use super::*;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::ChannelDef;
use xmitq_core::exit_call::ExitReply;
use xmitq_core::message::Position;
use xmitq_core::message::text::duration;
use xmitq_manager::{ChannelEvent, Now, SenderRequest};

/// How long a stop waits for what is in flight. The next connection settles the rest.
const SETTLING: Duration = Duration::from_secs(5);
/// The last part of that, in which the receiving end only finishes its commit.
const RETURNING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Input {
    /// Empty if only a part of a frame has come.
    Frames(Vec<Frame>),
    Queue(ChannelEvent),
    Exit(ExitReply),
    /// Settle, then close with this reason.
    Stop(String),
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Resynchronising,
    Running,
    Paused(String),
    Stopping(String),
}

pub struct Link {
    def: Arc<ChannelDef>,
    heartbeat: Duration,
    end: End,
    pulse: Pulse,
    share: Share,
    skew: Skew,
    out: Output,
    our_pause: Option<String>,
    their_pause: Option<String>,
    is_partner_late: bool,
    closing: Option<Closing>,
    idle_disconnect: Option<Duration>,
    /// Only at the sending end, which alone knows that nothing is on the way.
    idle: Idle,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Idle {
    #[default]
    No,
    Since(Instant),
    /// The time is up, but a slow store may still owe it messages, and has been asked for the depth.
    Asking,
}

enum End {
    Sender(Box<Sender>),
    Receiver(Box<Receiver>),
}

struct Closing {
    ending: CloseReason,
    /// None while an exit has closed the channel, and those before its message go on.
    by: Option<Instant>,
}

/// The same call on whichever end this is.
macro_rules! either {
    ($link:expr, $end:ident => $call:expr) => {
        match $link {
            End::Sender($end) => $call,
            End::Receiver($end) => $call,
        }
    };
}

impl Link {
    /// `user` is the channel's, now that the security exit has had its say.
    pub fn new(
        def: Arc<ChannelDef>,
        user: Option<String>,
        terms: Terms,
        pool: Pool,
        now: Instant,
    ) -> Self {
        let share = Share::new(pool, terms.window, now);
        let (Terms { heartbeat, idle_disconnect, .. }, mut out) =
            (terms.clone(), Output::default());
        let end = match def.sends() {
            true => End::Sender(Box::new(Sender::new(def.clone(), terms, &mut out))),
            false => End::Receiver(Box::new(Receiver::new(def.clone(), user, terms))),
        };
        let (pulse, (our_pause, their_pause, closing, idle)) =
            (Pulse::new(heartbeat, now), Default::default());
        Self {
            skew: Skew::new(def.sends(), now),
            def,
            heartbeat,
            end,
            pulse,
            share,
            out,
            our_pause,
            their_pause,
            is_partner_late: false,
            closing,
            idle_disconnect,
            idle,
        }
    }

    /// Gives up on the message that this end has paused on, at the next input. False if there is none.
    pub fn skip(&mut self, by: &str) -> bool {
        either!(&mut self.end, end => end.skip(by))
    }

    /// For the culprit of an earlier connection.
    pub fn skip_on_sight(&mut self, skip: Option<Skip>) {
        either!(&mut self.end, end => end.screen.skip = skip)
    }

    /// The message on which an exit has closed the channel, if that is certain.
    pub fn culprit(&self) -> Option<Position> {
        either!(&self.end, end => end.screen.culprit)
    }

    /// Call it before each [`Link::handle`], so that the two ends can compare their wall clocks.
    pub fn observe_clock(&mut self, now: Now) {
        if let Some(reading) = self.skew.observe(now) {
            self.out.send(Frame::Clock(reading));
        }
    }

    /// By how many milliseconds the partner's clock is ahead of this host's.
    pub fn partner_ahead(&self) -> i64 {
        self.skew.partner_ahead()
    }

    pub fn handle(&mut self, input: Input, now: Instant) -> Result<(), Closed> {
        let handled = self.advance(input, now);
        if let (Err(Closed::Ours(_)), End::Receiver(receiver)) = (&handled, &self.end)
            && receiver.has_confirmed_all_stored()
        {
            self.out.send(Frame::Return);
        }
        handled
    }

    fn advance(&mut self, input: Input, now: Instant) -> Result<(), Closed> {
        let before = self.out.tally;
        match input {
            Input::Frames(frames) => {
                self.pulse.hear(&frames, now);
                frames.into_iter().try_for_each(|frame| self.frame(frame, now))?;
            }
            Input::Queue(event) => self.queue_event(event, now)?,
            Input::Exit(reply) => self.exit_reply(reply, now)?,
            Input::Stop(why) => self.stop(why, true, now),
            Input::Tick => self.pulse.check(&self.def.partner, now)?,
        }
        self.share_window(before, now);
        if let End::Sender(sender) = &mut self.end {
            sender.partner_ahead = self.skew.partner_ahead();
        }
        either!(&mut self.end, end => end.pump(&mut self.out, now));
        self.announce_pause(now);
        let owed = either!(&self.end, end => end.awaits_partner());
        self.pulse.expect(owed && self.their_pause.is_none(), now);
        self.is_partner_late = self.pulse.late_from().is_some_and(|from| from <= now);
        self.pulse.beat(&mut self.out, now);
        self.close_if_settled(now)?;
        self.watch_idle(now);
        Ok(())
    }

    fn share_window(&mut self, before: Tally, now: Instant) {
        let Tally { messages, bytes } = self.out.tally;
        let moved = Tally { messages: messages - before.messages, bytes: bytes - before.bytes };
        let was_busy = self.share.timer().is_some();
        let window = self.share.window(either!(&self.end, end => end.in_flight()), moved, now);
        either!(&mut self.end, end => end.keep_within(window, &mut self.out));
        if was_busy && self.share.timer().is_none() {
            either!(&mut self.end, end => end.shrink());
        }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.out.actions)
    }

    /// What has moved since the last call.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.out.tally)
    }

    pub fn deadline(&self, now: Instant) -> Instant {
        let delay = either!(&self.end, end => end.delay())
            .map(|delay| delay.from)
            .filter(|&from| from > now);
        let screen = either!(&self.end, end => end.screen.timer()).filter(|&due| due > now);
        let closing = self.stop_by();
        let returning = closing.map(|by| by - RETURNING).filter(|&from| from > now);
        let timers = [
            either!(&self.end, end => end.timer()),
            delay,
            screen,
            closing,
            returning,
            self.idle_by(),
            self.share.timer(),
            self.pulse.late_from().filter(|&from| from > now),
        ];
        timers.into_iter().flatten().fold(self.pulse.deadline(), Instant::min)
    }

    pub fn is_streaming(&self) -> bool {
        either!(&self.end, end => end.is_streaming())
    }

    pub fn condition(&self) -> Condition {
        match (&self.closing, &self.our_pause, &self.their_pause) {
            (Some(closing), ..) => Condition::Stopping(closing.ending.to_string()),
            (_, Some(why), _) => Condition::Paused(why.clone()),
            (_, _, Some(why)) => {
                Condition::Paused(format!("{} has paused: {why}", self.def.partner))
            }
            _ if self.is_streaming() && self.is_partner_late => Condition::Paused(format!(
                "{} has confirmed nothing for over {}",
                self.def.partner,
                duration(self.pulse.lateness())
            )),
            _ if self.is_streaming() => Condition::Running,
            _ => Condition::Resynchronising,
        }
    }

    fn frame(&mut self, frame: Frame, now: Instant) -> Result<(), Closed> {
        match (frame, &mut self.end) {
            (Frame::Heartbeat { .. }, _) => {}
            (Frame::Clock(reading), _) => {
                if let Some(answer) = self.skew.hear(reading) {
                    self.out.send(Frame::Clock(answer));
                }
            }
            (Frame::Pause(why), _) => self.their_pause = Some(why),
            (Frame::Resume, _) => self.their_pause = None,
            (Frame::Close(ending), _) => {
                let ours = self.closing.take().map(|closing| closing.ending);
                return Err(ours.map_or(Closed::said_by(&self.def.partner, ending), Closed::Theirs));
            }
            (Frame::Finish(why), _) => {
                self.stop(format!("{} says: {why}", self.def.partner), false, now)
            }
            (frame, End::Sender(sender)) => sender.frame(frame, &mut self.out)?,
            (frame, End::Receiver(receiver)) => receiver.frame(frame, &mut self.out, now)?,
        }
        Ok(())
    }

    fn queue_event(&mut self, event: ChannelEvent, now: Instant) -> Result<(), CloseReason> {
        match (event, &mut self.end) {
            (ChannelEvent::Sender(event), End::Sender(sender)) => {
                match sender.event(event, &mut self.out, now)? {
                    Some(depth) => self.close_if_idle(depth),
                    None => Ok(()),
                }
            }
            (ChannelEvent::Receiver(event), End::Receiver(receiver)) => {
                receiver.event(event, &mut self.out, now)
            }
            // Only a driver that mixes up its sessions can cause this.
            (ChannelEvent::Sender(_), End::Receiver(_))
            | (ChannelEvent::Receiver(_), End::Sender(_)) => Err(unasked()),
        }
    }

    fn exit_reply(&mut self, reply: ExitReply, now: Instant) -> Result<(), CloseReason> {
        match (reply, &mut self.end) {
            (ExitReply::Messages(screening), end) => {
                if let Some(ending) = either!(&mut *end, end => end.screen.answer(screening, now)) {
                    if let End::Sender(sender) = end {
                        sender.finish(false);
                    }
                    self.closing = Some(Closing { ending, by: self.stop_by() });
                }
                Ok(())
            }
            (ExitReply::Retry { retry, last_call }, End::Receiver(receiver)) => {
                receiver.retry(retry, last_call, now)
            }
            (ExitReply::Close(why), _) => Err(fault(why)),
            _ => Err(unasked()),
        }
    }

    fn stop_by(&self) -> Option<Instant> {
        self.closing.as_ref()?.by
    }

    /// An exit's fault stays the reason, if there has been one.
    fn stop(&mut self, why: String, tell: bool, now: Instant) {
        if self.stop_by().is_some() {
            return;
        }
        if let End::Sender(sender) = &mut self.end {
            sender.finish(true);
        }
        if tell {
            self.out.send(Frame::Finish(why.clone()));
        }
        let fault = self.closing.take().map(|closing| closing.ending);
        let ending = fault.unwrap_or(CloseKind::Stopped.because(why));
        self.closing = Some(Closing { ending, by: Some(now + SETTLING) });
    }

    /// The sending end closes if all is confirmed, since only it knows that no more is on the way.
    /// Otherwise the receiving end does, since only it knows what it has not stored.
    fn close_if_settled(&mut self, now: Instant) -> Result<(), Closed> {
        let Some(Closing { ending, by }) = &self.closing else { return Ok(()) };
        let (ending, by) = (ending.clone(), *by);
        let is_held_up = self.our_pause.is_some() || by.is_some_and(|by| by - RETURNING <= now);
        let (settled, is_stuck) = match &mut self.end {
            End::Sender(sender) => (sender.is_settled(), self.their_pause.is_some()),
            // Once it stores no more, the end of its pause changes nothing.
            End::Receiver(receiver) if is_held_up || receiver.is_returning() => {
                receiver.store_no_more();
                (!receiver.is_storing(), true)
            }
            End::Receiver(receiver) => {
                (ending.kind == CloseKind::Fault && receiver.is_settled(), false)
            }
        };
        if settled || by.is_some_and(|by| by <= now) {
            return Err(ending.into());
        }
        if is_stuck {
            self.stop(ending.text, true, now);
        }
        Ok(())
    }

    fn idle_by(&self) -> Option<Instant> {
        let Idle::Since(since) = self.idle else { return None };
        since.checked_add(self.idle_disconnect?)
    }

    fn is_idle(&self) -> bool {
        matches!(&self.end, End::Sender(sender) if sender.is_idle())
    }

    fn watch_idle(&mut self, now: Instant) {
        self.idle = match (self.idle, self.def.transmission_queue()) {
            (Idle::Asking, _) => Idle::Asking,
            _ if !self.is_idle() => Idle::No,
            (Idle::No, _) => Idle::Since(now),
            (_, Some(queue)) if self.idle_by().is_some_and(|by| by <= now) => {
                self.out.request(SenderRequest::Depth(queue.clone()));
                Idle::Asking
            }
            (since, _) => since,
        };
    }

    fn close_if_idle(&mut self, depth: u64) -> Result<(), CloseReason> {
        self.idle = Idle::No;
        match self.idle_disconnect.filter(|_| depth == 0 && self.is_idle()) {
            Some(idle) => Err(CloseKind::Idle.because(format!("idle for {}", duration(idle)))),
            None => Ok(()),
        }
    }

    fn announce_pause(&mut self, now: Instant) {
        let delay = either!(&self.end, end => end.delay()).filter(|delay| delay.from <= now);
        let slow =
            |part: &str| format!("{part} has not answered for over {}", duration(self.heartbeat));
        let pause = delay.map(|delay| match delay.cause {
            Cause::SlowStore => slow("the store"),
            Cause::SlowExit => {
                let names: Vec<_> = self.def.exits.message.iter().map(|exit| &*exit.name).collect();
                slow(&format!("message exit {}", names.join(" or ")))
            }
            Cause::Held(why) => why,
            Cause::Refused(refusal) => refusal.to_string(),
        });
        if pause != self.our_pause {
            self.out.send(pause.clone().map_or(Frame::Resume, Frame::Pause));
            self.our_pause = pause;
        }
    }
}
