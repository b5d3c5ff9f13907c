//! The reasons why an exit cannot be loaded, each with its remedy.

use crate::exit::{Exit, ExitResult, Halt};
use serde::{Deserialize, Serialize};
use std::env::consts::DLL_PREFIX;
use std::io;
use std::path::{Path, PathBuf};
use xmitq_platform::library::SUFFIX;

/// Why an exit cannot be loaded. Each text is the rest of a sentence that begins with "exit NAME".
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum LoadError {
    #[error(
        "was not found: it is not a built-in exit, and the folder `{dir}` does not contain {}",
        file_names(name)
    )]
    Missing {
        name: String,
        dir: String,
        suggestion: Option<String>,
        /// A file that has the exit's name, but is of a kind that the agent does not load.
        other_file: Option<String>,
    },
    #[error(
        "matches two files, {} and {}, so the agent cannot tell which to load",
        .0.display(),
        .1.display()
    )]
    Ambiguous(PathBuf, PathBuf),
    #[error("is a built-in exit, but the file {} has the same name", .0.display())]
    ShadowsBuiltin(PathBuf),
    #[error("cannot be read from {path}: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("is not a shared library for this system: {path} {problem}")]
    NotALibrary { path: String, problem: String },
    #[error("cannot be copied to a temporary folder for loading: {0}")]
    NoCopy(String),
    #[error("cannot run, because its helper process cannot be started: {0}")]
    NoHelper(String),
    #[error("{0} while it was being loaded")]
    Died(String),
    #[error("has a missing dependency: {0}")]
    Dependency(String),
    #[error("cannot be loaded: {0}")]
    Refused(String),
    #[error("has no entry point: {0} does not export the symbol xmitq_exit_entry")]
    NoEntry(String),
    #[error("does not export the function {function}")]
    NoFunction { function: String, exported: Vec<String> },
    #[error("is a built-in exit, so it cannot have `abi = \"ibm\"`")]
    BuiltIn,
    #[error("uses version {0} of the exit interface, but this xmitq supports version \
        {known}", known = xmitq_exit::abi::ABI)]
    Version(u32),
    #[error("returned an invalid description of itself: {0}")]
    Undescribed(String),
    #[error("has an `isolate` table, but this system cannot confine it: {0}")]
    NoSandbox(String),
    #[error("cannot be granted {path}, which is in `{key}`: {cause}")]
    BadGrant { key: String, path: String, cause: String },
    #[error("has `host`, but it is the library {}, and only a program has a host", .0.display())]
    HostForLibrary(PathBuf),
    #[error("needs a process of its own, which only the `xmitq` program can start")]
    NoHelpersHere,
    /// A problem that is particular to one kind of exit.
    #[error("{problem}")]
    Other { problem: String, remedy: String },
}

impl LoadError {
    pub fn unreadable(path: &Path, cause: &io::Error) -> Self {
        Self::Unreadable { path: path.display().to_string(), cause: cause.to_string() }
    }

    /// Turns the error into the fault of an instance that fails to start.
    pub(crate) fn to_fault(&self) -> Halt {
        Halt::Fault { problem: format!("{self}; {}", self.remedy()), item: None }
    }

    /// Tells the operator what to do about the error.
    pub fn remedy(&self) -> String {
        let remedy = match self {
            Self::Missing { name, other_file: Some(file), .. } if file.ends_with(".js") => {
                return format!("rename {file} to {name}.mjs, and use `import` and `export` in it");
            }
            Self::Missing { other_file: Some(file), .. } => {
                return format!(
                    "the folder contains {file}; build it or rename it to one of those names, or \
                     give the command that runs it in `host`"
                );
            }
            Self::Missing { suggestion: Some(name), .. } => return format!("did you mean {name}?"),
            Self::Missing { .. } => {
                "copy the exit's file to the exits folder, or correct the exit's name or \
                 `exits_dir`"
            }
            Self::Ambiguous(..) | Self::ShadowsBuiltin(_) => {
                "remove or rename a file, so that only one exit has this name"
            }
            Self::Unreadable { .. } => {
                "check that it is a regular file that the agent's user can read"
            }
            Self::NotALibrary { .. } => {
                "build the library for this operating system and processor with `cc -shared \
                 -fPIC`, and check that the whole file was copied"
            }
            Self::NoCopy(_) => "set TMPDIR to a folder that the agent can write to",
            Self::NoHelper(_) => "raise the agent's limits on processes and open files",
            Self::Died(_) => {
                "check the code that runs when the library is loaded: its constructors and its \
                 entry function"
            }
            Self::Dependency(text) if text.contains("symbol: MQ") || text.contains("libmq") => {
                "link the exit with xmitq's MQI library: `-L DIR/lib64 -Wl,-rpath,DIR/lib64 \
                 -lmqm`, where DIR is the folder in which the MQI is installed"
            }
            Self::Dependency(_) => {
                "link the exit with the libraries that it needs (use `c++` for C++), and install \
                 them where the system's loader can find them"
            }
            Self::Refused(_) => {
                "exits are loaded from a copy in TMPDIR, so check that TMPDIR is not mounted noexec"
            }
            Self::NoFunction { exported, .. } if !exported.is_empty() => {
                return format!(
                    "set `function` to one of the exported functions: {:.500}",
                    exported.join(", ")
                );
            }
            Self::NoFunction { .. } => {
                "build the library so that it exports the function; in C++, declare the function \
                 `extern \"C\"`"
            }
            Self::BuiltIn => {
                "if you meant to load a library, give the library a name that no built-in exit has"
            }
            Self::NoEntry(_) => {
                "define the entry point with `XMITQ_EXIT` from xmitq_exit.h, or with `export!` in \
                 Rust; for an exit written for IBM MQ, set `abi = \"ibm\"` and `function`"
            }
            Self::Undescribed(_) => {
                "define the entry point with `XMITQ_EXIT` from xmitq_exit.h, or with `export!` in \
                 Rust"
            }
            Self::NoSandbox(_) => {
                "use Linux 5.13 or later with Landlock turned on, and let the agent make the \
                 system calls `seccomp` and `landlock_*`; or remove the table to run the exit \
                 unconfined"
            }
            Self::BadGrant { .. } => {
                "create the file or folder, or correct the path, which is relative to the \
                 configuration file"
            }
            Self::HostForLibrary(_) => {
                "remove `host`; to run a program of the same name instead, remove the library"
            }
            Self::NoHelpersHere => {
                "in an application's own configuration, use a built-in exit, or a library without \
                 `isolate`"
            }
            Self::Other { remedy, .. } => remedy,
            Self::Version(_) => {
                "rebuild the exit with the xmitq_exit.h from this version of xmitq, or upgrade \
                 xmitq"
            }
        };
        remedy.into()
    }
}

/// Lists the names that the file of an exit may have on this system.
fn file_names(name: &str) -> String {
    let library = match DLL_PREFIX {
        "" => format!("{name}{SUFFIX}"),
        _ => format!("{name}{SUFFIX}, {DLL_PREFIX}{name}{SUFFIX}"),
    };
    format!("{library}, {name}.py, {name}.mjs or {name}.jar")
}

/// Stands in for an exit that loaded once and now does not. It fails to start.
pub struct FailedExit(pub LoadError);

impl Exit for FailedExit {
    fn init(&mut self) -> ExitResult<usize> {
        Err(self.0.to_fault())
    }
}
