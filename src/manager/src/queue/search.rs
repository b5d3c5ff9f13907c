//! Finding the next messages for one reader.
//!
//! Readers that take everything share their lane's cursor, and each other reader has its own. A
//! cursor never moves back: a message that becomes free behind one is noted as a gap.

use super::delays::Delays;
use super::gaps::Gaps;
use super::groups::{Claimant, GroupMembership, Groups};
use super::reading::Item;
use super::{Queue, ReaderId};
use crate::request::SessionId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::message::{Filter, Lane, Priority};
use xmitq_store::{Limit, Result, Span, Store, StoreError};

/// This and [`MAX_READS`] bound one step of a search, so that no reply waits long behind a search
/// through a deep queue.
const STEP_LIMIT: Limit = Limit { messages: 1000, bytes: 4 << 20 };
const MAX_READS: usize = 32;
/// If a reader excludes more messages than this, the oldest may be given to it again.
const MAX_EXCLUDED: usize = 65_536;

/// The programs that read one queue.
#[derive(Default)]
pub struct QueueReaders {
    by_id: BTreeMap<ReaderId, Reader>,
    groups: Groups,
    delays: Delays,
    /// The gaps behind the lanes' cursors, for all readers that share those cursors.
    shared_gaps: Gaps,
    /// The reader that keeps other sessions out.
    exclusive: Option<(SessionId, ReaderId)>,
}

struct Reader {
    session: SessionId,
    filter: Arc<Filter>,
    /// A reader that has no cursors of its own shares those of the lanes.
    cursors: Option<Box<[u64; Lane::COUNT]>>,
    gaps: Gaps,
    /// The reader is not given these messages again.
    excluded: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Found {
    pub matches: Vec<(Item, Option<GroupMembership>)>,
    /// The damaged and expired messages that the search has come across.
    pub unusable: Vec<Item>,
}

/// The state of one step of a search.
struct Search<'a> {
    queue: &'a mut Queue,
    id: ReaderId,
    reader: Reader,
    now: u64,
    /// How much more the reader may be given.
    room: Limit,
    found: Found,
}

impl Reader {
    fn cursor(&self, queue: &Queue, lane: Lane) -> u64 {
        self.cursors.as_ref().map_or(queue.lane(lane).cursor, |own| own[lane.index()])
    }

    fn has_unread(&self, queue: &Queue, lane: Lane) -> bool {
        self.first_gap(queue, lane).is_some()
            || queue.occupied(lane, Span::after(self.cursor(queue, lane))).is_some()
    }

    fn first_gap(&self, queue: &Queue, lane: Lane) -> Option<Span> {
        let shared = queue.readers.shared_gaps.first(lane).filter(|_| self.cursors.is_none());
        self.gaps.first(lane).into_iter().chain(shared).min_by_key(|gap| gap.after)
    }

    /// The first gap behind the cursor, or else all that lies beyond the cursor.
    fn next_span(&self, queue: &Queue, lane: Lane) -> Span {
        let cursor = self.cursor(queue, lane);
        match self.first_gap(queue, lane) {
            Some(gap) if gap.after < cursor => Span { through: gap.through.min(cursor), ..gap },
            _ => Span::after(cursor),
        }
    }
}

impl Queue {
    pub fn reader_count(&self) -> usize {
        self.readers.by_id.len()
    }

    /// Adds the reader, unless it reads this queue already.
    pub fn join(&mut self, id: ReaderId, session: SessionId, filter: &Arc<Filter>) {
        self.readers.by_id.entry(id).or_insert_with(|| Reader {
            session,
            filter: filter.clone(),
            cursors: (!filter.matches_all()).then(Box::default),
            gaps: Gaps::default(),
            excluded: BTreeSet::new(),
        });
    }

    pub fn leave(&mut self, id: ReaderId) {
        self.readers.by_id.remove(&id);
        self.readers.exclusive.take_if(|(_, reader)| *reader == id);
        self.readers.groups.leave(id);
        self.offer_freed();
    }

    /// Keeps other sessions from reading the queue until this reader leaves.
    pub fn make_exclusive(&mut self, session: SessionId, id: ReaderId) {
        self.readers.exclusive = Some((session, id));
    }

    pub fn is_closed_to(&self, session: SessionId) -> bool {
        self.readers.exclusive.is_some_and(|(owner, _)| owner != session)
    }

    pub fn has_unread_for(&self, id: ReaderId) -> bool {
        let reader = self.readers.by_id.get(&id);
        reader.is_some_and(|reader| Lane::all().any(|lane| reader.has_unread(self, lane)))
    }

    /// Notes that the reader no longer holds a message of a group.
    pub fn settle_group_message(
        &mut self,
        membership: GroupMembership,
        id: ReaderId,
        is_finished: bool,
    ) {
        self.readers.groups.settle(membership, id, is_finished);
        self.offer_freed();
    }

    /// Has readers look again at a span in which they may have passed a message that is now free.
    pub fn offer_again(&mut self, lane: Lane, span: Span) {
        self.readers.shared_gaps.add(lane, span);
        for reader in self.readers.by_id.values_mut() {
            if reader.cursors.as_ref().is_some_and(|own| own[lane.index()] > span.after) {
                reader.gaps.add(lane, span);
            }
        }
    }

    /// Has the reader pass over the message from now on. It can then share no cursor with others.
    pub fn exclude(&mut self, id: ReaderId, n: u64) {
        // A lease outlasts the closing of its reader.
        let Some(reader) = self.readers.by_id.get_mut(&id) else { return };
        reader.cursors.get_or_insert_default();
        reader.excluded.insert(n);
        if reader.excluded.len() > MAX_EXCLUDED {
            reader.excluded.pop_first();
        }
    }

    /// The first delivery time among the delayed messages that readers have passed.
    pub fn next_delay(&self) -> Option<u64> {
        self.readers.delays.next()
    }

    pub fn end_delays(&mut self, now: u64) {
        for (lane, span) in self.readers.delays.take_due(now) {
            self.offer_again(lane, span);
        }
    }

    fn offer_freed(&mut self) {
        for (lane, span) in self.readers.groups.take_freed() {
            self.offer_again(lane, span);
        }
    }

    /// Takes one step of a search for a reader that has joined. The step may find nothing.
    /// `committed_n` is the last `n` that the store has.
    pub fn search(
        &mut self,
        store: &mut dyn Store,
        id: ReaderId,
        room: Limit,
        now: u64,
        committed_n: u64,
    ) -> Result<Found> {
        let reader = self.readers.by_id.remove(&id).expect("a reader joins before it searches");
        let mut search = Search { queue: self, id, reader, now, room, found: Found::default() };
        let outcome = search.run(store, committed_n);
        let Search { reader, found, .. } = search;
        self.readers.by_id.insert(id, reader);
        self.readers.groups.drop_excess_claims(id);
        self.offer_freed();
        let has_found_any = !found.matches.is_empty() || !found.unusable.is_empty();
        match outcome {
            // The cursors are past these messages, and the next step meets the error again.
            Err(StoreError::Unreadable { .. }) if has_found_any => Ok(found),
            outcome => outcome.map(|()| found),
        }
    }
}

impl Search<'_> {
    fn run(&mut self, store: &mut dyn Store, committed_n: u64) -> Result<()> {
        let tag = self.reader.filter.tag();
        let mut page = self.room;
        let mut reads = 0;
        let mut priorities = Priority::all().rev().peekable();
        while let Some(&priority) = priorities.peek()
            && self.has_room()
            && reads < MAX_READS
        {
            let spans = self.next_spans(priority);
            let span_of = |lane: Lane| spans[usize::from(lane.persistent)];
            let (items, is_whole) =
                self.queue.read_priority(store, priority, span_of, tag, page)?;
            let bytes: usize = items.iter().map(|item| item.message.content.encoded().len()).sum();
            let has_read_enough =
                items.len() >= STEP_LIMIT.messages || bytes * 4 >= STEP_LIMIT.bytes;
            for item in items {
                if !self.has_room() {
                    return Ok(());
                }
                self.examine(item);
            }
            if is_whole {
                for lane in Lane::pair(priority) {
                    self.advance_past(lane, span_of(lane).through.min(committed_n));
                }
            }
            if has_read_enough || (!is_whole && !self.found.matches.is_empty()) {
                break;
            }
            if !is_whole {
                // Few are read at first, since the first will often match.
                page.messages = STEP_LIMIT.messages.min(page.messages * 4);
                reads += 1;
            } else if spans[0].through == u64::MAX {
                priorities.next();
            } else {
                // This read covered only a gap, so the priority may have more messages.
                reads += 1;
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.room.messages > 0 && self.room.bytes > 0
    }

    /// Returns the next span to read in each of the priority's lanes, the non-persistent lane
    /// first. The two spans end at the same `n`, so that the two lanes are merged in order.
    fn next_spans(&self, priority: Priority) -> [Span; 2] {
        let spans = Lane::pair(priority).map(|lane| self.reader.next_span(self.queue, lane));
        let through = spans[0].through.min(spans[1].through);
        spans.map(|span| Span { through, ..span })
    }

    /// Moves the reader's cursor and gaps past `n`.
    fn advance_past(&mut self, lane: Lane, n: u64) {
        let cursor = match &mut self.reader.cursors {
            Some(own) => &mut own[lane.index()],
            None => {
                self.queue.readers.shared_gaps.close_through(lane, n);
                &mut self.queue.lane_mut(lane).cursor
            }
        };
        *cursor = n.max(*cursor);
        self.reader.gaps.close_through(lane, n);
    }

    fn examine(&mut self, item: Item) {
        self.advance_past(item.lane, item.n());
        if self.queue.is_leased(item.lane, item.n()) {
            return;
        }
        if item.is_unusable(self.now) {
            self.found.unusable.push(item);
            return;
        }
        if self.reader.excluded.contains(&item.n()) || !self.reader.filter.matches(&item.message) {
            return;
        }
        match item.message.envelope.delayed_until(self.now) {
            Some(time) => self.queue.readers.delays.add(time, item.lane, item.span),
            None => self.take_unless_withheld(item),
        }
    }

    /// Takes the message, unless another reader has claimed its group.
    fn take_unless_withheld(&mut self, item: Item) {
        let QueueReaders { by_id, groups, .. } = &mut self.queue.readers;
        // Any other reader may take a message that the group's owner has excluded, but does not
        // claim the group by taking it.
        let has_excluded = |owner: ReaderId| {
            by_id.get(&owner).is_some_and(|owner| owner.excluded.contains(&item.n()))
        };
        let membership =
            GroupMembership::from_content(&item.message.content).filter(|&membership| {
                !groups.owner(membership, &item.message).is_some_and(has_excluded)
            });
        if let Some(membership) = membership {
            let claimant = Claimant {
                reader: self.id,
                session: self.reader.session,
                filter: &self.reader.filter,
            };
            if let Some(owner) = groups.withhold(membership, claimant, &item.message, item.span) {
                // If both readers share the lane's cursor, it has now passed the owner's message.
                if let Some(owner) = by_id.get_mut(&owner)
                    && owner.cursors.is_none()
                    && self.reader.cursors.is_none()
                {
                    owner.gaps.add(item.lane, item.span);
                }
                return;
            }
            groups.take(membership, claimant, item.n());
        }
        self.room.messages -= 1;
        self.room.bytes = self.room.bytes.saturating_sub(item.message.content.encoded().len());
        self.found.matches.push((item, membership));
    }
}
