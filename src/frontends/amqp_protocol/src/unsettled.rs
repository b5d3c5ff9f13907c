//! The leased messages that one session has been sent, by their delivery ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

const MAX_FORGOTTEN: usize = 65_536;

#[derive(Default)]
pub struct Unsettled {
    open: BTreeMap<u32, Sent>,
    /// A transaction has their outcomes, and the client has not settled them.
    enlisted: BTreeMap<u32, Sent>,
    /// They went back with their links, so an outcome comes too late for them.
    forgotten: BTreeSet<u32>,
    /// For each link, the latest delivery that the client has given an outcome.
    latest_outcome: BTreeMap<u32, u32>,
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub id: u32,
    pub handle: u32,
    pub lease: u64,
    /// A transaction that had it was rolled back, so it counts as delivered however it goes back.
    pub has_failed: bool,
}

/// From the first id to the last, which may wrap around.
fn ranges((first, last): (u32, u32)) -> impl Iterator<Item = RangeInclusive<u32>> {
    let wraps = first > last;
    [Some(first..=if wraps { u32::MAX } else { last }), wraps.then_some(0..=last)]
        .into_iter()
        .flatten()
}

/// Delivery ids wrap around.
fn is_later(id: u32, other: u32) -> bool {
    id.wrapping_sub(other).cast_signed() > 0
}

impl Unsettled {
    pub fn add(&mut self, id: u32, handle: u32, lease: u64) {
        self.forgotten.remove(&id);
        self.open.insert(id, Sent { id, handle, lease, has_failed: false });
    }

    pub fn is_oldest(&self, id: u32) -> bool {
        self.open.first_key_value().is_some_and(|(&first, _)| first == id)
    }

    /// Those that have no outcome yet.
    pub fn take(&mut self, ids: (u32, u32), is_settled: bool) -> Vec<Sent> {
        let mut taken = Vec::new();
        for range in ranges(ids) {
            taken.extend(self.open.extract_if(range.clone(), |_, _| true).map(|(_, sent)| sent));
            if is_settled {
                self.enlisted.extract_if(range, |_, _| true).for_each(drop);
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

    /// Whether the client had dealt with every earlier message of the link, and with none after.
    /// A client that has done all its work leaves the messages that it has prefetched like that.
    pub fn follows_finished_work(&self, sent: &Sent) -> bool {
        self.latest_outcome.get(&sent.handle).is_some_and(|&latest| is_later(sent.id, latest))
    }

    /// Call it once the link has ended, since a new link may be given the same handle.
    pub fn forget_outcomes(&mut self, handle: u32) {
        self.latest_outcome.remove(&handle);
    }

    pub fn enlist(&mut self, all: &[Sent]) {
        self.enlisted.extend(all.iter().map(|&sent| (sent.id, sent)));
    }

    /// Says whether it was still unsettled. Its id may since have gone to another, in a new session.
    pub fn discharge(&mut self, Sent { id, lease, .. }: Sent) -> bool {
        self.enlisted.extract_if(id..=id, |_, sent| sent.lease == lease).next().is_some()
    }

    /// Says whether it is the client's again.
    pub fn roll_back(&mut self, sent: Sent) -> bool {
        let is_unsettled = self.discharge(sent);
        self.open.extend(is_unsettled.then_some((sent.id, Sent { has_failed: true, ..sent })));
        is_unsettled
    }

    /// Returns those of the link that no transaction has.
    pub fn end_link(&mut self, handle: u32) -> Vec<Sent> {
        self.enlisted.retain(|_, sent| sent.handle != handle);
        let ended: Vec<_> = self
            .open
            .extract_if(.., |_, sent| sent.handle == handle)
            .map(|(_, sent)| sent)
            .collect();
        self.forgotten.extend(ended.iter().map(|sent| sent.id));
        while self.forgotten.len() > MAX_FORGOTTEN {
            self.forgotten.pop_first();
        }
        ended
    }

    pub fn has_forgotten(&self, ids: (u32, u32)) -> bool {
        ranges(ids).any(|range| self.forgotten.range(range).next().is_some())
    }
}
