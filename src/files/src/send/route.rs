//! Choosing a file's destinations, and finding out why one of them is silent.

use super::{Event, Sender};
use crate::protocol::Request;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::config::Queues;
use xmitq_core::message::text::{clipped, duration};
use xmitq_core::message::{Address, Name, Reason, Refusal};
use xmitq_core::routing::Target;
use xmitq_core::wire::Probe;
use xmitq_manager::{Checked, OperatorRequest, Route};
use xmitq_runtime::Agent;
use xmitq_runtime::channels::route::trace;

/// Silence with no known cause is reported after this long. A later hop may just be slow.
const UNEXPLAINED_SILENCE: Duration = Duration::from_secs(10 * 60);

/// Returns one fixed address for each queue that must get a file.
pub async fn resolve(agent: &Agent, addresses: &[Address]) -> Checked<Arc<[Address]>> {
    let config = agent.config();
    let mut by_destination = BTreeMap::new();
    for to in addresses {
        let request = |reply| OperatorRequest::Trace { to: to.clone(), from: None, reply };
        let mut hosts_by_queue = BTreeMap::<Name, Vec<(Address, f64)>>::new();
        for Route { target, share, obstacle } in agent.store.ask(request).await? {
            // The records of new transfers would use up the store's last reserve.
            if let Some(why) = obstacle.filter(|why| why.reason == Reason::DiskFull) {
                return Err(why);
            }
            let destination = target.destination().or_manager(&agent.name);
            match share {
                Some(share) => {
                    let hosts = hosts_by_queue.entry(destination.queue.clone()).or_default();
                    hosts.push((destination, share));
                }
                None => {
                    drop(by_destination.insert(destination, address_of(&config.queues, &target)))
                }
            }
        }
        let chosen = hosts_by_queue.values().filter_map(|hosts| choose(hosts));
        by_destination.extend(chosen.map(|host| (host.clone(), host)));
    }
    if by_destination.is_empty() {
        return Err(Reason::UnknownQueue.because("the file has no destination"));
    }
    Ok(by_destination.into_values().collect())
}

/// Returns an address that leads to just this target. That is its destination, unless a remote queue
/// has chosen a transmission queue that the destination alone would not lead to.
fn address_of(queues: &Queues, target: &Target) -> Address {
    let destination = target.destination().or_manager(&queues.manager);
    let leads_there = |address: &Address| match queues.resolve(address).as_deref() {
        Ok([only]) => (&only.queue, &only.onward) == (&target.queue, &target.onward),
        _ => false,
    };
    // The last definition on the way names either a queue or an agent.
    let through_last = target.via.last().into_iter().flat_map(|last| {
        [last.clone().into(), Address::new(destination.queue.clone(), last.clone())]
    });
    let found = std::iter::once(destination.clone()).chain(through_last).find(leads_there);
    found.unwrap_or(destination)
}

/// All parts of a file must reach one member of a cluster, so that is chosen here, by its share.
fn choose(hosts: &[(Address, f64)]) -> Option<Address> {
    let mut left = fastrand::f64();
    let chosen = hosts.iter().find(|(_, share)| {
        left -= share;
        left < 0.0
    });
    chosen.or(hosts.first()).map(|(address, _)| address.clone())
}

/// Returns what keeps files from reaching `to`, or their receipts from getting back.
async fn find_obstacle(
    agent: &Arc<Agent>,
    to: Address,
    user: String,
    heard: Instant,
) -> Option<Refusal> {
    let file_from = Some(agent.name.clone());
    let probe = Probe { to: Some(to), user: Some(user), file_from, trail: Vec::new() };
    let steps = trace(agent, probe, None).await;
    if let Some((step, stop)) = steps.iter().find_map(|step| Some((step, step.stop.as_ref()?))) {
        let place = format!("on {}, ", step.manager);
        let place = if stop.reason == Reason::NoReturnRoute { "" } else { &place };
        return Some(stop.reason.clone().because(clipped(&format!("{place}{}", stop.detail))));
    }
    explain_long_silence(agent, steps.first()?.queue.clone()?, heard).await
}

async fn explain_long_silence(agent: &Agent, queue: Name, heard: Instant) -> Option<Refusal> {
    let status =
        agent.store.ask(|reply| OperatorRequest::QueueStatus { queue, reply }).await.ok()?;
    (status.depth == 0 && heard.elapsed() > UNEXPLAINED_SILENCE).then(|| {
        Reason::Expired.because(format!(
            "no receipt has come for over {}, although the route is open; look at `xmitq status` \
             and `xmitq dlq list` on each agent of the route",
            duration(UNEXPLAINED_SILENCE)
        ))
    })
}

impl Sender<'_> {
    pub(super) fn check_silent_destinations(&mut self) {
        let now = Instant::now();
        let mut probes = Vec::new();
        let mut queries = Vec::new();
        for (to, destination) in &mut self.table.destinations {
            let waiting = destination.small.iter().chain(&destination.large);
            if let Some(&key) = destination.flights.keys().chain(waiting).next()
                && destination.begin_probe(now)
            {
                probes.push((to.clone(), key, destination.heard));
            }
            queries.extend(destination.take_due_queries(false, now));
        }
        for key in queries {
            self.notify(key, Request::Query { sent: self.table.leg(key).sent });
        }
        for (to, key, heard) in probes {
            let user = self.table[key.transfer].user.clone();
            let agent = self.agent.clone();
            let events = self.events.clone();
            tokio::spawn(async move {
                let obstacle = find_obstacle(&agent, to.clone(), user, heard).await;
                let _ = events.send(Event::Probed { to, began: now, obstacle }).await;
            });
        }
    }

    /// A query goes only along an open route, so queries never pile up for an agent that is down.
    pub(super) fn finish_probe(&mut self, to: &Address, began: Instant, obstacle: Option<Refusal>) {
        let Some(destination) = self.table.destinations.get_mut(to) else { return };
        let is_open = obstacle.as_ref().is_none_or(|why| why.reason == Reason::Expired);
        let is_new = obstacle != destination.obstacle;
        if !destination.end_probe(began, obstacle) {
            return;
        }
        if is_new && let Some(warning) = super::report::obstacle_warning(to, destination) {
            self.log.warn(&warning);
        }
        for key in destination.take_due_queries(is_open, Instant::now()) {
            self.notify(key, Request::Query { sent: self.table.leg(key).sent });
        }
    }
}
