//! What has been read before it is asked for, until the next commit. Giving back, expiring or
//! moving many messages reads them one by one, and each would otherwise be a round trip.

use super::*;
use std::collections::BTreeMap;

const MAX_PAGE: Limit = Limit { messages: 1000, bytes: 4 << 20 };
/// A page has so many entries for each that was used of the last, so scattered reads waste little.
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Ahead {
    /// By the key in the table. None for one that is known to be absent.
    pub records: BTreeMap<Vec<u8>, Option<Bytes>>,
    /// For each lane, the last entry that was asked for by itself, and how many were since its last page.
    asked: BTreeMap<LaneKey, (u64, usize)>,
    /// For lanes of one queue, a span and all that is in it.
    pages: BTreeMap<LaneKey, (Span, Vec<Entry>)>,
}

fn only(span: Span) -> Option<u64> {
    (span.after.checked_add(1) == Some(span.through)).then_some(span.through)
}

impl Ahead {
    /// The page to read, once a lane is being read upwards an entry at a time.
    pub fn due(&mut self, lane: LaneKey, span: Span) -> Option<Limit> {
        let n = only(span)?;
        let (last, used) = self.asked.get(&lane).copied().unwrap_or((n, 0));
        let is_due = last < n && self.page(lane, n).is_none();
        self.asked.insert(lane, (n, if is_due { 1 } else { used + 1 }));
        is_due.then_some(Limit { messages: MAX_PAGE.messages.min(used * GROWTH), ..MAX_PAGE })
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

#[cfg(test)]
mod tests {
    use super::*;

    /// How many pages and entries are fetched to read a thousand, so far apart.
    fn cost(apart: u64) -> (usize, usize) {
        let (mut ahead, lane, mut sizes) = (Ahead::default(), conformance::lane(1, 9), Vec::new());
        for n in (1..=1000).map(|n| n * apart) {
            if let Some(limit) = ahead.due(lane, Span::only(n)) {
                let entry =
                    |n| Entry { n, envelope: Bytes::new(), content: Bytes::new(), damage: None };
                let entries = (n..).take(*sizes.push_mut(limit.messages)).map(entry).collect();
                ahead.keep(lane, n - 1, Page { entries, more: true });
            }
        }
        (sizes.len(), sizes.iter().sum())
    }

    #[test]
    fn neighbours_take_few_pages_and_scattered_entries_small_ones() {
        assert_eq!((cost(1), cost(500)), ((5, 1340), (999, 3996)));
    }
}
