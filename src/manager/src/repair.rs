//! Moving and discarding messages that an operator has chosen.

use crate::outcome::Checked;
use crate::queue::Queue;
use crate::queue_set::{Load, Removal};
use crate::request::{Fix, RepairOrder, SessionId};
use crate::router::{Router, needs_plan};
use crate::senders::Senders;
use std::collections::BTreeMap;
use xmitq_core::message::{Lane, Message, Name, Reason, Refusal};
use xmitq_core::routing::Target;
use xmitq_history::{Fate, Source, reason};
use xmitq_store::{Head, Result, Span, Store};

/// The refusal to touch a message that a channel may have sent.
pub fn in_doubt_refusal() -> Refusal {
    Reason::InDoubt.because(
        "the message is in doubt, because the partner may already have received it; the channel \
         resolves this automatically once it is connected; if the channel cannot connect, use \
         `xmitq channel resolve`",
    )
}

/// A repair comes in several requests, and lasts as long as its session.
#[derive(Default)]
pub struct Repairs(BTreeMap<SessionId, Repair>);

impl Repairs {
    pub fn for_session(&mut self, session: SessionId) -> &mut Repair {
        self.0.entry(session).or_default()
    }

    pub fn is_any_running(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn close_session(&mut self, session: SessionId) {
        self.0.remove(&session);
    }
}

#[derive(Default)]
pub struct Repair {
    /// The queues that have had no room. Later messages for those queues are refused too, which
    /// keeps the order.
    blocked: BTreeMap<Name, Refusal>,
    /// How many messages a dry run would have added to each queue.
    planned: BTreeMap<Name, u64>,
    /// The outcome of each fix of the current request so far.
    outcomes: Vec<Checked>,
}

impl Repair {
    /// Makes fixes until the stage is full, and returns the rest. A message leaves one queue and
    /// arrives on the next in one commit.
    pub fn apply(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        senders: &Senders,
        order: &RepairOrder,
        fixes: Vec<Fix>,
    ) -> Result<Vec<Fix>> {
        let &RepairOrder { ref queue, ref user, is_redirect, dry_run } = order;
        let why = if is_redirect { reason::REDIRECTED } else { reason::REPLAYED };
        let moves = fixes.iter().filter_map(|fix| fix.onto.as_ref());
        router.dedupe.load_stamps(store, moves.map(|(message, _)| &message.envelope))?;
        let free = find_free(store, router.base.queues.get(queue), senders, queue, &fixes)?;
        let mut fixes = fixes.into_iter();
        for (span, Fix { lane, n, id, onto }) in free.into_iter().zip(&mut fixes) {
            let outcome = span.and_then(|span| {
                let removal = match onto {
                    Some((message, targets)) => {
                        let source = Source::moved(n).by(Some(user)).because(why);
                        self.move_to(router, message, &targets, source, dry_run)?;
                        Removal::Moved
                    }
                    None => Removal::Ended(Fate::Discarded { user: Some(user), reason: None }, id),
                };
                if !dry_run {
                    router.base.queues.remove(&mut router.base.stage, queue, lane, span, removal);
                }
                Ok(())
            });
            self.outcomes.push(outcome);
            if router.base.stage.is_full() {
                break;
            }
        }
        Ok(fixes.collect())
    }

    pub fn take_outcomes(&mut self) -> Vec<Checked> {
        std::mem::take(&mut self.outcomes)
    }

    fn move_to(
        &mut self,
        router: &mut Router,
        message: Message,
        targets: &[Target],
        source: Source,
        dry_run: bool,
    ) -> Checked {
        if let Some(refusal) = targets.iter().find_map(|target| self.blocked.get(&target.queue)) {
            return Err(refusal.clone());
        }
        let outcome = if dry_run {
            self.check_dry_run_move(router, &message, targets)
        } else {
            put_again(router, message, targets, source)
        };
        if let Err(refusal) = &outcome
            && refusal.reason.is_transient()
        {
            for target in targets {
                self.blocked.insert(target.queue.clone(), refusal.clone());
            }
        }
        outcome
    }

    /// Checks that the targets could take the message, on top of the dry run's earlier ones.
    fn check_dry_run_move(
        &mut self,
        router: &mut Router,
        message: &Message,
        targets: &[Target],
    ) -> Checked {
        router.plan_arrival(targets, &message.envelope, &message.content)?;
        let fixed: Vec<_> =
            targets.iter().filter(|target| !target.publishes && !target.needs_host()).collect();
        for target in &fixed {
            let messages = 1 + self.planned.get(&target.queue).unwrap_or(&0);
            router.admit_to(
                &target.queue,
                Load { messages, ..Load::from_contents([&message.content]) },
            )?;
        }
        for target in fixed {
            *self.planned.entry(target.queue.clone()).or_default() += 1;
        }
        Ok(())
    }
}

/// Checks that the message of each fix is still queued, and that no channel or reader holds it. The
/// operator chose it from an earlier browse, so it may have been taken since. Returns for each
/// message a span that reaches back to its neighbour, so that neighbours are removed together.
fn find_free(
    store: &mut dyn Store,
    queue: Option<&Queue>,
    senders: &Senders,
    name: &Name,
    fixes: &[Fix],
) -> Result<Vec<Checked<Span>>> {
    let gone = || Err(Reason::InUse.because(format!("the message is no longer on queue {name}")));
    let Some(queue) = queue else { return Ok(fixes.iter().map(|_| gone()).collect()) };
    let in_doubt_through = senders.in_doubt_through(queue);
    let held_through = senders.held_through(queue);
    let queued = queued_around(store, queue, fixes)?;
    let check = |&Fix { lane, n, .. }: &Fix| {
        let of_lane = queued.get(&lane).map_or(&[][..], Vec::as_slice);
        let Ok(index) = of_lane.binary_search_by_key(&n, |head| head.n) else { return gone() };
        if n <= in_doubt_through[lane.index()] {
            Err(in_doubt_refusal())
        } else if n <= held_through[lane.index()] {
            Err(Reason::InUse.because(
                "the channel is about to send the message; stop the channel first with `xmitq \
                 channel stop`",
            ))
        } else if queue.is_leased(lane, n) {
            Err(Reason::InUse
                .because("a consumer has received the message and not yet acknowledged it"))
        } else {
            Ok(Span { after: of_lane[..index].last().map_or(n - 1, |head| head.n), through: n })
        }
    };
    Ok(fixes.iter().map(check).collect())
}

/// Returns the messages of each lane from its first fix to its last. The fixes of one request come
/// from one page, so these are few.
fn queued_around(
    store: &mut dyn Store,
    queue: &Queue,
    fixes: &[Fix],
) -> Result<BTreeMap<Lane, Vec<Head>>> {
    let mut spans = BTreeMap::new();
    for fix in fixes {
        let span = spans.entry(fix.lane).or_insert(Span::only(fix.n));
        *span = span.joined(Span::only(fix.n));
    }
    let mut queued = BTreeMap::new();
    for (lane, span) in spans {
        if let Some(span) = queue.occupied(lane, span) {
            queued.insert(lane, store.heads(queue.key(lane), span, usize::MAX)?);
        }
    }
    Ok(queued)
}

/// Puts the message afresh. Its arrival is reported only if it has not reached a queue before.
fn put_again(router: &mut Router, message: Message, targets: &[Target], source: Source) -> Checked {
    let Message { mut envelope, content } = message;
    let had_arrived = match envelope.dead_letter.take() {
        Some(dead) => {
            matches!(dead.why.reason, Reason::TooManyDeliveries | Reason::RejectedByConsumer)
        }
        None => envelope.destination.is_none(),
    };
    envelope.deliveries = 0;
    envelope.hops = 0;
    envelope.has_uncounted_delivery = false;
    if !had_arrived || needs_plan(targets) {
        return router.place(targets, &envelope, &content, source);
    }
    router.admit(targets, Load::from_contents([&content]))?;
    router.enqueue(targets, &envelope, &content, source);
    Ok(())
}
