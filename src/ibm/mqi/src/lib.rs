//! What the calls of the MQI do. `docs/mqi.md` is its manual.
//!
//! The crate in `mqi/` gives these their C interface, and does all that needs a pointer. This is no
//! part of the public Rust interface.

#![allow(missing_docs)]

mod browse;
mod connect;
mod connection;
mod convert;
mod failure;
mod get;
mod inquire;
mod open;
mod put;
mod subscribe;
mod work;

pub use connect::{Request, Way};
pub use connection::Connection;
pub use failure::{Failure, Outcome, failed};
pub use xmitq_ibm_structures::*;

/// The texts that an MQOD or an MQSD points to.
#[derive(Default)]
pub struct Strings {
    pub object: String,
    pub selection: String,
    pub subscription: String,
    /// Is set to the whole topic.
    pub resolved: Option<String>,
}
