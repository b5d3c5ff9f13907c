//! The queue manager's side of sending channels: delivery rules 1, 2, 4 and 6 of
//! `docs/internals/delivery.md`.

mod fetched;
mod resync;

use crate::base::Base;
use crate::ids::Ids;
use crate::outcome::{Checked, refuse_unreadable};
use crate::queue::{Item, MAX_REPORTS_PER_READ, Page, Queue};
use crate::queue_set::Removal;
use crate::records::Runs;
use crate::request::{Rejected, SenderEvent, SessionId, Undelivered};
use crate::router::Router;
use crate::rules::Rule;
use fetched::{Fetched, sent_by};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::text::count;
use xmitq_core::message::{DeadLetter, Lane, Name, Position, Priority, Reason, Refusal, RunId};
use xmitq_core::wire::Transfer;
use xmitq_core::wire::admin::Resolution;
use xmitq_history::{Fate, Source, reason};
use xmitq_store::{Change, Limit, Result, Span, Store};

/// A horizon is synced this far ahead. A longer stride would save syncs, but leave more unsent
/// messages in doubt after a crash.
const HORIZON_STRIDE: u64 = 4096;
const EMPTY_SPAN: Span = Span { after: 0, through: 0 };

pub struct Senders {
    /// A reload ends a session here without telling its channel, so requests may come from a
    /// session that is not listed. The queue of each listed session is open.
    sessions: BTreeMap<SessionId, Sender>,
    /// The fetches that have found nothing yet, by their queues. A queue has at most one sender.
    waiting: BTreeMap<Name, Fetch>,
    /// The queues whose fetches are new, or may find something now.
    woken: BTreeSet<Name>,
    runs: Runs,
}

#[derive(Clone, Copy)]
struct Fetch {
    session: SessionId,
    limit: Limit,
    min_priority: Priority,
}

struct Sender {
    def: Arc<ChannelDef>,
    queue: Name,
    phase: Phase,
    /// For each lane, the messages that the channel holds.
    fetched: [Fetched; Lane::COUNT],
    /// For each lane, the last `n` sent on this connection.
    sent: [u64; Lane::COUNT],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    AwaitingMarks,
    /// The marks have been accepted, and messages that the partner has had are being set aside.
    SettingAside,
    Streaming,
}

impl Sender {
    /// Removes the lane's fetched messages up to `n`, and returns how many there were. The history
    /// gets `reason` as a remark on their sending.
    fn remove_through(
        &mut self,
        base: &mut Base,
        lane: Lane,
        n: u64,
        reason: Option<&'static str>,
    ) -> u64 {
        let fetched = &mut self.fetched[lane.index()];
        let fate = sent_by(&self.def, reason);
        let removed = fetched.finish_through(&mut base.stage, (&self.queue, lane), n, fate);
        if removed > 0 {
            let floor = &mut base.queues.existing_mut(&self.queue).lane_mut(lane).floor;
            let span = Span { after: std::mem::replace(floor, n), through: n };
            base.queues.remove_lazily(&mut base.stage, &self.queue, lane, span, removed);
        }
        removed
    }

    fn remove_fetched(&mut self, base: &mut Base, transfer: &Transfer) {
        let lane = transfer.lane();
        let n = transfer.position.n;
        if !self.fetched[lane.index()].remove(n) {
            assert!(
                Rule::PassOverNothing.is_broken(),
                "a confirmation has overtaken a rejected message"
            );
            return;
        }
        base.queues.remove(&mut base.stage, &self.queue, lane, Span::only(n), Removal::Moved);
    }
}

/// A reload can remove a transmission queue while its channel's requests are on their way.
fn no_transmission_queue_refusal() -> Refusal {
    Reason::BadRequest.because(
        "the channel's transmission queue is not open; a reload may have removed the queue",
    )
}

impl Senders {
    /// Loads the runs, and returns the senders with the change that starts a new run.
    pub fn load(store: &mut dyn Store, ids: &mut Ids, last_n: u64) -> Result<(Self, Change)> {
        let (runs, new_run) = Runs::open(store, RunId(ids.random()), last_n)?;
        let senders = Self {
            sessions: BTreeMap::new(),
            waiting: BTreeMap::new(),
            woken: BTreeSet::new(),
            runs,
        };
        Ok((senders, new_run))
    }

    pub fn current_run(&self) -> RunId {
        self.runs.current()
    }

    pub fn has_sender(&self, queue: &Name) -> bool {
        self.sender_on(queue).is_some()
    }

    /// The transmission queues whose channels are ready to send.
    pub fn streaming_queues(&self) -> BTreeSet<&Name> {
        let streaming = self.sessions.values().filter(|sender| sender.phase == Phase::Streaming);
        streaming.map(|sender| &sender.queue).collect()
    }

    fn sender_on(&self, queue: &Name) -> Option<&Sender> {
        self.sessions.values().find(|sender| sender.queue == *queue)
    }

    fn streaming_on(&self, queue: &Name) -> Option<&Sender> {
        self.sender_on(queue).filter(|sender| sender.phase == Phase::Streaming)
    }

    /// For each lane, the `n` up to which what is still queued is in doubt.
    pub fn in_doubt_through(&self, queue: &Queue) -> [u64; Lane::COUNT] {
        if let Some(sender) = self.streaming_on(&queue.name) {
            return sender.sent;
        }
        let mut through = [0; Lane::COUNT];
        if !queue.progress.resolved && !Rule::HoldInDoubt.is_broken() {
            for priority in Priority::all() {
                through[Lane::persistent(priority).index()] =
                    queue.progress.horizon[priority.index()];
            }
        }
        through
    }

    /// Like [`Senders::in_doubt_through`], but including what a channel has fetched and not yet sent.
    pub fn held_through(&self, queue: &Queue) -> [u64; Lane::COUNT] {
        match self.streaming_on(&queue.name) {
            Some(_) => queue.lanes.each_ref().map(|lane| lane.cursor),
            None => self.in_doubt_through(queue),
        }
    }

    pub fn count_in_doubt(&self, store: &mut dyn Store, queue: &Queue) -> Result<u64> {
        let lanes = Lane::all().zip(self.in_doubt_through(queue));
        lanes.map(|(lane, through)| queue.count(store, lane, Span { after: 0, through })).sum()
    }

    /// Ends the doubt on a queue as an operator has decided, and returns how many were in doubt.
    pub fn resolve(
        &self,
        store: &mut dyn Store,
        base: &mut Base,
        name: &Name,
        resolution: Resolution,
        user: &str,
    ) -> Result<Checked<u64>> {
        if let Some(sender) = self.sender_on(name) {
            return Ok(Err(Reason::InUse.because(format!(
                "channel {} is connected, and resolves its messages in doubt automatically; if its \
                 partner is permanently gone, first run `xmitq channel stop {}`",
                sender.def.key(),
                sender.def.key().arguments()
            ))));
        }
        let Some(queue) = base.queues.get(name) else {
            return Ok(Err(no_transmission_queue_refusal()));
        };
        let mut resolved = 0;
        for (lane, through) in Lane::all().zip(self.in_doubt_through(queue)) {
            let span = Span { after: 0, through };
            let count = base.queues.existing(name).count(store, lane, span)?;
            if count > 0 && resolution == Resolution::Discard {
                base.queues.remove_lazily(&mut base.stage, name, lane, span, count);
                let fate = Fate::Discarded { user: Some(user), reason: Some(reason::IN_DOUBT) };
                base.stage.record_all_left((name, lane), span, fate);
            }
            resolved += count;
        }
        base.queues.progress_mut(&mut base.stage, name).resolved = true;
        sync_doubt_change(base, name);
        Ok(Ok(resolved))
    }

    /// [`Senders::serve`] replies to the fetch once there are messages.
    pub fn fetch(
        &mut self,
        base: &mut Base,
        session: SessionId,
        limit: Limit,
        min_priority: Priority,
    ) {
        let Some(sender) = self.sessions.get(&session) else {
            return base
                .stage
                .notify(session, SenderEvent::Refused(no_transmission_queue_refusal()));
        };
        assert_eq!(sender.phase, Phase::Streaming, "a channel resynchronises before it fetches");
        self.waiting.insert(sender.queue.clone(), Fetch { session, limit, min_priority });
        self.woken.insert(sender.queue.clone());
    }

    /// Has any fetch that waits on this queue look again.
    pub fn wake(&mut self, queue: &Name) {
        if self.waiting.contains_key(queue) {
            self.woken.insert(queue.clone());
        }
    }

    /// Takes back the fetched messages of each lane after its `n`.
    pub fn release(
        &mut self,
        base: &mut Base,
        session: SessionId,
        last_held: &[u64; Lane::COUNT],
    ) -> SenderEvent {
        let Some(sender) = self.sessions.get_mut(&session) else {
            return SenderEvent::Refused(no_transmission_queue_refusal());
        };
        self.waiting.remove(&sender.queue);
        for (lane, &last_held) in Lane::all().zip(last_held) {
            let fetched = &mut sender.fetched[lane.index()];
            let Some(first_released) = fetched.release_after(last_held) else { continue };
            let before = first_released - 1;
            base.queues.existing_mut(&sender.queue).lane_mut(lane).cursor = before;
            sender.sent[lane.index()] = sender.sent[lane.index()].min(before);
        }
        sync_doubt_change(base, &sender.queue);
        SenderEvent::Released
    }

    /// Returns those of the messages that are not on the session's queue.
    pub fn find_missing(
        &self,
        store: &mut dyn Store,
        base: &Base,
        session: SessionId,
        messages: Vec<(Lane, Position)>,
    ) -> Result<SenderEvent> {
        let Some(sender) = self.sessions.get(&session) else {
            return Ok(SenderEvent::Refused(no_transmission_queue_refusal()));
        };
        let queue = base.queues.existing(&sender.queue);
        let mut missing = Vec::new();
        for (lane, position) in messages {
            let is_queued = queue.count(store, lane, Span::only(position.n))? > 0
                && self.runs.position(position.n) == position;
            if !is_queued {
                missing.push((lane, position.n));
            }
        }
        Ok(SenderEvent::Missing(missing))
    }

    #[cfg(test)]
    pub fn cancel_fetches(&mut self) {
        self.waiting.clear();
    }

    /// Replies to each waiting fetch that finds messages.
    pub fn serve(&mut self, store: &mut dyn Store, router: &mut Router) -> Result<()> {
        for queue in std::mem::take(&mut self.woken) {
            let Some(fetch) = self.waiting.remove(&queue) else { continue };
            let session = fetch.session;
            let fetched = self.try_fetch(store, router, fetch);
            match fetched.map(Ok).or_else(refuse_unreadable)? {
                Ok(transfers) if transfers.is_empty() => {
                    self.waiting.insert(queue, fetch);
                }
                Ok(transfers) => router.base.stage.notify(session, SenderEvent::Fetched(transfers)),
                Err(refusal) => router.base.stage.notify(session, SenderEvent::Refused(refusal)),
            }
        }
        Ok(())
    }

    fn try_fetch(
        &mut self,
        store: &mut dyn Store,
        router: &mut Router,
        Fetch { session, limit, min_priority }: Fetch,
    ) -> Result<Vec<Transfer>> {
        let sender = self.sessions.get_mut(&session).expect("a fetch ends with its session");
        let name = &sender.queue;
        if !router.base.queues.existing(name).has_unread_from(min_priority) {
            return Ok(Vec::new());
        }
        // This touches the queue, so a fetch that finds only expired messages is woken again.
        let items = take_unread(store, router, name, limit, min_priority)?;
        let base = &mut *router.base;
        let queue = base.queues.existing(name);
        let mut horizons = queue.progress.horizon;
        for item in &items {
            let horizon = &mut horizons[item.lane.priority.index()];
            if item.lane.persistent && item.n() > *horizon {
                *horizon = item.n() + HORIZON_STRIDE;
            }
            sender.fetched[item.lane.index()].push(item, base.stage.wall());
        }
        if horizons != queue.progress.horizon {
            base.queues.progress_mut(&mut base.stage, name).horizon = horizons;
            base.stage.require_commit(true);
        }
        let transfer =
            |item: Item| Transfer { position: self.runs.position(item.n()), message: item.message };
        Ok(items.into_iter().map(transfer).collect())
    }

    /// Notes that each lane is about to be sent up to its `n`.
    pub fn sent(&mut self, router: &mut Router, session: SessionId, lanes: &[(Lane, u64)]) {
        let Some(sender) = self.sessions.get_mut(&session) else { return };
        for &(lane, n) in lanes {
            let before = std::mem::replace(&mut sender.sent[lane.index()], n);
            sender.fetched[lane.index()].mark_sent(before, n, router.base.stage.wall());
        }
        if Rule::KeepUntilConfirmed.is_broken() {
            self.confirmed(router, session, lanes);
        }
    }

    /// Removes what the partner has settled. The removal may wait for a later commit: if it is lost,
    /// the partner's marks repeat it.
    pub fn confirmed(&mut self, router: &mut Router, session: SessionId, lanes: &[(Lane, u64)]) {
        let Some(sender) = self.sessions.get_mut(&session) else { return };
        let base = &mut *router.base;
        for &(lane, n) in lanes {
            let removed = sender.remove_through(base, lane, n, None);
            if lane.persistent {
                let progress = base.queues.progress_mut(&mut base.stage, &sender.queue);
                progress.settled = progress.settled.map(|settled| settled.saturating_add(removed));
                progress.confirmed[lane.priority.index()] = Some(self.runs.position(n));
            }
        }
        // A channel that forwards may be waiting for this room.
        if std::mem::take(&mut base.queues.existing_mut(&sender.queue).has_refused_put) {
            base.queues.announce_room(&mut base.stage);
        }
        router.cluster.note_confirmation(base, &sender.queue);
    }

    /// Makes dead letters of fetched messages, in order until one fails or the stage is full. Adds
    /// their outcomes to `done`.
    pub fn dead_letter(
        &mut self,
        router: &mut Router,
        session: SessionId,
        mut done: Vec<Undelivered>,
        mut rejected: Vec<Rejected>,
    ) -> SenderEvent {
        let Some(sender) = self.sessions.get_mut(&session) else {
            return SenderEvent::Refused(no_transmission_queue_refusal());
        };
        let done_before = done.len();
        let mut failure = None;
        for Rejected { transfer, why } in &rejected {
            let dead = DeadLetter {
                channel: Some(sender.def.name.clone()),
                exits: sender.def.exits.message_names(),
                ..why.clone().into()
            };
            match router.give_up(
                (*transfer.message).clone(),
                dead,
                Source::moved(transfer.position.n),
            ) {
                Ok(undelivered) => done.push(undelivered),
                Err(refusal) => {
                    failure = Some(refusal);
                    break;
                }
            }
            sender.remove_fetched(router.base, transfer);
            if router.base.stage.is_full() {
                break;
            }
        }
        let rest = rejected.split_off(done.len() - done_before);
        SenderEvent::DeadLettered { done, rest, failure }
    }

    /// Ends the session that sends from a queue which a reload removes. Its channel is told nothing,
    /// since the same reload ends or redefines the channel.
    pub fn close_queue(&mut self, base: &mut Base, queue: &Name) {
        if let Some((&session, _)) = self.sessions.iter().find(|(_, sender)| sender.queue == *queue)
        {
            self.close_session(base, session);
        }
    }

    /// Ends a session. Only a resynchronised connection knows all that may have been sent, so the
    /// horizon is pulled back only when such a connection closes.
    pub fn close_session(&mut self, base: &mut Base, session: SessionId) {
        let Some(mut sender) = self.sessions.remove(&session) else { return };
        self.waiting.remove(&sender.queue);
        if sender.phase != Phase::Streaming {
            return;
        }
        let mut dropped = 0;
        for (lane, sent) in Lane::all().zip(sender.sent) {
            if lane.persistent {
                let progress = base.queues.progress_mut(&mut base.stage, &sender.queue);
                progress.horizon[lane.priority.index()] = sent;
            } else {
                dropped += sender.remove_through(base, lane, sent, Some(reason::UNCONFIRMED));
            }
        }
        base.queues.existing_mut(&sender.queue).dropped += dropped;
        sync_doubt_change(base, &sender.queue);
        if dropped > 0 {
            tracing::warn!(
                "{}: {} may be lost, because the connection closed before the partner confirmed \
                 receipt; non-persistent messages are never sent twice",
                sender.def.key(),
                count(dropped, "non-persistent message")
            );
        }
    }
}

/// Syncs a change to what is in doubt on a queue. Messages that are no longer in doubt may have
/// expired meanwhile, so the queue is swept too.
fn sync_doubt_change(base: &mut Base, queue: &Name) {
    base.queues.expiry_timers().bring_forward(queue, 0);
    base.stage.require_commit(true);
}

/// Reads the next messages for a channel. On the way, damaged ones are set aside and expired ones
/// removed, and no reply leaves before that is synced.
fn take_unread(
    store: &mut dyn Store,
    router: &mut Router,
    name: &Name,
    limit: Limit,
    min_priority: Priority,
) -> Result<Vec<Item>> {
    let Base { queues, stage, .. } = &mut *router.base;
    let queue = queues.existing_mut(name);
    let is_wanted = |lane: &Lane| lane.priority >= min_priority;
    let unread =
        |lane| if is_wanted(&lane) { Span::after(queue.lane(lane).cursor) } else { EMPTY_SPAN };
    let Page { mut items, mut exhausted } = queue.read(store, unread, limit)?;
    let mut reporting = (0..items.len()).filter(|&index| items[index].causes_report(stage.wall()));
    if let Some(first_excess) = reporting.nth(MAX_REPORTS_PER_READ) {
        items.truncate(first_excess);
        exhausted.clear();
    }
    for item in &items {
        queue.lane_mut(item.lane).cursor = item.n();
    }
    for lane in exhausted.into_iter().filter(is_wanted) {
        let lane = queue.lane_mut(lane);
        lane.cursor = lane.cursor.max(lane.newest.min(stage.committed_n()));
    }
    let unusable = items.extract_if(.., |item| item.is_unusable(stage.wall())).collect();
    router.remove_unusable(store, name, unusable)?;
    Ok(items)
}
