//! Remembering, outside the data volume, that an agent has a store.
//!
//! An agent that started afresh on an empty mount point would take messages, and hide them once
//! the volume is back. A small file elsewhere tells that case from a first start.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use xmitq_core::config::Config;
use xmitq_platform::files;

/// This variable names the folder for the marker, and overrides the usual folders.
const STATE_DIR_VARIABLE: &str = "XMITQ_STATE_DIR";

const EXPLANATION: &str = "\
This agent has run before. While this file is here, the agent refuses to start without its store.
To begin again with an empty store, delete this file.
";

pub struct Marker {
    /// The file may be at any of these paths, in order of preference.
    paths: Vec<PathBuf>,
    /// This many paths, from the start of `paths`, may be written to. The rest are only searched.
    writable_count: usize,
}

impl Marker {
    pub fn for_agent(config: &Config) -> Self {
        // The usual folders are still searched, in case an earlier start lacked the variable.
        let chosen = std::env::var_os(STATE_DIR_VARIABLE).filter(|dir| !dir.is_empty());
        let usual = usual_folders(&config.path);
        let writable_count = if chosen.is_some() { 1 } else { usual.len() };
        let folders: Vec<_> = chosen.map(PathBuf::from).into_iter().chain(usual).collect();
        // An agent's name may contain `/` but never `+`, so the replacement is unambiguous.
        let file = format!("xmitq-{}.started", config.name.as_str().replace('/', "+"));
        Self { paths: folders.iter().map(|folder| folder.join(&file)).collect(), writable_count }
    }

    pub fn find(&self) -> Option<&Path> {
        self.paths.iter().map(PathBuf::as_path).find(|path| path.exists())
    }

    /// Does nothing if the file is there. The error is a warning for the operator.
    pub fn write(&self) -> Result<(), String> {
        if self.find().is_some() {
            return Ok(());
        }
        let mut failures = Vec::new();
        for path in self.paths.iter().take(self.writable_count) {
            match write_durably(path) {
                Ok(()) => return Ok(()),
                Err(error) => failures.push(format!("{}: {error}", path.display())),
            }
        }
        Err(format!(
            "cannot write the file that records that this agent has a store ({}); without that \
             file, the agent would start with an empty store if its data volume failed to mount; \
             set {STATE_DIR_VARIABLE} to a writable folder on another volume, or add `create = \
             false` to [store]",
            failures.join("; ")
        ))
    }
}

/// The configuration's folder comes first, since it must be mounted for the agent to start. Agents
/// share the user's state folder, so each configuration has its own subfolder there.
fn usual_folders(config_file: &Path) -> Vec<PathBuf> {
    let config_file = std::path::absolute(config_file).unwrap_or_else(|_| config_file.into());
    let part = format!("{:08x}", crc32fast::hash(config_file.as_os_str().as_encoded_bytes()));
    let in_home = std::env::home_dir().map(|home| home.join(".local/state/xmitq").join(part));
    config_file.parent().map(Path::to_owned).into_iter().chain(in_home).collect()
}

fn write_durably(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = files::create_public(path)?;
    file.write_all(EXPLANATION.as_bytes())?;
    file.sync_all()?;
    files::sync_directory(folder)
}
