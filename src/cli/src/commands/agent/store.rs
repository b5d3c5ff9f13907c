//! `xmitq store move` moves a stopped agent's store to or from PostgreSQL.

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use crate::terminal::{print_note, progress};
use xmitq_core::config::Config;
use xmitq_core::message::text::count;
use xmitq_runtime::log;
use xmitq_runtime::store::{StoreKind, relocate};

#[derive(clap::Subcommand)]
pub enum StoreCommand {
    /// Move a stopped agent's messages and identity between its data_dir and PostgreSQL
    Move {
        /// Where the store is to be
        #[arg(long, value_enum, ignore_case = true)]
        to: StoreKindArg,
    },
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum StoreKindArg {
    /// The store in data_dir
    Embedded,
    /// The database that `postgres` in [store] names
    Postgres,
}

pub fn run(args: &AgentArgs, StoreCommand::Move { to }: StoreCommand) -> Outcome {
    let config = Config::load(&args.config)?;
    let bar = progress("copied");
    log::start_default();
    let to = match to {
        StoreKindArg::Embedded => StoreKind::Embedded,
        StoreKindArg::Postgres => StoreKind::Postgres,
    };
    let (id, messages) = relocate(&config, to, &mut |more| bar.inc(more))?;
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
