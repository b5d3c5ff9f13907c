//! `queue move|clear|inhibit|allow`.

use super::repair::{self, Choice};
use super::terminal::note;
use super::{Agent, Outcome};
use xmitq_core::message::{Address, Name};
use xmitq_core::wire::admin::{AdminRequest, Inhibits, Remedy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move messages to another queue, keeping their ids, context and order
    Move {
        from: Name,
        /// A queue, QUEUE@MANAGER, or another transmission queue [default: where each is bound, by
        /// today's definitions]
        to: Option<Address>,
        #[command(flatten)]
        choice: Choice,
        /// Also what an exit has not passed, and what is encrypted, expired, damaged or delivered already
        #[arg(long)]
        force: bool,
    },
    /// Delete messages
    Clear {
        queue: Name,
        #[command(flatten)]
        choice: Choice,
    },
    /// Refuse puts, or with --get gets, until `queue allow`, across restarts too
    Inhibit(Switch),
    /// Allow puts and gets again, or only the one that is named
    Allow(Switch),
}

#[derive(clap::Args)]
pub struct Switch {
    queue: Name,
    /// Puts, a channel's included
    #[arg(long)]
    put: bool,
    /// Gets
    #[arg(long)]
    get: bool,
}

pub fn run(agent: &Agent, command: Command) -> Outcome {
    match command {
        Command::Move { from, to, choice, force } => {
            repair::run(agent, Some(from), choice, Remedy::Move { to, force }, ["move", "moved"])
        }
        Command::Clear { queue, choice } => {
            repair::run(agent, Some(queue), choice, Remedy::Discard, ["delete", "deleted"])
        }
        Command::Inhibit(switch) => set(agent, switch, true),
        Command::Allow(switch) => set(agent, switch, false),
    }
}

fn set(agent: &Agent, Switch { queue, put, get }: Switch, inhibited: bool) -> Outcome {
    let which = Inhibits { puts: put || !get, gets: get || !(put || inhibited) };
    agent.order(AdminRequest::Inhibit { queue: queue.clone(), which, inhibited })?;
    note(format_args!(
        "{which} on {queue} are {}",
        if inhibited { "inhibited" } else { "allowed" }
    ));
    Ok(())
}
