//! The rounds in which a member notices that another has failed, and takes back what waits for it.
//!
//! A message leaves its queue and arrives on the next in one commit. One that its channel may have
//! sent is never touched: that is delivery rule 6.

use super::*;
use crate::reading::{self, Item};
use xmitq_core::config::Spread;
use xmitq_core::message::text::{count, duration};
use xmitq_core::message::{DeadLetter, Envelope};

const ROUND: Duration = Duration::from_millis(100);
const PAGE: Limit = Limit { messages: 2000, bytes: 8 << 20 };

/// How far the messages of a queue have been looked over.
#[derive(Default)]
pub struct Scan {
    cursor: [u64; Lane::COUNT],
    /// What its channel held then. It may let go of some.
    held: [u64; Lane::COUNT],
    is_abandoned: bool,
}

/// How soon another round is needed, if no request comes.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Again {
    Never,
    Soon,
    AtOnce,
}

enum Fate {
    Stays,
    /// A reader holds it, or its new host has no room.
    Later,
    Leaves,
}

impl Manager {
    /// Call it when the store has all that is staged, but for what can wait.
    pub(crate) fn tend_cluster(&mut self, store: &mut dyn Store) -> Result<()> {
        let now = self.stage.instant();
        if self.cluster.next_round.is_some_and(|time| now < time) {
            self.cluster.is_due = !self.cluster.members.is_empty();
            return Ok(());
        }
        let mut again = self.notice_silences();
        self.tell_those_that_are_back();
        self.forget_old_pins();
        self.update_contacts();
        for queue in self.queues_to_look_over() {
            again = again.max(if self.stage.is_urgent() {
                Again::AtOnce
            } else {
                self.look_over(store, &queue)?
            });
        }
        self.cluster.next_round = Some(if again == Again::AtOnce { now } else { now + ROUND });
        self.cluster.is_due = again != Again::Never;
        Ok(())
    }

    fn notice_silences(&mut self) -> Again {
        let Some(patience) = self.definitions.cluster.as_ref().map(|def| def.reroute_after) else {
            return Again::Never;
        };
        let (now, mut again, mut has_changed) = (self.stage.instant(), Again::Never, false);
        let connected = connected_queues(&self.outbound);
        for (name, member) in &mut self.cluster.members {
            let was_unreachable = member.is_unreachable;
            match self.queues.get(&member.queue).map(Queue::depth) {
                Some(1..) if now >= *member.waiting_since.get_or_insert(now) + patience => {
                    member.is_unreachable = true
                }
                Some(1..) => again = Again::Soon,
                depth => {
                    (member.waiting_since, member.has_withdrawn) = (None, false);
                    member.is_unreachable &= depth.is_some() && !connected.contains(&member.queue);
                }
            }
            has_changed |= member.is_unreachable != was_unreachable;
            if member.is_unreachable && !was_unreachable {
                tracing::warn!(
                    "cluster: {name} has taken nothing for {}, so it is avoided",
                    duration(patience)
                );
            }
        }
        if has_changed {
            self.reindex();
        }
        again
    }

    /// Tells the agent which members need a channel, and deletes the queues of those that no longer do.
    fn update_contacts(&mut self) {
        let (mut contacts, mut spent) = (Vec::new(), Vec::new());
        for (name, Member { advert, queue, is_out, .. }) in &self.cluster.members {
            let (Some(def), Some(queue)) = (&self.definitions.cluster, self.queues.get(queue))
            else {
                continue;
            };
            if queue.depth() > 0 || !(self.has_left() || *is_out) {
                let address = def.repositories.get(name).unwrap_or(&advert.address).clone();
                contacts.push(Contact { member: name.clone(), address });
            } else if self.reader(&queue.name).is_none() {
                spent.push(queue.name.clone());
            }
        }
        for name in spent {
            self.delete_queue(
                &name,
                Reason::UnknownQueue.because("its member has left the cluster"),
            );
        }
        for (_, _, reply) in
            self.cluster.watchers.extract_if(.., |(_, known, _)| *known != contacts)
        {
            self.stage.reply(reply, Ok(contacts.clone()));
        }
    }

    fn queues_to_look_over(&self) -> Vec<Name> {
        let (cluster, holds) =
            (&self.cluster, |name: &&Name| self.queues.get(*name).is_some_and(|it| it.depth() > 0));
        let others =
            cluster.members.values().filter(|it| holds(&&it.queue) && cluster.is_shunned(it));
        let own = cluster.members.get(&self.name).filter(|it| {
            matches!(it.advert.standing, MemberState::Draining | MemberState::Removed)
        });
        let own = own.into_iter().flat_map(|own| own.advert.queues.keys()).filter(holds);
        others.map(|member| &member.queue).chain(own).cloned().collect()
    }

    /// Whether this is the queue of a member that has been removed, and takes nothing more.
    fn is_abandoned(&self, queue: &Name) -> bool {
        let member = self.cluster.owners.get(queue).and_then(|name| self.cluster.members.get(name));
        member.is_some_and(|it| it.is_out && it.is_unreachable) && self.reader(queue).is_none()
    }

    /// One page of it.
    fn look_over(&mut self, store: &mut dyn Store, name: &Name) -> Result<Again> {
        let Some(queue) = self.queues.get(name) else { return Ok(Again::Never) };
        let (held, is_abandoned) = (self.held_by_channel(queue), self.is_abandoned(name));
        let is_current = |scan: &Scan| {
            scan.is_abandoned == is_abandoned
                && held.iter().zip(scan.held).all(|(now, then)| *now >= then)
        };
        let scan = self.cluster.scans.remove(name).filter(is_current).unwrap_or_default();
        let mut cursor = scan.cursor;
        let span = |lane: Lane| {
            Span::after(cursor[lane.index()].max(if is_abandoned { 0 } else { held[lane.index()] }))
        };
        let items = match reading::read(store, queue, span, PAGE) {
            // Its reader is told why.
            Err(StoreError::Unreadable { .. }) => Vec::new(),
            reading => reading?.items,
        };
        let (mut postponed, mut left) = (BTreeSet::new(), 0);
        for item in items {
            let (lane, n) = (item.lane, item.n());
            match self.decide(name, &item, n <= held[lane.index()], is_abandoned) {
                Fate::Stays => {}
                Fate::Later => drop(postponed.insert(lane)),
                Fate::Leaves => {
                    self.remove(name, lane, item.span);
                    left += 1;
                }
            }
            if !postponed.contains(&lane) {
                cursor[lane.index()] = n;
            }
        }
        if left > 0 {
            tracing::info!("cluster: took {} off {name}", count(left, "message"));
        }
        self.cluster.scans.insert(name.clone(), Scan { cursor, held, is_abandoned });
        Ok(match left > 0 || cursor != scan.cursor {
            true => Again::AtOnce,
            false if postponed.is_empty() => Again::Never,
            false => Again::Soon,
        })
    }

    /// If the message is to leave, it has been put in its new place.
    fn decide(&mut self, from: &Name, item: &Item, is_held: bool, is_abandoned: bool) -> Fate {
        let Message { envelope, content } = &item.message;
        let at = envelope.destination.clone().unwrap_or(from.clone().into()).on(&self.name);
        let is_local = !self.cluster.owners.contains_key(from);
        if at.queue == Name::notices() {
            // Nobody is harmed if it has arrived, so it goes even in doubt.
            return if is_abandoned { Fate::Leaves } else { Fate::Stays };
        }
        if (is_held && !Rule::HoldInDoubt.is_broken()) || item.is_unfit(self.stage.wall()) {
            return Fate::Stays;
        }
        if self
            .queues
            .get(from)
            .is_some_and(|queue| queue.lane(item.lane).leased.contains(&item.n()))
        {
            return Fate::Later;
        }
        let hosts = self.cluster.hosts.get(&at.queue).map_or(&[][..], Vec::as_slice);
        let host = hosts.iter().find(|host| Some(&host.member) == at.manager.as_ref());
        let keeps_it = host.is_some_and(|host| host.is_willing() || content.has_group());
        // Two members that drain, and have not heard of each other, would pass it to and fro.
        let may_travel = is_local && envelope.hops < self.definitions.max_hops;
        let may_move = (may_travel || envelope.is_for_any_member) && !hosts.is_empty();
        let is_wanted = hosts.iter().any(choice::Host::is_willing) || host.is_none();
        if may_move && !keeps_it && is_wanted {
            let open = Target { spread: Spread::Open, ..Target::local(at.queue.clone()) };
            match self.place(&[open], &Envelope { deliveries: 0, ..envelope.clone() }, content) {
                Ok(()) => return Fate::Leaves,
                Err(why) if why.reason.is_transient() => return Fate::Later,
                Err(_) if is_abandoned => {}
                Err(why) => self.warn_once(&format!(
                    "a message stays on {from}, since its next host refuses it as {}",
                    why.reason
                )),
            }
        }
        if !is_abandoned {
            return Fate::Stays;
        }
        let why = format!("it was for {at}, which has been removed from the cluster");
        let dead = DeadLetter::from(Reason::UnknownManager.because(why));
        self.give_up(item.message.clone(), dead).map_or(Fate::Later, |_| Fate::Leaves)
    }
}
