//! The state of a link on which the agent sends messages to the client.
//!
//! A link leases no more messages than it has credit for, so a message never waits here for a slow
//! client while another client could have it.

use crate::budget::{EncodedDelivery, MemoryBudget, PendingDelivery};
use crate::completion::{Completed, CompletionSink};
use crate::delivery::LinkId;
use crate::error::{Result, amqp_error};
use crate::message::{self, Position};
use crate::session::{Session, remaining_allowance};
use crate::terminus::SourceSpec;
use bytes::Bytes;
use fe2o3_amqp_types::definitions::LinkError;
use fe2o3_amqp_types::performatives::{Flow, Transfer};
use std::collections::VecDeque;
use std::time::Duration;
use xmitq_core::message::{Message, Name};
use xmitq_core::wire::command::{BrowseScope, Cursor, Delivery, MAX_BATCH, ReadFrom};
use xmitq_manager::{ClientRequest, Reply};
use xmitq_session::{Principal, consume};
use xmitq_store::Limit;

/// A browser with a selector reads at least this many messages at a time, because few may match.
const MIN_FILTERED_PAGE: usize = 100;

pub struct SenderLink {
    /// The queue manager knows the link's reader by this number.
    pub reader: u32,
    pub source: SourceSpec,
    agent_name: Name,
    /// Messages are removed from the store first, and then sent as settled.
    pub sends_settled: bool,
    max_message_size: Option<u64>,
    pub delivery_count: u32,
    pub credit: u32,
    pub is_draining: bool,
    /// These messages have been fetched, and wait to be sent.
    pub queued: VecDeque<PendingDelivery>,
    /// Some frames of this message have been sent.
    current: Option<EncodedDelivery>,
    pub needs_reader: bool,
    /// The store is removing messages that will then be sent as settled.
    pub is_removing: bool,
    pub fetch: FetchState,
    browse_cursor: Cursor,
}

/// The state of a link's gets, or of its requests to browse.
#[derive(Clone, Copy, PartialEq)]
pub enum FetchState {
    Idle,
    /// A request is unanswered, and an empty reply will not end a drain. Either the request waits
    /// for messages, or it was made before the latest `flow`.
    Waiting,
    /// A request that does not wait was made after the latest `flow`. An empty reply ends a drain.
    Probing,
    /// The `Probing` request found no messages, or gets are inhibited. A drain may end.
    FoundNothing,
    /// A get for zero messages has been sent to cancel the waiting get. Both gets have a reply.
    Cancelling {
        replies_due: u8,
    },
}

impl SenderLink {
    pub fn new(
        reader: u32,
        source: SourceSpec,
        agent_name: Name,
        sends_settled: bool,
        max_message_size: Option<u64>,
    ) -> Self {
        Self {
            reader,
            needs_reader: !source.is_browser,
            source,
            agent_name,
            sends_settled,
            // In AMQP, a size of zero means that there is no limit.
            max_message_size: max_message_size.filter(|&max| max > 0),
            delivery_count: 0,
            credit: 0,
            is_draining: false,
            queued: VecDeque::new(),
            current: None,
            is_removing: false,
            fetch: FetchState::Idle,
            browse_cursor: Cursor::default(),
        }
    }

    /// Returns the request that opens the link's reader.
    pub fn open_reader(&mut self, principal: &Principal, reply: Reply<()>) -> ClientRequest {
        self.needs_reader = false;
        consume::open_reader(principal, self.reader, self.source.from.clone(), reply)
    }

    /// Returns the name of the link's subscription, if that is durable.
    pub fn durable_subscription(&self) -> Option<&str> {
        match &self.source.from {
            ReadFrom::Topic(subscription) if subscription.durable => subscription.name.as_deref(),
            _ => None,
        }
    }

    pub fn apply_flow(&mut self, flow: &Flow) {
        if let Some(credit) = flow.link_credit {
            self.credit = remaining_allowance(credit, flow.delivery_count, self.delivery_count);
        }
        self.is_draining = flow.drain;
        // A message may have arrived between an earlier fetch and this frame, so that fetch cannot
        // end a drain.
        self.fetch = match self.fetch {
            FetchState::Probing => FetchState::Waiting,
            FetchState::FoundNothing => FetchState::Idle,
            state => state,
        };
    }

    /// Returns the next get or browse, if one is due. It asks for at most `bytes`.
    pub fn next_fetch(
        &mut self,
        id: LinkId,
        bytes: usize,
        sink: &CompletionSink,
    ) -> Option<ClientRequest> {
        let reader = self.reader;
        let get = |messages, wait| {
            let reply = sink.reply(move |result| Completed::Get { reader, result });
            ClientRequest::Get { reader, limit: Limit { messages, bytes }, wait, reply }
        };
        let count = MAX_BATCH.min(self.credit as usize);
        if self.fetch == FetchState::Waiting
            && !self.source.is_browser
            && (self.is_draining || count == 0)
        {
            self.fetch = FetchState::Cancelling { replies_due: 2 };
            return Some(get(0, Duration::ZERO));
        }
        if self.fetch != FetchState::Idle || count == 0 || !self.queued.is_empty() {
            return None;
        }
        match &self.source.from {
            ReadFrom::Queue { address, filter } if self.source.is_browser => {
                self.fetch = FetchState::Probing;
                let messages =
                    if filter.matches_all() { count } else { count.max(MIN_FILTERED_PAGE) };
                Some(ClientRequest::Browse {
                    queue: address.clone(),
                    limit: Limit { messages, bytes },
                    cursor: self.browse_cursor.clone(),
                    scope: BrowseScope::All,
                    reply: sink.reply(move |page| Completed::Browse(id, page)),
                })
            }
            _ if self.is_draining => {
                self.fetch = FetchState::Probing;
                Some(get(count, Duration::ZERO))
            }
            _ => {
                self.fetch = FetchState::Waiting;
                Some(get(count, Duration::MAX))
            }
        }
    }

    /// Records the reply to a get or a browse.
    pub fn finish_fetch(&mut self, is_empty: bool) {
        self.fetch = match self.fetch {
            FetchState::Probing if is_empty => FetchState::FoundNothing,
            FetchState::Cancelling { replies_due: 2 } => FetchState::Cancelling { replies_due: 1 },
            _ => FetchState::Idle,
        };
    }

    fn prepare(
        &self,
        delivery: Delivery,
        budget: &MemoryBudget,
        now: u64,
    ) -> Result<PendingDelivery> {
        let Delivery { n, message, .. } = delivery;
        let position = Position { agent: self.agent_name.clone(), n };
        self.check_size(&message, &position, now)?;
        let is_leased = !self.source.is_browser && !self.sends_settled;
        Ok(budget.admit(message, position, is_leased.then_some(n)))
    }

    fn check_size(&self, message: &Message, position: &Position, now: u64) -> Result {
        let Some(max) = self.max_message_size else { return Ok(()) };
        // The encoding is never larger than this, so most messages need not be measured.
        let upper_bound = 2 * message.content.encoded().len() as u64 + 8192;
        if upper_bound <= max {
            return Ok(());
        }
        let len = message::encode(message, Some(position), now).len();
        if len as u64 <= max {
            return Ok(());
        }
        let why = format!(
            "the next message is {len} bytes, but the link's max-message-size is {max}, so the \
             message stays on its queue; raise max-message-size in the client"
        );
        Err(amqp_error(LinkError::MessageSizeExceeded, why))
    }

    /// Prepares as many messages as there is credit for. Those ahead of a message that is too large
    /// are still sent, so this fails only if that message is the first.
    pub fn prepare_batch(
        &self,
        batch: Vec<Delivery>,
        budget: &MemoryBudget,
        now: u64,
    ) -> Result<Vec<PendingDelivery>> {
        let mut prepared = Vec::new();
        for delivery in batch.into_iter().take(self.credit as usize) {
            match self.prepare(delivery, budget, now) {
                Ok(pending) => prepared.push(pending),
                Err(error) if prepared.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(prepared)
    }

    /// Queues the matching messages of a browser's page, as far as the credit goes. The selector is
    /// applied here and not in the queue manager, so that it blocks no commit.
    pub fn queue_page(&mut self, page: Vec<Delivery>, budget: &MemoryBudget, now: u64) -> Result {
        let ReadFrom::Queue { filter, .. } = &self.source.from else { return Ok(()) };
        for delivery in page {
            let Delivery { lane, n, .. } = delivery;
            let message = &delivery.message;
            if filter.matches(message) && message.envelope.delayed_until(now).is_none() {
                match self.prepare(delivery, budget, now) {
                    Ok(pending) if self.queued.len() < self.credit as usize => {
                        self.queued.push_back(pending);
                    }
                    Err(error) if self.queued.is_empty() => return Err(error),
                    _ => break,
                }
            }
            self.browse_cursor[lane.index()] = n;
        }
        Ok(())
    }

    pub fn is_mid_message(&self) -> bool {
        self.current.is_some()
    }

    /// Says whether the link has something that its credit allows it to send.
    pub fn has_frames_to_send(&self) -> bool {
        self.is_mid_message() || (self.credit > 0 && !self.queued.is_empty())
    }

    /// Takes the next `transfer` and its payload. A new message uses credit, and is recorded in
    /// the session if it is unsettled.
    pub fn next_transfer(
        &mut self,
        handle: u32,
        session: &mut Session,
        budget: &MemoryBudget,
        max_payload: usize,
        now: u64,
    ) -> Option<(Transfer, Bytes)> {
        // Only the first transfer of a message carries its delivery id.
        let (mut current, delivery_id) = match self.current.take() {
            Some(current) => (current, None),
            None => {
                let pending =
                    self.queued.pop_front_if(|next| self.credit > 0 && budget.may_encode(next))?;
                let delivery_id = session.next_delivery_id;
                session.next_delivery_id = delivery_id.wrapping_add(1);
                if let Some(lease) = pending.lease {
                    session.unsettled.add(delivery_id, handle, lease);
                }
                self.delivery_count = self.delivery_count.wrapping_add(1);
                self.credit -= 1;
                (budget.encode(pending, now), Some(delivery_id))
            }
        };
        let payload = current.unsent.split_to(current.unsent.len().min(max_payload));
        let more = !current.unsent.is_empty();
        if more {
            self.current = Some(current);
        }
        let transfer = Transfer {
            handle: handle.into(),
            delivery_id,
            delivery_tag: delivery_id.map(|id| id.to_be_bytes().to_vec().into()),
            message_format: delivery_id.map(|_| 0),
            settled: Some(self.sends_settled),
            more,
            rcv_settle_mode: None,
            state: None,
            resume: false,
            aborted: false,
            batchable: false,
        };
        Some((transfer, payload))
    }

    /// Ends a drain by using up the credit that is left, and returns the `flow` that says so.
    pub fn finish_drain(&mut self, handle: u32, session: &Session) -> Flow {
        self.delivery_count = self.delivery_count.wrapping_add(self.credit);
        self.credit = 0;
        let flow = self.to_flow(handle, session);
        self.is_draining = false;
        flow
    }

    pub fn to_flow(&self, handle: u32, session: &Session) -> Flow {
        Flow {
            handle: Some(handle.into()),
            delivery_count: Some(self.delivery_count),
            link_credit: Some(self.credit),
            drain: self.is_draining,
            ..session.to_flow()
        }
    }
}
