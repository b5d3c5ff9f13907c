//! The batch being gathered for the next commit, and the replies that wait for it.

use crate::clock::Now;
use crate::outcome::Checked;
use crate::queue::Queue;
use crate::records;
use crate::request::{ChannelEvent, ReadyReply, Reply, SessionId};
use crate::rules::Rule;
use std::time::{Duration, Instant};
use xmitq_core::message::{Content, Envelope, EnvelopeCodec};
use xmitq_history::{Fate, Place, Recorder, Source};
use xmitq_store::{Batch, Change, LaneKey, Result, Span, Store};

/// How long a change that nobody waits for may be left, in the hope of sharing a sync.
const LAZY_COMMIT_DELAY: Duration = Duration::from_millis(25);

/// An entry takes about this many bytes besides its content, in memory and on disk.
const ENTRY_BYTES: usize = 128;

/// Work is counted in plain messages, which a store writes many at a time. This is the work of a
/// change that needs a row of its own, such as a record or a further copy of a message.
pub const ROW_WORK: usize = 16;
/// The work of a message that goes into an index, for its expiry or its correlation id.
const INDEXED_ENTRY_WORK: usize = 4;
/// A batch with this much work takes some tens of milliseconds to commit.
pub const TURN_WORK: usize = 4096 * ROW_WORK;

pub struct Stage {
    batch: Batch,
    /// How many batches have been committed since the store was opened.
    batch_number: u64,
    /// About how much the batch adds to the store.
    bytes: usize,
    /// About how much work the batch is for the store.
    work: usize,
    last_batch_work: usize,
    /// Whatever can be split stops when `work` reaches this, and goes on in a later turn.
    work_limit: usize,
    /// The content that was staged last has no entry yet.
    is_content_new: bool,
    envelopes: EnvelopeCodec,
    /// What happens to messages in this batch, for the history.
    recorder: Recorder,
    /// A reply depends on the batch, so none may leave before the commit.
    must_commit: bool,
    /// When the batch is committed, even if no reply depends on it.
    commit_due: Option<Instant>,
    /// Some work was cut short, and goes on in the next turn.
    needs_turn: bool,
    outputs: Vec<Output>,
    /// The last `n` that has been given to a message.
    last_n: u64,
    /// The last `n` that the store has.
    committed_n: u64,
    now: Now,
    free_space: Option<u64>,
    free_space_read_at: Option<Instant>,
}

enum Output {
    Reply(ReadyReply),
    Event(SessionId, ChannelEvent),
}

impl Stage {
    pub fn new(last_n: u64, now: Now) -> Self {
        Self {
            batch: Batch::default(),
            batch_number: 0,
            bytes: 0,
            work: 0,
            last_batch_work: 0,
            work_limit: TURN_WORK,
            is_content_new: false,
            envelopes: EnvelopeCodec::default(),
            recorder: Recorder::default(),
            must_commit: false,
            commit_due: None,
            needs_turn: true,
            outputs: Vec::new(),
            last_n,
            committed_n: last_n,
            now,
            free_space: None,
            free_space_read_at: None,
        }
    }

    /// Notes the time, and asks the disk for its free space once a turn.
    pub fn begin(&mut self, store: &mut dyn Store, now: Now) {
        self.now = now;
        if self.free_space_read_at.replace(now.instant) != Some(now.instant) {
            self.free_space = store.free_space();
        }
    }

    /// The disk space that will be left once the batch is written.
    pub fn free_space(&self) -> Option<u64> {
        self.free_space.map(|free| free.saturating_sub(self.bytes as u64))
    }

    /// Returns the wall-clock time of this turn, in milliseconds since 1970.
    pub fn wall(&self) -> u64 {
        self.now.wall
    }

    pub fn instant(&self) -> Instant {
        self.now.instant
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn work(&self) -> usize {
        self.work
    }

    pub fn last_batch_work(&self) -> usize {
        self.last_batch_work
    }

    pub fn recorder(&mut self) -> &mut Recorder {
        &mut self.recorder
    }

    /// Records that a message has been accepted, and has gone on no queue.
    pub fn record_drop(&mut self, source: Source, content: &Content, why: &str) {
        self.recorder.dropped(self.now.wall, source, content, why);
        if !self.recorder.is_empty() {
            self.commit_soon();
        }
    }

    /// Records the fate of all messages in a span, whose removal is staged.
    pub fn record_all_left(&mut self, place: Place, span: Span, fate: Fate) {
        self.recorder.all_left(self.now.wall, place, span, fate);
    }

    /// Counts rows that a part keeps in memory until the commit.
    pub fn count_rows(&mut self, rows: usize) {
        self.work += rows * ROW_WORK;
    }

    /// Allows this much more work before [`Stage::is_full`] holds.
    pub fn allow_work(&mut self, work: usize) {
        self.work_limit = self.work + work;
    }

    /// Whether work that can be split should stop here.
    pub fn is_full(&self) -> bool {
        self.work >= self.work_limit
    }

    pub fn batch_number(&self) -> u64 {
        self.batch_number
    }

    pub fn last_n(&self) -> u64 {
        self.last_n
    }

    pub fn committed_n(&self) -> u64 {
        self.committed_n
    }

    pub fn must_commit(&self) -> bool {
        self.must_commit
    }

    pub fn commit_due(&self) -> Option<Instant> {
        self.commit_due
    }

    pub fn needs_turn(&self) -> bool {
        self.needs_turn
    }

    /// Asks the driver for another turn immediately, to go on with work that was cut short.
    pub fn request_turn(&mut self) {
        self.needs_turn = true;
    }

    pub fn clear_turn_request(&mut self) {
        self.needs_turn = false;
    }

    /// Holds back every reply until the batch is committed, and with `sync`, until it is synced.
    pub fn require_commit(&mut self, sync: bool) {
        self.must_commit = true;
        self.batch.sync |= sync;
    }

    /// Has the batch committed soon, even if no reply depends on it.
    pub fn commit_soon(&mut self) {
        self.commit_due.get_or_insert(self.now.instant + LAZY_COMMIT_DELAY);
    }

    /// Stages a change that no reply has to wait for.
    pub fn push(&mut self, change: Change) {
        self.commit_soon();
        self.count_rows(1);
        self.batch.changes.push(change);
    }

    /// Stages a change, and holds back every reply until it is synced.
    pub fn push_synced(&mut self, change: Change) {
        self.push(change);
        self.require_commit(true);
    }

    /// Stages a content that the following calls of [`Stage::push_entry`] share.
    pub fn push_content(&mut self, content: &Content) {
        self.bytes += content.encoded().len();
        self.is_content_new = true;
        self.batch.contents.push(content.encoded().clone());
    }

    /// Stages a new entry for the content that was staged last, and returns the entry's `n`.
    pub fn push_entry(
        &mut self,
        queue: &Queue,
        content: &Content,
        envelope: &Envelope,
        source: Source,
    ) -> u64 {
        let content_index = self.batch.contents.len().checked_sub(1);
        let lane = content.lane();
        self.last_n += 1;
        self.bytes += ENTRY_BYTES;
        let expiry = envelope.expires_at();
        // Nobody gets from a transmission queue, so it is spared the index.
        let tag = content.correlation_tag().filter(|_| !queue.is_transmission());
        self.work += match std::mem::take(&mut self.is_content_new) {
            false => ROW_WORK,
            true if expiry.is_some() || tag.is_some() => INDEXED_ENTRY_WORK,
            true => 1,
        };
        self.batch.changes.push(Change::Add {
            lane: queue.key(lane),
            n: self.last_n,
            arrived: self.now.wall,
            expiry,
            tag,
            envelope: self.envelopes.encode(envelope),
            content: content_index.expect("a content is staged before its entries"),
        });
        let entry = ((&queue.name, lane), self.last_n);
        self.recorder.entered(self.now.wall, source, entry, envelope, content);
        let is_exempt = queue.is_transmission() && Rule::SendOnlySynced.is_broken();
        self.require_commit(lane.persistent && !is_exempt);
        self.last_n
    }

    /// Stages the removal of a span, as part of the previous removal if the two touch.
    pub fn push_removal(&mut self, lane: LaneKey, span: Span) {
        if let Some(Change::Remove { lane: last_lane, span: last_span }) =
            self.batch.changes.last_mut()
            && *last_lane == lane
            && last_span.through == span.after
        {
            last_span.through = span.through;
        } else {
            self.push(Change::Remove { lane, span });
        }
    }

    /// Queues the reply to a client's or an operator's request.
    pub fn reply<T>(&mut self, reply: Reply<T>, result: Checked<T>) {
        self.outputs.push(Output::Reply(reply.with_result(result)));
    }

    /// Queues an event for one end of a channel.
    pub fn notify(&mut self, session: SessionId, event: impl Into<ChannelEvent>) {
        self.outputs.push(Output::Event(session, event.into()));
    }

    /// Gives out the replies and events unless they wait for a commit, and returns their number.
    pub fn deliver(&mut self, mut on_event: impl FnMut(SessionId, ChannelEvent)) -> usize {
        if self.must_commit {
            return 0;
        }
        let count = self.outputs.len();
        for output in self.outputs.drain(..) {
            match output {
                Output::Reply(reply) => reply.run(),
                Output::Event(session, event) => on_event(session, event),
            }
        }
        count
    }

    /// Commits the batch together with `last_changes`, which the parts have kept in memory so far.
    pub fn commit(
        &mut self,
        store: &mut dyn Store,
        last_changes: impl Iterator<Item = Change>,
    ) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        batch.changes.extend(last_changes);
        if self.last_n != self.committed_n {
            batch.changes.push(records::save_counter(self.last_n));
        }
        // Nobody waits for a lazy batch, and its sync is what frees disk space.
        batch.sync |= !self.must_commit;
        if !batch.changes.is_empty() {
            tracing::debug!(
                "commit {} begins: changes={} new_messages={} bytes={} sync={}",
                self.batch_number,
                batch.changes.len(),
                self.last_n - self.committed_n,
                self.bytes,
                batch.sync,
            );
            store.commit(&batch)?;
            tracing::debug!(
                "commit {} is done: last_n={} replies_released={}",
                self.batch_number,
                self.last_n,
                self.outputs.len()
            );
        }
        self.committed_n = self.last_n;
        self.bytes = 0;
        self.last_batch_work = std::mem::take(&mut self.work);
        self.work_limit = TURN_WORK;
        self.must_commit = false;
        self.commit_due = None;
        self.batch_number += 1;
        self.free_space_read_at = None;
        Ok(())
    }
}
