//! The list of commands, and the dispatch to the module that implements each.
//!
//! To add a command, write its module in the group that suits it, add a variant to [`Command`], and
//! call the module from [`Command::run`]. Doc comments on types that derive from clap are the text
//! of `--help`, and their field and variant names are the names of options and commands.

mod admin;
mod agent;
mod evaluate;
mod exit;
pub mod messaging;
mod setup;

use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, cannot};
use admin::{channel, cluster, dlq, queue, route, status};
use agent::{backup, check, reload, run, store};
use clap::{CommandFactory, Parser, Subcommand};
use evaluate::{bench, demo};
use messaging::{get, put, request, retained, subscribe, subscription};
use setup::{cert, client, import, init, key, manual};
use std::path::PathBuf;
use xmitq_core::message::Address;

/// Moves each message once from a transmission queue to a queue on another host.
#[derive(Parser)]
#[command(
    name = "xmitq",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 agent not reachable, \
                  4 no message, 5 outcome unknown."
)]
pub struct Cli {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run two agents in a temporary folder, kill one midway, and check what arrived
    Demo,
    /// Write the folders of agents that are ready to talk to each other
    Init(init::InitArgs),
    /// Write an IBM MQSC script as a configuration, and list what is not carried over
    Import(import::ImportArgs),
    /// Validate the configuration, certificates and exits without starting
    Check,
    /// Run the agent in the foreground, until SIGTERM or Ctrl-C
    Run(run::LogArgs),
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
    Request(Box<request::RequestArgs>),
    /// Give messages to every subscription to a topic
    Publish(Box<put::PublishArgs>),
    /// Write what is published to standard output
    Subscribe(subscribe::SubscribeArgs),
    /// List, add or remove subscriptions
    #[command(subcommand)]
    Subscription(subscription::SubscriptionCommand),
    /// Get or delete retained publications
    #[command(subcommand)]
    Retained(retained::RetainedCommand),
    /// Show queues, channels and subscriptions
    Status(status::StatusArgs),
    /// Start, stop or ping a channel, or free it from what holds it up
    #[command(subcommand)]
    Channel(channel::ChannelCommand),
    /// Suspend, resume, drain or remove a member of the cluster
    #[command(subcommand)]
    Cluster(cluster::ClusterCommand),
    /// Move or clear a queue's messages, or inhibit it
    #[command(subcommand)]
    Queue(queue::QueueCommand),
    /// List, replay or discard dead letters
    #[command(subcommand)]
    Dlq(dlq::DlqCommand),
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
    Store(store::StoreCommand),
    /// Make certificates with the CA of `init`
    #[command(subcommand)]
    Cert(cert::CertCommand),
    /// Set up a user on another host
    #[command(subcommand)]
    Client(client::ClientCommand),
    /// List, start writing, or try exits
    #[command(subcommand)]
    Exit(exit::ExitCommand),
    /// Make keys for the built-in exits
    #[command(subcommand)]
    Key(key::KeyCommand),
    /// Measure real agents on this host, with your disk and your exits
    Bench(bench::BenchArgs),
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

impl Cli {
    pub fn run(self) -> Outcome {
        if self.agent.connect.is_some() && !self.command.may_connect() {
            return Err(
                ExitStatus::Usage.because("this command calls no agent; leave out --connect")
            );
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
            Self::Status(args) => status::run(agent, &args),
            Self::Channel(command) => channel::run(agent, command),
            Self::Cluster(command) => cluster::run(agent, command),
            Self::Queue(command) => queue::run(agent, command),
            Self::Dlq(command) => dlq::run(agent, command),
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
            Self::ExitHelper { name, library } => xmitq_exit_host::serve_as_helper(&library)
                .map_err(cannot(format_args!("run exit {name}"))),
        }
    }
}
