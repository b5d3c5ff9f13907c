//! Taking back the messages that wait for a cluster member which has failed, is draining or has
//! left.
//!
//! A message leaves its queue and arrives on the next in one commit. One that its channel may have
//! sent is never touched: that is delivery rule 6.

use crate::cluster::{Host, NextRound};
use crate::queue::Item;
use crate::queue_set::Removal;
use crate::router::Router;
use crate::rules::Rule;
use crate::senders::Senders;
use std::collections::{BTreeMap, BTreeSet};
use xmitq_core::message::text::count;
use xmitq_core::message::{DeadLetter, Envelope, Lane, Message, Name, Reason};
use xmitq_core::routing::{HostChoice, Target};
use xmitq_history::{Source, reason};
use xmitq_store::{Limit, Result, Span, Store, StoreError};

/// How much of one queue a round reads.
const PAGE: Limit = Limit { messages: 2000, bytes: 8 << 20 };

#[derive(Default)]
pub struct Rerouter {
    scans: BTreeMap<Name, Scan>,
}

/// How far the messages of a queue have been looked at, and under which conditions.
#[derive(Default)]
struct Scan {
    cursor: [u64; Lane::COUNT],
    /// For each lane, the `n` up to which the queue's channel held messages. If the channel
    /// releases any, the scan must start again.
    held_through: [u64; Lane::COUNT],
    is_abandoned: bool,
}

enum Decision {
    Stays,
    /// A reader holds the message, or its new host has no room.
    TryLater,
    /// The message has been put in its new place, or is not wanted any more.
    Leaves,
}

impl Rerouter {
    /// Runs one of the cluster's rounds, if one is due. No staged change may be waiting for a commit.
    pub fn run_round(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        senders: &Senders,
    ) -> Result<()> {
        let now = router.base.stage.instant();
        if !router.cluster.begin_round(now) {
            return Ok(());
        }
        let mut next =
            router.cluster.check_members(router.base, &senders.streaming_queues(), |queue| {
                senders.has_sender(queue)
            });
        if router.cluster.take_hosts_changed() {
            // A message that had to stay may have somewhere to go now.
            self.scans.clear();
        }
        for queue in router.cluster.queues_to_reroute(router.base) {
            if router.base.stage.must_commit() {
                next = NextRound::AtOnce;
                break;
            }
            next = next.max(self.scan_page(store, router, senders, &queue)?);
        }
        router.cluster.end_round(now, next);
        Ok(())
    }

    fn scan_page(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        senders: &Senders,
        name: &Name,
    ) -> Result<NextRound> {
        let queue = router.base.queues.existing(name);
        let held_through = senders.held_through(queue);
        let is_abandoned = router.cluster.is_abandoned(name) && !senders.has_sender(name);
        let is_current = |scan: &Scan| {
            scan.is_abandoned == is_abandoned
                && held_through.iter().zip(scan.held_through).all(|(now, then)| *now >= then)
        };
        let start = self.scans.remove(name).filter(is_current).unwrap_or_default().cursor;
        let span_of = |lane: Lane| {
            let skipped = if is_abandoned { 0 } else { held_through[lane.index()] };
            Span::after(start[lane.index()].max(skipped))
        };
        let items = match queue.read(store, span_of, PAGE) {
            // The queue's channel or reader meets the same error, and reports it.
            Err(StoreError::Unreadable { .. }) => Vec::new(),
            page => page?.items,
        };

        let mut cursor = start;
        let mut postponed_lanes = BTreeSet::new();
        let mut removed = 0;
        for item in items {
            let lane = item.lane;
            let is_held = item.n() <= held_through[lane.index()];
            match reroute(router, name, &item, is_held, is_abandoned) {
                Decision::Stays => {}
                Decision::TryLater => {
                    postponed_lanes.insert(lane);
                }
                Decision::Leaves => {
                    router.base.queues.remove(
                        &mut router.base.stage,
                        name,
                        lane,
                        item.span,
                        Removal::Moved,
                    );
                    removed += 1;
                }
            }
            if !postponed_lanes.contains(&lane) {
                cursor[lane.index()] = item.n();
            }
            if removed > 0 && router.base.stage.is_full() {
                break;
            }
        }
        if removed > 0 {
            tracing::info!(
                "cluster: rerouting has moved {} off queue {name}",
                count(removed, "message")
            );
        }
        self.scans.insert(name.clone(), Scan { cursor, held_through, is_abandoned });
        Ok(if removed > 0 || cursor != start {
            NextRound::AtOnce
        } else if postponed_lanes.is_empty() {
            NextRound::Never
        } else {
            NextRound::Soon
        })
    }
}

/// Decides what happens to one message, and stages any new copy of it. The caller removes the
/// original. `is_held` says that the queue's channel has fetched the message, or may have sent it.
fn reroute(
    router: &mut Router,
    from: &Name,
    item: &Item,
    is_held: bool,
    is_abandoned: bool,
) -> Decision {
    let Message { envelope, content } = &*item.message;
    let base = &*router.base;
    let to =
        envelope.destination.clone().unwrap_or(from.clone().into()).or_manager(base.catalog.name());
    if to.queue.is_notices() {
        // Nobody is harmed if a notice has arrived after all, so it is dropped even in doubt.
        return if is_abandoned { Decision::Leaves } else { Decision::Stays };
    }
    if (is_held && !Rule::HoldInDoubt.is_broken()) || item.is_unusable(base.stage.wall()) {
        return Decision::Stays;
    }
    if base.queues.existing(from).is_leased(item.lane, item.n()) {
        return Decision::TryLater;
    }

    let hosts = router.cluster.hosts(&to.queue);
    let current_host = hosts.iter().find(|host| Some(host.member()) == to.manager.as_ref());
    let stays_with_host =
        current_host.is_some_and(|host| host.is_available() || content.has_group());
    // Two members that drain, and have not heard of each other, would pass a message to and fro.
    let may_leave_local_queue = !router.cluster.is_member_queue(from)
        && envelope.hops < base.catalog.definitions().max_hops;
    let may_move = (may_leave_local_queue || envelope.is_for_any_member) && !hosts.is_empty();
    let has_better_host = hosts.iter().any(Host::is_available) || current_host.is_none();
    if may_move && !stays_with_host && has_better_host {
        let any_host =
            Target { host_choice: HostChoice::Pending, ..Target::local(to.queue.clone()) };
        let envelope = Envelope { deliveries: 0, ..envelope.clone() };
        let source = Source::moved(item.n()).because(reason::REROUTED);
        match router.place(&[any_host], &envelope, content, source) {
            Ok(()) => return Decision::Leaves,
            Err(why) if why.reason.is_transient() => return Decision::TryLater,
            Err(_) if is_abandoned => {}
            Err(why) => router.base.warnings.warn_once(&format!(
                "a message cannot be rerouted to another cluster member and stays on queue {from}, \
                 because the put to the other member was refused ({})",
                why.reason
            )),
        }
    }
    if !is_abandoned {
        return Decision::Stays;
    }
    let why = format!(
        "the message was addressed to {to}, but the destination agent has been removed from the \
         cluster"
    );
    let dead = DeadLetter::from(Reason::UnknownManager.because(why));
    match router.give_up(Message::clone(&item.message), dead, Source::moved(item.n())) {
        Ok(_) => Decision::Leaves,
        Err(_) => Decision::TryLater,
    }
}
