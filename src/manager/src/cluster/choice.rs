//! Which host of a clustered queue a message goes to.

use super::*;
use crate::plan::Plan;
use xmitq_core::config::Spread;
use xmitq_core::message::{Address, Content, Envelope};
use xmitq_core::wire::notice::Offer;

/// A made-up span of time, in which each host has as many evenly spaced turns as its weight.
const CYCLE: u64 = 1 << 16;

pub struct Host {
    pub member: Name,
    /// The queue itself, or the transmission queue that leads to it.
    queue: Name,
    is_here: bool,
    pub weight: u32,
    /// It is not active, or its queue takes no puts.
    is_withdrawn: bool,
    is_unreachable: bool,
    /// Those that it has had, times [`CYCLE`]. It starts at random, or many members that each put a
    /// few messages would all choose the same hosts.
    turns: u64,
}

/// The lowest is chosen: not withdrawn, then reachable, then with room.
type Rank = (bool, bool, bool);

impl Host {
    pub(super) fn new(
        member: &Member,
        (queue, offer): (&Name, Offer),
        is_here: bool,
        rng: &mut Rng,
    ) -> Self {
        Self {
            member: member.advert.member.clone(),
            queue: if is_here { queue } else { &member.queue }.clone(),
            is_here,
            weight: offer.weight,
            is_withdrawn: offer.put_inhibited || member.advert.standing != MemberState::Active,
            is_unreachable: member.is_unreachable,
            turns: rng.u64(..CYCLE),
        }
    }

    fn next_turn(&self) -> u64 {
        self.turns / u64::from(self.weight)
    }

    pub fn is_willing(&self) -> bool {
        !self.is_withdrawn && !self.is_unreachable
    }

    fn rank(&self, queues: &BTreeMap<Name, Queue>, plan: Option<&Plan>) -> Rank {
        let depth = |queue: &Queue| {
            queue.depth().saturating_add_signed(plan.map_or(0, |it| it.growth(&queue.name)))
        };
        let is_full = |queue: &Queue| queue.def.max_depth.is_some_and(|max| depth(queue) >= max);
        (self.is_withdrawn, self.is_unreachable, queues.get(&self.queue).is_some_and(is_full))
    }

    fn target(&self, open: &Target) -> Target {
        let onward = (!self.is_here).then(|| Address::new(open.queue.clone(), self.member.clone()));
        Target { queue: self.queue.clone(), onward, spread: Spread::Chosen, ..open.clone() }
    }
}

/// The indexes of those with the lowest rank.
fn best(hosts: &[Host], queues: &BTreeMap<Name, Queue>, plan: Option<&Plan>) -> Vec<usize> {
    let ranks: Vec<_> = hosts.iter().map(|host| host.rank(queues, plan)).collect();
    let lowest = ranks.iter().min();
    (0..hosts.len()).filter(|&index| Some(&ranks[index]) == lowest).collect()
}

/// One that is avoided loses its turns, and does not catch up afterwards.
fn take_turn(hosts: &mut [Host], among: &[usize]) -> Option<usize> {
    let chosen = among.iter().copied().min_by_key(|&index| hosts[index].next_turn())?;
    let now = hosts[chosen].next_turn();
    hosts[chosen].turns += CYCLE;
    for host in hosts {
        while host.next_turn() < now {
            host.turns += CYCLE;
        }
    }
    Some(chosen)
}

impl Manager {
    /// Any other target stays as it is. With no message, nobody's turn is used up.
    pub(crate) fn choose(
        &mut self,
        target: &Target,
        content: Option<&Content>,
        plan: Option<&Plan>,
    ) -> Checked<Target> {
        if !target.is_open() {
            return Ok(target.clone());
        }
        let Cluster { hosts, pins, .. } = &mut self.cluster;
        let hosts = hosts.get_mut(&target.queue).map_or(&mut [][..], Vec::as_mut_slice);
        // A group has no pin before its plan is carried out, so that must not sway its draw.
        let among =
            best(hosts, &self.queues, plan.filter(|_| !content.is_some_and(Content::has_group)));
        let chosen = match content.map(|content| groups::of(&target.queue, content)) {
            Some(Some((group, _))) => {
                pins.host(group, hosts).or_else(|| groups::draw(group, hosts, &among))
            }
            Some(None) => take_turn(hosts, &among),
            None => among.first().copied(),
        };
        let chosen = chosen.map(|index| hosts[index].target(target));
        chosen.ok_or_else(|| self.no_queue(&target.queue))
    }

    /// Says in the envelope where the message goes, and keeps its group to that member.
    pub(crate) fn address(&mut self, envelope: &mut Envelope, target: &Target, content: &Content) {
        let is_chosen = target.spread == Spread::Chosen;
        envelope.destination.clone_from(&target.onward);
        envelope.is_for_any_member = is_chosen && target.onward.is_some();
        if is_chosen && content.has_group() {
            self.pin(target.destination().on(&self.name), content);
        }
    }

    /// Each host of an open target, with its part of the messages, and why it has none.
    pub(crate) fn shares(&self, open: &Target) -> Vec<(Target, f64, Option<Refusal>)> {
        let hosts = self.cluster.hosts.get(&open.queue).map_or(&[][..], Vec::as_slice);
        let among = best(hosts, &self.queues, None);
        let total: f64 = among.iter().map(|&index| f64::from(hosts[index].weight)).sum();
        let share = |(index, host): (usize, &Host)| match among.contains(&index) {
            true => (host.target(open), f64::from(host.weight) / total, None),
            false => (host.target(open), 0.0, Some(self.why_avoided(host))),
        };
        hosts.iter().enumerate().map(share).collect()
    }

    fn why_avoided(&self, host: &Host) -> Refusal {
        let (member, standing) = (&host.member, self.cluster.standing(&host.member));
        match (standing.filter(|it| *it != MemberState::Active), host.rank(&self.queues, None)) {
            (Some(standing), _) => Reason::PutInhibited.because(format!("{member} is {standing}")),
            (_, (true, ..)) => {
                Reason::PutInhibited.because(format!("puts are inhibited on {member}"))
            }
            (_, (_, true, _)) => Reason::ChannelDown.because(format!("{member} is unreachable")),
            _ => Reason::QueueFull.because(format!("{} is full", host.queue)),
        }
    }
}
