//! The readers that sessions open, and their gets.

mod contents;
mod delays;
mod gaps;
mod groups;
mod search;

pub use contents::Contents;
pub use groups::Member;
pub use search::{Audience, Found, ReaderId};

use super::leases::Lease;
use super::*;
use std::sync::Arc;
use xmitq_core::message::{Address, DynamicQueueKind, Filter};
use xmitq_core::wire::command::MAX_LEASES;

/// What a session of a program has.
#[derive(Default)]
pub struct Consumer {
    pub user: String,
    /// By the numbers that the session has given them.
    readers: BTreeMap<u32, Handle>,
    pub leases: BTreeMap<u64, Box<Lease>>,
    pub temporaries: BTreeSet<Name>,
    /// The queues of subscriptions whose timeouts begin when this session ends.
    pub kept_subscriptions: BTreeSet<Name>,
}

struct Handle {
    id: ReaderId,
    /// None for a subscription.
    address: Option<Address>,
    queue: Name,
    filter: Arc<Filter>,
    is_waiting: bool,
}

/// Whom a get is for.
pub struct Asker {
    pub number: u32,
    pub id: ReaderId,
    /// The aliases that it came through, and the queue.
    pub path: Vec<Name>,
    reply: Reply<Vec<Delivery>>,
}

impl Manager {
    pub(super) fn check_new_reader(&self, session: SessionId, number: u32) -> Checked {
        if self.consumers.get(&session).is_some_and(|it| it.readers.contains_key(&number)) {
            return Err(Reason::BadRequest.because("that consumer is open already"));
        }
        Ok(())
    }

    pub(super) fn open_reader(
        &mut self,
        session: SessionId,
        (number, user): (u32, String),
        address: Address,
        filter: Filter,
    ) -> Checked {
        self.check_new_reader(session, number)?;
        let (queue, _) = self.path_for_get(session, &address)?;
        self.add_reader(session, (number, user), Some(address), queue, filter);
        Ok(())
    }

    pub(super) fn add_reader(
        &mut self,
        session: SessionId,
        (number, user): (u32, String),
        address: Option<Address>,
        queue: Name,
        filter: Filter,
    ) {
        self.last_reader.0 += 1;
        let (id, filter) = (self.last_reader, Arc::new(filter));
        self.queues.get_mut(&queue).into_iter().for_each(|queue| queue.join(id, session, &filter));
        let consumer = self.consumers.entry(session).or_default();
        consumer.user = user;
        consumer.readers.insert(number, Handle { id, address, queue, filter, is_waiting: false });
    }

    pub(super) fn claim(&mut self, session: SessionId, number: u32) -> Checked {
        let closed = || Reason::BadRequest.because("the claim is for no open consumer");
        let handle = self.handle_of(session, number).ok_or_else(closed)?;
        let (id, name) = (handle.id, handle.queue.clone());
        let queue = self.queues.get_mut(&name).ok_or_else(closed)?;
        if queue.readers() > 1 {
            return Err(Reason::InUse.because(format!("{name} has another reader")));
        }
        queue.audience.claim = Some((session, id));
        Ok(())
    }

    /// What it holds stays the session's.
    pub(super) fn close_reader(&mut self, session: SessionId, number: u32) {
        self.end_wait(session, number);
        let handle = self.consumers.get_mut(&session).and_then(|it| it.readers.remove(&number));
        if let Some(Handle { id, queue, .. }) = handle {
            self.queues.get_mut(&queue).into_iter().for_each(|queue| queue.leave(id));
            self.end_if_deserted(session, &queue);
        }
    }

    pub(super) fn close_readers(&mut self, session: SessionId) {
        let numbers = self.consumers.get(&session).map(|it| it.readers.keys().copied().collect());
        numbers
            .into_iter()
            .flat_map(Vec::into_iter)
            .for_each(|number| self.close_reader(session, number));
    }

    pub(super) fn get(
        &mut self,
        session: SessionId,
        number: u32,
        limit: Limit,
        until: Option<Instant>,
        reply: Reply<Vec<Delivery>>,
    ) {
        self.end_wait(session, number);
        match limit.messages {
            0 => self.stage.reply(reply, Ok(Vec::new())),
            _ => self.wait(session, number, limit, until, reply),
        }
    }

    fn wait(
        &mut self,
        session: SessionId,
        number: u32,
        limit: Limit,
        until: Option<Instant>,
        reply: Reply<Vec<Delivery>>,
    ) {
        match self.waiter(session, number, limit) {
            Ok((queue, id, path, limit)) => self.waiting.push(Waiter {
                session,
                queue,
                asker: Some(Asker { number, id, path, reply }),
                limit,
                until,
            }),
            Err(refusal) => {
                self.handle_of(session, number).into_iter().for_each(|it| it.is_waiting = false);
                self.stage.reply(reply, Err(refusal))
            }
        }
    }

    /// A reload may have changed what the address of a waiting get stands for.
    pub(super) fn redirect_gets(&mut self) {
        for waiter in std::mem::take(&mut self.waiting) {
            match waiter.asker {
                Some(asker) => {
                    self.wait(waiter.session, asker.number, waiter.limit, waiter.until, asker.reply)
                }
                None => self.waiting.push(waiter),
            }
        }
    }

    fn waiter(
        &mut self,
        session: SessionId,
        number: u32,
        limit: Limit,
    ) -> Checked<(Name, ReaderId, Vec<Name>, Limit)> {
        let Some(handle) = self.handle_of(session, number) else {
            return Err(Reason::BadRequest.because("the get is for no open consumer"));
        };
        let (id, filter, former) = (handle.id, handle.filter.clone(), handle.queue.clone());
        let (name, path) = match handle.address.clone() {
            Some(address) => self.path_for_get(session, &address)?,
            None => (former.clone(), Vec::new()),
        };
        self.check_get_allowed(&path)?;
        if let Some(former) = self.queues.get_mut(&former).filter(|_| former != name) {
            former.leave(id);
        }
        let queue = self.queues.get_mut(&name).ok_or_else(topics::removed)?;
        queue.join(id, session, &filter);
        // A failed get counts against all that it held, so where that matters it holds one.
        let limit =
            if queue.def.max_deliveries.is_some() { Limit { messages: 1, ..limit } } else { limit };
        if let Some(handle) = self.handle_of(session, number) {
            (handle.queue, handle.is_waiting) = (name.clone(), true);
        }
        Ok((name, id, path, limit))
    }

    fn handle_of(&mut self, session: SessionId, number: u32) -> Option<&mut Handle> {
        self.consumers.get_mut(&session)?.readers.get_mut(&number)
    }

    fn path_for_get(&self, session: SessionId, address: &Address) -> Checked<(Name, Vec<Name>)> {
        let path = self.path_to(address)?;
        let queue = self.end_of(&path, address)?;
        let name = queue.name.clone();
        let why = match name.dynamic_kind() {
            _ if queue.is_transmission() => format!(
                "{name} is a transmission queue, and only its channel takes messages from it; \
                 `browse {name}` shows them"
            ),
            Some(DynamicQueueKind::Subscription | DynamicQueueKind::Retained) => {
                format!("{name} is read only by subscribing")
            }
            _ if queue.audience.claim.is_some_and(|(owner, _)| owner != session) => {
                let detail = format!("another program has opened {name} for itself alone");
                return Err(Reason::InUse.because(detail));
            }
            _ => return self.check_maker(session, &name).map(|()| (name, path)),
        };
        Err(Reason::WrongType.because(why))
    }

    fn end_wait(&mut self, session: SessionId, number: u32) {
        if self.handle_of(session, number).is_some_and(|handle| handle.is_waiting) {
            let is_it = |waiter: &Waiter| {
                waiter.session == session
                    && waiter.asker.as_ref().is_some_and(|it| it.number == number)
            };
            self.dismiss(|_, waiter| is_it(waiter).then(|| Ok(Vec::new())));
        }
    }

    /// Answers each get for which `answer` has one.
    pub(super) fn dismiss(
        &mut self,
        answer: impl Fn(&Self, &Waiter) -> Option<Checked<Vec<Delivery>>>,
    ) {
        for waiter in std::mem::take(&mut self.waiting) {
            match (&waiter.asker, answer(self, &waiter)) {
                (Some(_), Some(answer)) => self.answer_get(waiter, answer),
                _ => self.waiting.push(waiter),
            }
        }
    }

    pub(super) fn answer_get(&mut self, waiter: Waiter, answer: Checked<Vec<Delivery>>) {
        let Waiter { session, asker: Some(Asker { number, reply, .. }), .. } = waiter else {
            return;
        };
        self.handle_of(session, number).into_iter().for_each(|it| it.is_waiting = false);
        self.stage.reply(reply, answer);
    }

    pub(super) fn end_delays(&mut self) {
        let now = self.stage.wall();
        while let Some(name) = self.stage.delays.take_due(now) {
            let Some(queue) = self.queues.get_mut(&name) else { continue };
            queue.end_delays(now);
            queue.next_delay().into_iter().for_each(|time| self.stage.delays.set(&name, time));
        }
    }

    /// Says whether the get is answered.
    pub(super) fn serve_get(
        &mut self,
        store: &mut dyn Store,
        waiter: &Waiter,
        asker: &Asker,
        contents: &mut Contents,
    ) -> Result<Option<Checked<Vec<Delivery>>>> {
        let mut answer = match self.lease(store, waiter, asker.id) {
            Err(error @ StoreError::Unreadable { .. }) => Err(unreadable(&error)),
            answer => answer?,
        };
        if answer.as_ref().is_ok_and(Vec::is_empty) {
            let has_unread =
                self.queues.get(&waiter.queue).is_some_and(|it| it.has_unread_for(asker.id));
            self.unfinished |= has_unread;
            if has_unread || waiter.until.is_none_or(|until| until > self.stage.instant()) {
                return Ok(None);
            }
        }
        answer.iter_mut().flatten().for_each(|got| contents.share(&mut got.message.content));
        Ok(Some(answer))
    }

    fn lease(
        &mut self,
        store: &mut dyn Store,
        waiter: &Waiter,
        id: ReaderId,
    ) -> Result<Checked<Vec<Delivery>>> {
        // The store still has what has just been removed, and this reader's cursor may be before it.
        let is_ready = |queue: &&mut Queue| {
            queue.has_unread_for(id) && queue.shrunk_in != Some(self.stage.number())
        };
        let Some(queue) = self.queues.get_mut(&waiter.queue).filter(is_ready) else {
            return Ok(Ok(Vec::new()));
        };
        let leases = &mut self.consumers.entry(waiter.session).or_default().leases;
        let messages = waiter.limit.messages.min(MAX_LEASES - leases.len());
        if messages == 0 {
            return Ok(Err(holds_too_many()));
        }
        let times = (self.stage.wall(), self.stage.committed_n());
        let Found { wanted, unfit } =
            queue.search(store, id, Limit { messages, ..waiter.limit }, times)?;
        queue
            .next_delay()
            .into_iter()
            .for_each(|time| self.stage.delays.advance(&queue.name, time));
        let outlasts_restart = queue.name.dynamic_kind() != Some(DynamicQueueKind::Temporary)
            && !self.topics.is_plain_subscription(&queue.name);
        let is_recorded = |item: &reading::Item| outlasts_restart && item.lane.persistent;
        let recorded = wanted.iter().map(|(item, _)| item).filter(|item| is_recorded(item));
        let handout =
            self.handouts.begin(queue.id, recorded.map(|item| (item.lane, item.span)).collect());
        let deliver = |(item, member): (reading::Item, _)| {
            let (n, lane) = (item.n(), item.lane);
            let handout = handout.filter(|_| is_recorded(&item));
            leases.insert(n, Box::new(Lease::begin(queue, &item, id, member, handout)));
            Delivery { n, lane, in_doubt: None, message: item.message }
        };
        let deliveries = wanted.into_iter().map(deliver).collect();
        self.remove_unfit(store, &waiter.queue, unfit).map(|()| Ok(deliveries))
    }
}

#[cfg(test)]
mod tests;
