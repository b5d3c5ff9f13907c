//! Getting, acknowledging and browsing.

use super::reading::read_one;
use super::*;
use crate::message::report::Kind;
use crate::message::text::{count, joined};
use crate::message::{Address, DeadLetter, Envelope, Message};
use crate::store::Change;
use crate::wire::command::Delivery;

/// Bounds what a client that never acknowledges can make the agent remember.
const MAX_LEASES: usize = 1 << 16;

#[derive(Default)]
pub struct Consumer {
    user: String,
    /// Every queue it has asked for messages.
    pub queues: BTreeSet<Name>,
    leases: BTreeMap<u64, Box<Lease>>,
}

struct Lease {
    queue: Name,
    lane: Lane,
    span: Span,
    envelope: Envelope,
    wants_report: bool,
}

impl Manager {
    /// A queue that holds messages here.
    pub(super) fn readable(&self, address: &Address) -> Checked<&Queue> {
        self.end_of(&self.path_to(address)?, address)
    }

    fn end_of(&self, path: &[Name], address: &Address) -> Checked<&Queue> {
        let queue = path.last().and_then(|name| self.queues.get(name));
        queue.ok_or_else(|| {
            Reason::UnknownQueue.because(format!("{} has no queue {address}", self.name))
        })
    }

    /// The aliases on the way to such a queue, and then the queue.
    fn path_to(&self, address: &Address) -> Checked<Vec<Name>> {
        let here = address.manager.as_ref().is_none_or(|manager| *manager == self.name);
        if here && self.queues.contains_key(&address.queue) {
            return Ok(vec![address.queue.clone()]);
        }
        let detail = match &self.resolver.resolve(address)?[..] {
            [Target { queue, onward: None, via }] => {
                return Ok([via, &[queue.clone()][..]].concat());
            }
            [Target { queue, onward: Some(destination), .. }] => format!(
                "messages for {address} go to {destination}, and are read on that agent; \
                 `browse {queue}` shows those that are still here"
            ),
            all => format!(
                "{address} is a list; read one of its queues, such as {}",
                joined(all.iter().take(3).map(Target::destination), " or ")
            ),
        };
        Err(Reason::WrongType.because(detail))
    }

    pub(super) fn get(
        &mut self,
        session: SessionId,
        user: String,
        address: &Address,
        limit: Limit,
        until: Option<Instant>,
    ) {
        match self.check_get(session, address, limit) {
            Ok((queue, path)) => {
                let consumer = self.consumers.entry(session).or_default();
                consumer.user = user;
                consumer.queues.insert(queue.clone());
                // A failed get counts against all that it held, so where that matters it holds one.
                let counts =
                    self.queues.get(&queue).is_some_and(|queue| queue.def.max_deliveries.is_some());
                let limit = if counts { Limit { messages: 1, ..limit } } else { limit };
                self.waiting.push(Waiter { session, queue, path, limit, until });
            }
            Err(refusal) => self.stage.reply(session, Event::Refused(refusal)),
        }
    }

    fn check_get(
        &self,
        session: SessionId,
        address: &Address,
        limit: Limit,
    ) -> Checked<(Name, Vec<Name>)> {
        let path = self.path_to(address)?;
        let queue = self.end_of(&path, address)?;
        let name = queue.name.clone();
        if queue.is_transmission() {
            return Err(Reason::WrongType.because(format!(
                "{name} is a transmission queue, and only its channel takes messages from it; \
                 `browse {name}` shows them"
            )));
        }
        let leases = self.consumers.get(&session).map_or(0, |consumer| consumer.leases.len());
        let busy = self.waiting.iter().any(|waiter| waiter.session == session);
        if busy || limit.messages == 0 || leases + limit.messages > MAX_LEASES {
            return Err(Reason::BadRequest.because(format!(
                "a session may have one get at a time, and hold up to {MAX_LEASES} messages"
            )));
        }
        self.check_get_allowed(&path).map(|()| (name, path))
    }

    pub(super) fn lease(
        &mut self,
        store: &mut dyn Store,
        waiter: &Waiter,
    ) -> Result<Option<Event>> {
        let items = self.take_unread(store, &waiter.queue, waiter.limit)?;
        let Some(queue) = self.queues.get_mut(&waiter.queue).filter(|_| !items.is_empty()) else {
            return Ok(None);
        };
        let consumer = self.consumers.entry(waiter.session).or_default();
        let deliver = |item: reading::Item| {
            let (n, lane, envelope) = (item.n(), item.lane, item.message.envelope.clone());
            queue.lane_mut(lane).leased.insert(n);
            let wants_report = envelope.dead_letter.is_none()
                && Kind::Delivery.excerpt(item.message.content.report()).is_some();
            let lease =
                Lease { queue: queue.name.clone(), lane, span: item.span, envelope, wants_report };
            consumer.leases.insert(n, Box::new(lease));
            Delivery { n, lane, in_doubt: None, message: item.message }
        };
        Ok(Some(Event::Messages(items.into_iter().map(deliver).collect())))
    }

    pub(super) fn acknowledge(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        leases: &[u64],
    ) -> Result<()> {
        let consumer = self.consumers.entry(session).or_default();
        if !leases.iter().all(|n| consumer.leases.contains_key(n)) {
            let refusal = Reason::BadRequest.because("this session does not hold that message");
            self.stage.reply(session, Event::Refused(refusal));
            return Ok(());
        }
        let held: Vec<_> = leases.iter().filter_map(|n| consumer.leases.remove(n)).collect();
        for lease in held {
            if lease.wants_report
                && let Some(Message { envelope, content }) = self.read_leased(store, &lease)?
            {
                self.report(Kind::Delivery, &envelope, &content, &lease.queue.clone().into(), None);
            }
            if let Some(queue) = self.queues.get_mut(&lease.queue) {
                queue.lane_mut(lease.lane).leased.remove(&lease.span.through);
            }
            self.remove(&lease.queue, lease.lane, lease.span);
        }
        self.stage.reply(session, Event::Acknowledged(leases.len() as u64));
        Ok(())
    }

    /// Read again, so that leases take little memory. It has only just been read whole.
    fn read_leased(&self, store: &mut dyn Store, lease: &Lease) -> Result<Option<Message>> {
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
    ) -> Result<Event> {
        let mut own = self.consumers.values().filter(|consumer| consumer.user == user);
        let message = match own.find_map(|consumer| consumer.leases.get(&n)) {
            Some(lease) => self.read_leased(store, lease)?,
            None => None,
        };
        let headers = message.map(|message| message.content.headers());
        Ok(match headers.filter(|held| held.id.as_ref().is_none_or(|held| held.to_string() == id)) {
            Some(headers) => Event::Context(Box::new(headers.context)),
            None => Event::Refused(Reason::BadRequest.because(format!(
                "{user} does not hold message {id:.100} on {}; a context is passed only from a message \
                 that a get has not finished with",
                self.name
            ))),
        })
    }

    /// The messages go back to their places, counted as delivered once more. Returns how many.
    pub(super) fn release_leases(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
    ) -> Result<u64> {
        let Some(consumer) = self.consumers.get_mut(&session) else { return Ok(0) };
        let leases = std::mem::take(&mut consumer.leases);
        let (released, mut poisoned) = (leases.len() as u64, BTreeMap::<Name, u64>::new());
        for (n, mut lease) in leases {
            lease.envelope.deliveries = lease.envelope.deliveries.saturating_add(1);
            if self.move_if_poison(store, &lease)? {
                *poisoned.entry(lease.queue.clone()).or_default() += 1;
            }
            let Some(queue) = self.queues.get_mut(&lease.queue) else { continue };
            let lane = queue.lane_mut(lease.lane);
            lane.leased.remove(&n);
            lane.cursor = lane.cursor.min(lease.span.after);
            let envelope = lease.envelope.encode().into();
            self.stage.push(Change::SetEnvelope { lane: queue.key(lease.lane), n, envelope });
            lease
                .envelope
                .lapses()
                .into_iter()
                .for_each(|time| self.stage.sweep_at(&lease.queue, time));
            self.stage.hurry(lease.lane.persistent);
        }
        for (queue, moved) in poisoned {
            let (moved, aside) = (count(moved, "message"), &self.definitions.set_aside);
            tracing::warn!("moved {moved} from {queue} to {aside}, at its `max_deliveries`");
        }
        Ok(released)
    }

    fn move_if_poison(&mut self, store: &mut dyn Store, lease: &Lease) -> Result<bool> {
        let max = self.queues.get(&lease.queue).and_then(|queue| queue.def.max_deliveries);
        let Some(max) = max.filter(|&max| u64::from(lease.envelope.deliveries) >= max) else {
            return Ok(false);
        };
        let Some(Message { content, .. }) = self.read_leased(store, lease)? else {
            return Ok(false);
        };
        let destination = Some(Address::new(lease.queue.clone(), self.name.clone()));
        let message =
            Message { envelope: Envelope { destination, ..lease.envelope.clone() }, content };
        let dead = DeadLetter::from(Reason::TooManyDeliveries.because(format!(
            "{} did not finish, and {} has `max_deliveries` = {max}",
            count(lease.envelope.deliveries, "get"),
            lease.queue
        )));
        self.remove(&lease.queue, lease.lane, lease.span);
        self.report_exception(&message, &dead);
        self.set_aside(message, dead);
        Ok(true)
    }

    /// Leaves out what has expired, unless it is in doubt.
    pub(super) fn browse(
        &self,
        store: &mut dyn Store,
        address: &Address,
        limit: Limit,
        mut cursor: [u64; Lane::COUNT],
        only_in_doubt: bool,
    ) -> Result<Event> {
        let queue = match self.readable(address) {
            Ok(queue) => queue,
            Err(refusal) => return Ok(Event::Refused(refusal)),
        };
        let doubt = self.doubt(queue);
        let show = |item: reading::Item| {
            let in_doubt = queue.is_transmission().then(|| item.n() <= doubt[item.lane.index()]);
            (in_doubt == Some(true) || !item.message.envelope.has_lapsed(self.stage.wall()))
                .then(|| Delivery { n: item.n(), lane: item.lane, in_doubt, message: item.message })
        };
        loop {
            let span = |lane: Lane| Span {
                after: cursor[lane.index()],
                through: if only_in_doubt { doubt[lane.index()] } else { u64::MAX },
            };
            let items = reading::read(store, queue, span, limit)?.items;
            items.iter().for_each(|item| cursor[item.lane.index()] = item.n());
            let is_end = items.is_empty();
            let shown: Vec<_> = items.into_iter().filter_map(show).collect();
            if is_end || !shown.is_empty() {
                return Ok(Event::Messages(shown));
            }
        }
    }
}
