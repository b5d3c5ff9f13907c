//! Moving and discarding messages that an operator has chosen.

use super::put::Load;
use super::*;
use crate::message::Message;

#[derive(Debug)]
pub struct Fix {
    pub lane: Lane,
    pub n: u64,
    /// What it is to be, and where. None to discard it.
    pub onto: Option<(Message, Vec<Target>)>,
}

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
    ) -> Result<Event> {
        let mut state = self.repairs.remove(&session).unwrap_or_default();
        let mut outcomes = Vec::new();
        for Fix { lane, n, onto } in fixes {
            let outcome = self.check_free(store, name, lane, n)?.and_then(|()| {
                onto.iter().try_for_each(|onto| self.admit_moved(&mut state, onto, dry_run))
            });
            if outcome.is_ok() && !dry_run {
                self.remove(name, lane, Span::only(n));
                onto.into_iter()
                    .for_each(|(message, targets)| self.arrive_again(message, &targets));
            }
            outcomes.push(outcome);
        }
        self.repairs.insert(session, state);
        Ok(Event::Repaired(outcomes))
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

    fn admit_moved(
        &mut self,
        state: &mut Repairing,
        (message, targets): &(Message, Vec<Target>),
        dry_run: bool,
    ) -> Checked {
        let (load, names) =
            (Load::of([&message.content]), targets.iter().map(|target| &target.queue));
        if let Some(refusal) = names.clone().find_map(|name| state.blocked.get(name)) {
            return Err(refusal.clone());
        }
        let admitted = self.admit(targets, load).and_then(|()| {
            names.clone().try_for_each(|name| {
                let mut load = load;
                load.messages += state.planned.get(name).copied().unwrap_or(0);
                self.admit_to(name, load)
            })
        });
        match &admitted {
            Ok(()) if dry_run => {
                names.for_each(|name| *state.planned.entry(name.clone()).or_default() += 1)
            }
            Err(refusal) if refusal.reason.is_transient() => {
                state.blocked.extend(names.map(|name| (name.clone(), refusal.clone())))
            }
            _ => {}
        }
        admitted
    }

    fn arrive_again(&mut self, Message { mut envelope, content }: Message, targets: &[Target]) {
        let had_arrived = match envelope.dead_letter.take() {
            Some(dead) => dead.why.reason == Reason::TooManyDeliveries,
            None => envelope.destination.is_none(),
        };
        (envelope.deliveries, envelope.hops) = (0, 0);
        self.enter(targets, &envelope, &content);
        if !had_arrived {
            self.announce_arrival(targets, &envelope, &content);
        }
    }
}
