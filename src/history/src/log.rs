//! Keeping the events in the store, within their limits.
//!
//! The log is one stream of bytes, cut into records. A record's key is the offset at which it ends.
//! So the size of the log needs no counter, and a reader's offset stays valid when records are
//! merged.

use crate::format;
use crate::recorder::{RECORD_LEN, Recorder};
use bytes::Bytes;
use std::time::Duration;
use xmitq_store::{Change, Result, Space, Store};

/// The one record of this space says where the tail begins.
const TAIL_START: Space = Space(20);

/// The tail is merged once it has this many records, so that no commit has to delete more.
const MAX_TAIL_RECORDS: usize = 256;
/// A record is deleted only when all of it is too old. So it may span only this part of `keep`.
const RECORDS_PER_KEEP: u32 = 16;

const RECORDS_PER_READ: usize = 8;
const RECORDS_PER_TRIM: usize = 32;

/// What the log may hold at this moment.
pub struct Limits {
    pub max_size: u64,
    /// Events from before this time, in milliseconds since 1970, are too old.
    pub oldest_time: u64,
}

/// Some records of the log, in order.
#[derive(Debug, Default)]
pub struct Page {
    pub(crate) records: Vec<Bytes>,
    /// Events from before this time are to be ignored, since they only wait for the rest of their
    /// record to become too old.
    pub(crate) oldest_time: u64,
    /// The offset from which to read on.
    pub next: u64,
    /// Nothing followed when this page was read.
    pub is_last: bool,
}

pub struct Log {
    start: u64,
    end: u64,
    /// No event of the first record is later than this. It is zero until that record has been read.
    first_record_time: u64,
    tail: Tail,
}

/// The newest records. Each commit writes its own, which may be tiny, and reading millions of those
/// would be slow. So they are merged into one from time to time.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    keys: Vec<u64>,
    /// When the first of these records was written.
    since: u64,
}

impl Log {
    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let tail_start = store.record(TAIL_START, &[])?.map_or(0, |value| decode_offset(&value));
        let mut end = tail_start;
        while let Some(last) = read_after(store, end, MAX_TAIL_RECORDS)?.last() {
            end = last.end;
        }
        let start = read_after(store, 0, 1)?.first().map_or(end, StoredRecord::start);
        Ok(Self { start, end, first_record_time: 0, tail: Tail::default() })
    }

    pub fn size(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// Returns the changes that store what has been recorded. They must be committed before the
    /// log is next read or trimmed.
    pub fn append(&mut self, recorder: &mut Recorder, now: u64, keep: Duration) -> Vec<Change> {
        let mut changes = Vec::new();
        let end_before = self.end;
        let mut has_merged = false;
        for record in recorder.take_records() {
            let tail = &self.tail;
            let is_tail_full = tail.bytes.len() + record.len() > RECORD_LEN
                || tail.keys.len() == MAX_TAIL_RECORDS
                || u128::from(now.abs_diff(tail.since)) > (keep / RECORDS_PER_KEEP).as_millis();
            if is_tail_full {
                std::mem::take(&mut self.tail).merge(&mut changes);
                self.tail.since = now;
                has_merged = true;
            }
            self.end += record.len() as u64;
            self.tail.bytes.extend_from_slice(&record);
            self.tail.keys.push(self.end);
            changes.push(set(self.end, record));
        }
        if has_merged {
            changes.push(save_tail_start(end_before));
        }
        changes
    }

    /// The log must be trimmed once this time, in milliseconds since 1970, is too old.
    pub fn first_record_time(&self) -> Option<u64> {
        (self.size() > 0).then_some(self.first_record_time)
    }

    pub fn needs_trimming(&self, limits: &Limits) -> bool {
        self.size() > limits.max_size
            || self.first_record_time().is_some_and(|time| time <= limits.oldest_time)
    }

    /// Returns the changes that delete some of the oldest records, if those are beyond the limits.
    pub fn trim(&mut self, store: &mut dyn Store, limits: &Limits) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        // The log usually exceeds its size by little, and then few records need to be read.
        let excess = self.size().saturating_sub(limits.max_size) as usize;
        let count = if excess > 0 { excess / RECORD_LEN + 2 } else { RECORDS_PER_TRIM };
        let records = read_after(store, self.start, count.min(RECORDS_PER_TRIM))?;
        if records.is_empty() {
            // The rest was lost when a damaged database was rebuilt.
            self.start = self.end;
        }
        for record in records {
            let times = format::runs(&record.bytes).filter_map(|run| run.time());
            self.first_record_time = times.max().unwrap_or(0);
            if !self.needs_trimming(limits) {
                break;
            }
            changes.push(remove(record.end));
            self.start = record.end;
            self.first_record_time = 0;
        }
        if self.tail.keys.first().is_some_and(|&first| first <= self.start) {
            // Merging would bring the deleted records back.
            self.tail = Tail::default();
        }
        Ok(changes)
    }

    /// Reads about `max_bytes` of what follows an offset. The first offset is zero.
    pub fn read(
        &self,
        store: &mut dyn Store,
        after: u64,
        max_bytes: usize,
        limits: &Limits,
    ) -> Result<Page> {
        let mut page = Page {
            next: after.max(self.start),
            oldest_time: limits.oldest_time,
            ..Page::default()
        };
        let mut cost = 0;
        while cost < max_bytes && !page.is_last {
            let count = RECORDS_PER_READ.max((max_bytes - cost) / RECORD_LEN);
            let records = read_after(store, page.next, count)?;
            page.is_last = records.len() < count;
            for record in records {
                // A merged record may begin with what the reader has had already.
                let seen = page.next.saturating_sub(record.start()) as usize;
                page.records.push(record.bytes.slice(seen..));
                page.next = record.end;
                cost += record.bytes.len().max(RECORD_LEN / RECORDS_PER_READ);
            }
        }
        Ok(page)
    }
}

impl Tail {
    /// Replaces the records with one, under the key of the last.
    fn merge(mut self, changes: &mut Vec<Change>) {
        if let Some(last) = self.keys.pop()
            && !self.keys.is_empty()
        {
            changes.extend(self.keys.into_iter().map(remove));
            changes.push(set(last, self.bytes));
        }
    }
}

struct StoredRecord {
    end: u64,
    bytes: Bytes,
}

impl StoredRecord {
    fn start(&self) -> u64 {
        self.end.saturating_sub(self.bytes.len() as u64)
    }
}

fn read_after(store: &mut dyn Store, offset: u64, count: usize) -> Result<Vec<StoredRecord>> {
    let records = store.records(Space::HISTORY, &(offset + 1).to_be_bytes(), count)?;
    let decode = |(key, bytes): (Vec<u8>, Bytes)| StoredRecord { end: decode_offset(&key), bytes };
    Ok(records.into_iter().map(decode).filter(|record| record.end > offset).collect())
}

/// No log is long enough to use the highest bits, so a damaged offset cannot overflow.
fn decode_offset(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_be_bytes) & u64::MAX >> 2
}

fn set(end: u64, value: Vec<u8>) -> Change {
    Change::SetRecord { space: Space::HISTORY, key: end.to_be_bytes().into(), value }
}

fn remove(end: u64) -> Change {
    Change::RemoveRecord { space: Space::HISTORY, key: end.to_be_bytes().into() }
}

fn save_tail_start(offset: u64) -> Change {
    Change::SetRecord { space: TAIL_START, key: Vec::new(), value: offset.to_be_bytes().into() }
}
