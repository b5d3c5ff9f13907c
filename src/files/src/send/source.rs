//! Reading a file that other programs may change or remove at any time.

use crate::disk::{self, FolderId, Hasher, Sha256, Version};
use crate::name::{BadName, FileName};
use bytes::Bytes;
use cap_fs_ext::MetadataExt;
use cap_std::fs::{Dir, Metadata, OpenOptions};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use xmitq_platform::files::FileExt;
use xmitq_platform::folders;

/// A file whose permissions or links keep changing while it is hashed counts as changed.
const HASH_TRIES: usize = 3;

/// The file that a transfer sends.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub root: OsString,
    pub root_id: FolderId,
    pub name: FileName,
    pub stamp: Stamp,
    /// The file must belong to this account, because its user may send no other files.
    owner: Option<Vec<u8>>,
}

/// While a file's stamp stays the same, so does its content. A different `version` makes it another
/// file. If only the rest differs, as after `chmod`, its hash decides.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub version: Version,
    pub inode: u64,
    changed: i64,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SourceError {
    #[error("the file was changed or replaced before all of it had been sent")]
    Changed,
    #[error("the file has been removed")]
    Gone,
    #[error("a program still has the file open for writing")]
    BeingWritten,
    #[error(
        "the file's folder is missing or has been replaced; mount the folder again, or run `xmitq \
         file cancel`"
    )]
    OtherFolder,
    #[error(
        "the agent cannot read the file, or it is not yours; let the agent's user read it, and \
         note that a user without `admin = true` can send only their own files"
    )]
    NotOwned,
    #[error("the file cannot be sent: {0}")]
    Unusable(String),
}

impl SourceError {
    /// Whether the version that was being sent no longer exists.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Changed | Self::Gone)
    }

    /// Returns the cause without the words that say the file cannot be sent.
    pub fn bare(&self) -> String {
        match self {
            Self::Unusable(why) => why.clone(),
            other => other.to_string(),
        }
    }
}

impl From<io::Error> for SourceError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::Gone,
            ErrorKind::UnexpectedEof => Self::Changed,
            ErrorKind::PermissionDenied => Self::Unusable(format!(
                "{error}; give the agent's user, {}, access to the file and its folder",
                folders::own_user()
            )),
            _ => Self::Unusable(error.to_string()),
        }
    }
}

impl From<BadName> for SourceError {
    fn from(why: BadName) -> Self {
        Self::Unusable(why.to_string())
    }
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let metadata = Metadata::from_file(file)?;
        let changed = folders::change_time(&file.metadata()?);
        Ok(Self { version: Version::of(&metadata)?, inode: metadata.ino(), changed })
    }
}

impl Source {
    /// Checks that the file can be sent now. `may_be_open` is the answer to use if the system does
    /// not say whether the file has a writer.
    pub fn new(
        root: &Path,
        name: FileName,
        owner: Option<Vec<u8>>,
        may_be_open: bool,
    ) -> Result<Self, SourceError> {
        let location = name.locate()?;
        let open = || {
            let root = disk::open_root(root)?;
            let folder = disk::open_subfolders(&root, &location.subfolders)?;
            Ok((FolderId::of(&root)?, open_owned(&folder, &location.file, &owner)?))
        };
        let (root_id, file) = open().map_err(|error| hide_from_user(&owner, error))?;
        if folders::is_open_for_writing(&file).unwrap_or(may_be_open) {
            return Err(SourceError::BeingWritten);
        }
        Ok(Self { root: root.into(), root_id, name, stamp: Stamp::of(&file)?, owner })
    }

    pub fn size(&self) -> u64 {
        self.stamp.version.size
    }

    /// Calls `action` with the folder that holds the file, and the file's name in it. A missing
    /// file is [`SourceError::Gone`] only if the root is still the same folder.
    pub fn in_folder<T>(
        &self,
        action: impl FnOnce(&Dir, &OsStr) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let location = self.name.locate()?;
        let root = disk::unless_missing(disk::open_root(self.root.as_ref()))?;
        let root = root.ok_or(SourceError::OtherFolder)?;
        let folder = disk::open_subfolders(&root, &location.subfolders).map_err(SourceError::from);
        match folder.and_then(|folder| action(&folder, &location.file)) {
            Err(SourceError::Gone) if FolderId::of(&root)? != self.root_id => {
                Err(SourceError::OtherFolder)
            }
            outcome => outcome,
        }
    }

    /// Opens the file, if it is still the same version.
    pub fn open(&self) -> Result<File, SourceError> {
        let file = self.in_folder(|folder, name| open_owned(folder, name, &self.owner));
        let file = file.map_err(|error| hide_from_user(&self.owner, error))?;
        self.check(&file).map(|_| file)
    }

    /// Returns the file's stamp, if the file is still the same version.
    pub fn check(&self, file: &File) -> Result<Stamp, SourceError> {
        let stamp = Stamp::of(file)?;
        if stamp.version == self.stamp.version { Ok(stamp) } else { Err(SourceError::Changed) }
    }

    /// Returns the bytes, and the stamp that the file had after they were read.
    pub fn read(&self, offset: u64, len: usize) -> Result<(Bytes, Stamp), SourceError> {
        let file = self.open()?;
        let mut data = vec![0; len];
        file.read_exact_at(&mut data, offset)?;
        Ok((data.into(), self.check(&file)?))
    }

    /// Returns the file's hash, and the stamp that it is valid for.
    pub fn hash(&self, file: &File) -> Result<(Sha256, Stamp), SourceError> {
        let mut hashing = Hashing::default();
        loop {
            if let Some(hashed) = hashing.step(self, file, u64::MAX)? {
                return Ok(hashed);
            }
        }
    }
}

/// A pass over a file during which nothing changes it. A receiver accepts only content with the
/// resulting hash, so it never gets a mixture of two versions.
#[derive(Default)]
pub struct Hashing {
    hasher: Hasher,
    stamp: Option<Stamp>,
    restarts: usize,
}

impl Hashing {
    /// Reads up to `len` more bytes, and returns the result once there is one.
    pub fn step(
        &mut self,
        source: &Source,
        file: &File,
        len: u64,
    ) -> Result<Option<(Sha256, Stamp)>, SourceError> {
        let stamp = *self.stamp.get_or_insert(source.check(file)?);
        self.hasher.read_to(file, source.size().min(self.hasher.len.saturating_add(len)))?;
        if source.check(file)? == stamp {
            return Ok((self.hasher.len == source.size()).then(|| (self.hasher.finish(), stamp)));
        }
        *self = Self { restarts: self.restarts + 1, ..Self::default() };
        if self.restarts < HASH_TRIES { Ok(None) } else { Err(SourceError::Changed) }
    }
}

fn open_owned(folder: &Dir, name: &OsStr, owner: &Option<Vec<u8>>) -> Result<File, SourceError> {
    let file = disk::open_file(folder, name, OpenOptions::new().read(true))?;
    match owner {
        Some(owner) if !folders::is_owned_by(&file.metadata()?, owner) => {
            Err(SourceError::NotOwned)
        }
        _ => Ok(file),
    }
}

/// A user who may send only its own files must not learn which other files exist.
fn hide_from_user(owner: &Option<Vec<u8>>, error: SourceError) -> SourceError {
    if owner.is_some() { SourceError::NotOwned } else { error }
}
