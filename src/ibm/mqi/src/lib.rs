//! Implements the calls of the MQI in safe Rust. `docs/reference/mqi.md` is the manual.
//!
//! The crate in `src/ibm/library` gives them their C interface, and does everything that needs a
//! pointer. This crate is not part of xmitq's public Rust interface.

mod blocking;
mod browse;
mod connect;
mod connection;
mod convert;
mod failure;
mod get;
mod inquire;
mod object;
mod open;
mod put;
mod subscribe;
mod work;

pub use connect::{ConnectRequest, ConnectionKey};
pub use connection::Connection;
pub use failure::{Failure, Outcome, failed, warning};
pub use object::VariableStrings;
