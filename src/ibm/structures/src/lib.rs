//! IBM MQ's structures and constants, and how they map to xmitq's messages.
//!
//! Three adapters share this crate: the host of IBM's exits, the MQI and the broker. The queue
//! manager and the channels do not depend on it.

pub mod connection_name;
mod constants;
pub mod dead_letter;
pub mod descriptor;
mod ids;
pub mod reasons;
pub mod rfh;
mod structures;
mod text;
pub mod transmission;

pub use constants::*;
pub use ids::Ids;
pub use structures::*;
pub use text::Text;

#[cfg(test)]
mod tests;
