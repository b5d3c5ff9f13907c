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
    /// Move the store of a stopped agent from `data_dir` to PostgreSQL, or back. The store keeps
    /// its messages and its id
    Move {
        /// Where to move the store
        #[arg(long, value_enum, ignore_case = true)]
        to: StoreKindArg,
    },
}

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum StoreKindArg {
    /// The embedded store in `data_dir`
    Embedded,
    /// The PostgreSQL database set by `postgres` under `[store]`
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
        StoreKind::Postgres => ("PostgreSQL".into(), "start the agent, then start its standbys"),
        StoreKind::Embedded => (
            format!("the data directory `{}`", config.data_dir.display()),
            "remove `postgres`, `tls`, `takeover_after` and `schema_prefix` from [store] in the \
             configuration, then start the agent",
        ),
    };
    print_note(format_args!(
        "store {id} is now in {place}, with {}; {next}",
        count(messages, "message")
    ));
    Ok(())
}
