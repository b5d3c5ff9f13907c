//! Choosing the host of a clustered queue that a message goes to.

use super::{Cluster, Member, pins};
use crate::base::Base;
use crate::outcome::Checked;
use crate::queue::Queue;
use crate::queue_set::QueueSet;
use crate::records::cluster::Group;
use crate::request::Route;
use fastrand::Rng;
use std::collections::BTreeMap;
use xmitq_core::message::{Address, Content, Envelope, Name, Reason, Refusal};
use xmitq_core::routing::{HostChoice, Target};
use xmitq_core::wire::notice::{MemberState, Offer};

/// Hosts are chosen by weighted round robin in virtual time. In one cycle of this length, each host
/// has as many evenly spaced turns as its weight.
const CYCLE: u64 = 1 << 16;

/// One member's instance of a clustered queue.
pub struct Host {
    member: Name,
    /// The queue itself, or the transmission queue that leads to it.
    queue: Name,
    is_here: bool,
    weight: u32,
    /// The member is not active, or its queue takes no puts.
    is_withdrawn: bool,
    is_unreachable: bool,
    /// The turns that the host has had, times [`CYCLE`]. This starts at random, or else many members
    /// that each put a few messages would all choose the same hosts.
    turns: u64,
}

/// The host with the lowest rank is chosen. Ranks are compared field by field, so the most
/// important field comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_withdrawn: bool,
    is_unreachable: bool,
    is_full: bool,
}

/// By how much each queue's depth will change, by puts that are admitted and not yet staged.
type Growth = BTreeMap<Name, i64>;

impl Host {
    pub(super) fn new(
        member: &Member,
        queue: &Name,
        offer: Offer,
        is_here: bool,
        rng: &mut Rng,
    ) -> Self {
        Self {
            member: member.advert.member.clone(),
            queue: if is_here { queue.clone() } else { member.queue.clone() },
            is_here,
            weight: offer.weight,
            is_withdrawn: offer.put_inhibited || member.advert.state != MemberState::Active,
            is_unreachable: member.is_unreachable,
            turns: rng.u64(..CYCLE),
        }
    }

    pub fn member(&self) -> &Name {
        &self.member
    }

    pub fn is_available(&self) -> bool {
        !self.is_withdrawn && !self.is_unreachable
    }

    fn next_turn(&self) -> u64 {
        self.turns / u64::from(self.weight)
    }

    fn rank(&self, queues: &QueueSet, growth: Option<&Growth>) -> Rank {
        let planned = growth.and_then(|growth| growth.get(&self.queue)).copied().unwrap_or(0);
        let is_full = |queue: &Queue| {
            queue
                .def
                .max_depth
                .is_some_and(|max| queue.depth().saturating_add_signed(planned) >= max)
        };
        Rank {
            is_withdrawn: self.is_withdrawn,
            is_unreachable: self.is_unreachable,
            is_full: queues.get(&self.queue).is_some_and(is_full),
        }
    }

    /// Returns what `pending`, a target that still needs a host, becomes if this host is chosen.
    fn target(&self, pending: &Target) -> Target {
        let onward =
            (!self.is_here).then(|| Address::new(pending.queue.clone(), self.member.clone()));
        Target {
            queue: self.queue.clone(),
            onward,
            host_choice: HostChoice::Chosen,
            ..pending.clone()
        }
    }
}

/// The indexes of the hosts with the lowest rank.
fn best_ranked(hosts: &[Host], queues: &QueueSet, growth: Option<&Growth>) -> Vec<usize> {
    let ranks: Vec<_> = hosts.iter().map(|host| host.rank(queues, growth)).collect();
    let lowest = ranks.iter().min();
    (0..hosts.len()).filter(|&index| Some(&ranks[index]) == lowest).collect()
}

/// Picks the candidate whose turn is next. A host that is avoided loses its turns, and does not
/// catch up afterwards.
fn take_turn(hosts: &mut [Host], candidates: &[usize]) -> Option<usize> {
    let chosen = candidates.iter().copied().min_by_key(|&index| hosts[index].next_turn())?;
    let now = hosts[chosen].next_turn();
    hosts[chosen].turns += CYCLE;
    for host in hosts {
        while host.next_turn() < now {
            host.turns += CYCLE;
        }
    }
    Some(chosen)
}

/// Picks the candidate for a message group that has no pin.
fn pick_for_group(group: Group, hosts: &[Host], candidates: &[usize]) -> Option<usize> {
    let score = |index: usize| pins::score(group, &hosts[index].member, hosts[index].weight);
    let scored = candidates.iter().map(|&index| (score(index), index));
    scored.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, index)| index)
}

impl Cluster {
    pub fn hosts(&self, queue: &Name) -> &[Host] {
        self.hosts.get(queue).map_or(&[], Vec::as_slice)
    }

    /// Chooses a host for a target that needs one, and returns any other target unchanged. If
    /// `content` is `None`, no host's turn is used up.
    pub fn choose(
        &mut self,
        base: &Base,
        target: &Target,
        content: Option<&Content>,
        growth: Option<&Growth>,
    ) -> Checked<Target> {
        if !target.needs_host() {
            return Ok(target.clone());
        }
        let hosts = self.hosts.get_mut(&target.queue).map_or(&mut [][..], Vec::as_mut_slice);
        // A group is pinned only when its plan is carried out. Until then, the plan's growth is
        // ignored, so that all messages of the group get the same host.
        let growth = growth.filter(|_| !content.is_some_and(Content::has_group));
        let candidates = best_ranked(hosts, &base.queues, growth);
        let group = content.and_then(|content| pins::group_of(&target.queue, content));
        let chosen = if let Some((group, _)) = group {
            let member = self.pins.member_for(group);
            let pinned = hosts.iter().position(|host| Some(&host.member) == member);
            pinned.or_else(|| pick_for_group(group, hosts, &candidates))
        } else if content.is_some() {
            take_turn(hosts, &candidates)
        } else {
            candidates.first().copied()
        };
        match chosen {
            Some(index) => Ok(hosts[index].target(target)),
            None => Err(base.catalog.unknown_queue_refusal(&target.queue)),
        }
    }

    /// Writes into the envelope where the message goes, and pins its group to the chosen member.
    pub fn address_and_pin(
        &mut self,
        base: &mut Base,
        envelope: &mut Envelope,
        target: &Target,
        content: &Content,
    ) {
        let is_chosen = target.host_choice == HostChoice::Chosen;
        envelope.destination.clone_from(&target.onward);
        envelope.is_for_any_member = is_chosen && target.onward.is_some();
        if is_chosen && content.has_group() {
            let Address { queue, manager } = target.destination();
            let member = manager.unwrap_or_else(|| base.catalog.name().clone());
            self.pins.pin(base, &queue, member, content);
        }
    }

    /// Returns each host that a pending target could get, with its share of the messages or the
    /// reason why it gets none.
    pub fn routes(&self, queues: &QueueSet, pending: &Target) -> Vec<Route> {
        let hosts = self.hosts(&pending.queue);
        let candidates = best_ranked(hosts, queues, None);
        let total: f64 = candidates.iter().map(|&index| f64::from(hosts[index].weight)).sum();
        let route = |(index, host): (usize, &Host)| {
            let target = host.target(pending);
            if candidates.contains(&index) {
                Route { target, share: Some(f64::from(host.weight) / total), obstacle: None }
            } else {
                Route { target, share: Some(0.0), obstacle: Some(self.why_avoided(host)) }
            }
        };
        hosts.iter().enumerate().map(route).collect()
    }

    fn why_avoided(&self, host: &Host) -> Refusal {
        let member = &host.member;
        if let Some(state) = self.state_of(member).filter(|state| *state != MemberState::Active) {
            Reason::PutInhibited.because(format!("{member} is {state}"))
        } else if host.is_withdrawn {
            Reason::PutInhibited.because(format!("puts to the queue are inhibited on {member}"))
        } else if host.is_unreachable {
            Reason::ChannelDown.because(format!("{member} is unreachable"))
        } else {
            Reason::QueueFull.because(format!("{} is full", host.queue))
        }
    }
}
