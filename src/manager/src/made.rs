//! Queues that are made at run time, temporary ones among them, and deleting what is left on them.

use super::records::StoredQueue;
use super::*;
use xmitq_core::config::QueueDef;
use xmitq_core::message::{DynamicQueueKind, QueueId};
use xmitq_store::Change;

/// For one session.
const MAX_TEMPORARIES: usize = 1024;

/// What the store still has, and no open queue counts.
pub enum Stale {
    /// Up to this `n`.
    Entries(LaneKey, u64),
    /// It goes after its entries, so that a start finds those that a crash has left.
    Record(StoredQueue),
}

impl Manager {
    pub(super) fn make_queue(&mut self, kind: DynamicQueueKind, def: QueueDef) -> Name {
        let queue = Queue::new(QueueId((self.random)()), kind.name((self.random)()), def);
        self.stage.push(StoredQueue::of(&queue).save());
        let name = queue.name.clone();
        self.queues.insert(name.clone(), queue);
        name
    }

    /// Returns how many messages go with it.
    pub(super) fn delete_queue(&mut self, name: &Name, why: Refusal) -> u64 {
        let Some(queue) = self.queues.remove(name) else { return 0 };
        self.stage.sweeps.remove(name);
        self.stage.delays.remove(name);
        self.stage.subscription_timeouts.remove(name);
        self.handouts.forget_cache(queue.id, &mut self.stage);
        for lane in Lane::all() {
            self.stage.departures.note(&queue, lane, Span::after(0));
        }
        if queue.readers() > 0 {
            self.dismiss(|_, waiter| (waiter.queue == *name).then(|| Err(why.clone())));
        }
        let lanes = Lane::all().filter(|&lane| queue.lane(lane).depth > 0);
        self.discard(StoredQueue::of(&queue), lanes.collect());
        if queue.turned_away {
            self.announce_room();
        }
        queue.depth()
    }

    pub(super) fn discard(&mut self, stored: StoredQueue, lanes: Vec<Lane>) {
        if lanes.is_empty() {
            return stored.forget().into_iter().for_each(|change| self.stage.push(change));
        }
        let (queue, through) = (stored.id, self.stage.last_n());
        self.stale.push(Stale::Record(stored));
        self.stale
            .extend(lanes.into_iter().map(|lane| Stale::Entries(LaneKey { queue, lane }, through)));
        self.unfinished = true;
    }

    /// Deletes a page, so that nobody waits for all of it.
    pub(super) fn purge_stale(&mut self, store: &mut dyn Store) -> Result<()> {
        let Some(stale) = self.stale.pop() else { return Ok(()) };
        self.unfinished = true;
        match stale {
            Stale::Record(stored) => self.discard(stored, Vec::new()),
            Stale::Entries(lane, through) => {
                if let Some(last) = store.heads(lane, Span { after: 0, through }, 4000)?.last() {
                    self.stage
                        .push(Change::Remove { lane, span: Span { after: 0, through: last.n } });
                    self.stage.hurry(false);
                    self.stale.push(stale);
                }
            }
        }
        Ok(())
    }

    pub(super) fn make_temporary(&mut self, session: SessionId) -> Checked<Name> {
        if self.consumers.get(&session).is_some_and(|it| it.temporaries.len() >= MAX_TEMPORARIES) {
            let detail = format!("a connection may have {MAX_TEMPORARIES} temporary queues");
            return Err(Reason::BadRequest.because(detail));
        }
        let name = self.make_queue(DynamicQueueKind::Temporary, QueueDef::without_limits());
        self.consumers.entry(session).or_default().temporaries.insert(name.clone());
        Ok(name)
    }

    pub(super) fn delete_temporary(&mut self, session: SessionId, name: &Name) -> Checked<u64> {
        if !self.consumers.get_mut(&session).is_some_and(|it| it.temporaries.remove(name)) {
            return Err(
                Reason::UnknownQueue.because(format!("this connection has not made {name}"))
            );
        }
        Ok(self
            .delete_queue(name, Reason::UnknownQueue.because(format!("{name} has been deleted"))))
    }

    pub(super) fn check_maker(&self, session: SessionId, name: &Name) -> Checked {
        let is_maker =
            || self.consumers.get(&session).is_some_and(|it| it.temporaries.contains(name));
        if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) && !is_maker() {
            let detail =
                format!("{name} is temporary, and only the connection that made it reads it");
            return Err(Reason::NotAuthorized.because(detail));
        }
        Ok(())
    }
}
