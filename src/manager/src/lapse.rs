//! Forgetting dedupe keys and the stamps of publications, in short steps between commits.
//!
//! Each queued copy of a message with a key has a *watch*. Messages leave in whole spans and
//! without being read, so the spans are noted, and their watches are looked up here afterwards.
//! When the last watch of a key ends, the key begins to age.

use super::lanes::Queue;
use super::records::{KeyUse, Watch};
use super::{Manager, Now, until};
use std::collections::BTreeMap;
use std::time::Duration;
use xmitq_core::message::{Lane, QueueId};
use xmitq_store::{LaneKey, Result, Span, Store};

/// The most records, and the most spans, that one step deals with.
const STEP: usize = 1000;
const SPANS_PER_STEP: usize = 64;
const INTERVAL: Duration = Duration::from_millis(500);
/// Beyond this many in one lane, spans are joined into one. That costs reading, and no accuracy.
const MAX_SPANS: usize = 4096;

/// Spans from which messages with dedupe keys may have left.
#[derive(Default)]
pub struct Departures(BTreeMap<LaneKey, Vec<Span>>);

impl Departures {
    pub fn note(&mut self, queue: &Queue, lane: Lane, span: Span) {
        let through = span.through.min(queue.lane(lane).newest_keyed);
        self.add(queue.key(lane), Span { through, ..span });
    }

    fn add(&mut self, lane: LaneKey, span: Span) {
        if span.after >= span.through {
            return;
        }
        let spans = self.0.entry(lane).or_default();
        match spans.last_mut() {
            Some(last) if last.after <= span.through && span.after <= last.through => {
                *last = last.joined(span);
            }
            _ => spans.push(span),
        }
        if spans.len() > MAX_SPANS {
            *spans = vec![spans.iter().copied().fold(span, Span::joined)];
        }
    }

    fn pop(&mut self) -> Option<(LaneKey, Span)> {
        let mut entry = self.0.first_entry()?;
        let popped = (*entry.key(), entry.get_mut().pop()?);
        if entry.get().is_empty() {
            entry.remove();
        }
        Some(popped)
    }
}

impl Manager {
    /// The spans that were noted before a restart are lost, so every watch is checked once.
    pub(super) fn check_all_watches(&mut self, store: &mut dyn Store) -> Result<()> {
        let through = self.stage.last_n();
        let mut by_id: BTreeMap<_, _> =
            self.queues.values_mut().map(|queue| (queue.id, queue)).collect();
        for lane in Watch::lanes(store)? {
            if let Some(queue) = by_id.get_mut(&lane.queue) {
                queue.lane_mut(lane.lane).newest_keyed = through;
            }
            self.stage.departures.add(lane, Span { after: 0, through });
        }
        Ok(())
    }

    pub(super) fn lapse_soon(&mut self) {
        let soon = self.stage.instant() + INTERVAL;
        self.lapse_due = Some(self.lapse_due.map_or(soon, |due| due.min(soon)));
    }

    pub(super) fn lapse_records(&mut self, store: &mut dyn Store, now: Now) -> Result<()> {
        if !self.stage.departures.0.is_empty() {
            self.lapse_soon();
        }
        if self.lapse_due.is_none_or(|due| due > now.instant) {
            return Ok(());
        }
        let ended = self.ended_watches(store)?;
        let mut waits = Vec::new();
        if !self.stage.departures.0.is_empty() {
            waits.push(Duration::ZERO);
        } else if !ended.is_empty() {
            waits.push(INTERVAL);
        }
        self.end_watches(store, ended, now.wall)?;

        let wait_for = |next: u64, cutoff: u64| match next <= cutoff {
            true => Duration::ZERO,
            false => until(next, Now { wall: cutoff, ..now }).max(INTERVAL),
        };
        let cutoff = self.clock.ago(self.definitions.dedupe_window);
        waits.extend(self.stage.keys.lapse(store, cutoff, STEP)?.map(|it| wait_for(it, cutoff)));
        let cutoff = self.clock.ago(self.stamp_memory());
        waits.extend(self.stage.stamps.lapse(store, cutoff, STEP)?.map(|it| wait_for(it, cutoff)));

        self.lapse_due = waits.into_iter().min().map(|wait| now.instant + wait);
        if self.stage.keys.has_changes() || self.stage.stamps.has_changes() {
            self.stage.hurry(false);
        }
        Ok(())
    }

    /// Finds the watches whose messages have left, in as many spans as fit one step.
    fn ended_watches(&mut self, store: &mut dyn Store) -> Result<Vec<Watch>> {
        let mut ended = BTreeMap::new();
        if self.stage.departures.0.is_empty() {
            return Ok(Vec::new());
        }
        let by_id: BTreeMap<QueueId, &Queue> =
            self.queues.values().map(|queue| (queue.id, queue)).collect();
        let mut checked = 0;
        for _ in 0..SPANS_PER_STEP {
            let Some((lane, span)) = self.stage.departures.pop() else { break };
            let watches = Watch::within(store, lane, span, STEP)?;
            let (Some(first), Some(last)) = (watches.first(), watches.last()) else { continue };
            let watched = Span { after: first.n - 1, through: last.n };
            let occupied = by_id.get(&lane.queue).and_then(|it| it.occupied(lane.lane, watched));
            let present = match occupied {
                Some(span) => store.heads(lane, span, STEP)?,
                None => Vec::new(),
            };
            // A full page says nothing of the messages beyond its last.
            let known = present.get(STEP - 1).map_or(last.n, |head| head.n);
            if watches.len() == STEP || known < last.n {
                self.stage.departures.add(lane, Span { after: known, ..span });
            }
            checked += watches.len() + present.len();
            for watch in watches.into_iter().filter(|watch| watch.n <= known) {
                if present.binary_search_by_key(&watch.n, |head| head.n).is_err() {
                    // Spans may overlap, and a watch must not end twice.
                    ended.insert((lane, watch.n), watch);
                }
            }
            if checked >= STEP {
                break;
            }
        }
        Ok(ended.into_values().collect())
    }

    fn end_watches(&mut self, store: &mut dyn Store, watches: Vec<Watch>, now: u64) -> Result<()> {
        self.stage.keys.load(store, watches.iter().map(|watch| watch.key))?;
        for watch in watches {
            self.stage.push(watch.forget());
            self.stage.hurry(false);
            if let Some(used) = self.stage.keys.get(&watch.key) {
                let watches = used.watches.saturating_sub(1);
                let used = KeyUse { watches, left: (watches == 0).then_some(now), ..used.clone() };
                self.stage.keys.set(watch.key, Some(used));
            }
        }
        Ok(())
    }
}
