//! The open queues. Every message enters and leaves a queue through this module, which keeps the
//! counts and indexes in step with what is staged.

mod admission;
mod departures;
mod lookup;
mod open;
mod retained;

pub use admission::{DEAD_LETTER_RESERVE, DISK_RESERVE, Load};

use crate::ids::Ids;
use crate::queue::Queue;
use crate::records::{Progress, StoredQueue};
use crate::request::{ReceiverEvent, SessionId};
use crate::stage::Stage;
use crate::timers::Timers;
use departures::Departures;
use retained::RetainedIndex;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::config::QueueDef;
use xmitq_core::message::{Content, DynamicQueueKind, Envelope, Lane, Name, QueueId};
use xmitq_history::{Fate, IdDigest, Source, reason};
use xmitq_store::{Change, LaneKey, Result, Span, Store};

/// How many entries one turn purges, so that nobody waits for a deep queue to be deleted.
const PURGE_PAGE: usize = 4000;

pub struct QueueSet {
    by_name: BTreeMap<Name, Queue>,
    /// The queues that have been lent out to be changed since the last turn. Only what waits on
    /// these needs to look again, so those who wait on other queues cost nothing.
    touched: BTreeSet<Name>,
    /// When a message of each queue may have expired.
    expiry_timers: Timers,
    /// The transmission queues whose progress record is out of date.
    changed_progress: BTreeSet<Name>,
    departures: Departures,
    retained: RetainedIndex,
    /// The receiving channels whose last put failed.
    waiting_for_room: BTreeSet<SessionId>,
    /// What is still to be purged from the store. The last is purged first.
    garbage: Vec<Garbage>,
}

/// Why a message is removed from its queue. Each removal must say so, or the history would lose
/// track of the message.
#[derive(Clone, Copy)]
pub enum Removal<'a> {
    /// The message is put again or dropped in the same commit, which records where it came from.
    Moved,
    /// The message has ended here. Its id is `None` if the caller has not read the message.
    Ended(Fate<'a>, Option<IdDigest>),
}

/// Something that the store still has, and that no open queue counts.
enum Garbage {
    Entries {
        lane: LaneKey,
        through: u64,
    },
    /// A queue's record goes after its entries, so that a start finds those that a crash has left.
    Record(StoredQueue),
}

impl QueueSet {
    /// Makes a set with no queues yet. [`QueueSet::open_all`] opens them.
    pub fn load(store: &mut dyn Store) -> Result<Self> {
        Ok(Self {
            by_name: BTreeMap::new(),
            touched: BTreeSet::new(),
            expiry_timers: Timers::default(),
            changed_progress: BTreeSet::new(),
            departures: Departures::default(),
            retained: RetainedIndex::load(store)?,
            waiting_for_room: BTreeSet::new(),
            garbage: Vec::new(),
        })
    }

    pub fn contains(&self, name: &Name) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn get(&self, name: &Name) -> Option<&Queue> {
        self.by_name.get(name)
    }

    pub fn get_mut(&mut self, name: &Name) -> Option<&mut Queue> {
        let queue = self.by_name.get_mut(name)?;
        if !std::mem::replace(&mut queue.is_touched, true) {
            self.touched.insert(name.clone());
        }
        Some(queue)
    }

    /// Has whatever waits on the queue look again.
    pub fn touch(&mut self, name: &Name) {
        self.touched.insert(name.clone());
    }

    pub fn has_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    pub fn take_touched(&mut self) -> BTreeSet<Name> {
        for name in &self.touched {
            if let Some(queue) = self.by_name.get_mut(name) {
                queue.is_touched = false;
            }
        }
        std::mem::take(&mut self.touched)
    }

    /// Returns a queue that the caller knows to be open, and panics if it is not.
    #[track_caller]
    pub fn existing(&self, name: &Name) -> &Queue {
        let Some(queue) = self.by_name.get(name) else { not_open(name) };
        queue
    }

    #[track_caller]
    pub fn existing_mut(&mut self, name: &Name) -> &mut Queue {
        let Some(queue) = self.get_mut(name) else { not_open(name) };
        queue
    }

    pub fn iter(&self) -> impl Iterator<Item = &Queue> {
        self.by_name.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.by_name.values_mut()
    }

    /// A queue that is not open has a depth of zero.
    pub fn depth(&self, name: &Name) -> u64 {
        self.get(name).map_or(0, Queue::depth)
    }

    /// Adds a queue to the set, and stages its record.
    pub fn insert(&mut self, stage: &mut Stage, queue: Queue) -> &mut Queue {
        stage.push(queue.record().save());
        self.by_name.entry(queue.name.clone()).insert_entry(queue).into_mut()
    }

    /// Adds a new, empty queue under a random name.
    pub fn create_dynamic(
        &mut self,
        stage: &mut Stage,
        ids: &mut Ids,
        kind: DynamicQueueKind,
        def: QueueDef,
    ) -> &mut Queue {
        let id = QueueId(ids.random());
        self.insert(stage, Queue::new(id, kind.name(ids.random()), def))
    }

    /// Deletes an open queue, and returns how many messages go with it.
    pub fn delete(&mut self, stage: &mut Stage, name: &Name) -> u64 {
        let Some(queue) = self.by_name.remove(name) else { not_open(name) };
        self.expiry_timers.remove(name);
        for lane in Lane::all() {
            self.departures.note(&queue, lane, Span::after(0));
        }
        let occupied = Lane::all().filter(|&lane| queue.lane(lane).depth > 0);
        let occupied: Vec<_> = occupied.collect();
        let fate = Fate::Discarded { user: None, reason: Some(reason::QUEUE_DELETED) };
        for &lane in &occupied {
            stage.record_all_left((name, lane), Span { after: 0, through: stage.last_n() }, fate);
        }
        self.discard(stage, queue.record(), occupied);
        if queue.has_refused_put {
            self.announce_room(stage);
        }
        queue.depth()
    }

    /// Schedules the purge of the entries in these lanes, and then of the queue's record.
    fn discard(&mut self, stage: &mut Stage, stored: StoredQueue, lanes: Vec<Lane>) {
        if lanes.is_empty() {
            for change in stored.forget() {
                stage.push(change);
            }
            return;
        }
        let queue = stored.id;
        self.garbage.push(Garbage::Record(stored));
        for lane in lanes {
            self.garbage
                .push(Garbage::Entries { lane: LaneKey { queue, lane }, through: stage.last_n() });
        }
        stage.request_turn();
    }

    /// Purges one page of what deleted queues and earlier runs have left in the store.
    pub fn purge(&mut self, store: &mut dyn Store, stage: &mut Stage) -> Result<()> {
        let Some(garbage) = self.garbage.pop() else { return Ok(()) };
        stage.request_turn();
        match garbage {
            Garbage::Record(stored) => self.discard(stage, stored, Vec::new()),
            Garbage::Entries { lane, through } => {
                let page = store.heads(lane, Span { after: 0, through }, PURGE_PAGE)?;
                if let Some(last) = page.last() {
                    stage.push(Change::Remove { lane, span: Span { after: 0, through: last.n } });
                    stage.require_commit(false);
                    self.garbage.push(garbage);
                }
            }
        }
        Ok(())
    }

    /// Puts the content that was staged last on an open queue, whatever the queue's limits.
    #[track_caller]
    pub fn add(
        &mut self,
        stage: &mut Stage,
        name: &Name,
        content: &Content,
        envelope: &Envelope,
        source: Source,
    ) {
        let queue = self.existing_mut(name);
        let n = stage.push_entry(queue, content, envelope, source);
        queue.arrivals += 1;
        let lane = queue.lane_mut(content.lane());
        lane.depth += 1;
        lane.newest = n;
        if let Some(time) = envelope.expires_at() {
            self.expiry_timers.bring_forward(name, time);
        }
    }

    /// Removes one message from an open queue, and holds back every reply until that is committed.
    #[track_caller]
    pub fn remove(
        &mut self,
        stage: &mut Stage,
        name: &Name,
        lane: Lane,
        span: Span,
        removal: Removal,
    ) {
        let now = stage.wall();
        match removal {
            Removal::Moved => {}
            Removal::Ended(fate, None) => stage.record_all_left((name, lane), span, fate),
            Removal::Ended(fate, id) => {
                stage.recorder().left(now, (name, lane), [(span.through, id)], fate);
            }
        }
        let queue = self.remove_lazily(stage, name, lane, span, 1);
        queue.last_removal_batch = Some(stage.batch_number());
        let makes_room = std::mem::take(&mut queue.has_refused_put);
        stage.require_commit(lane.persistent);
        self.retained.forget(stage, span.through);
        if makes_room {
            self.announce_room(stage);
        }
    }

    /// Removes the `count` messages in a span of an open queue, without making any reply wait. The
    /// caller records their fate.
    #[track_caller]
    pub fn remove_lazily(
        &mut self,
        stage: &mut Stage,
        name: &Name,
        lane: Lane,
        span: Span,
        count: u64,
    ) -> &mut Queue {
        let Some(queue) = self.by_name.get_mut(name) else { not_open(name) };
        self.departures.note(queue, lane, span);
        queue.departures += count;
        let state = queue.lane_mut(lane);
        // A damaged record of a retained publication may name a message that is not there.
        state.depth = state.depth.saturating_sub(count);
        stage.push_removal(queue.key(lane), span);
        queue
    }

    /// Returns a transmission queue's progress, and has it saved with the next commit.
    #[track_caller]
    pub fn progress_mut(&mut self, stage: &mut Stage, name: &Name) -> &mut Progress {
        stage.commit_soon();
        self.changed_progress.insert(name.clone());
        &mut self.existing_mut(name).progress
    }

    /// Returns the progress records for the next commit. A queue may have been deleted since.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Change> {
        let changed = std::mem::take(&mut self.changed_progress);
        let queues = changed.into_iter().filter_map(|name| self.by_name.get(&name));
        queues.map(|queue| queue.progress.save(queue.id))
    }

    /// When each queue must next be swept for expired messages.
    pub fn expiry_timers(&mut self) -> &mut Timers {
        &mut self.expiry_timers
    }

    pub fn next_expiry(&self) -> Option<u64> {
        self.expiry_timers.next()
    }

    pub fn departures(&mut self) -> &mut Departures {
        &mut self.departures
    }

    /// Lends the departures together with the queues that they are about.
    pub fn departures_with_queues(&mut self) -> (&mut Departures, BTreeMap<QueueId, &Queue>) {
        let by_id = self.by_name.values().map(|queue| (queue.id, queue)).collect();
        (&mut self.departures, by_id)
    }

    /// Sets whether a receiving channel is to be told when a queue may have room again.
    pub fn set_waiting_for_room(&mut self, session: SessionId, is_waiting: bool) {
        if is_waiting {
            self.waiting_for_room.insert(session);
        } else {
            self.waiting_for_room.remove(&session);
        }
    }

    pub fn announce_room(&mut self, stage: &mut Stage) {
        for session in std::mem::take(&mut self.waiting_for_room) {
            stage.notify(session, ReceiverEvent::Room);
        }
    }
}

/// Panics, because continuing would acknowledge a message that is not stored, or lose count of one
/// that is.
#[track_caller]
fn not_open(name: &Name) -> ! {
    panic!("the queue {name} is in use, but is not open")
}
