//! The batch being gathered for the next commit, and the answers that wait for it.

use super::lanes::Queue;
use super::lapse::Departures;
use super::records::{self, KeyUse, LapsingTable, SeenStamps};
use super::request::ReadyReply;
use super::sweeps::Sweeps;
use super::{ChannelEvent, Checked, Now, Reply, Rule, SessionId, until};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use xmitq_core::message::{Content, Envelope, Envelopes, Lane, Name};
use xmitq_store::{Batch, Change, Result, Span, Store};

/// How long a change that nobody waits for may be left, in the hope of sharing a sync.
const LAZY: Duration = Duration::from_millis(25);

/// About what an entry takes besides its content, in memory and on disk.
const ENTRY: usize = 128;

enum Output {
    Reply(ReadyReply),
    Event(SessionId, ChannelEvent),
}

pub struct Stage {
    batch: Batch,
    /// Of the batch, since the store was opened.
    number: u64,
    bytes: usize,
    envelopes: Envelopes,
    /// Transmission queues whose progress record is out of date.
    progressed: BTreeSet<Name>,
    /// Whoever changes either of these two tables must also call [`Stage::hurry`].
    pub keys: LapsingTable<KeyUse>,
    pub stamps: LapsingTable<SeenStamps>,
    pub departures: Departures,
    /// When a message of a queue may have expired, and when one's delay ends.
    pub sweeps: Sweeps,
    pub delays: Sweeps,
    /// When a subscription that nobody reads is to end.
    pub subscription_timeouts: Sweeps,
    /// An answer rests on the batch.
    urgent: bool,
    due: Option<Instant>,
    events: Vec<Output>,
    /// The last `n` given out, and the last that the store has.
    last_n: u64,
    committed_n: u64,
    now: Now,
    free_space: Option<u64>,
    free_space_read: Option<Instant>,
}

impl Stage {
    pub fn new(last_n: u64, now: Now) -> Self {
        Self {
            batch: Batch::default(),
            number: 0,
            bytes: 0,
            envelopes: Envelopes::default(),
            progressed: BTreeSet::new(),
            keys: LapsingTable::default(),
            stamps: LapsingTable::default(),
            departures: Departures::default(),
            subscription_timeouts: Sweeps::default(),
            sweeps: Sweeps::default(),
            delays: Sweeps::default(),
            urgent: false,
            due: None,
            events: Vec::new(),
            last_n,
            committed_n: last_n,
            now,
            free_space: None,
            free_space_read: None,
        }
    }

    /// The disk is asked once a turn.
    pub fn begin(&mut self, store: &mut dyn Store, now: Now) {
        self.now = now;
        self.keys.forget_reads();
        self.stamps.forget_reads();
        if self.free_space_read.replace(now.instant) != Some(now.instant) {
            self.free_space = store.free_space();
        }
    }

    /// What will be left once the batch is written.
    pub fn free_space(&self) -> Option<u64> {
        self.free_space.map(|free| free.saturating_sub(self.bytes as u64))
    }

    pub fn wall(&self) -> u64 {
        self.now.wall
    }

    pub fn instant(&self) -> Instant {
        self.now.instant
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn last_n(&self) -> u64 {
        self.last_n
    }

    pub fn committed_n(&self) -> u64 {
        self.committed_n
    }

    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Holds back every answer until the batch is committed.
    pub fn hurry(&mut self, sync: bool) {
        self.urgent = true;
        self.batch.sync |= sync;
    }

    /// Stages a change that is committed soon, or with whatever is hurried.
    pub fn push(&mut self, change: Change) {
        self.due.get_or_insert(self.now.instant + LAZY);
        self.batch.changes.push(change);
    }

    pub fn push_synced(&mut self, change: Change) {
        self.push(change);
        self.hurry(true);
    }

    pub fn progressed(&mut self, queue: &Queue) {
        self.due.get_or_insert(self.now.instant + LAZY);
        self.progressed.insert(queue.name.clone());
    }

    pub fn next_sweep(&self) -> Option<Instant> {
        let timers = [&self.sweeps, &self.delays, &self.subscription_timeouts];
        let next = timers.into_iter().filter_map(Sweeps::next).min()?;
        Some(self.now.instant + until(next, self.now))
    }

    /// Stages a content that the following calls of [`Stage::add`] share.
    pub fn content(&mut self, content: &Content) {
        self.bytes += content.encoded().len();
        self.batch.contents.push(content.encoded().clone());
    }

    /// Gives the content, which is the one staged last, a new position on the queue.
    pub fn add(&mut self, queue: &mut Queue, content: &Content, envelope: &Envelope) {
        let lane = content.lane();
        self.last_n += 1;
        self.bytes += ENTRY;
        queue.arrivals += 1;
        let state = queue.lane_mut(lane);
        (state.depth, state.newest) = (state.depth + 1, self.last_n);
        self.batch.changes.push(Change::Add {
            lane: queue.key(lane),
            n: self.last_n,
            arrived: self.now.wall,
            expiry: envelope.lapses(),
            // Nobody gets from a transmission queue, so it is spared the index.
            tag: content.correlation_tag().filter(|_| !queue.is_transmission()),
            envelope: self.envelopes.encode(envelope),
            content: self.batch.contents.len() - 1,
        });
        envelope.lapses().into_iter().for_each(|time| self.sweeps.advance(&queue.name, time));
        let is_exempt = queue.is_transmission() && Rule::SendOnlySynced.is_broken();
        self.hurry(lane.persistent && !is_exempt);
    }

    /// Stages the removal of the `count` messages in the span, without hurry.
    pub fn remove(&mut self, queue: &mut Queue, lane: Lane, span: Span, count: u64) {
        queue.departures += count;
        self.departures.note(queue, lane, span);
        let state = queue.lane_mut(lane);
        state.depth = state.depth.saturating_sub(count);
        let key = queue.key(lane);
        match self.batch.changes.last_mut() {
            Some(Change::Remove { lane, span: last })
                if *lane == key && last.through == span.after =>
            {
                last.through = span.through;
            }
            _ => self.push(Change::Remove { lane: key, span }),
        }
    }

    pub fn reply<T>(&mut self, reply: Reply<T>, result: Checked<T>) {
        self.events.push(Output::Reply(reply.with_result(result)));
    }

    pub fn notify(&mut self, session: SessionId, event: impl Into<ChannelEvent>) {
        self.events.push(Output::Event(session, event.into()));
    }

    pub fn deliver(&mut self, mut on_event: impl FnMut(SessionId, ChannelEvent)) -> usize {
        if self.urgent {
            return 0;
        }
        let count = self.events.len();
        for output in self.events.drain(..) {
            match output {
                Output::Reply(reply) => reply.run(),
                Output::Event(session, event) => on_event(session, event),
            }
        }
        count
    }

    pub fn commit(&mut self, store: &mut dyn Store, queues: &BTreeMap<Name, Queue>) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        let progressed = std::mem::take(&mut self.progressed);
        let progressed = progressed.iter().filter_map(|name| queues.get(name));
        batch.changes.extend(progressed.map(|queue| queue.progress.save(queue.id)));
        batch.changes.extend(self.keys.take_changes());
        batch.changes.extend(self.stamps.take_changes());
        if self.last_n != self.committed_n {
            batch.changes.push(records::counter(self.last_n));
        }
        // Nobody waits for a lazy batch, and its sync is what frees disk space.
        batch.sync |= !self.urgent;
        if !batch.changes.is_empty() {
            store.commit(&batch)?;
        }
        (self.committed_n, self.bytes, self.urgent, self.due) = (self.last_n, 0, false, None);
        self.number += 1;
        self.free_space_read = None;
        Ok(())
    }
}
