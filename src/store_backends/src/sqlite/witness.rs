//! The witness, which is a count of synced commits that is kept outside the database.
//!
//! SQLite drops every commit after a damaged log frame and says nothing. This count reveals such a
//! loss. It is written after each synced commit, and need not be synced itself: whatever value
//! reaches the disk is a lower bound.

use crate::directory::io_error_at;
use crate::values::checksum;
use std::fs::File;
use std::path::{Path, PathBuf};
use xmitq_core::message::StoreId;
use xmitq_platform::files::{FileExt, private};
use xmitq_store::Result;

pub struct Witness {
    file: File,
    path: PathBuf,
}

impl Witness {
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("commits");
        let file = private().create(true).open(&path);
        Ok(Self { file: file.map_err(io_error_at(&path))?, path })
    }

    /// Returns the store's id and its number of commits, or `None` if the file is new or torn.
    pub fn read(&self) -> Option<(StoreId, u64)> {
        let mut bytes = [0; 28];
        self.file.read_exact_at(&mut bytes, 0).ok()?;
        let (id, rest) = bytes.split_first_chunk()?;
        let (commits, crc) = rest.split_first_chunk()?;
        let intact = crc == checksum(id, commits).to_be_bytes();
        intact.then_some((StoreId(*id), u64::from_be_bytes(*commits)))
    }

    pub fn write(&self, id: StoreId, commits: u64) -> Result<()> {
        let commits = commits.to_be_bytes();
        let bytes = [&id.0[..], &commits, &checksum(&id.0, &commits).to_be_bytes()].concat();
        self.file.write_all_at(&bytes, 0).map_err(io_error_at(&self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_all().map_err(io_error_at(&self.path))
    }
}
