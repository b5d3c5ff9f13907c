//! The private folder of one helper. It holds a copy of the exit, because overwriting a file that
//! is in use would change running code.

use crate::error::LoadError;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use xmitq_platform::{files, supervisor};

/// The subfolder that a confined exit may read.
pub(super) const CODE: &str = "code";
/// The subfolder that a confined exit may change.
pub(super) const SCRATCH: &str = "scratch";
pub(super) const COUNTER: &str = "counter";

/// A temporary folder, which is deleted when this is dropped.
pub struct HelperFolder(PathBuf);

impl HelperFolder {
    pub fn create() -> Result<Self, LoadError> {
        let builder = tempfile::Builder::new().prefix("xmitq-exit-").rand_bytes(16).clone();
        Ok(Self(files::private_temporary_dir(builder).map_err(no_copy)?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns the path of a file or folder among those that the exit may read.
    pub fn code(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(CODE).join(name)
    }

    pub fn scratch(&self) -> PathBuf {
        self.path().join(SCRATCH)
    }

    pub fn counter(&self) -> PathBuf {
        self.path().join(COUNTER)
    }

    /// Writes a file that the exit may read, and returns its path.
    pub fn add_code(&self, name: impl AsRef<Path>, bytes: &[u8]) -> Result<PathBuf, LoadError> {
        let path = self.code(name);
        fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(no_copy)?;
        fs::write(&path, bytes).map_err(no_copy)?;
        Ok(path)
    }

    /// Makes Node.js find the packages in a folder, when it searches upwards from the exit's copy.
    pub fn link_to_packages(&self, packages: &Path) -> Result<(), LoadError> {
        supervisor::link(packages, &self.path().join("node_modules")).map_err(no_copy)
    }

    /// Writes the copy of a library, and returns its path.
    pub(crate) fn add_library(&self, bytes: &[u8]) -> Result<PathBuf, LoadError> {
        self.add_code(library_name(), bytes)
    }
}

impl Drop for HelperFolder {
    fn drop(&mut self) {
        if let Err(error) = delete(&self.0) {
            tracing::debug!("cannot delete {}: {error}", self.0.display());
        }
    }
}

/// Deletes a helper's folder. An exit can nest folders in its scratch folder so deeply that a
/// recursive deletion would overflow the stack. So each of those is first moved to the top.
pub(super) fn delete(folder: &Path) -> io::Result<()> {
    let mut pending = Vec::from_iter(Some(folder.join(SCRATCH)).filter(|path| path.is_dir()));
    let mut moved = 0;
    while let Some(dir) = pending.pop() {
        for entry in dir.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                moved += 1;
                files::give_owner_access(&entry.path())?;
                fs::rename(entry.path(), pending.push_mut(folder.join(moved.to_string())))?;
            }
        }
    }
    fs::remove_dir_all(folder)
}

/// Returns the path at which [`HelperFolder::add_library`] has written a library.
pub(super) fn library_in(folder: &Path) -> PathBuf {
    folder.join(CODE).join(library_name())
}

fn library_name() -> String {
    format!("library{}", xmitq_platform::library::SUFFIX)
}

fn no_copy(error: io::Error) -> LoadError {
    LoadError::NoCopy(error.to_string())
}
