//! `xmitq exit list|new|test` helps to write and try exits.

mod list;
mod loopback;
mod new;
mod test;
mod trial;

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub enum ExitCommand {
    /// Show the built-in exits and the libraries that can be loaded
    List(list::ListArgs),
    /// Write a project for an exit that builds as it is
    New(new::NewArgs),
    /// Run an exit at both ends of a pretend channel, with no agent
    Test(Box<test::TestArgs>),
}

pub fn run(agent: &AgentArgs, command: ExitCommand) -> Outcome {
    xmitq_runtime::log::start_default();
    match command {
        ExitCommand::List(args) => list::run(agent, args),
        ExitCommand::New(args) => new::run(&args),
        ExitCommand::Test(args) => test::run(agent, &args),
    }
}
