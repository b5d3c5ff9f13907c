//! Durable storage. A store keeps what it is given and decides nothing.

#[cfg(any(test, feature = "testing"))]
pub mod conformance;
#[cfg(any(test, feature = "testing"))]
pub mod simulated;

use bytes::Bytes;
use std::path::PathBuf;
use xmitq_core::message::{Lane, QueueId, StoreId};

pub type Result<T> = std::result::Result<T, StoreError>;

/// Queue entries by lane and `n`, and small records by key.
///
/// Reads see every batch that was committed. After any error but
/// [`StoreError::Unreadable`], the outcome of the last commit is unknown: drop the store
/// and open it again.
pub trait Store {
    fn id(&self) -> StoreId;

    /// What it has found wrong with itself and got past, since it was opened or last asked.
    fn take_findings(&mut self) -> Vec<Finding>;

    /// Applies all of the batch, in order, or none of it.
    fn commit(&mut self, batch: &Batch) -> Result<()>;

    /// The lanes of a queue that have entries, and how many. Does not scan them.
    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>>;

    /// The first entries in the span. The first is returned whatever its size.
    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page>;

    /// As [`Store::entries`], of those that were added with this tag. Does not scan the others.
    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page>;

    /// As [`Store::entries`], without reading the messages.
    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>>;

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64>;

    /// The entries in the span that have an expiry, the soonest first. Does not scan the others.
    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>>;

    /// Records of one space whose key is `from` or later, in the order of their keys.
    fn records(&mut self, space: Space, from: &[u8], limit: usize)
    -> Result<Vec<(Vec<u8>, Bytes)>>;

    /// Bytes that can still be written, if the store can tell.
    fn free_space(&mut self) -> Option<u64>;

    /// Does one short step of giving space back, and says whether more is left.
    fn tidy(&mut self) -> Result<bool>;

    /// Names the cache in which unsynced commits wait. If a later opening finds the same cache,
    /// none of those commits has been lost. None if the store cannot tell.
    fn cache_id(&self) -> Option<CacheId> {
        None
    }

    /// These records are about to be read one by one. A store that is far away fetches them together.
    fn expect_records(&mut self, _space: Space, _keys: &[&[u8]]) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, space: Space, key: &[u8]) -> Result<Option<Bytes>> {
        let found = self.records(space, key, 1)?.pop();
        Ok(found.filter(|(found, _)| found == key).map(|(_, value)| value))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaneKey {
    pub queue: QueueId,
    pub lane: Lane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheId(pub [u8; 16]);

/// Every `n` above `after`, up to and including `through`.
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

    /// The shortest span that covers both.
    pub fn joined(self, other: Self) -> Self {
        Self { after: self.after.min(other.after), through: self.through.max(other.through) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub messages: usize,
    pub bytes: usize,
}

/// A family of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Space(pub u32);

#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// What [`Change::Add`] points to. Entries of one batch may share a content.
    pub contents: Vec<Bytes>,
    pub changes: Vec<Change>,
    /// Whether this batch and all before it are on disk when `commit` returns.
    /// After a crash, an unsynced batch may be missing, or its content damaged.
    pub sync: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// No two entries of a store have the same `n`, which is from 1 and below 2^63.
    Add {
        lane: LaneKey,
        n: u64,
        arrived: u64,
        expiry: Option<u64>,
        tag: Option<u32>,
        envelope: Bytes,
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
    /// The limit cut the page short.
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub n: u64,
    pub envelope: Bytes,
    pub content: Bytes,
    /// If set, the bytes above are what could be read, not what was written.
    pub damage: Option<Damage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub n: u64,
    /// Milliseconds since 1970.
    pub arrived: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub n: u64,
    /// Milliseconds since 1970.
    pub time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("its checksum does not match")]
    Checksum,
    #[error("its content is missing from the data directory")]
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Finding {
    #[error(
        "the store has gone backwards by {}: its log was damaged, or it was copied while in use; \
         messages put or got just before may be missing or repeated",
        xmitq_core::message::text::count(*.0, "commit")
    )]
    LostCommits(u64),
    #[error(
        "the store's file `commits` was missing or damaged, and has been made anew; \
         if its log was harmed too, messages put or got just before may be missing or repeated"
    )]
    NoWitness,
    #[error("a damaged page of the store has been mended, and nothing was lost; check the disk")]
    MendedPage,
    #[error(
        "the database had a damaged page, and has been rebuilt; {} could not be read, and those and any other \
         that was hit become dead letters; check the disk; the old database is kept as {}",
        xmitq_core::message::text::count(*unread, "message"),
        kept.display()
    )]
    Rebuilt { unread: u64, kept: PathBuf },
    #[error("{} is missing, so its messages become dead letters, in a backup too", .0.display())]
    MissingFile(PathBuf),
    #[error(
        "the database has gone backwards by {}, as when a replica that was behind is promoted; \
         messages put or got just before may be missing or repeated",
        xmitq_core::message::text::count(*.0, "commit")
    )]
    ForgottenCommits(u64),
    #[error("{0}")]
    Unsafe(String),
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("cannot copy {} to {}: {cause}", from.display(), to.display())]
    Copy { from: PathBuf, to: PathBuf, cause: std::io::Error },
    /// The one error after which the store may still be used.
    #[error(
        "cannot read {}: {cause}; mend that, or move the file away to give up on its messages",
        path.display()
    )]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("the database failed: {0}")]
    Database(Box<dyn std::error::Error + Send + Sync>),
    #[error(
        "another agent is using {}; stop it, or give this one a `data_dir` of its own",
        .0.display()
    )]
    Locked(PathBuf),
    #[error("the disk of {} is too full to open the store; make room", .0.display())]
    Full(PathBuf),
    #[error(
        "the store has format {found}, and this xmitq reads {known}; run the xmitq that wrote it"
    )]
    Format { found: u32, known: u32 },
    #[error("{} is not an xmitq store; choose another `data_dir`", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} is missing or empty, though the rest of the store is there; \
         restore it, or move the whole directory away to start afresh",
        .0.display()
    )]
    Missing(PathBuf),
    #[error("{} holds no store; check that its volume is mounted, or restore a backup. {}", .0.display(), .1)]
    Absent(PathBuf, CreationBan),
    #[error("{} no longer holds the store; check that its volume is mounted", .0.display())]
    Gone(PathBuf),
    #[error("the store is damaged: {0}; restore the data directory from a copy")]
    Damaged(String),
    /// Rebuilding the database may get past it.
    #[error("a page of the database is damaged")]
    BadPage,
    #[error(
        "a page of the database is damaged, and rebuilding it needs {0} MiB of free disk; make room"
    )]
    NoRoomToRebuild(u64),
    /// The next opening keeps what came before that page.
    #[error("a page of the database's log is damaged")]
    BadLog,
    #[error("{} is not empty, and a backup overwrites nothing; name a new folder", .0.display())]
    Occupied(PathBuf),
    #[error("another process has opened the store, so this one may no longer write")]
    Deposed,
    #[error("an earlier write failed, so the store must be opened again")]
    Failed,
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the database turns this agent away: {0}; check `postgres` in [store]")]
    TurnedAway(String),
    #[error("the database is back, and the agent that was active has the first turn")]
    HoldingBack,
    /// With who that is.
    #[error("another agent of this name is active: {0}")]
    Taken(String),
    #[error("the database has no store in its schema {0}; {1}")]
    NotInDatabase(String, String),
    #[error("the database no longer has all that was written to it")]
    Behind,
    #[error("{0}")]
    Moving(String),
}

/// Why a missing store is not replaced by an empty one. Each text says how to allow it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CreationBan {
    #[error("[store] has `create = false`; leave that out for a first start")]
    Configured,
    /// With the file that says so.
    #[error("This agent has run before; to begin again with an empty store, delete {}", .0.display())]
    HasRun(PathBuf),
    #[error("There is nothing to move")]
    Moving,
}

impl StoreError {
    /// Whether it is one that an agent on a shared store waits out.
    pub fn will_pass(&self) -> bool {
        matches!(self, Self::Taken(_) | Self::Unreachable(_) | Self::HoldingBack)
    }
}
