//! Joining a cluster, this member's own advertisement, and an operator's changes to members.

use super::{Cluster, cluster_def};
use crate::base::Base;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::records::cluster::{self as records, Pin};
use std::collections::BTreeMap;
use xmitq_core::config::{QueueDef, Queues};
use xmitq_core::message::text::{count, joined, suggestion};
use xmitq_core::message::{Name, Reason};
use xmitq_core::routing::Directory;
use xmitq_core::wire::notice::{Advert, MemberState, Offer};
use xmitq_store::{Result, Store};

/// Returns a number above `number` and no lower than the time `now`. Using the time lets a member
/// whose store is new or restored outrank its earlier advertisements.
fn later_than(number: u64, now: u64) -> u64 {
    number.saturating_add(1).max(now)
}

fn cluster_name(definitions: &Queues) -> Option<&Name> {
    definitions.cluster.as_ref().map(|def| &def.name)
}

impl Cluster {
    /// Whether both definitions name the same cluster, or neither names any.
    pub fn is_same_cluster(old: &Queues, new: &Queues) -> bool {
        cluster_name(old) == cluster_name(new)
    }

    /// Loads the cluster of `definitions`, which are about to come into force. Returns the
    /// transmission queues that its members may have.
    pub fn define(
        &mut self,
        store: &mut dyn Store,
        base: &mut Base,
        definitions: &Queues,
    ) -> Result<BTreeMap<Name, QueueDef>> {
        if self.members.is_empty()
            || !Self::is_same_cluster(base.catalog.definitions(), definitions)
        {
            self.load(store, base, cluster_name(definitions))?;
        }
        let Some(def) = &definitions.cluster else { return Ok(BTreeMap::new()) };
        Ok(self.members_by_queue.keys().map(|queue| (queue.clone(), def.queue.clone())).collect())
    }

    /// Reads what is stored about the named cluster, and forgets any other cluster.
    fn load(&mut self, store: &mut dyn Store, base: &mut Base, name: Option<&Name>) -> Result<()> {
        let contact_watchers = std::mem::take(&mut self.contact_watchers);
        *self = Self { contact_watchers, have_hosts_changed: true, ..Self::default() };
        base.catalog.set_directory(Directory::default());
        for stored in records::load_members(store)? {
            if Some(&stored.cluster) == name {
                let member = self.update_member(stored.advert);
                member.has_withdrawn_queue = stored.has_withdrawn_queue;
                member.has_missed_news = true;
            } else {
                base.stage.push(records::forget_member(&stored.advert.member));
            }
        }
        for (group, pin) in Pin::load_all(store)? {
            if self.members.contains_key(&pin.member) {
                self.pins.insert(group, pin);
            } else {
                base.stage.push(Pin::forget(group));
            }
        }
        Ok(())
    }

    /// Brings this member's advertisement into step with its definitions and its inhibits.
    pub fn advertise(&mut self, base: &mut Base) {
        let Some(def) = base.catalog.definitions().cluster.clone() else { return };
        let own = base.catalog.name().clone();
        for (name, address) in &def.repositories {
            if !self.members.contains_key(name) && *name != own {
                self.save_advert(base, Advert::blank(name.clone(), address.clone()));
            }
        }
        let old = self.own_advert(&base.catalog);
        let new = Advert {
            address: def.address,
            repositories: def.repositories.keys().cloned().collect(),
            queues: offers(&base.catalog),
            ..old.clone()
        };
        if new == old {
            self.reindex(base);
        } else {
            self.announce(base, new);
        }
        if old.state != MemberState::Removed {
            for name in def.repositories.keys().filter(|name| **name != own) {
                self.ensure_queue(base, &name.cluster_queue());
            }
        }
    }

    pub(super) fn own_advert(&self, catalog: &Catalog) -> Advert {
        match self.members.get(catalog.name()) {
            Some(member) => member.advert.clone(),
            None => Advert::blank(catalog.name().clone(), Vec::new()),
        }
    }

    /// Gives this member's advertisement a new version, and sends it out.
    pub(super) fn announce(&mut self, base: &mut Base, mut advert: Advert) {
        let stays_removed = advert.state == MemberState::Removed && self.has_left(&base.catalog);
        advert.version = later_than(advert.version, base.stage.wall());
        if advert.joined == 0 {
            advert.joined = advert.version;
        }
        self.save_advert(base, advert.clone());
        self.reindex(base);
        if !stays_removed {
            self.send_own_advert(base, &advert);
        }
    }

    pub(super) fn save_advert(&mut self, base: &mut Base, advert: Advert) {
        let cluster = &cluster_def(&base.catalog).name;
        let member = self.update_member(advert);
        base.stage.push_synced(records::save_member(
            cluster,
            &member.advert,
            member.has_withdrawn_queue,
        ));
    }

    /// Sets the state of the named member, or else of this agent.
    pub fn set_member_state(
        &mut self,
        base: &mut Base,
        member: Option<Name>,
        state: MemberState,
    ) -> Checked {
        let own = base.catalog.name();
        let Some(def) = &base.catalog.definitions().cluster else {
            return Err(Reason::BadRequest.because(format!(
                "{own} is not in a cluster; add [cluster] to its configuration"
            )));
        };
        let member = member.unwrap_or_else(|| own.clone());
        let is_removal = state == MemberState::Removed;
        if is_removal && def.repositories.contains_key(&member) {
            Err(Reason::InUse.because(format!(
                "cannot remove {member} from the cluster, because it is a repository; first remove \
                 it from `repositories` on every member, and run `xmitq reload` on each"
            )))
        } else if member == *own {
            self.set_own_state(base, state)
        } else if is_removal && def.repositories.contains_key(own) {
            self.remove_member(base, &member)
        } else {
            Err(Reason::NotAuthorized.because(format!(
                "{own} is not a repository, so it cannot change the state of another member; run \
                 this command on {member}, or on a repository ({})",
                joined(def.repositories.keys(), " or ")
            )))
        }
    }

    fn set_own_state(&mut self, base: &mut Base, state: MemberState) -> Checked {
        let mut advert = self.own_advert(&base.catalog);
        if advert.state == state {
            return Ok(());
        }
        if advert.state == MemberState::Removed {
            if state != MemberState::Active {
                return Err(Reason::BadRequest.because(format!(
                    "{} has been removed from the cluster; run `xmitq cluster resume` to join \
                     again",
                    base.catalog.name()
                )));
            }
            advert.joined = later_than(advert.joined, base.stage.wall());
        } else if state == MemberState::Removed
            && let Some(queue) = advert.queues.keys().find(|queue| base.queues.depth(queue) > 0)
        {
            return Err(Reason::InUse.because(format!(
                "this agent cannot leave the cluster while the clustered queue {queue} contains \
                 {}; first run `xmitq cluster drain`, or empty the queue with `xmitq get`",
                count(base.queues.depth(queue), "message")
            )));
        }
        self.announce(base, Advert { state, ..advert });
        self.advertise(base);
        Ok(())
    }

    fn remove_member(&mut self, base: &mut Base, name: &Name) -> Checked {
        let Some(member) = self.members.get(name).filter(|member| member.advert.joined > 0) else {
            let known = base.catalog.directory().members.iter().map(Name::as_str);
            let hint = suggestion(name.as_str(), known);
            return Err(Reason::UnknownManager.because(format!(
                "{} does not know a cluster member named {name}{hint}",
                base.catalog.name()
            )));
        };
        let advert = Advert {
            state: MemberState::Removed,
            queues: BTreeMap::new(),
            ..member.advert.clone()
        };
        self.save_advert(base, advert.clone());
        self.reindex(base);
        self.forward_news(base, std::slice::from_ref(&advert), name);
        if advert.repositories.contains(base.catalog.name()) {
            self.send_notice(base, name, false, &[advert]);
        }
        Ok(())
    }
}

/// The queues that this agent offers to the cluster.
fn offers(catalog: &Catalog) -> BTreeMap<Name, Offer> {
    let mut offers = BTreeMap::new();
    for (name, def) in &catalog.definitions().by_name {
        if let Some(weight) = def.weight {
            offers
                .insert(name.clone(), Offer { weight, put_inhibited: catalog.inhibits(name).puts });
        }
    }
    offers
}
