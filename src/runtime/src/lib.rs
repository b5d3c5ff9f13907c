//! The running agent: the threads, sockets and clocks around the state machines.
//!
//! [`run`] opens the store, creates the [`Agent`] that all tasks share, and starts a list of
//! [`Service`]s. The channels are one such service. The front ends are others, in crates of their
//! own, so this crate knows none of them.

mod agent;
mod blocking;
pub mod channels;
pub mod check;
pub mod clients;
pub mod descriptors;
mod error;
pub mod listener;
pub mod log;
pub mod memory;
mod passwords;
mod reload;
mod run;
mod service;
mod snapshot;
pub mod store;
pub mod trace;
mod traffic;

pub use agent::Agent;
pub use blocking::{LARGE_BODY, filter_page};
pub use error::AgentError;
pub use reload::reload;
pub use run::run;
pub use service::{Activation, Reload, Service};
pub use snapshot::Snapshot;
pub use traffic::TrafficCounter;
