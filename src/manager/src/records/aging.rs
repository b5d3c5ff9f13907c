//! Records that are forgotten some time after their last use.
//!
//! Each kind has two spaces: the records by key, and an index of them by time. Changes wait in
//! memory until the next commit, so that later requests of the same turn see them.

use super::{Decoded, decode, load, remove, set};
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::fields::{Record, WriteFields};
use xmitq_store::{Change, Result, Space, Store};

pub type Key = [u8; 32];

pub trait Aging: Sized {
    const RECORDS: Space;
    const BY_TIME: Space;

    fn read(record: &Record) -> Decoded<Self>;

    fn write(&self, out: &mut Vec<u8>);

    /// The time from which the record ages, or None while it must be kept.
    fn unused_since(&self) -> Option<u64>;

    /// An entry of the index is out of date if the record has been used again since.
    fn is_indexed_at(&self, indexed_time: u64) -> bool {
        self.unused_since() == Some(indexed_time)
    }
}

pub struct AgingTable<T> {
    /// What has been read or written since the last commit. None means that there is no record.
    loaded: BTreeMap<Key, Option<T>>,
    changed: BTreeSet<Key>,
    expired_entries: Vec<Change>,
}

impl<T> Default for AgingTable<T> {
    fn default() -> Self {
        Self { loaded: BTreeMap::new(), changed: BTreeSet::new(), expired_entries: Vec::new() }
    }
}

impl<T: Aging> AgingTable<T> {
    /// Reads the records together, which takes one round trip to a database on another host.
    pub fn load(&mut self, store: &mut dyn Store, keys: impl Iterator<Item = Key>) -> Result<()> {
        let missing: BTreeSet<_> = keys.filter(|key| !self.loaded.contains_key(key)).collect();
        if missing.len() > 1 {
            store.prefetch_records(
                T::RECORDS,
                &Vec::from_iter(missing.iter().map(|key| &key[..])),
            )?;
        }
        for key in missing {
            self.loaded.insert(key, load(store, T::RECORDS, &key, T::read)?);
        }
        Ok(())
    }

    /// The key must have been given to [`AgingTable::load`] while handling the same request.
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.loaded.get(key)?.as_ref()
    }

    pub fn set(&mut self, key: Key, record: Option<T>) {
        self.loaded.insert(key, record);
        self.changed.insert(key);
    }

    /// Drops the cached records, unless some have changed. Requests that only read would otherwise
    /// fill the memory, since no commit follows them.
    pub fn forget_reads(&mut self) {
        if self.changed.is_empty() {
            self.loaded.clear();
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || !self.expired_entries.is_empty()
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        let Self { loaded, changed, expired_entries: mut changes } = std::mem::take(self);
        for (key, record) in loaded.into_iter().filter(|(key, _)| changed.contains(key)) {
            let Some(record) = record else {
                changes.push(remove(T::RECORDS, key));
                continue;
            };
            changes.push(set(T::RECORDS, key, |out| record.write(out)));
            if let Some(time) = record.unused_since() {
                changes.push(set(T::BY_TIME, [&time.to_be_bytes()[..], &key].concat(), |out| {
                    out.number(1, time);
                    out.field(2, key);
                }));
            }
        }
        changes
    }

    /// Forgets up to `limit` records that have been unused since `cutoff` or earlier. Returns a
    /// lower bound on the last use of the records that remain in the index, or None if none remain.
    pub fn forget_expired(
        &mut self,
        store: &mut dyn Store,
        cutoff: u64,
        limit: usize,
    ) -> Result<Option<u64>> {
        // Most calls find nothing that is due, so only the first entry is read at first.
        match Self::index(store, 1)?.pop() {
            Some(first) if first.time <= cutoff => {}
            first => return Ok(first.map(|first| first.time)),
        }
        let mut due = Self::index(store, limit)?;
        let later = due.split_off(due.partition_point(|entry| entry.time <= cutoff));
        let next = later.first().map(|entry| entry.time).or((due.len() == limit).then_some(cutoff));
        self.load(store, due.iter().map(|entry| entry.key))?;
        for entry in due {
            if self.get(&entry.key).is_some_and(|record| record.is_indexed_at(entry.time)) {
                self.set(entry.key, None);
            }
            self.expired_entries.push(remove(T::BY_TIME, entry.index_key));
        }
        Ok(next)
    }

    fn index(store: &mut dyn Store, limit: usize) -> Result<Vec<IndexEntry>> {
        let mut entries = Vec::new();
        for (index_key, value) in store.records(T::BY_TIME, &[], limit)? {
            let (time, key) = decode(&value, |record| {
                Ok((record.number(1)?, record.required(2, "key")?.array()?))
            })?;
            entries.push(IndexEntry { index_key, time, key });
        }
        Ok(entries)
    }
}

struct IndexEntry {
    index_key: Vec<u8>,
    time: u64,
    key: Key,
}
