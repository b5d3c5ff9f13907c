//! The queue manager itself: it owns the parts, and takes them through each turn.
//!
//! The other files here hand each kind of request to the parts that it concerns.

/// Lends out the parts that make up a [`Router`](crate::router::Router). A method could not do this,
/// because it would borrow the whole manager while another of its parts is in use.
macro_rules! router {
    ($manager:expr) => {
        $crate::router::Router {
            base: &mut $manager.base,
            cluster: &mut $manager.cluster,
            topics: &$manager.topics,
            dedupe: &mut $manager.dedupe,
        }
    };
}

mod channels;
mod clients;
mod history;
mod open;
mod operators;
mod postponed;
mod redefine;
mod status;
mod subscriptions;

use crate::base::Base;
use crate::clock::{Now, wait_before_recheck};
use crate::cluster::Cluster;
use crate::dedupe::{Dedupe, stamp_retention};
use crate::depth_watchers::DepthWatchers;
use crate::expiry;
use crate::openings::Openings;
use crate::puts::RefusedPuts;
use crate::readers::Readers;
use crate::receivers::Receivers;
use crate::repair::Repairs;
use crate::request::{ChannelEvent, OperatorRequest, Request, SessionId};
use crate::reroute::Rerouter;
use crate::senders::Senders;
use crate::stage::TURN_WORK;
use crate::stops::StoppedChannels;
use crate::topics::Topics;
use channels::ChannelRead;
use clients::ClientRead;
use postponed::Postponed;
use std::collections::VecDeque;
use std::time::Instant;
use xmitq_core::config::Queues;
use xmitq_store::{Result, Store};

/// A turn takes no more requests once its batch has this many bytes.
const TURN_BYTES: usize = 32 << 20;

pub struct Manager {
    base: Base,
    cluster: Cluster,
    topics: Topics,
    dedupe: Dedupe,
    history: xmitq_history::Log,
    readers: Readers,
    senders: Senders,
    receivers: Receivers,
    openings: Openings,
    stops: StoppedChannels,
    refused_puts: RefusedPuts,
    repairs: Repairs,
    rerouter: Rerouter,
    depth_watchers: DepthWatchers,
    postponed: Postponed,
    deferred: VecDeque<(SessionId, Deferred)>,
    browses_awaiting_room: VecDeque<(SessionId, Deferred)>,
    /// How many more bytes of messages may be handed to programs.
    read_room: usize,
}

/// A request that reads the store, and so must wait until every earlier change is committed.
enum Deferred {
    Client(ClientRead),
    Channel(ChannelRead),
    Operator(OperatorRequest),
}

impl Manager {
    /// Stages what the request changes. Its reply waits for [`Manager::deliver`].
    pub fn handle(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: Request,
        now: Now,
    ) -> Result<()> {
        self.base.stage.begin(store, now);
        self.run_or_postpone(store, session, request)
    }

    /// Goes on with postponed requests, and then commits everything that is staged as one batch,
    /// unless all of it can wait.
    pub fn commit(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        self.base.stage.begin(store, now);
        self.resume_postponed(store)?;
        self.readers.note_other_work(self.base.stage.work());
        let is_due = self.base.stage.commit_due().is_some_and(|due| due <= now.instant);
        if is_due || self.must_commit() || self.is_turn_full() {
            self.flush(store)?;
        }
        Ok(())
    }

    /// Commits whatever is staged.
    pub fn flush(&mut self, store: &mut dyn Store) -> Result<()> {
        let history = self.take_history_changes();
        let last_changes = self.base.queues.take_changes().chain(self.dedupe.take_changes());
        self.base.stage.commit(store, last_changes.chain(history))
    }

    /// Makes the last commit of an orderly stop.
    pub fn shut_down(&mut self, store: &mut dyn Store) -> Result<()> {
        self.readers.shut_down(&mut self.base);
        self.flush(store)
    }

    /// Replies to the reads that are ready, and does the work that is due. Call this after
    /// [`Manager::commit`].
    ///
    /// Each step reads the store. So once one has staged a change that must be committed, the others
    /// wait for the next turn.
    pub fn serve(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        self.base.stage.begin(store, now);
        self.base.stage.allow_work(TURN_WORK);
        self.dedupe.forget_reads();
        if let Some(jump) = self.base.clock.observe(now, stamp_retention(&self.base.catalog)) {
            self.base.stage.push_synced(jump);
        }
        self.base.stage.clear_turn_request();
        self.end_timed_out_subscriptions();
        self.trim_history(store)?;
        if self.must_commit() {
            return Ok(());
        }
        self.readers.end_delays(&mut self.base);
        for queue in self.base.queues.take_touched() {
            self.readers.wake(&self.base.queues, &queue);
            self.senders.wake(&queue);
            self.serve_depth_watchers(&queue);
        }
        self.readers.serve(store, &mut router!(self), &mut self.read_room)?;
        self.senders.serve(store, &mut router!(self))?;
        self.serve_deferred(store)?;
        // Forgetting the keys of a queue that is being cleared would make the operator wait for that.
        if self.repairs.is_any_running() {
            self.dedupe.postpone_forgetting(now.instant);
        } else if !self.must_commit() {
            self.dedupe.forget_expired(store, &mut self.base)?;
        }
        if !self.must_commit() {
            expiry::sweep(store, &mut router!(self), &self.senders)?;
        }
        if !self.must_commit() {
            self.rerouter.run_round(store, &mut router!(self), &self.senders)?;
        }
        self.base.warnings.collect_findings(store);
        self.readers.stage_handouts(&mut self.base);
        self.base.queues.purge(store, &mut self.base.stage)
    }

    /// Runs the replies and passes on the channels' events, in the order in which they were made,
    /// unless they wait for a commit. Returns how many there were.
    pub fn deliver(&mut self, on_event: impl FnMut(SessionId, ChannelEvent)) -> usize {
        self.base.stage.deliver(on_event)
    }

    /// When the next turn is needed, if no request comes first.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let has_work = self.base.stage.needs_turn()
            || self.must_commit()
            || self.base.queues.has_touched()
            || self.readers.has_work()
            || !self.deferred.is_empty()
            || !self.postponed.is_empty();
        if has_work {
            return Some(now);
        }
        let deadlines = [
            self.base.stage.commit_due(),
            self.next_wall_clock_timer(),
            self.readers.deadline(),
            self.dedupe.deadline(),
            self.cluster.deadline(),
            self.history_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// The definitions that are in force.
    pub fn definitions(&self) -> &Queues {
        self.base.catalog.definitions()
    }

    /// Whether anything waits for a commit.
    pub fn has_staged(&self) -> bool {
        !self.postponed.is_empty()
            || self.base.stage.work() > 0
            || self.base.stage.commit_due().is_some()
    }

    /// Whether the driver should commit before it passes on more requests.
    pub fn is_turn_full(&self) -> bool {
        self.base.stage.work() >= TURN_WORK || self.base.stage.bytes() >= TURN_BYTES
    }

    /// Sets how many bytes of messages gets and browses may take before the next call. The last of
    /// them may go over this. With no room, only gets of small messages go on.
    pub fn set_read_room(&mut self, bytes: usize) {
        self.read_room = bytes;
    }

    /// Whether a get or a browse waits for [`Manager::set_read_room`] to give it room.
    pub fn awaits_read_room(&self) -> bool {
        self.readers.awaits_room() || !self.browses_awaiting_room.is_empty()
    }

    fn must_commit(&self) -> bool {
        self.base.stage.must_commit()
    }

    fn defer(&mut self, session: SessionId, request: Deferred) {
        self.deferred.push_back((session, request));
    }

    fn defer_operator(&mut self, session: SessionId, request: OperatorRequest) {
        self.defer(session, Deferred::Operator(request));
    }

    /// Each turn takes only one step of one browse, because that already takes long.
    fn serve_deferred(&mut self, store: &mut dyn Store) -> Result<()> {
        if self.read_room > 0 {
            self.deferred.append(&mut self.browses_awaiting_room);
        }
        let mut has_browsed = false;
        while !self.must_commit()
            && !has_browsed
            && let Some((session, request)) = self.deferred.pop_front()
        {
            if matches!(request, Deferred::Client(ClientRead::Browse { .. })) {
                if self.read_room == 0 {
                    self.browses_awaiting_room.push_back((session, request));
                    continue;
                }
                has_browsed = true;
            }
            match request {
                Deferred::Client(read) => self.serve_client_read(store, session, read)?,
                Deferred::Channel(read) => self.serve_channel_read(store, session, read)?,
                Deferred::Operator(request) => self.handle_operator(store, session, request)?,
            }
        }
        Ok(())
    }

    /// When to look for the next expiry, end of a delay, or timeout of a subscription.
    pub(crate) fn next_wall_clock_timer(&self) -> Option<Instant> {
        let timers =
            [self.base.queues.next_expiry(), self.readers.next_delay(), self.topics.next_timeout()];
        let due = timers.into_iter().flatten().min()?;
        Some(self.base.stage.instant() + wait_before_recheck(due, self.base.stage.wall()))
    }

    fn close_session(&mut self, store: &mut dyn Store, session: SessionId) -> Result<()> {
        self.deferred.retain(|(owner, _)| *owner != session);
        self.browses_awaiting_room.retain(|(owner, _)| *owner != session);
        self.depth_watchers.close_session(session);
        self.cluster.close_session(session);
        self.refused_puts.close_session(session);
        self.repairs.close_session(session);
        self.receivers.close_session(&mut self.base, session);
        self.senders.close_session(&mut self.base, session);
        for number in self.readers.begin_closing(&mut self.base, session) {
            self.close_reader(session, number);
        }
        self.readers.finish_closing(store, &mut router!(self), session)?;
        self.topics.close_session(session, self.base.stage.wall());
        Ok(())
    }
}

#[cfg(test)]
impl Manager {
    pub(crate) fn queue(&self, name: &str) -> &crate::queue::Queue {
        self.base.queues.existing(&name.parse().unwrap())
    }

    pub(crate) fn cancel_fetches(&mut self) {
        self.senders.cancel_fetches();
    }
}
