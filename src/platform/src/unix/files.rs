//! File permissions, syncing, and facts about the disk.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io;
pub use std::os::unix::fs::FileExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Returns options for reading and writing. Other users cannot open a file that is created with
/// them, even if they may pass through its folder.
pub fn private() -> OpenOptions {
    File::options().read(true).write(true).mode(0o600).clone()
}

/// Creates a new file that only its owner can open, whatever folder it is in. Keys need this.
pub fn create_private(path: &Path) -> io::Result<File> {
    private().create_new(true).open(path)
}

/// Creates a new file that others may read but never change, whatever the umask allows.
pub fn create_public(path: &Path) -> io::Result<File> {
    private().mode(0o644).create_new(true).open(path)
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Lets the owner list and change a folder that was created with other modes.
pub fn give_owner_access(folder: &Path) -> io::Result<()> {
    std::fs::set_permissions(folder, Permissions::from_mode(0o700))
}

pub fn private_temporary_dir(mut builder: tempfile::Builder) -> io::Result<tempfile::TempDir> {
    builder.permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Whether the modes of the file and of all the folders above it let any user read it.
pub fn is_world_readable(path: &Path) -> bool {
    let allows = |path: &Path, bit| path.metadata().is_ok_and(|found| found.mode() & bit != 0);
    path.canonicalize().is_ok_and(|path| {
        allows(&path, 0o004) && path.ancestors().skip(1).all(|folder| allows(folder, 0o001))
    })
}

/// Makes the names in a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Fails if there is no such file. This does not ask for the file's times, because Linux would then
/// record the next write's time precisely, and the next sync would have to write the inode too.
pub fn check_exists(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::EXISTS)?)
}

/// Opens a file for reads and writes that bypass the system's cache, if its file system can do that.
#[cfg(target_os = "linux")]
pub fn open_direct(path: &Path) -> Option<File> {
    private().custom_flags(libc::O_DIRECT).open(path).ok()
}

/// This is implemented only for Linux.
#[cfg(not(target_os = "linux"))]
pub fn open_direct(_: &Path) -> Option<File> {
    None
}

/// Allocates disk space for a file without changing its length, if the file system can.
#[cfg(target_os = "linux")]
pub fn preallocate(file: &File, bytes: u64) {
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, bytes);
}

/// This does nothing, because it is implemented only for Linux.
#[cfg(not(target_os = "linux"))]
pub fn preallocate(_: &File, _: u64) {}

/// Whether this is a regular file, and not a pipe or a terminal.
pub fn is_on_disk(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.is_file())
}

/// Whether the folder is on tmpfs.
pub fn is_in_memory(dir: &Path) -> bool {
    const TMPFS: i128 = 0x0102_1994;
    rustix::fs::statfs(dir).is_ok_and(|disk| i128::from(disk.f_type) == TMPFS)
}

/// Returns the major and minor number of the device that holds the folder.
pub fn device(dir: &Path) -> Option<(u32, u32)> {
    let device = dir.metadata().ok()?.dev();
    Some((rustix::fs::major(device as _), rustix::fs::minor(device as _)))
}
