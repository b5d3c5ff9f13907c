//! The two ends of a channel, as state machines.
//!
//! A connection begins with a [`Handshake`](xmitq_handshake::Handshake) and continues as a
//! [`Link`]. Neither touches a socket, a disk or a clock. A driver tells them what has happened,
//! and carries out the [`Action`]s that they ask for.

mod backoff;
mod clock_skew;
mod delay;
mod end;
mod exit_stage;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod link;
mod liveness;
mod log;
mod output;
mod partial_store;
mod progress;
mod receiver;
mod refusals;
mod sender;
#[cfg(test)]
mod tests;
mod window_pool;

pub use backoff::Backoff;
pub use end::Blocker;
pub use exit_stage::Skip;
pub use link::{Condition, Input, Link, SharedMemory};
pub use output::{Action, Tally};
pub use partial_store::PartialStore;
pub use progress::{Progress, Resumption};
pub use sender::max_in_transit;
pub use window_pool::Pool;
