//! The sessions of programs that read: their readers and temporary queues, their waiting [`gets`],
//! and the messages that they hold as [`leases`].

mod contents;
mod gets;
mod handouts;
mod leases;
#[cfg(test)]
mod tests;
mod usage;
mod waiting;

pub use leases::{Lease, too_many_leases_refusal};
pub use waiting::Wait;

use crate::base::Base;
use crate::outcome::Checked;
use crate::queue::{Queue, ReaderId};
use crate::request::SessionId;
use crate::timers::Timers;
use handouts::Handouts;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use waiting::WaitingGets;
use xmitq_core::config::QueueDef;
use xmitq_core::message::{Address, DynamicQueueKind, Filter, Name, Reason, Refusal};
use xmitq_core::wire::command::BrowseScope;
use xmitq_store::{Result, Store};

/// The most temporary queues that one session may have.
const MAX_TEMPORARIES: usize = 1024;

pub struct Readers {
    sessions: BTreeMap<SessionId, Consumer>,
    last_id: ReaderId,
    /// The queue of each waiting get is open.
    waiting: WaitingGets,
    /// The effort that long searches may spend in the next turn.
    search_effort: usize,
    handouts: Handouts,
    /// When the delay of a message on each queue ends.
    delay_timers: Timers,
}

/// What one program's session has open and holds.
#[derive(Default)]
struct Consumer {
    user: String,
    /// The readers, by the numbers that the session has given them.
    readers: BTreeMap<u32, OpenReader>,
    /// The leases, by the `n` of their messages.
    leases: BTreeMap<u64, Box<Lease>>,
    temporaries: BTreeSet<Name>,
}

struct OpenReader {
    id: ReaderId,
    /// The address is resolved again for each get. The reader of a subscription has none.
    address: Option<Address>,
    /// The queue that the reader last joined. It may have been deleted since.
    queue: Name,
    filter: Arc<Filter>,
}

impl Readers {
    pub fn new(store: &mut dyn Store) -> Self {
        Self {
            sessions: BTreeMap::new(),
            last_id: ReaderId(0),
            waiting: WaitingGets::default(),
            search_effort: 0,
            handouts: Handouts::new(store.cache_id()),
            delay_timers: Timers::default(),
        }
    }

    /// Marks what readers may have seen before this start. Call this once the queues are open.
    pub fn recall_handouts(
        &self,
        store: &mut dyn Store,
        base: &mut Base,
        is_restored: bool,
    ) -> Result<()> {
        self.handouts.recall(store, base, is_restored)
    }

    /// Stages the records of this turn's gets. Staging them holds back every reply, so call this
    /// late in the turn.
    pub fn stage_handouts(&mut self, base: &mut Base) {
        self.handouts.stage(&mut base.stage);
    }

    /// Call this before the last commit of an orderly stop.
    pub fn shut_down(&mut self, base: &mut Base) {
        for queue in base.queues.iter() {
            self.handouts.forget_cache(queue.id, &mut base.stage);
        }
    }

    pub fn check_unused(&self, session: SessionId, number: u32) -> Checked {
        if self
            .sessions
            .get(&session)
            .is_some_and(|consumer| consumer.readers.contains_key(&number))
        {
            return Err(Reason::BadRequest.because(
                "cannot open the consumer, because a consumer with the same identifying number is \
                 already open on this connection",
            ));
        }
        Ok(())
    }

    pub fn open_queue(
        &mut self,
        base: &mut Base,
        session: SessionId,
        number: u32,
        user: String,
        address: Address,
        filter: Filter,
    ) -> Checked {
        self.check_unused(session, number)?;
        let name = self.find_queue(base, session, &address)?.0.name.clone();
        self.add_reader(
            base.queues.existing_mut(&name),
            session,
            number,
            user,
            Some(address),
            filter,
        );
        Ok(())
    }

    /// The caller must have called [`Readers::check_unused`].
    pub fn open_subscription(
        &mut self,
        queue: &mut Queue,
        session: SessionId,
        number: u32,
        user: String,
    ) {
        self.add_reader(queue, session, number, user, None, Filter::default());
    }

    fn add_reader(
        &mut self,
        queue: &mut Queue,
        session: SessionId,
        number: u32,
        user: String,
        address: Option<Address>,
        filter: Filter,
    ) {
        self.last_id.0 += 1;
        let id = self.last_id;
        let filter = Arc::new(filter);
        queue.join(id, session, &filter);
        let consumer = self.sessions.entry(session).or_default();
        consumer.user = user;
        let reader = OpenReader { id, address, queue: queue.name.clone(), filter };
        consumer.readers.insert(number, reader);
    }

    /// Keeps other sessions from opening the reader's queue.
    pub fn claim(&mut self, base: &mut Base, session: SessionId, number: u32) -> Checked {
        let closed = || {
            Reason::BadRequest.because(
                "cannot take exclusive use of the queue, because the program has not opened this \
                 consumer, or has already closed it",
            )
        };
        let reader = self.reader_mut(session, number).ok_or_else(closed)?;
        let queue = base.queues.get_mut(&reader.queue).ok_or_else(closed)?;
        if queue.reader_count() > 1 {
            return Err(Reason::InUse.because(format!(
                "cannot take exclusive use of queue {}, because it has another consumer",
                queue.name
            )));
        }
        queue.make_exclusive(session, reader.id);
        Ok(())
    }

    /// Returns the queue that the reader has left, if it was open. The session keeps its leases.
    pub fn close_reader(
        &mut self,
        base: &mut Base,
        session: SessionId,
        number: u32,
    ) -> Option<Name> {
        self.cancel_get(base, session, number);
        let reader = self.sessions.get_mut(&session)?.readers.remove(&number)?;
        if let Some(queue) = base.queues.get_mut(&reader.queue) {
            queue.leave(reader.id);
        }
        Some(reader.queue)
    }

    /// Drops the session's waiting gets, and deletes its temporary queues. Returns the numbers of
    /// its readers, which the caller must close before [`Readers::finish_closing`].
    pub fn begin_closing(&mut self, base: &mut Base, session: SessionId) -> Vec<u32> {
        let Some(consumer) = self.sessions.get_mut(&session) else { return Vec::new() };
        for reader in consumer.readers.values() {
            self.waiting.remove(reader.id);
        }
        let numbers = consumer.readers.keys().copied().collect();
        for name in std::mem::take(&mut consumer.temporaries) {
            self.delete_queue(base, &name, &queue_deleted_refusal(&name));
        }
        numbers
    }

    pub fn make_temporary(&mut self, base: &mut Base, session: SessionId) -> Checked<Name> {
        let temporaries = &mut self.sessions.entry(session).or_default().temporaries;
        if temporaries.len() >= MAX_TEMPORARIES {
            let detail = format!(
                "cannot create another temporary queue, because a connection can have at most \
                 {MAX_TEMPORARIES} temporary queues"
            );
            return Err(Reason::BadRequest.because(detail));
        }
        let queue = base.queues.create_dynamic(
            &mut base.stage,
            &mut base.ids,
            DynamicQueueKind::Temporary,
            QueueDef::without_limits(),
        );
        queue.ends_with_run = true;
        temporaries.insert(queue.name.clone());
        Ok(queue.name.clone())
    }

    /// Returns how many messages go with the queue.
    pub fn delete_temporary(
        &mut self,
        base: &mut Base,
        session: SessionId,
        name: &Name,
    ) -> Checked<u64> {
        if !self
            .sessions
            .get_mut(&session)
            .is_some_and(|consumer| consumer.temporaries.remove(name))
        {
            return Err(Reason::UnknownQueue.because(format!(
                "cannot delete {name}, because it is not a temporary queue that this connection \
                 created"
            )));
        }
        Ok(self.delete_queue(base, name, &queue_deleted_refusal(name)))
    }

    /// Deletes the queue of a subscription that has ended, and returns how many messages go with it.
    pub fn delete_subscription_queue(&mut self, base: &mut Base, name: &Name) -> u64 {
        self.delete_queue(base, name, &subscription_removed_refusal())
    }

    /// Gets that wait on the queue are refused with `why`.
    fn delete_queue(&mut self, base: &mut Base, name: &Name, why: &Refusal) -> u64 {
        let queue = base.queues.existing(name);
        self.delay_timers.remove(name);
        self.handouts.forget_cache(queue.id, &mut base.stage);
        self.refuse_gets_on(base, name, why);
        base.queues.delete(&mut base.stage, name)
    }

    /// Refuses a temporary queue that another session has made.
    pub fn check_owner(&self, session: SessionId, name: &Name) -> Checked {
        let is_owner = || {
            self.sessions.get(&session).is_some_and(|consumer| consumer.temporaries.contains(name))
        };
        if name.dynamic_kind() == Some(DynamicQueueKind::Temporary) && !is_owner() {
            let detail = format!(
                "{name} is a temporary queue, so only the connection that created it can read it"
            );
            return Err(Reason::NotAuthorized.because(detail));
        }
        Ok(())
    }

    /// Returns the queue that the session may browse at this address.
    pub fn find_to_browse<'a>(
        &self,
        base: &'a Base,
        session: SessionId,
        address: &Address,
        scope: BrowseScope,
    ) -> Checked<&'a Queue> {
        let (queue, path) = base.queues.find_readable(&base.catalog, address)?;
        // A program that looks among the free messages is reading. An operator sees all of them.
        if scope == BrowseScope::Free {
            base.catalog.check_get_allowed(&path)?;
        }
        self.check_owner(session, &queue.name)?;
        Ok(queue)
    }

    fn reader_mut(&mut self, session: SessionId, number: u32) -> Option<&mut OpenReader> {
        self.sessions.get_mut(&session)?.readers.get_mut(&number)
    }

    /// Returns the queue that the session may get from at this address, and the path to it.
    fn find_queue<'a>(
        &self,
        base: &'a Base,
        session: SessionId,
        address: &Address,
    ) -> Checked<(&'a Queue, Vec<Name>)> {
        let (queue, path) = base.queues.find_readable(&base.catalog, address)?;
        let name = &queue.name;
        if queue.is_transmission() {
            return Err(Reason::WrongType.because(format!(
                "{name} is a transmission queue, so only its channel can get messages from it; use \
                 `xmitq browse {name}` to see them"
            )));
        }
        if let Some(DynamicQueueKind::Subscription | DynamicQueueKind::Retained) =
            name.dynamic_kind()
        {
            return Err(Reason::WrongType.because(format!(
                "{name} is an internal queue for publications, and consumers cannot get from it \
                 directly; subscribe instead, for example with `xmitq subscribe`"
            )));
        }
        if queue.is_closed_to(session) {
            let detail = match base.catalog.definitions().folders.contains(name) {
                true => format!(
                    "a [[folder]] receives files from queue {name}, so nothing else may get from it"
                ),
                false => format!("another program has opened queue {name} for exclusive use"),
            };
            return Err(Reason::InUse.because(detail));
        }
        self.check_owner(session, name)?;
        Ok((queue, path))
    }
}

fn queue_deleted_refusal(name: &Name) -> Refusal {
    Reason::UnknownQueue.because(format!("queue {name} has been deleted"))
}

fn subscription_removed_refusal() -> Refusal {
    Reason::UnknownSubscription.because("the subscription has been removed")
}
