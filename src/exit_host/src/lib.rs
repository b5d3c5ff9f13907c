//! Exits: what they are given, what they may answer, and the chains that they run in.
//!
//! A built-in, a library in a helper process and a library in the agent each give an [`Exit`]
//! for every connection. `exits/include/xmitq_exit.h` gives the meaning of each call.

mod builtin;
mod catalog;
mod chain;
mod crew;
mod exposure;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod helper;
mod image;
#[allow(unsafe_code)]
mod library;
mod loading;
mod locate;
mod meter;
mod plan;
mod site;
mod voice;
mod warnings;

pub use builtin::key;
pub use catalog::{Module, is_built_in, list};
pub use crew::{ControlExits, SegmentExits};
pub use exposure::key_exposure;
pub use helper::{offer as offer_helpers, serve as serve_as_helper};
pub use loading::LoadError;
pub use locate::name_of;
pub use plan::ExitPlan;
pub use site::ExitContext;
pub use warnings::warnings;
use xmitq_core::exit_call::{
    Credentials, ExitCall, ExitReply, FailedDelivery, MessageVerdicts, Partner, Retry,
    SecurityStep, Stop,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::Settings;
use xmitq_core::message::Message;

/// The longest token of a security exit.
const MAX_TOKEN: usize = 32 << 10;
/// The longest wait that a retry exit may ask for.
const MAX_DELAY: Duration = Duration::from_secs(24 * 3600);
/// An exit is given no more of a batch once it has added this much to it, so that small
/// messages that each inflate cannot take all memory together.
const MAX_GROWTH: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    Security,
    Send,
    Receive,
    Message,
    Retry,
}

impl Hook {
    pub fn word(self) -> &'static str {
        match self {
            Self::Security => "security",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Message => "message",
            Self::Retry => "retry",
        }
    }
}

/// One mention of an exit in a channel's definition.
#[derive(Clone, Serialize, Deserialize)]
struct Setup {
    name: String,
    hooks: Vec<Hook>,
    settings: Settings,
    /// Absolute.
    directory: OsString,
    /// If it has IBM's interface.
    ibm: Option<library::Mention>,
}

impl Setup {
    /// Such as "message" or "send/receive".
    fn kind(&self) -> String {
        xmitq_core::message::text::joined(self.hooks.iter().map(|hook| hook.word()), "/")
    }
}

/// Makes the instance for one connection.
type Maker = Arc<dyn Fn(&Arc<ExitContext>) -> Box<dyn Exit> + Send + Sync>;

/// Stops the channel, with an explanation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Halt {
    Close(String),
    Refuse(String),
    /// Only for a message.
    Pause(String),
    /// The exit failed, rather than answered. `what` reads on from its name. In a batch, the
    /// answers before `item` are lost with it.
    Fault {
        what: String,
        item: Option<usize>,
    },
}

type Answered<T> = Result<T, Halt>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Verdict<T> {
    Pass,
    Replace(T),
    Reject(xmitq_core::message::Refusal),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Answer<T> {
    value: T,
    skip_rest: bool,
    /// With a rejection: the later exits are still called.
    show_rest: bool,
    last_call: bool,
}

impl<T> From<T> for Answer<T> {
    fn from(value: T) -> Self {
        Self { value, skip_rest: false, show_rest: false, last_call: false }
    }
}

impl<T> Answer<T> {
    /// The same flags.
    fn with<U>(&self, value: U) -> Answer<U> {
        let Self { skip_rest, show_rest, last_call, .. } = *self;
        Answer { value, skip_rest, show_rest, last_call }
    }
}

/// One answer for each item of a batch, as far as the first halt or last call, or
/// [`MAX_GROWTH`]. There is at least one.
type Answers<T> = Vec<Answered<Answer<Verdict<T>>>>;

/// An instance. It stays on the thread that made it, and is called only for the
/// hooks that its module offers.
trait Exit {
    /// Returns the space that it reserves in each segment.
    fn init(&mut self) -> Answered<usize> {
        Ok(0)
    }

    fn connected(&mut self, _partner: &Partner) -> Answered<()> {
        Ok(())
    }

    /// Fails only with a fault.
    fn end(&mut self, _why: &str) -> Answered<()> {
        Ok(())
    }

    fn security(&mut self, _turn: u32, _token: &[u8]) -> Answered<SecurityStep> {
        Err(not_offered(Hook::Security))
    }

    /// On a client channel, after the dialogue. Returns what goes on in their place.
    fn credentials(&mut self, given: Credentials) -> Answered<Credentials> {
        Ok(given)
    }

    /// `hook` is send or receive.
    fn segments(&mut self, hook: Hook, _batch: Vec<Bytes>) -> Answers<Bytes> {
        vec![Err(not_offered(hook))]
    }

    fn messages(&mut self, _batch: Vec<Message>) -> Answers<Message> {
        vec![Err(not_offered(Hook::Message))]
    }

    fn retry(&mut self, _failure: &FailedDelivery) -> Answered<Answer<Retry>> {
        Err(not_offered(Hook::Retry))
    }
}

fn not_offered(hook: Hook) -> Halt {
    Halt::Close(format!("it has no {} hook", hook.word()))
}

/// What a batch holds: segments or messages.
trait Cargo: Clone {
    fn size(&self) -> usize;
    /// For an operator who has to find it.
    fn label(&self) -> Option<String>;
}

impl Cargo for Bytes {
    fn size(&self) -> usize {
        self.len()
    }

    fn label(&self) -> Option<String> {
        None
    }
}

impl Cargo for Message {
    fn size(&self) -> usize {
        self.content.encoded().len()
    }

    fn label(&self) -> Option<String> {
        Message::label(self)
    }
}

/// Answers a batch item by item.
fn each<T: Cargo>(
    batch: Vec<T>,
    mut answer: impl FnMut(T) -> Answered<Answer<Verdict<T>>>,
) -> Answers<T> {
    let (mut answers, mut growth) = (Vec::with_capacity(batch.len()), 0);
    for item in batch {
        let size = item.size();
        let Ok(Answer { value, last_call: false, .. }) = answers.push_mut(answer(item)) else {
            break;
        };
        if let Verdict::Replace(replacement) = value {
            growth += replacement.size().saturating_sub(size);
        }
        if growth > MAX_GROWTH {
            break;
        }
    }
    answers
}
