//! `xmitq queue move|clear|inhibit|allow` operates a queue.

use super::repair::{self, RepairArgs};
use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use crate::terminal::print_note;
use xmitq_core::message::{Address, Name};
use xmitq_core::wire::admin::{AdminRequest, Inhibits, RepairAction};

#[derive(clap::Subcommand)]
pub enum QueueCommand {
    /// Move messages to another queue, keeping their ids, context and order
    Move {
        from: Name,
        /// A queue, QUEUE@MANAGER, or another transmission queue [default: where each is bound, by
        /// today's definitions]
        to: Option<Address>,
        #[command(flatten)]
        args: RepairArgs,
        /// Also what an exit has not passed, and what is encrypted, expired, damaged or delivered already
        #[arg(long)]
        force: bool,
    },
    /// Delete messages
    Clear {
        queue: Name,
        #[command(flatten)]
        args: RepairArgs,
    },
    /// Refuse puts, or with --get gets, until `queue allow`, across restarts too
    Inhibit(InhibitArgs),
    /// Allow puts and gets again, or only the one that is named
    Allow(InhibitArgs),
}

#[derive(clap::Args)]
pub struct InhibitArgs {
    queue: Name,
    /// Puts, a channel's included
    #[arg(long)]
    put: bool,
    /// Gets
    #[arg(long)]
    get: bool,
}

pub fn run(agent: &AgentArgs, command: QueueCommand) -> Outcome {
    match command {
        QueueCommand::Move { from, to, args, force } => {
            repair::run(agent, Some(from), args, RepairAction::Move { to, force }, "move", "moved")
        }
        QueueCommand::Clear { queue, args } => {
            repair::run(agent, Some(queue), args, RepairAction::Discard, "delete", "deleted")
        }
        QueueCommand::Inhibit(args) => set_inhibited(agent, args, true),
        QueueCommand::Allow(args) => set_inhibited(agent, args, false),
    }
}

fn set_inhibited(
    agent: &AgentArgs,
    InhibitArgs { queue, put, get }: InhibitArgs,
    inhibited: bool,
) -> Outcome {
    let which = Inhibits { puts: put || !get, gets: get || !(put || inhibited) };
    agent.request_change(AdminRequest::Inhibit { queue: queue.clone(), which, inhibited })?;
    print_note(format_args!(
        "{which} on {queue} are {}",
        if inhibited { "inhibited" } else { "allowed" }
    ));
    Ok(())
}
