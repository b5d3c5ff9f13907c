//! Exits for xmitq in safe Rust.
//!
//! Implement [`Exit`] and one of [`SecurityExit`], [`SegmentExit`], [`MessageExit`] or
//! [`RetryExit`], and name the type in [`export!`]. Build the crate as a `cdylib`, and put the
//! library in the agent's `exits` folder.
//!
//! ```
//! use xmitq_exit::{Context, Exit, Message, MessageExit, Result, Verdict};
//!
//! struct Seen;
//!
//! impl Exit for Seen {
//!     fn init(_: &Context) -> Result<Self> {
//!         Ok(Self)
//!     }
//! }
//!
//! impl MessageExit for Seen {
//!     fn message(&mut self, context: &Context, message: &mut Message) -> Result<Verdict> {
//!         message.set_property("seen_by", context.manager());
//!         Ok(Verdict::Pass)
//!     }
//! }
//!
//! xmitq_exit::export!(message: Seen);
//! ```
//!
//! An error or a panic in any method closes the channel, which then reconnects. The error's text
//! goes to the log, the status and the partner, so keep secrets out of it. A panic is not caught in
//! a build with `panic = "abort"`. `xmitq_exit.h` gives the rules of each call.

#![deny(missing_docs, clippy::undocumented_unsafe_blocks)]

#[doc(hidden)]
pub mod abi;
mod context;
mod export;
mod message;

pub use context::Context;
#[doc(hidden)]
pub use export::Library;
pub use message::{Field, Message, Value};

use std::time::Duration;

/// The result of an exit's method. An error closes the channel.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What every exit implements. There is one instance for each connection, and it stays on one
/// thread.
pub trait Exit: 'static {
    /// Returns the keys that the exit accepts. Any other key in the configuration is an error.
    fn settings() -> &'static [&'static str]
    where
        Self: Sized,
    {
        &[]
    }

    /// Called before this end starts its handshake, and by `xmitq check` and `xmitq reload`.
    fn init(context: &Context) -> Result<Self>
    where
        Self: Sized;

    /// Called after both ends have sent their first handshake frame. The binding and the partner's
    /// certificate are now known.
    fn connected(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Called last, before the instance is dropped.
    fn end(&mut self, _context: &Context, _why: &str) {}
}

/// An exit that authenticates the partner. A channel names it as `security_exit`, and
/// [`export!`] as `security`.
pub trait SecurityExit: Exit {
    /// Called for each of this end's turns. Turns are numbered from 1, and the end that accepted
    /// the connection has the odd turns. `token` is what the partner sent in the previous turn. It
    /// is empty in turn 1, and also if the partner accepted or has no security exit, so never treat
    /// an empty token as proof of identity.
    fn turn(&mut self, context: &Context, turn: u32, token: &[u8]) -> Result<Turn>;
}

/// What a security exit does in its turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Turn {
    /// This end accepts the partner. The exchange succeeds when both ends accept in a row.
    Accept,
    /// Accepts the partner, and sets the channel's user.
    AcceptAs(String),
    /// Refuses the partner and closes the channel, with this reason.
    Refuse(String),
    /// Sends a token of up to 32 KiB to the partner's exit.
    Send(Vec<u8>),
    /// Sends a token, and refuses the partner if it does not send a token back.
    Ask(Vec<u8>),
}

/// An exit that transforms the bytes of a connection. A channel names it in `send_receive_exits`,
/// and [`export!`] as `segment`.
///
/// Each method returns what replaces the segment, or `None` to leave it unchanged. `receive` must
/// restore the bytes that `send` was given.
pub trait SegmentExit: Exit {
    /// Returns the most bytes that `send` adds to a segment. It is called once, after `init`.
    fn growth(&self) -> usize {
        0
    }

    /// Called for each segment that leaves.
    fn send(&mut self, context: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Called for each segment that arrives.
    fn receive(&mut self, context: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>>;
}

/// An exit that reads or changes messages. A channel names it in `message_exits`, and [`export!`]
/// as `message`.
pub trait MessageExit: Exit {
    /// Called for each message. After a broken connection it may see the same message again.
    fn message(&mut self, context: &Context, message: &mut Message) -> Result<Verdict>;
}

/// What happens to a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// The message continues, with the exit's changes.
    Pass,
    /// The original message becomes a dead letter, with this reason.
    Reject(String),
    /// The channel pauses with this reason, and the exit is asked again in a second.
    Pause(String),
}

/// An exit that decides whether a failed put is tried again. A channel names it as `retry_exit`,
/// and [`export!`] as `retry`.
pub trait RetryExit: Exit {
    /// Called for each failed put at the receiving end. Later messages wait.
    fn retry(&mut self, context: &Context, message: &Message, failure: &Failure) -> Result<Retry>;
}

/// A put that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// How many puts of this message have failed on this connection, counting from 1.
    pub attempts: u32,
    /// A stable reason code, such as `queue_full`.
    pub reason: &'a str,
    /// A sentence that explains the failure to a person.
    pub detail: &'a str,
}

/// What to do about a failed put.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Retry {
    /// Try the put again after this delay, which can be up to one day.
    After(Duration),
    /// Try the put one last time. If it fails, the message becomes a dead letter.
    GiveUp,
}

/// Makes the crate an exit library, with a type for each kind that it offers:
/// `export!(security: A, segment: B, message: C, retry: D)`. Its version is the crate's.
#[macro_export]
macro_rules! export {
    ($($kind:ident: $exit:ty),+ $(,)?) => {
        #[doc(hidden)]
        #[unsafe(no_mangle)]
        pub extern "C" fn xmitq_exit_entry(_newest: u32) -> *const $crate::abi::Description {
            $crate::Library::publish(::core::env!("CARGO_PKG_VERSION"), |library| {
                library$(.$kind::<$exit>())+
            })
        }
    };
}
