//! The receiving end's record of the messages that have arrived whole and are not yet settled.

use crate::output::Tally;
use crate::partial_store::PartialMessage;
use bytes::Bytes;
use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;
use xmitq_core::message::{Lane, Position};
use xmitq_core::wire::{Transfer, Window};

#[derive(Default)]
pub struct Unsettled {
    /// These are in the order of arrival.
    messages: VecDeque<UnsettledMessage>,
    bytes: usize,
    /// The last `n` that has arrived in each lane.
    last_n: [u64; Lane::COUNT],
}

struct UnsettledMessage {
    lane: Lane,
    n: u64,
    /// The number of bytes that the message takes from the window.
    size: usize,
    body_len: usize,
    arrived_at: Instant,
    /// A message that came in parts keeps its content from before the exits. If the connection
    /// breaks before the message is stored, the message then need not cross again.
    as_sent: Option<Box<(Position, Bytes)>>,
}

impl Unsettled {
    pub fn amount(&self) -> Window {
        Window { messages: self.messages.len(), bytes: self.bytes }
    }

    pub fn oldest_arrival(&self) -> Option<Instant> {
        self.messages.front().map(|message| message.arrived_at)
    }

    /// Adds a message. An error says which rule the partner has broken.
    pub fn add(
        &mut self,
        transfer: &Transfer,
        came_in_parts: bool,
        now: Instant,
    ) -> Result<(), &'static str> {
        let content = &transfer.message.content;
        let message = UnsettledMessage {
            lane: transfer.lane(),
            n: transfer.position.n,
            size: transfer.size(),
            body_len: content.body().len(),
            arrived_at: now,
            as_sent: came_in_parts
                .then(|| Box::new((transfer.position, content.encoded().clone()))),
        };
        let last_n = &mut self.last_n[message.lane.index()];
        if message.n <= *last_n {
            return Err("it sent a message out of order");
        }
        *last_n = message.n;
        self.bytes += message.size;
        self.messages.push_back(message);
        Ok(())
    }

    /// Removes the oldest `count` messages, and adds them to `tally`. Returns the last `n` of each
    /// lane among them.
    pub fn settle(&mut self, count: usize, tally: &mut Tally) -> Vec<(Lane, u64)> {
        assert!(count <= self.messages.len(), "more messages were settled than had arrived");
        let mut last_settled = BTreeMap::new();
        for message in self.messages.drain(..count) {
            last_settled.insert(message.lane, message.n);
            self.bytes -= message.size;
            tally.add_message(message.body_len);
        }
        last_settled.into_iter().collect()
    }

    /// Returns how many of the oldest messages a sender could have sent within `window`.
    pub fn count_within(&self, window: Window) -> usize {
        let mut before = Window { messages: 0, bytes: 0 };
        for message in &self.messages {
            if !window.admits(before) {
                break;
            }
            before = Window { messages: before.messages + 1, bytes: before.bytes + message.size };
        }
        before.messages
    }

    /// Keeps only the oldest `count` messages, and expects the others to arrive again. Returns the
    /// last `n` of each lane among those that are kept.
    pub fn truncate(&mut self, count: usize) -> Vec<(Lane, u64)> {
        for dropped in self.messages.drain(count..).rev() {
            self.bytes -= dropped.size;
            self.last_n[dropped.lane.index()] = dropped.n - 1;
        }
        let last_kept: BTreeMap<_, _> =
            self.messages.iter().map(|kept| (kept.lane, kept.n)).collect();
        last_kept.into_iter().collect()
    }

    pub fn shrink(&mut self) {
        self.messages.shrink_to_fit();
    }

    /// Returns the messages that came in parts, for a later connection to continue at their end.
    pub fn into_partial_messages(self, now: Instant) -> impl Iterator<Item = PartialMessage> {
        self.messages.into_iter().filter_map(move |message| {
            let (position, content) = *message.as_sent?;
            let headers_len = content.len() - message.body_len;
            Some(PartialMessage {
                lane: message.lane,
                position,
                content,
                headers_len,
                kept_since: now,
            })
        })
    }
}
