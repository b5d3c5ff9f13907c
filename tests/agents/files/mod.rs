//! Tests of transferring files.

mod commands;
mod configuration;
mod endurance;
mod folders;
mod refusals;
mod routes;

use crate::support::*;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A file of this size has several chunks, and is larger than the window of a silent destination.
const LARGE: usize = 3 << 20;
/// A sender puts four chunks before it needs a receipt, and they hold this many bytes.
const FIRST_WINDOW: usize = 4 * (252 << 10);

/// Makes a pair in which LONDON's `outbox` goes to PARIS's `inbox`, and starts neither agent.
/// `sending` and `receiving` are more keys for the two folders.
fn folder_pair(sending: &str, receiving: &str) -> Pair {
    let pair = Pair::new();
    pair.london.add_outbox("FILES@PARIS", sending);
    pair.paris.add_inbox("inbox", receiving);
    pair
}

impl Agent {
    fn add_outbox(&self, to: &str, keys: &str) {
        self.append(&format!(
            "[[folder]]\nsend = 'outbox'\nto = '{to}'\nsettle_time = '100ms'\n{keys}"
        ));
    }

    fn add_inbox(&self, into: &str, keys: &str) {
        self.append(&format!("[[folder]]\nreceive = 'FILES'\ninto = '{into}'\n{keys}"));
    }

    /// Puts a whole file at a path below the agent's folder, by a rename.
    fn place(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let draft = tempfile::NamedTempFile::new_in(&self.dir).unwrap();
        fs::write(&draft, content).unwrap();
        draft.into_temp_path().persist(&path).unwrap();
        path
    }

    /// Returns the names of all that is below a folder, including hidden files but not folders.
    fn names_in(&self, folder: &str) -> Vec<String> {
        let root = self.dir.join(folder);
        let relative = |path: &PathBuf| path.strip_prefix(&root).unwrap().display().to_string();
        files_below(&root).iter().map(relative).collect()
    }

    #[track_caller]
    fn await_names(&self, folder: &str, names: &[&str]) {
        until(&format!("{folder} holds {names:?}"), || self.names_in(folder) == names);
    }

    fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.dir.join(path)).unwrap()
    }

    fn transfers(&self) -> Vec<Json> {
        self.sh("file list --json").json()
    }

    /// Waits for a transfer of this file to be in a state, with a cause that has all the parts.
    #[track_caller]
    fn await_transfer(&self, name: &str, state: &str, parts: &[&str]) -> Json {
        let mut found = None;
        until(&format!("{name} is {state} with {parts:?}"), || {
            found = self.transfers().into_iter().find(|row| {
                let cause = row["cause"].as_str().unwrap_or_default();
                row["name"] == name
                    && row["state"] == state
                    && parts.iter().all(|part| cause.contains(part))
            });
            found.is_some()
        });
        found.unwrap()
    }

    #[track_caller]
    fn await_warning(&self, parts: &[&str]) {
        until(&format!("the status warns of {parts:?}"), || {
            let warnings = self.status()["warnings"].to_string();
            parts.iter().all(|part| warnings.contains(part))
        });
    }

    fn file_count(&self, which: &str) -> u64 {
        self.status()["files"][which].as_u64().unwrap()
    }
}

/// Returns all that is below a folder and is not a folder, in order. It tolerates changes
/// meanwhile.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_below(&entry.path()));
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    files
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().as_bytes().starts_with(b".")
}

/// Returns the content of every file below a folder, by its path there.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entry =
        |path: PathBuf| (path.strip_prefix(folder).unwrap().into(), fs::read(&path).unwrap());
    files_below(folder).into_iter().map(entry).collect()
}
