//! The HTTP listener: its routes, and what its connections share. `docs/openapi.json` describes
//! every route, and changes with this file.

mod browse;
mod call;
mod connection;
mod guard;
mod history;
mod leases;
mod observe;
mod operate;
mod pages;
mod params;
mod problem;
mod put;
mod shown;
mod take;

use async_trait::async_trait;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::{get, post};
use problem::Problem;
use std::sync::{Arc, OnceLock};
use xmitq_core::config::Protocol;
use xmitq_runtime::listener::{ConnectionHandler, ConnectionLimiter, Incoming, ListenerService};
use xmitq_runtime::{Agent, Service};

/// Returns the listener for `[http]`, and the service that samples the status for the console.
pub fn services() -> [Arc<dyn Service>; 2] {
    let frontend = Arc::new(HttpFrontend::default());
    let history = frontend.history.clone();
    let listener = ListenerService::new(Protocol::Http, frontend.connections.clone(), frontend);
    [Arc::new(listener), history]
}

/// The state that all HTTP connections share.
#[derive(Default)]
struct HttpFrontend {
    connections: Arc<ConnectionLimiter>,
    leases: leases::Leases,
    history: Arc<history::History>,
    /// An agent with no `[http]` never builds the router.
    router: OnceLock<Router>,
}

impl HttpFrontend {
    fn router(&self) -> Router {
        self.router.get_or_init(routes).clone()
    }
}

#[async_trait]
impl ConnectionHandler for HttpFrontend {
    async fn handshake(
        self: Arc<Self>,
        agent: Arc<Agent>,
        incoming: Incoming,
    ) -> Result<(), String> {
        connection::accept(agent, self, incoming).await
    }
}

/// A handler that takes a [`call::Call`] is for known users. The others are for anyone.
fn routes() -> Router {
    pages::routes()
        .route("/healthz", get(observe::health))
        .route("/readyz", get(observe::readiness))
        .route("/metrics", get(observe::metrics))
        .route("/v1/status", get(observe::status))
        .route("/v1/history", get(observe::history))
        .route("/v1/routes", get(observe::routes))
        .route("/v1/user", get(observe::user))
        .route("/v1/queues/{queue}/messages", get(browse::queue).post(put::put))
        .route("/v1/queues/{queue}/leases", post(take::take))
        .route("/v1/leases/{lease}/{action}", post(take::settle))
        .route("/v1/topics/{*topic}", post(put::publish))
        .route("/v1/channels/{channel}/{action}", post(operate::channel))
        .route("/v1/dead-letters", get(browse::dead_letters))
        .route("/v1/dead-letters/{action}", post(operate::dead_letters))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(wrong_method)
}

async fn wrong_method(request: Request) -> Problem {
    let detail =
        format!("this path takes no {:.20}; see the header Allow", request.method().as_str());
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", detail)
}
