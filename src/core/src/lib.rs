//! The vocabulary that every other crate shares: messages, the configuration, routing and the wire
//! formats.
//!
//! Nothing here opens a socket or starts a thread.

pub mod config;
pub mod exit_call;
pub mod message;
pub mod rate_meter;
pub mod routing;
pub mod throttle;
pub mod wire;
