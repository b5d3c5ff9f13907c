//! IBM MQ's structures and numbers, and what they mean for a message.
//!
//! Three adapters share this: the host of IBM's exits, the MQI and the broker. The queue manager
//! and the channels know nothing of it.

#![allow(missing_docs, reason = "it is public only for the crate in mqi/")]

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
