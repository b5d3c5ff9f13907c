//! Exits in shared libraries. All of the crate's `unsafe` is in here.
//!
//! A library is trusted to keep the contract of `exits/include/xmitq_exit.h`. What can
//! be checked all the same (null pointers, lengths, answers) is checked.

mod abi;
mod draft;
mod host;
mod instance;
mod load;
mod locate;
mod value;

pub use load::load;
pub use locate::{find, missing};

use std::path::PathBuf;

/// Each reads on from "exit NAME".
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("is missing: it is not built in, and {} has no {name}.so or lib{name}.so", dir.display())]
    Missing { name: String, dir: PathBuf, near: Option<String> },
    #[error("could be either {} or {}", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    #[error("is built in, and is also the library {}", .0.display())]
    ShadowsBuiltin(PathBuf),
    #[error("cannot be read from {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("is not a shared library for this system: {} {what}", path.display())]
    NotALibrary { path: PathBuf, what: String },
    #[error("cannot be copied for loading: {0}")]
    NoCopy(std::io::Error),
    #[error("lacks a dependency: {0}")]
    Dependency(String),
    #[error("cannot be loaded: {0}")]
    Refused(String),
    #[error("lacks the entry symbol: {} does not export xmitq_exit_entry", .0.display())]
    NoEntry(PathBuf),
    #[error("speaks version {0} of the exit interface, and this xmitq speaks version {known}", known = abi::VERSION)]
    Version(u32),
    #[error("did not describe itself: {0}")]
    Undescribed(&'static str),
}

impl LoadError {
    pub fn remedy(&self) -> String {
        let remedy = match self {
            Self::Missing { near: Some(near), .. } => return format!("did you mean {near}?"),
            Self::Missing { .. } => "put the library there, or correct the name or `exits_dir`",
            Self::Ambiguous(..) | Self::ShadowsBuiltin(_) => {
                "remove or rename a file, so that the name has one meaning"
            }
            Self::Unreadable { .. } => "it must be a file that the agent's user may read",
            Self::NotALibrary { .. } => {
                "build it on a host like this one, with `cc -shared -fPIC`, and copy it whole"
            }
            Self::NoCopy(_) => "set TMPDIR to a folder that the agent may write to",
            Self::Dependency(_) => {
                "link the exit against what it needs (C++ with `c++`), and install that where the system's loader looks"
            }
            Self::Refused(_) => {
                "exits are loaded from a copy in TMPDIR, which must not be mounted noexec"
            }
            Self::NoEntry(_) | Self::Undescribed(_) => {
                "define the entry with XMITQ_EXIT from xmitq_exit.h"
            }
            Self::Version(_) => "build it with the xmitq_exit.h of this xmitq, or upgrade xmitq",
        };
        remedy.into()
    }
}
