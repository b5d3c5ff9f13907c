//! The state of a link on which the agent receives messages from the client.

use crate::delivery::{IncomingDelivery, LinkId};
use crate::error::{Result, amqp_error};
use crate::node::Node;
use bytes::Bytes;
use fe2o3_amqp_types::definitions::AmqpError;
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Transfer;
use fe2o3_amqp_types::transaction::TransactionId;
use xmitq_core::message::{MAX_BODY, MAX_HEADERS};
use xmitq_core::wire::command::NewMessage;

pub const MAX_MESSAGE_SIZE: usize = MAX_BODY + MAX_HEADERS;
/// A connection may hold this much in partial messages, and as much again in open transactions.
pub const MAX_BUFFERED_BYTES: usize = 256 << 20;
/// Until it is stored, a message takes about this many bytes besides its content.
pub const MESSAGE_OVERHEAD: usize = 600;
const FULL_CREDIT: u32 = 1000;

/// Estimates the memory that a message takes until it is stored.
pub fn buffered_size(message: &NewMessage) -> usize {
    message.content.encoded().len() + MESSAGE_OVERHEAD
}

/// Where the messages of a receiver link go.
#[derive(Clone, PartialEq)]
pub enum TargetSpec {
    Node(Node),
    /// Each message names its own address.
    AnonymousRelay,
    /// The messages declare and discharge transactions.
    Coordinator,
}

pub struct ReceiverLink {
    pub target: TargetSpec,
    pub delivery_count: u32,
    pub credit: u32,
    /// This is the message whose last transfer has yet to come.
    pub partial: Option<PartialMessage>,
}

/// A message that is being assembled from its transfers.
pub struct PartialMessage {
    pub delivery: IncomingDelivery,
    pub format: u32,
    pub payload: Vec<u8>,
}

impl PartialMessage {
    /// Returns the whole payload. A message that came in one frame is not copied.
    pub fn finish_payload(&mut self, last_part: Bytes) -> Bytes {
        if self.payload.is_empty() {
            return last_part;
        }
        self.payload.extend_from_slice(&last_part);
        std::mem::take(&mut self.payload).into()
    }
}

impl ReceiverLink {
    pub fn new(target: TargetSpec, delivery_count: u32) -> Self {
        Self { target, delivery_count, credit: FULL_CREDIT, partial: None }
    }

    pub fn partial_bytes(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.payload.len())
    }

    /// Returns the transaction of the message that has arrived in part.
    pub fn partial_transaction(&self) -> Option<&TransactionId> {
        self.partial.as_ref()?.delivery.transaction.as_ref()
    }

    /// Takes the message that a transfer continues, or starts a new one. The transfer's fields are
    /// applied to the message, but its payload is not.
    pub fn take_message(
        &mut self,
        link: LinkId,
        transfer: &mut Transfer,
    ) -> Result<PartialMessage> {
        let mut message = match self.partial.take() {
            Some(message) => message,
            None => self.start_message(link, transfer)?,
        };
        if transfer.settled == Some(true) {
            message.delivery.unsettled_id = None;
        }
        if let Some(DeliveryState::TransactionalState(state)) = transfer.state.take() {
            message.delivery.transaction = Some(state.txn_id);
        }
        Ok(message)
    }

    fn start_message(&mut self, link: LinkId, transfer: &Transfer) -> Result<PartialMessage> {
        let Some(id) = transfer.delivery_id else {
            let why = "the client did not set the required delivery-id in the first `transfer` \
                       frame of a message";
            return Err(amqp_error(AmqpError::InvalidField, why));
        };
        self.delivery_count = self.delivery_count.wrapping_add(1);
        self.credit = self.credit.saturating_sub(1);
        Ok(PartialMessage {
            delivery: IncomingDelivery { link, unsettled_id: Some(id), transaction: None },
            format: transfer.message_format.unwrap_or(0),
            payload: Vec::new(),
        })
    }

    /// Restores the credit once half of it is used, and says whether the client must be told.
    pub fn replenish_credit(&mut self) -> bool {
        let is_low = self.credit <= FULL_CREDIT / 2;
        if is_low {
            self.credit = FULL_CREDIT;
        }
        is_low
    }
}
