//! What a client says has come of the messages that it was sent.

use super::connection::Connection;
use super::error::{Result, describe, fault};
use super::session::settlement;
use super::unsettled::Sent;
use fe2o3_amqp_types::definitions::{AmqpError, Role};
use fe2o3_amqp_types::messaging::{DeliveryState, Modified, Outcome};
use fe2o3_amqp_types::performatives::Disposition;
use xmitq_manager::{ClientRequest, Seen};

#[derive(Clone)]
pub enum Fate {
    Removed,
    /// With why.
    DeadLetter(String),
    Back {
        counts: bool,
        is_shunned: bool,
    },
}

impl Fate {
    /// Also that of a message which is settled with no outcome.
    pub const FAILED: Self = Self::Back { counts: true, is_shunned: false };

    /// None if the state is no outcome.
    fn of(state: &DeliveryState, user: &str) -> Option<Self> {
        Some(match state {
            DeliveryState::Accepted(_) => Self::Removed,
            DeliveryState::Released(_) => Self::Back { counts: false, is_shunned: false },
            DeliveryState::Modified(Modified { delivery_failed, undeliverable_here, .. }) => {
                Self::Back {
                    counts: *delivery_failed == Some(true),
                    is_shunned: *undeliverable_here == Some(true),
                }
            }
            DeliveryState::Rejected(rejected) => Self::DeadLetter(match &rejected.error {
                Some(error) => {
                    format!("a consumer of {user:.100} rejected it: {}", describe(error))
                }
                None => format!("a consumer of {user:.100} rejected it, and gave no reason"),
            }),
            DeliveryState::TransactionalState(state) => {
                return Self::of(&Outcome::into(state.outcome.clone()?), user);
            }
            DeliveryState::Received(_) | DeliveryState::Declared(_) => return None,
        })
    }
}

impl Connection {
    pub(super) fn dispose(&mut self, channel: u16, disposition: Disposition) -> Result {
        let Disposition { role, first, last, settled, state, .. } = disposition;
        let fate = state.as_ref().and_then(|state| Fate::of(state, self.host.user()));
        // What the client sends is settled by the agent, so it has nothing to add to that.
        let Some(fate) =
            fate.or(settled.then_some(Fate::FAILED)).filter(|_| role == Role::Receiver)
        else {
            return Ok(());
        };
        let fate =
            if self.has_listener_thrown(channel, first, &state) { Fate::FAILED } else { fate };
        let (ids, unsettled) =
            ((first, last.unwrap_or(first)), &mut self.session(channel)?.unsettled);
        let held = unsettled.take(ids, settled);
        if let Some(DeliveryState::TransactionalState(state)) = &state {
            let is_late = unsettled.has_forgotten(ids);
            if !settled {
                unsettled.enlist(&held);
            }
            if is_late {
                let why = "it has an outcome for a message that went back when its link ended";
                self.transactions.doom(Some(&state.txn_id), &fault(AmqpError::IllegalState, why));
            }
            return self.enlist(&state.txn_id, channel, held, &fate);
        }
        self.carry_out(&fate, &held);
        if let Some(state) = state.filter(|_| !settled) {
            self.orders.then(channel, settlement(Role::Sender, ids.0, ids.1, state));
        }
        Ok(())
    }

    /// Qpid JMS releases a message whose listener has thrown, though JMS counts that as a delivery.
    /// Otherwise it releases only what it has prefetched: after a rollback, or behind one that it still holds.
    fn has_listener_thrown(&self, channel: u16, id: u32, state: &Option<DeliveryState>) -> bool {
        self.is_qpid_jms
            && matches!(state, Some(DeliveryState::Released(_)))
            && self
                .sessions
                .get(&channel)
                .is_some_and(|it| !it.has_coordinated && it.unsettled.is_oldest(id))
    }

    pub(super) fn release(&mut self, held: &[Sent], seen: Seen) {
        let leases = |has_failed| {
            held.iter().filter(|it| it.has_failed == has_failed).map(|it| it.lease).collect()
        };
        self.orders.release(leases(true), Seen::Yes);
        self.orders.release(leases(false), seen);
    }

    pub(super) fn carry_out(&mut self, fate: &Fate, held: &[Sent]) {
        let leases: Vec<_> = held.iter().map(|sent| sent.lease).collect();
        match fate {
            _ if leases.is_empty() => {}
            Fate::Removed => self.orders.remove(leases, Vec::new()),
            Fate::DeadLetter(why) => {
                let rejected = leases.iter().map(|&lease| (lease, why.clone())).collect();
                self.orders.remove(leases, rejected);
            }
            Fate::Back { counts, is_shunned } => {
                if *is_shunned {
                    self.orders.tell(ClientRequest::Exclude { leases });
                }
                self.release(held, Seen::from(*counts));
            }
        }
    }
}
