//! The messages of one queue that readers have passed over because their delivery time is in the
//! future.

use std::collections::BTreeMap;
use xmitq_core::message::Lane;
use xmitq_store::Span;

/// This many delayed messages are tracked one by one. For the rest, each lane keeps only a span
/// that covers them all, and that span is read again when the first of them is due.
const MAX_KNOWN: usize = 16_384;

#[derive(Default)]
pub struct Delays {
    /// The place of each message, by its delivery time and its `n`.
    known: BTreeMap<(u64, u64), (Lane, Span)>,
    /// The first delivery time of the other messages in each lane, and the stretch that they lie in.
    rest: BTreeMap<Lane, (u64, Span)>,
}

impl Delays {
    pub fn add(&mut self, time: u64, lane: Lane, span: Span) {
        self.known.insert((time, span.through), (lane, span));
        if self.known.len() > MAX_KNOWN
            && let Some(((time, _), (lane, span))) = self.known.pop_last()
        {
            let (first_time, stretch) = self.rest.entry(lane).or_insert((time, span));
            *first_time = time.min(*first_time);
            *stretch = stretch.joined(span);
        }
    }

    pub fn next(&self) -> Option<u64> {
        let first = self.known.first_key_value().map(|(&(time, _), _)| time);
        self.rest.values().map(|&(time, _)| time).chain(first).min()
    }

    pub fn take_due(&mut self, now: u64) -> Vec<(Lane, Span)> {
        let known = self.known.extract_if(..=(now, u64::MAX), |_, _| true).map(|(_, place)| place);
        let rest = self.rest.extract_if(.., |_, (time, _)| *time <= now);
        known.chain(rest.map(|(lane, (_, span))| (lane, span))).collect()
    }
}
