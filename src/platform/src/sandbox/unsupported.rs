//! The implementation for systems that have no sandbox.

use super::Policy;
use std::io;
use std::process::Command;

pub fn check_available() -> Result<(), String> {
    Err("xmitq can confine exits only on Linux, on x86-64 and AArch64".into())
}

pub fn confine(_: &mut Command, _: &Policy) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// This finds none, because only a confined process has limits.
pub struct Descendants;

impl Descendants {
    pub fn find() -> Self {
        Self
    }

    pub fn processes(&self) -> usize {
        0
    }

    pub fn threads(&self) -> usize {
        0
    }

    pub fn use_more_than(&self, _limit: u64) -> bool {
        false
    }

    pub fn kill(&self) {}
}
