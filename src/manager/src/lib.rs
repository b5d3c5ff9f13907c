//! The queue manager, as a state machine over a [`Store`].
//!
//! Its driver repeats one turn: [`Manager::handle`] for every waiting request,
//! [`Manager::commit`] once for all of them, then [`Manager::serve`] for the reads.
//! [`Manager::take_events`] gives out no answer that rests on an uncommitted change.
//! After any error, drop the manager and open the store again.

mod authority;
mod browse;
mod clock;
mod cluster;
mod copies;
mod dead;
mod dedupe;
mod expiry;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod handouts;
mod inbound;
mod lanes;
mod lapse;
mod leases;
mod made;
mod open;
mod outbound;
mod plan;
mod put;
mod put_back;
mod readers;
mod reading;
mod records;
mod redefine;
mod repair;
mod resync;
mod route;
pub mod rules;
mod session;
mod stage;
mod status;
mod sweeps;
mod switches;
mod topics;

pub use authority::IncomingChannel;
pub use dead::Undelivered;
pub use leases::holds_too_many;
pub use open::OpenError;
pub use put::after_refusal;
pub use records::{Note, backup_marks};
pub use repair::{Fix, in_doubt};
pub use session::{Arrival, Disposal, Event, Rejected, Request, Seen, SessionId, Settled, Visitor};
pub use status::Summary;
pub use switches::StoppedChannels;

use lanes::Queue;
use records::Runs;
use rules::Rule;
use stage::Stage;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};
use xmitq_core::config::{Queues, Target};
use xmitq_core::message::{Lane, Message, Name, Reason, Refusal, RunId};
use xmitq_core::wire::admin::Inhibits;
use xmitq_core::wire::command::{Delivery, ReadFrom};
use xmitq_store::{LaneKey, Limit, Result, Span, Store, StoreError};

/// A refusal concerns one request. An error of the store concerns all.
pub type Checked<T = ()> = std::result::Result<T, Refusal>;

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
    random: Random,
    runs: Runs,
    /// The first run since the store was opened.
    opening: RunId,
    openings: copies::Openings,
    clock: clock::Clock,
    stage: Stage,
    stops: StoppedChannels,
    inhibited: BTreeMap<Name, Inhibits>,
    repairs: BTreeMap<SessionId, repair::Repairing>,
    /// Sessions that wait for a queue to reach a depth.
    watchers: Vec<(SessionId, Name, u64)>,
    /// When the dedupe keys and the stamps of publications are next looked over.
    lapse_due: Option<Instant>,
    handouts: handouts::Handouts,
    /// Sessions whose last put was refused.
    refused: BTreeSet<SessionId>,
    consumers: BTreeMap<SessionId, readers::Consumer>,
    last_reader: readers::ReaderId,
    topics: topics::Topics,
    cluster: cluster::Cluster,
    outbound: BTreeMap<SessionId, outbound::Outbound>,
    inbound: BTreeMap<SessionId, inbound::Inbound>,
    /// Requests that must see the store with every earlier change committed.
    reads: VecDeque<(SessionId, Request)>,
    /// Gets and fetches that have found nothing yet, oldest first.
    waiting: Vec<Waiter>,
    /// The last is deleted first.
    stale: Vec<made::Stale>,
    /// `serve` has left work for another turn.
    unfinished: bool,
    warnings: BTreeSet<String>,
}

struct Waiter {
    session: SessionId,
    queue: Name,
    /// None for a channel.
    asker: Option<readers::Asker>,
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
            Request::Put(options, messages) => self.put(store, session, &options, &messages)?,
            Request::Commit { puts, leases, rejected } => {
                let outcome =
                    self.transact(store, session, &puts, BTreeSet::from_iter(leases), rejected)?;
                self.finish(session, outcome);
            }
            Request::Shun(leases) => self.shun(session, &leases),
            Request::Release { leases, seen } => {
                let released = self.release(store, session, &BTreeSet::from_iter(leases), seen)?;
                self.finish(session, Ok(released));
            }
            Request::Open { reader, from, user } => match *from {
                ReadFrom::Queue { address, filter } => {
                    let opened = self.open_reader(session, (reader, user), address, filter);
                    self.finish(session, opened.map(|()| 0));
                }
                _ => self.reads.push_back((session, Request::Open { reader, from, user })),
            },
            Request::Get { reader, limit, wait } => {
                self.get(session, reader, limit, now.instant.checked_add(wait))
            }
            Request::Claim(reader) => {
                let claimed = self.claim(session, reader);
                self.finish(session, claimed.map(|()| 0));
            }
            Request::CloseReader(reader) => {
                self.close_reader(session, reader);
                self.finish(session, Ok(0));
            }
            Request::Revoke { reader, leases } => {
                self.close_reader(session, reader);
                self.release(store, session, &leases, Seen::No)?;
            }
            Request::MakeTemporary => {
                let made = self.make_temporary(session);
                self.stage.reply(session, made.map_or_else(Event::Refused, Event::Made));
            }
            Request::DeleteTemporary(name) => {
                let deleted = self.delete_temporary(session, &name);
                self.finish(session, deleted);
            }
            Request::Unsubscribe { name, user, force } => {
                let lost = self.unsubscribe(&name, user.as_deref(), force);
                self.finish(session, lost);
            }
            Request::FindSubscription { name, user } => {
                let found = self.find_subscription(&name, &user).map(Box::new);
                self.stage.reply(session, found.map_or_else(Event::Refused, Event::Subscription));
            }
            Request::Note { name, user, topic, selector, note } => {
                let noted = self.note((name, &user), (topic, selector), *note);
                self.finish(session, noted);
            }
            Request::Notes(name) => {
                self.stage.reply(session, Event::Notes(self.notes(name.as_deref())))
            }
            Request::DeleteRetained(pattern) => {
                let deleted = self.delete_retained(&pattern);
                self.finish(session, Ok(deleted));
            }
            Request::Subscribers(topic) => {
                self.finish(session, Ok(self.topics.subscribers(&topic) as u64))
            }
            Request::Depth { queue, at_least } => self.watchers.push((session, queue, at_least)),
            Request::Contacts(known) => self.watch_contacts(session, known),
            Request::Fetch(limit) => self.fetch(session, limit),
            Request::Sent(lanes) => self.sent(session, &lanes),
            Request::Confirmed(lanes) => self.confirmed(session, &lanes),
            Request::DeadLetter(rejected) => self.dead_letter_outgoing(session, rejected),
            Request::Receive { source, question } => {
                self.begin_receiving(session, source, question)
            }
            Request::Settle { arrivals, divert } => {
                self.settle(store, session, arrivals, divert)?
            }
            Request::Close => self.close(store, session)?,
            request => self.reads.push_back((session, request)),
        }
        Ok(())
    }

    fn finish(&mut self, session: SessionId, outcome: Checked<u64>) {
        self.stage.reply(session, done(outcome));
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

    /// Makes the last commit of an orderly stop.
    pub fn shut_down(&mut self, store: &mut dyn Store) -> Result<()> {
        for queue in self.queues.values() {
            self.handouts.forget_cache(queue.id, &mut self.stage);
        }
        self.flush(store)
    }

    /// Answers the reads that can be answered. Call it after [`Manager::commit`].
    pub fn serve(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        self.stage.begin(store, now);
        if let Some(leap) = self.clock.observe(now, self.stamp_memory()) {
            self.stage.push_synced(leap);
        }
        self.unfinished = false;
        self.end_expired_subscriptions();
        if self.stage.is_urgent() {
            return Ok(());
        }
        self.end_delays();
        self.serve_waiters(store)?;
        while !self.stage.is_urgent() {
            let Some((session, request)) = self.reads.pop_front() else { break };
            let event = match &request {
                Request::Resynchronise(marks) => {
                    let Some(event) = self.resynchronise(store, session, marks).transpose() else {
                        self.reads.push_back((session, request));
                        continue;
                    };
                    event.or_else(refuse_unreadable)?
                }
                _ => self.read(store, session, request)?,
            };
            self.stage.reply(session, event);
        }
        self.serve_watchers();
        if !self.stage.is_urgent() {
            self.lapse_records(store, now)?;
        }
        if !self.stage.is_urgent() {
            self.sweep_expired(store)?;
        }
        if !self.stage.is_urgent() {
            self.tend_cluster(store)?;
        }
        self.hear_findings(store);
        self.handouts.stage(&mut self.stage);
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
        let timers =
            [self.stage.due(), self.stage.next_sweep(), self.lapse_due, self.cluster.deadline()];
        self.waiting.iter().map(|waiter| waiter.until).chain(timers).flatten().min()
    }

    /// Those that the store was last brought into step with.
    pub fn definitions(&self) -> &Queues {
        &self.definitions
    }

    pub fn has_staged(&self) -> bool {
        self.stage.due().is_some()
    }

    /// Bytes waiting for the next commit.
    pub fn staged_bytes(&self) -> usize {
        self.stage.bytes()
    }

    fn read(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: Request,
    ) -> Result<Event> {
        match request {
            Request::Browse { queue, limit, cursor, among } => self
                .browse(store, (session, &queue), limit, *cursor, among)
                .or_else(refuse_unreadable),
            Request::Open { reader, from, user } => {
                let ReadFrom::Topic(asked) = *from else { return Ok(out_of_turn()) };
                let opened = self.subscribe(store, session, (reader, user), &asked);
                opened.map(|opened| done(opened.map(|()| 0))).or_else(refuse_unreadable)
            }
            Request::ContextOf { lease, id, user } => {
                self.context_of(store, lease, &id, &user).or_else(refuse_unreadable)
            }
            Request::Summary => self.summary(store).map(Event::Summary),
            Request::Row(name) => {
                Ok(self.row_of(&name).map_or_else(Event::Refused, |it| Event::Row(it.into())))
            }
            Request::Vet { to, messages, body } => {
                Ok(done(self.vet(&to, messages, body).map(|()| 0)))
            }
            Request::Trace { to, from } => Ok(self.trace(&to, from)),
            Request::Directory => Ok(Event::Directory(self.cluster.directory.clone())),
            Request::SetStanding { member, standing } => {
                Ok(done(self.set_standing(member, standing).map(|()| 0)))
            }
            Request::Stops => Ok(Event::Stops(self.stops.clone())),
            Request::SetStopped { channel, stopped } => {
                self.set_stopped(channel, stopped);
                Ok(Event::Stops(self.stops.clone()))
            }
            Request::Inhibit { queue, which, inhibited } => Ok(self
                .inhibit(queue, which, inhibited)
                .map_or_else(Event::Refused, |()| Event::Done(0))),
            Request::Repair { queue, fixes, dry_run } => {
                self.repair(store, session, &queue, fixes, dry_run)
            }
            Request::Resolve { queue, resolution } => self.resolve(store, &queue, resolution),
            Request::Redefine { definitions, dry_run } => {
                self.redefine(store, *definitions, dry_run)
            }
            Request::Send(def) => self.begin_sending(store, session, def),
            Request::Receive { question, .. } => self.report_marks(store, session, &question),
            _ => Ok(out_of_turn()),
        }
    }

    fn serve_waiters(&mut self, store: &mut dyn Store) -> Result<()> {
        let mut contents = readers::Contents::default();
        for waiter in std::mem::take(&mut self.waiting) {
            let is_answered = match &waiter.asker {
                Some(asker) => self.serve_get(store, &waiter, asker, &mut contents)?,
                None => self.serve_fetch(store, &waiter)?,
            };
            if !is_answered {
                self.waiting.push(waiter);
            }
        }
        Ok(())
    }

    fn serve_fetch(&mut self, store: &mut dyn Store, waiter: &Waiter) -> Result<bool> {
        let has_unread = |it: &Self| it.queues.get(&waiter.queue).is_some_and(Queue::has_unread);
        if !has_unread(self) {
            return Ok(false);
        }
        let refuse = |error| refuse_unreadable(error).map(Some);
        let Some(event) = self.hand_to_channel(store, waiter).or_else(refuse)? else {
            self.unfinished |= has_unread(self);
            return Ok(false);
        };
        self.stage.reply(waiter.session, event);
        Ok(true)
    }

    fn serve_watchers(&mut self) {
        let depth = |name: &Name| {
            self.queues
                .get(name)
                .map_or(0, Queue::depth)
                .max(self.cluster.is_unreachable(name).into())
        };
        for (session, name, _) in
            self.watchers.extract_if(.., |(_, name, least)| depth(name) >= *least)
        {
            self.stage.reply(session, Event::Done(depth(&name)));
        }
    }

    /// Removes one message, and holds back every answer until that is committed.
    fn remove(&mut self, name: &Name, lane: Lane, span: Span) {
        let Some(queue) = self.queues.get_mut(name) else { return };
        let makes_room = std::mem::take(&mut queue.turned_away);
        self.stage.remove(queue, lane, span, 1);
        queue.shrunk_in = Some(self.stage.number());
        self.stage.hurry(lane.persistent);
        self.forget_if_retained(span.through);
        if makes_room {
            self.announce_room();
        }
    }

    fn close(&mut self, store: &mut dyn Store, session: SessionId) -> Result<()> {
        self.reads.retain(|(owner, _)| *owner != session);
        self.waiting.retain(|waiter| waiter.session != session);
        self.watchers.retain(|(owner, ..)| *owner != session);
        self.cluster.forget_session(session);
        self.refused.remove(&session);
        self.repairs.remove(&session);
        self.inbound.remove(&session);
        self.end_sending(session);
        let Some(consumer) = self.consumers.get_mut(&session) else { return Ok(()) };
        let leases = consumer.leases.keys().copied().collect();
        for name in consumer.temporaries.clone() {
            let _ = self.delete_temporary(session, &name);
        }
        self.close_readers(session);
        self.release(store, session, &leases, Seen::Yes)?;
        for queue in self.consumers.remove(&session).unwrap_or_default().kept_subscriptions {
            self.start_subscription_timeout(&queue);
        }
        Ok(())
    }
}

/// How long to wait for a time of the wall clock. It is looked at again soon, since it may jump.
fn until(wall: u64, now: Now) -> Duration {
    Duration::from_millis(wall.saturating_sub(now.wall).min(10_000))
}

/// The cause may pass, so the messages stay where they are, and only their reader is stopped.
fn refuse_unreadable(error: StoreError) -> Result<Event> {
    match error {
        StoreError::Unreadable { .. } => Ok(Event::Refused(unreadable(&error))),
        _ => Err(error),
    }
}

fn unreadable(error: &StoreError) -> Refusal {
    Reason::Unreadable.because(error.to_string())
}

fn done(outcome: Checked<u64>) -> Event {
    outcome.map_or_else(Event::Refused, Event::Done)
}

fn out_of_turn() -> Event {
    Event::Refused(Reason::BadRequest.because("the request is out of turn"))
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod watched_store;
