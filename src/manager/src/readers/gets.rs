//! Gets, from when they are asked until they have leased messages or run out of time.

use super::contents::SharedContents;
use super::leases::{Lease, too_many_leases_refusal};
use super::{Readers, subscription_removed_refusal};
use crate::base::Base;
use crate::outcome::{Checked, refuse_unreadable};
use crate::queue::{Found, Item, ReaderId};
use crate::request::{Reply, SessionId};
use crate::router::Router;
use crate::stage::Stage;
use std::time::Instant;
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_core::wire::command::{Delivery, MAX_LEASES};
use xmitq_store::{Limit, Result, Store};

pub struct WaitingGet {
    pub(super) session: SessionId,
    /// The session's number for the reader.
    number: u32,
    source: Source,
    limit: Limit,
    /// A get with no deadline waits forever.
    deadline: Option<Instant>,
    reply: Reply<Vec<Delivery>>,
}

/// Where a get takes its messages from.
struct Source {
    reader: ReaderId,
    queue: Name,
    /// The aliases on the way, and then the queue. This is empty for a subscription.
    path: Vec<Name>,
}

impl Readers {
    /// Replaces any get of this reader that still waits. [`Readers::serve`] replies to the new one.
    pub fn get(
        &mut self,
        base: &mut Base,
        session: SessionId,
        number: u32,
        limit: Limit,
        deadline: Option<Instant>,
        reply: Reply<Vec<Delivery>>,
    ) {
        self.cancel_get(&mut base.stage, session, number);
        if limit.messages == 0 {
            return base.stage.reply(reply, Ok(Vec::new()));
        }
        let source = match self.join_queue(base, session, number) {
            Ok(source) => source,
            Err(refusal) => return base.stage.reply(reply, Err(refusal)),
        };
        // A failed get counts as a failed delivery of every message that it held. So on a queue
        // with `max_deliveries`, a get takes only one message.
        let counts_deliveries = base.queues.existing(&source.queue).def.max_deliveries.is_some();
        let limit = if counts_deliveries { Limit { messages: 1, ..limit } } else { limit };
        self.waiting.push(WaitingGet { session, number, source, limit, deadline, reply });
    }

    /// Resolves the reader's address, moves the reader to that queue, and marks it as waiting.
    fn join_queue(&mut self, base: &mut Base, session: SessionId, number: u32) -> Checked<Source> {
        let reader = self.sessions.get(&session).and_then(|consumer| consumer.readers.get(&number));
        let reader = reader.ok_or_else(|| {
            Reason::BadRequest.because(
                "cannot get messages, because the program has not opened this consumer, or has \
                 already closed it",
            )
        })?;
        let (name, path) = match &reader.address {
            Some(address) => {
                let (queue, path) = self.find_queue(base, session, address)?;
                (queue.name.clone(), path)
            }
            None => (reader.queue.clone(), Vec::new()),
        };
        base.catalog.check_get_allowed(&path)?;
        if reader.queue != name
            && let Some(former) = base.queues.get_mut(&reader.queue)
        {
            former.leave(reader.id);
        }
        let queue = base.queues.get_mut(&name).ok_or_else(subscription_removed_refusal)?;
        queue.join(reader.id, session, &reader.filter);

        let reader = self.reader_mut(session, number).expect("the reader has just been found");
        reader.queue.clone_from(&name);
        reader.is_waiting = true;
        Ok(Source { reader: reader.id, queue: name, path })
    }

    /// Asks each waiting get again, since a reload may have changed what its address resolves to.
    pub fn redirect_gets(&mut self, base: &mut Base) {
        for get in std::mem::take(&mut self.waiting) {
            self.stop_waiting(&get);
            self.get(base, get.session, get.number, get.limit, get.deadline, get.reply);
        }
    }

    /// If the reader has a waiting get, replies to it with no messages.
    pub(super) fn cancel_get(&mut self, stage: &mut Stage, session: SessionId, number: u32) {
        if self.reader_mut(session, number).is_some_and(|reader| reader.is_waiting) {
            self.end_gets(stage, |get| {
                (get.session == session && get.number == number).then(|| Ok(Vec::new()))
            });
        }
    }

    pub fn refuse_gets_on(&mut self, stage: &mut Stage, queue: &Name, why: &Refusal) {
        self.end_gets(stage, |get| (get.source.queue == *queue).then(|| Err(why.clone())));
    }

    pub fn refuse_inhibited_gets(&mut self, base: &mut Base) {
        self.end_gets(&mut base.stage, |get| {
            base.catalog.check_get_allowed(&get.source.path).err().map(Err)
        });
    }

    /// Replies to each waiting get for which `result_for` gives a result.
    fn end_gets(
        &mut self,
        stage: &mut Stage,
        result_for: impl Fn(&WaitingGet) -> Option<Checked<Vec<Delivery>>>,
    ) {
        for get in std::mem::take(&mut self.waiting) {
            match result_for(&get) {
                Some(result) => self.end_get(stage, get, result),
                None => self.waiting.push(get),
            }
        }
    }

    fn end_get(&mut self, stage: &mut Stage, get: WaitingGet, result: Checked<Vec<Delivery>>) {
        self.stop_waiting(&get);
        stage.reply(get.reply, result);
    }

    fn stop_waiting(&mut self, get: &WaitingGet) {
        let reader = self.reader_mut(get.session, get.number);
        reader.expect("a get ends before its reader is closed").is_waiting = false;
    }

    /// The first deadline of a waiting get.
    pub fn deadline(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(|get| get.deadline).min()
    }

    /// The time of the wall clock at which the first delayed message is due.
    pub fn next_delay(&self) -> Option<u64> {
        self.delay_timers.next()
    }

    /// Replies to each waiting get that finds messages or has run out of time.
    pub fn serve(&mut self, store: &mut dyn Store, router: &mut Router) -> Result<()> {
        self.end_delays(router.base);
        let mut contents = SharedContents::default();
        for get in std::mem::take(&mut self.waiting) {
            let mut result = self.lease(store, router, &get).or_else(refuse_unreadable)?;
            if let Ok(deliveries) = &mut result {
                if deliveries.is_empty() && keeps_waiting(router.base, &get) {
                    self.waiting.push(get);
                    continue;
                }
                for delivery in deliveries {
                    contents.share(&mut delivery.message.content);
                }
            }
            self.end_get(&mut router.base.stage, get, result);
        }
        Ok(())
    }

    fn end_delays(&mut self, base: &mut Base) {
        let now = base.stage.wall();
        while let Some(name) = self.delay_timers.take_due(now) {
            // A reload may have removed the queue.
            let Some(queue) = base.queues.get_mut(&name) else { continue };
            queue.end_delays(now);
            if let Some(time) = queue.next_delay() {
                self.delay_timers.set(&name, time);
            }
        }
    }

    /// Takes one step of the get's search, and leases what that finds.
    fn lease(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        get: &WaitingGet,
    ) -> Result<Checked<Vec<Delivery>>> {
        let Base { queues, stage, .. } = &mut *router.base;
        let reader = get.source.reader;
        let queue = queues.existing_mut(&get.source.queue);
        // The store still has what has just been removed, and this reader's cursor may be before it.
        let has_staged_removal = queue.last_removal_batch == Some(stage.batch_number());
        if !queue.has_unread_for(reader) || has_staged_removal {
            return Ok(Ok(Vec::new()));
        }
        let consumer = self.sessions.get_mut(&get.session).expect("a get ends with its session");
        let messages = get.limit.messages.min(MAX_LEASES - consumer.leases.len());
        if messages == 0 {
            return Ok(Err(too_many_leases_refusal()));
        }
        let limit = Limit { messages, ..get.limit };
        let Found { matches, unusable } =
            queue.search(store, reader, limit, stage.wall(), stage.committed_n())?;
        if let Some(time) = queue.next_delay() {
            self.delay_timers.bring_forward(&queue.name, time);
        }

        let ends_with_run = queue.ends_with_run;
        let outlasts_restart = |item: &Item| item.lane.persistent && !ends_with_run;
        let lasting = matches.iter().map(|(item, _)| item).filter(|item| outlasts_restart(item));
        let handout =
            self.handouts.begin(queue.id, lasting.map(|item| (item.lane, item.span)).collect());
        let lease = |(item, membership): (Item, _)| {
            let handout = handout.filter(|_| outlasts_restart(&item));
            let lease = Lease::begin(queue, &item, reader, membership, handout);
            consumer.leases.insert(item.n(), Box::new(lease));
            Delivery { n: item.n(), lane: item.lane, in_doubt: None, message: item.message }
        };
        let deliveries = matches.into_iter().map(lease).collect();
        router.remove_unusable(store, &get.source.queue, unusable)?;
        Ok(Ok(deliveries))
    }
}

/// Whether a get that has found nothing goes on. A search is finished even after the deadline.
fn keeps_waiting(base: &mut Base, get: &WaitingGet) -> bool {
    if base.queues.existing(&get.source.queue).has_unread_for(get.source.reader) {
        base.stage.request_turn();
        return true;
    }
    get.deadline.is_none_or(|deadline| deadline > base.stage.instant())
}
