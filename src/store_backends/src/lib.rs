//! The two implementations of [`Store`]: SQLite with files of its own, and PostgreSQL.

mod directory;
mod durable;
pub mod moving;
pub mod postgres;
mod sqlite;

pub use directory::DataDir;
pub use durable::{Backup, Durable, Labels};
pub use sqlite::SqliteStore;

use bytes::Bytes;
use std::path::PathBuf;
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::*;

/// Covers the key too, so that a value under the wrong key is noticed.
fn checksum(key: &[u8], value: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize()
}

/// The integers of both databases are signed. Only the open end of a span is beyond them.
fn int(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// For `map_err`: an I/O error with the path that it is about.
fn at(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> StoreError {
    |cause| StoreError::Io { path: path.into(), cause }
}
