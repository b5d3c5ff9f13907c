//! The service for a listener that has a table in the configuration, such as `[amqp]`.

use super::{ConnectionHandler, ConnectionLimiter, Port};
use crate::{Activation, Agent, AgentError, Reload, Service, check};
use async_trait::async_trait;
use std::sync::Arc;
use xmitq_core::config::Protocol;
use xmitq_core::wire::status::Status;
use xmitq_manager::Summary;

pub struct ListenerService {
    protocol: Protocol,
    port: Arc<Port>,
    connections: Arc<ConnectionLimiter>,
}

impl ListenerService {
    /// The handler takes a permit from `connections` for each client that it has authenticated.
    pub fn new(
        protocol: Protocol,
        connections: Arc<ConnectionLimiter>,
        handler: Arc<dyn ConnectionHandler>,
    ) -> Self {
        Self { protocol, port: Port::new(handler), connections }
    }
}

#[async_trait]
impl Service for ListenerService {
    async fn prepare_start(self: Arc<Self>, agent: &Arc<Agent>) -> Result<Activation, AgentError> {
        let config = agent.config();
        let address = config.listeners.get(&self.protocol).map(|def| &def.listen);
        let (activation, bound) = self.port.bind(agent, address).await?;
        Ok(activation.announcing(bound.map(|at| format!("{}: listening on {at}", self.protocol))))
    }

    async fn prepare_reload(
        self: Arc<Self>,
        agent: &Arc<Agent>,
        reload: &mut Reload,
    ) -> Activation {
        let protocol = self.protocol;
        let old = reload.old.config.listeners.get(&protocol);
        let new = reload.config.listeners.get(&protocol);
        match new {
            _ if new == old => {}
            Some(def) => {
                reload.changes.push(format!("{protocol}: changed, listening on {}", def.listen));
                reload.warnings.extend(check::listener_warnings(def, &reload.config.queues.access));
            }
            None => reload.changes.push(format!("{protocol}: removed")),
        }
        let address = new.map(|def| def.listen.clone());
        if address.as_ref() == old.map(|def| &def.listen) {
            return Activation::none();
        }
        self.port.rebind(agent, address.as_ref(), reload).await
    }

    fn report(&self, agent: &Agent, _: &Summary, status: &mut Status) {
        if let Some(def) = agent.config().listeners.get(&self.protocol) {
            status.listeners.push(self.connections.status(def));
        }
    }
}
