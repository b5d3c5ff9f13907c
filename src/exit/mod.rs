//! Exits: what they are given, what they may answer, and the chains that they run in.
//!
//! A built-in and a loaded library are each a [`Module`] that starts an [`Exit`] for
//! every connection. `exits/include/xmitq_exit.h` gives the meaning of each call.

mod builtin;
mod call;
mod chain;
mod crew;
#[allow(unsafe_code)]
mod library;
mod plan;

pub use call::{Call, Failure, Partner, Reply, Retry, Screening, Turn};
pub use crew::{ControlExits, SegmentExits};
pub use plan::Plan;

use crate::config::{ChannelDef, Settings};
use crate::message::{Message, Name};
use bytes::Bytes;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

/// The longest token of a security exit.
const MAX_TOKEN: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Security,
    Send,
    Receive,
    Message,
    Retry,
}

impl Hook {
    fn word(self) -> &'static str {
        match self {
            Self::Security => "security",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Message => "message",
            Self::Retry => "retry",
        }
    }
}

/// What the exits of one connection share.
pub struct Site {
    pub manager: Name,
    pub def: Arc<ChannelDef>,
    pub dialled: bool,
    /// None under `check`.
    pub address: Option<SocketAddr>,
    user: Mutex<Option<String>>,
}

impl Site {
    pub fn new(
        manager: Name,
        def: Arc<ChannelDef>,
        dialled: bool,
        address: Option<SocketAddr>,
    ) -> Arc<Self> {
        Arc::new(Self { manager, def, dialled, address, user: Mutex::default() })
    }

    /// As the security exit has set it.
    pub fn user(&self) -> Option<String> {
        self.user.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_user(&self, user: String) {
        *self.user.lock().unwrap_or_else(PoisonError::into_inner) = Some(user);
    }
}

/// One mention of an exit in a channel's definition.
#[derive(Clone)]
struct Setup {
    name: String,
    hooks: &'static [Hook],
    settings: Settings,
    directory: PathBuf,
}

trait Module: Send + Sync {
    /// Where it comes from, for the log.
    fn describe(&self) -> String;
    fn offers(&self, hook: Hook) -> bool;
    /// The keys that it understands.
    fn settings(&self) -> Vec<String>;
    fn instance(&self, setup: &Setup, site: &Arc<Site>) -> Box<dyn Exit>;
}

/// Closes the channel, with the exit's own explanation.
#[derive(Debug, PartialEq)]
enum Halt {
    Close(String),
    Refuse(String),
}

type Answered<T> = Result<T, Halt>;

#[derive(Debug, PartialEq)]
enum Verdict<T> {
    Pass,
    Replace(T),
    Reject(crate::message::Refusal),
}

#[derive(Debug, PartialEq)]
struct Answer<T> {
    value: T,
    skip_rest: bool,
    last_call: bool,
}

impl<T> From<T> for Answer<T> {
    fn from(value: T) -> Self {
        Self { value, skip_rest: false, last_call: false }
    }
}

/// One answer for each item of a batch, as far as the first halt or last call.
type Answers<T> = Vec<Answered<Answer<Verdict<T>>>>;

/// An instance. It stays on the thread that made it, and is called only for the
/// hooks that its module offers.
trait Exit {
    /// Returns the space that it reserves in each segment.
    fn init(&mut self) -> Answered<usize>;
    fn connected(&mut self, partner: &Partner) -> Answered<()>;
    fn end(&mut self, _why: &str) {}

    fn security(&mut self, _turn: u32, _token: &[u8]) -> Answered<Turn> {
        Err(not_offered(Hook::Security))
    }

    /// `hook` is send or receive.
    fn segments(&mut self, hook: Hook, _batch: Vec<Bytes>) -> Answers<Bytes> {
        vec![Err(not_offered(hook))]
    }

    fn messages(&mut self, _batch: Vec<Message>) -> Answers<Message> {
        vec![Err(not_offered(Hook::Message))]
    }

    fn retry(&mut self, _failure: &Failure) -> Answered<Answer<Retry>> {
        Err(not_offered(Hook::Retry))
    }
}

fn not_offered(hook: Hook) -> Halt {
    Halt::Close(format!("it has no {} hook", hook.word()))
}

/// Answers a batch item by item.
fn each<T>(batch: Vec<T>, mut answer: impl FnMut(T) -> Answered<Answer<Verdict<T>>>) -> Answers<T> {
    let mut answers: Answers<T> = Vec::with_capacity(batch.len());
    for item in batch {
        if answers.last().is_some_and(|last| last.as_ref().map_or(true, |answer| answer.last_call))
        {
            break;
        }
        answers.push(answer(item));
    }
    answers
}
