//! The end that sends: resynchronise, then stream within the window.

use super::screen::{Screen, Screened};
use super::*;
use std::collections::VecDeque;
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::Lane;
use xmitq_core::message::text::size;
use xmitq_core::wire::Transfer;
use xmitq_manager::rules::Rule;
use xmitq_manager::{Rejected, SenderEvent, SenderRequest};
use xmitq_store::Limit;

pub struct Sender {
    def: Arc<ChannelDef>,
    terms: Terms,
    /// What this agent, and what the partner, can spare of the agreed window.
    ours: Window,
    theirs: Window,
    phase: Phase,
    fetching: bool,
    /// Fetches nothing more.
    finishing: bool,
    pub screen: Screen,
    /// Through the exits, waiting for the window.
    ready: VecDeque<Transfer>,
    rejects: Rejects,
    /// For each lane, nothing beyond this may be sent until the rejects are moved (rule 2).
    barrier: [u64; Lane::COUNT],
    flight: Flight,
    /// Who has ordered the first of the stuck rejects to be skipped.
    skipping: Option<String>,
    /// By how many milliseconds the partner's clock is ahead of this host's.
    pub partner_ahead: i64,
}

#[derive(PartialEq)]
enum Phase {
    Opening,
    Asking,
    Resynchronising,
    Streaming,
}

enum Rejects {
    None,
    Moving { since: Instant, failure: Option<Refusal> },
    Stuck { rest: Vec<Rejected>, failure: Refusal, since: Instant },
}

/// What is sent and not confirmed.
#[derive(Default)]
struct Flight {
    lanes: [VecDeque<Sent>; Lane::COUNT],
    messages: usize,
    bytes: usize,
}

struct Sent {
    n: u64,
    size: usize,
    body: usize,
}

impl Sender {
    pub fn new(def: Arc<ChannelDef>, terms: Terms, out: &mut Output) -> Self {
        out.request(SenderRequest::Open(def.clone()));
        Self {
            screen: Screen::new(!def.exits.message.is_empty(), def.batch_size),
            ours: terms.window,
            theirs: terms.window,
            phase: Phase::Opening,
            fetching: false,
            finishing: false,
            ready: VecDeque::new(),
            rejects: Rejects::None,
            barrier: [u64::MAX; Lane::COUNT],
            flight: Flight::default(),
            skipping: None,
            partner_ahead: 0,
            def,
            terms,
        }
    }

    pub fn is_streaming(&self) -> bool {
        self.phase == Phase::Streaming
    }

    pub fn awaits_partner(&self) -> bool {
        self.phase == Phase::Asking || self.flight.messages > 0
    }

    pub fn frame(&mut self, frame: Frame, out: &mut Output) -> Result<(), CloseReason> {
        match (frame, &self.phase) {
            (Frame::Marks(marks), Phase::Asking) => {
                self.phase = Phase::Resynchronising;
                out.request(SenderRequest::Resynchronise(marks));
            }
            (Frame::Confirm(lanes), Phase::Streaming) => {
                if lanes.is_empty()
                    || !lanes.iter().all(|&(lane, n)| self.flight.land(lane, n, &mut out.tally))
                {
                    return Err(violation(
                        &self.def.partner,
                        "it confirmed what was not in flight",
                    ));
                }
                out.request(SenderRequest::Confirmed(lanes));
            }
            (Frame::Window(window), _) if window.messages.min(window.bytes) > 0 => {
                self.theirs = window
            }
            (Frame::Window(_), _) => {
                return Err(violation(&self.def.partner, "its window is empty"));
            }
            (Frame::Return, _) => {
                self.finish(true);
                out.request(SenderRequest::Sent(self.flight.before_non_persistent()));
            }
            (frame, _) => return Err(unexpected_frame(&self.def.partner, &frame)),
        }
        Ok(())
    }

    /// Returns the depth of the transmission queue, if that is what the event tells.
    pub fn event(
        &mut self,
        event: SenderEvent,
        out: &mut Output,
        now: Instant,
    ) -> Result<Option<u64>, CloseReason> {
        match event {
            SenderEvent::Opened(question) => {
                self.phase = Phase::Asking;
                out.send(Frame::Ask(question));
            }
            SenderEvent::Resynchronised { removed } => {
                self.phase = Phase::Streaming;
                if removed > 0 {
                    let (partner, removed) = (&self.def.partner, count(removed, "message"));
                    tracing::info!("{partner} already has {removed} whose confirmation was lost");
                }
            }
            SenderEvent::Fetched(transfers) => {
                self.fetching = false;
                transfers.into_iter().for_each(|transfer| self.screen.push(transfer));
            }
            SenderEvent::DeadLettered { done, rest, failure } => {
                log_undelivered(&done);
                self.skipping.take_if(|_| !done.is_empty());
                self.moved(rest, failure, now)
            }
            SenderEvent::Refused(refusal) => return Err(refused(refusal, fault)),
            SenderEvent::Depth(depth) => return Ok(Some(depth)),
        }
        Ok(None)
    }

    /// With `at_once`, even what has passed the exits stays behind.
    pub fn finish(&mut self, at_once: bool) {
        self.finishing = true;
        self.screen.shut();
        if at_once {
            self.ready.clear();
            while self.screen.pop().is_some() {}
        }
    }

    /// Whether closing now would leave nothing half done.
    pub fn is_settled(&self) -> bool {
        let unsent = !self.ready.is_empty() || self.screen.has_backlog();
        match self.rejects {
            Rejects::None => self.flight.messages == 0 && !unsent,
            Rejects::Stuck { .. } => self.flight.messages == 0,
            Rejects::Moving { .. } => false,
        }
    }

    pub fn is_idle(&self) -> bool {
        let is_empty = self.screen.is_empty() && matches!(self.rejects, Rejects::None);
        self.is_streaming() && is_empty && self.is_settled()
    }

    /// False unless a message holds this end up.
    pub fn skip(&mut self, by: &str) -> bool {
        if matches!(self.delay(), Some(Delay { cause: Cause::Refused(_), .. })) {
            self.skipping = Some(by.into());
        }
        self.skipping.is_some() || self.screen.skip_paused(by)
    }

    pub fn in_flight(&self) -> Window {
        Window { messages: self.flight.messages, bytes: self.flight.bytes }
    }

    pub fn keep_within(&mut self, window: Window, _: &mut Output) {
        self.ours = window;
    }

    /// Gives back the memory that a busy time has left in its queues.
    pub fn shrink(&mut self) {
        self.screen.shrink();
        self.ready.shrink_to_fit();
        self.flight.lanes.iter_mut().for_each(VecDeque::shrink_to_fit);
    }

    pub fn pump(&mut self, out: &mut Output, now: Instant) {
        self.retry_rejects(out, now);
        if matches!(self.rejects, Rejects::None) {
            self.sort_screened(out, now);
        }
        self.send_ready(out);
        self.screen.pump(self.ready.iter(), self.ours.bytes, out, now);
        // Reading ahead any further would put messages in front of a later, urgent one.
        let idle = self.ready.is_empty()
            && !self.screen.has_backlog()
            && matches!(self.rejects, Rejects::None);
        if self.is_streaming() && idle && self.has_room() && !self.fetching && !self.finishing {
            self.fetching = true;
            let window = self.ours.min(self.theirs);
            let messages = self.def.batch_size.min(window.messages - self.flight.messages);
            // A quarter, so that reading, sending and syncing overlap.
            out.request(SenderRequest::Fetch(Limit { messages, bytes: window.bytes.div_ceil(4) }));
        }
    }

    pub fn timer(&self) -> Option<Instant> {
        let Rejects::Stuck { since, .. } = self.rejects else { return None };
        Some(since + self.def.put_retry_interval)
    }

    pub fn delay(&self) -> Option<Delay> {
        match &self.rejects {
            Rejects::Stuck { failure, since, .. }
            | Rejects::Moving { failure: Some(failure), since, .. } => {
                Some(Delay { from: *since, cause: Cause::Refused(failure.clone()) })
            }
            Rejects::Moving { since, .. } => {
                Some(Delay { from: *since + self.terms.heartbeat, cause: Cause::SlowStore })
            }
            Rejects::None => self.screen.delay(self.terms.heartbeat),
        }
    }

    fn has_room(&self) -> bool {
        self.ours.min(self.theirs).admits(self.in_flight())
    }

    fn sort_screened(&mut self, out: &mut Output, now: Instant) {
        let mut rejected = Vec::new();
        while let Some(Screened { mut original, verdict }) = self.screen.pop() {
            let checked = verdict.map_err(|why| *why).and_then(|changed| {
                self.check_size(
                    changed.as_deref().unwrap_or(&original.message).content.body().len(),
                )?;
                Ok(changed)
            });
            match checked {
                Ok(changed) => {
                    changed.into_iter().for_each(|changed| original.message = *changed);
                    self.ready.push_back(original);
                }
                Err(why) => rejected.push(Rejected { transfer: original, why }),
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
            "the message has {len} bytes, and {} carries up to {}; raise `max_message_size` on both of its ends",
            self.def.name,
            size(self.terms.max_message_size)
        )))
    }

    fn move_rejects(
        &mut self,
        rejected: Vec<Rejected>,
        failure: Option<Refusal>,
        out: &mut Output,
        now: Instant,
    ) {
        self.set_barrier(&rejected);
        self.rejects = Rejects::Moving { since: now, failure };
        out.request(SenderRequest::DeadLetter(rejected));
    }

    fn moved(&mut self, rest: Vec<Rejected>, failure: Option<Refusal>, now: Instant) {
        self.set_barrier(&rest);
        self.rejects =
            failure.map_or(Rejects::None, |failure| Rejects::Stuck { rest, failure, since: now });
    }

    fn retry_rejects(&mut self, out: &mut Output, now: Instant) {
        if self.timer().is_some_and(|due| due <= now || self.skipping.is_some())
            && let Rejects::Stuck { mut rest, failure, .. } =
                std::mem::replace(&mut self.rejects, Rejects::None)
        {
            if let Some((by, first)) = self.skipping.take().zip(rest.first_mut()) {
                first.why = skipped(&by, &first.why);
            }
            self.move_rejects(rest, Some(failure), out, now);
        }
    }

    fn set_barrier(&mut self, rejected: &[Rejected]) {
        self.barrier = [u64::MAX; Lane::COUNT];
        for Rejected { transfer, .. } in
            rejected.iter().rev().filter(|_| !Rule::PassOverNothing.is_broken())
        {
            self.barrier[transfer.lane().index()] = transfer.position.n;
        }
    }

    fn send_ready(&mut self, out: &mut Output) {
        let (mut frames, mut lanes) = (Vec::new(), std::collections::BTreeMap::new());
        while self.has_room() {
            let clear = |next: &mut Transfer| next.position.n < self.barrier[next.lane().index()];
            let Some(mut transfer) = self.ready.pop_front_if(clear) else { break };
            transfer.message.envelope.shift_times(self.partner_ahead);
            self.flight.launch(&transfer);
            lanes.insert(transfer.lane(), transfer.position.n);
            frames.push(Action::Send(Frame::Message(Box::new(transfer))));
        }
        if !frames.is_empty() {
            out.request(SenderRequest::Sent(lanes.into_iter().collect()));
            out.actions.append(&mut frames);
        }
    }
}

impl Flight {
    fn launch(&mut self, transfer: &Transfer) {
        let (size, body) = (transfer.size(), transfer.message.content.body().len());
        self.lanes[transfer.lane().index()].push_back(Sent { n: transfer.position.n, size, body });
        self.messages += 1;
        self.bytes += size;
    }

    /// For each non-persistent lane, the `n` before its first. The others have marks to go by.
    fn before_non_persistent(&self) -> Vec<(Lane, u64)> {
        let before = |lane: Lane| Some((lane, self.lanes[lane.index()].front()?.n - 1));
        Lane::all().filter(|lane| !lane.persistent).filter_map(before).collect()
    }

    /// False unless `n` is in flight.
    fn land(&mut self, lane: Lane, n: u64, tally: &mut Tally) -> bool {
        let lane = &mut self.lanes[lane.index()];
        let Ok(last) = lane.binary_search_by_key(&n, |sent| sent.n) else { return false };
        for sent in lane.drain(..=last) {
            self.messages -= 1;
            self.bytes -= sent.size;
            tally.messages += 1;
            tally.bytes += sent.body as u64;
        }
        true
    }
}
