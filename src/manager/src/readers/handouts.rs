//! Remembering which messages readers have been given, so that a crash cannot hide a delivery.
//!
//! Leases are only in memory, so each get also writes a record of its messages before its
//! reply. At the next start, whatever those records cover is marked as redelivered.
//!
//! Syncing that record would double the cost of a get. Where the store can name the cache that
//! holds its unsynced commits, one synced record for each queue names that cache instead. If the
//! next start finds another cache, as after a power cut, all that is on the queue is marked.

use crate::base::Base;
use crate::queue::Queue;
use crate::records::Handout;
use crate::stage::Stage;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::{Lane, QueueId};
use xmitq_store::{CacheId, Result, Span, Store};

/// The record with this number covers all that a queue handed out before this start.
const EARLIER_RUNS_RECORD: u64 = 0;
/// The number of the record that names the cache.
const CACHE_RECORD: u64 = 1;

pub struct Handouts {
    /// The cache that holds the store's unsynced commits, if the store can name it.
    cache: Option<CacheId>,
    /// The queues that have a record that names the cache.
    queues_with_cache_record: BTreeSet<QueueId>,
    last_number: u64,
    /// For each record of a get: its queue, and how many of its messages are still held.
    held: BTreeMap<u64, (QueueId, usize)>,
    unstaged: Vec<Handout>,
}

impl Handouts {
    pub fn new(cache: Option<CacheId>) -> Self {
        Self {
            cache,
            queues_with_cache_record: BTreeSet::new(),
            last_number: CACHE_RECORD,
            held: BTreeMap::new(),
            unstaged: Vec::new(),
        }
    }

    /// Begins a record of the leased messages, if there are any, and returns its number. Pass that
    /// number to [`Handouts::end_lease`] as each lease ends.
    pub fn begin(&mut self, queue: QueueId, leased: Vec<(Lane, Span)>) -> Option<u64> {
        if leased.is_empty() {
            return None;
        }
        self.last_number += 1;
        let number = self.last_number;
        self.held.insert(number, (queue, leased.len()));
        self.unstaged.push(Handout { number, queue, spans: merged(leased), cache: None });
        Some(number)
    }

    pub fn end_lease(&mut self, number: u64, stage: &mut Stage) {
        let (queue, held) =
            self.held.get_mut(&number).expect("a handout lasts as long as its leases");
        *held -= 1;
        if *held == 0 {
            stage.push(Handout::forget(*queue, number));
            self.held.remove(&number);
        }
    }

    /// Stages the records that have been begun, and holds back every reply until the next commit.
    pub fn stage(&mut self, stage: &mut Stage) {
        for handout in self.unstaged.drain(..) {
            let queue = handout.queue;
            stage.push(handout.save());
            stage.require_commit(self.cache.is_none());
            if self.cache.is_some() && self.queues_with_cache_record.insert(queue) {
                let named =
                    Handout { number: CACHE_RECORD, queue, spans: Vec::new(), cache: self.cache };
                stage.push_synced(named.save());
            }
        }
    }

    /// Call this when the queue is deleted, or before the last commit of an orderly stop.
    pub fn forget_cache(&mut self, queue: QueueId, stage: &mut Stage) {
        if self.queues_with_cache_record.remove(&queue) {
            stage.push_synced(Handout::forget(queue, CACHE_RECORD));
        }
    }

    /// Gathers the records of earlier runs into one for each queue. The original store kept running
    /// after a backup was made, so any message of a restored store may have been delivered.
    pub fn recall(&self, store: &mut dyn Store, base: &mut Base, is_restored: bool) -> Result<()> {
        let all = Span { after: 0, through: base.stage.last_n() };
        let whole_queue = || Lane::all().filter(|lane| lane.persistent).map(|lane| (lane, all));
        let mut by_queue = BTreeMap::<QueueId, Vec<_>>::new();
        for handout in Handout::load_all(store)? {
            base.stage.push(Handout::forget(handout.queue, handout.number));
            let spans = by_queue.entry(handout.queue).or_default();
            spans.extend(handout.spans);
            if handout.cache.is_some() && handout.cache != self.cache {
                spans.extend(whole_queue());
            }
        }
        for queue in base.queues.iter_mut().filter(|queue| queue.is_read_by_programs()) {
            let mut spans = by_queue.remove(&queue.id).unwrap_or_default();
            if is_restored {
                spans.extend(whole_queue());
            }
            let spans = still_occupied(store, queue, merged(spans))?;
            for &(lane, span) in &spans {
                queue.lane_mut(lane).handed_out.push(span);
            }
            if !spans.is_empty() {
                let earlier =
                    Handout { number: EARLIER_RUNS_RECORD, queue: queue.id, spans, cache: None };
                base.stage.push(earlier.save());
            }
        }
        Ok(())
    }
}

/// Sorts the spans, and joins those that touch.
fn merged(mut spans: Vec<(Lane, Span)>) -> Vec<(Lane, Span)> {
    spans.sort_by_key(|(lane, span)| (*lane, span.after));
    spans.dedup_by(|(lane, span), (kept_lane, kept)| {
        let touches = lane == kept_lane && span.after <= kept.through;
        if touches {
            *kept = kept.joined(*span);
        }
        touches
    });
    spans
}

/// Omits the spans that lie before the oldest message of their lane.
fn still_occupied(
    store: &mut dyn Store,
    queue: &Queue,
    spans: Vec<(Lane, Span)>,
) -> Result<Vec<(Lane, Span)>> {
    let mut kept = Vec::new();
    for of_lane in spans.chunk_by(|a, b| a.0 == b.0) {
        let lane = of_lane[0].0;
        let Some(occupied) = queue.occupied(lane, Span::after(0)) else { continue };
        if let Some(oldest) = store.heads(queue.key(lane), occupied, 1)?.pop() {
            kept.extend(of_lane.iter().filter(|(_, span)| span.through >= oldest.n));
        }
    }
    Ok(kept)
}
