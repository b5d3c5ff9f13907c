//! The opening of a connection, as a state machine: the hellos, and then the security exits.
//!
//! It is apart from the two ends of a channel because a client needs it too, and must not need the
//! queue manager.

mod ending;
mod handshake;
mod terms;

pub use ending::{Closed, fault, silence_timeout, unasked, unexpected_frame, violation};
pub use handshake::{Handshake, Heard, Next, Opening};
pub use terms::{Identity, Peer, Terms, agree, offer};
