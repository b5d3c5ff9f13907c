//! `xmitq queue move|clear|export|import|inhibit|allow` operates a queue.

use super::export;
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
        /// The queue to move the messages from
        from: Name,
        /// Where to move the messages: QUEUE, QUEUE@AGENT, or another transmission queue [default:
        /// each message's own destination, routed by the current configuration]
        to: Option<Address>,
        #[command(flatten)]
        args: RepairArgs,
        /// Also move the messages that are normally left on the queue: messages that an exit has
        /// not yet accepted, and messages that are encrypted, expired, damaged or already delivered
        #[arg(long)]
        force: bool,
    },
    /// Delete messages from a queue
    Clear {
        /// The queue to delete the messages from
        queue: Name,
        #[command(flatten)]
        args: RepairArgs,
    },
    /// Write a queue's messages to standard output as JSON lines, without removing them
    Export {
        /// The queue to export
        queue: Address,
    },
    /// Put the messages of an export on a queue, keeping their ids, headers, properties and
    /// context. The lines are read from standard input
    Import {
        /// The destination: QUEUE or QUEUE@AGENT
        queue: Address,
        /// Also store the lines that have been imported to this destination before
        #[arg(long)]
        again: bool,
    },
    /// Block puts to a queue; with --get, block gets instead. The block lasts until you run `xmitq
    /// queue allow`, even if the agent restarts
    Inhibit(InhibitArgs),
    /// Allow puts and gets on a queue again. To allow only puts or only gets, add --put or --get
    Allow(InhibitArgs),
}

#[derive(clap::Args)]
pub struct InhibitArgs {
    /// The name of the queue
    queue: Name,
    /// Apply to puts, including puts by channels
    #[arg(long)]
    put: bool,
    /// Apply to gets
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
        QueueCommand::Export { queue } => export::export(agent, queue),
        QueueCommand::Import { queue, again } => export::import(agent, queue, again),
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
        "{which} on queue {queue} are now {}",
        if inhibited { "inhibited" } else { "allowed" }
    ));
    Ok(())
}
