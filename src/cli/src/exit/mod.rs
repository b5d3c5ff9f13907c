//! `exit list|new|test`.

mod list;
mod new;
mod rig;
mod test;
mod trial;

use super::{Agent, Outcome};
use std::path::PathBuf;
use xmitq_core::config::Config;
use xmitq_exit_host::Hook;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the built-in exits and the libraries that can be loaded
    List(list::Args),
    /// Write a project for an exit that builds as it is
    New(new::Args),
    /// Run an exit at both ends of a pretend channel, with no agent
    Test(Box<test::Args>),
}

pub fn run(agent: &Agent, command: Command) -> Outcome {
    xmitq_agent::log::start(xmitq_agent::log::Format::Text);
    match command {
        Command::List(args) => list::run(agent, args),
        Command::New(args) => new::run(&args),
        Command::Test(args) => test::run(agent, &args),
    }
}

/// A place in a channel's definition.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Kind {
    Security,
    /// Send and receive
    Segment,
    Message,
    Retry,
}

impl Kind {
    fn of(hook: Hook) -> Self {
        match hook {
            Hook::Security => Self::Security,
            Hook::Send | Hook::Receive => Self::Segment,
            Hook::Message => Self::Message,
            Hook::Retry => Self::Retry,
        }
    }
}

/// The agent's folder of libraries. None where there is no agent.
fn exits_dir(agent: &Agent) -> Outcome<Option<PathBuf>> {
    let is_named = agent.config.as_os_str() != super::DEFAULT_CONFIG;
    let wanted = is_named || agent.config.exists();
    Ok(wanted.then(|| Config::locate_exits(&agent.config)).transpose()?)
}
