//! Moving and discarding messages that an operator has chosen.

use crate::outcome::Checked;
use crate::queue_set::{Load, QueueSet};
use crate::request::{Fix, SessionId};
use crate::router::{Router, needs_plan};
use crate::senders::Senders;
use std::collections::BTreeMap;
use xmitq_core::message::{Lane, Message, Name, Reason, Refusal};
use xmitq_core::routing::Target;
use xmitq_store::{Result, Span, Store};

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
}

impl Repair {
    /// Returns the outcome of each fix. A message leaves one queue and arrives on the next in one
    /// commit.
    pub fn apply(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        senders: &Senders,
        queue: &Name,
        fixes: Vec<Fix>,
        dry_run: bool,
    ) -> Result<Vec<Checked>> {
        let moves = fixes.iter().filter_map(|fix| fix.onto.as_ref());
        router.dedupe.load_stamps(store, moves.map(|(message, _)| &message.envelope))?;
        let mut outcomes = Vec::new();
        for Fix { lane, n, onto } in fixes {
            let mut outcome = check_free(store, &router.base.queues, senders, queue, lane, n)?;
            if outcome.is_ok()
                && let Some((message, targets)) = onto
            {
                outcome = self.move_to(router, message, &targets, dry_run);
            }
            if outcome.is_ok() && !dry_run {
                router.base.queues.remove(&mut router.base.stage, queue, lane, Span::only(n));
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    fn move_to(
        &mut self,
        router: &mut Router,
        message: Message,
        targets: &[Target],
        dry_run: bool,
    ) -> Checked {
        if let Some(refusal) = targets.iter().find_map(|target| self.blocked.get(&target.queue)) {
            return Err(refusal.clone());
        }
        let outcome = if dry_run {
            self.check_dry_run_move(router, &message, targets)
        } else {
            put_again(router, message, targets)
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

/// Checks that the message is still queued, and that no channel or reader holds it. The operator
/// chose it from an earlier browse, so it may have been taken since.
fn check_free(
    store: &mut dyn Store,
    queues: &QueueSet,
    senders: &Senders,
    name: &Name,
    lane: Lane,
    n: u64,
) -> Result<Checked> {
    let gone = || Err(Reason::InUse.because(format!("the message is no longer on queue {name}")));
    let Some(queue) = queues.get(name) else { return Ok(gone()) };
    Ok(if queue.count(store, lane, Span::only(n))? == 0 {
        gone()
    } else if n <= senders.in_doubt_through(queue)[lane.index()] {
        Err(in_doubt_refusal())
    } else if n <= senders.held_through(queue)[lane.index()] {
        Err(Reason::InUse.because(
            "the channel is about to send the message; stop the channel first with `xmitq channel \
             stop`",
        ))
    } else if queue.is_leased(lane, n) {
        Err(Reason::InUse
            .because("a consumer has received the message and not yet acknowledged it"))
    } else {
        Ok(())
    })
}

/// Puts the message afresh. Its arrival is reported only if it has not reached a queue before.
fn put_again(router: &mut Router, message: Message, targets: &[Target]) -> Checked {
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
        return router.place(targets, &envelope, &content);
    }
    router.admit(targets, Load::from_contents([&content]))?;
    router.enqueue(targets, &envelope, &content);
    Ok(())
}
