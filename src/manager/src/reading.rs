//! Reading a queue in delivery order: by priority, then by arrival.

use super::*;
use xmitq_core::message::text::{count, timestamp};
use xmitq_core::message::{
    Content, DeadLetter, Envelope, Envelopes, Headers, MAX_BODY, Message, Priority,
};
use xmitq_store::Entry;

pub struct Item {
    pub lane: Lane,
    /// Ends at the message's `n`, and holds no other message.
    pub span: Span,
    pub message: Message,
    /// If set, `message` is a stand-in whose body is the bytes that could be read.
    pub damage: Option<Box<Refusal>>,
}

impl Item {
    pub fn n(&self) -> u64 {
        self.span.through
    }

    pub fn is_unfit(&self, now: u64) -> bool {
        self.damage.is_some() || self.message.envelope.has_lapsed(now)
    }

    fn new(
        queue: &Queue,
        lane: Lane,
        after: u64,
        entry: Entry,
        envelopes: &mut Envelopes,
    ) -> Result<Self> {
        let span = Span { after, through: entry.n };
        let decoded = match entry.damage {
            Some(damage) => Err(damage.to_string()),
            None => decode(&entry, envelopes).map_err(|malformed| malformed.to_string()),
        };
        let why = match decoded {
            Ok(mut message) => {
                if queue.lane(lane).was_handed_out(entry.n) {
                    message.envelope.mark_redelivered();
                }
                return Ok(Self { lane, span, message, damage: None });
            }
            Err(why) => why,
        };
        let damage =
            Reason::Damaged.because(format!("a message on {} is damaged: {why}", queue.name));
        let headers =
            Headers { priority: lane.priority, persistent: lane.persistent, ..Headers::default() };
        let content = Content::new(&headers, &entry.content[..entry.content.len().min(MAX_BODY)])
            .map_err(|oversized| StoreError::Damaged(oversized.to_string()))?;
        let mut envelope = Envelope::decode(&entry.envelope).unwrap_or_default();
        envelope.dead_letter = Some(Box::new(damage.clone().into()));
        Ok(Self { lane, span, message: Message { envelope, content }, damage: Some(damage.into()) })
    }
}

/// When a damaged message came may be all that is left to know it by.
fn dated(store: &mut dyn Store, queue: &Queue, mut item: Item) -> Result<Item> {
    let head = store.heads(queue.key(item.lane), Span::only(item.n()), 1)?.pop();
    if let (Some(damage), Some(head)) = (&mut item.damage, head) {
        damage.detail += &format!("; it came at {}", timestamp(head.arrived));
    }
    Ok(item)
}

fn decode(
    entry: &Entry,
    envelopes: &mut Envelopes,
) -> std::result::Result<Message, xmitq_core::message::fields::Malformed> {
    Ok(Message {
        envelope: envelopes.decode(&entry.envelope)?,
        content: Content::decode(entry.content.clone())?,
    })
}

#[derive(Default)]
pub struct Reading {
    pub items: Vec<Item>,
    /// The lanes that were read to their end.
    exhausted: Vec<Lane>,
}

pub fn read_one(store: &mut dyn Store, queue: &Queue, lane: Lane, n: u64) -> Result<Option<Item>> {
    let (span, limit) = (Span::only(n), Limit { messages: 1, bytes: 1 });
    let entry = store.entries(queue.key(lane), span, limit)?.entries.pop();
    entry
        .map(|entry| Item::new(queue, lane, span.after, entry, &mut Envelopes::default()))
        .transpose()
}

/// Stops at the first message that reaches the limit.
pub fn read(
    store: &mut dyn Store,
    queue: &Queue,
    span: impl Fn(Lane) -> Span,
    mut limit: Limit,
) -> Result<Reading> {
    let mut reading = Reading::default();
    for priority in Priority::all().rev() {
        if limit.messages == 0 || limit.bytes == 0 {
            break;
        }
        let (mut items, complete) = read_priority(store, queue, priority, (&span, None), limit)?;
        let fits = |item: &&Item| {
            let fits = limit.messages > 0 && limit.bytes > 0;
            limit.messages = limit.messages.saturating_sub(1);
            limit.bytes = limit.bytes.saturating_sub(item.message.content.encoded().len());
            fits
        };
        let fitting = items.iter().take_while(fits).count();
        let complete = complete && fitting == items.len();
        items.truncate(fitting);
        // Most often there is one priority, and then nothing is copied.
        items.splice(..0, std::mem::take(&mut reading.items));
        reading.items = items;
        if !complete {
            break;
        }
        reading.exhausted.extend(Lane::pair(priority));
    }
    Ok(reading)
}

/// Merges the two lanes of a priority, as far as both pages are known to reach. With a tag, it
/// reads only the entries that have it. Also says whether it has read all that was asked.
pub fn read_priority(
    store: &mut dyn Store,
    queue: &Queue,
    priority: Priority,
    (span, tag): (impl Fn(Lane) -> Span, Option<u32>),
    limit: Limit,
) -> Result<(Vec<Item>, bool)> {
    let (mut items, mut reach) = (Vec::new(), u64::MAX);
    for lane in Lane::pair(priority) {
        let Some(span) = queue.occupied(lane, span(lane)) else { continue };
        let page = match tag {
            Some(tag) => store.tagged(queue.key(lane), tag, span, limit)?,
            None => store.entries(queue.key(lane), span, limit)?,
        };
        let (mut after, mut envelopes) = (span.after, Envelopes::default());
        items.reserve(page.entries.len());
        for entry in page.entries {
            let before = std::mem::replace(&mut after, entry.n);
            let before = if tag.is_some() { Span::only(entry.n).after } else { before };
            items.push(Item::new(queue, lane, before, entry, &mut envelopes)?);
        }
        if page.more {
            reach = reach.min(after);
        }
    }
    items.sort_by_key(Item::n);
    items.truncate(items.partition_point(|item| item.n() <= reach));
    Ok((items, reach == u64::MAX))
}

impl Manager {
    /// The next messages for a channel. On the way, damaged ones are set aside and expired
    /// ones removed, and no answer leaves before that is synced.
    pub(super) fn take_unread(
        &mut self,
        store: &mut dyn Store,
        name: &Name,
        limit: Limit,
    ) -> Result<Vec<Item>> {
        let Some(queue) = self.queues.get_mut(name) else { return Ok(Vec::new()) };
        let Reading { mut items, exhausted } =
            read(store, queue, |lane| Span::after(queue.lane(lane).cursor), limit)?;
        items.iter().for_each(|item| queue.lane_mut(item.lane).cursor = item.n());
        for lane in exhausted {
            let lane = queue.lane_mut(lane);
            lane.cursor = lane.cursor.max(lane.newest.min(self.stage.committed_n()));
        }
        let unfit = items.extract_if(.., |item| item.is_unfit(self.stage.wall())).collect();
        self.remove_unfit(store, name, unfit).map(|()| items)
    }

    pub(super) fn remove_unfit(
        &mut self,
        store: &mut dyn Store,
        name: &Name,
        mut items: Vec<Item>,
    ) -> Result<()> {
        let Some(queue) = self.queues.get(name) else { return Ok(()) };
        let damaged = items.extract_if(.., |item| item.damage.is_some());
        let damaged: Result<Vec<_>> = damaged.map(|item| dated(store, queue, item)).collect();
        self.set_damaged_aside(name, damaged?);
        self.expire(name, items);
        Ok(())
    }

    fn set_damaged_aside(&mut self, from: &Name, items: Vec<Item>) {
        if let Some(first) = items.first().and_then(|item| item.damage.as_ref()) {
            let (all, aside) = (count(items.len(), "damaged message"), &self.definitions.set_aside);
            tracing::error!("moved what is left of {all} to {aside}; the first: {}", first.detail);
        }
        for mut item in items {
            if let Some(damage) = item.damage.take() {
                self.move_aside(from, item, (*damage).into());
            }
        }
    }

    pub(super) fn move_aside(&mut self, from: &Name, item: Item, dead: DeadLetter) {
        self.remove(from, item.lane, item.span);
        self.set_aside(item.message, dead);
    }
}
