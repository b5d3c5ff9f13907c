//! Converting between AMQP messages and the agent's own.
//!
//! An incoming message becomes an ordinary one, which selectors, exits and commands can read. What
//! that conversion would lose is stored with it as a [`remainder::Remainder`]. On the way out, each
//! part is reproduced byte for byte, unless an exit has changed what it says.

mod annotations;
mod body;
mod decode;
mod encode;
mod properties;
mod remainder;
mod sections;
#[cfg(test)]
mod tests;

pub use decode::DecodedMessage;
pub use encode::{Position, encode};
pub use sections::Sections;
