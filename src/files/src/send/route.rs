//! Choosing a file's destinations, and finding out why one of them is silent.

use super::{Event, Sender};
use crate::protocol::Request;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use xmitq_core::config::Queues;
use xmitq_core::message::text::{clipped, duration};
use xmitq_core::message::{Address, Name, Reason, Refusal};
use xmitq_core::routing::Target;
use xmitq_core::wire::Probe;
use xmitq_manager::{Checked, OperatorRequest, Route};
use xmitq_platform::folders::own_user;
use xmitq_runtime::Agent;
use xmitq_runtime::channels::route::trace;

/// Silence with no known cause is reported after this long. A later hop may just be slow.
const UNEXPLAINED_SILENCE: Duration = Duration::from_secs(10 * 60);

/// The queues that must each get a copy of a file.
pub struct Destinations {
    fixed: Arc<[Address]>,
    /// For each clustered queue, its hosts with their shares.
    clustered: Vec<Vec<(Address, f64)>>,
}

impl Destinations {
    /// Returns the destinations of one file. All its parts must reach the same member of a cluster,
    /// so that member is chosen here.
    pub fn choose(&self) -> Arc<[Address]> {
        if self.clustered.is_empty() {
            return self.fixed.clone();
        }
        let chosen = self.clustered.iter().filter_map(|hosts| choose_by_share(hosts));
        BTreeSet::from_iter(self.fixed.iter().cloned().chain(chosen)).into_iter().collect()
    }

    pub fn contains(&self, address: &Address) -> bool {
        self.fixed.contains(address)
            || self.clustered.iter().flatten().any(|(host, _)| host == address)
    }
}

pub async fn resolve(agent: &Agent, addresses: &[Address]) -> Checked<Destinations> {
    let config = agent.config();
    let mut by_destination = BTreeMap::new();
    let mut hosts_by_queue = BTreeMap::<Name, BTreeMap<Address, f64>>::new();
    for to in addresses {
        let request = |reply| OperatorRequest::Trace { to: to.clone(), from: None, reply };
        for Route { target, share, obstacle } in agent.store.ask(request).await? {
            // The records of new transfers would use up the store's last reserve.
            if let Some(why) = obstacle.filter(|why| why.reason == Reason::DiskFull) {
                return Err(why);
            }
            let destination = target.destination().or_manager(&agent.name);
            if let Some(share) = share {
                hosts_by_queue
                    .entry(destination.queue.clone())
                    .or_default()
                    .insert(destination, share);
            } else {
                if target.is_local() {
                    config.queues.check_receives_files(&target.queue)?;
                }
                by_destination.insert(destination, address_of(&config.queues, &target));
            }
        }
    }
    if by_destination.is_empty() && hosts_by_queue.is_empty() {
        return Err(Reason::UnknownQueue.because("the file has no destination"));
    }
    Ok(Destinations {
        fixed: by_destination.into_values().collect(),
        clustered: hosts_by_queue.into_values().map(Vec::from_iter).collect(),
    })
}

/// Returns an address that leads to just this target. That is its destination, unless a remote
/// queue has chosen a transmission queue that the destination alone would not lead to.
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

fn choose_by_share(hosts: &[(Address, f64)]) -> Option<Address> {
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
    let probe = Probe { to: Some(to), user: Some(user), file_from, ..Probe::default() };
    let steps = trace(agent, probe, None).await;
    if let Some((step, stop)) = steps.iter().find_map(|step| Some((step, step.stop.as_ref()?))) {
        let names_place =
            stop.reason == Reason::NoReturnRoute || stop.detail.starts_with(step.manager.as_str());
        let place = if names_place { String::new() } else { format!("on {}, ", step.manager) };
        return Some(stop.reason.clone().because(clipped(&(place + &stop.detail))));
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
            if destination.begin_probe(now) {
                let waiting = destination.small.iter().chain(&destination.large);
                let leg = destination.flights.keys().chain(waiting).next();
                probes.push((to.clone(), leg.copied(), destination.heard));
            }
            queries.extend(destination.take_due_queries(false, now));
        }
        for key in queries {
            self.notify(key, Request::Query { sent: self.table.leg(key).sent });
        }
        for (to, key, heard) in probes {
            let user = key.map_or_else(own_user, |key| self.table[key.transfer].user.clone());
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
        let is_new = obstacle != destination.obstacle;
        if !destination.end_probe(began, obstacle) {
            return;
        }
        if is_new && let Some(warning) = super::report::obstacle_warning(to, destination) {
            self.log.warn(&warning);
        }
        for key in destination.take_due_queries(!destination.is_blocked(), Instant::now()) {
            self.notify(key, Request::Query { sent: self.table.leg(key).sent });
        }
    }
}
