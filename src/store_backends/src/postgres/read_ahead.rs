//! A cache of what has been read ahead, which lasts until the next commit. Releasing, expiring or
//! moving many messages reads them one by one, and each read would otherwise be a round trip.

use bytes::Bytes;
use std::collections::BTreeMap;
use xmitq_store::{Entry, LaneKey, Limit, Page, Span};

const MAX_PAGE: Limit = Limit { messages: 1000, bytes: 4 << 20 };
/// The next page has this many entries for each request that the last page served. Sequential reads
/// soon get large pages, and scattered reads waste little.
const GROWTH: usize = 4;

#[derive(Default)]
pub struct ReadAhead {
    /// Records by their key in the table. The value is `None` if the record is known to be absent.
    pub records: BTreeMap<Vec<u8>, Option<Bytes>>,
    /// For each lane, the position of the last entry that was requested by itself, and the number
    /// of such requests since the last page was fetched.
    requests: BTreeMap<LaneKey, (u64, usize)>,
    /// For each lane of one queue, a span and all of the entries in it.
    pages: BTreeMap<LaneKey, (Span, Vec<Entry>)>,
}

/// Returns the span's position, if the span covers exactly one position.
fn single_position(span: Span) -> Option<u64> {
    (span.after.checked_add(1) == Some(span.through)).then_some(span.through)
}

impl ReadAhead {
    /// Records a request. Returns the size of the page to fetch, if the lane is being read upwards
    /// one entry at a time and the cache does not cover this entry.
    pub fn page_to_fetch(&mut self, lane: LaneKey, span: Span) -> Option<Limit> {
        let n = single_position(span)?;
        let (last, request_count) = self.requests.get(&lane).copied().unwrap_or((n, 0));
        let should_fetch = last < n && self.page(lane, n).is_none();
        self.requests.insert(lane, (n, if should_fetch { 1 } else { request_count + 1 }));
        should_fetch.then_some(Limit {
            messages: MAX_PAGE.messages.min(request_count * GROWTH),
            ..MAX_PAGE
        })
    }

    /// Caches a page that begins after `after`, and forgets the pages of other queues.
    pub fn cache_page(&mut self, lane: LaneKey, after: u64, Page { entries, more }: Page) {
        let through = entries.last().filter(|_| more).map_or(u64::MAX, |last| last.n);
        self.pages.retain(|other, _| other.queue == lane.queue);
        self.pages.insert(lane, (Span { after, through }, entries));
    }

    fn page(&self, lane: LaneKey, n: u64) -> Option<&[Entry]> {
        let (span, entries) = self.pages.get(&lane)?;
        (span.after < n && n <= span.through).then_some(entries)
    }

    /// Looks up a span of one entry. The outer `None` means that the cache does not cover the span,
    /// and the inner one that there is no such entry.
    pub fn entry(&self, lane: LaneKey, span: Span) -> Option<Option<Entry>> {
        let n = single_position(span)?;
        let entries = self.page(lane, n)?;
        let index = entries.binary_search_by_key(&n, |entry| entry.n).ok();
        Some(index.map(|index| entries[index].clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many pages and entries are fetched to read a thousand entries that are this far
    /// apart.
    fn cost(apart: u64) -> (usize, usize) {
        let mut read_ahead = ReadAhead::default();
        let lane = xmitq_store::conformance::lane(1, 9);
        let mut sizes = Vec::new();
        for n in (1..=1000).map(|n| n * apart) {
            if let Some(limit) = read_ahead.page_to_fetch(lane, Span::only(n)) {
                let entry =
                    |n| Entry { n, envelope: Bytes::new(), content: Bytes::new(), damage: None };
                let entries = (n..).take(*sizes.push_mut(limit.messages)).map(entry).collect();
                read_ahead.cache_page(lane, n - 1, Page { entries, more: true });
            }
        }
        (sizes.len(), sizes.iter().sum())
    }

    #[test]
    fn neighbours_take_few_pages_and_scattered_entries_small_ones() {
        assert_eq!((cost(1), cost(500)), ((5, 1340), (999, 3996)));
    }
}
