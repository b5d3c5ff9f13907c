//! The messages that sessions hold: removing them, and releasing them.
//!
//! A lease may outlast its queue, if that is temporary or belongs to a subscription. Ending such a
//! lease does nothing.

use super::Readers;
use crate::base::Base;
use crate::outcome::Checked;
use crate::queue::{GroupMembership, Item, Queue, ReaderId};
use crate::queue_set::{QueueSet, Removal};
use crate::request::{Seen, SessionId};
use crate::router::Router;
use crate::stage::Stage;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::report::Kind;
use xmitq_core::message::text::count;
use xmitq_core::message::{
    Address, Context, DeadLetter, Envelope, Lane, Message, Name, Reason, Refusal,
};
use xmitq_core::wire::command::MAX_LEASES;
use xmitq_history::{Fate, IdDigest, Source};
use xmitq_store::{Change, Result, Span, Store};

pub struct Lease {
    pub queue: Name,
    pub lane: Lane,
    /// The CRC-32 of the body, by which a put of the same message is recognised.
    pub body_checksum: u32,
    span: Span,
    id: Option<IdDigest>,
    envelope: Envelope,
    wants_report: bool,
    reader: ReaderId,
    membership: Option<GroupMembership>,
    /// The number of the record that marks the message as redelivered after a crash.
    handout: Option<u64>,
}

/// The refusal of a get by a session that holds as many messages as it may.
pub fn too_many_leases_refusal() -> Refusal {
    Reason::BadRequest.because(format!(
        "cannot get another message, because a connection can have at most {MAX_LEASES} \
         unacknowledged messages; acknowledge or release some before you get more"
    ))
}

impl Lease {
    pub(super) fn begin(
        queue: &mut Queue,
        item: &Item,
        reader: ReaderId,
        membership: Option<GroupMembership>,
        handout: Option<u64>,
    ) -> Self {
        let Message { envelope, content } = &*item.message;
        queue.lane_mut(item.lane).leased.insert(item.n());
        Self {
            queue: queue.name.clone(),
            lane: item.lane,
            body_checksum: crc32fast::hash(content.body()),
            span: item.span,
            id: IdDigest::of(content),
            envelope: envelope.clone(),
            wants_report: envelope.dead_letter.is_none()
                && Kind::Delivery.excerpt(content.report()).is_some(),
            reader,
            membership,
            handout,
        }
    }

    pub fn n(&self) -> u64 {
        self.span.through
    }

    /// The queue that the message is on, or that it was for if it is a dead letter.
    pub fn intended_queue(&self) -> &Name {
        self.envelope.destination.as_ref().map_or(&self.queue, |to| &to.queue)
    }

    /// Reads the message again, so that a lease takes little memory. Returns None if its queue has
    /// gone, or if it has been damaged since the get.
    pub fn read(&self, store: &mut dyn Store, queues: &QueueSet) -> Result<Option<Message>> {
        let Some(queue) = queues.get(&self.queue) else { return Ok(None) };
        let item = queue.read_one(store, self.lane, self.n())?;
        Ok(item.filter(|item| item.damage.is_none()).map(|item| *item.message))
    }

    /// Ends the lease. `is_finished` says that the message leaves the queue.
    fn end(&self, queue: &mut Queue, is_finished: bool) {
        queue.lane_mut(self.lane).leased.remove(&self.n());
        if let Some(membership) = self.membership {
            queue.settle_group_message(membership, self.reader, is_finished);
        }
    }

    /// Sets the message aside if it has reached its queue's `max_deliveries`, and returns whether
    /// it has been moved.
    fn move_aside_if_poison(
        &self,
        store: &mut dyn Store,
        router: &mut Router,
        user: &str,
    ) -> Result<bool> {
        let max = router.base.queues.get(&self.queue).and_then(|queue| queue.def.max_deliveries);
        let failed = self.envelope.failed_deliveries();
        let Some(max) = max.filter(|&max| u64::from(failed) >= max) else { return Ok(false) };
        let why = Reason::TooManyDeliveries.because(format!(
            "the message was not acknowledged after {}, and queue {} has `max_deliveries` = {max}",
            count(failed, "delivery attempt"),
            self.queue
        ));
        self.move_aside(store, router, why.into(), user)
    }

    /// Makes the message a dead letter. Returns false, and moves nothing, if it cannot be read.
    fn move_aside(
        &self,
        store: &mut dyn Store,
        router: &mut Router,
        dead: DeadLetter,
        user: &str,
    ) -> Result<bool> {
        let base = &mut *router.base;
        let Some(Message { content, .. }) = self.read(store, &base.queues)? else {
            return Ok(false);
        };
        let destination = Some(Address::new(self.queue.clone(), base.catalog.name().clone()));
        let message =
            Message { envelope: Envelope { destination, ..self.envelope.clone() }, content };
        base.queues.remove(&mut base.stage, &self.queue, self.lane, self.span, Removal::Moved);
        router.report_exception(&message, &dead);
        router.set_aside(message, dead, Source::moved(self.n()).by(Some(user)));
        Ok(true)
    }
}

impl Readers {
    pub fn lease_of(&self, session: SessionId, n: u64) -> Option<&Lease> {
        self.sessions.get(&session)?.leases.get(&n).map(Box::as_ref)
    }

    /// The session's leases of messages after `n`, in order.
    pub fn leases_after(&self, session: SessionId, n: u64) -> impl Iterator<Item = &Lease> {
        let consumer = self.sessions.get(&session);
        let leases = consumer
            .into_iter()
            .flat_map(move |consumer| consumer.leases.range(n.saturating_add(1)..));
        leases.map(|(_, lease)| lease.as_ref())
    }

    /// Finds the lease of a message, whichever session holds it.
    pub fn find_lease(&self, n: u64) -> Option<&Lease> {
        self.sessions.values().find_map(|consumer| consumer.leases.get(&n)).map(Box::as_ref)
    }

    /// The context of a message that any session of this user holds.
    pub fn context_of(
        &self,
        store: &mut dyn Store,
        base: &Base,
        n: u64,
        id: &str,
        user: &str,
    ) -> Result<Checked<Context>> {
        let mut consumers = self.sessions.values().filter(|consumer| consumer.user == user);
        if let Some(lease) = consumers.find_map(|consumer| consumer.leases.get(&n))
            && let Some(message) = lease.read(store, &base.queues)?
            && let headers = message.content.headers()
            && headers.id.as_ref().is_none_or(|held| held.to_string() == id)
        {
            return Ok(Ok(headers.context));
        }
        Ok(Err(Reason::BadRequest.because(format!(
            "user {user} does not have a lease on message {id:.100} on {}; a put can copy the \
             context of a message only after the user has received that message, and before the \
             user acknowledges or releases it",
            base.catalog.name()
        ))))
    }

    fn user_of(&self, session: SessionId) -> &str {
        self.sessions.get(&session).map_or("", |consumer| &consumer.user)
    }

    /// Takes those of the leases that the session holds, and ignores any other.
    fn take_leases(
        &mut self,
        stage: &mut Stage,
        session: SessionId,
        leases: &BTreeSet<u64>,
    ) -> Vec<Lease> {
        let Some(consumer) = self.sessions.get_mut(&session) else { return Vec::new() };
        let taken: Vec<Lease> =
            leases.iter().filter_map(|n| consumer.leases.remove(n)).map(|lease| *lease).collect();
        for handout in taken.iter().filter_map(|lease| lease.handout) {
            self.handouts.end_lease(handout, stage);
        }
        taken
    }

    /// Removes leased messages from their queues.
    pub fn acknowledge(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        session: SessionId,
        leases: &BTreeSet<u64>,
    ) -> Result<()> {
        for lease in self.take_leases(&mut router.base.stage, session, leases) {
            if lease.wants_report
                && let Some(message) = lease.read(store, &router.base.queues)?
            {
                router.report_delivery(&message, &lease.queue);
            }
            let Base { queues, stage, .. } = &mut *router.base;
            let Some(queue) = queues.get_mut(&lease.queue) else { continue };
            lease.end(queue, true);
            let removal = Removal::Ended(Fate::Got { user: self.user_of(session) }, lease.id);
            queues.remove(stage, &lease.queue, lease.lane, lease.span, removal);
        }
        Ok(())
    }

    /// Returns leased messages to their places, and returns how many of them the session held.
    pub fn release(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        session: SessionId,
        leases: &BTreeSet<u64>,
        seen: Seen,
    ) -> Result<u64> {
        let leases = self.take_leases(&mut router.base.stage, session, leases);
        let released = leases.len() as u64;
        let mut poison_by_queue = BTreeMap::<Name, u64>::new();
        for mut lease in leases {
            let deliveries = lease.envelope.deliveries;
            match seen {
                Seen::No => {}
                Seen::Perhaps => lease.envelope.mark_redelivered(),
                Seen::Yes => lease.envelope.deliveries = deliveries.saturating_add(1),
            }
            let is_poison = seen == Seen::Yes
                && lease.move_aside_if_poison(store, router, self.user_of(session))?;
            let Base { queues, stage, .. } = &mut *router.base;
            let Some(queue) = queues.get_mut(&lease.queue) else { continue };
            lease.end(queue, is_poison);
            if is_poison {
                *poison_by_queue.entry(lease.queue).or_default() += 1;
                continue;
            }
            queue.offer_again(lease.lane, lease.span);
            if lease.envelope.deliveries != deliveries {
                let envelope = lease.envelope.encode().into();
                stage.push(Change::SetEnvelope {
                    lane: queue.key(lease.lane),
                    n: lease.n(),
                    envelope,
                });
                stage.require_commit(lease.lane.persistent);
            }
            if let Some(time) = lease.envelope.expires_at() {
                queues.expiry_timers().bring_forward(&lease.queue, time);
            }
        }
        for (queue, moved) in poison_by_queue {
            let moved = count(moved, "message");
            let aside = &router.base.catalog.definitions().set_aside_queue;
            tracing::warn!(
                "moved {moved} from queue {queue} to the dead-letter queue {aside}, because the \
                 number of failed deliveries reached `max_deliveries`"
            );
        }
        Ok(released)
    }

    /// Releases all that the session holds, and forgets the session.
    pub fn finish_closing(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        session: SessionId,
    ) -> Result<()> {
        if let Some(consumer) = self.sessions.get(&session) {
            let leases = consumer.leases.keys().copied().collect();
            self.release(store, router, session, &leases, Seen::Yes)?;
            self.sessions.remove(&session);
        }
        Ok(())
    }

    /// Makes dead letters of leased messages. A message that is a dead letter already stays where
    /// it is, with its first reason.
    pub fn reject(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        session: SessionId,
        rejected: Vec<(u64, String)>,
    ) -> Result<()> {
        for (n, why) in rejected {
            let Some(lease) = self.take_leases(&mut router.base.stage, session, &[n].into()).pop()
            else {
                continue;
            };
            let dead = Reason::RejectedByConsumer.because(why).into();
            let is_moved = lease.envelope.dead_letter.is_none()
                && lease.move_aside(store, router, dead, self.user_of(session))?;
            let Some(queue) = router.base.queues.get_mut(&lease.queue) else { continue };
            lease.end(queue, is_moved);
            if !is_moved {
                queue.exclude(lease.reader, n);
                queue.offer_again(lease.lane, lease.span);
            }
        }
        Ok(())
    }

    /// Keeps the readers that have leased these messages from being given them again.
    pub fn exclude(&self, queues: &mut QueueSet, session: SessionId, leases: &[u64]) {
        for lease in leases.iter().filter_map(|&n| self.lease_of(session, n)) {
            if let Some(queue) = queues.get_mut(&lease.queue) {
                queue.exclude(lease.reader, lease.n());
            }
        }
    }
}
