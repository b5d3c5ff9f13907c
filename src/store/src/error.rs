//! What can go wrong with a store: errors that stop it, and findings that it has recovered from.

use std::path::PathBuf;
use xmitq_core::message::text::count;

pub type Result<T> = std::result::Result<T, StoreError>;

/// What is wrong with one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("its checksum does not match")]
    Checksum,
    #[error("its content is missing from the data directory")]
    Missing,
}

/// A problem that the store has recovered from, and that the operator should know about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Finding {
    #[error(
        "the store has gone backwards by {}: its log was damaged, or it was copied while in use; \
         messages put or got just before may be missing or repeated",
        count(*.0, "commit")
    )]
    LostCommits(u64),
    #[error(
        "the store's file `commits` was missing or damaged, and has been made anew; \
         if its log was harmed too, messages put or got just before may be missing or repeated"
    )]
    NoWitness,
    #[error("a damaged page of the store has been repaired, and nothing was lost; check the disk")]
    RepairedPage,
    #[error(
        "the database had a damaged page, and has been rebuilt; {} could not be read, and those and any other \
         that was hit become dead letters; check the disk; the old database is kept as {}",
        count(*unread, "message"),
        kept.display()
    )]
    Rebuilt { unread: u64, kept: PathBuf },
    #[error("{} is missing, so its messages become dead letters, in a backup too", .0.display())]
    MissingFile(PathBuf),
    #[error(
        "the database has gone backwards by {}, as when a replica that was behind is promoted; \
         messages put or got just before may be missing or repeated",
        count(*.0, "commit")
    )]
    ForgottenCommits(u64),
    /// The database has a setting with which it could lose acknowledged commits.
    #[error("{0}")]
    Unsafe(String),
}

/// Why a store cannot be opened or used.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("cannot copy {} to {}: {cause}", from.display(), to.display())]
    Copy { from: PathBuf, to: PathBuf, cause: std::io::Error },
    /// This is the only error after which the store may still be used.
    #[error(
        "cannot read {}: {cause}; fix that, or move the file away to give up on its messages",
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
    /// Rebuilding the database may recover from this.
    #[error("a page of the database is damaged")]
    BadPage,
    #[error(
        "a page of the database is damaged, and rebuilding it needs {0} MiB of free disk; make room"
    )]
    NoRoomToRebuild(u64),
    /// When the store is next opened, it keeps the commits that came before the damaged page.
    #[error("a page of the database's log is damaged")]
    BadLog,
    #[error("{} is not empty, and a backup overwrites nothing; name a new folder", .0.display())]
    Occupied(PathBuf),
    #[error("another process has opened the store, so this one may no longer write")]
    Superseded,
    #[error("an earlier write failed, so the store must be opened again")]
    Failed,
    #[error("the database cannot be reached: {0}")]
    Unreachable(String),
    #[error("the database turns this agent away: {0}; check `postgres` in [store]")]
    Rejected(String),
    #[error("the database is back, and the agent that was active has the first turn")]
    BackingOff,
    /// The text describes the active agent.
    #[error("another agent of this name is active: {0}")]
    HeldByOther(String),
    /// The fields are the schema and the remedy.
    #[error("the database has no store in its schema {0}; {1}")]
    NotInDatabase(String, String),
    #[error("the database no longer has all that was written to it")]
    Behind,
    /// The text says why a move is refused, or why a move has made this store unusable.
    #[error("{0}")]
    Moving(String),
}

/// Why a missing store is not replaced by an empty one. Each text says how to allow it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CreationBan {
    #[error("[store] has `create = false`; leave that out for a first start")]
    Configured,
    /// The path is that of the file which records the earlier run.
    #[error("This agent has run before; to begin again with an empty store, delete {}", .0.display())]
    HasRun(PathBuf),
    #[error("There is nothing to move")]
    Moving,
}

impl StoreError {
    /// Whether an agent on a shared store should wait for this error to clear.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::HeldByOther(_) | Self::Unreachable(_) | Self::BackingOff)
    }
}
