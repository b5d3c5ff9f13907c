//! `route` and `ping`: asking partners what would become of a message, or only whether they answer.

use super::supervisor::{Channel, Operated};
use super::{Shared, greet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::config::Target;
use xmitq_core::message::text::{duration, joined};
use xmitq_core::message::{Address, DynamicQueueKind, Reason, Refusal};
use xmitq_core::wire::status::ChannelState;
use xmitq_core::wire::{Probe, RouteStep};
use xmitq_handshake::Opening;
use xmitq_manager::{Event, IncomingChannel, Request, Visitor};

/// Each hop waits a little less than the one before, so that the last is the one to name a silence.
const PATIENCE: Duration = Duration::from_secs(30);
const PER_HOP: Duration = Duration::from_millis(400);

/// This agent's steps, each followed by those of the agents beyond it. `source` is the channel that
/// the probe came on.
pub async fn walk(
    shared: &Arc<Shared>,
    probe: Probe,
    source: Option<IncomingChannel>,
) -> Vec<RouteStep> {
    let Some(to) = probe.to.clone() else { return Vec::new() };
    let (hop, manager) = (probe.trail.len(), &shared.name);
    let step = |destination: &Address, queue, stop| {
        let destination = destination.on(manager);
        RouteStep {
            hop,
            manager: manager.clone(),
            destination,
            queue,
            channel: None,
            share: None,
            stop,
        }
    };
    let from =
        source.map(|source| Visitor { source, author: probe.user.clone(), hops: hop as u32 });
    let targets = match shared.storage.ask(Request::Trace { to: to.clone(), from }).await {
        Ok(Event::Routed(targets)) => targets,
        other => return vec![step(&to, None, other.err())],
    };
    let mut steps = Vec::new();
    for (target, share, refusal) in targets {
        let mut here = step(&target.destination(), Some(target.queue.clone()), refusal);
        here.share = share;
        let beyond = match (&here.stop, &target.onward) {
            (None, Some(_)) => go_on(shared, &probe, &target, &mut here).await,
            _ => Ok(Vec::new()),
        };
        here.stop = here.stop.or(beyond.as_ref().err().cloned());
        steps.push(here);
        steps.extend(beyond.unwrap_or_default());
    }
    steps
}

async fn go_on(
    shared: &Arc<Shared>,
    probe: &Probe,
    target: &Target,
    step: &mut RouteStep,
) -> Result<Vec<RouteStep>, Refusal> {
    let (queue, leaving) = (&target.queue, (shared.name.clone(), target.destination()));
    if probe.trail.contains(&leaving) {
        let path =
            joined(probe.trail.iter().map(|(manager, _)| manager).chain([&shared.name]), " to ");
        return Err(Reason::TooManyHops.because(format!("the route is a loop, from {path}")));
    }
    let waits =
        |why: String| Reason::ChannelDown.because(format!("it would wait on {queue}: {why}"));
    if queue.dynamic_kind() == Some(DynamicQueueKind::Cluster) {
        super::cluster::await_channel(shared, queue).await;
    }
    let current = shared.current();
    let channel =
        current.reader(queue).ok_or_else(|| waits("no channel reads that queue".into()))?;
    step.channel = Some(channel.key.name.clone());
    let trail = probe.trail.iter().cloned().chain([leaving]).collect();
    let probe = Probe { to: target.onward.clone(), user: probe.user.clone(), trail };
    let status = channel.board.status(0);
    match (status.state, status.reason) {
        (state, Some(reason)) => Err(format!("{} is {state}: {reason}", channel.key)),
        (state, None) => ask(shared, channel, probe, state != ChannelState::Running).await,
    }
    .map_err(waits)
}

/// An end that can dial makes a new connection, which tries TLS and the security exits too.
pub async fn ping(shared: Arc<Shared>, channel: Channel) -> Operated {
    let (def, started) = (channel.def(), Instant::now());
    let failed = |why| Reason::ChannelDown.because(format!("{}: {why}", channel.key));
    ask(&shared, &channel, Probe::default(), def.dials()).await.map_err(failed)?;
    let security = def.exits.security.iter().filter(|_| def.dials());
    let exits = security.chain(def.exits.segment.iter().map(|(_, exit)| exit));
    let through = def.tls.then_some("TLS").into_iter().chain(exits.map(|exit| exit.name.as_str()));
    let through = Some(joined(through, ", ")).filter(|names| !names.is_empty());
    Ok(Some(format!(
        "{} answered on {} in {}, over {} connection{}",
        def.partner,
        def.name,
        duration(started.elapsed()),
        if def.dials() { "a new" } else { "its open" },
        through.map(|names| format!(", through {names}")).unwrap_or_default()
    )))
}

async fn ask(
    shared: &Arc<Shared>,
    channel: &Channel,
    probe: Probe,
    anew: bool,
) -> Result<Vec<RouteStep>, String> {
    let (def, patience) =
        (channel.def(), PATIENCE.saturating_sub(PER_HOP * probe.trail.len() as u32));
    let asking = async {
        if !(anew && def.dials()) {
            let why = || format!("it is not connected, and only {} can call", def.partner);
            return channel
                .probe(probe)
                .await
                .ok_or_else(|| if def.dials() { "its connection ended".into() } else { why() });
        }
        let kit = match channel.admit().await {
            Ok(kit) => kit,
            Err(_) => shared.load_kit(def.clone()).await?,
        };
        let connection = greet::dial(shared.clone(), kit, || Opening::Probe).await;
        connection.map_err(|ending| ending.text)?.probe(probe).await.map_err(|ending| ending.text)
    };
    let silent = |_| format!("{} has not answered in {}", def.partner, duration(patience));
    tokio::time::timeout(patience, asking).await.map_err(silent)?
}
