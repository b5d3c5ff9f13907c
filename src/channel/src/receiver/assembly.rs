//! Putting the parts of large messages together, starting from what earlier connections have left.

use crate::partial_store::PartialMessage;
use crate::progress::Resumption;
use bytes::Bytes;
use std::time::Instant;
use xmitq_core::message::{Content, Envelope, Lane, Message, Position, Priority};
use xmitq_core::wire::status::TransferStatus;
use xmitq_core::wire::{Begin, Partial, Transfer};

/// A message may take this many times the memory of the bytes that have arrived. So a partner
/// cannot use up memory just by announcing a large message.
const GROWTH_FACTOR: usize = 4;

#[derive(Default)]
pub struct Assembly {
    under_way: [Option<Box<UnderWay>>; Priority::COUNT],
    /// The messages from earlier connections that have not begun on this one.
    kept: Vec<PartialMessage>,
    /// What became of the last of the kept messages to begin.
    pub resumption: Option<Resumption>,
}

struct UnderWay {
    lane: Lane,
    position: Position,
    envelope: Envelope,
    /// The headers, and as much of the body as has arrived.
    content: Vec<u8>,
    headers_len: usize,
    body_len: usize,
}

impl UnderWay {
    fn arrived_len(&self) -> usize {
        self.content.len() - self.headers_len
    }

    fn append(&mut self, data: &[u8]) {
        let needed = self.content.len() + data.len();
        if needed > self.content.capacity() {
            let capacity =
                needed.saturating_mul(GROWTH_FACTOR).min(self.headers_len + self.body_len);
            self.content.reserve_exact(capacity - self.content.len());
        }
        self.content.extend_from_slice(data);
    }

    fn into_transfer(self) -> Result<Transfer, &'static str> {
        let is_as_announced = |content: &Content| {
            content.lane() == self.lane && content.body().len() == self.body_len
        };
        let content = Content::decode(self.content.into()).ok().filter(is_as_announced);
        let content = content.ok_or("it sent parts that do not make a valid message")?;
        Ok(Transfer {
            position: self.position,
            message: Box::new(Message { envelope: self.envelope, content }),
        })
    }
}

impl Assembly {
    pub fn new(kept: Vec<PartialMessage>) -> Self {
        Self { kept, ..Self::default() }
    }

    /// Describes the kept messages, for the sending end.
    pub fn partials(&self) -> Vec<Partial> {
        self.kept.iter().map(|kept| Partial::new(kept.lane, kept.position, kept.body())).collect()
    }

    pub fn has_kept(&self, position: Position) -> bool {
        self.kept.iter().any(|kept| kept.position == position)
    }

    /// Starts a message. An error says which rule the partner has broken.
    pub fn begin(&mut self, begin: Begin) -> Result<(), &'static str> {
        let Begin { lane, position, envelope, headers, body_len, offset } = begin;
        let index = self.kept.iter().position(|kept| kept.position == position);
        let kept = index.map(|index| self.kept.swap_remove(index));
        self.note_next(lane, position.n)?;
        let content = match kept {
            Some(kept) if offset > 0 && offset == kept.body().len() && offset <= body_len => {
                self.resumption = Some(Resumption::Continued { position, offset });
                let mut content = Vec::from(kept.content);
                content.splice(..kept.headers_len, headers.iter().copied());
                content
            }
            _ if offset > 0 => return Err("it continued a message from the wrong place"),
            _ => {
                self.resumption =
                    kept.map(|_| Resumption::Restarted { position }).or(self.resumption);
                headers.to_vec()
            }
        };
        let headers_len = headers.len();
        let message = UnderWay { lane, position, envelope, content, headers_len, body_len };
        self.under_way[lane.priority.index()] = Some(Box::new(message));
        Ok(())
    }

    /// Adds a part. Returns the message if it is now whole.
    pub fn add_part(
        &mut self,
        priority: Priority,
        data: &[u8],
    ) -> Result<Option<Transfer>, &'static str> {
        let slot = &mut self.under_way[priority.index()];
        let message = slot.as_mut().ok_or("it sent a part of a message that it had not begun")?;
        if data.len() > message.body_len - message.arrived_len() {
            return Err("it sent more of a message than it had announced");
        }
        message.append(data);
        let whole = slot.take_if(|message| message.arrived_len() == message.body_len);
        whole.map(|message| message.into_transfer()).transpose()
    }

    /// Notes that the next message of a lane has come. A lane is sent in order, so no earlier
    /// message of it will be continued.
    pub fn note_next(&mut self, lane: Lane, n: u64) -> Result<(), &'static str> {
        if self.under_way[lane.priority.index()].is_some() {
            return Err("it sent a message in the middle of another of the same priority");
        }
        self.kept.retain(|kept| kept.lane != lane || kept.position.n > n);
        Ok(())
    }

    /// Drops the kept messages that the sending end no longer has.
    pub fn forget(&mut self, gone: &[(Lane, u64)]) {
        self.kept.retain(|kept| !gone.contains(&(kept.lane, kept.position.n)));
    }

    pub fn drop_expired(&mut self, now: Instant) {
        self.kept.retain(|kept| !kept.has_expired(now));
    }

    pub fn drop_under_way(&mut self) {
        self.under_way = Default::default();
    }

    /// Returns the progress of the most urgent message that is under way.
    pub fn transfer_status(&self) -> Option<TransferStatus> {
        let message = self.under_way.iter().flatten().next_back()?;
        Some(TransferStatus { bytes: message.arrived_len() as u64, size: message.body_len as u64 })
    }

    /// Whether the message that was last continued or started again is under way.
    pub fn is_resumed_unfinished(&self) -> bool {
        let resumed = self.resumption.map(Resumption::position);
        self.under_way.iter().flatten().any(|message| Some(message.position) == resumed)
    }

    /// Returns what a later connection could continue, the most urgent first.
    pub fn into_partial_messages(self, now: Instant) -> impl Iterator<Item = PartialMessage> {
        let begun = self.under_way.into_iter().rev().flatten();
        let partial = move |message: Box<UnderWay>| {
            let UnderWay { lane, position, mut content, headers_len, .. } = *message;
            content.shrink_to_fit();
            PartialMessage {
                lane,
                position,
                content: Bytes::from(content),
                headers_len,
                kept_since: now,
            }
        };
        begun.filter(|message| message.arrived_len() > 0).map(partial).chain(self.kept)
    }
}
