//! The reasons why an exit cannot be loaded, each with its remedy.

use crate::exit::Halt;
use serde::{Deserialize, Serialize};
use std::env::consts::DLL_PREFIX;
use std::io;
use std::path::{Path, PathBuf};
use xmitq_platform::library::SUFFIX;

/// Why an exit cannot be loaded. Each text is the rest of a sentence that begins with "exit NAME".
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum LoadError {
    #[error("is missing: it is not built in, and {dir} has no {}", file_names(name))]
    Missing { name: String, dir: String, suggestion: Option<String> },
    #[error("could be either {} or {}", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    #[error("is built in, and is also the library {}", .0.display())]
    ShadowsBuiltin(PathBuf),
    #[error("cannot be read from {path}: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("is not a shared library for this system: {path} {problem}")]
    NotALibrary { path: String, problem: String },
    #[error("cannot be copied for loading: {0}")]
    NoCopy(String),
    #[error("gets no helper process: {0}")]
    NoHelper(String),
    #[error("{0} while it was being loaded")]
    Died(String),
    #[error("lacks a dependency: {0}")]
    Dependency(String),
    #[error("cannot be loaded: {0}")]
    Refused(String),
    #[error("lacks the entry symbol: {0} does not export xmitq_exit_entry")]
    NoEntry(String),
    #[error("does not export the function {function}")]
    NoFunction { function: String, exported: Vec<String> },
    #[error("is built in, so it cannot have abi = \"ibm\"")]
    BuiltIn,
    #[error("speaks version {0} of the exit interface, and this xmitq speaks version {known}", known = xmitq_exit::abi::ABI)]
    Version(u32),
    #[error("did not describe itself: {0}")]
    Undescribed(String),
}

impl LoadError {
    pub(crate) fn unreadable(path: &Path, cause: &io::Error) -> Self {
        Self::Unreadable { path: path.display().to_string(), cause: cause.to_string() }
    }

    /// Turns the error into the fault of an instance that fails to start.
    pub(crate) fn to_fault(&self) -> Halt {
        Halt::Fault { problem: format!("{self}; {}", self.remedy()), item: None }
    }

    /// Tells the operator what to do about the error.
    pub fn remedy(&self) -> String {
        let remedy = match self {
            Self::Missing { suggestion: Some(name), .. } => return format!("did you mean {name}?"),
            Self::Missing { .. } => "put the library there, or correct the name or `exits_dir`",
            Self::Ambiguous(..) | Self::ShadowsBuiltin(_) => {
                "remove or rename a file, so that the name has one meaning"
            }
            Self::Unreadable { .. } => "it must be a file that the agent's user may read",
            Self::NotALibrary { .. } => {
                "build it on a host like this one, with `cc -shared -fPIC`, and copy it whole"
            }
            Self::NoCopy(_) => "set TMPDIR to a folder that the agent may write to",
            Self::NoHelper(_) => "raise the agent's limits on processes and open files",
            Self::Died(_) => "look at what it runs when it is loaded: constructors, and its entry",
            Self::Dependency(text) if text.contains("symbol: MQ") || text.contains("libmq") => {
                "link it with xmitq's MQI, and say where that is: -L DIR/lib64 -Wl,-rpath,DIR/lib64 -lmqm"
            }
            Self::Dependency(_) => {
                "link the exit against what it needs (C++ with `c++`), and install that where the system's loader looks"
            }
            Self::Refused(_) => {
                "exits are loaded from a copy in TMPDIR, which must not be mounted noexec"
            }
            Self::NoFunction { exported, .. } if !exported.is_empty() => {
                return format!("`function` names one of {:.500}", exported.join(", "));
            }
            Self::NoFunction { .. } => {
                "build it with the function visible, and in C++ as extern \"C\""
            }
            Self::BuiltIn => "give the library another name",
            Self::NoEntry(_) => {
                "define the entry with XMITQ_EXIT from xmitq_exit.h, or export! in Rust; an exit for IBM MQ needs abi = \"ibm\" and its `function`"
            }
            Self::Undescribed(_) => {
                "define the entry with XMITQ_EXIT from xmitq_exit.h, or export! in Rust"
            }
            Self::Version(_) => "build it with the xmitq_exit.h of this xmitq, or upgrade xmitq",
        };
        remedy.into()
    }
}

/// Lists the names that the library of an exit may have on this system.
fn file_names(name: &str) -> String {
    match DLL_PREFIX {
        "" => format!("{name}{SUFFIX}"),
        _ => format!("{name}{SUFFIX} or {DLL_PREFIX}{name}{SUFFIX}"),
    }
}
