//! The `xmitq` program. Data goes to standard output, and everything else to standard error.
//!
//! The module `commands` lists the commands and says how to add one. The other modules are what the
//! commands share.

mod agent_args;
mod agent_spec;
mod blocking;
mod certificates;
mod commands;
mod failure;
mod files;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod lines;
mod retry;
mod signals;
mod terminal;

use clap::Parser;
use commands::Cli;
use std::process::ExitCode;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    xmitq_exit_host::enable_helpers();
    match cli.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}
