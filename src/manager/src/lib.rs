//! The queue manager, as a state machine over a [`Store`].
//!
//! Its driver repeats one turn: [`Manager::handle`] for every waiting request,
//! [`Manager::commit`] once for all of them, then [`Manager::serve`] for the reads.
//! [`Manager::deliver`] gives out no answer that rests on an uncommitted change.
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
mod request;
mod resync;
mod route;
pub mod rules;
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
pub use repair::in_doubt;
pub use request::{
    Arrival, ChannelEvent, ClientRequest, Disposal, Fix, OperatorRequest, ReceiverEvent,
    ReceiverRequest, Rejected, Reply, Request, Route, Seen, SenderEvent, SenderRequest, SessionId,
    Settled, TracedArrival,
};
pub use status::Summary;
pub use switches::StoppedChannels;

use lanes::Queue;
use records::Runs;
use rules::Rule;
use stage::Stage;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::config::ChannelDef;
use xmitq_core::config::{Queues, Target};
use xmitq_core::message::{Address, Context};
use xmitq_core::message::{Lane, Message, Name, Reason, Refusal, RunId};
use xmitq_core::wire::admin::Inhibits;
use xmitq_core::wire::command::{Among, Cursor, Delivery, ReadFrom, Subscribe};
use xmitq_core::wire::{Marks, ResyncRequest};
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
    watchers: Vec<(SessionId, Name, u64, Reply<u64>)>,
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
    reads: VecDeque<(SessionId, Deferred)>,
    /// Gets and fetches that have found nothing yet, oldest first.
    waiting: Vec<Waiter>,
    /// The last is deleted first.
    stale: Vec<made::Stale>,
    /// `serve` has left work for another turn.
    unfinished: bool,
    warnings: BTreeSet<String>,
}

/// A request that must see the store with every earlier change committed.
enum Deferred {
    Subscribe {
        reader: u32,
        user: String,
        options: Box<Subscribe>,
        reply: Reply<()>,
    },
    ContextOf {
        lease: u64,
        id: String,
        user: String,
        reply: Reply<Context>,
    },
    Browse {
        queue: Address,
        limit: Limit,
        cursor: Cursor,
        among: Among,
        reply: Reply<Vec<Delivery>>,
    },
    CheckPut {
        to: Address,
        messages: u64,
        body: usize,
        reply: Reply<()>,
    },
    Operator(OperatorRequest),
    OpenSender(Arc<ChannelDef>),
    Resynchronise(Marks),
    SenderDepth(Name),
    ReportMarks(ResyncRequest),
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
            Request::Client(request) => self.handle_client(store, session, request, now)?,
            Request::Operator(request) => {
                self.reads.push_back((session, Deferred::Operator(request)))
            }
            Request::Sender(request) => match request {
                SenderRequest::Open(def) => {
                    self.reads.push_back((session, Deferred::OpenSender(def)))
                }
                SenderRequest::Resynchronise(marks) => {
                    self.reads.push_back((session, Deferred::Resynchronise(marks)))
                }
                SenderRequest::Fetch(limit) => self.fetch(session, limit),
                SenderRequest::Sent(lanes) => self.sent(session, &lanes),
                SenderRequest::Confirmed(lanes) => self.confirmed(session, &lanes),
                SenderRequest::DeadLetter(rejected) => self.dead_letter_outgoing(session, rejected),
                SenderRequest::Depth(queue) => {
                    self.reads.push_back((session, Deferred::SenderDepth(queue)))
                }
            },
            Request::Receiver(request) => match request {
                ReceiverRequest::Open { source, resync } => {
                    self.begin_receiving(session, source, resync)
                }
                ReceiverRequest::Settle { arrivals, divert } => {
                    self.settle(store, session, arrivals, divert)?
                }
            },
            Request::Close => self.close(store, session)?,
        }
        Ok(())
    }

    fn handle_client(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: ClientRequest,
        now: Now,
    ) -> Result<()> {
        match request {
            ClientRequest::Put { options, messages, reply } => {
                let stored = self.put(store, session, &options, &messages)?;
                self.stage.reply(reply, Ok(stored));
            }
            ClientRequest::Commit { puts, leases, rejected, reply } => {
                let outcome =
                    self.transact(store, session, &puts, BTreeSet::from_iter(leases), rejected)?;
                self.stage.reply(reply, outcome);
            }
            ClientRequest::Exclude { leases } => self.shun(session, &leases),
            ClientRequest::Release { leases, seen, reply } => {
                let released = self.release(store, session, &BTreeSet::from_iter(leases), seen)?;
                self.stage.reply(reply, Ok(released));
            }
            ClientRequest::OpenReader { reader, from, user, reply } => match *from {
                ReadFrom::Queue { address, filter } => {
                    let opened = self.open_reader(session, (reader, user), address, filter);
                    self.stage.reply(reply, opened);
                }
                ReadFrom::Topic(options) => self.reads.push_back((
                    session,
                    Deferred::Subscribe { reader, user, options: options.into(), reply },
                )),
            },
            ClientRequest::Get { reader, limit, wait, reply } => {
                self.get(session, reader, limit, now.instant.checked_add(wait), reply)
            }
            ClientRequest::Claim { reader, reply } => {
                let claimed = self.claim(session, reader);
                self.stage.reply(reply, claimed);
            }
            ClientRequest::CloseReader { reader, reply } => {
                self.close_reader(session, reader);
                self.stage.reply(reply, Ok(()));
            }
            ClientRequest::Revoke { reader, leases } => {
                self.close_reader(session, reader);
                self.release(store, session, &leases, Seen::No)?;
            }
            ClientRequest::MakeTemporary { reply } => {
                let made = self.make_temporary(session);
                self.stage.reply(reply, made);
            }
            ClientRequest::DeleteTemporary { queue, reply } => {
                let deleted = self.delete_temporary(session, &queue);
                self.stage.reply(reply, deleted);
            }
            ClientRequest::Unsubscribe { name, user, force, reply } => {
                let lost = self.unsubscribe(&name, user.as_deref(), force);
                self.stage.reply(reply, lost);
            }
            ClientRequest::FindSubscription { name, user, reply } => {
                self.stage.reply(reply, self.find_subscription(&name, &user));
            }
            ClientRequest::SetNote { name, user, topic, selector, note, reply } => {
                let noted = self.note((name, &user), (topic, selector), *note);
                self.stage.reply(reply, noted);
            }
            ClientRequest::Notes { name, reply } => {
                self.stage.reply(reply, Ok(self.notes(name.as_deref())))
            }
            ClientRequest::DeleteRetained { topics, reply } => {
                let deleted = self.delete_retained(&topics);
                self.stage.reply(reply, Ok(deleted));
            }
            ClientRequest::CountSubscribers { topic, reply } => {
                self.stage.reply(reply, Ok(self.topics.subscribers(&topic) as u64))
            }
            ClientRequest::ContextOf { lease, id, user, reply } => {
                self.reads.push_back((session, Deferred::ContextOf { lease, id, user, reply }))
            }
            ClientRequest::Browse { queue, limit, cursor, among, reply } => self
                .reads
                .push_back((session, Deferred::Browse { queue, limit, cursor, among, reply })),
            ClientRequest::CheckPut { to, messages, body, reply } => {
                self.reads.push_back((session, Deferred::CheckPut { to, messages, body, reply }))
            }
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
            self.read(store, session, request)?;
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

    /// Runs the replies and passes on the channels' events, in the order in which they were made,
    /// unless they wait for a commit. Returns how many there were.
    pub fn deliver(&mut self, on_event: impl FnMut(SessionId, ChannelEvent)) -> usize {
        self.stage.deliver(on_event)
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

    fn read(&mut self, store: &mut dyn Store, session: SessionId, request: Deferred) -> Result<()> {
        match request {
            Deferred::Subscribe { reader, user, options, reply } => {
                let opened = self.subscribe(store, session, (reader, user), &options);
                self.stage.reply(reply, opened.or_else(refuse_unreadable)?);
            }
            Deferred::ContextOf { lease, id, user, reply } => {
                let context = self.context_of(store, lease, &id, &user);
                self.stage.reply(reply, context.or_else(refuse_unreadable)?);
            }
            Deferred::Browse { queue, limit, cursor, among, reply } => {
                let page = self.browse(store, (session, &queue), limit, *cursor, among);
                self.stage.reply(reply, page.or_else(refuse_unreadable)?);
            }
            Deferred::CheckPut { to, messages, body, reply } => {
                let outcome = self.vet(&to, messages, body);
                self.stage.reply(reply, outcome);
            }
            Deferred::Operator(request) => self.handle_operator(store, session, request)?,
            Deferred::OpenSender(def) => {
                let opened = self.begin_sending(store, session, def)?;
                self.stage
                    .notify(session, opened.map_or_else(SenderEvent::Refused, SenderEvent::Opened));
            }
            Deferred::Resynchronise(marks) => {
                match self.resynchronise(store, session, &marks).or_else(refuse_unreadable)? {
                    Ok(Some(removed)) => {
                        self.stage.notify(session, SenderEvent::Resynchronised { removed })
                    }
                    Ok(None) => self.reads.push_back((session, Deferred::Resynchronise(marks))),
                    Err(refusal) => self.stage.notify(session, SenderEvent::Refused(refusal)),
                }
            }
            Deferred::SenderDepth(queue) => {
                self.stage.notify(session, SenderEvent::Depth(self.watched_depth(&queue)))
            }
            Deferred::ReportMarks(resync) => {
                let event = self.report_marks(store, session, &resync)?;
                self.stage.notify(session, event);
            }
        }
        Ok(())
    }

    fn handle_operator(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: OperatorRequest,
    ) -> Result<()> {
        match request {
            OperatorRequest::Summary { reply } => {
                let summary = self.summary(store)?;
                self.stage.reply(reply, Ok(summary));
            }
            OperatorRequest::QueueStatus { queue, reply } => {
                self.stage.reply(reply, self.row_of(&queue))
            }
            OperatorRequest::WatchDepth { queue, at_least, reply } => {
                self.watchers.push((session, queue, at_least, reply))
            }
            OperatorRequest::Trace { to, from, reply } => {
                let routes = self.trace(&to, from);
                self.stage.reply(reply, routes);
            }
            OperatorRequest::WatchContacts { known, reply } => {
                self.watch_contacts(session, known, reply)
            }
            OperatorRequest::Directory { reply } => {
                self.stage.reply(reply, Ok(self.cluster.directory.clone()))
            }
            OperatorRequest::SetMemberState { member, state, reply } => {
                let outcome = self.set_standing(member, state);
                self.stage.reply(reply, outcome);
            }
            OperatorRequest::StoppedChannels { reply } => {
                self.stage.reply(reply, Ok(self.stops.clone()))
            }
            OperatorRequest::SetStopped { channel, stopped, reply } => {
                self.set_stopped(channel, stopped);
                self.stage.reply(reply, Ok(self.stops.clone()));
            }
            OperatorRequest::Inhibit { queue, which, inhibited, reply } => {
                let outcome = self.inhibit(queue, which, inhibited);
                self.stage.reply(reply, outcome);
            }
            OperatorRequest::Repair { queue, fixes, dry_run, reply } => {
                let outcomes = self.repair(store, session, &queue, fixes, dry_run)?;
                self.stage.reply(reply, Ok(outcomes));
            }
            OperatorRequest::Resolve { queue, resolution, reply } => {
                let resolved = self.resolve(store, &queue, resolution)?;
                self.stage.reply(reply, resolved);
            }
            OperatorRequest::Redefine { definitions, dry_run, reply } => {
                let stops = self.redefine(store, *definitions, dry_run)?;
                self.stage.reply(reply, stops);
            }
        }
        Ok(())
    }

    fn serve_waiters(&mut self, store: &mut dyn Store) -> Result<()> {
        let mut contents = readers::Contents::default();
        for waiter in std::mem::take(&mut self.waiting) {
            match &waiter.asker {
                Some(asker) => match self.serve_get(store, &waiter, asker, &mut contents)? {
                    Some(answer) => self.answer_get(waiter, answer),
                    None => self.waiting.push(waiter),
                },
                None if self.serve_fetch(store, &waiter)? => {}
                None => self.waiting.push(waiter),
            }
        }
        Ok(())
    }

    fn serve_fetch(&mut self, store: &mut dyn Store, waiter: &Waiter) -> Result<bool> {
        let has_unread = |it: &Self| it.queues.get(&waiter.queue).is_some_and(Queue::has_unread);
        if !has_unread(self) {
            return Ok(false);
        }
        let event = match self.hand_to_channel(store, waiter).map(Ok).or_else(refuse_unreadable)? {
            Ok(Some(event)) => event,
            Ok(None) => {
                self.unfinished |= has_unread(self);
                return Ok(false);
            }
            Err(refusal) => SenderEvent::Refused(refusal),
        };
        self.stage.notify(waiter.session, event);
        Ok(true)
    }

    fn watched_depth(&self, name: &Name) -> u64 {
        self.queues.get(name).map_or(0, Queue::depth).max(self.cluster.is_unreachable(name).into())
    }

    fn serve_watchers(&mut self) {
        let mut watchers = std::mem::take(&mut self.watchers);
        let reached: Vec<_> = watchers
            .extract_if(.., |(_, name, least, _)| self.watched_depth(name) >= *least)
            .collect();
        self.watchers = watchers;
        for (_, name, _, reply) in reached {
            self.stage.reply(reply, Ok(self.watched_depth(&name)));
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
fn refuse_unreadable<T>(error: StoreError) -> Result<Checked<T>> {
    match error {
        StoreError::Unreadable { .. } => Ok(Err(unreadable(&error))),
        _ => Err(error),
    }
}

fn unreadable(error: &StoreError) -> Refusal {
    Reason::Unreadable.because(error.to_string())
}

/// A reload can remove a transmission queue while its channel's requests are on their way.
fn no_transmission_queue() -> Refusal {
    Reason::BadRequest.because("the channel's transmission queue is not open")
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod watched_store;
