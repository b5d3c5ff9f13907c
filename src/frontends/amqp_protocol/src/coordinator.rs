//! The transaction coordinator, which declares, commits and rolls back local transactions.

use crate::action::OutcomeAction;
use crate::completion::Completed;
use crate::connection::Connection;
use crate::delivery::{DeliveryRange, IncomingDelivery, LinkId};
use crate::error::{Error, Result, amqp_error, decode_error, from_put_refusal};
use crate::frame;
use crate::link::Link;
use crate::message::Sections;
use crate::transaction::{EnlistedOutcome, PendingCommit, Transaction};
use bytes::Bytes;
use fe2o3_amqp_types::definitions::{AmqpError, Role};
use fe2o3_amqp_types::messaging::{Accepted, DeliveryState, Outcome, Rejected};
use fe2o3_amqp_types::performatives::Performative;
use fe2o3_amqp_types::transaction::{
    Declare, Declared, Discharge, TransactionError, TransactionId,
};
use xmitq_core::message::Refusal;
use xmitq_manager::{ClientRequest, Seen};

impl Connection {
    /// Handles a message to the coordinator, which contains a `declare` or a `discharge`.
    pub(crate) fn handle_control_message(
        &mut self,
        delivery: &IncomingDelivery,
        payload: &Bytes,
    ) -> Result {
        let sections = Sections::split(payload).map_err(|why| decode_error("message", why))?;
        let body = payload.slice_ref(sections.encoded_amqp_value().unwrap_or_default());
        let delivery = IncomingDelivery { transaction: None, ..delivery.clone() };
        if let Ok((discharge, _)) = frame::decode::<Discharge>(&body) {
            return self.discharge(delivery, &discharge);
        }
        match frame::decode::<Declare>(&body) {
            Ok((Declare { global_id: None }, _)) => self.declare(delivery),
            Ok(_) => {
                let why =
                    "distributed (XA) transactions are not supported; use a local transaction";
                Err(amqp_error(AmqpError::NotImplemented, why))
            }
            Err(_) => {
                let why = "the client sent the transaction coordinator a message that is not a \
                           valid `declare` or `discharge`; the coordinator accepts no other \
                           messages";
                Err(amqp_error(AmqpError::DecodeError, why))
            }
        }
    }

    fn declare(&mut self, delivery: IncomingDelivery) -> Result {
        let txn_id = self.transactions.declare(delivery.link)?;
        self.sessions.require(delivery.link.channel)?.has_declared_transaction = true;
        self.send_outcome(delivery, Outcome::Declared(Declared { txn_id }));
        Ok(())
    }

    fn discharge(&mut self, delivery: IncomingDelivery, discharge: &Discharge) -> Result {
        if self.has_partial_message_in(&discharge.txn_id) {
            self.transactions.mark_incomplete(&discharge.txn_id);
        }
        let transaction = self.transactions.take(&discharge.txn_id)?;
        if discharge.fail == Some(true) {
            self.roll_back(transaction.outcomes);
            self.settle_after_rollback(&delivery, DeliveryState::Accepted(Accepted {}));
        } else if let Some(cause) = transaction.rollback_cause {
            self.roll_back(transaction.outcomes);
            self.reject_commit(&delivery, cause);
        } else {
            self.start_commit(delivery, transaction);
        }
        Ok(())
    }

    fn has_partial_message_in(&self, transaction: &TransactionId) -> bool {
        let mut receivers = self.links.values().filter_map(Link::receiver);
        self.partial_bytes > 0
            && receivers.any(|receiver| receiver.partial_transaction() == Some(transaction))
    }

    fn start_commit(&mut self, discharge: IncomingDelivery, transaction: Transaction) {
        let bytes = transaction.buffered_bytes();
        let Transaction { puts, outcomes, .. } = transaction;
        let mut leases = Vec::new();
        let mut rejected = Vec::new();
        for EnlistedOutcome { sent, action, .. } in &outcomes {
            match action {
                OutcomeAction::Remove => leases.push(sent.lease),
                OutcomeAction::DeadLetter { why } => {
                    leases.push(sent.lease);
                    rejected.push((sent.lease, why.clone()));
                }
                // The message is released once the commit has succeeded.
                OutcomeAction::Release { .. } => {}
            }
        }
        let commit = Box::new(PendingCommit { discharge, outcomes });
        let reply = self.requests.sink.reply(|result| Completed::Commit(commit, result));
        self.requests
            .push_with_size(ClientRequest::Commit { puts, leases, rejected, reply }, bytes);
    }

    pub(crate) fn complete_commit(&mut self, commit: PendingCommit, refusal: Option<Refusal>) {
        let PendingCommit { discharge, outcomes } = commit;
        if let Some(refusal) = refusal {
            self.roll_back(outcomes);
            self.reject_commit(&discharge, from_put_refusal(refusal));
            return;
        }
        for EnlistedOutcome { channel, sent, action } in outcomes {
            if matches!(action, OutcomeAction::Release { .. }) {
                self.apply_outcome(&action, &[sent]);
            }
            let session = self.sessions.get_mut(channel);
            let was_unsettled =
                session.is_some_and(|session| session.unsettled.remove_enlisted(sent));
            if was_unsettled {
                let settle =
                    DeliveryRange::single(sent.id).to_disposition(Role::Sender, action.to_state());
                self.writer.send(channel, Performative::Disposition(settle));
            }
        }
        self.accept(discharge);
    }

    /// Undoes a transaction's outcomes. Messages that the client has settled go back to their
    /// queues. The others stay with the client, and wait for a new outcome.
    fn roll_back(&mut self, outcomes: Vec<EnlistedOutcome>) {
        let mut leases = Vec::new();
        for EnlistedOutcome { channel, sent, .. } in outcomes {
            let session = self.sessions.get_mut(channel);
            let is_held_again = session.is_some_and(|session| session.unsettled.roll_back(sent));
            if !is_held_again {
                leases.push(sent.lease);
            }
        }
        self.requests.release(leases, Seen::Yes);
    }

    pub(crate) fn roll_back_transactions_of(&mut self, coordinator: LinkId) {
        for transaction in self.transactions.take_declared_on(coordinator) {
            self.roll_back(transaction.outcomes);
        }
    }

    /// Tells the client that the transaction which it asked to commit has been rolled back.
    fn reject_commit(&mut self, discharge: &IncomingDelivery, cause: Error) {
        let detail = cause.description.unwrap_or_default();
        let description = Some(format!("the transaction has been rolled back: {detail}"));
        // Qpid JMS takes AMQP's condition for a rollback to mean "in doubt", and any other
        // condition to mean "rolled back".
        let condition = if self.client.is_qpid_jms {
            cause.condition
        } else {
            TransactionError::Rollback.into()
        };
        let error = Error { condition, description, info: cause.info };
        if discharge.unsettled_id.is_some() {
            let state = DeliveryState::Rejected(Rejected { error: Some(error) });
            self.settle_after_rollback(discharge, state);
        } else {
            self.fail_link(discharge.link, error);
        }
    }

    /// Settles a `discharge` once the messages of its rollback are on their queues again.
    fn settle_after_rollback(&mut self, discharge: &IncomingDelivery, state: DeliveryState) {
        if let Some(id) = discharge.unsettled_id {
            let disposition = DeliveryRange::single(id).to_disposition(Role::Receiver, state);
            self.requests.defer_disposition(discharge.link.channel, disposition);
        }
    }
}
