//! What any user may see of the agent, and the probes that need no user.

use super::call::Call;
use super::connection::Peer;
use super::problem::{Answered, Problem};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::{Value, json};
use std::sync::Arc;
use xmitq_admin::metrics;
use xmitq_core::config::Permission;
use xmitq_core::message::Reason;
use xmitq_core::wire::status::Status;
use xmitq_manager::OperatorRequest;

/// A restart mends neither a partner nor a disk, so only an agent that does not answer fails this.
pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

/// Channels do not count: taking messages while a link is down is what the agent is for.
pub async fn readiness(Extension(peer): Extension<Arc<Peer>>) -> Answered<Json<Value>> {
    let vague =
        |_| Reason::StoreUnavailable.because("the store does not answer; the status says why");
    if peer.agent.is_stopping() {
        return Err(Problem::unavailable("the agent is stopping"));
    }
    if let Some(why) = peer.agent.why_inactive() {
        return Err(Problem::unavailable(why));
    }
    peer.agent
        .store
        .ask_with_timeout(|reply| OperatorRequest::StoppedChannels { reply })
        .await
        .map_err(vague)?;
    Ok(health().await)
}

pub async fn status(call: Call) -> Answered<Json<Status>> {
    call.params.finish()?;
    Ok(Json(xmitq_admin::status(&call.agent).await))
}

pub async fn metrics(call: Call) -> Answered {
    call.params.finish()?;
    let text = metrics::render(&call.agent).await;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

pub async fn history(mut call: Call) -> Answered {
    let after = call.params.one("after", str::parse)?;
    call.params.finish()?;
    let text = call.http.history.json(after.unwrap_or(0));
    Ok(([(CONTENT_TYPE, "application/json")], text).into_response())
}

/// Where each remote queue and alias leads.
pub async fn routes(call: Call) -> Answered<Json<Value>> {
    call.params.finish()?;
    let (queues, mut routes) = (&call.agent.config().queues, Vec::new());
    for (name, _) in queues.by_name.iter().filter(|(_, def)| !def.kind.holds_messages()) {
        let targets = queues.resolve(&name.clone().into()).into_iter().flatten();
        routes.extend(targets.filter(|target| !target.publishes && !target.is_open()).map(|target| {
            json!({ "name": name, "queue": target.queue, "destination": target.destination() })
        }));
    }
    Ok(Json(json!({ "routes": routes })))
}

pub async fn user(call: Call) -> Answered<Json<Value>> {
    call.params.finish()?;
    let admin = call.check(Permission::Admin).is_ok();
    Ok(Json(
        json!({ "user": call.principal.user(), "anonymous": call.is_anonymous, "admin": admin }),
    ))
}
