//! The AMQP 1.0 front end: the sockets, TLS and clocks around [`xmitq_amqp_protocol`].

mod authenticate;
mod containers;
mod driver;
mod handshake;
mod host;
mod socket;

use async_trait::async_trait;
use containers::ContainerIds;
use std::sync::Arc;
use tracing::Instrument;
use xmitq_core::config::Protocol;
use xmitq_core::message::text::duration;
use xmitq_net::handshake::TIMEOUT;
use xmitq_runtime::listener::{ConnectionHandler, ConnectionLimiter, Incoming, ListenerService};
use xmitq_runtime::log::listener_span;
use xmitq_runtime::{Agent, Service};

/// Returns the service that listens where `[amqp]` says.
pub fn service() -> Arc<dyn Service> {
    let frontend = Arc::new(AmqpFrontend::default());
    Arc::new(ListenerService::new(Protocol::Amqp, frontend.connections.clone(), frontend))
}

/// The state that all AMQP connections share.
#[derive(Default)]
struct AmqpFrontend {
    connections: Arc<ConnectionLimiter>,
    container_ids: ContainerIds,
}

#[async_trait]
impl ConnectionHandler for AmqpFrontend {
    async fn handshake(
        self: Arc<Self>,
        agent: Arc<Agent>,
        incoming: Incoming,
    ) -> Result<(), String> {
        let from = incoming.from;
        let handshake = handshake::accept(&agent, &self.connections, &self.container_ids, incoming);
        let client = tokio::time::timeout(TIMEOUT, handshake)
            .await
            .unwrap_or_else(|_| {
                Err(format!("the client did not finish the handshake within {}", duration(TIMEOUT)))
            })
            .map_err(|why| format!("amqp: refused a connection from {from}: {why}"))?;
        if let Some(client) = client {
            let serve = driver::serve(agent, self.connections.clone(), client);
            tokio::spawn(serve.instrument(listener_span(Protocol::Amqp)));
        }
        Ok(())
    }
}
