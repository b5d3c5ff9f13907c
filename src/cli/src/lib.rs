//! The `xmitq` command. Data goes to standard output, and all else to standard error.

mod bench;
mod blocking;
mod cert;
mod certificates;
mod channel;
mod client;
mod cluster;
mod context;
mod demo;
mod dlq;
mod exit;
mod failure;
mod files;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod get;
mod import;
mod init;
mod key;
mod lab;
mod labels;
mod lines;
mod manual;
mod pipe;
mod put;
mod queue;
mod repair;
mod request;
mod route;
mod run;
mod sink;
mod status;
mod store;
mod subscribe;
mod terminal;

use blocking::Client;
use clap::{CommandFactory, Parser, Subcommand};
use failure::{Code, Failure, Outcome};
use std::path::PathBuf;
use std::process::ExitCode;
use xmitq_client::Error;
use xmitq_core::config::{Call, Location};
use xmitq_core::message::{Address, Reason};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::json;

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
    /// The agent's configuration file, or a client's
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
    /// Call the client channel of an agent on another host, with the certificates and the user of
    /// that file [env: XMITQ_CONNECT]
    #[arg(long, global = true, value_name = "[NAME=]HOST:PORT", display_order = 101)]
    connect: Option<Call>,
}

impl Agent {
    /// The variable is read here, so that it does not stand in the way of commands that call nobody.
    fn call(&self) -> Outcome<Option<Call>> {
        let set = std::env::var("XMITQ_CONNECT")
            .ok()
            .filter(|text| self.connect.is_none() && !text.is_empty());
        let wrong = |why| Code::Usage.because(format_args!("XMITQ_CONNECT is not valid: {why}"));
        Ok(set.map(|text| text.parse()).transpose().map_err(wrong)?.or(self.connect.clone()))
    }

    fn locate(&self) -> Outcome<Location> {
        Ok(Location::load(&self.config, self.call()?.as_ref())?)
    }

    fn connect(&self, application: &str) -> Outcome<Client> {
        Ok(Client::connect(self.locate()?, application)?)
    }

    /// For an order that changes something, so that losing the agent leaves its outcome unknown.
    fn order(&self, order: AdminRequest) -> Outcome<AdminResponse> {
        let is_cut_short = |error: &Error| {
            matches!(error, Error::Unknown(_))
                || error.reason() == Some(Reason::StoreUnavailable.as_str())
        };
        self.connect("xmitq")?.order(order).map_err(|error| match is_cut_short(&error) {
            true => Failure::from(error)
                .and("some or all of it may have been done")
                .with_code(Code::Unknown),
            false => error.into(),
        })
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run two agents in a temporary folder, kill one midway, and check what arrived
    Demo,
    /// Write the folders of agents that are ready to talk to each other
    Init(init::Args),
    /// Write an IBM MQSC script as a configuration, and list what is not carried over
    Import(import::Args),
    /// Validate the configuration, certificates and exits without starting
    Check,
    /// Run the agent in the foreground, until SIGTERM or Ctrl-C
    Run {
        /// How each line of the log, on standard error, is written
        #[arg(
            long,
            value_enum,
            ignore_case = true,
            env = "XMITQ_LOG_FORMAT",
            default_value = "text",
            value_name = "FORMAT"
        )]
        log_format: xmitq_agent::log::Format,
    },
    /// Have the running agent take up a changed file, certificates, keys and exit libraries
    Reload {
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Put messages on a queue
    Put(Box<put::PutArgs>),
    /// Write messages to standard output, and then remove them
    Get(get::GetArgs),
    /// Write messages to standard output without removing them
    Browse(get::BrowseArgs),
    /// Put a message, and write its reply to standard output
    Request(Box<request::Args>),
    /// Give messages to every subscription to a topic
    Publish(Box<put::PublishArgs>),
    /// Write what is published to standard output
    Subscribe(subscribe::Args),
    /// List, add or remove subscriptions
    #[command(subcommand)]
    Subscription(subscribe::SubscriptionCommand),
    /// Get or delete retained publications
    #[command(subcommand)]
    Retained(subscribe::RetainedCommand),
    /// Show queues, channels and subscriptions
    Status(status::Args),
    /// Start, stop or ping a channel, or free it from what holds it up
    #[command(subcommand)]
    Channel(channel::Command),
    /// Suspend, resume, drain or remove a member of the cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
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
    /// Move the store to or from PostgreSQL
    #[command(subcommand)]
    Store(store::Command),
    /// Make certificates with the CA of `init`
    #[command(subcommand)]
    Cert(cert::Command),
    /// Set up a user on another host
    #[command(subcommand)]
    Client(client::Command),
    /// List, start writing, or try exits
    #[command(subcommand)]
    Exit(exit::Command),
    /// Make keys for the built-in exits
    #[command(subcommand)]
    Key(key::Command),
    /// Measure real agents on this host, with your disk and your exits
    Bench(bench::Args),
    /// Write the script with which a shell completes these commands
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the man page
    Man {
        /// Write a page for each command into this folder
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// The process of one exit. `name` is there to be seen in `ps`.
    #[command(hide = true)]
    ExitHelper { name: String, library: PathBuf },
}

impl Command {
    fn may_connect(&self) -> bool {
        use Command::*;
        let is_help = matches!(self, Completions { .. } | Man { .. });
        !is_help
            && !matches!(
                self,
                Demo | Init(_)
                    | Import(_)
                    | Run { .. }
                    | Store(_)
                    | Cert(_)
                    | Client(_)
                    | Exit(_)
                    | Key(_)
                    | Bench(_)
            )
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let Cli { agent, command } = Cli::parse();
    xmitq_exit_host::offer_helpers();
    let outcome = match command {
        _ if agent.connect.is_some() && !command.may_connect() => {
            Err(Code::Usage.because("this command calls no agent; leave out --connect"))
        }
        Command::Demo => demo::run(),
        Command::Init(args) => init::run(&args),
        Command::Import(args) => import::run(args),
        Command::Check => run::check(&agent),
        Command::Run { log_format } => run::run(&agent, log_format),
        Command::Put(args) => put::put(&agent, *args),
        Command::Request(args) => request::run(&agent, *args),
        Command::Publish(args) => put::publish(&agent, *args),
        Command::Subscribe(args) => subscribe::subscribe(&agent, args),
        Command::Subscription(command) => subscribe::subscription(&agent, command),
        Command::Retained(command) => subscribe::retained(&agent, command),
        Command::Client(command) => client::run(command),
        Command::Get(args) => get::get(&agent, args),
        Command::Browse(args) => get::browse(&agent, args),
        Command::Status(args) => status::run(&agent, &args),
        Command::Channel(command) => channel::run(&agent, command),
        Command::Cluster(command) => cluster::run(&agent, command),
        Command::Queue(command) => queue::run(&agent, command),
        Command::Dlq(command) => dlq::run(&agent, command),
        Command::Route { queue, json } => route::run(&agent, queue, json),
        Command::Backup { dir } => run::backup(&agent, &dir),
        Command::Store(command) => store::run(&agent, command),
        Command::Cert(command) => cert::run(command),
        Command::Reload { dry_run } => run::reload(&agent, dry_run),
        Command::Exit(command) => exit::run(&agent, command),
        Command::Key(command) => key::run(command),
        Command::Bench(args) => bench::run(&args),
        Command::Completions { shell } => manual::completions(Cli::command(), shell),
        Command::Man { dir } => manual::pages(Cli::command(), dir.as_deref()),
        Command::ExitHelper { name, library } => xmitq_exit_host::serve_as_helper(&library)
            .map_err(failure::cannot(format_args!("run exit {name}"))),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
