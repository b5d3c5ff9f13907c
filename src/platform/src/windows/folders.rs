//! What transferring files needs to know about other programs' files and folders.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, GENERIC_READ, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ, ReOpenFile};

/// Converts a file name that may come from another host. Returns `None` if this system does not
/// allow the name.
pub fn name_from_bytes(bytes: &[u8]) -> Option<&OsStr> {
    let name = str::from_utf8(bytes).ok()?;
    let is_forbidden = |c: char| c < ' ' || "<>:\"|?*\\".contains(c);
    (!name.contains(is_forbidden) && !name.ends_with([' ', '.'])).then_some(OsStr::new(name))
}

/// This is constant, because the metadata has no such time on Windows.
pub fn change_time(_: &Metadata) -> i64 {
    0
}

/// This is always false, because owners are not examined.
pub fn is_owned_by(_: &Metadata, _: &[u8]) -> bool {
    false
}

/// Returns the name of the user who runs this process.
pub fn own_user() -> String {
    std::env::var("USERNAME").unwrap_or_default()
}

/// This does nothing, because a file inherits the permissions of its folder.
pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
    Ok(())
}

/// This does nothing, for the same reason.
pub fn copy_mode(_: &Metadata, _: &File) -> io::Result<()> {
    Ok(())
}

/// This does nothing, because a folder inherits the permissions of its parent.
pub fn set_folder_mode(_: impl AsHandle, _: &OsStr, _: u32) -> io::Result<()> {
    Ok(())
}

/// This is implemented only for Linux.
pub fn bypass_cache(_: &File) -> bool {
    false
}

/// This is not implemented for Windows.
pub fn rename_exclusively(
    _: impl AsHandle,
    _: &OsStr,
    _: impl AsHandle,
    _: &OsStr,
) -> Option<io::Result<()>> {
    None
}

/// Whether any program has the file open for writing. Returns `None` if the system will not say.
pub fn is_open_for_writing(file: &File) -> Option<bool> {
    let without_writers = FILE_SHARE_READ | FILE_SHARE_DELETE;
    // SAFETY: the handle is open.
    let handle = unsafe { ReOpenFile(file.as_raw_handle(), GENERIC_READ, without_writers, 0) };
    if handle == INVALID_HANDLE_VALUE {
        let code = io::Error::last_os_error().raw_os_error();
        return (code == Some(ERROR_SHARING_VIOLATION as i32)).then_some(true);
    }
    // SAFETY: the handle is new, so nothing else owns it.
    drop(unsafe { OwnedHandle::from_raw_handle(handle) });
    Some(false)
}
