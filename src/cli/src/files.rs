//! Writing new files for the user.

use super::Outcome;
use super::failure::cannot;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use xmitq_platform::files;

pub const HEADER: &str = include_str!("../../../exits/include/xmitq_exit.h");

/// Who may read a new file.
type Readers = fn(&Path) -> io::Result<File>;
pub const PUBLIC: Readers = files::create_public;
pub const PRIVATE: Readers = files::create_private;

/// Makes its folder too, and overwrites nothing. It is synced, since it may be a key.
pub fn create(path: &Path, text: &str, open: Readers) -> Outcome {
    let create = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut file = open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    create().map_err(cannot(format_args!("write {}", path.display())))
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
