//! Writes new files for the user, without ever overwriting one.

use crate::failure::{Outcome, cannot};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use xmitq_platform::files;

/// The C header against which exits are built.
pub const HEADER: &str = include_str!("../../../exits/include/xmitq_exit.h");

/// Creates a file with the right permissions.
type CreateFile = fn(&Path) -> io::Result<File>;
pub const PUBLIC: CreateFile = files::create_public;
pub const PRIVATE: CreateFile = files::create_private;

/// Creates the file and its folder. The file is synced, since it may hold a key.
pub fn create(path: &Path, text: &str, open: CreateFile) -> Outcome {
    let create = || {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        let mut file = open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    create().map_err(cannot(format_args!("write {}", path.display())))
}

/// Unlike `Path::exists`, this counts a broken symbolic link.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
