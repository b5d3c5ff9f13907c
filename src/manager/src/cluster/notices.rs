//! Sending and hearing advertisements.
//!
//! A member tells its repositories of itself at each change and each connection. They answer with
//! all that they know, and pass the news on to every member that names them.

use super::*;
use crate::records::cluster as stored;
use xmitq_core::message::{Address, Content, Context, Envelope, Headers, Id, Priority};
use xmitq_core::wire::notice::Notice;

/// With those that have been removed. Every member keeps them all in memory.
const MAX_MEMBERS: usize = 2000;

impl Manager {
    fn is_repository(&self, name: &Name) -> bool {
        self.definitions.cluster.as_ref().is_some_and(|def| def.repositories.contains_key(name))
    }

    /// Whatever the limits of its queue, and ahead of what else waits there.
    pub(super) fn notify(&mut self, member: &Name, asks: bool, adverts: &[Advert]) {
        let Some(def) = &self.definitions.cluster else { return };
        let onward = Some(Address::new(Name::notices(), member.clone()));
        let target = [Target { onward, ..Target::local(member.cluster_queue()) }];
        for body in Notice::bodies(&def.name, asks, adverts) {
            let headers = Headers {
                id: Some(Id::Uuid(uuid::Builder::from_random_bytes((self.random)()).into_uuid())),
                priority: Priority::all().next_back().unwrap_or_default(),
                persistent: true,
                message_type: Some("xmitq.cluster".into()),
                context: Context {
                    application_type: Some("manager".into()),
                    application: Some(self.name.to_string()),
                    put_time: Some(self.stage.wall()),
                    ..Context::default()
                },
                ..Headers::default()
            };
            // It is far from any limit of a message.
            if let Ok(content) = Content::new(&headers, &body) {
                self.enter(&target, &Envelope::default(), &content);
            }
        }
    }

    pub(super) fn spread_own(&mut self, advert: &Advert) {
        let (own, adverts) = (&advert.member, std::slice::from_ref(advert));
        for repository in advert.repositories.iter().filter(|name| *name != own) {
            self.notify(repository, advert.standing != MemberState::Removed, adverts);
        }
        self.pass_on(adverts, own);
    }

    /// A repository may have lost its store since the last connection.
    pub(crate) fn greet_member(&mut self, queue: &Name) {
        if let Some(member) = self.cluster.owners.get(queue).cloned() {
            self.ask_repository(&member);
        }
    }

    /// After a change to `[cluster]`, which may take members that it has ignored.
    pub(crate) fn ask_repositories(&mut self) {
        self.own_advert().repositories.iter().for_each(|name| self.ask_repository(name));
    }

    fn ask_repository(&mut self, name: &Name) {
        if self.is_repository(name) && *name != self.name && !self.has_left() {
            self.notify(name, true, &[self.own_advert()]);
        }
    }

    /// News does not pile up for a member that is unreachable. What waits for it already has its
    /// channel call, after a restart too.
    fn tell(&mut self, name: &Name, news: &[Advert]) {
        let Some(member) = self.cluster.members.get_mut(name) else { return };
        if member.is_unreachable && self.queues.get(&member.queue).is_some_and(|it| it.depth() > 0)
        {
            member.has_missed_news = true;
        } else {
            self.notify(name, false, news);
        }
    }

    fn tell_all(&mut self, name: &Name) {
        let Some(member) = self.cluster.members.get_mut(name) else { return };
        member.has_missed_news = false;
        let all = self.cluster.members.values().filter(|it| it.advert.joined > 0);
        let all = all.filter(|it| !it.is_out || it.advert.standing == MemberState::Removed);
        self.tell(name, &all.map(|it| it.advert.clone()).collect::<Vec<_>>());
    }

    /// It waits for no confirmation, since what was waiting for a member may have left another way.
    pub(super) fn tell_those_that_are_back(&mut self) {
        if !self.is_repository(&self.name) {
            return;
        }
        let connected = connected_queues(&self.outbound);
        let is_back = |member: &&Member| {
            member.has_missed_news
                && !member.is_unreachable
                && connected.contains(&member.queue)
                && member.advert.repositories.contains(&self.name)
        };
        let back = self.cluster.members.values().filter(is_back);
        for name in back.map(|it| it.advert.member.clone()).collect::<Vec<_>>() {
            self.tell_all(&name);
        }
    }

    /// If this is a repository, to all but the member that it has the news from.
    pub(super) fn pass_on(&mut self, news: &[Advert], from: &Name) {
        if !self.is_repository(&self.name) {
            return;
        }
        let listens = |(name, member): &(&Name, &Member)| {
            !member.is_out
                && member.advert.repositories.contains(&self.name)
                && ![from, &self.name].contains(name)
        };
        let listeners: Vec<_> =
            self.cluster.members.iter().filter(listens).map(|(name, _)| name.clone()).collect();
        for listener in listeners {
            let of_others: Vec<_> =
                news.iter().filter(|it| it.member != listener).cloned().collect();
            self.tell(&listener, &of_others);
        }
    }

    /// Takes all of the notice or none, in the commit that settles its message.
    pub(crate) fn hear_notice(&mut self, source: &IncomingChannel, content: &Content) -> Checked {
        let (from, notice) = (&source.def.partner, self.check_notice(source, content)?);
        let mut news = Vec::new();
        for advert in notice.adverts {
            let known = self.cluster.members.get(&advert.member).map(|it| it.advert.rank());
            if known.is_some_and(|rank| rank >= advert.rank()) {
                continue;
            }
            if advert.member == self.name {
                self.hear_of_self(advert);
            } else if known.is_some() || self.make_room_for(&advert.member) {
                tracing::info!("cluster: {} is {}", advert.member, advert.standing);
                self.record(news.push_mut(advert).clone());
            }
        }
        if !news.is_empty() {
            self.reindex();
            self.pass_on(&news, from);
        }
        if notice.asks {
            self.tell_all(from);
        }
        Ok(())
    }

    fn check_notice(&self, source: &IncomingChannel, content: &Content) -> Checked<Notice> {
        let (from, own) = (&source.def.partner, &self.name);
        let refuse = |detail: String| Err(Reason::NotAuthorized.because(detail));
        let Some(def) =
            self.definitions.cluster.as_ref().filter(|_| source.def.is_clustered && from != own)
        else {
            return refuse(format!(
                "{own} takes a cluster's notices only on the channel of its [cluster]"
            ));
        };
        let unreadable =
            |why| Reason::BadRequest.because(format!("a notice from {from} cannot be read: {why}"));
        let notice = Notice::decode(content.body()).map_err(unreadable)?;
        match notice.adverts.iter().find(|advert| advert.member != *from) {
            _ if notice.cluster != def.name => {
                refuse(format!("{from} speaks of {}, and {own} is in {}", notice.cluster, def.name))
            }
            Some(Advert { member, .. }) if !self.is_repository(from) => refuse(format!(
                "{from} may not speak for {member}, since it is not among the `repositories` of {own}"
            )),
            _ if notice.asks && !self.is_repository(own) => refuse(format!(
                "{from} takes {own} for a repository, and the `repositories` of {own} do not name it"
            )),
            _ => Ok(notice),
        }
    }

    /// A repository knows something later of this member than it does itself.
    fn hear_of_self(&mut self, Advert { joined, version, standing, .. }: Advert) {
        let own = Advert { joined, version, ..self.own_advert() };
        if standing == MemberState::Removed {
            tracing::warn!("cluster: {} has been removed", self.name);
            self.record(Advert { standing, ..own });
            self.reindex();
        } else {
            self.announce(own);
        }
    }

    /// A member that has gone gives way to a new one, when that is needed.
    fn make_room_for(&mut self, name: &Name) -> bool {
        if !self.definitions.cluster.as_ref().is_some_and(|def| def.takes(name)) {
            return false;
        }
        let members = &self.cluster.members;
        let twin = members.keys().find(|known| known.is_like(name));
        if twin.is_none() && members.len() < MAX_MEMBERS {
            return true;
        }
        let has_gone = |(known, member): &(&Name, &Member)| {
            member.is_out
                && !self.queues.contains_key(&member.queue)
                && twin.is_none_or(|twin| twin == *known)
        };
        let Some(gone) = members.iter().find(has_gone).map(|(known, _)| known.clone()) else {
            self.warn_once(&match twin {
                Some(twin) => format!("a member whose name differs only in letter case from {twin} is ignored; rename it"),
                None => format!("the cluster has {MAX_MEMBERS} members, which is the limit, so others are ignored"),
            });
            return false;
        };
        self.stage.push(stored::forget_member(&gone));
        self.cluster.owners.remove(&gone.cluster_queue());
        self.cluster.members.remove(&gone).is_some()
    }
}
