//! The programs that use the agent: on its own host through a socket, and from others through a client channel or AMQP.

pub mod amqp;
mod caller;
mod commands;
mod desk;
pub mod local;
mod puts;
mod readers;
pub mod remote;
mod socket;

pub use caller::Caller;
pub use desk::Desk;
