//! `xmitq exit list|new|test` helps to write and try exits.

mod configured;
mod list;
mod loopback;
mod new;
pub mod projects;
mod test;
mod test_args;
mod trial;

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub enum ExitCommand {
    /// List the built-in exits and the libraries and programs that can be loaded
    List(list::ListArgs),
    /// Create a project for a new exit, ready to build
    New(new::NewArgs),
    /// Test an exit at both ends of a simulated channel, without an agent
    Test(Box<test_args::TestArgs>),
}

pub fn run(agent: &AgentArgs, command: ExitCommand) -> Outcome {
    xmitq_runtime::log::start_default();
    match command {
        ExitCommand::List(args) => list::run(agent, args),
        ExitCommand::New(args) => new::run(&args),
        ExitCommand::Test(args) => test::run(agent, &args),
    }
}
