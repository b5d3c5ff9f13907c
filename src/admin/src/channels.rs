//! The `channel` commands: finding the channels that a name selects, and applying an action to each.

use std::sync::Arc;
use xmitq_core::config::{ChannelKey, Channels, Config};
use xmitq_core::message::text::{count, suggestion};
use xmitq_core::message::{Name, Reason};
use xmitq_core::wire::admin::{ChannelAction, Resolution};
use xmitq_manager::{Checked, OperatorRequest, StoppedChannels};
use xmitq_runtime::Agent;
use xmitq_runtime::channels::{
    ChannelHandle, Operation, OperationResult, enrol, member_channels, route,
};
use xmitq_runtime::log::channel_span;

/// A key with no partner selects every partner of the channel.
pub(crate) async fn operate(
    agent: &Arc<Agent>,
    user: &str,
    selected: ChannelKey,
    action: ChannelAction,
) -> Checked<Vec<OperationResult>> {
    if let ChannelAction::Resolve(resolution) = action
        && let Some(outcome) = resolve_stranded(agent, user, &selected, resolution).await?
    {
        return Ok(vec![Ok(Some(outcome))]);
    }
    if agent.snapshot().client_channel(&selected.name).is_some() {
        start_or_stop_client_channel(agent, user, selected, action).await?;
        return Ok(Vec::new());
    }
    let is_new_partner =
        selected.partner.is_some() && agent.snapshot().channel(&selected).is_none();
    let (key, channels) = match select(agent, selected.clone(), action).await {
        Err(refusal)
            if refusal.reason == Reason::UnknownChannel
                && action == ChannelAction::Start
                && selected.partner.is_none()
                && agent.store.stopped_channels().await?.is_stopped(&selected) =>
        {
            return lift_stop_of_absent_channel(agent, user, &selected).await;
        }
        selection => selection?,
    };
    let mut results = match action {
        ChannelAction::Ping => {
            run_on_all(channels, |channel| route::ping(agent.clone(), channel)).await
        }
        ChannelAction::Skip => {
            log_command(&key, "skip", user);
            run_on_all(channels, |channel| channel.operate(Operation::Skip { user: user.into() }))
                .await
        }
        ChannelAction::Resolve(resolution) => {
            log_command(&key, "resolve", user);
            let resolve = || Operation::Resolve { resolution, user: user.into() };
            run_on_all(channels, |channel| channel.operate(resolve())).await
        }
        ChannelAction::Stop => {
            log_command(&key, "stop", user);
            set_stopped(agent, &key, true).await?
        }
        ChannelAction::Start => {
            check_stopped_channel_is_unedited(agent, &channels).await?;
            log_command(&key, "start", user);
            set_stopped(agent, &key, false).await?
        }
    };
    if is_new_partner && let Some(partner) = &key.partner {
        let hint = format!("no partner named {partner} has connected so far; check the spelling");
        results.push(Ok(Some(hint)));
    }
    Ok(results)
}

/// A stop outlasts its channel. The channel to a removed cluster member disappears by itself, and
/// without this it would come back stopped, with no way to start it beforehand.
async fn lift_stop_of_absent_channel(
    agent: &Agent,
    user: &str,
    key: &ChannelKey,
) -> Checked<Vec<OperationResult>> {
    log_command(key, "start", user);
    set_stopped(agent, key, false).await?;
    let note = format!(
        "channel {} does not exist at present; the channel is no longer stopped by an operator, so \
         it will start if it is created again",
        key.name
    );
    Ok(vec![Ok(Some(note))])
}

/// Resolves the messages in doubt that a changed or removed channel has left on its former queue.
/// Returns `None` if there are none.
async fn resolve_stranded(
    agent: &Agent,
    user: &str,
    selected: &ChannelKey,
    resolution: Resolution,
) -> Checked<Option<String>> {
    let mut stranded = agent.store.summary().await?.stranded;
    stranded.retain(|queue| queue.is_selected_by(&selected.name, selected.partner.as_ref()));
    let queue = match &stranded[..] {
        [] => return Ok(None),
        [only] => &only.queue,
        [first, ..] => {
            return Err(Reason::BadRequest.because(format!(
                "channel {} has left messages in doubt on several queues; resolve each queue by \
                 name, for example `xmitq channel resolve {}`",
                selected.name, first.queue
            )));
        }
    };
    let request = |reply| OperatorRequest::Resolve {
        queue: queue.clone(),
        resolution,
        user: user.into(),
        reply,
    };
    let resolved = count(agent.store.ask(request).await?, "message");
    let outcome = match resolution {
        Resolution::Resend => format!(
            "released {resolved} in doubt on {queue}; to route the messages again, run `xmitq \
             queue move {queue} --all`; to move them to another transmission queue instead, run \
             `xmitq queue move {queue} QUEUE --all`"
        ),
        Resolution::Discard => format!("discarded {resolved} in doubt on {queue}"),
    };
    tracing::warn!("{user} has {outcome}");
    Ok(Some(outcome))
}

async fn start_or_stop_client_channel(
    agent: &Agent,
    user: &str,
    key: ChannelKey,
    action: ChannelAction,
) -> Checked {
    let name = &key.name;
    let should_stop = action == ChannelAction::Stop;
    if key.partner.is_some() || !(should_stop || action == ChannelAction::Start) {
        return Err(Reason::WrongType.because(format!(
            "{name} is a client channel, which can only be started or stopped; starting and \
             stopping apply to all of its clients, so do not use `--partner`"
        )));
    }
    let _lock = agent.start_stop_lock.lock().await;
    if let Some(channel) = agent.snapshot().client_channel(name)
        && channel.is_stopped()
        && !should_stop
    {
        let is_edited = |in_file: &Channels| {
            in_file.clients.iter().any(|new| new.def.name == *name && *new != channel.config)
        };
        check_unedited(agent, name, is_edited).await?;
    }
    log_command(&key, if should_stop { "stop" } else { "start" }, user);
    record_stopped(agent, key.clone(), should_stop).await?;
    match agent.snapshot().client_channel(name) {
        Some(channel) if should_stop => channel.stop(agent),
        Some(channel) => channel.start(agent).await,
        // A reload has removed it meanwhile.
        None => {}
    }
    Ok(())
}

/// Runs the operation on all the channels concurrently, and returns the results in order.
async fn run_on_all<F>(
    channels: Vec<ChannelHandle>,
    operation: impl Fn(ChannelHandle) -> F,
) -> Vec<OperationResult>
where
    F: Future<Output = OperationResult> + Send + 'static,
{
    let tasks: Vec<_> =
        channels.into_iter().map(|channel| tokio::spawn(operation(channel))).collect();
    let mut results = Vec::new();
    for task in tasks {
        // A task fails only if the agent is stopping.
        if let Ok(result) = task.await {
            results.push(result);
        }
    }
    results
}

/// The channels are looked up only after the store has the change, so that a partner that has
/// just connected for the first time is among them.
async fn set_stopped(
    agent: &Agent,
    key: &ChannelKey,
    should_stop: bool,
) -> Checked<Vec<OperationResult>> {
    let _lock = agent.start_stop_lock.lock().await;
    let mut stopped = record_stopped(agent, key.clone(), should_stop).await?;
    let snapshot = agent.snapshot();
    if !should_stop
        && key.partner.is_none()
        && let Some(only) = snapshot.channel(key)
    {
        // The channel's only partner may have been stopped by name, when there were many partners.
        let partner = Some(only.def().partner.clone());
        stopped = record_stopped(agent, ChannelKey { partner, ..key.clone() }, false).await?;
    }
    let (affected, still_stopped): (Vec<_>, Vec<_>) = snapshot
        .channels_named(&key.name)
        .filter(|channel| key.partner.is_none() || channel.key == *key)
        .cloned()
        .partition(|channel| stopped.is_stopped(&channel.key) == should_stop);
    let operation = || if should_stop { Operation::Stop } else { Operation::Start };
    let mut results = run_on_all(affected, |channel| channel.operate(operation())).await;
    for ChannelHandle { key, .. } in still_stopped {
        results.push(Ok(Some(format!(
            "channel {key} was stopped with `--partner`, so it is still stopped; to start it, run \
             `xmitq channel start {}`",
            key.arguments()
        ))));
    }
    Ok(results)
}

async fn record_stopped(
    agent: &Agent,
    channel: ChannelKey,
    stopped: bool,
) -> Checked<StoppedChannels> {
    agent.store.ask(|reply| OperatorRequest::SetStopped { channel, stopped, reply }).await
}

async fn check_stopped_channel_is_unedited(agent: &Agent, channels: &[ChannelHandle]) -> Checked {
    let Some(stopped) = channels.iter().find(|channel| channel.status.is_stopped()) else {
        return Ok(());
    };
    let def = stopped.def();
    let is_edited =
        |in_file: &Channels| in_file.find(&def.name, &def.partner).is_some_and(|new| new != def);
    check_unedited(agent, &def.name, is_edited).await
}

/// An operator who has stopped a channel to add an exit must not have it start without that exit.
/// A file that cannot be read is no reason to refuse the start.
async fn check_unedited(
    agent: &Agent,
    name: &Name,
    is_edited: impl Fn(&Channels) -> bool,
) -> Checked {
    let path = agent.config().path.clone();
    if let Ok(Ok(in_file)) = tokio::task::spawn_blocking(move || Config::load(&path)).await
        && is_edited(&in_file.channels)
    {
        return Err(Reason::BadRequest.because(format!(
            "the definition of channel {name} has changed in the configuration; run `xmitq reload` \
             first, or undo the change"
        )));
    }
    Ok(())
}

/// Returns the key under which a stop is recorded, and the channels that it selects.
async fn select(
    agent: &Arc<Agent>,
    ChannelKey { name, partner }: ChannelKey,
    action: ChannelAction,
) -> Checked<(ChannelKey, Vec<ChannelHandle>)> {
    let snapshot = agent.snapshot();
    let mut defs = snapshot.config.channels.one_per_name();
    let to_members = member_channels(&snapshot.config, &snapshot.contacts);
    defs.extend(to_members.into_iter().map(Arc::unwrap_or_clone));
    let Some(def) = defs.iter().find(|def| def.name == name) else {
        let hint = suggestion(name.as_str(), defs.iter().map(|def| def.name.as_str()));
        let detail = format!("agent {} has no channel {name}{hint}", agent.name);
        return Err(Reason::UnknownChannel.because(detail));
    };
    let is_start_or_stop = matches!(action, ChannelAction::Start | ChannelAction::Stop);

    let Some(partner) = partner else {
        if def.has_other_partners
            && matches!(action, ChannelAction::Skip | ChannelAction::Resolve(_))
        {
            let detail =
                format!("channel {name} has several partners; choose one with `--partner`");
            return Err(Reason::BadRequest.because(detail));
        }
        let channels: Vec<_> = snapshot.channels_named(&name).cloned().collect();
        if channels.is_empty() && !is_start_or_stop {
            return Err(Reason::ChannelDown.because(format!(
                "channel {name} has no partner yet, so the command has nothing to act on"
            )));
        }
        return Ok((ChannelKey { name, partner: None }, channels));
    };

    // The channel to a member of the cluster is not in the configuration.
    let running = || Some(snapshot.channels_named(&name).next()?.def());
    let def = snapshot.config.channels.find(&name, &partner).or_else(running);
    let Some(def) = def.filter(|def| def.partner == partner) else {
        let detail = format!("channel {name} on {} has no partner {partner}", agent.name);
        return Err(Reason::UnknownChannel.because(detail));
    };
    let channel = match snapshot.channel(&def.key()) {
        Some(channel) => channel.clone(),
        // This lets an operator block a partner before it first connects.
        None if is_start_or_stop => enrol(agent, def, None).await?,
        None => {
            return Err(Reason::ChannelDown.because(format!(
                "{partner} has not connected on channel {name}, so the command has nothing to act \
                 on"
            )));
        }
    };
    Ok((channel.key.clone(), vec![channel]))
}

fn log_command(key: &ChannelKey, verb: &str, user: &str) {
    channel_span(key).in_scope(|| tracing::info!("{verb} requested by {user}"));
}
