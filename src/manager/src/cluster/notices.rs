//! Sending and receiving advertisements.
//!
//! A member tells its repositories of itself at each change and each connection. They respond with
//! all that they know, and pass the updates on to every member that names them.

use super::{Cluster, Member, cluster_def};
use crate::base::Base;
use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::records::cluster as records;
use std::collections::BTreeSet;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::{Address, Content, Context, Envelope, Headers, Name, Priority, Reason};
use xmitq_core::wire::notice::{Advert, MemberState, Notice};
use xmitq_history::Source;

/// Every member keeps all members in memory, including those that have been removed.
const MAX_MEMBERS: usize = 2000;

fn is_repository(catalog: &Catalog, name: &Name) -> bool {
    catalog.definitions().cluster.as_ref().is_some_and(|def| def.repositories.contains_key(name))
}

impl Cluster {
    /// Puts a notice on the member's transmission queue, whatever the limits of that queue, and at
    /// the highest priority. With `asks_for_all`, the member is to respond with all that it knows.
    pub(super) fn send_notice(
        &mut self,
        base: &mut Base,
        member: &Name,
        asks_for_all: bool,
        adverts: &[Advert],
    ) {
        let queue = member.cluster_queue();
        let destination = Some(Address::new(Name::notices(), member.clone()));
        let envelope = Envelope { destination, ..Envelope::default() };
        for body in Notice::bodies(&cluster_def(&base.catalog).name, asks_for_all, adverts) {
            let headers = Headers {
                id: Some(base.ids.message_id()),
                priority: Priority::all().next_back().unwrap_or_default(),
                persistent: true,
                message_type: Some("xmitq.cluster".into()),
                context: Context {
                    application_type: Some("manager".into()),
                    application: Some(base.catalog.name().to_string()),
                    put_time: Some(base.stage.wall()),
                    ..Context::default()
                },
                ..Headers::default()
            };
            // Only an absurd advertisement from another member could come near a message's limit.
            let Ok(content) = Content::new(&headers, &body) else { continue };
            self.ensure_queue(base, &queue);
            // A removed repository may have been evicted for a new member, and then has no queue.
            if base.queues.contains(&queue) {
                base.stage.push_content(&content);
                base.queues.add(&mut base.stage, &queue, &content, &envelope, Source::AGENT);
            }
        }
    }

    pub(super) fn send_own_advert(&mut self, base: &mut Base, advert: &Advert) {
        let adverts = std::slice::from_ref(advert);
        let asks_for_all = advert.state != MemberState::Removed;
        for repository in advert.repositories.iter().filter(|name| **name != advert.member) {
            self.send_notice(base, repository, asks_for_all, adverts);
        }
        self.forward_news(base, adverts, &advert.member);
    }

    /// Call this when a transmission queue's channel is ready to send. If the queue leads to a
    /// repository, this agent advertises itself again, because the repository may have lost its
    /// store since the last connection.
    pub fn greet(&mut self, base: &mut Base, queue: &Name) {
        if let Some(member) = self.members_by_queue.get(queue).cloned() {
            self.ask_if_repository(base, &member);
        }
    }

    /// Call this after a change to `[cluster]`, which may now admit members whose advertisements
    /// were ignored.
    pub fn ask_repositories(&mut self, base: &mut Base) {
        for name in &self.own_advert(&base.catalog).repositories {
            self.ask_if_repository(base, name);
        }
    }

    fn ask_if_repository(&mut self, base: &mut Base, name: &Name) {
        let catalog = &base.catalog;
        if is_repository(catalog, name) && name != catalog.name() && !self.has_left(catalog) {
            let advert = self.own_advert(catalog);
            self.send_notice(base, name, true, &[advert]);
        }
    }

    /// Sends the updates, unless the member is unreachable and messages already wait for it. Those
    /// messages make its channel connect, even after a restart, and the member is then sent all
    /// that it has missed.
    fn send_news(&mut self, base: &mut Base, name: &Name, news: &[Advert]) {
        let member = self.members.get_mut(name).expect("updates go only to known members");
        if member.is_unreachable && base.queues.depth(&member.queue) > 0 {
            member.has_missed_news = true;
        } else {
            self.send_notice(base, name, false, news);
        }
    }

    fn send_all_adverts(&mut self, base: &mut Base, name: &Name) {
        // A partner may ask without having been accepted as a member.
        let Some(member) = self.members.get_mut(name) else { return };
        member.has_missed_news = false;
        let is_news = |member: &&Member| {
            member.advert.joined > 0
                && (!member.is_excluded || member.advert.state == MemberState::Removed)
        };
        let adverts: Vec<_> =
            self.members.values().filter(is_news).map(|member| member.advert.clone()).collect();
        self.send_news(base, name, &adverts);
    }

    /// Sends all advertisements to each connected member that has missed updates. This does not
    /// wait for a confirmation, since the messages that waited for the member may have left the
    /// queue unsent.
    pub(super) fn send_missed_news(&mut self, base: &mut Base, connected: &BTreeSet<&Name>) {
        let own = base.catalog.name();
        if !is_repository(&base.catalog, own) {
            return;
        }
        let is_back = |member: &&Member| {
            member.has_missed_news
                && !member.is_unreachable
                && connected.contains(&member.queue)
                && member.advert.repositories.contains(own)
        };
        let names: Vec<_> = self
            .members
            .values()
            .filter(is_back)
            .map(|member| member.advert.member.clone())
            .collect();
        for name in names {
            self.send_all_adverts(base, &name);
        }
    }

    /// If this agent is a repository, passes the updates to all its members except their source.
    pub(super) fn forward_news(&mut self, base: &mut Base, news: &[Advert], from: &Name) {
        let own = base.catalog.name();
        if !is_repository(&base.catalog, own) {
            return;
        }
        let listens = |&(name, member): &(&Name, &Member)| {
            !member.is_excluded
                && member.advert.repositories.contains(own)
                && name != from
                && name != own
        };
        let listeners: Vec<_> =
            self.members.iter().filter(listens).map(|(name, _)| name.clone()).collect();
        for listener in listeners {
            let about_others: Vec<_> =
                news.iter().filter(|advert| advert.member != listener).cloned().collect();
            self.send_news(base, &listener, &about_others);
        }
    }

    /// Applies a whole notice or refuses it, in the commit that settles its message.
    pub fn receive_notice(
        &mut self,
        base: &mut Base,
        channel: &ChannelDef,
        content: &Content,
    ) -> Checked {
        let notice = check_notice(&base.catalog, channel, content)?;
        let mut news = Vec::new();
        for advert in notice.adverts {
            let known_rank = self.members.get(&advert.member).map(|member| member.advert.rank());
            if known_rank.is_some_and(|rank| rank >= advert.rank()) {
                continue;
            }
            if advert.member == *base.catalog.name() {
                self.receive_own_advert(base, &advert);
            } else if known_rank.is_some() || self.make_room_for(base, &advert.member) {
                tracing::info!("cluster: member {} is {}", advert.member, advert.state);
                self.save_advert(base, advert.clone());
                news.push(advert);
            }
        }
        if !news.is_empty() {
            self.reindex(base);
            self.forward_news(base, &news, &channel.partner);
        }
        if notice.asks {
            self.send_all_adverts(base, &channel.partner);
        }
        Ok(())
    }

    /// Handles a repository's advertisement of this member that outranks this member's own.
    fn receive_own_advert(&mut self, base: &mut Base, theirs: &Advert) {
        let own = Advert {
            joined: theirs.joined,
            version: theirs.version,
            ..self.own_advert(&base.catalog)
        };
        if theirs.state == MemberState::Removed {
            tracing::warn!(
                "cluster: this agent ({}) has been removed from the cluster",
                base.catalog.name()
            );
            self.save_advert(base, Advert { state: MemberState::Removed, ..own });
            self.reindex(base);
        } else {
            self.announce(base, own);
        }
    }

    /// Returns whether a new member can be added. If the list is full, or has a name that differs
    /// only in letter case, an excluded member is evicted where that makes room.
    fn make_room_for(&mut self, base: &mut Base, name: &Name) -> bool {
        if !cluster_def(&base.catalog).admits(name) {
            return false;
        }
        let twin = self.members.keys().find(|known| known.eq_ignore_case(name));
        if twin.is_none() && self.members.len() < MAX_MEMBERS {
            return true;
        }
        let is_evictable = |&(known, member): &(&Name, &Member)| {
            member.is_excluded
                && !base.queues.contains(&member.queue)
                && twin.is_none_or(|twin| twin == known)
        };
        let Some(evicted) = self.members.iter().find(is_evictable).map(|(known, _)| known.clone())
        else {
            base.warnings.warn_once(&match twin {
                Some(twin) => format!(
                    "a new cluster member is ignored, because its name and the name of member \
                     {twin} differ only in letter case; rename the new member"
                ),
                None => format!(
                    "the cluster has reached its limit of {MAX_MEMBERS} members, so new members \
                     are ignored"
                ),
            });
            return false;
        };
        base.stage.push(records::forget_member(&evicted));
        self.members_by_queue.remove(&evicted.cluster_queue());
        self.members.remove(&evicted);
        true
    }
}

/// Decodes a notice, and checks that the channel's partner may say what it says.
fn check_notice(catalog: &Catalog, channel: &ChannelDef, content: &Content) -> Checked<Notice> {
    let from = &channel.partner;
    let own = catalog.name();
    let refuse = |detail: String| Err(Reason::NotAuthorized.because(detail));
    let def = match &catalog.definitions().cluster {
        Some(def) if channel.is_clustered && from != own => def,
        _ => {
            return refuse(format!(
                "a cluster update was refused: {own} accepts cluster updates only from other \
                 members, over the channel that [cluster] defines in its configuration"
            ));
        }
    };
    let notice = Notice::decode(content.body()).map_err(|why| {
        Reason::BadRequest.because(format!("a cluster update from {from} cannot be read: {why}"))
    })?;
    if notice.cluster != def.name {
        return refuse(format!(
            "{from} sent an update for cluster {}, but {own} is in cluster {}",
            notice.cluster, def.name
        ));
    }
    if !is_repository(catalog, from)
        && let Some(Advert { member, .. }) =
            notice.adverts.iter().find(|advert| advert.member != *from)
    {
        return refuse(format!(
            "{from} is not allowed to send cluster updates about {member}, because {from} is not \
             listed in `repositories` on {own}"
        ));
    }
    if notice.asks && !is_repository(catalog, own) {
        return refuse(format!(
            "{from} treats {own} as a repository, but {own} does not list itself in \
             `repositories`; use the same `repositories` on both agents"
        ));
    }
    Ok(notice)
}
