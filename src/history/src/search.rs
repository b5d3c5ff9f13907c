//! Finding some messages in the log.

use crate::format::{self, Entry, Header, Run};
use crate::id::{self, IdDigest};
use crate::log::Page;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use xmitq_core::wire::trace::EventKind;

/// A search keeps only the newest this many stays, since programs may give any number of messages
/// the same id.
const MAX_STAYS: usize = 20_000;

/// The time that one copy of a message has spent on one queue.
#[derive(Debug)]
pub struct Stay {
    pub id: Option<String>,
    pub is_file_part: bool,
    /// This is zero for a message that reached no queue.
    pub n: u64,
    /// The message's `n` at the partner that sent it, or on the queue that it was moved from.
    pub from: u64,
    /// This is `None` if the message entered the queue before the history begins.
    pub entered: Option<Arc<Header>>,
    /// This is `None` if the message is still there, or has moved to another stay.
    pub left: Option<Arc<Header>>,
}

/// Give it every page of the log, in order.
#[derive(Default)]
pub struct Search {
    /// Each stored form of the wanted ids, with its text.
    ids: BTreeMap<Vec<u8>, String>,
    /// Whether any of those ends with these two bytes. This rules out most entries at little cost.
    has_ending: Vec<bool>,
    correlation_digests: Vec<[u8; 8]>,
    first_time: Option<u64>,
    stays: VecDeque<Stay>,
    /// How many stays have been dropped from the front of `stays`.
    evicted: usize,
    /// The stays that have not ended, by their `n`. An index counts the evicted stays too.
    open: BTreeMap<u64, usize>,
}

impl Search {
    pub fn for_ids<'a>(ids: impl IntoIterator<Item = &'a str>) -> Self {
        let mut search = Self { has_ending: vec![false; 1 << u16::BITS], ..Self::default() };
        for id in ids.into_iter().flat_map(id::ids_shown_as) {
            let Some(text) = id::text_of(&id) else { continue };
            for stored in [IdDigest::of_bytes(&id).as_stored_id().to_vec(), id] {
                search.has_ending[ending(&stored)] = true;
                search.ids.insert(stored, text.clone());
            }
        }
        search
    }

    pub fn for_correlation_id(text: &str) -> Self {
        let digests = id::ids_shown_as(text).into_iter().map(|id| IdDigest::of_bytes(&id));
        let correlation_digests = digests.map(IdDigest::to_bytes).collect();
        Self { correlation_digests, ..Self::default() }
    }

    /// The time of the oldest event in the history, in milliseconds since 1970.
    pub fn first_time(&self) -> Option<u64> {
        self.first_time
    }

    /// Whether older matches have been left out.
    pub fn has_overflowed(&self) -> bool {
        self.evicted > 0
    }

    pub(crate) fn stays(&self) -> &VecDeque<Stay> {
        &self.stays
    }

    pub fn read(&mut self, page: &Page) {
        for run in page.records.iter().flat_map(format::runs) {
            if let Some(time) = run.time().filter(|&time| time >= page.oldest_time) {
                self.first_time.get_or_insert(time);
                self.read_run(&run);
            }
        }
    }

    fn read_run(&mut self, run: &Run) {
        let mut header = None;
        for entry in run.entries() {
            if !self.may_concern(&entry) {
                continue;
            }
            let Some(header) = header.get_or_insert_with(|| run.header().map(Arc::new)) else {
                return;
            };
            match (header.is_departure(), entry.id) {
                (true, []) => self.end_stays_in_span(&entry, header),
                (true, _) => self.end_stay(&entry, header),
                (false, _) => self.begin_stay(&entry, header),
            }
        }
    }

    fn may_concern(&self, entry: &Entry) -> bool {
        let is_open = |n| self.open.contains_key(&n);
        match entry.id {
            [] => !self.open.is_empty(),
            _ if self.ids.is_empty() => self.is_wanted(entry) || is_open(entry.n),
            _ => self.is_wanted(entry),
        }
    }

    fn is_wanted(&self, entry: &Entry) -> bool {
        entry.correlation_digest.is_some_and(|digest| self.correlation_digests.contains(&digest))
            || (self.has_ending.get(ending(entry.id)) == Some(&true)
                && self.ids.contains_key(entry.id))
    }

    fn begin_stay(&mut self, entry: &Entry, header: &Arc<Header>) {
        if !self.is_wanted(entry) {
            return;
        }
        if header.kind == EventKind::Moved {
            self.open.remove(&entry.from);
        }
        if header.place.is_some() {
            self.open.insert(entry.n, self.evicted + self.stays.len());
        }
        self.push(entry, Some(header.clone()), None);
    }

    fn end_stay(&mut self, entry: &Entry, header: &Arc<Header>) {
        match self.open.remove(&entry.n) {
            Some(index) => self.stays[index - self.evicted].left = Some(header.clone()),
            // The stay of an evicted message is not wanted back.
            None if self.has_overflowed() => {}
            None => self.push(entry, None, Some(header.clone())),
        }
    }

    fn end_stays_in_span(&mut self, entry: &Entry, header: &Arc<Header>) {
        if entry.from >= entry.n {
            return;
        }
        let span = (Bound::Excluded(entry.from), Bound::Included(entry.n));
        let ended = self.open.extract_if(span, |_, index| {
            let stay = &mut self.stays[*index - self.evicted];
            let is_here =
                stay.entered.as_ref().is_some_and(|entered| entered.place == header.place);
            if is_here {
                stay.left = Some(header.clone());
            }
            is_here
        });
        ended.for_each(drop);
    }

    fn push(&mut self, entry: &Entry, entered: Option<Arc<Header>>, left: Option<Arc<Header>>) {
        self.stays.push_back(Stay {
            id: id::text_of(entry.id).or_else(|| self.ids.get(entry.id).cloned()),
            is_file_part: id::is_file_transfer(entry.id),
            n: entry.n,
            from: entry.from,
            entered,
            left,
        });
        if self.stays.len() > MAX_STAYS
            && let Some(oldest) = self.stays.pop_front()
        {
            if self.open.get(&oldest.n) == Some(&self.evicted) {
                self.open.remove(&oldest.n);
            }
            self.evicted += 1;
        }
    }
}

fn ending(id: &[u8]) -> usize {
    id.last_chunk().map_or(0, |bytes| u16::from_be_bytes(*bytes).into())
}
