//! The one interface to everything that the agent starts, reloads and reports on.

use crate::{Agent, AgentError, Snapshot};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use std::any::Any;
use std::sync::Arc;
use xmitq_core::config::{Config, ConfigError};
use xmitq_core::wire::status::Status;
use xmitq_manager::{StoppedChannels, Summary};
use xmitq_net::tls::Certificates;

/// A part of the agent with a life of its own, such as the channels, a listener or the broker.
///
/// A start and a reload both have two steps. First every service does whatever can fail, such as
/// binding a port, and returns an [`Activation`]. Only if all succeed are the activations run, in
/// the order of the services. So a reload takes effect whole or not at all.
///
/// A service's tasks end by themselves when [`Agent::stopping`] returns.
#[async_trait]
pub trait Service: Any + Send + Sync {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError>;

    /// Compares the two configurations in `reload`, and records there what differs or is wrong.
    /// It must change nothing that runs, since the reload may yet fail or be a dry run.
    async fn prepare_reload(
        self: Arc<Self>,
        _agent: &Arc<Agent>,
        _reload: &mut Reload,
    ) -> Activation {
        Activation::none()
    }

    /// This is called when a standby has become the active agent, before other tasks learn of that.
    async fn take_over(&self, _agent: &Agent, _stopped: &StoppedChannels) {}

    /// Adds this service's rows and warnings to the status. `summary` is empty if the store is
    /// closed.
    fn report(&self, _agent: &Agent, _summary: &Summary, _status: &mut Status) {}

    /// This is called last of all, to remove what would outlast the process.
    fn clean_up(&self, _agent: &Agent) {}
}

type Activate = Box<dyn FnOnce(StoppedChannels) -> BoxFuture<'static, ()> + Send>;

/// The second step of a start or a reload, which cannot fail. Dropping it abandons the change.
pub struct Activation {
    /// This line is logged at a start, once every service is known to be ready.
    pub(crate) announcement: Option<String>,
    activate: Activate,
}

impl Activation {
    pub fn new(activate: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::with_stopped_channels(|_| activate)
    }

    /// Makes an activation that is told which channels an operator has stopped.
    pub fn with_stopped_channels<F>(
        activate: impl FnOnce(StoppedChannels) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { announcement: None, activate: Box::new(|stopped| Box::pin(activate(stopped))) }
    }

    /// Makes an activation that starts `task` in the background.
    pub fn spawning(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::new(async {
            tokio::spawn(task);
        })
    }

    pub fn none() -> Self {
        Self::new(async {})
    }

    pub fn announcing(self, announcement: Option<String>) -> Self {
        Self { announcement, ..self }
    }

    pub(crate) async fn run(self, stopped: &StoppedChannels) {
        (self.activate)(stopped.clone()).await;
    }
}

/// A reload that is being prepared.
pub struct Reload {
    /// This is what the agent runs with now.
    pub old: Arc<Snapshot>,
    pub config: Arc<Config>,
    pub certificates: Arc<Certificates>,
    /// Each line tells the operator of one change.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// Any mistake in the configuration makes the reload fail.
    pub errors: Vec<ConfigError>,
    /// This is a failure outside the configuration, such as a port that is in use. It also makes
    /// the reload fail.
    pub failure: Option<String>,
}

impl Reload {
    pub(crate) fn new(
        old: Arc<Snapshot>,
        config: Arc<Config>,
        certificates: Arc<Certificates>,
    ) -> Self {
        Self {
            old,
            config,
            certificates,
            changes: Vec::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
            failure: None,
        }
    }
}
