//! Acting on the outcomes that a client gives to the messages that it was sent.

use crate::action::OutcomeAction;
use crate::connection::Connection;
use crate::delivery::DeliveryRange;
use crate::error::{Result, amqp_error};
use crate::session::Session;
use crate::unsettled::SentDelivery;
use fe2o3_amqp_types::definitions::{AmqpError, Role};
use fe2o3_amqp_types::messaging::DeliveryState;
use fe2o3_amqp_types::performatives::Disposition;
use xmitq_manager::{ClientRequest, Seen};

impl Connection {
    pub(crate) fn handle_disposition(&mut self, channel: u16, disposition: Disposition) -> Result {
        let Disposition { role, first, last, settled, state, .. } = disposition;
        // The agent settles what the client sends, so the client has nothing to add as a sender.
        if role == Role::Sender {
            return Ok(());
        }
        let user = self.host.user();
        let mut action =
            match state.as_ref().and_then(|state| OutcomeAction::for_state(state, user)) {
                Some(action) => action,
                None if settled => OutcomeAction::FAILED_DELIVERY,
                None => return Ok(()),
            };
        let session = self.sessions.require(channel)?;
        if self.client.is_qpid_jms && has_jms_listener_thrown(session, first, state.as_ref()) {
            action = OutcomeAction::FAILED_DELIVERY;
        }
        let ids = DeliveryRange { first, last: last.unwrap_or(first) };
        let deliveries = session.unsettled.record_outcome(ids, settled);
        if let Some(DeliveryState::TransactionalState(state)) = &state {
            if !settled {
                session.unsettled.enlist(&deliveries);
            }
            if session.unsettled.has_reclaimed(ids) {
                let why = "a message in the transaction can no longer be settled (acknowledged); \
                           the message went back to its queue when the consumer's link was \
                           detached";
                let error = amqp_error(AmqpError::IllegalState, why);
                self.transactions.mark_rollback_only(&state.txn_id, error);
            }
            let enlisted =
                self.transactions.add_outcomes(&state.txn_id, channel, &deliveries, &action);
            // A client may settle, with the state that it gave before, deliveries that the agent
            // has settled since. Their transaction is over, but that is no error.
            if enlisted.is_err() && !deliveries.is_empty() {
                self.release(&deliveries, Seen::Yes);
                return enlisted;
            }
            return Ok(());
        }
        self.apply_outcome(&action, &deliveries);
        if !settled && let Some(state) = state {
            self.requests.defer_disposition(channel, ids.to_disposition(Role::Sender, state));
        }
        Ok(())
    }

    pub(crate) fn apply_outcome(&mut self, action: &OutcomeAction, deliveries: &[SentDelivery]) {
        if deliveries.is_empty() {
            return;
        }
        let leases: Vec<_> = deliveries.iter().map(|sent| sent.lease).collect();
        match action {
            OutcomeAction::Remove => self.requests.acknowledge(leases, Vec::new()),
            OutcomeAction::DeadLetter { why } => {
                let rejected = leases.iter().map(|&lease| (lease, why.clone())).collect();
                self.requests.acknowledge(leases, rejected);
            }
            OutcomeAction::Release { delivery_failed, undeliverable_here } => {
                if *undeliverable_here {
                    self.requests.push_unordered(ClientRequest::Exclude { leases });
                }
                self.release(deliveries, Seen::from(*delivery_failed));
            }
        }
    }

    /// Returns messages to their queues. Those that were rolled back count as seen in any case.
    pub(crate) fn release(&mut self, deliveries: &[SentDelivery], seen: Seen) {
        let mut rolled_back = Vec::new();
        let mut others = Vec::new();
        for sent in deliveries {
            if sent.was_rolled_back {
                rolled_back.push(sent.lease);
            } else {
                others.push(sent.lease);
            }
        }
        self.requests.release(rolled_back, Seen::Yes);
        self.requests.release(others, seen);
    }
}

/// Qpid JMS releases a message whose listener has thrown an exception, though JMS counts that as a
/// delivery. Otherwise Qpid JMS releases only what it has prefetched: after a rollback, or behind a
/// message that it still holds.
fn has_jms_listener_thrown(session: &Session, id: u32, state: Option<&DeliveryState>) -> bool {
    matches!(state, Some(DeliveryState::Released(_)))
        && !session.has_declared_transaction
        && session.unsettled.is_oldest(id)
}
