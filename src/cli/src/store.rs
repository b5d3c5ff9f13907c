//! `store move`.

use super::terminal::{note, progress};
use super::{Agent, Outcome};
use xmitq_agent::{self as agent, StoreKind, log};
use xmitq_core::config::Config;
use xmitq_core::message::text::count;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Move a stopped agent's messages and identity between its data_dir and PostgreSQL
    Move {
        /// Where the store is to be
        #[arg(long, value_enum, ignore_case = true)]
        to: StoreKind,
    },
}

pub fn run(which: &Agent, Command::Move { to }: Command) -> Outcome {
    let (config, bar) = (Config::load(&which.config)?, progress("copied"));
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
    note(format_args!("store {id} is in {place}, with {}; {next}", count(messages, "message")));
    Ok(())
}
