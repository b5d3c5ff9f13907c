//! The queue manager's side of a receiving channel: delivery rules 3 and 5 of
//! `docs/design.md`.

use super::records::Origin;
use super::*;
use crate::message::{Envelope, Message, Position, Priority, Refusal, RunId};
use crate::wire::{Question, Transfer};
use std::collections::btree_map::Entry;

pub struct Inbound {
    channel: Name,
    origin: Origin,
    /// Earlier sessions' commits are done, and their marks reported.
    ready: bool,
    /// The marks that this session has touched.
    marks: BTreeMap<(Priority, RunId), u64>,
    /// Its last put failed.
    blocked: bool,
}

impl Inbound {
    fn mark(&mut self, store: &mut dyn Store, priority: Priority, run: RunId) -> Result<&mut u64> {
        Ok(match self.marks.entry((priority, run)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(
                self.origin.load_mark(store, priority, run)?.map_or(0, |mark| mark.position.n),
            ),
        })
    }
}

impl Manager {
    /// The old session is shut out at once. Its staged writes are committed before the
    /// marks are read, because reads wait for the commit.
    pub(super) fn begin_receiving(
        &mut self,
        session: SessionId,
        channel: Name,
        partner: Name,
        question: Question,
    ) {
        let origin = Origin { partner: partner.clone(), queue: question.queue };
        for (old, _) in self.inbound.extract_if(.., |_, inbound| inbound.origin == origin) {
            self.stage.reply(old, Event::Replaced);
        }
        let inbound = Inbound {
            channel: channel.clone(),
            origin,
            ready: false,
            marks: BTreeMap::new(),
            blocked: false,
        };
        self.inbound.insert(session, inbound);
        self.reads.push_back((session, Request::Receive { channel, partner, question }));
    }

    pub(super) fn report_marks(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        question: &Question,
    ) -> Result<Event> {
        let Some(inbound) = self.inbound.get_mut(&session) else { return Ok(Event::Replaced) };
        inbound.ready = true;
        let mut marks = Vec::new();
        for &(priority, run) in &question.lanes {
            marks.extend(inbound.origin.load_mark(store, priority, run)?);
        }
        Ok(Event::Marks { store: store.id(), marks })
    }

    pub(super) fn settle(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        arrivals: Vec<Arrival>,
        divert: bool,
    ) -> Result<()> {
        let event = match self.inbound.remove(&session) {
            Some(mut inbound) if inbound.ready => {
                let event = self.settle_in_order(store, &mut inbound, arrivals, divert)?;
                self.inbound.insert(session, inbound);
                event
            }
            Some(_) => out_of_turn(),
            None => Event::Replaced,
        };
        self.stage.reply(session, event);
        Ok(())
    }

    /// The messages and their marks go into one batch.
    fn settle_in_order(
        &mut self,
        store: &mut dyn Store,
        inbound: &mut Inbound,
        mut arrivals: Vec<Arrival>,
        divert: bool,
    ) -> Result<Event> {
        let (mut settled, mut raised, mut stale) = (Settled::default(), BTreeMap::new(), None);
        for arrival in &arrivals {
            let (lane, Position { run, n }) = (arrival.transfer.lane(), arrival.transfer.position);
            if lane.persistent && n <= *inbound.mark(store, lane.priority, run)? {
                stale = Some(
                    Reason::AlreadyDelivered
                        .because("the partner sent a message that is already settled"),
                );
                break;
            }
            match self.dispose(inbound, arrival, divert) {
                Ok(dead) => settled.dead.extend(dead),
                Err(failure) => {
                    settled.failure = Some(failure);
                    break;
                }
            }
            settled.count += 1;
            if lane.persistent {
                *inbound.mark(store, lane.priority, run)? = n;
                raised.insert((lane.priority, run), n);
            }
        }
        for ((priority, run), n) in raised {
            self.stage.push_synced(inbound.origin.save_mark(priority, run, n));
        }
        inbound.blocked = settled.failure.is_some();
        settled.rest = arrivals.split_off(settled.count);
        Ok(stale.map_or(Event::Settled(settled), Event::Refused))
    }

    /// Returns the reason if the message became a dead letter.
    fn dispose(
        &mut self,
        inbound: &Inbound,
        arrival: &Arrival,
        divert: bool,
    ) -> std::result::Result<Option<Refusal>, Refusal> {
        let Transfer { message: Message { envelope, content }, .. } = &arrival.transfer;
        // What the partner says of deliveries and dead letters is about its own queues.
        let envelope = || Envelope {
            hops: envelope.hops.saturating_add(1),
            deliveries: 0,
            received_from: Some(inbound.origin.partner.clone()),
            dead_letter: None,
            ..envelope.clone()
        };
        let why = match &arrival.disposal {
            Disposal::DeadLetter(why) => why.as_ref().clone(),
            disposal => match self.deliver(envelope(), content) {
                Ok(()) => return Ok(None),
                Err(why) if *disposal == Disposal::DeliverOrDeadLetter => why,
                Err(why) if divert && !why.reason.is_transient() => why,
                Err(why) => return Err(why),
            },
        };
        self.check_disk(content)?;
        self.dead_letter(
            &Message { envelope: envelope(), content: content.clone() },
            &why,
            &inbound.channel,
        )?;
        Ok(Some(why))
    }

    fn deliver(
        &mut self,
        envelope: Envelope,
        content: &crate::message::Content,
    ) -> std::result::Result<(), Refusal> {
        let Some(destination) = &envelope.destination else {
            return Err(Reason::UnknownQueue.because("the message names no destination"));
        };
        let targets = self.resolver.resolve(destination)?;
        if targets.iter().any(|target| target.onward.is_some()) {
            return Err(Reason::NotAuthorized.because(format!(
                "{destination} is not a local queue of {}, and a partner may put to no other kind",
                self.name
            )));
        }
        self.place(&targets, envelope, content)
    }

    pub(super) fn announce_room(&mut self) {
        for (&session, inbound) in &mut self.inbound {
            if std::mem::take(&mut inbound.blocked) {
                self.stage.reply(session, Event::Room);
            }
        }
    }
}
