//! Assembling the client's transfers into messages, and telling the client their outcomes.

use crate::connection::Connection;
use crate::delivery::{IncomingDelivery, LinkId};
use crate::error::{Error, Result, amqp_error};
use crate::link::{Endpoint, unattached_handle_error};
use crate::receiver::{MAX_BUFFERED_BYTES, MAX_MESSAGE_SIZE, PartialMessage, TargetSpec};
use bytes::Bytes;
use fe2o3_amqp_types::definitions::{AmqpError, LinkError};
use fe2o3_amqp_types::messaging::{Accepted, DeliveryState, Outcome, Rejected};
use fe2o3_amqp_types::performatives::Transfer;
use fe2o3_amqp_types::transaction::TransactionalState;
use xmitq_core::message::MAX_BODY;
use xmitq_core::message::text::size;

impl Connection {
    pub(crate) fn handle_transfer(
        &mut self,
        channel: u16,
        mut transfer: Transfer,
        payload: Bytes,
    ) -> Result {
        let session = self.sessions.require(channel)?;
        session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
        let id = LinkId { channel, handle: transfer.handle.0 };
        let link = self.links.get_mut(&id).ok_or_else(|| unattached_handle_error(id))?;
        let receiver = match &mut link.endpoint {
            Endpoint::Receiver(receiver) => receiver,
            Endpoint::Sender(_) => {
                let why = "the client sent a message (a `transfer` frame) on a link that the \
                           client had attached only for receiving";
                return Err(amqp_error(AmqpError::IllegalState, why));
            }
            Endpoint::Detached => {
                if let Some(DeliveryState::TransactionalState(state)) = &transfer.state {
                    self.transactions.mark_incomplete(&state.txn_id);
                }
                return Ok(());
            }
        };
        let mut message = receiver.take_message(id, &mut transfer)?;
        self.partial_bytes -= message.payload.len();
        let has_new_credit = receiver.replenish_credit();
        let len = message.payload.len() + payload.len();
        let is_too_large = len > MAX_MESSAGE_SIZE
            || (transfer.more && self.partial_bytes + len > MAX_BUFFERED_BYTES);
        if transfer.aborted {
            // The client has withdrawn the message, so what has arrived of it is dropped.
        } else if is_too_large {
            let error = message_too_large_error();
            self.fail_transaction_of(&message.delivery, &error);
            self.fail_link(id, error);
        } else if transfer.more {
            message.payload.extend_from_slice(&payload);
            receiver.partial = Some(message);
            self.partial_bytes += len;
        } else {
            let target = receiver.target.clone();
            self.handle_message(target, message, payload);
        }
        if has_new_credit {
            self.send_link_flow(id);
        }
        Ok(())
    }

    fn handle_message(
        &mut self,
        target: TargetSpec,
        mut message: PartialMessage,
        last_part: Bytes,
    ) {
        let payload = message.finish_payload(last_part);
        let PartialMessage { delivery, format, .. } = message;
        let result = match target {
            _ if format != 0 => {
                let why = format!("message-format {format} is not supported; use 0");
                Err(amqp_error(AmqpError::NotImplemented, why))
            }
            TargetSpec::Coordinator => self.handle_control_message(&delivery, &payload),
            TargetSpec::AnonymousRelay => self.put(&delivery, None, &payload),
            TargetSpec::Node(node) => self.put(&delivery, Some(node), &payload),
        };
        if let Err(error) = result {
            self.fail_transaction_of(&delivery, &error);
            self.reject(delivery, error);
        }
    }

    fn fail_transaction_of(&mut self, delivery: &IncomingDelivery, error: &Error) {
        if let Some(transaction) = &delivery.transaction {
            self.transactions.mark_rollback_only(transaction, error.clone());
        }
    }

    pub(crate) fn accept(&mut self, delivery: IncomingDelivery) {
        self.send_outcome(delivery, Outcome::Accepted(Accepted {}));
    }

    /// Rejects a delivery. A client that expects no outcome loses its link instead, so that no
    /// refusal goes unseen.
    pub(crate) fn reject(&mut self, delivery: IncomingDelivery, error: Error) {
        self.host.log_rejected_message(&error);
        if delivery.unsettled_id.is_some() {
            self.send_outcome(delivery, Outcome::Rejected(Rejected { error: Some(error) }));
        } else {
            self.fail_link(delivery.link, error);
        }
    }

    /// Settles a delivery with this outcome, unless the client has settled it already.
    pub(crate) fn send_outcome(&mut self, delivery: IncomingDelivery, outcome: Outcome) {
        let Some(id) = delivery.unsettled_id else { return };
        let state = match delivery.transaction {
            Some(txn_id) => DeliveryState::TransactionalState(TransactionalState {
                txn_id,
                outcome: Some(outcome),
            }),
            None => outcome.into(),
        };
        self.writer.send_outcome(delivery.link.channel, id, state);
    }
}

fn message_too_large_error() -> Error {
    let why = format!(
        "the message is too large: one message can be at most {}; all the messages that are still \
         arriving on one connection can total at most {}",
        size(MAX_BODY),
        size(MAX_BUFFERED_BYTES)
    );
    amqp_error(LinkError::MessageSizeExceeded, why)
}
