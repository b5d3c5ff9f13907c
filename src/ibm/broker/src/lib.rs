//! The broker for IBM MQ's queued publish/subscribe. `docs/reference/mqrfh.md` is its manual.
//!
//! The broker uses the queue manager as any client does. It removes a command in the same commit
//! that puts the command's publications and its response. Each subscriber has a durable
//! subscription, whose note holds the registration. A forwarder moves what that subscription
//! collects to the subscriber's own queue.

mod author;
mod broker;
mod command;
mod command_reader;
mod consumer;
mod control;
mod error;
mod forwarder;
mod glob;
mod publication;
mod registration;
mod request;
mod response;
mod retained;
mod stream;
mod unit_of_work;

use async_trait::async_trait;
use broker::Broker;
use std::sync::Arc;
use tokio::task::JoinSet;
use xmitq_runtime::{Activation, Agent, AgentError, Service};

/// Runs the broker whenever the configuration has one, and the agent is active.
pub struct BrokerService;

#[async_trait]
impl Service for BrokerService {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        Ok(Activation::spawning(supervise(agent.clone())))
    }
}

/// Keeps one task on each of the broker's queues, and restarts them all when `[ibm]` or the agent's
/// role changes.
async fn supervise(agent: Arc<Agent>) {
    let mut reloads = agent.watch_snapshot();
    let mut role = agent.watch_role();
    loop {
        let is_active = role.borrow_and_update().is_active();
        let ibm = agent.config().ibm.clone();
        let mut readers = JoinSet::new();
        if is_active && let Some(def) = &ibm.broker {
            let broker = Arc::new(Broker::new(agent.clone(), def.clone(), ibm.clone()));
            for queue in ibm.queues() {
                readers.spawn(command_reader::run(broker.clone(), queue.clone()));
            }
        }
        tokio::select! {
            () = agent.stopping() => return,
            _ = reloads.wait_for(|current| current.config.ibm != ibm) => {}
            _ = role.changed() => {}
        }
        readers.shutdown().await;
    }
}
