//! `xmitq store move` moves a stopped agent's store to or from PostgreSQL.

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use crate::terminal::{print_note, progress};
use xmitq_agent::{self as agent, StoreKind, log};
use xmitq_core::config::Config;
use xmitq_core::message::text::count;

#[derive(clap::Subcommand)]
pub enum StoreCommand {
    /// Move a stopped agent's messages and identity between its data_dir and PostgreSQL
    Move {
        /// Where the store is to be
        #[arg(long, value_enum, ignore_case = true)]
        to: StoreKind,
    },
}

pub fn run(args: &AgentArgs, StoreCommand::Move { to }: StoreCommand) -> Outcome {
    let config = Config::load(&args.config)?;
    let bar = progress("copied");
    log::start(log::Format::Text);
    let (id, messages) = agent::relocate(&config, to, &mut |more| bar.inc(more))?;
    drop(bar);
    let (place, next) = match to {
        StoreKind::Postgres => ("PostgreSQL".into(), "start the agent, and then its standbys"),
        StoreKind::Embedded => (
            config.data_dir.display().to_string(),
            "remove `postgres` from [store], and start the agent",
        ),
    };
    print_note(format_args!(
        "store {id} is in {place}, with {}; {next}",
        count(messages, "message")
    ));
    Ok(())
}
