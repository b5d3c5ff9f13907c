//! The messages that have passed the exits and wait to be sent, and cutting them into parts.
//!
//! Each priority has a line of its own. The next piece always comes from the most urgent line, so
//! an urgent message waits for one part of a large message, and not for all of it.

use super::in_flight::SentMessage;
use crate::progress::Resumption;
use bytes::Bytes;
use std::collections::VecDeque;
use xmitq_core::message::{Lane, Priority};
use xmitq_core::wire::status::TransferStatus;
use xmitq_core::wire::{Begin, Frame, Partial, Transfer};
use xmitq_manager::rules::Rule;

#[derive(Default)]
pub struct Outbox {
    lines: [Line; Priority::COUNT],
    /// What the partner has kept of messages that have not begun on this connection.
    pub partials: Vec<Partial>,
    /// What became of the last message of which the partner had kept a part.
    pub resumption: Option<Resumption>,
}

#[derive(Default)]
struct Line {
    under_way: Option<UnderWay>,
    waiting: VecDeque<Outgoing>,
}

struct Outgoing {
    transfer: Transfer,
    /// The size of the content in the store, before the exits.
    stored_len: usize,
}

/// A message whose `Begin` has been sent, and whose last part has not.
struct UnderWay {
    message: SentMessage,
    /// The end of the body, which is still to be sent.
    rest: Bytes,
}

impl UnderWay {
    /// Converts a number of bytes of the body to the corresponding share of the stored content.
    fn stored_share(&self, bytes: usize) -> u64 {
        bytes as u64 * self.message.stored_len as u64 / self.message.body_len.max(1) as u64
    }

    fn sent_len(&self) -> usize {
        self.message.body_len - self.rest.len()
    }
}

/// A frame that carries some or all of a message.
pub struct Piece {
    pub frame: Frame,
    /// The bytes of the message that the frame carries.
    pub len: usize,
    /// The corresponding share of the stored content.
    pub stored_len: u64,
    /// This is set if the partner has the whole message once it has this frame.
    pub completes: Option<SentMessage>,
}

impl Outbox {
    pub fn push(&mut self, transfer: Transfer, stored_len: usize) {
        let line = &mut self.lines[transfer.lane().priority.index()];
        line.waiting.push_back(Outgoing { transfer, stored_len });
    }

    /// Returns the priority of the most urgent message here.
    pub fn top_priority(&self) -> Option<Priority> {
        Priority::all().rev().find(|priority| {
            let line = &self.lines[priority.index()];
            line.under_way.is_some() || !line.waiting.is_empty()
        })
    }

    /// Returns the most urgent priority that has a piece to send. `may_begin` says whether the
    /// first message of a line is free to go.
    pub fn next_priority(&self, may_begin: impl Fn(&Transfer) -> bool) -> Option<Priority> {
        Priority::all().rev().find(|priority| {
            let line = &self.lines[priority.index()];
            line.under_way.is_some()
                || line.waiting.front().is_some_and(|next| may_begin(&next.transfer))
        })
    }

    /// Returns the next piece of a priority that [`Self::next_priority`] has named. A message that
    /// is no larger than `part_size` is one piece. Its times are converted to the partner's clock.
    pub fn next_piece(
        &mut self,
        priority: Priority,
        part_size: usize,
        partner_ahead_millis: i64,
    ) -> Piece {
        let line = &mut self.lines[priority.index()];
        if let Some(under_way) = &mut line.under_way {
            let data = under_way.rest.split_to(part_size.min(under_way.rest.len()));
            let stored_len = under_way.stored_share(data.len());
            let finished = line.under_way.take_if(|under_way| under_way.rest.is_empty());
            let completes = finished.map(|finished| finished.message);
            return Piece {
                len: data.len(),
                stored_len,
                frame: Frame::Part(priority, data),
                completes,
            };
        }

        let Outgoing { mut transfer, stored_len } =
            line.waiting.pop_front().expect("the priority has a message");
        transfer.message.envelope.shift_times(partner_ahead_millis);
        let message = SentMessage::new(&transfer, stored_len);
        let offset = self.resume_offset(&transfer);
        if offset == 0 && message.body_len <= part_size {
            let frame = Frame::Message(transfer);
            return Piece {
                frame,
                len: message.size,
                stored_len: stored_len as u64,
                completes: Some(message),
            };
        }
        let (headers, body) = transfer.message.content.split();
        let begin = Begin {
            lane: message.lane,
            position: transfer.position,
            envelope: transfer.message.envelope,
            headers,
            body_len: body.len(),
            offset,
        };
        let len = message.size - body.len();
        self.lines[priority.index()].under_way =
            Some(UnderWay { message, rest: body.slice(offset..) });
        Piece { frame: Frame::Begin(Box::new(begin)), len, stored_len: 0, completes: None }
    }

    /// Returns how much of the body the partner already has. The exits may have given other bytes
    /// than on the earlier connection, so the digests must match. That is delivery rule 8.
    fn resume_offset(&mut self, transfer: &Transfer) -> usize {
        let position = transfer.position;
        let Some(index) = self.partials.iter().position(|partial| partial.position == position)
        else {
            return 0;
        };
        let partial = self.partials.swap_remove(index);
        let body = transfer.message.content.body();
        let is_trusted_blindly = Rule::ResumeOnlyIfSame.is_broken() && partial.len <= body.len();
        if partial.lane == transfer.lane() && (partial.is_start_of(body) || is_trusted_blindly) {
            tracing::debug!("continuing n={} after {} bytes", position.n, partial.len);
            self.resumption = Some(Resumption::Continued { position, offset: partial.len });
            partial.len
        } else {
            tracing::debug!("starting n={} again, because its body has changed", position.n);
            self.resumption = Some(Resumption::Restarted { position });
            0
        }
    }

    /// Returns the messages that have not begun, of this priority or higher.
    pub fn waiting_from(&self, priority: Priority) -> impl Iterator<Item = &Transfer> {
        let lines = self.lines[priority.index()..].iter();
        lines.flat_map(|line| &line.waiting).map(|outgoing| &outgoing.transfer)
    }

    /// Returns the lane and the `n` of each message that is under way.
    pub fn positions_under_way(&self) -> impl Iterator<Item = (Lane, u64)> {
        self.under_way().map(|under_way| (under_way.message.lane, under_way.message.n))
    }

    /// Returns the progress of the most urgent message that is under way.
    pub fn transfer_status(&self) -> Option<TransferStatus> {
        let under_way = self.under_way().next_back()?;
        let size = under_way.message.body_len as u64;
        Some(TransferStatus { bytes: under_way.sent_len() as u64, size })
    }

    /// Whether a message is under way that continues from an earlier connection.
    pub fn is_continuing(&self) -> bool {
        matches!(self.resumption, Some(Resumption::Continued { .. }))
            && self.is_resumed_unfinished()
    }

    /// Whether the message that was last continued or started again is under way.
    pub fn is_resumed_unfinished(&self) -> bool {
        let resumed = self.resumption.map(|resumption| resumption.position().n);
        self.under_way().any(|under_way| Some(under_way.message.n) == resumed)
    }

    /// Returns how much of the stored content of the messages under way has been sent.
    pub fn stored_bytes_sent(&self) -> u64 {
        self.under_way().map(|under_way| under_way.stored_share(under_way.sent_len())).sum()
    }

    fn under_way(&self) -> impl DoubleEndedIterator<Item = &UnderWay> {
        self.lines.iter().filter_map(|line| line.under_way.as_ref())
    }

    /// Drops the messages that have not begun.
    pub fn clear_waiting(&mut self) {
        for line in &mut self.lines {
            line.waiting.clear();
        }
    }

    pub fn clear(&mut self) {
        self.lines = Default::default();
    }

    pub fn shrink(&mut self) {
        for line in &mut self.lines {
            line.waiting.shrink_to_fit();
        }
    }
}
