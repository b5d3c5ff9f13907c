//! The data directory, which one process at a time may hold, and operations on its files.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use xmitq_platform::files;
use xmitq_store::{Result, StoreError};

/// A locked data directory. The lock lasts as long as this value or the process, so it is kept
/// while a store is being reopened.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Locks the directory, and creates it if needed. Only its owner may use a new directory,
    /// because it holds messages and the command socket.
    pub fn lock(path: &Path) -> Result<Self> {
        if !path.exists() {
            create_private(path)?;
            sync_directory(&path.join(".."))?;
        }
        let lock_path = path.join("lock");
        let lock =
            files::private().create(true).open(&lock_path).map_err(io_error_at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(io_error_at(lock_path)(cause)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

pub fn create_private(path: &Path) -> Result<()> {
    files::create_private_dir(path).map_err(io_error_at(path))
}

pub fn sync_directory(path: &Path) -> Result<()> {
    files::sync_directory(path).map_err(io_error_at(path))
}

pub fn sync_file(path: &Path) -> Result<()> {
    files::private().open(path).and_then(|file| file.sync_all()).map_err(io_error_at(path))
}

/// Returns a new name beside `path`, under which to keep a file that the store no longer uses.
pub fn orphan_path(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.orphan", uuid::Uuid::new_v4().simple()))
}

/// Returns a function for `map_err`, which adds the path to an I/O error.
pub fn io_error_at(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> StoreError {
    |cause| StoreError::Io { path: path.into(), cause }
}
