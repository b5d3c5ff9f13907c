//! The implementation for systems that have no sandbox.

use super::{Policy, Usage};
use std::io;
use std::process::Command;

pub fn check_available() -> Result<(), String> {
    Err("xmitq can confine exits only on Linux, on x86-64 and AArch64".into())
}

pub fn confine(_: &mut Command, _: &Policy) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn usage_of_children() -> Usage {
    Usage::default()
}
