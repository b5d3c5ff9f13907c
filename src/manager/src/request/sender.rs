//! What the sending end of a channel asks of the queue manager, and what it is told.

use super::Undelivered;
use std::sync::Arc;
use xmitq_core::config::ChannelDef;
use xmitq_core::message::{Lane, Name, Position, Priority, Refusal};
use xmitq_core::wire::{Marks, ResyncRequest, Transfer};
use xmitq_store::Limit;

/// Any request that has a reply may get [`SenderEvent::Refused`] instead.
#[derive(Debug)]
pub enum SenderRequest {
    /// Makes this session the only reader of the channel's transmission queue. The reply is
    /// [`SenderEvent::Opened`].
    Open(Arc<ChannelDef>),
    /// Applies the partner's marks. The reply is [`SenderEvent::Resynchronised`].
    Resynchronise(Marks),
    /// Asks which of these messages are not on the queue. The reply is [`SenderEvent::Missing`].
    FindMissing(Vec<(Lane, Position)>),
    /// Waits for messages that may be sent. This replaces a fetch that is still waiting, which then
    /// has no reply. The reply is [`SenderEvent::Fetched`].
    Fetch { limit: Limit, min_priority: Priority },
    /// The channel holds each lane only up to its `n`, and the partner will not store any later
    /// message that it has been sent. Those messages are to be fetched again. This cancels a fetch
    /// that is waiting. The reply is [`SenderEvent::Released`].
    Release(Box<[u64; Lane::COUNT]>),
    /// Each lane is about to be sent up to its `n`. This must come before the sending.
    Sent(Vec<(Lane, u64)>),
    /// The partner has settled each lane up to its `n`.
    Confirmed(Vec<(Lane, u64)>),
    /// Moves fetched messages to the dead-letter queue. The reply is
    /// [`SenderEvent::DeadLettered`].
    DeadLetter(Vec<Rejected>),
    /// Asks how many messages the transmission queue holds. The reply is [`SenderEvent::Depth`].
    Depth(Name),
}

#[derive(Debug)]
pub enum SenderEvent {
    /// The partner is to be asked for these marks.
    Opened(ResyncRequest),
    /// The partner already had `removed` messages, whose confirmation was lost.
    Resynchronised {
        removed: u64,
    },
    Missing(Vec<(Lane, u64)>),
    Fetched(Vec<Transfer>),
    Released,
    /// `done` says what became of each message that has left. The messages in `rest` are still on
    /// the transmission queue, because of `failure`.
    DeadLettered {
        done: Vec<Undelivered>,
        rest: Vec<Rejected>,
        failure: Option<Refusal>,
    },
    /// The queue of an unreachable cluster member counts as holding at least one message.
    Depth(u64),
    Refused(Refusal),
}

/// A fetched message that the channel will not send.
#[derive(Debug)]
pub struct Rejected {
    pub transfer: Transfer,
    pub why: Refusal,
}
