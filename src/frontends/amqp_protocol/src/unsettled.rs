//! The leased messages that one session has been sent and has not settled, by delivery id.

use crate::delivery::DeliveryRange;
use std::collections::{BTreeMap, BTreeSet};

const MAX_RECLAIMED: usize = 65_536;

#[derive(Default)]
pub struct Unsettled {
    /// The client has given these no outcome yet.
    awaiting_outcome: BTreeMap<u32, SentDelivery>,
    /// A transaction holds the outcomes of these, and the client has not settled them.
    enlisted: BTreeMap<u32, SentDelivery>,
    /// These went back to their queues when their links ended, so an outcome comes too late.
    reclaimed: BTreeSet<u32>,
    /// Maps each link's handle to the id of its latest delivery that has been given an outcome.
    latest_outcome: BTreeMap<u32, u32>,
}

#[derive(Clone, Copy)]
pub struct SentDelivery {
    pub id: u32,
    pub handle: u32,
    pub lease: u64,
    /// A delivery that was in a rolled-back transaction counts as failed however it is released.
    pub was_rolled_back: bool,
}

/// Says whether `id` comes after `other`. Delivery ids wrap around.
fn is_later(id: u32, other: u32) -> bool {
    id.wrapping_sub(other).cast_signed() > 0
}

impl Unsettled {
    pub fn add(&mut self, id: u32, handle: u32, lease: u64) {
        self.reclaimed.remove(&id);
        self.awaiting_outcome
            .insert(id, SentDelivery { id, handle, lease, was_rolled_back: false });
    }

    pub fn is_oldest(&self, id: u32) -> bool {
        self.awaiting_outcome.first_key_value().is_some_and(|(&first, _)| first == id)
    }

    /// Records that the client has given these deliveries an outcome, and returns those that had
    /// none before.
    pub fn record_outcome(&mut self, ids: DeliveryRange, is_settled: bool) -> Vec<SentDelivery> {
        let mut taken = Vec::new();
        for segment in ids.segments() {
            let extracted = self.awaiting_outcome.extract_if(segment.clone(), |_, _| true);
            taken.extend(extracted.map(|(_, sent)| sent));
            if is_settled {
                self.enlisted.extract_if(segment, |_, _| true).for_each(drop);
            }
        }
        for sent in &taken {
            let latest = self.latest_outcome.entry(sent.handle).or_insert(sent.id);
            if is_later(sent.id, *latest) {
                *latest = sent.id;
            }
        }
        taken
    }

    /// Says whether the client gave an outcome to an earlier delivery of the link, and to no later
    /// one. That is the case when a client has finished its work, and has only prefetched `sent`.
    pub fn follows_finished_work(&self, sent: &SentDelivery) -> bool {
        self.latest_outcome.get(&sent.handle).is_some_and(|&latest| is_later(sent.id, latest))
    }

    /// Call this once the link has ended, because a new link may be given the same handle.
    pub fn forget_outcomes(&mut self, handle: u32) {
        self.latest_outcome.remove(&handle);
    }

    /// Records that a transaction holds the outcomes of these deliveries, which are still
    /// unsettled.
    pub fn enlist(&mut self, deliveries: &[SentDelivery]) {
        self.enlisted.extend(deliveries.iter().map(|&sent| (sent.id, sent)));
    }

    /// Removes an enlisted delivery, and says whether it was still unsettled. The lease is compared
    /// too, because a new session on the same channel may have reused the id.
    pub fn remove_enlisted(&mut self, sent: SentDelivery) -> bool {
        let is_unsettled = self.enlisted.get(&sent.id).is_some_and(|held| held.lease == sent.lease);
        if is_unsettled {
            self.enlisted.remove(&sent.id);
        }
        is_unsettled
    }

    /// Makes an enlisted delivery wait for an outcome again, and says whether it was still
    /// unsettled.
    pub fn roll_back(&mut self, sent: SentDelivery) -> bool {
        let is_unsettled = self.remove_enlisted(sent);
        if is_unsettled {
            self.awaiting_outcome.insert(sent.id, SentDelivery { was_rolled_back: true, ..sent });
        }
        is_unsettled
    }

    /// Removes a link's deliveries, and returns those that are in no transaction.
    pub fn end_link(&mut self, handle: u32) -> Vec<SentDelivery> {
        self.enlisted.retain(|_, sent| sent.handle != handle);
        let extracted = self.awaiting_outcome.extract_if(.., |_, sent| sent.handle == handle);
        let deliveries: Vec<_> = extracted.map(|(_, sent)| sent).collect();
        self.reclaimed.extend(deliveries.iter().map(|sent| sent.id));
        while self.reclaimed.len() > MAX_RECLAIMED {
            self.reclaimed.pop_first();
        }
        deliveries
    }

    /// Says whether any of these deliveries went back to its queue when its link ended.
    pub fn has_reclaimed(&self, ids: DeliveryRange) -> bool {
        ids.segments().any(|segment| self.reclaimed.range(segment).next().is_some())
    }
}
