//! The spans behind a reader's cursor in which a message may be waiting for it.

use std::collections::{BTreeMap, VecDeque};
use xmitq_core::message::Lane;
use xmitq_store::Span;

/// If a lane has more gaps than this, neighbours are joined, and the reader reads what lies
/// between.
const MAX_GAPS: usize = 1024;

/// The gaps of each lane are in order, and none touches another.
#[derive(Default)]
pub struct Gaps(BTreeMap<Lane, VecDeque<Span>>);

impl Gaps {
    pub fn first(&self, lane: Lane) -> Option<Span> {
        self.0.get(&lane)?.front().copied()
    }

    pub fn add(&mut self, lane: Lane, span: Span) {
        let gaps = self.0.entry(lane).or_default();
        let from = gaps.partition_point(|gap| gap.through < span.after);
        let to = gaps.partition_point(|gap| gap.after <= span.through);
        let joined = gaps.drain(from..to).fold(span, Span::joined);
        gaps.insert(from, joined);
        if gaps.len() > MAX_GAPS {
            let pairs = gaps.make_contiguous().chunks(2);
            *gaps = pairs.filter_map(|pair| pair.iter().copied().reduce(Span::joined)).collect();
        }
    }

    pub fn close_through(&mut self, lane: Lane, n: u64) {
        let Some(gaps) = self.0.get_mut(&lane) else { return };
        gaps.drain(..gaps.partition_point(|gap| gap.through <= n));
        match gaps.front_mut() {
            Some(first) => first.after = first.after.max(n),
            None => {
                self.0.remove(&lane);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_gaps_take_bounded_memory_and_none_is_forgotten() {
        let mut gaps = Gaps::default();
        let lane = Lane::persistent(Default::default());
        let mut all: Vec<u64> = (1..=5000).map(|n| n * 3).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut all);
        for n in all {
            gaps.add(lane, Span::only(n));
        }
        assert!(gaps.0[&lane].len() <= MAX_GAPS);
        for n in (1..=5000).map(|n| n * 3) {
            gaps.close_through(lane, n - 1);
            assert_eq!(gaps.first(lane).map(|gap| gap.after), Some(n - 1));
        }
        gaps.close_through(lane, 15_000);
        assert!(gaps.0.is_empty());
    }
}
