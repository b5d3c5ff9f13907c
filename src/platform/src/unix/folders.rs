//! What transferring files needs to know about other programs' files and folders.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

/// Converts a file name that may come from another host. Returns `None` if this system does not
/// allow the name.
pub fn name_from_bytes(bytes: &[u8]) -> Option<&OsStr> {
    Some(OsStr::from_bytes(bytes))
}

/// Returns a number that changes with every change to the file, even if a program then restores
/// the modification time.
pub fn change_time(metadata: &Metadata) -> i64 {
    metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec())
}

/// Whether the file belongs to the user with this [`Account::id`](crate::Account::id).
pub fn is_owned_by(metadata: &Metadata, account: &[u8]) -> bool {
    metadata.uid().to_be_bytes() == account
}

/// Returns the name of the user who runs this process.
pub fn own_user() -> String {
    let name = uzers::get_effective_username();
    name.map_or(uzers::get_effective_uid().to_string(), |name| name.to_string_lossy().into())
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode))
}

/// Gives `to` the permissions of another file, but not the bits that make a program run as its
/// owner.
pub fn copy_mode(from: &Metadata, to: &File) -> io::Result<()> {
    set_mode(to, from.mode() & 0o777)
}

/// Gives a new folder the permissions that suit files of this mode, whatever the umask is.
pub fn set_folder_mode(parent: impl AsFd, name: &OsStr, file_mode: u32) -> io::Result<()> {
    use rustix::fs::{Mode, OFlags};
    const SET_GROUP_ID: u32 = 0o2000;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = File::from(rustix::fs::openat(parent, name, flags, Mode::empty())?);
    let mode = file_mode | (file_mode & 0o444) >> 2;
    // A service manager may forbid setting this bit, even on a folder that has inherited it.
    let inherited = folder.metadata()?.mode() & SET_GROUP_ID;
    set_mode(&folder, mode | inherited).or_else(|_| set_mode(&folder, mode))
}

/// Makes an open file's reads and writes bypass the system's cache. Returns whether that works
/// here.
#[cfg(target_os = "linux")]
pub fn bypass_cache(file: &File) -> bool {
    rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT).is_ok()
}

/// This is implemented only for Linux.
#[cfg(not(target_os = "linux"))]
pub fn bypass_cache(_: &File) -> bool {
    false
}

/// Renames a file in one step that fails if the new name is taken. Returns `None` if the file
/// system has no such step.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn rename_exclusively(
    from_folder: impl AsFd,
    from: &OsStr,
    to_folder: impl AsFd,
    to: &OsStr,
) -> Option<io::Result<()>> {
    use rustix::fs::{RenameFlags, renameat_with};
    use rustix::io::Errno;
    match renameat_with(from_folder, from, to_folder, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => None,
        result => Some(result.map_err(io::Error::from)),
    }
}

/// This is implemented only for Linux and macOS.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn rename_exclusively(
    _: impl AsFd,
    _: &OsStr,
    _: impl AsFd,
    _: &OsStr,
) -> Option<io::Result<()>> {
    None
}

/// Whether any program has the file open for writing. Returns `None` if the system will not say,
/// as for another user's file. `file` must be open only for reading.
///
/// Linux grants a read lease only on a file that has no writer, so this takes one for a moment.
#[cfg(target_os = "linux")]
pub fn is_open_for_writing(file: &File) -> Option<bool> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    /// These are NFS, SMB, CIFS and SMB 2, which also refuse a lease on a file that has no writer.
    const REMOTE: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];
    if REMOTE.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32)) {
        return None;
    }
    let control = |command, argument: libc::c_int| {
        // SAFETY: the descriptor is open, and both commands that are used here take an integer.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    // A writer that comes during the lease raises a signal. SIGIO would end the process, whereas
    // SIGURG is ignored.
    control(F_SETSIG, libc::SIGURG).ok()?;
    match control(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => Some(control(libc::F_SETLEASE, libc::F_UNLCK).is_err()),
        Err(error) => (error.kind() == io::ErrorKind::WouldBlock).then_some(true),
    }
}

/// This is implemented only for Linux.
#[cfg(not(target_os = "linux"))]
pub fn is_open_for_writing(_: &File) -> Option<bool> {
    None
}
