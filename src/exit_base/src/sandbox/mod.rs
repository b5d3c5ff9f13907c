//! Decides what an exit's process may do. `xmitq_platform::sandbox` enforces the result.

mod system_paths;

use crate::error::LoadError;
use std::fmt;
use std::path::{Path, PathBuf};
use xmitq_core::config::{ExitPaths, Grants, Isolation};
use xmitq_core::message::text::{joined, size};
use xmitq_platform::sandbox;

const DEFAULT_MEMORY: usize = 256 << 20;
/// The default limit leaves room for this many copies of a channel's largest message. An exit may
/// hold the body as bytes and as text, before and after changing it, and in its reply.
const COPIES_OF_A_MESSAGE: usize = 8;

/// The rights of the process that runs an exit.
#[derive(Clone, Debug)]
pub enum Rights {
    /// It has the agent's rights and environment.
    Unconfined,
    /// It would be confined by default, but the system cannot do that, for this reason.
    Unconfinable(String),
    Confined(Box<Sandbox>),
}

/// The sandbox of one exit.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// What the configuration grants. The paths are absolute, and contain no links.
    pub(crate) grants: Grants,
    /// The files of the system and of the exit's interpreter, all of which it may read.
    runtime: Vec<PathBuf>,
    pub(crate) memory: usize,
    private: Vec<PathBuf>,
}

impl Sandbox {
    /// Resolves the runtime's paths. That is done for each helper, because an upgrade of the system
    /// may change where a link points.
    pub(crate) fn readable_runtime(&self) -> Vec<PathBuf> {
        let mut readable = Vec::new();
        for path in self.runtime.iter().filter_map(|path| path.canonicalize().ok()) {
            system_paths::add_without_private(path, &self.private, &mut readable);
        }
        readable
    }
}

impl Rights {
    /// A library is confined only if its `isolate` is a table.
    pub fn for_library(isolate: Option<&Isolation>, paths: &ExitPaths) -> Result<Self, LoadError> {
        match isolate {
            Some(Isolation::Sandbox(_)) => Self::for_program(isolate, paths),
            _ => Ok(Self::Unconfined),
        }
    }

    /// A program is confined unless it has `isolate = false`.
    pub fn for_program(isolate: Option<&Isolation>, paths: &ExitPaths) -> Result<Self, LoadError> {
        let grants = match (isolate, sandbox::check_available()) {
            (Some(Isolation::Off), _) => return Ok(Self::Unconfined),
            (Some(Isolation::Sandbox(_)), Err(why)) => return Err(LoadError::NoSandbox(why)),
            (_, Err(why)) => return Ok(Self::Unconfinable(why)),
            (Some(Isolation::Sandbox(grants)), Ok(())) => grants,
            (_, Ok(())) => &Grants::default(),
        };
        let sandbox = Sandbox {
            grants: Grants {
                read: resolve_grants("read", &grants.read)?,
                write: resolve_grants("write", &grants.write)?,
                ..grants.clone()
            },
            runtime: Vec::new(),
            memory: grants.memory.unwrap_or(DEFAULT_MEMORY),
            private: paths.private().filter_map(system_paths::resolve).collect(),
        };
        Ok(Self::Confined(Box::new(sandbox)).with_runtime(system_paths::readable()))
    }

    /// Lets the exit read the files that it needs in order to run. Unlike a grant, these never
    /// include the agent's own files, even if the agent is installed in one of the same folders.
    pub fn with_runtime(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        if let Self::Confined(sandbox) = &mut self {
            sandbox.runtime.extend(paths);
        }
        self
    }

    /// Raises a default memory limit that is too low for the channel's largest message.
    pub fn for_messages_up_to(mut self, max_message_size: usize) -> Self {
        if let Self::Confined(sandbox) = &mut self
            && sandbox.grants.memory.is_none()
        {
            sandbox.memory = DEFAULT_MEMORY.max(COPIES_OF_A_MESSAGE * max_message_size);
        }
        self
    }

    /// Returns whether a process could do the same with either.
    pub fn allow_the_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Confined(one), Self::Confined(other)) => {
                (&one.grants, one.memory, one.readable_runtime())
                    == (&other.grants, other.memory, other.readable_runtime())
            }
            _ => self.is_confined() == other.is_confined(),
        }
    }

    pub fn is_confined(&self) -> bool {
        matches!(self, Self::Confined(_))
    }

    /// Returns the most bytes of memory that the exit may use, if there is a limit.
    pub fn memory(&self) -> Option<usize> {
        match self {
            Self::Confined(sandbox) => Some(sandbox.memory),
            Self::Unconfined | Self::Unconfinable(_) => None,
        }
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Sandbox { grants, memory, .. } = match self {
            Self::Unconfined => return f.write_str("unconfined"),
            Self::Unconfinable(why) => return write!(f, "unconfined ({why})"),
            Self::Confined(sandbox) => &**sandbox,
        };
        let network = if grants.network { "uses the network" } else { "no network" };
        write!(f, "confined ({} of memory; {network}", size(*memory))?;
        for (verb, paths) in [("reads", &grants.read), ("writes", &grants.write)] {
            if !paths.is_empty() {
                write!(f, "; {verb} {}", joined(paths.iter().map(|path| path.display()), ", "))?;
            }
        }
        if !grants.env.is_empty() {
            write!(f, "; gets {}", grants.env.join(", "))?;
        }
        f.write_str(")")
    }
}

fn resolve_grants(key: &str, paths: &[PathBuf]) -> Result<Vec<PathBuf>, LoadError> {
    let resolve = |path: &PathBuf| {
        path.canonicalize().map_err(|cause| LoadError::BadGrant {
            key: key.into(),
            path: path.display().to_string(),
            cause: cause.to_string(),
        })
    };
    paths.iter().map(resolve).collect()
}

/// Returns whether `inner` is `outer` or is below it, after following any links.
pub fn contains(outer: &Path, inner: &Path) -> bool {
    let resolved = system_paths::resolve(outer).zip(system_paths::resolve(inner));
    resolved.is_some_and(|(outer, inner)| inner.starts_with(outer))
}

/// Returns whether this system can confine an exit.
pub fn is_available() -> bool {
    sandbox::check_available().is_ok()
}
