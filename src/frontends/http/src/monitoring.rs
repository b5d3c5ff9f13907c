//! Handles the requests that report on the agent. The probes need no user, and any user may make
//! the other requests.

use crate::connection::Connection;
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use crate::samples::Samples;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Serialize;
use std::sync::Arc;
use xmitq_admin::metrics;
use xmitq_core::config::Permission;
use xmitq_core::message::Reason;
use xmitq_core::wire::status::Status;
use xmitq_manager::OperatorRequest;

/// The media type of Prometheus's text format.
const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The response to a liveness or readiness probe that succeeded.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Health {
    #[cfg_attr(test, schema(inline))]
    status: HealthStatus,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
enum HealthStatus {
    Ok,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Routes {
    routes: Vec<Route>,
}

/// One destination of a remote queue or an alias.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct Route {
    /// The name of the remote queue or alias.
    name: String,
    /// The queue on this agent that stores the messages.
    queue: String,
    /// The queue to which the messages are finally delivered.
    destination: String,
}

/// The user that the request is authenticated as.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct User {
    user: String,
    /// Whether the request had neither a password nor a certificate.
    anonymous: bool,
    /// Whether the user has the `admin` permission.
    admin: bool,
}

/// The liveness probe. A restart fixes neither a partner nor a disk, so this fails only if the
/// agent does not respond.
pub async fn health() -> Json<Health> {
    Json(Health { status: HealthStatus::Ok })
}

/// The readiness probe. It ignores the channels, because an agent exists to accept messages while a
/// link is down.
pub async fn readiness(
    Extension(connection): Extension<Arc<Connection>>,
) -> ApiResult<Json<Health>> {
    let agent = &connection.agent;
    if agent.is_stopping() {
        return Err(Problem::unavailable("the agent is stopping"));
    }
    if let Some(why) = agent.why_inactive() {
        return Err(Problem::unavailable(why));
    }
    // Any cheap request shows whether the store responds.
    let probe = |reply| OperatorRequest::StoppedChannels { reply };
    if agent.store.ask_with_timeout(probe).await.is_err() {
        // The client is not authenticated, so it is not told the cause.
        let detail = "the agent's store is not responding; run `xmitq status` to see why";
        return Err(Reason::StoreUnavailable.because(detail).into());
    }
    Ok(health().await)
}

pub async fn status(request: ApiRequest) -> ApiResult<Json<Status>> {
    request.params.finish()?;
    Ok(Json(xmitq_admin::status(&request.agent).await))
}

pub async fn metrics(request: ApiRequest) -> ApiResult {
    request.params.finish()?;
    let text = metrics::render(&request.agent).await;
    Ok(([(CONTENT_TYPE, METRICS_TYPE)], text).into_response())
}

pub async fn history(mut request: ApiRequest) -> ApiResult<Json<Samples>> {
    let after = request.params.optional("after", str::parse)?;
    request.params.finish()?;
    Ok(Json(request.state.sampler.samples_after(after.unwrap_or(0))))
}

/// Lists where each remote queue and alias leads.
pub async fn routes(request: ApiRequest) -> ApiResult<Json<Routes>> {
    request.params.finish()?;
    let queues = &request.agent.config().queues;
    let mut routes = Vec::new();
    for (name, def) in &queues.by_name {
        if def.kind.holds_messages() {
            continue;
        }
        let Ok(targets) = queues.resolve(&name.clone().into()) else { continue };
        for target in targets.iter().filter(|target| !target.publishes && !target.needs_host()) {
            routes.push(Route {
                name: name.to_string(),
                queue: target.queue.to_string(),
                destination: target.destination().to_string(),
            });
        }
    }
    Ok(Json(Routes { routes }))
}

pub async fn user(request: ApiRequest) -> ApiResult<Json<User>> {
    request.params.finish()?;
    Ok(Json(User {
        user: request.principal.user().into(),
        anonymous: request.is_anonymous,
        admin: request.authorize(Permission::Admin).is_ok(),
    }))
}
