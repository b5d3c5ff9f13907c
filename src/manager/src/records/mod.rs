//! The queue manager's own state, as store records. `docs/internals/store-format.md` lists them.
//!
//! A function that returns a [`Change`] only describes the write. Its caller stages it.

use bytes::Bytes;
use std::collections::BTreeMap;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};
use xmitq_core::message::{Name, QueueId};
use xmitq_core::wire::admin::Inhibits;
use xmitq_store::{Change, Result, Space, Store, StoreError};

mod aging;
pub mod cluster;
mod handouts;
mod keys;
mod marks;
mod progress;
mod runs;
mod services;
mod topics;

pub use aging::{AgingTable, Key};
pub use handouts::Handout;
pub use keys::{FirstMessage, KeyUse, SeenStamps, Watch};
pub use marks::Origin;
pub use progress::Progress;
pub use runs::Runs;
pub use services::{RecordChange, RecordQuery};
pub use topics::{Note, Subscription, load_retained, save_retained};

const MANAGER: Space = Space(1);
const RUNS: Space = Space(2);
const QUEUES: Space = Space(3);
const PROGRESS: Space = Space(4);
const MARKS: Space = Space(5);
const STOPPED: Space = Space(6);
const INHIBITED: Space = Space(7);
const KEYS: Space = Space::DEDUPE_KEYS;
const WATCHES: Space = Space(9);
const KEYS_LEFT: Space = Space(10);
const SUBSCRIPTIONS: Space = Space(11);
const RETAINED: Space = Space(12);
const MEMBERS: Space = Space(13);
const PINS: Space = Space(14);
const HANDOUTS: Space = Space(15);
const STAMPS: Space = Space(16);
const STAMPS_BY_TIME: Space = Space(17);
const SERVICES: Space = Space(18);

const NAME: &[u8] = b"name";
const COUNTER: &[u8] = b"counter";
const CLOCK_JUMP: &[u8] = b"leap";
const BACKUP: &[u8] = b"backup";

/// No store counts this far, so a record with such an `n` is damaged.
const MAX_N: u64 = 1 << 62;

type Decoded<T> = std::result::Result<T, Malformed>;

fn set(space: Space, key: impl AsRef<[u8]>, write: impl FnOnce(&mut Vec<u8>)) -> Change {
    let mut value = Vec::new();
    write(&mut value);
    Change::SetRecord { space, key: key.as_ref().to_vec(), value }
}

fn remove(space: Space, key: impl AsRef<[u8]>) -> Change {
    Change::RemoveRecord { space, key: key.as_ref().to_vec() }
}

fn decode<T>(value: &Bytes, read: impl Fn(&Record) -> Decoded<T>) -> Result<T> {
    let decoded = Record::new(fields::read(value)).and_then(|record| read(&record));
    decoded.map_err(|why| {
        StoreError::Damaged(format!("one of its internal records cannot be read: {why}"))
    })
}

fn read_n(record: &Record, tag: u64) -> Decoded<u64> {
    Some(record.number(tag)?).filter(|&n| n < MAX_N).ok_or(Malformed::Invalid(tag))
}

fn load<T>(
    store: &mut dyn Store,
    space: Space,
    key: &[u8],
    read: impl Fn(&Record) -> Decoded<T>,
) -> Result<Option<T>> {
    store.record(space, key)?.map(|value| decode(&value, read)).transpose()
}

fn load_all<T>(
    store: &mut dyn Store,
    space: Space,
    read: impl Fn(&Record) -> Decoded<T>,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    let mut from = Vec::new();
    loop {
        let page = store.records(space, &from, 1000)?;
        let Some((last, _)) = page.last() else { return Ok(all) };
        from = [last, &[0][..]].concat();
        for (_, value) in &page {
            all.push(decode(value, &read)?);
        }
    }
}

pub fn save_agent_name(name: &Name) -> Change {
    set(MANAGER, NAME, |out| out.field(1, name))
}

pub fn load_agent_name(store: &mut dyn Store) -> Result<Option<Name>> {
    load(store, MANAGER, NAME, |record| record.required(1, "name")?.text())
}

pub fn save_counter(last_n: u64) -> Change {
    set(MANAGER, COUNTER, |out| out.number(1, last_n))
}

pub fn load_counter(store: &mut dyn Store) -> Result<u64> {
    Ok(load(store, MANAGER, COUNTER, |record| read_n(record, 1))?.unwrap_or(0))
}

/// The latest jumps of the wall clock, in milliseconds.
#[derive(Default)]
pub struct ClockJump {
    /// How far the clock has jumped forwards in all.
    pub by: u64,
    /// The time that it showed after the last jump.
    pub to: u64,
}

impl ClockJump {
    pub fn save(&self) -> Change {
        set(MANAGER, CLOCK_JUMP, |out| {
            out.number(1, self.by);
            out.number(2, self.to);
        })
    }

    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let read = |record: &Record| Ok(Self { by: record.number(1)?, to: record.number(2)? });
        Ok(load(store, MANAGER, CLOCK_JUMP, read)?.unwrap_or_default())
    }
}

/// Returns the changes that label a store as a backup, so that it can be told from its original.
pub fn backup_label_changes() -> Vec<Change> {
    vec![set(MANAGER, BACKUP, |_| {})]
}

/// If the store is a backup that has not run yet, returns the change that removes its label.
pub fn backup_label_removal(store: &mut dyn Store) -> Result<Option<Change>> {
    Ok(store.record(MANAGER, BACKUP)?.map(|_| remove(MANAGER, BACKUP)))
}

/// Stores whether a channel is stopped. `None` removes the setting.
pub fn save_stop(ChannelKey { name, partner }: &ChannelKey, stopped: Option<bool>) -> Change {
    let key = partner.as_ref().map_or(name.to_string(), |partner| format!("{name}\0{partner}"));
    let Some(stopped) = stopped else { return remove(STOPPED, key) };
    set(STOPPED, key, |out| {
        out.field(1, name);
        out.optional(2, partner.as_ref());
        out.nonzero(3, !stopped);
    })
}

pub fn load_stops(store: &mut dyn Store) -> Result<BTreeMap<ChannelKey, bool>> {
    let all = load_all(store, STOPPED, |record| {
        let key =
            ChannelKey { name: record.required(1, "channel")?.text()?, partner: record.text(2)? };
        Ok((key, !record.flag(3)?))
    })?;
    Ok(all.into_iter().collect())
}

pub fn save_inhibits(queue: &Name, inhibits: Inhibits) -> Change {
    if inhibits == Inhibits::default() {
        return remove(INHIBITED, queue);
    }
    set(INHIBITED, queue, |out| {
        out.field(1, queue);
        out.nonzero(2, inhibits.puts);
        out.nonzero(3, inhibits.gets);
    })
}

pub fn load_inhibits(store: &mut dyn Store) -> Result<BTreeMap<Name, Inhibits>> {
    let all = load_all(store, INHIBITED, |record| {
        let inhibits = Inhibits { puts: record.flag(2)?, gets: record.flag(3)? };
        Ok((record.required(1, "queue")?.text()?, inhibits))
    })?;
    Ok(all.into_iter().collect())
}

pub struct StoredQueue {
    pub name: Name,
    pub id: QueueId,
    pub kind: String,
}

impl StoredQueue {
    pub fn load_all(store: &mut dyn Store) -> Result<Vec<Self>> {
        load_all(store, QUEUES, |record| {
            Ok(Self {
                name: record.required(1, "name")?.text()?,
                id: QueueId(record.required(2, "id")?.array()?),
                kind: record.required(3, "type")?.text()?,
            })
        })
    }

    pub fn save(&self) -> Change {
        set(QUEUES, &self.name, |out| {
            out.field(1, &self.name);
            out.field(2, self.id.0);
            out.field(3, &self.kind);
        })
    }

    pub fn forget(&self) -> [Change; 2] {
        [remove(QUEUES, &self.name), remove(PROGRESS, self.id.0)]
    }
}
