//! The agent as a member of a cluster. `docs/reference/clusters.md` is the manual.
//!
//! Each member knows all the others, by [`notices`] that the repositories pass on. A put to a
//! clustered queue is given a host ([`choice`], [`pins`]), and waits on a transmission queue that
//! is made for that member. [`rounds`] notice if the member fails, and the `reroute` module then
//! takes its messages back.

mod choice;
mod membership;
mod notices;
mod pins;
mod rounds;
mod status;

pub use choice::Host;
pub use rounds::NextRound;

use crate::base::Base;
use crate::catalog::Catalog;
use crate::queue::Queue;
use crate::request::{Reply, SessionId};
use fastrand::Rng;
use pins::Pins;
use std::collections::BTreeMap;
use std::time::Instant;
use xmitq_core::config::{ClusterDef, Contact};
use xmitq_core::message::{Name, QueueId};
use xmitq_core::routing::Directory;
use xmitq_core::wire::notice::{Advert, MemberState};

/// An agent that is in no cluster has no members here.
#[derive(Default)]
pub struct Cluster {
    /// This includes this agent, and the members that have been removed.
    members: BTreeMap<Name, Member>,
    /// The member that each cluster transmission queue leads to.
    members_by_queue: BTreeMap<Name, Name>,
    /// The hosts of each clustered queue.
    hosts: BTreeMap<Name, Vec<Host>>,
    /// `hosts` has been rebuilt since [`Cluster::take_hosts_changed`] was last called.
    have_hosts_changed: bool,
    pins: Pins,
    contact_watchers: Vec<ContactWatcher>,
    /// The next round comes no sooner than this.
    next_round: Option<Instant>,
    /// The driver must run a turn at `next_round`, even if no request has come by then.
    is_round_needed: bool,
}

struct Member {
    advert: Advert,
    /// The transmission queue for this member. It is made when it is first needed.
    queue: Name,
    /// The member has been removed, or the configuration no longer admits it.
    is_excluded: bool,
    /// Messages have waited for the member since this time, and none has been confirmed.
    waiting_since: Option<Instant>,
    is_unreachable: bool,
    /// The member has taken a queue out of the cluster since messages were chosen for it.
    has_withdrawn_queue: bool,
    /// If this agent is a repository, it must send the member all advertisements once the member is
    /// reachable.
    has_missed_news: bool,
}

/// A session that waits for the contacts to differ from those that it knows.
struct ContactWatcher {
    session: SessionId,
    known: Vec<Contact>,
    reply: Reply<Vec<Contact>>,
}

impl Member {
    fn new(advert: Advert) -> Self {
        Self {
            queue: advert.member.cluster_queue(),
            advert,
            is_excluded: false,
            waiting_since: None,
            is_unreachable: false,
            has_withdrawn_queue: false,
            has_missed_news: false,
        }
    }

    /// A repository is reached at its configured address, whatever it advertises.
    fn contact(&self, catalog: &Catalog) -> Contact {
        let configured = cluster_def(catalog).repositories.get(&self.advert.member);
        Contact {
            member: self.advert.member.clone(),
            address: configured.unwrap_or(&self.advert.address).clone(),
        }
    }
}

/// Returns `[cluster]`, for code that runs only in a cluster.
#[track_caller]
fn cluster_def(catalog: &Catalog) -> &ClusterDef {
    catalog.definitions().cluster.as_ref().expect("only an agent in a cluster has members")
}

impl Cluster {
    pub fn is_member_queue(&self, queue: &Name) -> bool {
        self.members_by_queue.contains_key(queue)
    }

    /// Whether this is the queue of an unreachable member. Its channel must go on connecting, even
    /// with nothing to send, since nothing else would show that the member is back.
    pub fn is_unreachable(&self, queue: &Name) -> bool {
        self.member_for(queue).is_some_and(|member| member.is_unreachable)
    }

    /// Whether this is the queue of a member that has been removed, and is also unreachable.
    pub fn is_abandoned(&self, queue: &Name) -> bool {
        self.member_for(queue).is_some_and(|member| member.is_excluded && member.is_unreachable)
    }

    pub fn take_hosts_changed(&mut self) -> bool {
        std::mem::take(&mut self.have_hosts_changed)
    }

    /// Makes the transmission queue of this name, if it is a member's and has not been made.
    pub fn ensure_queue(&mut self, base: &mut Base, name: &Name) {
        if self.is_member_queue(name) && !base.queues.contains(name) {
            let def = cluster_def(&base.catalog).queue.clone();
            let queue = Queue::new(QueueId(base.ids.random()), name.clone(), def);
            base.queues.insert(&mut base.stage, queue);
            self.next_round = None;
        }
    }

    /// Notes that a message from this transmission queue has been confirmed.
    pub fn note_confirmation(&mut self, base: &mut Base, queue: &Name) {
        let name = self.members_by_queue.get(queue);
        let Some(member) = name.and_then(|name| self.members.get_mut(name)) else { return };
        member.waiting_since = None;
        if std::mem::take(&mut member.is_unreachable) {
            tracing::info!("cluster: member {} is reachable again", member.advert.member);
            self.reindex(base);
        }
    }

    pub fn watch_contacts(
        &mut self,
        session: SessionId,
        known: Vec<Contact>,
        reply: Reply<Vec<Contact>>,
    ) {
        self.contact_watchers.push(ContactWatcher { session, known, reply });
        self.next_round = None;
    }

    pub fn close_session(&mut self, session: SessionId) {
        self.contact_watchers.retain(|watcher| watcher.session != session);
    }

    fn member_for(&self, queue: &Name) -> Option<&Member> {
        self.members.get(self.members_by_queue.get(queue)?)
    }

    fn state_of(&self, member: &Name) -> Option<MemberState> {
        Some(self.members.get(member)?.advert.state)
    }

    /// Whether this agent has been removed from the cluster.
    fn has_left(&self, catalog: &Catalog) -> bool {
        self.state_of(catalog.name()) == Some(MemberState::Removed)
    }

    /// Adds the member or updates its advertisement, in memory only.
    fn update_member(&mut self, advert: Advert) -> &mut Member {
        let member = self
            .members
            .entry(advert.member.clone())
            .or_insert_with(|| Member::new(advert.clone()));
        self.members_by_queue.insert(member.queue.clone(), advert.member.clone());
        member.has_withdrawn_queue |=
            member.advert.queues.keys().any(|queue| !advert.queues.contains_key(queue));
        member.advert = advert;
        member
    }

    /// Rebuilds the directory and the hosts. Call this after any change to a member.
    fn reindex(&mut self, base: &mut Base) {
        let mut rng = Rng::with_seed(u128::from_be_bytes(base.ids.random()) as u64);
        let def = cluster_def(&base.catalog);
        let mut directory = Directory::default();
        self.hosts.clear();
        self.have_hosts_changed = true;
        self.next_round = None;
        for (name, member) in &mut self.members {
            let is_here = name == base.catalog.name();
            let is_removed = member.advert.state == MemberState::Removed;
            let is_unknown = member.advert.joined == 0 && !def.repositories.contains_key(name);
            member.is_excluded = !is_here && (is_removed || is_unknown || !def.admits(name));
            if member.is_excluded {
                continue;
            }
            directory.members.insert(name.clone());
            for (queue, offer) in &member.advert.queues {
                directory.queues.insert(queue.clone());
                let host = Host::new(member, queue, *offer, is_here, &mut rng);
                self.hosts.entry(queue.clone()).or_default().push(host);
            }
        }
        base.catalog.set_directory(directory);
    }
}
