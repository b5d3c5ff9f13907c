//! Finding the next messages for one reader.
//!
//! Readers that take everything share their lane's cursor, and each other reader has its own. No
//! cursor passes a message twice for being unwanted: what turns up behind one is noted as a gap.

use super::delays::Delays;
use super::gaps::Gaps;
use super::groups::{Groups, Member};
use crate::SessionId;
use crate::lanes::Queue;
use crate::reading::{Item, read_priority};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use xmitq_core::message::{Filter, Lane, Priority};
use xmitq_store::{Limit, Result, Span, Store, StoreError};

/// Bounds on one step, so that no answer waits long behind a search through a deep queue.
const STEP: Limit = Limit { messages: 1000, bytes: 4 << 20 };
const MAX_READS: usize = 32;
/// Beyond so many, a reader may be given the oldest that it has shunned.
const MAX_SHUNNED: usize = 65_536;

/// No two readers of a store's opening have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReaderId(pub u64);

/// The programs that read one queue.
#[derive(Default)]
pub struct Audience {
    readers: BTreeMap<ReaderId, Reader>,
    groups: Groups,
    delays: Delays,
    /// Behind the lanes' cursors, for all who share those.
    gaps: Gaps,
    /// The reader that keeps other sessions out.
    pub(super) claim: Option<(SessionId, ReaderId)>,
}

struct Reader {
    session: SessionId,
    filter: Arc<Filter>,
    /// None if it shares those of the lanes.
    cursors: Option<Box<[u64; Lane::COUNT]>>,
    gaps: Gaps,
    shunned: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Found {
    pub wanted: Vec<(Item, Option<Member>)>,
    /// Damaged or expired.
    pub unfit: Vec<Item>,
}

/// Where one step stands.
struct Search<'a> {
    queue: &'a mut Queue,
    id: ReaderId,
    reader: Reader,
    now: u64,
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
        let shared = queue.audience.gaps.first(lane).filter(|_| self.cursors.is_none());
        self.gaps.first(lane).into_iter().chain(shared).min_by_key(|gap| gap.after)
    }

    fn next_span(&self, queue: &Queue, lane: Lane) -> Span {
        let cursor = self.cursor(queue, lane);
        let gap = self.first_gap(queue, lane).filter(|gap| gap.after < cursor);
        gap.map_or(Span::after(cursor), |gap| Span { through: gap.through.min(cursor), ..gap })
    }
}

impl Queue {
    pub fn readers(&self) -> usize {
        self.audience.readers.len()
    }

    /// Unless it reads this queue already.
    pub fn join(&mut self, id: ReaderId, session: SessionId, filter: &Arc<Filter>) {
        self.audience.readers.entry(id).or_insert_with(|| Reader {
            session,
            filter: filter.clone(),
            cursors: (!filter.takes_all()).then(Box::default),
            gaps: Gaps::default(),
            shunned: BTreeSet::new(),
        });
    }

    pub fn leave(&mut self, id: ReaderId) {
        self.audience.readers.remove(&id);
        self.audience.claim.take_if(|claim| claim.1 == id);
        self.audience.groups.leave(id);
        self.offer_freed();
    }

    pub fn has_unread_for(&self, id: ReaderId) -> bool {
        self.audience
            .readers
            .get(&id)
            .is_some_and(|reader| Lane::all().any(|lane| reader.has_unread(self, lane)))
    }

    pub fn settle_member(&mut self, member: Member, id: ReaderId, is_finished: bool) {
        self.audience.groups.settle(member, id, is_finished);
        self.offer_freed();
    }

    /// For a span in which readers may have passed over a message that is now free.
    pub fn offer_again(&mut self, lane: Lane, span: Span) {
        self.audience.gaps.add(lane, span);
        for reader in self.audience.readers.values_mut() {
            if reader.cursors.as_ref().is_some_and(|own| own[lane.index()] > span.after) {
                reader.gaps.add(lane, span);
            }
        }
    }

    /// The reader passes over the message from now on, so it can share no cursor with those that do not.
    pub fn shun(&mut self, id: ReaderId, n: u64) {
        let Some(reader) = self.audience.readers.get_mut(&id) else { return };
        reader.cursors.get_or_insert_default();
        reader.shunned.insert(n);
        if reader.shunned.len() > MAX_SHUNNED {
            reader.shunned.pop_first();
        }
    }

    pub fn next_delay(&self) -> Option<u64> {
        self.audience.delays.next()
    }

    pub fn end_delays(&mut self, now: u64) {
        for (lane, span) in self.audience.delays.take_due(now) {
            self.offer_again(lane, span);
        }
    }

    fn offer_freed(&mut self) {
        for (lane, span) in self.audience.groups.take_freed() {
            self.offer_again(lane, span);
        }
    }

    /// One step, which may find nothing. `committed` is the last `n` that the store has.
    pub fn search(
        &mut self,
        store: &mut dyn Store,
        id: ReaderId,
        room: Limit,
        (now, committed): (u64, u64),
    ) -> Result<Found> {
        let Some(reader) = self.audience.readers.remove(&id) else { return Ok(Found::default()) };
        let mut search = Search { queue: self, id, reader, now, room, found: Found::default() };
        let outcome = search.run(store, committed);
        let Search { reader, found, .. } = search;
        self.audience.readers.insert(id, reader);
        self.audience.groups.limit(id);
        self.offer_freed();
        match outcome {
            // The cursors are past these, and the next step meets the error again.
            Err(StoreError::Unreadable { .. }) if found.wanted.len() + found.unfit.len() > 0 => {
                Ok(found)
            }
            outcome => outcome.map(|()| found),
        }
    }
}

impl Search<'_> {
    fn run(&mut self, store: &mut dyn Store, committed: u64) -> Result<()> {
        let (tag, mut page, mut reads) = (self.reader.filter.tag(), self.room, 0);
        let mut priorities = Priority::all().rev().peekable();
        while let Some(&priority) =
            priorities.peek().filter(|_| self.has_room() && reads < MAX_READS)
        {
            let (lanes, spans) = (Lane::pair(priority), self.next_spans(priority));
            let span = |lane: Lane| spans[usize::from(lane.persistent)];
            let (items, is_whole) = read_priority(store, self.queue, priority, (span, tag), page)?;
            let bytes: usize = items.iter().map(|item| item.message.content.encoded().len()).sum();
            let is_much = items.len() >= STEP.messages || bytes * 4 >= STEP.bytes;
            if !items.into_iter().all(|item| self.examine(item)) {
                break;
            }
            for lane in lanes.into_iter().filter(|_| is_whole) {
                self.pass(lane, span(lane).through.min(committed));
            }
            if is_much || (!is_whole && !self.found.wanted.is_empty()) {
                break;
            }
            match (is_whole, spans[0].through) {
                (true, u64::MAX) => drop(priorities.next()),
                (true, _) => reads += 1,
                // Few are read at first, since the first may well be wanted.
                (false, _) => {
                    (page.messages, reads) = (STEP.messages.min(page.messages * 4), reads + 1)
                }
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.room.messages > 0 && self.room.bytes > 0
    }

    /// They end together, so that the two lanes are merged in order.
    fn next_spans(&self, priority: Priority) -> [Span; 2] {
        let spans = Lane::pair(priority).map(|lane| self.reader.next_span(self.queue, lane));
        spans.map(|span| Span { through: spans[0].through.min(spans[1].through), ..span })
    }

    fn pass(&mut self, lane: Lane, n: u64) {
        let cursor = match &mut self.reader.cursors {
            Some(own) => &mut own[lane.index()],
            None => {
                self.queue.audience.gaps.close_through(lane, n);
                &mut self.queue.lane_mut(lane).cursor
            }
        };
        *cursor = n.max(*cursor);
        self.reader.gaps.close_through(lane, n);
    }

    /// False if there is no room to look at it.
    fn examine(&mut self, item: Item) -> bool {
        if !self.has_room() {
            return false;
        }
        self.pass(item.lane, item.n());
        if self.queue.lane(item.lane).leased.contains(&item.n()) {
        } else if item.is_unfit(self.now) {
            self.found.unfit.push(item);
        } else if self.reader.shunned.contains(&item.n())
            || !self.reader.filter.takes(&item.message)
        {
        } else if let Some(time) = item.message.envelope.delayed_until(self.now) {
            self.queue.audience.delays.add(time, item.lane, item.span);
        } else {
            self.take_unless_withheld(item);
        }
        true
    }

    fn take_unless_withheld(&mut self, item: Item) {
        let (Audience { readers, groups, .. }, member) =
            (&mut self.queue.audience, Member::of(&item.message.content));
        // What the group's reader has shunned is free for any other, who gains no claim by it.
        let is_shunned =
            |owner: ReaderId| readers.get(&owner).is_some_and(|it| it.shunned.contains(&item.n()));
        let member = member.filter(|&it| !groups.owner(it, &item.message).is_some_and(is_shunned));
        if let Some(member) = member {
            let Reader { session, filter, .. } = &self.reader;
            if let Some(owner) =
                groups.withhold(member, (self.id, *session, filter), &item.message, item.span)
            {
                // The cursor that the owner shares may be past it now.
                let owner = readers.get_mut(&owner).filter(|owner| owner.cursors.is_none());
                if let (Some(owner), None) = (owner, &self.reader.cursors) {
                    owner.gaps.add(item.lane, item.span);
                }
                return;
            }
            groups.take(member, (self.id, *session, filter), item.n());
        }
        self.room.messages -= 1;
        self.room.bytes = self.room.bytes.saturating_sub(item.message.content.encoded().len());
        self.found.wanted.push((item, member));
    }
}
