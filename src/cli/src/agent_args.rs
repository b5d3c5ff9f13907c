//! The global options that say which agent a command is for, and connecting to that agent.

use crate::blocking::Client;
use crate::failure::{ExitStatus, Failure, Outcome, unexpected_reply};
use std::path::PathBuf;
use xmitq_client::Error;
use xmitq_core::config::{Config, ConnectTarget, Location};
use xmitq_core::message::Reason;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

const DEFAULT_CONFIG: &str = "xmitq.toml";

/// Which agent a command is about.
#[derive(clap::Args)]
pub struct AgentArgs {
    /// The configuration file of the agent, or of a client
    #[arg(
        short,
        long,
        global = true,
        env = "XMITQ_CONFIG",
        default_value = DEFAULT_CONFIG,
        value_name = "FILE",
        display_order = 100
    )]
    pub config: PathBuf,
    /// Connect to an agent on another host, through that agent's client channel. The certificates
    /// and the user name still come from the configuration file [env: XMITQ_CONNECT]
    #[arg(long, global = true, value_name = "[NAME=]HOST:PORT", display_order = 101)]
    pub connect: Option<ConnectTarget>,
}

impl AgentArgs {
    /// Returns `--connect`, or else `XMITQ_CONNECT`. The variable is read here and not by clap, so
    /// that it does not get in the way of commands that connect to no agent.
    pub fn connect_override(&self) -> Outcome<Option<ConnectTarget>> {
        if self.connect.is_some() {
            return Ok(self.connect.clone());
        }
        let text = std::env::var("XMITQ_CONNECT").unwrap_or_default();
        if text.is_empty() {
            return Ok(None);
        }
        let invalid =
            |why| ExitStatus::Usage.because(format_args!("XMITQ_CONNECT is not valid: {why}"));
        text.parse().map(Some).map_err(invalid)
    }

    pub fn locate(&self) -> Outcome<Location> {
        Ok(Location::load(&self.config, self.connect_override()?.as_ref())?)
    }

    /// Returns the agent's folder of exit libraries, or `None` if there is no configuration here.
    pub fn exits_dir(&self) -> Outcome<Option<PathBuf>> {
        let is_named = self.config.as_os_str() != DEFAULT_CONFIG;
        if !is_named && !self.config.exists() {
            return Ok(None);
        }
        Ok(Some(Config::locate_exits(&self.config)?))
    }

    pub fn connect(&self, application: &str) -> Outcome<Client> {
        Ok(Client::connect(self.locate()?, application)?)
    }

    /// Sends a request that changes something. If the agent is lost meanwhile, the failure says
    /// that the outcome is unknown.
    pub fn request_change(&self, request: AdminRequest) -> Outcome<AdminResponse> {
        let is_cut_short = |error: &Error| {
            matches!(error, Error::Unknown(_))
                || error.reason() == Some(Reason::StoreUnavailable.as_str())
        };
        self.connect("xmitq")?.admin_request(request).map_err(|error| {
            if is_cut_short(&error) {
                Failure::from(error)
                    .with_note(
                        "the outcome is unknown: the agent may have made all, part or none of the \
                         requested change",
                    )
                    .with_status(ExitStatus::Unknown)
            } else {
                error.into()
            }
        })
    }

    /// Sends a request that deletes something, and returns how many messages it deleted.
    pub fn request_deletion(&self, request: AdminRequest) -> Outcome<u64> {
        match self.request_change(request)? {
            AdminResponse::Counted(count) => Ok(count),
            _ => Err(unexpected_reply()),
        }
    }
}
