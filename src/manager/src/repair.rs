//! Moving and discarding messages that an operator has chosen.

use super::put::Load;
use super::*;

/// What one repair has met so far.
#[derive(Default)]
pub struct Repairing {
    /// Queues that have had no room. Later messages for them stay too, which keeps the order.
    blocked: BTreeMap<Name, Refusal>,
    /// What a dry run would have added.
    planned: BTreeMap<Name, u64>,
}

pub fn in_doubt() -> Refusal {
    Reason::InDoubt.because("the partner may have it; its channel settles that by itself, or see `xmitq channel resolve`")
}

impl Manager {
    /// Each message leaves and arrives in one commit.
    pub(super) fn repair(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        name: &Name,
        fixes: Vec<Fix>,
        dry_run: bool,
    ) -> Result<Vec<Checked>> {
        let mut state = self.repairs.remove(&session).unwrap_or_default();
        let mut outcomes = Vec::new();
        let moved = fixes.iter().filter_map(|fix| fix.onto.as_ref());
        self.load_stamps(store, moved.map(|(message, _)| &message.envelope))?;
        for Fix { lane, n, onto } in fixes {
            let mut outcome = self.check_free(store, name, lane, n)?;
            if outcome.is_ok() {
                outcome = onto.map_or(Ok(()), |onto| self.move_onto(&mut state, onto, dry_run));
            }
            if outcome.is_ok() && !dry_run {
                self.remove(name, lane, Span::only(n));
            }
            outcomes.push(outcome);
        }
        self.repairs.insert(session, state);
        Ok(outcomes)
    }

    /// It was chosen from an earlier reading, so it may have been taken since.
    fn check_free(
        &self,
        store: &mut dyn Store,
        name: &Name,
        lane: Lane,
        n: u64,
    ) -> Result<Checked> {
        let gone = || Err(Reason::InUse.because(format!("it has left {name} meanwhile")));
        let Some(queue) = self.queues.get(name) else { return Ok(gone()) };
        Ok(if outbound::count_in(store, queue, lane, Span::only(n))? == 0 {
            gone()
        } else if n <= self.doubt(queue)[lane.index()] {
            Err(in_doubt())
        } else if n <= self.held_by_channel(queue)[lane.index()] {
            Err(Reason::InUse.because("its channel is about to send it; stop the channel first"))
        } else if queue.lane(lane).leased.contains(&n) {
            Err(Reason::InUse.because("a reader holds it"))
        } else {
            Ok(())
        })
    }

    fn move_onto(
        &mut self,
        state: &mut Repairing,
        (message, targets): (Message, Vec<Target>),
        dry_run: bool,
    ) -> Checked {
        let names = targets.iter().map(|target| &target.queue);
        if let Some(refusal) = names.clone().find_map(|name| state.blocked.get(name)) {
            return Err(refusal.clone());
        }
        let moved = match dry_run {
            true => self.try_arrival(&mut state.planned, &message, &targets),
            false => self.arrive_again(message, &targets),
        };
        if let Some(refusal) = moved.as_ref().err().filter(|refusal| refusal.reason.is_transient())
        {
            state.blocked.extend(names.map(|name| (name.clone(), refusal.clone())));
        }
        moved
    }

    fn try_arrival(
        &mut self,
        planned: &mut BTreeMap<Name, u64>,
        message: &Message,
        targets: &[Target],
    ) -> Checked {
        self.plan_arrival(targets, &message.envelope, &message.content)?;
        let load = Load::of([&message.content]);
        let names = targets
            .iter()
            .filter(|target| !target.publishes && !target.is_open())
            .map(|target| &target.queue);
        for name in names.clone() {
            self.admit_to(name, Load { messages: 1 + planned.get(name).unwrap_or(&0), ..load })?;
        }
        names.for_each(|name| *planned.entry(name.clone()).or_default() += 1);
        Ok(())
    }

    fn arrive_again(
        &mut self,
        Message { mut envelope, content }: Message,
        targets: &[Target],
    ) -> Checked {
        let had_arrived = match envelope.dead_letter.take() {
            Some(dead) => {
                matches!(dead.why.reason, Reason::TooManyDeliveries | Reason::RejectedByConsumer)
            }
            None => envelope.destination.is_none(),
        };
        (envelope.deliveries, envelope.hops) = (0, 0);
        envelope.has_uncounted_delivery = false;
        if !had_arrived || targets.iter().any(|target| target.publishes || target.is_open()) {
            return self.place(targets, &envelope, &content);
        }
        self.admit(targets, Load::of([&content])).map(|()| self.enter(targets, &envelope, &content))
    }
}
