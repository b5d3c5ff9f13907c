//! The queue manager, as a state machine over a [`Store`].
//!
//! Its driver repeats one turn: [`Manager::handle`] for every waiting request,
//! [`Manager::commit`] once for all of them, then [`Manager::serve`] for the reads.
//! [`Manager::take_events`] gives out no answer that rests on an uncommitted change.
//! After any error, drop the manager and open the store again.

mod consume;
mod inbound;
mod lanes;
mod open;
mod outbound;
mod put;
mod reading;
mod records;
mod redefine;
mod report;
mod resync;
mod route;
mod session;
mod stage;

pub use open::OpenError;
pub use report::Report;
pub use session::{Arrival, Disposal, Event, Rejected, Request, SessionId, Settled};

use crate::config::Queues;
use crate::message::{Name, Reason};
use crate::store::{LaneKey, Limit, Result, Store, StoreError};
use lanes::Queue;
use records::Runs;
use route::Resolver;
use stage::Stage;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

/// The time, as the driver read it. Timers use `instant` alone, so a wall clock may jump.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970.
    pub wall: u64,
}

/// Makes ids that no other store or run may share.
pub type Random = Box<dyn FnMut() -> [u8; 16] + Send>;

pub struct Manager {
    name: Name,
    queues: BTreeMap<Name, Queue>,
    definitions: Queues,
    resolver: Box<dyn Resolver>,
    random: Random,
    runs: Runs,
    stage: Stage,
    /// Sessions whose last put was refused.
    refused: BTreeSet<SessionId>,
    consumers: BTreeMap<SessionId, consume::Consumer>,
    outbound: BTreeMap<SessionId, outbound::Outbound>,
    inbound: BTreeMap<SessionId, inbound::Inbound>,
    /// Requests that must see the store with every earlier change committed.
    reads: VecDeque<(SessionId, Request)>,
    /// Gets and fetches that have found nothing yet, oldest first.
    waiting: Vec<Waiter>,
    /// Lanes that still hold non-persistent messages from before this start.
    stale: Vec<(LaneKey, u64)>,
    /// `serve` has left work for another turn.
    unfinished: bool,
    warnings: BTreeSet<String>,
}

struct Waiter {
    session: SessionId,
    queue: Name,
    limit: Limit,
    /// None to wait for ever.
    until: Option<Instant>,
}

impl Manager {
    pub fn handle(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: Request,
        now: Now,
    ) -> Result<()> {
        self.stage.begin(store, now);
        match request {
            Request::Put { to, contents, follows } => self.put(session, &to, contents, follows),
            Request::Get { queue, limit, wait } => {
                self.get(session, &queue, limit, now.instant.checked_add(wait))
            }
            Request::Acknowledge(leases) => self.acknowledge(session, &leases),
            Request::SetStopped { channel, stopped } => {
                self.stage.push_synced(records::stopped(&channel, stopped));
                self.stage.reply(session, Event::Done(0));
            }
            Request::Fetch(limit) => self.fetch(session, limit),
            Request::Sent(lanes) => self.sent(session, &lanes),
            Request::Confirmed(lanes) => self.confirmed(session, &lanes),
            Request::DeadLetter(rejected) => self.dead_letter_outgoing(session, rejected),
            Request::Receive { channel, partner, question } => {
                self.begin_receiving(session, channel, partner, question)
            }
            Request::Settle { arrivals, divert } => {
                self.settle(store, session, arrivals, divert)?
            }
            Request::Close => self.close(session),
            Request::Browse { .. }
            | Request::Report
            | Request::Resolve { .. }
            | Request::Redefine { .. }
            | Request::Send { .. }
            | Request::Resynchronise { .. } => self.reads.push_back((session, request)),
        }
        Ok(())
    }

    /// Commits everything that is staged as one batch, unless all of it can wait.
    pub fn commit(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        if self.stage.due().is_none_or(|due| due > now.instant) && !self.stage.is_urgent() {
            return Ok(());
        }
        self.flush(store)
    }

    /// Commits whatever is staged.
    pub fn flush(&mut self, store: &mut dyn Store) -> Result<()> {
        self.stage.commit(store, &self.queues)
    }

    /// Answers the reads that can be answered. Call it after [`Manager::commit`].
    pub fn serve(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        self.stage.begin(store, now);
        self.unfinished = false;
        if self.stage.is_urgent() {
            return Ok(());
        }
        self.serve_waiters(store, now)?;
        while !self.stage.is_urgent() {
            let Some((session, request)) = self.reads.pop_front() else { break };
            let event = self.read(store, session, request, now)?;
            self.stage.reply(session, event);
        }
        self.purge_stale(store)
    }

    pub fn take_events(&mut self) -> Vec<(SessionId, Event)> {
        self.stage.take_events()
    }

    /// When the next turn is needed, if no request comes first.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        if self.unfinished || self.stage.is_urgent() || !self.reads.is_empty() {
            return Some(now);
        }
        self.waiting.iter().filter_map(|waiter| waiter.until).chain(self.stage.due()).min()
    }

    /// Those that the store was last brought into step with.
    pub fn definitions(&self) -> &Queues {
        &self.definitions
    }

    /// Bytes of content waiting for the next commit.
    pub fn staged_bytes(&self) -> usize {
        self.stage.bytes()
    }

    fn read(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: Request,
        now: Now,
    ) -> Result<Event> {
        match request {
            Request::Browse { queue, limit, cursor, only_in_doubt } => {
                self.browse(store, &queue, limit, &cursor, only_in_doubt).or_else(refuse_unreadable)
            }
            Request::Report => self.report(store, now).map(Event::Report),
            Request::Resolve { queue, resolution } => self.resolve(store, &queue, resolution),
            Request::Redefine { definitions, dry_run } => {
                self.redefine(store, *definitions, dry_run)
            }
            Request::Send { channel, queue } => self.begin_sending(store, session, channel, queue),
            Request::Resynchronise { partner, marks } => {
                self.resynchronise(store, session, partner, &marks)
            }
            Request::Receive { question, .. } => self.report_marks(store, session, &question),
            _ => Ok(out_of_turn()),
        }
    }

    fn serve_waiters(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        let refuse = |error| refuse_unreadable(error).map(Some);
        for waiter in std::mem::take(&mut self.waiting) {
            let unread =
                |manager: &Self| manager.queues.get(&waiter.queue).is_some_and(Queue::has_unread);
            let event = if !unread(self) {
                None
            } else if self.outbound.contains_key(&waiter.session) {
                self.hand_to_channel(store, &waiter).or_else(refuse)?
            } else {
                self.lease(store, &waiter).or_else(refuse)?
            };
            let expired = !unread(self) && waiter.until.is_some_and(|until| until <= now.instant);
            match event.or(expired.then(|| Event::Messages(Vec::new()))) {
                Some(event) => self.stage.reply(waiter.session, event),
                None => {
                    self.unfinished |= unread(self);
                    self.waiting.push(waiter);
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, session: SessionId) {
        self.reads.retain(|(owner, _)| *owner != session);
        self.waiting.retain(|waiter| waiter.session != session);
        self.refused.remove(&session);
        self.inbound.remove(&session);
        self.release_leases(session);
        self.end_sending(session);
    }
}

/// The cause may pass, so the messages stay where they are, and only their reader is stopped.
fn refuse_unreadable(error: StoreError) -> Result<Event> {
    match error {
        StoreError::Unreadable { .. } => {
            Ok(Event::Refused(Reason::Unreadable.because(error.to_string())))
        }
        _ => Err(error),
    }
}

fn out_of_turn() -> Event {
    Event::Refused(Reason::BadRequest.because("the request is out of turn"))
}

#[cfg(test)]
mod tests;
