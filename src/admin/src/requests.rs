//! Dispatching each [`AdminRequest`] that a native client sends.

use crate::operator::require_active;
use crate::{Operator, inquiry, status, trace};
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Permission};
use xmitq_core::message::text::count;
use xmitq_core::message::{Address, TopicPattern};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::{Probe, RouteStep};
use xmitq_files::FileService;
use xmitq_manager::{Checked, ClientRequest};
use xmitq_runtime::Agent;
use xmitq_runtime::channels::route;
use xmitq_session::Principal;

pub async fn handle(
    agent: &Arc<Agent>,
    principal: &Principal,
    request: AdminRequest,
) -> Checked<AdminResponse> {
    let operator = || Operator::authorize(agent, principal);
    Ok(match request {
        // Any user may make these requests, within the limits of its other permissions.
        AdminRequest::Status => {
            agent.authorize(principal, Permission::UseAgent)?;
            AdminResponse::Status(status(agent).await.into())
        }
        AdminRequest::Inquire(asked) => {
            AdminResponse::Inquiry(inquiry::answer(agent, principal, asked).await?.into())
        }
        AdminRequest::Route(to) => AdminResponse::Route(trace_route(agent, principal, to).await?),
        AdminRequest::Trace(query) => AdminResponse::Trace(trace(agent, principal, &query).await?),
        AdminRequest::Unsubscribe { name, force } => {
            AdminResponse::Counted(unsubscribe(agent, principal, name, force).await?)
        }
        AdminRequest::DeleteRetained(topics) => {
            AdminResponse::Counted(delete_retained(agent, principal, topics).await?)
        }
        AdminRequest::File(request) => {
            require_active(agent)?;
            let files = agent.service::<FileService>().expect("every agent has this service");
            AdminResponse::File(files.handle(agent, principal, request).await?)
        }

        // These need the `admin` permission.
        AdminRequest::Reload { dry_run } => {
            AdminResponse::Reloaded(operator()?.reload(dry_run).await?)
        }
        AdminRequest::Channel { name, partner, action } => {
            let channel = ChannelKey { name, partner };
            AdminResponse::Operated(operator()?.operate_channel(channel, action).await?)
        }
        AdminRequest::Repair(repair) => AdminResponse::Repaired(operator()?.repair(repair).await?),
        AdminRequest::Inhibit { queue, which, inhibited } => {
            operator()?.inhibit(queue, which, inhibited).await?;
            AdminResponse::Done
        }
        AdminRequest::Cluster { member, state } => {
            operator()?.set_member_state(member, state).await?;
            AdminResponse::Done
        }
        AdminRequest::Connections => AdminResponse::Connections(operator()?.connections().await?),
        AdminRequest::CloseConnection(id) => {
            operator()?.close_connection(id).await?;
            AdminResponse::Done
        }
        AdminRequest::Backup(to) => {
            operator()?.backup(to.into()).await?;
            AdminResponse::Done
        }
    })
}

fn require_admin_or(agent: &Agent, principal: &Principal, permission: Permission) -> Checked {
    agent
        .authorize(principal, Permission::Admin)
        .or_else(|_| agent.authorize(principal, permission))
}

async fn trace_route(
    agent: &Arc<Agent>,
    principal: &Principal,
    to: Address,
) -> Checked<Vec<RouteStep>> {
    require_admin_or(agent, principal, Permission::Put(&to))?;
    require_active(agent)?;
    let probe = Probe { to: Some(to), user: Some(principal.user().into()), ..Probe::default() };
    Ok(route::trace(agent, probe, None).await)
}

/// An operator may remove any subscription, and another user only its own.
async fn unsubscribe(
    agent: &Agent,
    principal: &Principal,
    name: String,
    force: bool,
) -> Checked<u64> {
    agent.authorize(principal, Permission::UseAgent)?;
    require_active(agent)?;
    let is_operator = agent.authorize(principal, Permission::Admin).is_ok();
    let user = (!is_operator).then(|| principal.user().into());
    let what = format!("subscription {name}");
    let removed =
        agent.store.ask(|reply| ClientRequest::Unsubscribe { name, user, force, reply }).await?;
    log_removal(principal, &what, removed);
    Ok(removed)
}

async fn delete_retained(
    agent: &Agent,
    principal: &Principal,
    topics: TopicPattern,
) -> Checked<u64> {
    require_admin_or(agent, principal, Permission::Publish(&topics))?;
    require_active(agent)?;
    let what = format!("the retained messages for {topics}");
    let removed = agent.store.ask(|reply| ClientRequest::DeleteRetained { topics, reply }).await?;
    log_removal(principal, &what, removed);
    Ok(removed)
}

fn log_removal(principal: &Principal, what: &str, messages: u64) {
    tracing::info!(
        "{} has removed {what}, deleting {}",
        principal.user(),
        count(messages, "message")
    );
}
