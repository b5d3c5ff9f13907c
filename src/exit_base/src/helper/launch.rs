//! Says what a supervisor is to run, and how that run ended. The agent and the supervisor exchange
//! both as files in the helper's folder, which a sandbox does not grant.

use super::folder::{CODE, HelperFolder};
use crate::sandbox::Rights;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};
use xmitq_platform::End;
use xmitq_platform::sandbox::Policy;

const ORDERS_FILE: &str = "orders.json";
const OUTCOME_FILE: &str = "outcome.json";

/// A command that runs an exit.
pub struct Launch<'a> {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The working directory, which is the configuration's folder.
    pub directory: &'a Path,
    /// How many bytes the command maps and leaves unused even if the exit does nothing, such as the
    /// stacks of its threads.
    pub unused_memory: usize,
    pub rights: &'a Rights,
}

/// A [`Launch`] in the form that a supervisor reads.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    pub variables: Vec<(String, OsString)>,
    /// The names of the only variables that the command inherits, if it does not inherit them all.
    pub inherited: Option<Vec<String>>,
    pub policy: Option<Policy>,
    /// The most bytes that the command and its descendants may use together.
    pub max_memory: Option<u64>,
}

/// How a supervised command ended.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    NotStarted(String),
    Ended(End),
    TooMuchMemory,
    TooManyProcesses,
}

impl Launch<'_> {
    /// Creates the scratch folder, and writes the supervisor's orders.
    pub(super) fn prepare(self, folder: &HelperFolder) -> io::Result<()> {
        fs::create_dir(folder.scratch())?;
        let mut variables = Vec::new();
        let mut inherited = None;
        let mut policy = None;
        if !matches!(self.rights, Rights::Unconfined) {
            variables = clean_environment(&folder.scratch());
            inherited = Some(Vec::new());
        }
        if let Rights::Confined(sandbox) = self.rights {
            let own_read = [folder.path().join(CODE), self.program.clone()];
            let own_write = [folder.scratch(), folder.counter(), "/dev/null".into()];
            inherited = Some(sandbox.grants.env.clone());
            // Code maps much that it never uses, so this limit is looser than the supervisor's. It
            // stops a large allocation at once, which the supervisor would see only later.
            let max_mapped = 2 * sandbox.memory + self.unused_memory;
            policy = Some(Policy {
                read: [&own_read[..], &sandbox.readable_runtime(), &sandbox.grants.read].concat(),
                write: [&own_write[..], &sandbox.grants.write].concat(),
                network: sandbox.grants.network,
                max_mapped: max_mapped as u64,
            });
        }
        let orders = Orders {
            program: self.program.into(),
            arguments: self.arguments,
            directory: self.directory.into(),
            variables,
            inherited,
            policy,
            max_memory: self.rights.memory().map(|bytes| bytes as u64),
        };
        fs::write(folder.path().join(ORDERS_FILE), serde_json::to_vec(&orders)?)
    }
}

fn clean_environment(scratch: &Path) -> Vec<(String, OsString)> {
    vec![
        ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
        ("LANG".into(), "C.UTF-8".into()),
        ("HOME".into(), scratch.into()),
        ("TMPDIR".into(), scratch.into()),
    ]
}

impl Orders {
    pub fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(ORDERS_FILE))?)?)
    }
}

impl Outcome {
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(OUTCOME_FILE), serde_json::to_vec(self)?)
    }

    /// Returns `None` if the helper has no supervisor, or if the supervisor was killed first.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(OUTCOME_FILE)).ok()?).ok()
    }
}
