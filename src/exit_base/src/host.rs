//! The traits that a new kind of exit implements.
//!
//! An exit goes through four steps:
//!
//! 1. [`ExitHost::find`] says where the exit with a given name is.
//! 2. [`ExitHost::load`] reads it, and gives an [`ExitModule`] that describes it.
//! 3. [`ExitModule::prepare`] checks one use of it in a channel, and gives a [`PreparedExit`].
//! 4. The prepared exit's [`ExitFactory`] creates an [`Exit`] for each connection.

use crate::context::{ExitContext, ExitSetup};
use crate::description::{Capability, Description};
use crate::error::LoadError;
use crate::exit::Exit;
use crate::helper::DEFAULT_TIMEOUT;
use crate::library::LibraryAbi;
use crate::sandbox::Rights;
use bytes::Bytes;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ChannelDef, ConfigError, ExitDef, ExitPaths, Isolation, NamedFile};

/// Finds and loads the exits of one kind, such as the built-ins or libraries for IBM MQ.
pub trait ExitHost: Sync {
    /// Returns where this host has the exit, or `None` if the exit is not one of this host's.
    fn find(&self, query: &ExitQuery) -> Result<Option<Location>, LoadError>;

    /// Returns when this host is asked for an exit of this name.
    fn precedence(&self, _name: &str) -> Precedence {
        Precedence::First
    }

    /// Loads the exit from the location that [`find`](Self::find) returned.
    fn load(&self, query: &ExitQuery, location: Location)
    -> Result<Box<dyn ExitModule>, LoadError>;

    /// Returns the exits in a folder that are found by their name only. They are listed by
    /// `xmitq exit list`, and suggested for a misspelt name.
    fn names(&self, _dir: &Path) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Returns a query for each file in a folder that may be an exit, but that needs more than its
    /// name to be found. `xmitq exit list` tries these when the name alone finds no exit.
    fn fallback_queries(&self, _paths: &Arc<ExitPaths>) -> io::Result<Vec<ExitQuery>> {
        Ok(Vec::new())
    }

    /// Returns what the exit of this name declares. It must not load the exit, because the
    /// configuration is checked before anything is loaded.
    fn capabilities(&self, _name: &str) -> &'static [Capability] {
        &[]
    }

    /// Returns the interface that a helper process needs, if this host's exits are libraries.
    fn library_abi(&self) -> Option<&dyn LibraryAbi> {
        None
    }
}

/// Decides between hosts that have an exit of the same name. It is an error if two hosts of the
/// same precedence have it. A new kind of exit comes later than the kinds before it, so that an
/// upgrade never changes what a name means.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    First,
    Second,
    Last,
}

/// An exit that is loaded, and not yet tied to a channel.
pub trait ExitModule: Send + Sync {
    fn description(&self) -> &Description;

    /// Returns the exit's file, and the SHA-256 in hex of what was read from that file.
    fn file(&self) -> Option<(&Path, &str)>;

    /// Returns what the exit's process may do. A built-in has no process of its own.
    fn rights(&self) -> Option<&Rights> {
        None
    }

    /// Returns whether a host runs the exit through the exit protocol.
    fn is_program(&self) -> bool {
        false
    }

    /// Returns the keys that the agent reads for such an exit, besides the exit's own settings.
    fn host_settings(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns the values that `function` may have, if the exit can only be used with that key.
    fn entry_functions(&self) -> Option<Vec<String>> {
        None
    }

    /// Checks the settings and reads the files that they name. The caller has already checked the
    /// hooks and the names of the settings against the description.
    fn prepare(&self, usage: &ExitUse) -> Result<PreparedExit, ConfigError>;
}

/// Says which exit to look for, and how to run it. Loading an exit already runs some of its code.
#[derive(Clone)]
pub struct ExitQuery {
    pub name: String,
    pub paths: Arc<ExitPaths>,
    /// The absolute path of the configuration's folder.
    pub directory: PathBuf,
    /// The function to call, if the exit was written for IBM MQ.
    pub ibm_function: Option<String>,
    /// The command that runs a program. It is empty for the usual command.
    pub host: Vec<String>,
    pub isolate: Option<Isolation>,
    pub timeout: Duration,
}

impl ExitQuery {
    /// Returns the query for an exit that is given by its name alone.
    pub fn named(name: &str, paths: &Arc<ExitPaths>) -> Self {
        Self {
            name: name.into(),
            paths: paths.clone(),
            directory: absolute_folder(Path::new("")),
            ibm_function: None,
            host: Vec::new(),
            isolate: None,
            timeout: DEFAULT_TIMEOUT,
        }
    }

    /// Returns the query for an exit as a channel names it.
    pub fn for_def(def: &ExitDef, paths: &Arc<ExitPaths>) -> Self {
        Self {
            directory: absolute_folder(&def.place.directory()),
            ibm_function: def.ibm_function.clone(),
            host: def.host.clone(),
            isolate: def.isolate.clone(),
            timeout: def.timeout.unwrap_or(DEFAULT_TIMEOUT),
            ..Self::named(&def.name, paths)
        }
    }
}

fn absolute_folder(path: &Path) -> PathBuf {
    let path = path.join(".");
    std::path::absolute(&path).unwrap_or(path)
}

/// Where a host has found an exit.
pub enum Location {
    BuiltIn,
    File(PathBuf),
}

/// One use of an exit in the definition of a channel.
pub struct ExitUse<'a> {
    pub channel: &'a ChannelDef,
    /// The exit's entry in `channel`.
    pub def: &'a ExitDef,
    pub setup: &'a ExitSetup,
    /// The exits that are ahead of this exit in its list.
    pub earlier: &'a [EarlierExit<'a>],
}

/// What an exit may know of another exit that is ahead of it.
pub struct EarlierExit<'a> {
    pub name: &'a str,
    pub capabilities: &'static [Capability],
}

/// Creates the instance for one connection.
pub type ExitFactory = Arc<dyn Fn(&Arc<ExitContext>) -> Box<dyn Exit> + Send + Sync>;

/// Tries the host of a program, given the partner's certificate. The error says what the host did
/// wrong.
pub type HostCheck = Arc<
    dyn Fn(&Arc<ExitContext>, Option<Bytes>) -> Result<Vec<&'static str>, String> + Send + Sync,
>;

/// An exit that is ready to start on a channel.
#[derive(Clone)]
pub struct PreparedExit {
    pub factory: ExitFactory,
    /// Creates an instance that `check` and `reload` start and end, so that the exit can check its
    /// own settings. That instance must be unable to harm the agent.
    pub dry_run_factory: Option<ExitFactory>,
    /// Whether each instance runs in a process of its own.
    pub isolated: bool,
    /// What the exit's process may do. It is `None` for a built-in.
    pub rights: Option<Rights>,
    /// Checks that the host of a program follows the protocol, and returns what it has checked.
    pub host_check: Option<HostCheck>,
    /// Whether an earlier exit may skip this exit. It is false for a built-in, so that no library
    /// can send past `encrypt` or deliver past `sign`.
    pub skippable: bool,
    pub key_ids: Vec<String>,
    /// A digest of the files that the settings name. A reload compares it to notice a change.
    pub files_digest: Vec<u8>,
    /// The files that hold private keys or shared secrets.
    pub secret_files: Vec<NamedFile>,
}

impl PreparedExit {
    /// Returns an exit that runs in the agent, cannot be skipped and has read no files.
    pub fn new(factory: ExitFactory) -> Self {
        Self {
            factory,
            dry_run_factory: None,
            isolated: false,
            rights: None,
            host_check: None,
            skippable: false,
            key_ids: Vec::new(),
            files_digest: Vec::new(),
            secret_files: Vec::new(),
        }
    }
}
