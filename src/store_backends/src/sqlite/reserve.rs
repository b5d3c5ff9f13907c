//! Disk space that the store holds, so that it can still remove messages when something else has
//! filled the disk to its last byte.

use super::*;
use std::fs::File;
use xmitq_platform::files::{hold_room, private};

/// The log keeps this much for good, and is written over.
pub const LOG: u64 = 16 << 20;
/// More than a checkpoint can add to the database.
const SPARE: u64 = 10 << 20;
/// This much is kept even then, for the files that a start makes.
const STARTER: u64 = 256 << 10;

pub struct Reserve {
    dir: PathBuf,
    /// Is given up when the disk fills. It has blocks but no length, so copies of it are empty.
    spare: File,
    is_held: bool,
}

impl Reserve {
    /// Call it before the database is opened, which may need the room.
    pub fn give_up(dir: &Path) {
        let _ = private().truncate(true).open(dir.join("reserve"));
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("reserve");
        let spare = private().create(true).truncate(true).open(&path).map_err(at(path))?;
        hold_room(&spare, STARTER);
        Ok(Self { dir: dir.into(), spare, is_held: false })
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// Call it once the log is there, and before each commit.
    pub fn adjust(&mut self) -> Result<()> {
        let free = fs4::available_space(&self.dir).unwrap_or(u64::MAX);
        if !self.is_held {
            self.hold_log(LOG.min(free));
        }
        if !self.is_held && free > 4 * SPARE {
            self.is_held = true;
            hold_room(&self.spare, SPARE);
        } else if self.is_held && free < SPARE {
            self.is_held = false;
            self.spare.set_len(0).map_err(at(self.dir.join("reserve")))?;
            hold_room(&self.spare, STARTER);
        }
        Ok(())
    }

    /// SQLite has no locks on this file that closing it could drop.
    fn hold_log(&self, bytes: u64) {
        private().open(self.dir.join("store.db-wal")).iter().for_each(|log| hold_room(log, bytes));
    }
}

/// Closing the database deletes its log, and the next start needs that room again.
impl Drop for Reserve {
    fn drop(&mut self) {
        hold_room(&self.spare, LOG);
    }
}
