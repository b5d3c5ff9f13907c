//! The queue manager's own state, as store records. `docs/store-format.md` lists them.

use super::StoppedChannels;
use bytes::Bytes;
use std::collections::BTreeMap;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::fields::{self, Malformed, Record, WriteFields};
use xmitq_core::message::{Name, Position, Priority, QueueId, RunId, StoreId};
use xmitq_core::wire::Mark;
use xmitq_core::wire::admin::Inhibits;
use xmitq_store::{CacheId, Change, Result, Space, Span, Store, StoreError};

pub mod cluster;
mod handouts;
mod keys;
mod lapsing;
mod topics;

pub use handouts::Handout;
pub use keys::{FirstMessage, KeyUse, SeenStamps, Watch};
use lapsing::Lapsing;
pub use lapsing::{Key, LapsingTable};
pub use topics::{Note, Subscription, load_retained, retained};

const MANAGER: Space = Space(1);
const RUNS: Space = Space(2);
const QUEUES: Space = Space(3);
const PROGRESS: Space = Space(4);
const MARKS: Space = Space(5);
const STOPPED: Space = Space(6);
const INHIBITED: Space = Space(7);
const KEYS: Space = Space(8);
const WATCHES: Space = Space(9);
const KEYS_LEFT: Space = Space(10);
const SUBSCRIPTIONS: Space = Space(11);
const RETAINED: Space = Space(12);
const MEMBERS: Space = Space(13);
const PINS: Space = Space(14);
const HANDOUTS: Space = Space(15);
const STAMPS: Space = Space(16);
const STAMPS_BY_TIME: Space = Space(17);

const NAME: &[u8] = b"name";
const COUNTER: &[u8] = b"counter";
const LEAP: &[u8] = b"leap";
const BACKUP: &[u8] = b"backup";

/// No store counts this far, so a record that says so is wrong.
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
    decoded.map_err(|why| StoreError::Damaged(format!("a record cannot be read: {why}")))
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
    let (mut all, mut from) = (Vec::new(), Vec::new());
    loop {
        let page = store.records(space, &from, 1000)?;
        let Some((last, _)) = page.last() else { return Ok(all) };
        from = [last, &[0][..]].concat();
        for (_, value) in &page {
            all.push(decode(value, &read)?);
        }
    }
}

pub fn manager(name: &Name) -> Change {
    set(MANAGER, NAME, |out| out.field(1, name))
}

pub fn load_manager(store: &mut dyn Store) -> Result<Option<Name>> {
    load(store, MANAGER, NAME, |record| record.need(1, "name")?.text())
}

pub fn counter(last_n: u64) -> Change {
    set(MANAGER, COUNTER, |out| out.number(1, last_n))
}

pub fn load_counter(store: &mut dyn Store) -> Result<u64> {
    Ok(load(store, MANAGER, COUNTER, |record| read_n(record, 1))?.unwrap_or(0))
}

/// The latest jumps of the wall clock, in milliseconds: how far forwards in all, and where it landed.
#[derive(Default)]
pub struct Leap {
    pub by: u64,
    pub to: u64,
}

impl Leap {
    pub fn save(&self) -> Change {
        set(MANAGER, LEAP, |out| {
            out.number(1, self.by);
            out.number(2, self.to);
        })
    }

    pub fn load(store: &mut dyn Store) -> Result<Self> {
        let read = |record: &Record| Ok(Self { by: record.number(1)?, to: record.number(2)? });
        Ok(load(store, MANAGER, LEAP, read)?.unwrap_or_default())
    }
}

/// What tells a backup from its original.
pub fn backup_marks() -> Vec<Change> {
    vec![set(MANAGER, BACKUP, |_| {})]
}

/// If the store is a backup that has not run yet, the change that says it now has.
pub fn take_backup_mark(store: &mut dyn Store) -> Result<Option<Change>> {
    Ok(store.record(MANAGER, BACKUP)?.map(|_| remove(MANAGER, BACKUP)))
}

/// None removes the record.
pub fn stop(ChannelKey { name, partner }: &ChannelKey, stopped: Option<bool>) -> Change {
    let key = partner.as_ref().map_or(name.to_string(), |partner| format!("{name}\0{partner}"));
    let Some(stopped) = stopped else { return remove(STOPPED, key) };
    set(STOPPED, key, |out| {
        out.field(1, name);
        out.optional(2, partner.as_ref());
        out.nonzero(3, !stopped);
    })
}

pub fn load_stops(store: &mut dyn Store) -> Result<StoppedChannels> {
    let all = load_all(store, STOPPED, |record| {
        let key = ChannelKey { name: record.need(1, "channel")?.text()?, partner: record.text(2)? };
        Ok((key, !record.flag(3)?))
    })?;
    Ok(StoppedChannels(all.into_iter().collect()))
}

pub fn inhibits(queue: &Name, inhibits: Inhibits) -> Change {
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
        Ok((record.need(1, "queue")?.text()?, inhibits))
    })?;
    Ok(all.into_iter().collect())
}

pub struct StoredQueue {
    pub name: Name,
    pub id: QueueId,
    pub kind: String,
}

impl StoredQueue {
    pub fn of(queue: &super::Queue) -> Self {
        Self { name: queue.name.clone(), id: queue.id, kind: queue.def.kind.word().into() }
    }

    pub fn load_all(store: &mut dyn Store) -> Result<Vec<Self>> {
        load_all(store, QUEUES, |record| {
            Ok(Self {
                name: record.need(1, "name")?.text()?,
                id: QueueId(record.need(2, "id")?.array()?),
                kind: record.need(3, "type")?.text()?,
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

/// Which run gave out which `n`, so that entries need not each store theirs.
pub struct Runs {
    /// By the last `n` before the run. A run that gave out none is overwritten by the next.
    by_start: BTreeMap<u64, RunId>,
    current: RunId,
}

impl Runs {
    /// Loads the earlier runs and starts `run`.
    pub fn open(store: &mut dyn Store, run: RunId, last_n: u64) -> Result<(Self, Change)> {
        let earlier = load_all(store, RUNS, |record| {
            Ok((read_n(record, 1)?, RunId(record.need(2, "run")?.array()?)))
        })?;
        let mut runs = Self { by_start: earlier.into_iter().collect(), current: run };
        let change = runs.start(run, last_n);
        Ok((runs, change))
    }

    pub fn start(&mut self, run: RunId, last_n: u64) -> Change {
        self.by_start.insert(last_n, run);
        self.current = run;
        set(RUNS, last_n.to_be_bytes(), |out| {
            out.number(1, last_n);
            out.field(2, run.0);
        })
    }

    pub fn current(&self) -> RunId {
        self.current
    }

    pub fn position(&self, n: u64) -> Position {
        Position {
            run: self.by_start.range(..n).next_back().map_or(self.current, |(_, run)| *run),
            n,
        }
    }

    /// The last `n` that belongs to the same run as `n`.
    pub fn end_of(&self, n: u64) -> u64 {
        self.by_start.range(n..).next().map_or(u64::MAX, |(start, _)| *start)
    }

    /// What each run has given out, if the counter stands at `last_n`.
    pub fn spans(&self, last_n: u64) -> BTreeMap<RunId, Span> {
        let span = |after: u64| Span { after, through: self.end_of(after + 1).min(last_n) };
        self.by_start.iter().map(|(&after, &run)| (run, span(after))).collect()
    }
}

/// How far a transmission queue's persistent lanes have got with one partner store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub partner: Option<StoreId>,
    /// The highest `n` that may have been sent.
    pub horizon: [u64; Priority::COUNT],
    /// The last position that the partner confirmed.
    pub confirmed: [Option<Position>; Priority::COUNT],
    /// An operator has resolved the doubt. The horizon still holds for `partner`, in
    /// case that store comes back after all.
    pub resolved: bool,
    /// The store has gone backwards, and what the partner has had is not all set aside yet.
    pub restored: bool,
    /// How many messages of this queue the partner has settled in all, if it keeps count.
    pub settled: Option<u64>,
    /// The channel that last sent from the queue, with its partner. `channel resolve` finds
    /// messages in doubt by this once that channel has been changed or removed.
    pub sent_by: Option<ChannelKey>,
}

impl Progress {
    /// For a store that has gone backwards, and so cannot know what was sent.
    pub fn doubt_all(&mut self, last_n: u64) {
        (self.horizon, self.resolved, self.restored) = ([last_n; Priority::COUNT], false, true);
    }

    pub fn load(store: &mut dyn Store, queue: QueueId) -> Result<Self> {
        Ok(load(store, PROGRESS, &queue.0, Self::read)?.unwrap_or_default())
    }

    fn read(record: &Record) -> Decoded<Self> {
        let partner = record.get(1).map(|id| id.array().map(StoreId)).transpose()?;
        let mut progress = Self {
            partner,
            resolved: record.flag(3)?,
            restored: record.flag(4)?,
            settled: record.get(5).map(|field| field.number()).transpose()?,
            sent_by: match record.text(6)? {
                Some(name) => Some(ChannelKey { name, partner: record.text(7)? }),
                None => None,
            },
            ..Self::default()
        };
        for lane in record.all(2) {
            let lane = Record::new(lane.nested())?;
            let index = lane.need(1, "priority")?.number::<Priority>()?.index();
            progress.horizon[index] = lane.number(2)?;
            if let Some(run) = lane.get(3) {
                progress.confirmed[index] =
                    Some(Position { run: RunId(run.array()?), n: lane.number(4)? });
            }
        }
        Ok(progress)
    }

    pub fn save(&self, queue: QueueId) -> Change {
        set(PROGRESS, queue.0, |out| {
            out.optional(1, self.partner.map(|id| id.0));
            out.nonzero(3, self.resolved);
            out.nonzero(4, self.restored);
            out.optional_number(5, self.settled);
            if let Some(ChannelKey { name, partner }) = &self.sent_by {
                out.field(6, name);
                out.optional(7, partner.as_ref());
            }
            for priority in Priority::all() {
                let (horizon, confirmed) =
                    (self.horizon[priority.index()], self.confirmed[priority.index()]);
                out.nested(2, |lane| {
                    lane.number(1, priority);
                    lane.nonzero(2, horizon);
                    lane.optional(3, confirmed.map(|position| position.run.0));
                    lane.optional_number(4, confirmed.map(|position| position.n));
                });
            }
        })
    }
}

/// Whose marks: one transmission queue of one authenticated partner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub partner: Name,
    pub queue: QueueId,
}

impl Origin {
    fn key(&self, priority: Priority, run: RunId) -> Vec<u8> {
        [self.partner.as_ref(), &[0], &self.queue.0, &run.0, &[priority.index() as u8]].concat()
    }

    fn count_key(&self) -> Vec<u8> {
        [self.partner.as_ref(), &[0], &self.queue.0].concat()
    }

    /// How many of its persistent messages have been settled here. After a restore, this shows
    /// how many have been forgotten.
    pub fn load_settled(&self, store: &mut dyn Store) -> Result<u64> {
        Ok(load(store, MARKS, &self.count_key(), |record| read_n(record, 1))?.unwrap_or(0))
    }

    pub fn save_settled(&self, settled: u64) -> Change {
        set(MARKS, self.count_key(), |out| out.number(1, settled))
    }

    pub fn load_mark(
        &self,
        store: &mut dyn Store,
        priority: Priority,
        run: RunId,
    ) -> Result<Option<Mark>> {
        let n = load(store, MARKS, &self.key(priority, run), |record| record.number(1))?;
        Ok(n.map(|n| Mark { priority, position: Position { run, n } }))
    }

    pub fn save_mark(&self, priority: Priority, run: RunId, n: u64) -> Change {
        set(MARKS, self.key(priority, run), |out| out.number(1, n))
    }
}
