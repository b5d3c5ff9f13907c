//! The HTTP front end: the API for programs and operators, the metrics, and the console.
//!
//! Start at `router.rs`, which lists every route. Each response is a serde struct beside its
//! handler, and the tests in `openapi/` generate `docs/openapi.json` and `console/types.d.ts` from
//! those structs.

mod admin;
mod assets;
mod authentication;
mod browse;
mod connection;
mod cross_site;
mod get;
mod leases;
mod messages;
mod monitoring;
#[cfg(test)]
mod openapi;
mod params;
mod problem;
mod put;
mod request;
mod router;
mod samples;
mod sessions;
mod state;
mod trace;

use async_trait::async_trait;
use axum::Router;
use state::HttpState;
use std::sync::{Arc, OnceLock};
use xmitq_core::config::Protocol;
use xmitq_runtime::listener::{ConnectionHandler, Incoming, ListenerService};
use xmitq_runtime::{Agent, Service};

/// Returns the listener for `[http]`, and the services that keep the console's samples and
/// sessions.
pub fn services() -> [Arc<dyn Service>; 3] {
    let frontend = Arc::new(HttpFrontend::default());
    let sampler = frontend.state.sampler.clone();
    let sessions = frontend.state.sessions.clone();
    let connections = frontend.state.connections.clone();
    [Arc::new(ListenerService::new(Protocol::Http, connections, frontend)), sampler, sessions]
}

#[derive(Default)]
struct HttpFrontend {
    state: Arc<HttpState>,
    /// An agent with no `[http]` never builds the router.
    router: OnceLock<Router>,
}

#[async_trait]
impl ConnectionHandler for HttpFrontend {
    async fn handshake(
        self: Arc<Self>,
        agent: Arc<Agent>,
        incoming: Incoming,
    ) -> Result<(), String> {
        let router = self.router.get_or_init(router::build).clone();
        connection::accept(agent, self.state.clone(), router, incoming).await
    }
}
