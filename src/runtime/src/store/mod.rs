//! The store's thread, and how other tasks reach it.
//!
//! One thread owns the store and the queue manager. Tasks send it requests through a
//! [`StoreHandle`], or through a [`StoreSession`] if they hold leases or a channel's lanes.

mod command;
mod handle;
mod location;
mod marker;
mod open_store;
mod relocate;
mod session;
mod state;
mod thread;

pub use handle::StoreHandle;
pub use location::database;
pub(crate) use location::{check_present, creation_ban, is_database_unverified};
pub use relocate::{StoreKind, relocate};
pub use session::StoreSession;
pub use state::AgentRole;

use std::time::Instant;
use xmitq_manager::Now;

/// Reads both clocks, for a state machine.
pub fn now() -> Now {
    Now { instant: Instant::now(), wall: xmitq_platform::wall_clock() }
}
