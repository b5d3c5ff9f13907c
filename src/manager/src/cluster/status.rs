//! The cluster's part of the status.

use super::*;
use xmitq_core::message::text::{count, joined};
use xmitq_core::wire::status::{ClusterStatus, MemberStatus, OfferStatus};

impl Manager {
    pub(crate) fn cluster_status(&self) -> Option<ClusterStatus> {
        let def = self.definitions.cluster.as_ref()?;
        let is_shown = |member: &&Member| {
            let name = &member.advert.member;
            self.cluster.directory.members.contains(name) || self.queues.contains_key(&member.queue)
        };
        let members = self.cluster.members.values().filter(is_shown);
        let members = members.map(|member| self.member_row(def, member)).collect();
        Some(ClusterStatus { name: def.name.to_string(), members })
    }

    fn member_row(&self, def: &ClusterDef, member: &Member) -> MemberStatus {
        let (advert, queue) = (&member.advert, self.queues.get(&member.queue));
        let repository = def.repositories.get(&advert.member);
        let offers = advert.queues.iter().map(|(name, offer)| OfferStatus {
            name: name.to_string(),
            weight: offer.weight,
            put_inhibited: offer.put_inhibited,
        });
        MemberStatus {
            name: advert.member.to_string(),
            address: repository
                .unwrap_or(&advert.address)
                .iter()
                .map(ToString::to_string)
                .collect(),
            repository: repository.is_some(),
            state: if member.is_out { MemberState::Removed } else { advert.standing },
            unreachable: member.is_unreachable,
            transmission_queue: queue.map(|queue| queue.name.to_string()),
            waiting: queue.map_or(0, Queue::depth),
            queues: offers.collect(),
        }
    }

    pub(crate) fn cluster_warnings(&self) -> impl Iterator<Item = String> {
        let unreachable = self.cluster.members.iter().filter(|(_, member)| member.is_unreachable);
        let stuck = unreachable.filter_map(|(name, member)| {
            let depth = self.queues.get(&member.queue).map(Queue::depth).filter(|&it| it > 0)?;
            Some(format!(
                "{name} is unreachable, and {} holds {} for it",
                member.queue,
                count(depth, "message")
            ))
        });
        self.membership_warning().into_iter().chain(stuck)
    }

    fn membership_warning(&self) -> Option<String> {
        let (def, own) = (self.definitions.cluster.as_ref()?, &self.name);
        if self.has_left() {
            return Some(format!(
                "{own} has been removed from {}; take [cluster] out of its file, or join again with `xmitq cluster resume`",
                def.name
            ));
        }
        let is_unheard =
            |name: &&Name| self.cluster.members.get(*name).is_some_and(|it| it.advert.joined == 0);
        let unheard: Vec<_> = def.repositories.keys().filter(is_unheard).collect();
        (!unheard.is_empty()).then(|| {
            format!(
                "nothing has been heard from the repository {}; it must name itself in `repositories`, and reach {own} at {}",
                joined(unheard, " or "),
                joined(&def.address, " or ")
            )
        })
    }
}
