//! The `channel` commands: from a name to the channels that are meant, and on to each of them.

use super::storage::out_of_turn;
use super::supervisor::{Channel, Operated, Operation};
use super::{Shared, changes, log, route, status};
use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Channels};
use xmitq_core::message::text::{count, suggestion};
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::admin::{ChannelAction, Resolution};
use xmitq_manager::{Event, Request, StoppedChannels};

pub async fn operate(
    shared: &Arc<Shared>,
    by: &str,
    meant: ChannelKey,
    action: ChannelAction,
) -> Result<Vec<Operated>, Refusal> {
    if let ChannelAction::Resolve(resolution) = action
        && let Some(done) = resolve_stranded(shared, by, &meant, resolution).await?
    {
        return Ok(vec![Ok(Some(done))]);
    }
    if shared.current().desk(&meant.name).is_some() {
        return switch_desk(shared, by, meant, action).await.map(|()| Vec::new());
    }
    let is_new = meant.partner.is_some() && shared.current().channel(&meant).is_none();
    let (key, channels) = find(shared, meant, action).await?;
    let order = |verb| log_order(&key, verb, by);
    let mut outcomes = match action {
        ChannelAction::Ping => each(channels, |channel| route::ping(shared.clone(), channel)).await,
        ChannelAction::Skip => {
            order("skip");
            each(channels, |channel| channel.operate(Operation::Skip(by.into()))).await
        }
        ChannelAction::Resolve(resolution) => {
            order("resolve");
            each(channels, |channel| channel.operate(Operation::Resolve(resolution))).await
        }
        ChannelAction::Stop => {
            order("stop");
            switch(shared, &key, true).await?
        }
        ChannelAction::Start => {
            check_unedited(shared, &channels).await?;
            order("start");
            switch(shared, &key, false).await?
        }
    };
    if let Some(partner) = key.partner.as_ref().filter(|_| is_new) {
        outcomes.push(Ok(Some(format!(
            "no partner named {partner} has called so far; check the spelling"
        ))));
    }
    Ok(outcomes)
}

/// Resolves the messages in doubt that a changed or removed channel has left on its former queue.
/// Returns None if there are none.
async fn resolve_stranded(
    shared: &Shared,
    by: &str,
    meant: &ChannelKey,
    resolution: Resolution,
) -> Result<Option<String>, Refusal> {
    let mut stranded = status::summary(shared).await?.stranded;
    stranded.retain(|it| it.is_meant_by(&meant.name, meant.partner.as_ref()));
    let queue = match &stranded[..] {
        [] => return Ok(None),
        [only] => only.queue.clone(),
        [first, ..] => {
            return Err(Reason::BadRequest.because(format!(
                "{} has left messages in doubt on several queues; resolve each by its own name, \
                 as in `xmitq channel resolve {}`",
                meant.name, first.queue
            )));
        }
    };
    let request = Request::Resolve { queue: queue.clone(), resolution };
    let Event::Done(resolved) = shared.storage.ask(request).await? else {
        return Err(out_of_turn());
    };
    let resolved = count(resolved, "message");
    let done = match resolution {
        Resolution::Resend => format!(
            "released {resolved} in doubt on {queue}; `xmitq queue move {queue} --all` routes them \
             again, or name another transmission queue after {queue}"
        ),
        Resolution::Discard => format!("discarded {resolved} in doubt on {queue}"),
    };
    tracing::warn!("{by} has {done}");
    Ok(Some(done))
}

async fn switch_desk(
    shared: &Shared,
    by: &str,
    key: ChannelKey,
    action: ChannelAction,
) -> Result<(), Refusal> {
    let (stopped, name) = (action == ChannelAction::Stop, &key.name);
    if key.partner.is_some() || !(stopped || action == ChannelAction::Start) {
        let detail = format!(
            "{name} is a client channel, which is only started and stopped, for all its callers"
        );
        return Err(Reason::WrongType.because(detail));
    }
    let _switching = shared.switching.lock().await;
    if let Some(desk) = shared.current().desk(name).filter(|desk| desk.is_stopped() && !stopped) {
        let is_edited = |file: &Channels| {
            file.clients.iter().any(|new| new.def.name == *name && *new != desk.channel)
        };
        check_file(shared, name, is_edited).await?;
    }
    log_order(&key, if stopped { "stop" } else { "start" }, by);
    record(shared, key.clone(), stopped).await?;
    match shared.current().desk(name) {
        Some(desk) if stopped => desk.stop(shared),
        Some(desk) => desk.start(shared).await,
        None => {}
    }
    Ok(())
}

/// All at once, and the outcomes in order.
async fn each<F>(channels: Vec<Channel>, operate: impl Fn(Channel) -> F) -> Vec<Operated>
where
    F: Future<Output = Operated> + Send + 'static,
{
    let tasks: Vec<_> =
        channels.into_iter().map(|channel| tokio::spawn(operate(channel))).collect();
    let mut outcomes = Vec::new();
    for task in tasks {
        outcomes.extend(task.await);
    }
    outcomes
}

/// The channels are looked up after the record is made, so that a partner that has just come is among them.
async fn switch(
    shared: &Shared,
    key: &ChannelKey,
    stopped: bool,
) -> Result<Vec<Operated>, Refusal> {
    let _switching = shared.switching.lock().await;
    let mut stops = record(shared, key.clone(), stopped).await?;
    let current = shared.current();
    if let Some(only) = current.channel(key).filter(|_| key.partner.is_none() && !stopped) {
        // It may have been stopped while it was one of many.
        stops = record(
            shared,
            ChannelKey { partner: Some(only.def().partner.clone()), ..key.clone() },
            false,
        )
        .await?;
    }
    let meant =
        current.named(&key.name).filter(|channel| key.partner.is_none() || channel.key == *key);
    let (channels, held): (Vec<_>, Vec<_>) =
        meant.cloned().partition(|channel| stops.has(&channel.key) == stopped);
    let mut outcomes = each(channels, |channel| {
        channel.operate(if stopped { Operation::Stop } else { Operation::Start })
    })
    .await;
    outcomes.extend(held.iter().map(|Channel { key, .. }| {
        Ok(Some(format!(
            "{key} was stopped with --partner, and stays so until `xmitq channel start {}`",
            key.arguments()
        )))
    }));
    Ok(outcomes)
}

async fn record(
    shared: &Shared,
    channel: ChannelKey,
    stopped: bool,
) -> Result<StoppedChannels, Refusal> {
    match shared.storage.ask(Request::SetStopped { channel, stopped }).await? {
        Event::Stops(stops) => Ok(stops),
        _ => Err(out_of_turn()),
    }
}

async fn check_unedited(shared: &Shared, channels: &[Channel]) -> Result<(), Refusal> {
    let Some(stopped) = channels.iter().find(|channel| channel.board.is_stopped()) else {
        return Ok(());
    };
    let def = stopped.def();
    let is_edited =
        |file: &Channels| file.find(&def.name, &def.partner).is_some_and(|new| new != def);
    check_file(shared, &def.name, is_edited).await
}

/// Whoever has stopped a channel to add an exit must not have it start without.
async fn check_file(
    shared: &Shared,
    name: &Name,
    is_edited: impl Fn(&Channels) -> bool,
) -> Result<(), Refusal> {
    if changes::channels_in(&shared.path).await.as_ref().is_some_and(is_edited) {
        return Err(Reason::BadRequest.because(format!(
            "the definition of {name} has changed in the file; run `xmitq reload` first, or undo the change"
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
    let mut defs = current.config.channels.one_of_each();
    let to_members = super::cluster::definitions(&current.config, &current.contacts);
    defs.extend(to_members.into_iter().map(Arc::unwrap_or_clone));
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
    let def = current
        .config
        .channels
        .find(&name, &partner)
        .or_else(|| Some(current.named(&name).next()?.def()));
    let def = def.filter(|def| def.partner == partner);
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

fn log_order(key: &ChannelKey, verb: &str, by: &str) {
    log::channel_span(key).in_scope(|| tracing::info!("{verb} ordered by {by}"));
}
