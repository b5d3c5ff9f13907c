//! What every kind of exit is built on.
//!
//! - [`Exit`] is one instance of an exit, on one connection. `exits/include/xmitq_exit.h` gives
//!   the meaning of each call.
//! - [`ExitHost`] finds and loads the exits of one kind. `xmitq-exit-host` has the list of hosts.
//! - [`LibraryFile`] runs a shared library, in a [`helper`] process or in the agent. The hosts of
//!   xmitq's C interface and of IBM's both use it.
//! - [`sandbox`] decides what the process of an exit may do.

mod context;
mod description;
mod error;
mod exit;
pub mod helper;
mod host;
mod image;
pub mod library;
mod library_file;
mod logger;
pub mod sandbox;

pub use context::{ExitContext, ExitSetup};
pub use description::{Capability, Description, MAX_SETTINGS};
pub use error::{FailedExit, LoadError};
pub use exit::{
    Answer, BatchAnswers, BatchItem, Exit, ExitResult, Halt, Hook, ItemAnswer, MAX_DELAY,
    MAX_TOKEN, MAX_USER, Verdict, answer_each, not_offered,
};
pub use host::{
    EarlierExit, ExitFactory, ExitHost, ExitModule, ExitQuery, ExitUse, Location, Precedence,
    PreparedExit,
};
pub use image::read_exit_file;
pub use library_file::LibraryFile;
