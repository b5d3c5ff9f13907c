//! The instances of one connection, in two groups that run on separate threads, so
//! that a slow message exit does not stop the heartbeats.

use super::chain::{self, Running, Unfinished};
use super::plan::Planned;
use super::*;
use xmitq_core::wire::segment::MIN_SIZE;

struct Crew {
    site: Arc<ExitContext>,
    planned: Vec<Planned>,
    running: Vec<Running>,
    ended: bool,
}

impl Crew {
    fn new(plan: &ExitPlan, site: Arc<ExitContext>, segments: bool) -> Self {
        let planned = plan.exits.iter().filter(|planned| planned.is_for_segments() == segments);
        Self { site, planned: planned.cloned().collect(), running: Vec::new(), ended: false }
    }

    /// Returns the space that the send exits reserve.
    fn init(&mut self) -> Result<usize, String> {
        for planned in self.planned.drain(..) {
            let running = self.running.push_mut(planned.start(&self.site));
            let wanted = running.exit.init().map_err(|halt| running.blame(halt, None))?;
            running.reserved = if running.has(Hook::Send) { wanted } else { 0 };
        }
        Ok(self.reserved())
    }

    fn reserved(&self) -> usize {
        self.running.iter().map(|running| running.reserved).fold(0, usize::saturating_add)
    }

    fn connected(&mut self, partner: &Partner) -> Result<(), String> {
        let mut partner = Partner { reserved_later: self.reserved(), ..partner.clone() };
        self.running.iter_mut().try_for_each(|running| {
            partner.reserved_later = partner.reserved_later.saturating_sub(running.reserved);
            running.exit.connected(&partner).map_err(|halt| running.blame(halt, None))
        })
    }

    fn ask<T>(
        &mut self,
        hook: Hook,
        about: Option<&Message>,
        call: impl FnOnce(&mut dyn Exit) -> Answered<T>,
    ) -> Result<T, String> {
        let running = self.running.iter_mut().find(|running| running.has(hook));
        let running = running.ok_or_else(|| format!("the channel has no {} exit", hook.word()))?;
        call(running.exit.as_mut())
            .map_err(|halt| running.blame(halt, about.and_then(Cargo::label)))
    }

    /// What leaves runs the list forwards, and what arrives runs it backwards.
    fn run<T: Cargo>(
        &mut self,
        hook: Hook,
        leaving: bool,
        unfinished: &mut Unfinished<T>,
        call: impl Fn(&mut dyn Exit, Vec<T>) -> Answers<T>,
    ) -> (Vec<chain::Item<T>>, Option<Stop>) {
        // An empty chain passes everything, which one that has ended must not.
        if self.ended {
            return (Vec::new(), Some(Stop::Close("the exits have ended".into())));
        }
        let exits = self.running.iter_mut();
        if leaving {
            chain::run(exits, hook, unfinished, call)
        } else {
            chain::run(exits.rev(), hook, unfinished, call)
        }
    }

    fn end(&mut self, why: &str) -> Vec<String> {
        self.ended = true;
        self.running.drain(..).filter_map(|mut running| running.end(why).err()).collect()
    }
}

/// The security, message and retry exits.
pub struct ControlExits {
    crew: Crew,
    unfinished: Unfinished<Message>,
}

impl ControlExits {
    pub fn new(plan: &ExitPlan, site: Arc<ExitContext>) -> Self {
        Self { crew: Crew::new(plan, site, false), unfinished: Unfinished::new(Vec::new()) }
    }

    pub fn call(&mut self, call: ExitCall) -> ExitReply {
        let crew = &mut self.crew;
        let reply = match call {
            ExitCall::Init => crew.init().map(|_| ExitReply::Ready),
            ExitCall::Connected(partner) => crew.connected(&partner).map(|()| ExitReply::Ready),
            ExitCall::Security { turn, token } => crew
                .ask(Hook::Security, None, |exit| exit.security(turn, &token))
                .map(ExitReply::Security),
            ExitCall::Messages(batch) => {
                self.unfinished = Unfinished::new(batch);
                Ok(ExitReply::Messages(self.screen()))
            }
            ExitCall::MoreMessages => Ok(ExitReply::Messages(self.screen())),
            ExitCall::Retry(failure) => {
                crew.ask(Hook::Retry, Some(&failure.message), |exit| exit.retry(&failure)).map(
                    |answer| ExitReply::Retry { retry: answer.value, last_call: answer.last_call },
                )
            }
        };
        reply.unwrap_or_else(ExitReply::Close)
    }

    pub fn credentials(&mut self, given: Credentials) -> Result<Credentials, String> {
        self.crew.ask(Hook::Security, None, |exit| exit.credentials(given))
    }

    fn screen(&mut self) -> MessageVerdicts {
        let (leaving, unfinished) = (self.crew.site.sends, &mut self.unfinished);
        let (items, stop) =
            self.crew.run(Hook::Message, leaving, unfinished, |exit, batch| exit.messages(batch));
        let verdict = |item: chain::Item<Message>| match item.rejection {
            Some(why) => Err(Box::new(why)),
            None => Ok(item.changed.then(|| Box::new(item.value))),
        };
        MessageVerdicts { verdicts: items.into_iter().map(verdict).collect(), stop }
    }

    /// Returns the faults of the exits that fail in this.
    pub fn end(&mut self, why: &str) -> Vec<String> {
        self.crew.end(why)
    }
}

/// The send and receive exits.
pub struct SegmentExits {
    crew: Crew,
    reserved: usize,
}

impl SegmentExits {
    pub fn new(plan: &ExitPlan, site: Arc<ExitContext>) -> Self {
        Self { crew: Crew::new(plan, site, true), reserved: 0 }
    }

    pub fn init(&mut self) -> Result<(), String> {
        self.crew.init().map(|reserved| self.reserved = reserved)
    }

    /// Returns how much of a segment is left for frames.
    pub fn connected(&mut self, partner: &Partner) -> Result<usize, String> {
        let (reserved, size, manager) =
            (self.reserved, partner.segment_size, &self.crew.site.manager);
        let room = size.checked_sub(reserved).filter(|&room| room >= MIN_SIZE).ok_or_else(|| {
            format!("the send exits on {manager} reserve {reserved} of a segment's {size} bytes, and must leave {MIN_SIZE}")
        })?;
        self.crew.connected(partner).map(|()| room)
    }

    /// `hook` is send or receive. Returns the segments up to one on which an exit
    /// closed the channel, and why it did.
    pub fn run(&mut self, hook: Hook, batch: Vec<Bytes>) -> (Vec<Bytes>, Option<String>) {
        let (mut unfinished, mut passed) = (Unfinished::new(batch), Vec::new());
        while !unfinished.is_empty() {
            let call = |exit: &mut dyn Exit, batch| exit.segments(hook, batch);
            let (items, stop) = self.crew.run(hook, hook == Hook::Send, &mut unfinished, call);
            passed.extend(items.into_iter().map(|item| item.value));
            if let Some(Stop::Close(why) | Stop::Pause(why)) = stop {
                return (passed, Some(why));
            }
        }
        (passed, None)
    }

    /// Returns the faults of the exits that fail in this.
    pub fn end(&mut self, why: &str) -> Vec<String> {
        self.crew.end(why)
    }
}
