//! The queue manager's side of a receiving channel: delivery rules 3 and 5 of
//! `docs/design.md`.

use super::records::Origin;
use super::*;
use std::collections::btree_map::Entry;
use xmitq_core::message::report;
use xmitq_core::message::text::count;
use xmitq_core::message::{Content, DeadLetter, Envelope, Message, Position, Priority};
use xmitq_core::wire::{Marks, ResyncRequest};

pub struct Inbound {
    source: IncomingChannel,
    origin: Origin,
    /// Earlier sessions' commits are done, and their marks reported.
    ready: bool,
    /// The marks that this session has touched.
    marks: BTreeMap<(Priority, RunId), u64>,
    /// How many persistent messages from this origin have been settled in all.
    settled: u64,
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
        source: IncomingChannel,
        question: ResyncRequest,
    ) {
        if let Err(refusal) = self.openings.meet(&source.def, question.store, question.opening) {
            return self.stage.notify(session, ReceiverEvent::Refused(refusal));
        }
        let origin = Origin { partner: source.def.partner.clone(), queue: question.queue };
        let is_old = |inbound: &Inbound| inbound.origin == origin && !Rule::ShutOutOld.is_broken();
        for (old, _) in self.inbound.extract_if(.., |_, inbound| is_old(inbound)) {
            self.stage.notify(old, ReceiverEvent::Replaced);
        }
        let inbound = Inbound {
            source,
            origin,
            ready: false,
            marks: BTreeMap::new(),
            settled: 0,
            blocked: false,
        };
        self.inbound.insert(session, inbound);
        self.reads.push_back((session, Deferred::ReportMarks(question)));
    }

    pub(super) fn report_marks(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        question: &ResyncRequest,
    ) -> Result<ReceiverEvent> {
        let Some(inbound) = self.inbound.get_mut(&session) else {
            return Ok(ReceiverEvent::Replaced);
        };
        inbound.ready = true;
        let mut marks = Vec::new();
        for &(priority, run) in &question.lanes {
            marks.extend(inbound.origin.load_mark(store, priority, run)?);
        }
        let settled = inbound.origin.load_settled(store)?;
        inbound.settled = settled;
        if let Some((_, confirmed)) = question.settled.filter(|(to, _)| *to == store.id())
            && confirmed > settled
        {
            let warning = format!(
                "{}: this store has forgotten at least {} that it confirmed to {}, as after a \
                 restore; they cannot be sent again",
                inbound.source.def.key(),
                count(confirmed - settled, "message"),
                inbound.origin.partner,
            );
            self.warn_forgotten(warning);
        }
        let (opening, settled) = (Some(self.opening), Some(settled));
        Ok(ReceiverEvent::Marks(Marks { store: store.id(), marks, opening, settled }))
    }

    /// The number is a partner's word, so a faulty one could otherwise add warnings without end.
    fn warn_forgotten(&mut self, warning: String) {
        const MAX_WARNINGS: usize = 1000;
        if self.warnings.len() < MAX_WARNINGS {
            self.warn_once(&warning);
        }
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
            Some(_) => ReceiverEvent::Refused(
                Reason::BadRequest.because("the marks have not been reported yet"),
            ),
            None => ReceiverEvent::Replaced,
        };
        self.stage.notify(session, event);
        Ok(())
    }

    /// The messages and their marks go into one batch.
    fn settle_in_order(
        &mut self,
        store: &mut dyn Store,
        inbound: &mut Inbound,
        mut arrivals: Vec<Arrival>,
        divert: bool,
    ) -> Result<ReceiverEvent> {
        let (mut settled, mut raised, mut stale) = (Settled::default(), BTreeMap::new(), None);
        self.load_stamps(store, arrivals.iter().map(|it| &it.transfer.message.envelope))?;
        for arrival in &arrivals {
            let (lane, Position { run, n }) = (arrival.transfer.lane(), arrival.transfer.position);
            if lane.persistent && n <= *inbound.mark(store, lane.priority, run)? {
                stale = Some(
                    Reason::AlreadyDelivered
                        .because("the partner sent a message that is already settled"),
                );
                break;
            }
            match self.dispose(&inbound.source, arrival, divert) {
                Ok(undelivered) => settled.undelivered.extend(undelivered),
                Err(failure) => {
                    settled.failure = Some(failure);
                    break;
                }
            }
            settled.count += 1;
            if lane.persistent && !Rule::SettleWithMark.is_broken() {
                *inbound.mark(store, lane.priority, run)? = n;
                raised.insert((lane.priority, run), n);
                inbound.settled += 1;
            }
        }
        if !raised.is_empty() {
            self.stage.push(inbound.origin.save_settled(inbound.settled));
        }
        for ((priority, run), n) in raised {
            self.stage.push_synced(inbound.origin.save_mark(priority, run, n));
        }
        inbound.blocked = settled.failure.is_some();
        settled.rest = arrivals.split_off(settled.count);
        Ok(stale.map_or(ReceiverEvent::Settled(settled), ReceiverEvent::Refused))
    }

    /// None if the message was delivered.
    fn dispose(
        &mut self,
        source: &IncomingChannel,
        Arrival { transfer, disposal, as_arrived }: &Arrival,
        divert: bool,
    ) -> Checked<Option<Undelivered>> {
        let source = &*source.for_message(&transfer.message.envelope);
        let (content, author) =
            (&transfer.message.content, source.author(&transfer.message.content));
        let envelope = self.receive(source, &transfer.message, author.as_deref());
        let (why, exits) = match disposal {
            Disposal::Reject(why) => (*why.clone(), source.def.exits.message_names()),
            Disposal::Skip(why) => (*why.clone(), Vec::new()),
            _ if envelope.has_lapsed(self.stage.wall()) => {
                self.check_disk(put::Load::of([content]))?;
                self.report_expiry(
                    &Message { envelope, content: content.clone() },
                    &source.def.name,
                );
                return Ok(Some(Undelivered::Dropped(
                    Reason::Expired.because("its time was up on arrival"),
                )));
            }
            _ => match self.put_arrival(source, &envelope, content, author.as_deref()) {
                Ok(()) => return Ok(None),
                Err(why) if *disposal == Disposal::DeliverOrDeadLetter => (why, Vec::new()),
                Err(why) if divert && !why.reason.is_transient() => (why, Vec::new()),
                Err(why) => return Err(why),
            },
        };
        self.check_disk(put::Load::of([content]))?;
        let (channel, user) = (Some(source.def.name.clone()), source.user.clone());
        let mut dead = DeadLetter { channel, was_arriving: true, exits, user, ..why.into() };
        if content.encoding().is_some() {
            // A replay must be able to run the exits from the first, once the missing one is added.
            let arrived = as_arrived.as_deref().unwrap_or(&transfer.message);
            let envelope = self.receive(source, arrived, author.as_deref());
            dead.exits = source.def.exits.message_names();
            return self
                .give_up(Message { envelope, content: arrived.content.clone() }, dead)
                .map(Some);
        }
        // A replay makes the same check.
        let needs_authors_authority = transfer.message.envelope.needs_authors_authority;
        let envelope = Envelope { needs_authors_authority, ..envelope };
        self.give_up(Message { envelope, content: content.clone() }, dead).map(Some)
    }

    /// The envelope of this hop. What the partner says of deliveries and dead letters is
    /// about its own queues.
    fn receive(
        &self,
        source: &IncomingChannel,
        message: &Message,
        author: Option<&str>,
    ) -> Envelope {
        let Message { envelope, content } = message;
        let reply_to =
            report::is_wanted(content.report()).then(|| content.headers().reply_to).flatten();
        let is_barred = reply_to.is_some_and(|to| {
            !source.may_report_to(&self.definitions, &to, self.lead(&to), author)
        });
        let has_broker = !self.definitions.broker.is_empty();
        Envelope {
            hops: envelope.hops.saturating_add(1),
            deliveries: 0,
            has_uncounted_delivery: false,
            received_from: Some(source.def.partner.clone()),
            received_as: has_broker.then(|| source.acting_user(author)).flatten(),
            reports_barred: envelope.reports_barred || is_barred,
            dead_letter: None,
            needs_authors_authority: None,
            is_for_any_member: false,
            ..envelope.clone()
        }
    }

    fn put_arrival(
        &mut self,
        source: &IncomingChannel,
        envelope: &Envelope,
        content: &Content,
        author: Option<&str>,
    ) -> Checked {
        let Some(destination) = &envelope.destination else {
            return Err(Reason::UnknownQueue.because("the message names no destination"));
        };
        if destination.queue == Name::notices() && destination.manager.as_ref() == Some(&self.name)
        {
            return self.hear_notice(source, content);
        }
        let targets = self.route_arrival(source, destination, author, envelope.hops)?;
        self.definitions.check_readable(content, &targets)?;
        self.place(&targets, envelope, content)
    }

    pub(super) fn announce_room(&mut self) {
        for (&session, inbound) in &mut self.inbound {
            if std::mem::take(&mut inbound.blocked) {
                self.stage.notify(session, ReceiverEvent::Room);
            }
        }
    }
}
