//! The messages that sessions hold: removing them, and giving them back.

use super::readers::{Member, ReaderId};
use super::reading::{Item, read_one};
use super::*;
use xmitq_core::message::report::Kind;
use xmitq_core::message::text::count;
use xmitq_core::message::{Address, DeadLetter, Envelope};
use xmitq_store::Change;

use xmitq_core::wire::command::MAX_LEASES;

pub struct Lease {
    pub queue: Name,
    pub lane: Lane,
    /// The CRC-32 of its body, by which a put of the same message is recognised.
    pub body_checksum: u32,
    span: Span,
    envelope: Envelope,
    wants_report: bool,
    reader: ReaderId,
    member: Option<Member>,
    /// The number of the record that marks the message as redelivered after a crash.
    handout: Option<u64>,
}

pub fn not_held() -> Refusal {
    Reason::BadRequest.because("this connection does not hold that message")
}

pub fn holds_too_many() -> Refusal {
    Reason::BadRequest.because(format!(
        "a connection may hold {MAX_LEASES} messages; acknowledge or release some"
    ))
}

impl Lease {
    pub fn begin(
        queue: &mut Queue,
        item: &Item,
        reader: ReaderId,
        member: Option<Member>,
        handout: Option<u64>,
    ) -> Self {
        let (lane, span, envelope) = (item.lane, item.span, item.message.envelope.clone());
        queue.lane_mut(lane).leased.insert(item.n());
        let wants_report = envelope.dead_letter.is_none()
            && Kind::Delivery.excerpt(item.message.content.report()).is_some();
        Self {
            queue: queue.name.clone(),
            lane,
            body_checksum: crc32fast::hash(item.message.content.body()),
            span,
            envelope,
            wants_report,
            reader,
            member,
            handout,
        }
    }

    /// The queue that it is on, or that it was for if it is a dead letter.
    pub fn home(&self) -> &Name {
        self.envelope.destination.as_ref().map_or(&self.queue, |to| &to.queue)
    }

    fn end(&self, queue: &mut Queue, is_finished: bool) {
        queue.lane_mut(self.lane).leased.remove(&self.span.through);
        self.member.into_iter().for_each(|it| queue.settle_member(it, self.reader, is_finished));
    }
}

impl Manager {
    fn take_leases(&mut self, session: SessionId, which: &BTreeSet<u64>) -> Vec<Lease> {
        let held = &mut self.consumers.entry(session).or_default().leases;
        let leases: Vec<Lease> =
            which.iter().filter_map(|n| held.remove(n)).map(|it| *it).collect();
        for handout in leases.iter().filter_map(|lease| lease.handout) {
            self.handouts.end_lease(handout, &mut self.stage);
        }
        leases
    }

    pub(super) fn acknowledge(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        leases: &BTreeSet<u64>,
    ) -> Result<()> {
        for lease in self.take_leases(session, leases) {
            if lease.wants_report
                && let Some(Message { envelope, content }) = self.read_leased(store, &lease)?
            {
                self.report(Kind::Delivery, &envelope, &content, &lease.queue.clone().into(), None);
            }
            self.queues.get_mut(&lease.queue).into_iter().for_each(|queue| lease.end(queue, true));
            self.remove(&lease.queue, lease.lane, lease.span);
        }
        Ok(())
    }

    /// Read again, so that leases take little memory. It has only just been read whole.
    pub(super) fn read_leased(
        &self,
        store: &mut dyn Store,
        lease: &Lease,
    ) -> Result<Option<Message>> {
        let Some(queue) = self.queues.get(&lease.queue) else { return Ok(None) };
        let item = read_one(store, queue, lease.lane, lease.span.through)?;
        Ok(item.filter(|item| item.damage.is_none()).map(|item| item.message))
    }

    pub(super) fn context_of(
        &self,
        store: &mut dyn Store,
        n: u64,
        id: &str,
        user: &str,
    ) -> Result<Checked<Context>> {
        let mut own = self.consumers.values().filter(|consumer| consumer.user == user);
        let message = match own.find_map(|consumer| consumer.leases.get(&n)) {
            Some(lease) => self.read_leased(store, lease)?,
            None => None,
        };
        let headers = message.map(|message| message.content.headers());
        Ok(match headers.filter(|held| held.id.as_ref().is_none_or(|held| held.to_string() == id)) {
            Some(headers) => Ok(headers.context),
            None => Err(Reason::BadRequest.because(format!(
                "{user} does not hold message {id:.100} on {}; a context is passed only from a message \
                 that a get has not finished with",
                self.name
            ))),
        })
    }

    /// The messages go back to their places. Returns how many the session held.
    pub(super) fn release(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        leases: &BTreeSet<u64>,
        seen: Seen,
    ) -> Result<u64> {
        let leases = self.take_leases(session, leases);
        let (released, mut poisoned) = (leases.len() as u64, BTreeMap::<Name, u64>::new());
        for mut lease in leases {
            let before = lease.envelope.deliveries;
            match seen {
                Seen::No => {}
                Seen::Perhaps => lease.envelope.mark_redelivered(),
                Seen::Yes => lease.envelope.deliveries = before.saturating_add(1),
            }
            let is_poison = seen == Seen::Yes && self.move_if_poison(store, &lease)?;
            let Some(queue) = self.queues.get_mut(&lease.queue) else { continue };
            lease.end(queue, is_poison);
            if is_poison {
                *poisoned.entry(lease.queue).or_default() += 1;
                continue;
            }
            queue.offer_again(lease.lane, lease.span);
            lease
                .envelope
                .lapses()
                .into_iter()
                .for_each(|time| self.stage.sweeps.advance(&lease.queue, time));
            if lease.envelope.deliveries != before {
                let (n, envelope) = (lease.span.through, lease.envelope.encode().into());
                self.stage.push(Change::SetEnvelope { lane: queue.key(lease.lane), n, envelope });
                self.stage.hurry(lease.lane.persistent);
            }
        }
        for (queue, moved) in poisoned {
            let (moved, aside) = (count(moved, "message"), &self.definitions.set_aside);
            tracing::warn!("moved {moved} from {queue} to {aside}, at its `max_deliveries`");
        }
        Ok(released)
    }

    fn move_if_poison(&mut self, store: &mut dyn Store, lease: &Lease) -> Result<bool> {
        let max = self.queues.get(&lease.queue).and_then(|queue| queue.def.max_deliveries);
        let failed = lease.envelope.failed_deliveries();
        let Some(max) = max.filter(|&max| u64::from(failed) >= max) else {
            return Ok(false);
        };
        let why = Reason::TooManyDeliveries.because(format!(
            "{} did not finish, and {} has `max_deliveries` = {max}",
            count(failed, "get"),
            lease.queue
        ));
        self.move_leased_aside(store, lease, why.into())
    }

    /// Says whether it could be read, and so has been moved.
    fn move_leased_aside(
        &mut self,
        store: &mut dyn Store,
        lease: &Lease,
        dead: DeadLetter,
    ) -> Result<bool> {
        let Some(Message { content, .. }) = self.read_leased(store, lease)? else {
            return Ok(false);
        };
        let destination = Some(Address::new(lease.queue.clone(), self.name.clone()));
        let message =
            Message { envelope: Envelope { destination, ..lease.envelope.clone() }, content };
        self.remove(&lease.queue, lease.lane, lease.span);
        self.report_exception(&message, &dead);
        self.set_aside(message, dead);
        Ok(true)
    }

    /// One that is a dead letter already stays where it is, with its first reason.
    pub(super) fn reject(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        rejected: Vec<(u64, String)>,
    ) -> Result<()> {
        for (n, why) in rejected {
            let Some(lease) = self.take_leases(session, &[n].into()).pop() else { continue };
            let dead = Reason::RejectedByConsumer.because(why).into();
            let is_moved = lease.envelope.dead_letter.is_none()
                && self.move_leased_aside(store, &lease, dead)?;
            let Some(queue) = self.queues.get_mut(&lease.queue) else { continue };
            lease.end(queue, is_moved);
            if !is_moved {
                queue.shun(lease.reader, n);
                queue.offer_again(lease.lane, lease.span);
            }
        }
        Ok(())
    }

    pub(super) fn shun(&mut self, session: SessionId, leases: &[u64]) {
        let held = &self.consumers.entry(session).or_default().leases;
        for (&n, lease) in leases.iter().filter_map(|n| held.get_key_value(n)) {
            self.queues
                .get_mut(&lease.queue)
                .into_iter()
                .for_each(|queue| queue.shun(lease.reader, n));
        }
    }
}
