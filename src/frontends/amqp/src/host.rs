//! Gives the protocol's state machine the agent's configuration, log and counters.

use std::sync::Arc;
use xmitq_amqp_protocol::{Error, Host, describe};
use xmitq_core::config::Config;
use xmitq_core::message::{Content, Refusal};
use xmitq_runtime::Agent;
use xmitq_runtime::listener::ConnectionLimiter;
use xmitq_session::Principal;

pub struct AgentHost {
    pub agent: Arc<Agent>,
    pub connections: Arc<ConnectionLimiter>,
    pub principal: Principal,
}

impl Host for AgentHost {
    fn principal(&self) -> &Principal {
        &self.principal
    }

    fn config(&self) -> Arc<Config> {
        self.agent.config()
    }

    fn log_refusal(&self, refusal: &Refusal) {
        self.agent.log_refusal(&self.principal, refusal);
    }

    fn log_rejected_message(&self, error: &Error) {
        let user = self.principal.user();
        let line = format!("refused a message from user {user:.100}: {}", describe(error));
        self.connections.log_refusal(&line);
    }

    fn count_message(&self, content: &Content) {
        self.connections.traffic.add(content);
    }
}
