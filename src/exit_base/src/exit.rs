//! The trait that every instance of an exit implements, and the answers that it may give.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use xmitq_core::exit_call::{Credentials, FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::{Message, Refusal};

/// The longest token that a security exit may send.
pub const MAX_TOKEN: usize = 32 << 10;
/// The longest name that a security exit may give the channel's user.
pub const MAX_USER: usize = 256;
/// The longest wait that a retry exit may ask for.
pub const MAX_DELAY: Duration = Duration::from_secs(24 * 3600);
/// An exit gets no more of a batch once it has added this many bytes to the batch. Otherwise many
/// small messages that each inflate could use up all memory.
const MAX_GROWTH: usize = 4 << 20;

/// One instance of an exit, for one connection. It stays on the thread that created it, and is
/// called only for the hooks that its module offers.
pub trait Exit {
    /// Starts the instance. Returns how many bytes it reserves in each segment that is sent.
    fn init(&mut self) -> ExitResult<usize> {
        Ok(0)
    }

    /// Tells the instance what the two ends have agreed in the handshake.
    fn connected(&mut self, _partner: &Partner) -> ExitResult<()> {
        Ok(())
    }

    /// Ends the instance. The only error is [`Halt::Fault`].
    fn end(&mut self, _reason: &str) -> ExitResult<()> {
        Ok(())
    }

    /// Takes one turn of the security dialogue. `token` comes from the partner's exit.
    fn security(&mut self, _turn: u32, _token: &[u8]) -> ExitResult<SecurityStep> {
        Err(not_offered(Hook::Security))
    }

    /// Lets a security exit replace a client's credentials, after the dialogue.
    fn credentials(&mut self, given: Credentials) -> ExitResult<Credentials> {
        Ok(given)
    }

    /// Processes segments. `hook` is [`Hook::Send`] or [`Hook::Receive`].
    fn segments(&mut self, hook: Hook, _batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        vec![Err(not_offered(hook))]
    }

    /// Processes messages that are about to be sent, or that have just arrived.
    fn messages(&mut self, _batch: Vec<Message>) -> BatchAnswers<Message> {
        vec![Err(not_offered(Hook::Message))]
    }

    /// Decides whether a put that failed is tried again.
    fn retry(&mut self, _failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        Err(not_offered(Hook::Retry))
    }
}

/// A point at which a channel calls its exits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hook {
    Security,
    Send,
    Receive,
    Message,
    Retry,
}

impl Hook {
    pub const ALL: [Self; 5] =
        [Self::Security, Self::Send, Self::Receive, Self::Message, Self::Retry];

    /// Returns the name that messages and listings use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Security => "security",
            Self::Send => "send",
            Self::Receive => "receive",
            Self::Message => "message",
            Self::Retry => "retry",
        }
    }
}

/// How an exit stops the channel. Each variant has an explanation for the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    Close(String),
    /// A security exit does not accept the partner.
    Refuse(String),
    /// A message exit asks to be given the same message again later.
    Pause(String),
    /// The exit failed to answer, for example because it crashed.
    Fault {
        /// The rest of a sentence that begins with the exit's name.
        problem: String,
        /// The item of a batch on which it failed. The answers for earlier items are lost too.
        item: Option<usize>,
    },
}

pub type ExitResult<T> = Result<T, Halt>;

/// Returns the halt for a call of a hook that the exit does not have.
pub fn not_offered(hook: Hook) -> Halt {
    Halt::Close(format!(
        "the exit has no {} hook (the function that the channel tried to call)",
        hook.as_str()
    ))
}

/// What becomes of one segment or message. Only a message can be rejected.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict<T> {
    Pass,
    Replace(T),
    Reject(Refusal),
}

/// An exit's decision, with the flags that say how the chain continues.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer<T> {
    pub value: T,
    /// Later exits do not see this item, except those that cannot be skipped, such as the
    /// built-ins.
    pub skip_rest: bool,
    /// The later exits see this item even if it is rejected.
    pub continue_chain: bool,
    /// This hook of the exit is not called again on this connection.
    pub last_call: bool,
}

impl<T> From<T> for Answer<T> {
    fn from(value: T) -> Self {
        Self { value, skip_rest: false, continue_chain: false, last_call: false }
    }
}

impl<T> Answer<T> {
    /// Returns an answer whose only flag is `last_call`.
    pub fn last(value: T) -> Self {
        Self { last_call: true, ..value.into() }
    }

    /// Returns an answer with the same flags and another value.
    pub(crate) fn with_value<U>(&self, value: U) -> Answer<U> {
        let Self { skip_rest, continue_chain, last_call, .. } = *self;
        Answer { value, skip_rest, continue_chain, last_call }
    }
}

/// The answer for one segment or message.
pub type ItemAnswer<T> = ExitResult<Answer<Verdict<T>>>;

/// The answers for a batch, in order. There is at least one. They end early after a halt, after a
/// last call, or when the batch has grown too much.
pub type BatchAnswers<T> = Vec<ItemAnswer<T>>;

/// A segment or a message.
pub trait BatchItem: Clone {
    fn size(&self) -> usize;

    /// Describes the item for an operator who has to find it.
    fn label(&self) -> Option<String>;
}

impl BatchItem for Bytes {
    fn size(&self) -> usize {
        self.len()
    }

    fn label(&self) -> Option<String> {
        None
    }
}

impl BatchItem for Message {
    fn size(&self) -> usize {
        self.content.encoded().len()
    }

    fn label(&self) -> Option<String> {
        Message::label(self)
    }
}

/// Answers a batch item by item, and stops where [`BatchAnswers`] must end.
pub fn answer_each<T: BatchItem>(
    batch: Vec<T>,
    mut answer_one: impl FnMut(T) -> ItemAnswer<T>,
) -> BatchAnswers<T> {
    let mut answers = Vec::with_capacity(batch.len());
    let mut growth = 0;
    for item in batch {
        let size = item.size();
        let answer = answers.push_mut(answer_one(item));
        let Ok(Answer { value, last_call: false, .. }) = answer else { break };
        if let Verdict::Replace(replacement) = value {
            growth += replacement.size().saturating_sub(size);
        }
        if growth > MAX_GROWTH {
            break;
        }
    }
    answers
}
