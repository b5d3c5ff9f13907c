//! Asking partners what would become of a message, for `xmitq route`, or only whether they
//! respond, for `xmitq channel ping`.

use super::{ChannelHandle, OperationResult, cluster, establish, load_channel};
use crate::Agent;
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::message::text::{duration, joined, without_suggestion};
use xmitq_core::message::{Address, DynamicQueueKind, Name, Reason};
use xmitq_core::routing::Target;
use xmitq_core::wire::status::ChannelState;
use xmitq_core::wire::{Probe, ProbeReply, RouteStep};
use xmitq_handshake::Opening;
use xmitq_manager::{Checked, IncomingChannel, OperatorRequest, Route, TracedArrival};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// Each hop waits this much less than the hop before. The agent next to a silent partner thus times
/// out first, and reports that partner.
const TIMEOUT_CUT_PER_HOP: Duration = Duration::from_millis(400);

/// Returns this agent's steps, each followed by the steps of the agents beyond it. `arrived_on` is
/// the channel that the probe came on, unless it begins here.
pub async fn trace(
    agent: &Arc<Agent>,
    probe: Probe,
    arrived_on: Option<IncomingChannel>,
) -> Vec<RouteStep> {
    let Some(to) = probe.to.clone() else { return Vec::new() };
    let hop = probe.trail.len();
    let new_step = |destination: &Address, queue, stop| RouteStep {
        hop,
        manager: agent.name.clone(),
        destination: destination.or_manager(&agent.name),
        queue,
        channel: None,
        share: None,
        stop,
    };
    let from = arrived_on.map(|source| TracedArrival {
        source,
        author: probe.user.clone(),
        hops: hop as u32,
    });
    let request = |reply| OperatorRequest::Trace { to: to.clone(), from, reply };
    let routes = match agent.store.ask(request).await {
        Ok(routes) => routes,
        Err(refusal) => return vec![new_step(&to, None, Some(refusal))],
    };
    let mut steps = Vec::new();
    for Route { target, share, obstacle } in routes {
        let mut step = new_step(&target.destination(), Some(target.queue.clone()), obstacle);
        step.share = share;
        let mut further = Vec::new();
        if step.stop.is_none() && target.onward.is_some() {
            match trace_next_hop(agent, &probe, &target, &mut step).await {
                Ok(steps) => further = steps,
                Err(refusal) => step.stop = Some(refusal),
            }
        } else if let (None, Some(sender)) = (&step.stop, &probe.file_from) {
            step.stop = check_file_arrival(agent, &target.queue, sender).await.err();
        }
        steps.push(step);
        steps.append(&mut further);
    }
    steps
}

/// Checks that a folder receives the files on `queue`, and that its receipts would reach `sender`.
async fn check_file_arrival(agent: &Arc<Agent>, queue: &Name, sender: &Name) -> Checked {
    let here = &agent.name;
    agent.config().queues.check_receives_files(queue)?;
    let to = Some(Address::new(Name::file_receipts(), sender.clone()));
    let way_back = trace_boxed(agent, Probe { to, ..Probe::default() });
    let why = match tokio::time::timeout(PROBE_TIMEOUT / 2, way_back).await {
        Ok(steps) => match steps.iter().find_map(|step| Some((step, step.stop.as_ref()?))) {
            Some((step, stop)) => {
                format!("they stop at {}: {}", step.manager, without_suggestion(&stop.detail))
            }
            None => return Ok(()),
        },
        Err(_) => "an agent on the way back does not respond".into(),
    };
    Err(Reason::NoReturnRoute.because(format!(
        "receipts cannot get back from {here} to {sender}, and files need a working route in both \
         directions; {why}"
    )))
}

/// A recursive call needs a future whose type is named.
fn trace_boxed(agent: &Arc<Agent>, probe: Probe) -> BoxFuture<'_, Vec<RouteStep>> {
    Box::pin(trace(agent, probe, None))
}

/// Names the channel in `step`, and returns the steps that its partner reports.
async fn trace_next_hop(
    agent: &Arc<Agent>,
    probe: &Probe,
    target: &Target,
    step: &mut RouteStep,
) -> Checked<Vec<RouteStep>> {
    let queue = &target.queue;
    let this_hop = (agent.name.clone(), target.destination());
    if probe.trail.contains(&this_hop) {
        let agents = probe.trail.iter().map(|(agent, _)| agent).chain([&agent.name]);
        let path = joined(agents, " to ");
        return Err(Reason::TooManyHops.because(format!("the route is a loop: {path}")));
    }
    let waits = if probe.file_from.is_some() { "the file waits" } else { "the message would wait" };
    let would_wait = |why: String| {
        Reason::ChannelDown.because(format!("{waits} on transmission queue {queue}: {why}"))
    };
    if queue.dynamic_kind() == Some(DynamicQueueKind::Cluster) {
        cluster::wait_for_channel(agent, queue).await;
    }
    let snapshot = agent.snapshot();
    let Some(channel) = snapshot.channel_reading(queue) else {
        return Err(would_wait("no channel sends from that queue".into()));
    };
    step.channel = Some(channel.key.name.clone());
    let row = channel.status.row();
    if let Some(reason) = row.reason {
        return Err(would_wait(format!("channel {} is {}: {reason}", channel.key, row.state)));
    }
    let trail = probe.trail.iter().cloned().chain([this_hop]).collect();
    let probe = Probe { to: target.onward.clone(), trail, ..probe.clone() };
    let dials = row.state != ChannelState::Running && channel.def().dials();
    match send_probe(agent, channel, probe, dials).await.map_err(would_wait)? {
        ProbeReply::Route(steps) => Ok(steps),
        ProbeReply::History { .. } => {
            Err(would_wait("the partner answered another question".into()))
        }
    }
}

/// An end that can dial makes a new connection, which tests TLS and the security exits too.
pub async fn ping(agent: Arc<Agent>, channel: ChannelHandle) -> OperationResult {
    let def = channel.def();
    let started = Instant::now();
    let failed = |why| Reason::ChannelDown.because(format!("{}: {why}", channel.key));
    send_probe(&agent, &channel, Probe::default(), def.dials()).await.map_err(failed)?;

    let security = def.exits.security.iter().filter(|_| def.dials());
    let exits = security.chain(def.exits.segment.iter().map(|(_, exit)| exit));
    let layers = def.tls.then_some("TLS").into_iter().chain(exits.map(|exit| exit.name.as_str()));
    let layers = joined(layers, ", ");
    Ok(Some(format!(
        "{} responded on channel {} in {}, over {} connection{}",
        def.partner,
        def.name,
        duration(started.elapsed()),
        if def.dials() { "a new" } else { "the existing" },
        if layers.is_empty() { String::new() } else { format!(", through {layers}") }
    )))
}

/// Sends the probe over a new connection if `dials` is set, and otherwise over the open one.
pub(crate) async fn send_probe(
    agent: &Arc<Agent>,
    channel: &ChannelHandle,
    probe: Probe,
    dials: bool,
) -> Result<ProbeReply, String> {
    let def = channel.def();
    let hops = probe.history.as_ref().map_or(probe.trail.len() as u32, |query| query.hops);
    let timeout = PROBE_TIMEOUT.saturating_sub(TIMEOUT_CUT_PER_HOP * hops);
    let probing = async {
        if dials {
            return dial_and_probe(agent, channel, probe).await;
        }
        channel.probe(probe).await.ok_or_else(|| {
            if def.dials() {
                "the connection ended before the partner responded".into()
            } else {
                format!(
                    "the channel is not connected, and only {} can open the connection",
                    def.partner
                )
            }
        })
    };
    let silent = |_| format!("{} did not respond within {}", def.partner, duration(timeout));
    tokio::time::timeout(timeout, probing).await.map_err(silent)?
}

async fn dial_and_probe(
    agent: &Arc<Agent>,
    channel: &ChannelHandle,
    probe: Probe,
) -> Result<ProbeReply, String> {
    let loaded = match channel.loaded().await {
        Ok(loaded) => loaded,
        Err(_) => load_channel(agent, channel.def()).await?,
    };
    let dialling = establish::dial(agent.clone(), loaded, || Opening::Probe);
    let connection = dialling.await.map_err(|reason| reason.text)?;
    connection.probe(probe).await.map_err(|reason| reason.text)
}
