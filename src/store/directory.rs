//! The data directory, held by one process at a time.

use super::{Result, StoreError, at};
use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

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

/// For reading and writing. Other users may be let into the directory to reach the socket.
pub(super) fn private() -> OpenOptions {
    File::options().read(true).write(true).mode(0o600).clone()
}

pub(super) fn create_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))
}

/// Makes the names in a directory durable.
pub(super) fn sync_directory(path: &Path) -> Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).map_err(at(path))
}

/// A new name beside `path`, under which to keep it once the store no longer uses it.
pub fn orphan(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.orphan", uuid::Uuid::new_v4().simple()))
}
