//! The interface between the queue manager and durable storage. A store keeps what it is given, and
//! makes no decisions.

#[cfg(any(test, feature = "testing"))]
pub mod conformance;
mod error;
#[cfg(any(test, feature = "testing"))]
pub mod simulated;

pub use error::{CreationBan, Damage, Finding, Result, StoreError};

use bytes::Bytes;
use xmitq_core::message::{Lane, QueueId, StoreId};

/// Holds queue entries and small records. An entry is found by its lane and its position `n`, and a
/// record by its space and its key.
///
/// Reads see every batch that was committed. After any error but [`StoreError::Unreadable`], the
/// outcome of the last commit is unknown, so drop the store and open it again.
pub trait Store {
    fn id(&self) -> StoreId;

    /// Returns the problems that the store has found and recovered from since the last call.
    fn take_findings(&mut self) -> Vec<Finding>;

    /// Applies all of the batch, in order, or none of it.
    fn commit(&mut self, batch: &Batch) -> Result<()>;

    /// Returns each lane of a queue that has entries, with its depth. This does not scan the
    /// entries.
    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>>;

    /// Returns the first entries in the span. The first entry is returned even if it exceeds the
    /// limit.
    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page>;

    /// Does what [`Store::entries`] does, for only the entries that were added with this tag. This
    /// does not scan the others.
    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page>;

    /// Returns the first entries in the span, without reading their messages.
    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>>;

    /// Counts the entries in the span.
    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64>;

    /// Returns the entries in the span that have an expiry, soonest first. This does not scan the
    /// others.
    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>>;

    /// Returns the records of one space whose key is `from` or later, in the order of their keys.
    fn records(&mut self, space: Space, from: &[u8], limit: usize)
    -> Result<Vec<(Vec<u8>, Bytes)>>;

    /// Returns how many bytes can still be written, if the store can tell.
    fn free_space(&mut self) -> Option<u64>;

    /// Does one short step of freeing disk space, and returns whether more steps are left.
    fn tidy(&mut self) -> Result<bool>;

    /// Identifies the cache in which unsynced commits wait, if the store can. If the store is
    /// opened again and finds the same cache, none of those commits has been lost.
    fn cache_id(&self) -> Option<CacheId> {
        None
    }

    /// Says that these records are about to be read one by one, so that a remote store can fetch
    /// them together.
    fn prefetch_records(&mut self, _space: Space, _keys: &[&[u8]]) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, space: Space, key: &[u8]) -> Result<Option<Bytes>> {
        let first = self.records(space, key, 1)?.pop();
        Ok(first.filter(|(first_key, _)| first_key == key).map(|(_, value)| value))
    }
}

/// One lane of one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneKey {
    pub queue: QueueId,
    pub lane: Lane,
}

/// The identity of a cache of unsynced commits. See [`Store::cache_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheId(pub [u8; 16]);

/// A range of positions, which has every `n` above `after` up to and including `through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub after: u64,
    pub through: u64,
}

impl Span {
    pub fn after(after: u64) -> Self {
        Self { after, through: u64::MAX }
    }

    pub fn only(n: u64) -> Self {
        Self { after: n.saturating_sub(1), through: n }
    }

    /// Returns the shortest span that covers both.
    pub fn joined(self, other: Self) -> Self {
        Self { after: self.after.min(other.after), through: self.through.max(other.through) }
    }
}

/// The most that one [`Page`] may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub messages: usize,
    pub bytes: usize,
}

/// A family of records, whose keys are separate from those of other families.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Space(pub u32);

impl Space {
    /// The one space that may have millions of records whose keys are hashes. A store may arrange
    /// it for that, at the cost of slower scans.
    pub const DEDUPE_KEYS: Self = Self(8);
    /// The history of messages. Its values are large, and its keys are rising numbers below 2^63,
    /// in 8 bytes. A store may give these records up if they are damaged.
    pub const HISTORY: Self = Self(19);
}

/// Changes that are committed together.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The contents that [`Change::Add`] refers to. Entries of one batch may share a content.
    pub contents: Vec<Bytes>,
    pub changes: Vec<Change>,
    /// Whether this batch and all before it are on disk when `commit` returns.
    /// After a crash, an unsynced batch may be missing, or its content damaged.
    pub sync: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Adds an entry. Its `n` is at least 1 and below 2^63, and no other entry of the store has it.
    Add {
        lane: LaneKey,
        n: u64,
        /// `arrived` and `expiry` are in milliseconds since 1970.
        arrived: u64,
        expiry: Option<u64>,
        /// A number by which [`Store::tagged`] finds the entry.
        tag: Option<u32>,
        envelope: Bytes,
        /// An index into [`Batch::contents`].
        content: usize,
    },
    SetEnvelope {
        lane: LaneKey,
        n: u64,
        envelope: Bytes,
    },
    Remove {
        lane: LaneKey,
        span: Span,
    },
    SetRecord {
        space: Space,
        key: Vec<u8>,
        value: Vec<u8>,
    },
    RemoveRecord {
        space: Space,
        key: Vec<u8>,
    },
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Whether the limit has cut the page short.
    pub more: bool,
}

/// A stored message.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub n: u64,
    pub envelope: Bytes,
    pub content: Bytes,
    /// If this is set, `envelope` and `content` are what could be read, and not what was written.
    pub damage: Option<Damage>,
}

/// An entry's position, time of arrival and size, without its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub n: u64,
    /// This is in milliseconds since 1970.
    pub arrived: u64,
    /// The length of the content.
    pub size: usize,
}

/// An entry's position and time of expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub n: u64,
    /// This is in milliseconds since 1970.
    pub time: u64,
}
