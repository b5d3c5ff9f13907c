//! Getting, acknowledging and browsing.

use super::*;
use crate::message::text::suggestion;
use crate::message::{Address, Envelope, Lane, Refusal};
use crate::store::{Change, Span};
use crate::wire::command::{Cursor, Delivery};

/// Bounds what a client that never acknowledges can make the agent remember.
const MAX_LEASES: usize = 1 << 16;

#[derive(Default)]
pub struct Consumer {
    /// Every queue it has asked for messages.
    pub queues: BTreeSet<Name>,
    leases: BTreeMap<u64, Lease>,
}

struct Lease {
    queue: Name,
    lane: Lane,
    span: Span,
    envelope: Envelope,
}

impl Manager {
    /// A queue that holds messages here.
    fn readable(&self, address: &Address) -> std::result::Result<&Queue, Refusal> {
        let here = address.manager.as_ref().is_none_or(|manager| *manager == self.name);
        if let Some(queue) = self.queues.get(&address.queue).filter(|_| here) {
            return Ok(queue);
        }
        let onward = self.resolver.resolve(address).ok().and_then(|mut targets| targets.pop());
        if let Some(route::Target { queue, onward: Some(destination) }) = onward {
            return Err(Reason::WrongType.because(format!(
                "messages for {address} go to {destination}, and are read on that agent; \
                 `browse {queue}` shows those that are still here"
            )));
        }
        let hint = suggestion(
            address.queue.as_str(),
            self.queues.keys().map(Name::as_str).filter(|_| here),
        );
        Err(Reason::UnknownQueue.because(format!("{} has no queue {address}{hint}", self.name)))
    }

    pub(super) fn get(
        &mut self,
        session: SessionId,
        address: &Address,
        limit: Limit,
        until: Option<Instant>,
    ) {
        let leases = self.consumers.get(&session).map_or(0, |consumer| consumer.leases.len());
        let busy = self.waiting.iter().any(|waiter| waiter.session == session);
        let queue = self.readable(address).and_then(|queue| match queue.name.clone() {
            name if queue.is_transmission() => Err(Reason::WrongType.because(format!(
                "{name} is a transmission queue, and only its channel takes messages from it; \
                 `browse {name}` shows them"
            ))),
            _ if busy || limit.messages == 0 || leases + limit.messages > MAX_LEASES => {
                Err(Reason::BadRequest.because(format!(
                    "a session may have one get at a time, and hold up to {MAX_LEASES} messages"
                )))
            }
            name => Ok(name),
        });
        match queue {
            Ok(queue) => {
                self.consumers.entry(session).or_default().queues.insert(queue.clone());
                self.waiting.push(Waiter { session, queue, limit, until });
            }
            Err(refusal) => self.stage.reply(session, Event::Refused(refusal)),
        }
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
            consumer
                .leases
                .insert(n, Lease { queue: queue.name.clone(), lane, span: item.span, envelope });
            Delivery { n, lane, in_doubt: None, message: item.message }
        };
        Ok(Some(Event::Messages(items.into_iter().map(deliver).collect())))
    }

    pub(super) fn acknowledge(&mut self, session: SessionId, leases: &[u64]) {
        let consumer = self.consumers.entry(session).or_default();
        if !leases.iter().all(|n| consumer.leases.contains_key(n)) {
            let refusal = Reason::BadRequest.because("this session does not hold that message");
            return self.stage.reply(session, Event::Refused(refusal));
        }
        let mut room = false;
        for lease in leases.iter().filter_map(|n| consumer.leases.remove(n)) {
            let Some(queue) = self.queues.get_mut(&lease.queue) else { continue };
            queue.lane_mut(lease.lane).leased.remove(&lease.span.through);
            room |= std::mem::take(&mut queue.turned_away);
            self.stage.remove(queue, lease.lane, lease.span, 1);
            self.stage.hurry(lease.lane.persistent);
        }
        self.stage.reply(session, Event::Acknowledged(leases.len() as u64));
        if room {
            self.announce_room();
        }
    }

    /// The messages go back to their places, counted as delivered once more.
    pub(super) fn release_leases(&mut self, session: SessionId) {
        for (n, mut lease) in self.consumers.remove(&session).unwrap_or_default().leases {
            let Some(queue) = self.queues.get_mut(&lease.queue) else { continue };
            let lane = queue.lane_mut(lease.lane);
            lane.leased.remove(&n);
            lane.cursor = lane.cursor.min(lease.span.after);
            lease.envelope.deliveries = lease.envelope.deliveries.saturating_add(1);
            self.stage.push(Change::SetEnvelope {
                lane: queue.key(lease.lane),
                n,
                envelope: lease.envelope.encode(),
            });
            self.stage.hurry(lease.lane.persistent);
        }
    }

    pub(super) fn browse(
        &self,
        store: &mut dyn Store,
        address: &Address,
        limit: Limit,
        cursor: &Cursor,
        only_in_doubt: bool,
    ) -> Result<Event> {
        let queue = match self.readable(address) {
            Ok(queue) => queue,
            Err(refusal) => return Ok(Event::Refused(refusal)),
        };
        let doubt = self.doubt(queue);
        let span = |lane: Lane| Span {
            after: cursor[lane.index()],
            through: if only_in_doubt { doubt[lane.index()] } else { u64::MAX },
        };
        let show = |item: reading::Item| Delivery {
            n: item.n(),
            lane: item.lane,
            in_doubt: queue.is_transmission().then(|| item.n() <= doubt[item.lane.index()]),
            message: item.message,
        };
        Ok(Event::Messages(
            reading::read(store, queue, span, limit)?.items.into_iter().map(show).collect(),
        ))
    }
}
