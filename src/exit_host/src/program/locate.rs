//! Maps between the name of an exit and the name of its program.

use super::language::Language;
use std::io;
use std::path::{Path, PathBuf};
use xmitq_exit_base::library::locate::{choose, file_names};
use xmitq_exit_base::{ExitQuery, LoadError};

/// Returns the exit's file. With a `host`, the file need not be in a language that xmitq knows.
pub fn find(query: &ExitQuery) -> Result<Option<PathBuf>, LoadError> {
    let ExitQuery { name, paths, host, .. } = query;
    if let Some(file) = &paths.only_file {
        let can_run = !host.is_empty() || Language::of(file).is_some();
        return Ok(can_run.then(|| file.clone()));
    }
    let dir = &paths.dir;
    let known = Language::ALL.map(|language| dir.join(format!("{name}.{}", language.extension())));
    let found = choose(known.into(), dir)?;
    if found.is_some() || host.is_empty() {
        return Ok(found);
    }
    let mut others = file_names(dir).unwrap_or_default();
    others.retain(|file| Path::new(file).file_stem().is_some_and(|stem| stem == &**name));
    others.sort();
    choose(others.iter().map(|file| dir.join(file)).filter(|path| path.is_file()).collect(), dir)
}

/// Returns the name of the exit in a file, if the file is in a language that xmitq knows.
fn name_of(file: &str) -> Option<&str> {
    Language::of(file.as_ref()).and(Path::new(file).file_stem()?.to_str())
}

pub fn exit_names(dir: &Path) -> io::Result<Vec<String>> {
    let files = file_names(dir)?;
    let names = files.iter().filter_map(|file| name_of(file));
    Ok(names.filter(|name| xmitq_core::config::is_exit_name(name)).map(String::from).collect())
}
