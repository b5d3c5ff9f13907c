//! The list of commands, and the dispatch to the module that implements each.
//!
//! To add a command, write its module in the group that suits it, add a variant to [`Command`], and
//! call the module from [`Command::run`]. Doc comments on types that derive from clap are the text
//! of `--help`, and their field and variant names are the names of options and commands.

mod admin;
mod agent;
mod evaluate;
mod exit;
mod file;
pub mod messaging;
mod setup;

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, cannot};
use admin::{channel, cluster, connections, dlq, queue, route, status, trace};
use agent::{backup, check, reload, run, store};
use clap::{CommandFactory, Parser, Subcommand};
use evaluate::{bench, demo};
use messaging::{get, put, request, retained, subscribe, subscription};
use setup::{cert, client, import, init, key, manual};
use std::path::PathBuf;
use xmitq_core::message::Address;

/// A message channel agent: it moves each message exactly once from a transmission queue to a queue
/// on another host.
#[derive(Parser)]
#[command(
    name = "xmitq",
    version,
    after_help = "Exit status: 0 success, 1 failure, 2 invalid usage or configuration, 3 agent \
                  unreachable, 4 no message, 5 outcome unknown."
)]
pub struct Cli {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a demo: send messages between two temporary agents, kill one agent during the transfer,
    /// and check that every message arrived
    Demo,
    /// Create a folder for each agent, with the configuration and certificates to connect them
    Init(init::InitArgs),
    /// Convert an IBM MQSC script to an xmitq configuration, and list what could not be converted
    Import(import::ImportArgs),
    /// Validate the configuration, certificates and exits without starting the agent
    Check,
    /// Run the agent in the foreground, until SIGTERM or Ctrl-C
    Run(run::LogArgs),
    /// Make the running agent apply changes in its configuration, certificates, keys and exit
    /// libraries
    Reload {
        /// Show what would change, without changing anything
        #[arg(long)]
        dry_run: bool,
    },
    /// Put messages on a queue
    Put(Box<put::PutArgs>),
    /// Write messages from a queue to standard output, then remove them from the queue
    Get(get::GetArgs),
    /// Write messages from a queue to standard output without removing them
    Browse(get::BrowseArgs),
    /// Put a request message, wait for the reply, and write the reply to standard output
    Request(Box<request::RequestArgs>),
    /// Publish messages to a topic; every matching subscription gets a copy
    Publish(Box<put::PublishArgs>),
    /// Subscribe to topics, and write their publications to standard output
    Subscribe(subscribe::SubscribeArgs),
    /// List, add or remove subscriptions
    #[command(subcommand)]
    Subscription(subscription::SubscriptionCommand),
    /// Get or delete retained publications
    #[command(subcommand)]
    Retained(retained::RetainedCommand),
    /// Send files, or list or cancel their transfers
    #[command(subcommand)]
    File(file::FileCommand),
    /// Show the status of the agent's queues, channels and subscriptions
    Status(status::StatusArgs),
    /// Operate a channel: start, stop or ping it, skip a blocking message, or resolve messages in
    /// doubt
    #[command(subcommand)]
    Channel(channel::ChannelCommand),
    /// Suspend, resume, drain or remove a member of the cluster
    #[command(subcommand)]
    Cluster(cluster::ClusterCommand),
    /// Move, delete, export or import a queue's messages, or inhibit puts and gets
    #[command(subcommand)]
    Queue(queue::QueueCommand),
    /// List, replay or discard dead letters
    #[command(subcommand)]
    Dlq(dlq::DlqCommand),
    /// Show what has happened to a message on each agent, and where it is now
    Trace(trace::TraceArgs),
    /// List the clients that are connected and what they hold, or close a connection
    Connections(connections::ConnectionsArgs),
    /// Show the route that a message would take through the agents, and where it would stop
    Route {
        /// The destination: QUEUE or QUEUE@AGENT
        queue: Address,
        /// Print each step as a JSON object, one per line
        #[arg(long)]
        json: bool,
    },
    /// Back up the running agent's store to a folder, which can later be used as its `data_dir`
    Backup {
        /// A new or empty folder on the agent's host
        dir: PathBuf,
    },
    /// Move the agent's store to or from PostgreSQL
    #[command(subcommand)]
    Store(store::StoreCommand),
    /// Issue certificates with the CA that `xmitq init` created
    #[command(subcommand)]
    Cert(cert::CertCommand),
    /// Set up a user on another host
    #[command(subcommand)]
    Client(client::ClientCommand),
    /// List exits, create a project for a new exit, or test an exit
    #[command(subcommand)]
    Exit(exit::ExitCommand),
    /// Create keys for the built-in exits
    #[command(subcommand)]
    Key(key::KeyCommand),
    /// Run a benchmark with temporary agents on this host, using your disk and your exits
    Bench(bench::BenchArgs),
    /// Print a shell completion script for xmitq
    Completions {
        /// The shell that the script is for
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a man page for each command into this folder instead
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Run one exit in a helper process. Only the agent uses this command
    #[command(hide = true)]
    ExitHelper {
        /// The name of the exit, so that `ps` shows it
        name: String,
        /// The folder with the exit's library
        folder: PathBuf,
    },
    /// Start and watch the process of one exit. Only the agent uses this command
    #[command(hide = true)]
    ExitSupervisor {
        /// The name of the exit, so that `ps` shows it
        name: String,
        /// The folder that says what to run
        folder: PathBuf,
    },
}

impl Cli {
    pub fn run(self) -> Outcome {
        if self.agent.connect.is_some() && !self.command.may_connect() {
            return Err(ExitStatus::Usage
                .because("this command does not connect to an agent; omit `--connect`"));
        }
        self.command.run(&self.agent)
    }
}

impl Command {
    fn may_connect(&self) -> bool {
        !matches!(
            self,
            Self::Demo
                | Self::Init(_)
                | Self::Import(_)
                | Self::Run { .. }
                | Self::Store(_)
                | Self::Cert(_)
                | Self::Client(_)
                | Self::Exit(_)
                | Self::Key(_)
                | Self::Bench(_)
                | Self::Completions { .. }
                | Self::Man { .. }
        )
    }

    fn run(self, agent: &AgentArgs) -> Outcome {
        match self {
            Self::Demo => demo::run(),
            Self::Init(args) => init::run(&args),
            Self::Import(args) => import::run(args),
            Self::Check => check::run(agent),
            Self::Run(log) => run::run(agent, &log),
            Self::Reload { dry_run } => reload::run(agent, dry_run),
            Self::Put(args) => put::put(agent, *args),
            Self::Get(args) => get::get(agent, args),
            Self::Browse(args) => get::browse(agent, args),
            Self::Request(args) => request::run(agent, *args),
            Self::Publish(args) => put::publish(agent, *args),
            Self::Subscribe(args) => subscribe::run(agent, args),
            Self::Subscription(command) => subscription::run(agent, command),
            Self::Retained(command) => retained::run(agent, command),
            Self::File(command) => file::run(agent, command),
            Self::Status(args) => status::run(agent, &args),
            Self::Channel(command) => channel::run(agent, command),
            Self::Cluster(command) => cluster::run(agent, command),
            Self::Queue(command) => queue::run(agent, command),
            Self::Dlq(command) => dlq::run(agent, command),
            Self::Trace(args) => trace::run(agent, args),
            Self::Connections(args) => connections::run(agent, args),
            Self::Route { queue, json } => route::run(agent, queue, json),
            Self::Backup { dir } => backup::run(agent, &dir),
            Self::Store(command) => store::run(agent, command),
            Self::Cert(command) => cert::run(command),
            Self::Client(command) => client::run(command),
            Self::Exit(command) => exit::run(agent, command),
            Self::Key(command) => key::run(command),
            Self::Bench(args) => bench::run(&args),
            Self::Completions { shell } => manual::completions(Cli::command(), shell),
            Self::Man { dir } => manual::pages(Cli::command(), dir.as_deref()),
            Self::ExitHelper { name, folder } => xmitq_exit_host::serve_as_helper(&folder)
                .map_err(cannot(format_args!("run exit {name}"))),
            Self::ExitSupervisor { name, folder } => {
                xmitq_exit_host::supervise(&folder).map_err(cannot(format_args!("run exit {name}")))
            }
        }
    }
}
