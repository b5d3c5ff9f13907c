//! Joining, this member's own advertisement, and what an operator orders of a member.

use super::*;
use crate::records::cluster as stored;
use xmitq_core::config::QueueDef;
use xmitq_core::message::text::{count, joined, suggestion};
use xmitq_core::wire::notice::Offer;

impl Manager {
    /// Reads what is known of the cluster in `definitions`, and forgets any other. Returns what its
    /// transmission queues would be.
    pub(crate) fn load_cluster(
        &mut self,
        store: &mut dyn Store,
        definitions: &Queues,
    ) -> Result<BTreeMap<Name, QueueDef>> {
        let name = definitions.cluster.as_ref().map(|def| &def.name);
        if self.cluster.members.is_empty() || !self.is_in_cluster_of(definitions) {
            self.cluster = Cluster {
                watchers: std::mem::take(&mut self.cluster.watchers),
                ..Cluster::default()
            };
            for (cluster, advert, has_withdrawn) in stored::load_adverts(store)? {
                match Some(&cluster) == name {
                    true => {
                        let member = self.cluster.keep(advert);
                        (member.has_withdrawn, member.has_missed_news) = (has_withdrawn, true);
                    }
                    false => self.stage.push(stored::forget_member(&advert.member)),
                }
            }
            self.load_pins(store)?;
        }
        let with_def =
            |queue: &Name| Some((queue.clone(), definitions.cluster.as_ref()?.queue.clone()));
        Ok(self.cluster.owners.keys().filter_map(with_def).collect())
    }

    pub(crate) fn is_in_cluster_of(&self, definitions: &Queues) -> bool {
        let [old, new] =
            [&self.definitions, definitions].map(|it| it.cluster.as_ref().map(|def| &def.name));
        old == new
    }

    /// Brings this member's advertisement into step with its definitions and its inhibits.
    pub(crate) fn advertise(&mut self) {
        let Some(def) = self.definitions.cluster.clone() else { return };
        for (name, address) in &def.repositories {
            if !self.cluster.members.contains_key(name) && *name != self.name {
                self.record(Advert::blank(name.clone(), address.clone()));
            }
        }
        let offer = |(name, def): (&Name, &QueueDef)| {
            Some((
                name.clone(),
                Offer { weight: def.weight?, put_inhibited: self.inhibits(name).puts },
            ))
        };
        let (old, queues) =
            (self.own_advert(), self.definitions.by_name.iter().filter_map(offer).collect());
        let repositories = def.repositories.keys().cloned().collect();
        let new = Advert { address: def.address, repositories, queues, ..old.clone() };
        match new == old {
            true => self.reindex(),
            false => self.announce(new),
        }
        for name in def.repositories.keys().filter(|_| old.standing != MemberState::Removed) {
            if *name != self.name {
                self.make_cluster_queue(&name.cluster_queue());
            }
        }
    }

    pub(super) fn own_advert(&self) -> Advert {
        let known = self.cluster.members.get(&self.name).map(|member| member.advert.clone());
        known.unwrap_or_else(|| Advert::blank(self.name.clone(), Vec::new()))
    }

    /// The clock helps a member whose store is new or restored to outrank what it said before.
    fn later_than(&self, number: u64) -> u64 {
        number.saturating_add(1).max(self.stage.wall())
    }

    /// Gives this member's advertisement a new version, and sends it out.
    pub(super) fn announce(&mut self, mut advert: Advert) {
        let is_known_to_be_out =
            [advert.standing, self.own_advert().standing] == [MemberState::Removed; 2];
        advert.version = self.later_than(advert.version);
        if advert.joined == 0 {
            advert.joined = advert.version;
        }
        self.record(advert.clone());
        self.reindex();
        if !is_known_to_be_out {
            self.spread_own(&advert);
        }
    }

    pub(super) fn record(&mut self, advert: Advert) {
        if let Some(def) = &self.definitions.cluster {
            let Member { advert, has_withdrawn, .. } = self.cluster.keep(advert);
            self.stage.push_synced(stored::advert(&def.name, advert, *has_withdrawn));
        }
    }

    pub(crate) fn set_standing(&mut self, member: Option<Name>, standing: MemberState) -> Checked {
        let Some(def) = &self.definitions.cluster else {
            return Err(Reason::BadRequest
                .because(format!("{} is in no cluster; add [cluster] to its file", self.name)));
        };
        let member = member.unwrap_or(self.name.clone());
        if standing == MemberState::Removed && def.repositories.contains_key(&member) {
            return Err(Reason::InUse.because(format!(
                "{member} is a repository; first take it out of `repositories` on every member, and reload"
            )));
        }
        match (member == self.name, standing) {
            (true, _) => self.set_own_standing(standing),
            (false, MemberState::Removed) if def.repositories.contains_key(&self.name) => {
                self.remove_member(&member)
            }
            (false, _) => Err(Reason::NotAuthorized.because(format!(
                "{} is no repository, and speaks only for itself; run this on {member}, or on {}",
                self.name,
                joined(def.repositories.keys(), " or ")
            ))),
        }
    }

    fn set_own_standing(&mut self, standing: MemberState) -> Checked {
        let mut advert = self.own_advert();
        let held = |name| self.queues.get(name).filter(|queue| queue.depth() > 0);
        match (advert.standing, standing) {
            (old, new) if old == new => return Ok(()),
            (MemberState::Removed, MemberState::Active) => {
                advert.joined = self.later_than(advert.joined)
            }
            (MemberState::Removed, _) => {
                let detail = format!(
                    "{} has been removed; `xmitq cluster resume` makes it join again",
                    self.name
                );
                return Err(Reason::BadRequest.because(detail));
            }
            (_, MemberState::Removed) if let Some(queue) = advert.queues.keys().find_map(held) => {
                return Err(Reason::InUse.because(format!(
                    "{} holds {}; run `xmitq cluster drain` first, or get them",
                    queue.name,
                    count(queue.depth(), "message")
                )));
            }
            _ => {}
        }
        self.announce(Advert { standing, ..advert });
        self.advertise();
        Ok(())
    }

    fn remove_member(&mut self, name: &Name) -> Checked {
        let Some(member) = self.cluster.members.get(name).filter(|it| it.advert.joined > 0) else {
            let hint =
                suggestion(name.as_str(), self.cluster.directory.members.iter().map(Name::as_str));
            return Err(Reason::UnknownManager
                .because(format!("{} knows no member {name}{hint}", self.name)));
        };
        let advert = Advert {
            standing: MemberState::Removed,
            queues: BTreeMap::new(),
            ..member.advert.clone()
        };
        self.record(advert.clone());
        self.reindex();
        self.pass_on(std::slice::from_ref(&advert), name);
        if advert.repositories.contains(&self.name) {
            self.notify(name, false, &[advert]);
        }
        Ok(())
    }
}
