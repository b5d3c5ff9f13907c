pub mod files;
pub mod helper;
pub mod library;
pub mod local;
pub mod output;
pub mod process;
mod security;

use std::io;

/// Most calls to Windows answer 0 for a failure, and keep its cause aside.
fn checked(answer: i32) -> io::Result<()> {
    if answer == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
