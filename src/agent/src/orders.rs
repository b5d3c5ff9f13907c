//! Carrying out what an operator orders. Whatever changes something is logged with the user.

use super::clients::{Caller, inquiry};
use super::operate::operate;
use super::{Shared, repair, route, status};
use std::path::PathBuf;
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Right};
use xmitq_core::message::text::count;
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::Probe;
use xmitq_core::wire::admin::{Answer, ChannelAction, Inhibits, Order};
use xmitq_manager::{Event, Request};

pub async fn obey(shared: &Arc<Shared>, caller: &Caller, order: Order) -> Result<Answer, Refusal> {
    let (may, by) = (|right| caller.check(shared, right), caller.user.as_str());
    match &order {
        Order::Status | Order::Unsubscribe { .. } | Order::Inquire(_) => may(Right::Look),
        Order::DeleteRetained(topics) => may(Right::Admin).or_else(|_| may(Right::Publish(topics))),
        Order::Route(to) => may(Right::Admin).or_else(|_| may(Right::Put(to))),
        _ => may(Right::Admin),
    }?;
    let needs_no_store = matches!(
        order,
        Order::Status
            | Order::Reload { .. }
            | Order::Inquire(_)
            | Order::Channel { action: ChannelAction::Ping, .. }
    );
    if let Some(why) = shared.off_duty().filter(|_| !needs_no_store) {
        return Err(Reason::NotActive.because(format!("{why}; run this on the active one")));
    }
    Ok(match order {
        Order::Status => Answer::Status(status::gather(shared).await.into()),
        Order::Inquire(asked) => {
            Answer::Facts(inquiry::answer(shared, caller, asked).await?.into())
        }
        Order::Reload { dry_run } => Answer::Reloaded(shared.reload(by, dry_run).await?),
        Order::Channel { name, partner, action } => {
            Answer::Operated(operate(shared, by, ChannelKey { name, partner }, action).await?)
        }
        Order::Inhibit { queue, which, inhibited } => {
            inhibit(shared, by, queue, which, inhibited).await?
        }
        Order::Repair(order) => Answer::Repaired(repair::run(shared, by, order).await?),
        Order::Route(to) => {
            let probe = Probe { to: Some(to), user: Some(by.into()), trail: Vec::new() };
            Answer::Route(route::walk(shared, probe, None).await)
        }
        Order::Cluster { member, standing } => {
            shared.storage.ask(Request::SetStanding { member: member.clone(), standing }).await?;
            tracing::info!(
                "cluster: {} is {standing}, as {by} has ordered",
                member.as_ref().unwrap_or(&shared.name)
            );
            Answer::Done
        }
        Order::Backup(to) => backup(shared, by, to.into()).await?,
        Order::Unsubscribe { name, force } => {
            let user = caller.check(shared, Right::Admin).err().map(|_| by.into());
            let what = format!("subscription {name}");
            delete(shared, by, &what, Request::Unsubscribe { name, user, force }).await?
        }
        Order::DeleteRetained(topics) => {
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
) -> Result<Answer, Refusal> {
    let Event::Done(deleted) = shared.storage.ask(request).await? else {
        return Err(super::storage::out_of_turn());
    };
    tracing::info!("{by} has removed {what}, with {}", count(deleted, "message"));
    Ok(Answer::Counted(deleted))
}

async fn inhibit(
    shared: &Shared,
    by: &str,
    queue: Name,
    which: Inhibits,
    inhibited: bool,
) -> Result<Answer, Refusal> {
    shared.storage.ask(Request::Inhibit { queue: queue.clone(), which, inhibited }).await?;
    tracing::info!(
        "{by} has {} {which} on {queue}",
        if inhibited { "inhibited" } else { "allowed" }
    );
    Ok(Answer::Done)
}

async fn backup(shared: &Shared, by: &str, to: PathBuf) -> Result<Answer, Refusal> {
    let warn = |why: &Refusal| tracing::warn!("a backup by {by} has failed: {}", why.detail);
    shared.storage.backup(to.clone()).await.inspect_err(warn)?;
    tracing::info!("{by} has made a backup in {}", to.display());
    Ok(Answer::Done)
}
