//! The broker of queued publish/subscribe. `docs/mqrfh.md` is its manual.
//!
//! It uses the queue manager as any client does. A command is removed in the commit that makes its
//! publications and its response. Each subscriber has a durable subscription, with its registration
//! as the note on it, and a task that moves what that collects to the subscriber's own queue.

mod author;
mod command;
mod control;
mod desk;
mod forward;
mod glob;
mod intake;
mod publication;
mod registration;
mod response;
mod stream;

use async_trait::async_trait;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::task::JoinSet;
use xmitq_core::config::ibm::{BrokerDef, IbmDefs};
use xmitq_core::message::{Context, Name};
use xmitq_core::throttle::Throttle;
use xmitq_platform::wall_clock;
use xmitq_runtime::{Activation, Agent, AgentError, Service};

/// Before what has failed is tried again.
const PAUSE: Duration = Duration::from_secs(1);
/// In the context of all that the broker puts.
const APPLICATION_TYPE: &str = "broker";

/// What all its tasks share. A reload that changes `[ibm]` makes a new one.
struct Broker {
    agent: Arc<Agent>,
    def: BrokerDef,
    names: IbmDefs,
    warnings: Mutex<Throttle>,
}

/// Runs the broker whenever the configuration has one, and the agent is active.
pub struct BrokerService;

#[async_trait]
impl Service for BrokerService {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::spawning(supervise(agent.clone())))
    }
}

async fn supervise(agent: Arc<Agent>) {
    let (mut reloads, mut duty) = (agent.watch_snapshot(), agent.watch_role());
    loop {
        let is_active = duty.borrow_and_update().is_active();
        let (names, mut desks) = (agent.config().ibm.clone(), JoinSet::new());
        if let Some(def) = names.broker.clone().filter(|_| is_active) {
            let (agent, warnings) = (agent.clone(), Mutex::default());
            let broker = Arc::new(Broker { agent, def, names: names.clone(), warnings });
            for queue in names.queues() {
                desks.spawn(desk::attend(broker.clone(), queue.clone()));
            }
        }
        tokio::select! {
            () = agent.stopping() => return,
            _ = reloads.wait_for(|current| current.config.ibm != names) => {}
            _ = duty.changed() => {}
        }
        desks.shutdown().await;
    }
}

impl Broker {
    fn warn(&self, what: impl std::fmt::Display) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.warn(&format!("broker: {what}"));
    }

    /// What stands before each topic of a stream, with its last `/`.
    fn prefix(&self, stream: &Name) -> String {
        let prefix = self.names.prefix(stream).filter(|prefix| !prefix.is_empty());
        prefix.map(|prefix| format!("{prefix}/")).unwrap_or_default()
    }

    /// For a message that it makes on behalf of this user.
    fn context(&self, user: Option<String>) -> Context {
        Context {
            user,
            application_type: Some(APPLICATION_TYPE.into()),
            application: Some(self.agent.name.to_string()),
            put_time: Some(wall_clock()),
            ..Context::default()
        }
    }
}
