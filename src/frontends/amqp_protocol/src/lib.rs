//! AMQP 1.0, as a state machine between a client's frames and a session of the queue manager.
//! It has no socket and no clock. `docs/reference/amqp.md` says what clients see.
//!
//! Start at [`Connection`]. Links are named from the agent's side: the agent receives on a
//! *receiver link*, whose client is a producer, and sends on a *sender link*, whose client is a
//! consumer.
//!
//! | To follow | Read |
//! |---|---|
//! | The handshake | `sasl`, `open` |
//! | The life of a link | `attach`, `terminus`, `authorize`, `detach` |
//! | A message from the client | `receiver`, `receiving`, `put`, `message` |
//! | A message to the client | `sender`, `sending`, `unsettled`, `action`, `outcomes` |
//! | A transaction | `transaction`, `coordinator` |
//! | A request to the queue manager | `requests`, `completion` |

mod action;
mod attach;
mod authorize;
mod budget;
mod client;
mod completion;
mod connection;
mod coordinator;
mod delivery;
mod detach;
mod error;
mod flow;
pub mod frame;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod host;
mod link;
mod message;
mod node;
mod open;
mod outcomes;
mod output;
mod put;
mod receiver;
mod receiving;
mod requests;
pub mod sasl;
mod schedule;
mod sender;
mod sending;
mod session;
mod terminus;
mod transaction;
mod unsettled;

pub use completion::{Completion, CompletionSink};
pub use connection::Connection;
pub use error::{Error, amqp_error, container_id_in_use_error, describe, from_refusal};
pub use fe2o3_amqp_types::definitions::{AmqpError, ConnectionError};
pub use fe2o3_amqp_types::performatives::{Open, Performative};
pub use host::Host;
pub use open::{OpenSettings, refuse_open, wants_sole_connection};
pub use output::Output;
