//! What has been read before it is asked for, until the next commit. Giving back, expiring or
//! moving many messages reads them one by one, and each would otherwise be a round trip.

use super::*;
use std::collections::BTreeMap;

pub const PAGE: Limit = Limit { messages: 1000, bytes: 4 << 20 };

#[derive(Default)]
pub struct Ahead {
    /// By the key in the table. None for one that is known to be absent.
    pub records: BTreeMap<Vec<u8>, Option<Bytes>>,
    /// For each lane, the last entry that was asked for by itself.
    asked: BTreeMap<LaneKey, u64>,
    /// For lanes of one queue, a span and all that is in it.
    pages: BTreeMap<LaneKey, (Span, Vec<Entry>)>,
}

fn only(span: Span) -> Option<u64> {
    (span.after.checked_add(1) == Some(span.through)).then_some(span.through)
}

impl Ahead {
    /// It is once a lane is being read upwards, an entry at a time.
    pub fn is_due(&mut self, lane: LaneKey, span: Span) -> bool {
        let Some(n) = only(span) else { return false };
        self.asked.insert(lane, n).is_some_and(|last| last < n) && self.page(lane, n).is_none()
    }

    pub fn keep(&mut self, lane: LaneKey, after: u64, Page { entries, more }: Page) {
        let through = entries.last().filter(|_| more).map_or(u64::MAX, |last| last.n);
        self.pages.retain(|other, _| other.queue == lane.queue);
        self.pages.insert(lane, (Span { after, through }, entries));
    }

    fn page(&self, lane: LaneKey, n: u64) -> Option<&[Entry]> {
        let (span, entries) = self.pages.get(&lane)?;
        (span.after < n && n <= span.through).then_some(entries)
    }

    pub fn entry(&self, lane: LaneKey, span: Span) -> Option<Option<Entry>> {
        let n = only(span)?;
        let entries = self.page(lane, n)?;
        Some(entries.binary_search_by_key(&n, |entry| entry.n).ok().map(|at| entries[at].clone()))
    }
}
