//! The opening of a connection, as a state machine: first the hellos, and then the security exits.
//!
//! This is separate from the channel's state machines because a client needs it too, and a client
//! must not depend on the queue manager.

mod close;
mod handshake;
mod log;
mod peer;
mod terms;

pub use close::{Closed, fault, silence_timeout, unexpected_frame, unrequested_reply, violation};
pub use handshake::{Handshake, HandshakeInput, Next, Opening};
pub use peer::{Identity, Peer};
pub use terms::{Terms, offer};
