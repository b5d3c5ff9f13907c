//! Exits for xmitq in safe Rust.
//!
//! Implement [`Exit`] and the trait of one kind, and name the type in [`export!`]. Build the
//! crate as a `cdylib`, and put the library in the agent's `exits` folder.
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
//! An error or a panic in any method closes the channel, which then starts again. Its text goes
//! to the log, the status and the partner, so keep secrets out of it. A panic is not caught in a
//! build with `panic = "abort"`. `xmitq_exit.h` gives the rules of each call.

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

/// An error closes the channel.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The life of an instance. There is one for each connection, and it stays on one thread.
pub trait Exit: 'static {
    /// The keys that it understands. Any other key in the configuration is an error.
    fn settings() -> &'static [&'static str]
    where
        Self: Sized,
    {
        &[]
    }

    /// Called before this end sends its hello, and by `xmitq check` and `xmitq reload`.
    fn init(context: &Context) -> Result<Self>
    where
        Self: Sized;

    /// Called after the two hellos, when the binding and the partner's certificate are known.
    fn connected(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Called last, before the instance is dropped.
    fn end(&mut self, _context: &Context, _why: &str) {}
}

/// Named as `security_exit`, and exported as `security`.
pub trait SecurityExit: Exit {
    /// The ends take turns from 1, and the one that answered the call has the odd ones. `token` is
    /// empty in turn 1, and if the partner accepted or has no exit: never take that as proof.
    fn turn(&mut self, context: &Context, turn: u32, token: &[u8]) -> Result<Turn>;
}

/// What a security exit does in its turn.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Turn {
    /// This end is content. The exchange is over when both accept in a row.
    Accept,
    /// Accepts, and names the channel's user.
    AcceptAs(String),
    /// Closes the channel, for this reason.
    Refuse(String),
    /// Sends a token of up to 32 KiB to the partner's exit.
    Send(Vec<u8>),
    /// Sends a token, and refuses if none comes back.
    Ask(Vec<u8>),
}

/// Named in `send_receive_exits`, and exported as `segment`. Each method returns what replaces
/// the segment, or `None` to pass it. Together they must give back the same bytes.
pub trait SegmentExit: Exit {
    /// The most by which `send` makes a segment longer. Asked once, after `init`.
    fn growth(&self) -> usize {
        0
    }

    /// Called for each segment that leaves.
    fn send(&mut self, context: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Called for each segment that arrives.
    fn receive(&mut self, context: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>>;
}

/// Named in `message_exits`, and exported as `message`.
pub trait MessageExit: Exit {
    /// Called for each message. After a broken connection it may see one again.
    fn message(&mut self, context: &Context, message: &mut Message) -> Result<Verdict>;
}

/// What becomes of a message.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on, with the exit's changes.
    Pass,
    /// The original becomes a dead letter, with this reason.
    Reject(String),
    /// The channel pauses with this reason, and the exit is asked again in a second.
    Pause(String),
}

/// Named as `retry_exit`, and exported as `retry`.
pub trait RetryExit: Exit {
    /// Called for each failed put at the receiving end. Later messages wait.
    fn retry(&mut self, context: &Context, message: &Message, failure: &Failure) -> Result<Retry>;
}

/// A put that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure<'a> {
    /// Failed puts of this message on this connection, from 1.
    pub attempts: u32,
    /// A stable word, such as `queue_full`.
    pub reason: &'a str,
    /// A sentence.
    pub detail: &'a str,
}

/// What to do about a failed put.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Retry {
    /// Put it again after this long, up to a day.
    After(Duration),
    /// If one last put fails, make it a dead letter.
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
