//! Standard output, and whether the program that reads it has taken what was written.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};

pub fn standard_output() -> io::Result<File> {
    io::stdout().as_handle().try_clone_to_owned().map(File::from)
}

/// Whether what is written waits in a buffer for another program.
pub fn is_pipe(file: &File) -> io::Result<bool> {
    // SAFETY: the handle is open.
    Ok(unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_PIPE)
}

/// Flushes the pipe, which returns once the reader has taken all that was written, and fails if the
/// reader goes away first. That wait cannot be abandoned.
pub fn wait_until_read(pipe: &File, _: impl Fn(std::time::Duration) -> bool) -> io::Result<()> {
    pipe.sync_all()
}

pub fn has_reader(pipe: &File) -> io::Result<bool> {
    Ok(pipe.sync_all().is_ok())
}

/// This is always 0. Windows does not tell a writer how much is waiting, so all of it may have been
/// read.
pub fn unread(_: &File) -> io::Result<usize> {
    Ok(0)
}
