//! Windows has no supervisor, because it cannot give a program a socket as its standard input.

use super::helper::Socket;
use crate::End;
use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

pub const IS_SUPPORTED: bool = false;

pub fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn spawn(_: Command, _: &Socket) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn wait_for_hangup(_: &Socket, _: Duration) -> bool {
    true
}

pub fn reap(_: &Child) -> Option<End> {
    None
}
