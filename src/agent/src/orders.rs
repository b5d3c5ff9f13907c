//! Carrying out what an operator orders. Whatever changes something is logged with the user.

use super::clients::{Caller, inquiry};
use super::operate::operate;
use super::{Shared, repair, route, status};
use std::path::PathBuf;
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Permission};
use xmitq_core::message::text::count;
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::Probe;
use xmitq_core::wire::admin::{AdminRequest, AdminResponse, ChannelAction, Inhibits};
use xmitq_manager::{Event, Request};

pub async fn obey(
    shared: &Arc<Shared>,
    caller: &Caller,
    order: AdminRequest,
) -> Result<AdminResponse, Refusal> {
    let (may, by) = (|right| caller.check(shared, right), caller.user.as_str());
    match &order {
        AdminRequest::Status | AdminRequest::Unsubscribe { .. } | AdminRequest::Inquire(_) => {
            may(Permission::Look)
        }
        AdminRequest::DeleteRetained(topics) => {
            may(Permission::Admin).or_else(|_| may(Permission::Publish(topics)))
        }
        AdminRequest::Route(to) => may(Permission::Admin).or_else(|_| may(Permission::Put(to))),
        _ => may(Permission::Admin),
    }?;
    let needs_no_store = matches!(
        order,
        AdminRequest::Status
            | AdminRequest::Reload { .. }
            | AdminRequest::Inquire(_)
            | AdminRequest::Channel { action: ChannelAction::Ping, .. }
    );
    if let Some(why) = shared.off_duty().filter(|_| !needs_no_store) {
        return Err(Reason::NotActive.because(format!("{why}; run this on the active one")));
    }
    Ok(match order {
        AdminRequest::Status => AdminResponse::Status(status::gather(shared).await.into()),
        AdminRequest::Inquire(asked) => {
            AdminResponse::Facts(inquiry::answer(shared, caller, asked).await?.into())
        }
        AdminRequest::Reload { dry_run } => {
            AdminResponse::Reloaded(shared.reload(by, dry_run).await?)
        }
        AdminRequest::Channel { name, partner, action } => AdminResponse::Operated(
            operate(shared, by, ChannelKey { name, partner }, action).await?,
        ),
        AdminRequest::Inhibit { queue, which, inhibited } => {
            inhibit(shared, by, queue, which, inhibited).await?
        }
        AdminRequest::Repair(order) => {
            AdminResponse::Repaired(repair::run(shared, by, order).await?)
        }
        AdminRequest::Route(to) => {
            let probe = Probe { to: Some(to), user: Some(by.into()), trail: Vec::new() };
            AdminResponse::Route(route::walk(shared, probe, None).await)
        }
        AdminRequest::Cluster { member, standing } => {
            shared.storage.ask(Request::SetStanding { member: member.clone(), standing }).await?;
            tracing::info!(
                "cluster: {} is {standing}, as {by} has ordered",
                member.as_ref().unwrap_or(&shared.name)
            );
            AdminResponse::Done
        }
        AdminRequest::Backup(to) => backup(shared, by, to.into()).await?,
        AdminRequest::Unsubscribe { name, force } => {
            let user = caller.check(shared, Permission::Admin).err().map(|_| by.into());
            let what = format!("subscription {name}");
            delete(shared, by, &what, Request::Unsubscribe { name, user, force }).await?
        }
        AdminRequest::DeleteRetained(topics) => {
            delete(
                shared,
                by,
                &format!("what was retained for {topics}"),
                Request::DeleteRetained(topics),
            )
            .await?
        }
    })
}

async fn delete(
    shared: &Shared,
    by: &str,
    what: &str,
    request: Request,
) -> Result<AdminResponse, Refusal> {
    let Event::Done(deleted) = shared.storage.ask(request).await? else {
        return Err(super::storage::out_of_turn());
    };
    tracing::info!("{by} has removed {what}, with {}", count(deleted, "message"));
    Ok(AdminResponse::Counted(deleted))
}

async fn inhibit(
    shared: &Shared,
    by: &str,
    queue: Name,
    which: Inhibits,
    inhibited: bool,
) -> Result<AdminResponse, Refusal> {
    shared.storage.ask(Request::Inhibit { queue: queue.clone(), which, inhibited }).await?;
    tracing::info!(
        "{by} has {} {which} on {queue}",
        if inhibited { "inhibited" } else { "allowed" }
    );
    Ok(AdminResponse::Done)
}

async fn backup(shared: &Shared, by: &str, to: PathBuf) -> Result<AdminResponse, Refusal> {
    let warn = |why: &Refusal| tracing::warn!("a backup by {by} has failed: {}", why.detail);
    shared.storage.backup(to.clone()).await.inspect_err(warn)?;
    tracing::info!("{by} has made a backup in {}", to.display());
    Ok(AdminResponse::Done)
}
