//! The implementation for Windows.

pub mod files;
pub mod folders;
pub mod helper;
pub mod library;
pub mod local;
pub mod output;
pub mod process;
mod security;
pub mod supervisor;

use std::io;

/// Converts the result of a Windows call that returns 0 for a failure, and leaves the cause in
/// `GetLastError`.
fn bool_result(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
