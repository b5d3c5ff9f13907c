//! What operators ask of a running agent: its status and metrics, and the commands that change it.
//!
//! Every front end comes here, so a command has the same checks and the same line in the log
//! however it arrives. [`handle`] lists all the requests, each with the permission that it needs.

mod channels;
mod dead_letters;
mod inquiry;
pub mod metrics;
mod operator;
mod repair;
mod requests;
mod status;
mod trace;

pub use dead_letters::{DeadLetterGroups, group_dead_letters};
pub use operator::Operator;
pub use requests::handle;
pub use status::status;
pub use trace::trace;
