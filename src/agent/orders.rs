//! Carrying out what an operator orders. Whatever changes something is logged with the user.

use super::caller::Caller;
use super::supervisor::{Channel, Operated, Operation};
use super::{Shared, changes, repair, route, status};
use crate::config::{ChannelKey, Right};
use crate::message::text::suggestion;
use crate::message::{Name, Reason, Refusal};
use crate::queue::Request;
use crate::wire::Probe;
use crate::wire::admin::{Answer, ChannelAction, Inhibits, Order};
use std::path::PathBuf;
use std::sync::Arc;

pub async fn obey(shared: &Arc<Shared>, caller: &Caller, order: Order) -> Result<Answer, Refusal> {
    let (may, by) = (|right| caller.check(shared, right), caller.user.as_str());
    match &order {
        Order::Status => may(Right::Look),
        Order::Route(to) => may(Right::Admin).or_else(|_| may(Right::Put(to))),
        _ => may(Right::Admin),
    }?;
    Ok(match order {
        Order::Status => Answer::Status(status::gather(shared).await),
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
        Order::Backup(to) => backup(shared, by, to.into()).await?,
    })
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
    shared.storage.backup(to.clone()).await?;
    tracing::info!("{by} has made a backup in {}", to.display());
    Ok(Answer::Done)
}

async fn operate(
    shared: &Arc<Shared>,
    by: &str,
    meant: ChannelKey,
    action: ChannelAction,
) -> Result<Vec<Operated>, Refusal> {
    let (key, channels) = find(shared, meant, action).await?;
    let operation = |action| match action {
        ChannelAction::Start => ("start", Operation::Start),
        ChannelAction::Skip => ("skip", Operation::Skip(by.into())),
        ChannelAction::Resolve(resolution) => ("resolve", Operation::Resolve(resolution)),
        _ => ("stop", Operation::Stop),
    };
    let mut tasks = Vec::new();
    if action == ChannelAction::Ping {
        for (channel, shared) in channels.into_iter().map(|channel| (channel, shared.clone())) {
            tasks.push(tokio::spawn(async move { route::ping(&shared, &channel).await.map(Some) }));
        }
        return Ok(gather(tasks).await);
    }
    let _switching = shared.switching.lock().await;
    check_unedited(shared, &channels, action).await?;
    tracing::info!("{key}: {} ordered by {by}", operation(action).0);
    let mut channels = channels;
    if let ChannelAction::Start | ChannelAction::Stop = action {
        let stopped = action == ChannelAction::Stop;
        shared.storage.ask(Request::SetStopped { channel: key.clone(), stopped }).await?;
        if key.partner.is_none() {
            // With any partner that has come meanwhile.
            channels = shared.current().named(&key.name).cloned().collect();
        }
    }
    tasks.extend(
        channels.into_iter().map(|channel| tokio::spawn(channel.operate(operation(action).1))),
    );
    Ok(gather(tasks).await)
}

async fn gather(tasks: Vec<tokio::task::JoinHandle<Operated>>) -> Vec<Operated> {
    let mut outcomes = Vec::new();
    for task in tasks {
        outcomes.extend(task.await);
    }
    outcomes
}

/// Whoever has stopped a channel to add an exit must not have it start without.
async fn check_unedited(
    shared: &Shared,
    channels: &[Channel],
    action: ChannelAction,
) -> Result<(), Refusal> {
    if let Some(channel) = channels.iter().find(|channel| channel.board.is_stopped())
        && action == ChannelAction::Start
        && changes::is_edited(&shared.path, channel.def()).await
    {
        return Err(Reason::BadRequest.because(format!(
            "the definition of {} has changed in the file; run `xmitq reload` first, or undo the change",
            channel.key.name
        )));
    }
    Ok(())
}

/// The channels that are meant, and the key under which a stop of them is recorded.
async fn find(
    shared: &Shared,
    ChannelKey { name, partner }: ChannelKey,
    action: ChannelAction,
) -> Result<(ChannelKey, Vec<Channel>), Refusal> {
    let (current, manager) = (shared.current(), &shared.name);
    let defs = current.config.channels.one_of_each();
    let Some(def) = defs.iter().find(|def| def.name == name) else {
        let hint = suggestion(name.as_str(), defs.iter().map(|def| def.name.as_str()));
        return Err(
            Reason::UnknownChannel.because(format!("{manager} has no channel {name}{hint}"))
        );
    };
    let is_switch = matches!(action, ChannelAction::Start | ChannelAction::Stop);
    let Some(partner) = partner else {
        let all: Vec<_> = current.named(&name).cloned().collect();
        return match action {
            ChannelAction::Skip | ChannelAction::Resolve(_) if def.is_one_of_many => {
                Err(Reason::BadRequest
                    .because(format!("{name} has many partners; name one with --partner")))
            }
            _ if all.is_empty() && !is_switch => {
                Err(Reason::ChannelDown.because(format!("{name} has no partner yet")))
            }
            _ => Ok((ChannelKey { name, partner: None }, all)),
        };
    };
    let def = current.config.channels.find(&name, &partner).filter(|def| def.partner == partner);
    let def = def.ok_or_else(|| {
        Reason::UnknownChannel.because(format!("{name} on {manager} has no partner {partner}"))
    })?;
    let channel = match current.channel(&def.key()) {
        Some(channel) => channel.clone(),
        // So that a partner can be shut out before it calls.
        None if is_switch => shared.enrol(def, None).await?,
        None => {
            return Err(Reason::ChannelDown.because(format!("{partner} has not called on {name}")));
        }
    };
    Ok((channel.key.clone(), vec![channel]))
}
