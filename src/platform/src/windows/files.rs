//! File permissions, syncing, and facts about the disk.

use super::security::restrict;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_TYPE_DISK, GetFileType,
};

/// Reading and writing at an offset. Unlike the Unix methods of the same names, these move the
/// file's cursor.
pub trait FileExt {
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_exact_at(mut self: &Self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset)).and_then(|_| self.read_exact(bytes))
    }

    fn write_all_at(mut self: &Self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset)).and_then(|_| self.write_all(bytes))
    }
}

/// Returns options for reading and writing. A file that is created with them is as private as its
/// folder.
pub fn private() -> OpenOptions {
    File::options().read(true).write(true).clone()
}

/// Creates a new file that only this user, administrators and the system can open, whatever folder
/// it is in. Nobody else can open it before its permissions are set.
pub fn create_private(path: &Path) -> io::Result<File> {
    let file = private().create_new(true).share_mode(0).open(path)?;
    restrict(path, "").map(|()| file)
}

pub fn create_public(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    std::fs::create_dir_all(path).and_then(|()| restrict(path, ""))
}

pub fn private_temporary_dir(builder: tempfile::Builder) -> io::Result<tempfile::TempDir> {
    let dir = builder.tempdir()?;
    restrict(dir.path(), "").map(|()| dir)
}

/// Makes the names in a directory durable. Windows syncs only what is open for writing.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::options().append(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all()
}

/// Fails if there is no such file.
pub fn check_exists(path: &Path) -> io::Result<()> {
    path.metadata().map(drop)
}

/// This is implemented only for Linux.
pub fn open_direct(_: &Path) -> Option<File> {
    None
}

/// This does nothing. NTFS releases such space when the file is closed, which is when the store
/// would need the space.
pub fn preallocate(_: &File, _: u64) {}

/// Whether this is a regular file, and not a pipe or a terminal. The metadata cannot tell, because
/// it reports pipes and terminals as files too.
pub fn is_on_disk(file: &File) -> io::Result<bool> {
    // SAFETY: the handle is open.
    Ok(unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_DISK)
}

pub fn is_in_memory(_: &Path) -> bool {
    false
}

pub fn device(_: &Path) -> Option<(u32, u32)> {
    None
}

/// This is always false, because access lists are not examined.
pub fn is_world_readable(_: &Path) -> bool {
    false
}

/// This does nothing, because a new folder on Windows inherits its owner's access.
pub fn give_owner_access(_: &Path) -> io::Result<()> {
    Ok(())
}
