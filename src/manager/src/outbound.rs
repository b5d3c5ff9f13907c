//! The queue manager's side of a sending channel: delivery rules 1, 2, 4 and 6 of
//! `docs/design.md`.

use super::*;
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::text::count;
use xmitq_core::message::{DeadLetter, Priority};
use xmitq_core::wire::Transfer;

/// How far a horizon is synced ahead. Further would save syncs, and leave more unsent
/// messages in doubt after a crash.
const STRIDE: u64 = 4096;

pub struct Outbound {
    pub def: Arc<ChannelDef>,
    pub queue: Name,
    pub resynchronised: bool,
    /// For each lane, the messages that the channel holds.
    fetched: [VecDeque<u64>; Lane::COUNT],
    /// For each lane, the last `n` sent on this connection.
    sent: [u64; Lane::COUNT],
    /// The marks have been judged, and only setting aside is left.
    pub has_compared: bool,
}

impl Outbound {
    pub fn new(def: Arc<ChannelDef>, queue: Name) -> Self {
        let (fetched, sent) = Default::default();
        Self { def, queue, resynchronised: false, fetched, sent, has_compared: false }
    }

    /// Removes the lane's fetched messages up to `n`, and says how many there were.
    fn remove_through(&mut self, stage: &mut Stage, queue: &mut Queue, lane: Lane, n: u64) -> u64 {
        let fetched = &mut self.fetched[lane.index()];
        let removed = fetched.drain(..fetched.partition_point(|&held| held <= n)).len() as u64;
        if removed > 0 {
            let after = std::mem::replace(&mut queue.lane_mut(lane).floor, n);
            stage.remove(queue, lane, Span { after, through: n }, removed);
        }
        removed
    }
}

impl Manager {
    pub(super) fn reader(&self, queue: &Name) -> Option<&Outbound> {
        self.outbound.values().find(|outbound| outbound.queue == *queue)
    }

    /// For each lane, the `n` up to which what is still queued is in doubt.
    pub(super) fn doubt(&self, queue: &Queue) -> [u64; Lane::COUNT] {
        if let Some(outbound) = self.reader(&queue.name).filter(|outbound| outbound.resynchronised)
        {
            return outbound.sent;
        }
        let mut doubt = [0; Lane::COUNT];
        let is_lifted = queue.progress.resolved || Rule::HoldInDoubt.is_broken();
        for priority in Priority::all().filter(|_| !is_lifted) {
            doubt[Lane::durable(priority).index()] = queue.progress.horizon[priority.index()];
        }
        doubt
    }

    /// As [`Manager::doubt`], with what a connected channel has fetched and not yet sent.
    pub(super) fn held_by_channel(&self, queue: &Queue) -> [u64; Lane::COUNT] {
        match self.reader(&queue.name) {
            Some(outbound) if outbound.resynchronised => {
                queue.lanes.each_ref().map(|lane| lane.cursor)
            }
            _ => self.doubt(queue),
        }
    }

    pub(super) fn count_in_doubt(&self, store: &mut dyn Store, queue: &Queue) -> Result<u64> {
        let lanes = Lane::all().zip(self.doubt(queue));
        lanes.map(|(lane, through)| count_in(store, queue, lane, Span { after: 0, through })).sum()
    }

    pub(super) fn fetch(&mut self, session: SessionId, limit: Limit) {
        match self.outbound.get(&session).filter(|outbound| outbound.resynchronised) {
            Some(outbound) => self.waiting.push(Waiter {
                session,
                queue: outbound.queue.clone(),
                asker: None,
                limit,
                until: None,
            }),
            None => self.stage.notify(session, SenderEvent::Refused(no_transmission_queue())),
        }
    }

    pub(super) fn hand_to_channel(
        &mut self,
        store: &mut dyn Store,
        waiter: &Waiter,
    ) -> Result<Option<SenderEvent>> {
        let items = self.take_unread(store, &waiter.queue, waiter.limit)?;
        let (Some(outbound), Some(queue), false) = (
            self.outbound.get_mut(&waiter.session),
            self.queues.get_mut(&waiter.queue),
            items.is_empty(),
        ) else {
            return Ok(None);
        };
        let hand_over = |item: reading::Item| {
            let horizon = &mut queue.progress.horizon[item.lane.priority.index()];
            if item.lane.persistent && item.n() > *horizon {
                *horizon = item.n() + STRIDE;
                self.stage.progressed(queue);
                self.stage.hurry(true);
            }
            outbound.fetched[item.lane.index()].push_back(item.n());
            Transfer { position: self.runs.position(item.n()), message: item.message }
        };
        Ok(Some(SenderEvent::Fetched(items.into_iter().map(hand_over).collect())))
    }

    pub(super) fn sent(&mut self, session: SessionId, lanes: &[(Lane, u64)]) {
        if let Some(outbound) = self.outbound.get_mut(&session) {
            lanes.iter().for_each(|&(lane, n)| outbound.sent[lane.index()] = n);
        }
        if Rule::KeepUntilConfirmed.is_broken() {
            self.confirmed(session, lanes);
        }
    }

    /// The removal may wait: if it is lost, the partner's marks repeat it.
    pub(super) fn confirmed(&mut self, session: SessionId, lanes: &[(Lane, u64)]) {
        let Some(outbound) = self.outbound.get_mut(&session) else { return };
        let Some(queue) = self.queues.get_mut(&outbound.queue) else { return };
        for &(lane, n) in lanes {
            let removed = outbound.remove_through(&mut self.stage, queue, lane, n);
            if lane.persistent {
                if let Some(settled) = &mut queue.progress.settled {
                    *settled = settled.saturating_add(removed);
                }
                queue.progress.confirmed[lane.priority.index()] = Some(self.runs.position(n));
                self.stage.progressed(queue);
            }
        }
        let name = queue.name.clone();
        // A channel that forwards may be waiting for this room.
        if std::mem::take(&mut queue.turned_away) {
            self.announce_room();
        }
        self.heard_from_member(&name);
    }

    pub(super) fn dead_letter_outgoing(&mut self, session: SessionId, mut rejected: Vec<Rejected>) {
        let Some(def) = self.outbound.get(&session).map(|outbound| outbound.def.clone()) else {
            return self.stage.notify(session, SenderEvent::Refused(no_transmission_queue()));
        };
        let mut done = Vec::new();
        let outcome = rejected.iter().try_for_each(|Rejected { transfer, why }| {
            let (channel, exits) = (Some(def.name.clone()), def.exits.message_names());
            let dead = DeadLetter { channel, exits, ..why.clone().into() };
            done.push(self.give_up(transfer.message.clone(), dead)?);
            self.remove_fetched(session, transfer);
            Ok(())
        });
        let rest = rejected.split_off(done.len());
        self.stage
            .notify(session, SenderEvent::DeadLettered { done, rest, failure: outcome.err() });
    }

    fn remove_fetched(&mut self, session: SessionId, transfer: &Transfer) {
        let Some(outbound) = self.outbound.get_mut(&session) else { return };
        let (lane, n) = (transfer.lane(), transfer.position.n);
        let fetched = &mut outbound.fetched[lane.index()];
        if let (Ok(index), queue) = (fetched.binary_search(&n), outbound.queue.clone()) {
            fetched.remove(index);
            self.remove(&queue, lane, Span::only(n));
        }
    }

    /// Only a resynchronised connection knows all that may have been sent, so only its
    /// end pulls the horizon back.
    pub(super) fn end_sending(&mut self, session: SessionId) {
        let Some(mut outbound) =
            self.outbound.remove(&session).filter(|outbound| outbound.resynchronised)
        else {
            return;
        };
        let Some(queue) = self.queues.get_mut(&outbound.queue) else { return };
        let mut dropped = 0;
        for (lane, sent) in Lane::all().zip(outbound.sent) {
            if lane.persistent {
                queue.progress.horizon[lane.priority.index()] = sent;
            } else {
                dropped += outbound.remove_through(&mut self.stage, queue, lane, sent);
            }
        }
        queue.dropped += dropped;
        self.stage.progressed(queue);
        self.stage.sweeps.advance(&outbound.queue, 0);
        self.stage.hurry(true);
        if dropped > 0 {
            tracing::warn!(
                "{}: {} may be lost: sent but unconfirmed, and not sent again",
                outbound.def.key(),
                count(dropped, "non-persistent message")
            );
        }
    }
}

pub fn count_in(store: &mut dyn Store, queue: &Queue, lane: Lane, span: Span) -> Result<u64> {
    queue.occupied(lane, span).map_or(Ok(0), |span| store.count(queue.key(lane), span))
}
