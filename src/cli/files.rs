//! Writing new files for the user.

use super::Outcome;
use super::failure::cannot;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const HEADER: &str = include_str!("../../exits/include/xmitq_exit.h");

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

/// Makes its folder too, and overwrites nothing. It is synced, since it may be a key.
pub fn create(path: &Path, text: &str, mode: u32) -> Outcome {
    let create = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    create().map_err(cannot(format_args!("write {}", path.display())))
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
