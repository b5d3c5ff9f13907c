//! The agent as a member of a cluster. `docs/clusters.md` is the manual.
//!
//! Each member knows all the others, by [`notices`] that the repositories pass on. A put to a
//! clustered queue is given a host ([`choice`], [`groups`]), and waits on a transmission queue that
//! is made for that member. [`reroute`] takes it back if the member fails or withdraws.

mod choice;
mod groups;
mod membership;
mod notices;
mod reroute;
mod status;

use super::*;
use fastrand::Rng;
use xmitq_core::config::{ClusterDef, Contact, Directory};
use xmitq_core::wire::notice::{Advert, MemberState};

#[derive(Default)]
pub struct Cluster {
    /// This agent too, and those that have been removed.
    members: BTreeMap<Name, Member>,
    /// Whose each transmission queue is.
    owners: BTreeMap<Name, Name>,
    pub directory: Directory,
    /// By queue.
    hosts: BTreeMap<Name, Vec<choice::Host>>,
    pins: groups::Pins,
    /// By queue. They begin again whenever the choice of hosts changes.
    scans: BTreeMap<Name, reroute::Scan>,
    /// Sessions that wait for the contacts to differ from these.
    watchers: Vec<(SessionId, Vec<Contact>, Reply<Vec<Contact>>)>,
    /// The members are looked over no sooner than this, and then only if that `is_due`.
    next_round: Option<Instant>,
    is_due: bool,
}

struct Member {
    advert: Advert,
    queue: Name,
    /// It has been removed, or the configuration no longer takes it.
    is_out: bool,
    /// Since when messages have waited for it, with none confirmed.
    waiting_since: Option<Instant>,
    is_unreachable: bool,
    /// It has taken a queue out of the cluster since messages were chosen for it.
    has_withdrawn: bool,
    /// At a repository: it is to be told all, once it answers.
    has_missed_news: bool,
}

impl Member {
    fn new(advert: Advert) -> Self {
        let (queue, (is_out, waiting_since, is_unreachable)) =
            (advert.member.cluster_queue(), Default::default());
        Self {
            advert,
            queue,
            is_out,
            waiting_since,
            is_unreachable,
            has_withdrawn: false,
            has_missed_news: false,
        }
    }
}

impl Cluster {
    pub fn deadline(&self) -> Option<Instant> {
        self.next_round.filter(|_| self.is_due)
    }

    /// Its channel is to go on calling, even with nothing to send, since nothing else would show
    /// that the member is back.
    pub fn is_unreachable(&self, queue: &Name) -> bool {
        let member = self.owners.get(queue).and_then(|name| self.members.get(name));
        member.is_some_and(|member| member.is_unreachable)
    }

    pub fn forget_session(&mut self, session: SessionId) {
        self.watchers.retain(|(owner, ..)| *owner != session);
    }

    fn keep(&mut self, advert: Advert) -> &mut Member {
        let member = self
            .members
            .entry(advert.member.clone())
            .or_insert_with(|| Member::new(advert.clone()));
        self.owners.insert(member.queue.clone(), advert.member.clone());
        member.has_withdrawn |=
            member.advert.queues.keys().any(|it| !advert.queues.contains_key(it));
        member.advert = advert;
        member
    }

    /// Call it after any change to a member.
    fn index(&mut self, def: &ClusterDef, own: &Name, rng: &mut Rng) {
        (self.directory, self.hosts, self.scans, self.next_round) = Default::default();
        for (name, member) in &mut self.members {
            let Advert { standing, joined, queues, .. } = &member.advert;
            let is_unheard_of = *joined == 0 && !def.repositories.contains_key(name);
            member.is_out = name != own
                && (*standing == MemberState::Removed || is_unheard_of || !def.takes(name));
            if member.is_out {
                continue;
            }
            self.directory.members.insert(name.clone());
            for (queue, offer) in queues {
                self.directory.queues.insert(queue.clone());
                let host = choice::Host::new(member, (queue, *offer), name == own, rng);
                self.hosts.entry(queue.clone()).or_default().push(host);
            }
        }
    }

    /// Whether messages that were chosen for this member may now be better off elsewhere.
    fn is_shunned(&self, Member { advert, is_out, has_withdrawn, .. }: &Member) -> bool {
        let has_better = |hosts: &Vec<choice::Host>| {
            let mut willing = hosts.iter().filter(|host| host.is_willing()).peekable();
            willing.peek().is_some() && willing.all(|host| host.member != advert.member)
        };
        *is_out
            || *has_withdrawn
            || advert.queues.keys().filter_map(|it| self.hosts.get(it)).any(has_better)
    }

    fn standing(&self, member: &Name) -> Option<MemberState> {
        Some(self.members.get(member)?.advert.standing)
    }
}

/// The transmission queues whose channels are ready to send.
fn connected_queues(outbound: &BTreeMap<SessionId, outbound::Outbound>) -> BTreeSet<&Name> {
    outbound.values().filter(|it| it.resynchronised).map(|it| &it.queue).collect()
}

impl Manager {
    fn has_left(&self) -> bool {
        self.cluster.standing(&self.name) == Some(MemberState::Removed)
    }

    fn reindex(&mut self) {
        if let Some(def) = &self.definitions.cluster {
            let seed = u128::from_be_bytes((self.random)()) as u64;
            self.cluster.index(def, &self.name, &mut Rng::with_seed(seed));
        }
    }

    /// Makes the transmission queue of this name, if it is a member's and has not been made.
    pub(super) fn make_cluster_queue(&mut self, name: &Name) {
        let (Some(def), Some(_)) = (&self.definitions.cluster, self.cluster.owners.get(name))
        else {
            return;
        };
        if !self.queues.contains_key(name) {
            let queue = Queue::new(
                xmitq_core::message::QueueId((self.random)()),
                name.clone(),
                def.queue.clone(),
            );
            self.stage.push(records::StoredQueue::of(&queue).save());
            self.queues.insert(name.clone(), queue);
            self.cluster.next_round = None;
        }
    }

    /// The member that this transmission queue is for has confirmed a message.
    pub(super) fn heard_from_member(&mut self, queue: &Name) {
        let name = self.cluster.owners.get(queue);
        let Some(member) = name.and_then(|name| self.cluster.members.get_mut(name)) else { return };
        member.waiting_since = None;
        if std::mem::take(&mut member.is_unreachable) {
            tracing::info!("cluster: {} answers again", member.advert.member);
            self.reindex();
        }
    }

    pub(super) fn watch_contacts(
        &mut self,
        session: SessionId,
        known: Vec<Contact>,
        reply: Reply<Vec<Contact>>,
    ) {
        self.cluster.watchers.push((session, known, reply));
        self.cluster.next_round = None;
    }
}
