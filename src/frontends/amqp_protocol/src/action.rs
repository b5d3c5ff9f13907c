//! What each of AMQP's outcomes means for the stored message.

use crate::error::describe;
use fe2o3_amqp_types::messaging::{Accepted, DeliveryState, Modified, Rejected, Released};

#[derive(Clone)]
pub enum OutcomeAction {
    Remove,
    DeadLetter {
        why: String,
    },
    /// The message goes back to its queue.
    Release {
        /// The delivery counts towards `max_deliveries`.
        delivery_failed: bool,
        /// The same link must not be given the message again.
        undeliverable_here: bool,
    },
}

impl OutcomeAction {
    /// This is also the action for a message that is settled with no outcome.
    pub const FAILED_DELIVERY: Self =
        Self::Release { delivery_failed: true, undeliverable_here: false };

    /// Returns the action for a state that `user` has given, or `None` if the state is not an
    /// outcome.
    pub fn for_state(state: &DeliveryState, user: &str) -> Option<Self> {
        match state {
            DeliveryState::Accepted(_) => Some(Self::Remove),
            DeliveryState::Released(_) => {
                Some(Self::Release { delivery_failed: false, undeliverable_here: false })
            }
            DeliveryState::Modified(modified) => Some(Self::Release {
                delivery_failed: modified.delivery_failed == Some(true),
                undeliverable_here: modified.undeliverable_here == Some(true),
            }),
            DeliveryState::Rejected(rejected) => {
                let why = match &rejected.error {
                    Some(error) => {
                        format!(
                            "an AMQP consumer (user {user:.100}) rejected the message: {}",
                            describe(error)
                        )
                    }
                    None => format!(
                        "an AMQP consumer (user {user:.100}) rejected the message, and gave no \
                         reason"
                    ),
                };
                Some(Self::DeadLetter { why })
            }
            DeliveryState::TransactionalState(state) => {
                Self::for_state(&state.outcome.clone()?.into(), user)
            }
            DeliveryState::Received(_) | DeliveryState::Declared(_) => None,
        }
    }

    /// Returns the state that tells the client that this action has been taken.
    pub fn to_state(&self) -> DeliveryState {
        match *self {
            Self::Remove => DeliveryState::Accepted(Accepted {}),
            Self::DeadLetter { .. } => DeliveryState::Rejected(Rejected { error: None }),
            Self::Release { delivery_failed: false, undeliverable_here: false } => {
                DeliveryState::Released(Released {})
            }
            Self::Release { delivery_failed, undeliverable_here } => {
                DeliveryState::Modified(Modified {
                    delivery_failed: Some(delivery_failed),
                    undeliverable_here: Some(undeliverable_here),
                    message_annotations: None,
                })
            }
        }
    }
}
