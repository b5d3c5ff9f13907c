//! Working below a folder without following links, and what both ends know about a file.

use crate::name::numbered;
use cap_fs_ext::{DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use xmitq_platform::files::{FileExt, sync_directory};
use xmitq_platform::folders;

/// Names are numbered from 2 up to this. Later ones get a random number, so that a file does not
/// take ever longer to place.
const LAST_SERIAL_NUMBER: u64 = 1000;
const HASH_BUFFER_SIZE: u64 = 256 << 10;

/// A file's size and modification time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub size: u64,
    /// In nanoseconds since 1970. It is negative for an earlier time.
    pub modified: i64,
}

impl Version {
    pub fn of(metadata: &Metadata) -> io::Result<Self> {
        Ok(Self { size: metadata.len(), modified: nanoseconds(metadata.modified()?.into_std()) })
    }

    pub fn modified_time(self) -> SystemTime {
        let distance = Duration::from_nanos(self.modified.unsigned_abs());
        if self.modified < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    let clamp = |distance: Duration| i64::try_from(distance.as_nanos()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -clamp(before.duration()), clamp)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sha256(#[serde(with = "hex")] pub [u8; 32]);

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// The hash of the first `len` bytes of a file.
#[derive(Clone)]
pub struct Hasher {
    context: Context,
    pub len: u64,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { context: Context::new(&SHA256), len: 0 }
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.len += bytes.len() as u64;
    }

    /// Reads on until `end` bytes have been hashed.
    pub fn read_to(&mut self, file: &File, end: u64) -> io::Result<()> {
        let piece_len = |len: u64| end.saturating_sub(len).min(HASH_BUFFER_SIZE) as usize;
        let mut buffer = vec![0; piece_len(self.len)];
        while self.len < end {
            let piece = &mut buffer[..piece_len(self.len)];
            file.read_exact_at(piece, self.len)?;
            self.update(piece);
        }
        Ok(())
    }

    pub fn finish(&self) -> Sha256 {
        let mut hash = [0; 32];
        hash.copy_from_slice(self.context.clone().finish().as_ref());
        Sha256(hash)
    }
}

/// Tells a folder from another that later has the same path, such as the empty mount point of a
/// missing disk, or a standby's own folder. Only in the same folder does a missing file mean that
/// the file was taken away.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FolderId {
    inode: u64,
    created: Option<i64>,
}

impl FolderId {
    pub fn of(folder: &Dir) -> io::Result<Self> {
        let metadata = folder.dir_metadata()?;
        let created = metadata.created().ok().map(|time| nanoseconds(time.into_std()));
        Ok(Self { inode: metadata.ino(), created })
    }
}

/// Opens a folder that the operator has named. Its own path may have links in it.
pub fn open_root(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

/// Opens a folder, and first creates it durably if it is missing. A new folder lets in the users
/// whom `mode` allows to read a file.
pub fn create_root(path: &Path, mode: u32) -> io::Result<Dir> {
    match (open_root(path), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            let root = create_subfolders(&create_root(parent, mode)?, &[name.into()], mode)?;
            sync_folder(parent).map(|()| root)
        }
        (opened, ..) => opened,
    }
}

pub fn open_subfolders(root: &Dir, names: &[OsString]) -> io::Result<Dir> {
    names.iter().try_fold(root.try_clone()?, |parent, name| open_subfolder(&parent, name))
}

/// The caller must sync the folders, since some may be new.
pub fn create_subfolders(root: &Dir, names: &[OsString], mode: u32) -> io::Result<Dir> {
    names.iter().try_fold(root.try_clone()?, |parent, name| {
        match parent.create_dir(name) {
            // Some file systems, such as FAT, have no modes to set.
            Ok(()) => drop(folders::set_folder_mode(&parent, name, mode)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        open_subfolder(&parent, name)
    })
}

fn open_subfolder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    parent.open_dir_nofollow(name).map_err(|error| match parent.symlink_metadata(name) {
        Ok(found) if !found.is_dir() => {
            io::Error::other(format!("{} in its path is {}", name.display(), describe(&found)))
        }
        _ => error,
    })
}

/// Opens a regular file. It refuses a link, and never waits for the other end of a pipe.
pub fn open_file(folder: &Dir, name: &OsStr, options: &mut OpenOptions) -> io::Result<File> {
    let require_file = |found: Metadata| match found.is_file() {
        true => Ok(()),
        false => Err(io::Error::other(format!("it is {}", describe(&found)))),
    };
    // Merely opening a device can have an effect, so this looks first. It looks again afterwards,
    // since the name may have been replaced.
    require_file(folder.symlink_metadata(name)?)?;
    let file = folder.open_with(name, options.follow(FollowSymlinks::No).nonblock(true))?;
    require_file(file.metadata()?)?;
    Ok(file.into_std())
}

/// Creates an empty file with this mode, in place of whatever has its name.
pub fn create_file(folder: &Dir, name: &OsStr, mode: u32) -> io::Result<File> {
    remove_if_present(folder, name)?;
    let file = folder.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
    // Some file systems, such as FAT, have no modes to set.
    let _ = folders::set_mode(&file, mode);
    Ok(file)
}

pub fn describe(found: &Metadata) -> &'static str {
    match found {
        _ if found.is_symlink() => "a symbolic link, and links are not followed",
        _ if found.is_dir() => "a folder",
        _ if found.is_file() => "a file",
        _ => "a device, a pipe or a socket",
    }
}

/// Returns what has this name, without following a link.
pub fn find(folder: &Dir, name: &OsStr) -> io::Result<Option<Metadata>> {
    unless_missing(folder.symlink_metadata(name))
}

pub fn remove_if_present(folder: &Dir, name: &OsStr) -> io::Result<()> {
    unless_missing(folder.remove_file(name)).map(drop)
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Makes the names in a folder durable. A folder that a program has removed needs no sync.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    // The dot makes the call fail if the name is now a pipe, which would block it.
    match sync_directory(&path.join(".")) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Fails with [`ErrorKind::AlreadyExists`] if the new name is taken.
pub fn rename_to_free_name(from: (&Dir, &OsStr), to: (&Dir, &OsStr)) -> io::Result<()> {
    folders::rename_exclusively(from.0, from.1, to.0, to.1).unwrap_or_else(|| {
        match find(to.0, to.1)? {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => from.0.rename(from.1, to.0, to.1),
        }
    })
}

/// Renames a file, and adds a number to the new name if that is taken. Returns the name it got.
pub fn rename_with_number(from: (&Dir, &OsStr), to: (&Dir, &OsStr)) -> io::Result<OsString> {
    let numbers = (2..=LAST_SERIAL_NUMBER).chain([fastrand::u64(LAST_SERIAL_NUMBER..1 << 48)]);
    let alternatives = numbers.map(|number| numbered(to.1, number));
    for name in std::iter::once(to.1.to_owned()).chain(alternatives) {
        match rename_to_free_name(from, (to.0, &name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return result.map(|()| name),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
