//! AMQP 1.0, as a state machine between a client's frames and a session of the queue manager.
//! It has no socket and no clock. `docs/amqp.md` says what clients see.

mod attach;
mod completion;
mod connection;
mod detach;
mod error;
pub mod frame;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod host;
mod inlet;
mod message;
mod node;
mod orders;
mod outcomes;
mod outlet;
mod parcel;
pub mod sasl;
mod session;
mod terminus;
mod transaction;
mod unsettled;

pub use completion::{Completion, CompletionSink};
pub use connection::{Connection, Offer, refuse_open, wants_to_be_sole};
pub use error::{Error, describe, fault, from_refusal, name_taken};
pub use fe2o3_amqp_types::definitions::{AmqpError, ConnectionError};
pub use fe2o3_amqp_types::performatives::{Open, Performative};
pub use host::Host;
