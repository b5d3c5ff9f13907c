//! The cluster's part of the status.

use super::{Cluster, Member, cluster_def};
use crate::base::Base;
use crate::catalog::Catalog;
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, joined};
use xmitq_core::wire::notice::MemberState;
use xmitq_core::wire::status::{ClusterStatus, MemberStatus, OfferStatus};

impl Cluster {
    pub fn status(&self, base: &Base) -> Option<ClusterStatus> {
        let def = base.catalog.definitions().cluster.as_ref()?;
        let is_listed = |member: &&Member| {
            base.catalog.directory().members.contains(&member.advert.member)
                || base.queues.contains(&member.queue)
        };
        let members = self.members.values().filter(is_listed).map(|member| member.status(base));
        Some(ClusterStatus { name: def.name.to_string(), members: members.collect() })
    }

    pub fn warnings(&self, base: &Base) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.membership_warning(&base.catalog));
        for (name, member) in &self.members {
            let depth = base.queues.depth(&member.queue);
            if member.is_unreachable && depth > 0 {
                warnings.push(format!(
                    "cluster member {name} is unreachable, and queue {} has {} waiting for it",
                    member.queue,
                    count(depth, "message")
                ));
            }
        }
        warnings
    }

    fn membership_warning(&self, catalog: &Catalog) -> Option<String> {
        let def = catalog.definitions().cluster.as_ref()?;
        let own = catalog.name();
        if self.has_left(catalog) {
            return Some(format!(
                "{own} has been removed from cluster {}; remove [cluster] from its configuration, \
                 or join again with `xmitq cluster resume`",
                def.name
            ));
        }
        let is_silent =
            |name: &&Name| self.members.get(*name).is_some_and(|member| member.advert.joined == 0);
        let silent: Vec<_> = def.repositories.keys().filter(is_silent).collect();
        if silent.is_empty() {
            return None;
        }
        Some(format!(
            "no cluster update has been received from repository {}; check that the repository \
             lists itself in `repositories`, and that it can connect to {own} at {}",
            joined(silent, " or "),
            joined(&def.address, " or ")
        ))
    }
}

impl Member {
    fn status(&self, base: &Base) -> MemberStatus {
        let offers = self.advert.queues.iter().map(|(name, offer)| OfferStatus {
            name: name.to_string(),
            weight: offer.weight,
            put_inhibited: offer.put_inhibited,
        });
        MemberStatus {
            name: self.advert.member.to_string(),
            address: self.contact(&base.catalog).address.iter().map(ToString::to_string).collect(),
            repository: cluster_def(&base.catalog).repositories.contains_key(&self.advert.member),
            state: if self.is_excluded { MemberState::Removed } else { self.advert.state },
            unreachable: self.is_unreachable,
            transmission_queue: base.queues.contains(&self.queue).then(|| self.queue.to_string()),
            waiting: base.queues.depth(&self.queue),
            queues: offers.collect(),
        }
    }
}
