//! Maps between the name of an exit and the name of its library.

use crate::error::LoadError;
use std::io;
use std::path::{Path, PathBuf};

/// The prefixes and suffixes that the file of a library may have.
const PREFIXES_AND_SUFFIXES: [(&str, &str); 4] =
    [("lib", ".so"), ("lib", ".dylib"), ("", ".so"), ("", ".dll")];

/// Returns the paths that the library of an exit may have.
pub fn candidates(name: &str, dir: &Path) -> Vec<PathBuf> {
    PREFIXES_AND_SUFFIXES
        .iter()
        .map(|(prefix, suffix)| dir.join(format!("{prefix}{name}{suffix}")))
        .collect()
}

/// Returns the one candidate in `dir` that exists, if any does.
pub fn choose(candidates: Vec<PathBuf>, dir: &Path) -> Result<Option<PathBuf>, LoadError> {
    // A broken link, or a folder that cannot be searched, must not be reported as "missing".
    let is_absent = |path: &PathBuf| {
        path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    let mut found = candidates.into_iter().filter(|path| !is_absent(path));
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => match first.symlink_metadata() {
            Ok(_) => Err(LoadError::Ambiguous(first, second)),
            Err(cause) => Err(LoadError::unreadable(dir, &cause)),
        },
        (first, _) => Ok(first),
    }
}

/// Returns the name of the exit in a file, if the file is named like a library.
pub fn name_of(file: &str) -> Option<&str> {
    PREFIXES_AND_SUFFIXES
        .iter()
        .find_map(|(prefix, suffix)| file.strip_prefix(prefix)?.strip_suffix(suffix))
}

/// Returns the names of the exits whose libraries are in a folder.
pub fn exit_names(dir: &Path) -> io::Result<Vec<String>> {
    Ok(file_names(dir)?.iter().filter_map(|file| name_of(file)).map(String::from).collect())
}

/// Returns the names of the files in a folder. A name that is not UTF-8 cannot be an exit's.
pub fn file_names(dir: &Path) -> io::Result<Vec<String>> {
    let entries = dir.read_dir()?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}
