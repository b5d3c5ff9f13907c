//! The data directory, held by one process at a time.

use super::{Result, StoreError, at};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use xmitq_platform::files;
pub(super) use xmitq_platform::files::private;

/// The lock lasts as long as this value or the process, and so outlives a store
/// that is being reopened.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// A new directory is for its owner alone: it holds messages and the command socket.
    pub fn lock(path: &Path) -> Result<Self> {
        if !path.exists() {
            create_private(path)?;
            sync_directory(&path.join(".."))?;
        }
        let lock_path = path.join("lock");
        let lock = private().create(true).open(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(at(lock_path)(cause)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

pub(super) fn create_private(path: &Path) -> Result<()> {
    files::create_private_dir(path).map_err(at(path))
}

pub(super) fn sync_directory(path: &Path) -> Result<()> {
    files::sync_directory(path).map_err(at(path))
}

pub(super) fn sync_file(path: &Path) -> Result<()> {
    private().open(path).and_then(|file| file.sync_all()).map_err(at(path))
}

/// A new name beside `path`, under which to keep it once the store no longer uses it.
pub fn orphan(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.orphan", uuid::Uuid::new_v4().simple()))
}
