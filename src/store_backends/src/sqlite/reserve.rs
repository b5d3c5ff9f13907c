//! Disk space that the store holds, so that it can still remove messages when something else has
//! filled the disk to its last byte.

use crate::directory::io_error_at;
use std::fs::File;
use std::path::{Path, PathBuf};
use xmitq_platform::files::{preallocate, private};
use xmitq_store::Result;

/// The log's file always keeps this much space allocated, and each new log reuses it.
pub const LOG_SIZE: u64 = 16 << 20;
/// The reserve is larger than what a checkpoint can add to the database.
const SPARE_SIZE: u64 = 10 << 20;
/// This much is kept even on a full disk, for the files that a start creates.
const STARTUP_SIZE: u64 = 256 << 10;
/// The log leaves this much of the free space to the database.
const WORKING_SIZE: u64 = 1 << 20;

pub struct Reserve {
    dir: PathBuf,
    /// The file whose space is released when the disk fills. It has blocks but no length, so copies
    /// of it are empty.
    spare: File,
    is_held: bool,
}

impl Reserve {
    /// Releases all of the space. Call this before the database is opened, which may need it.
    pub fn release(dir: &Path) {
        let _ = private().truncate(true).open(dir.join("reserve"));
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("reserve");
        let spare = private().create(true).truncate(true).open(&path).map_err(io_error_at(path))?;
        preallocate(&spare, STARTUP_SIZE);
        Ok(Self { dir: dir.into(), spare, is_held: false })
    }

    /// Whether the whole reserve is held. It is not while the disk is full.
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// Takes the reserve if the disk has room, and otherwise lends it out until
    /// [`Reserve::take_back`]. Call this before each commit, once the log exists.
    pub fn adjust(&mut self) -> Result<()> {
        self.is_held &= self.free_space() >= SPARE_SIZE;
        if self.is_held {
            return Ok(());
        }
        self.lend()?;
        let free = self.free_space();
        self.preallocate_log(LOG_SIZE.min(free.saturating_sub(WORKING_SIZE)));
        if free > 4 * SPARE_SIZE {
            self.is_held = true;
            preallocate(&self.spare, SPARE_SIZE);
        }
        Ok(())
    }

    /// Frees the spare space for the store's own writes.
    pub fn lend(&self) -> Result<()> {
        self.spare.set_len(0).map_err(io_error_at(self.dir.join("reserve")))?;
        preallocate(&self.spare, STARTUP_SIZE);
        Ok(())
    }

    /// Holds again what a commit has not used. Otherwise the program that is filling the disk would
    /// take it, and the database could never grow by another page.
    pub fn take_back(&self) {
        if !self.is_held {
            preallocate(&self.spare, SPARE_SIZE);
        }
    }

    fn free_space(&self) -> u64 {
        fs4::available_space(&self.dir).unwrap_or(u64::MAX)
    }

    /// Allocates space for the log. Opening and closing the log is safe, because SQLite has no
    /// locks on it that closing could drop.
    fn preallocate_log(&self, bytes: u64) {
        if let Ok(log) = private().open(self.dir.join("store.db-wal")) {
            preallocate(&log, bytes);
        }
    }
}

/// Closing the database deletes its log, and the next start needs that room again.
impl Drop for Reserve {
    fn drop(&mut self) {
        preallocate(&self.spare, LOG_SIZE + SPARE_SIZE);
    }
}
