//! The `xmitq` command. Data goes to standard output, and all else to standard error.

mod bench;
mod cert;
mod certificates;
mod channel;
mod context;
mod demo;
mod dlq;
mod exit;
mod failure;
mod files;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod get;
mod init;
mod json;
mod key;
mod lab;
mod lines;
mod put;
mod queue;
mod repair;
mod route;
mod run;
mod sink;
mod status;
mod terminal;

use crate::client::{Client, ClientError};
use crate::config::Config;
use crate::message::{Address, Reason};
use crate::wire::admin::{Answer, Order};
use clap::{Parser, Subcommand};
use failure::{Code, Failure, Outcome};
use std::path::PathBuf;
use std::process::ExitCode;

const DEFAULT_CONFIG: &str = "xmitq.toml";

/// Moves each message once from a transmission queue to a queue on another host.
#[derive(Parser)]
#[command(
    name = "xmitq",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 agent not reachable, \
                  4 no message, 5 outcome unknown."
)]
struct Cli {
    #[command(flatten)]
    agent: Agent,
    #[command(subcommand)]
    command: Command,
}

/// Which agent a command is about.
#[derive(clap::Args)]
struct Agent {
    /// The agent's configuration file
    #[arg(
        short,
        long,
        global = true,
        env = "XMITQ_CONFIG",
        default_value = DEFAULT_CONFIG,
        value_name = "FILE",
        display_order = 100
    )]
    config: PathBuf,
}

impl Agent {
    fn connect(&self, application: &str) -> Outcome<Client> {
        Ok(Client::connect(&Config::locate(&self.config)?, application)?)
    }

    /// For an order that changes something, so that losing the agent leaves its outcome unknown.
    fn order(&self, order: Order) -> Outcome<Answer> {
        self.connect("xmitq")?.order(order).map_err(|error| match &error {
            ClientError::Refused(refusal) if refusal.reason != Reason::StoreUnavailable => {
                error.into()
            }
            _ => Failure::from(error)
                .and("some or all of it may have been done")
                .with_code(Code::Unknown),
        })
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run two agents in a temporary folder, kill one midway, and check what arrived
    Demo,
    /// Write the folders of agents that are ready to talk to each other
    Init(init::Args),
    /// Validate the configuration, certificates and exits without starting
    Check,
    /// Run the agent in the foreground, until SIGTERM or Ctrl-C
    Run,
    /// Have the running agent take up a changed file, certificates, keys and exit libraries
    Reload {
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Put messages on a queue
    Put(Box<put::Args>),
    /// Write messages to standard output, and then remove them
    Get(get::GetArgs),
    /// Write messages to standard output without removing them
    Browse(get::BrowseArgs),
    /// Show queues and channels
    Status(status::Args),
    /// Start, stop or ping a channel, or free it from what holds it up
    #[command(subcommand)]
    Channel(channel::Command),
    /// Move or clear a queue's messages, or inhibit it
    #[command(subcommand)]
    Queue(queue::Command),
    /// List, replay or discard dead letters
    #[command(subcommand)]
    Dlq(dlq::Command),
    /// Ask each agent on the way what it would do with a message, and where it would stop
    Route {
        /// QUEUE, or QUEUE@MANAGER
        queue: Address,
        /// One JSON object for each step, on a line of its own
        #[arg(long)]
        json: bool,
    },
    /// Copy the running agent's store into a new folder, which can serve as its data_dir
    Backup { dir: PathBuf },
    /// Make certificates with the CA of `init`
    #[command(subcommand)]
    Cert(cert::Command),
    /// List, start writing, or try exits
    #[command(subcommand)]
    Exit(exit::Command),
    /// Make keys for the built-in exits
    #[command(subcommand)]
    Key(key::Command),
    /// Measure real agents on this host, with your disk and your exits
    Bench(bench::Args),
    /// The process of one exit. `name` is there to be seen in `ps`.
    #[command(hide = true)]
    ExitHelper { name: String, library: PathBuf },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Cli { agent, command } = Cli::parse();
    let outcome = match command {
        Command::Demo => demo::run(),
        Command::Init(args) => init::run(&args),
        Command::Check => run::check(&agent),
        Command::Run => run::run(&agent),
        Command::Put(args) => put::run(&agent, *args),
        Command::Get(args) => get::get(&agent, args),
        Command::Browse(args) => get::browse(&agent, args),
        Command::Status(args) => status::run(&agent, &args),
        Command::Channel(command) => channel::run(&agent, command),
        Command::Queue(command) => queue::run(&agent, command),
        Command::Dlq(command) => dlq::run(&agent, command),
        Command::Route { queue, json } => route::run(&agent, queue, json),
        Command::Backup { dir } => run::backup(&agent, &dir),
        Command::Cert(command) => cert::run(command),
        Command::Reload { dry_run } => run::reload(&agent, dry_run),
        Command::Exit(command) => exit::run(&agent, command),
        Command::Key(command) => key::run(command),
        Command::Bench(args) => bench::run(&args),
        Command::ExitHelper { name, library } => crate::exit::serve_as_helper(&library)
            .map_err(failure::cannot(format_args!("run exit {name}"))),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
