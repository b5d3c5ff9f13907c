//! Defines the requests that a channel makes of its exits, and their replies.

use crate::message::{Message, Refusal};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum ExitCall {
    /// Starts the exits. The reply is `Ready`.
    Init,
    /// Tells the exits about a new connection. The reply is `Ready`.
    Connected(Partner),
    /// Asks the security exit for its next turn, given the partner's token.
    Security { turn: u32, token: Bytes },
    /// Passes a batch through the message exits.
    Messages(Vec<Message>),
    /// Continues with the messages of the last batch that have no verdict yet.
    MoreMessages,
    /// Asks the retry exit what to do about a message that could not be put.
    Retry(Box<FailedDelivery>),
}

#[derive(Debug)]
pub enum ExitReply {
    Ready,
    Security(SecurityStep),
    Messages(MessageVerdicts),
    Retry {
        retry: Retry,
        /// The retry exit has asked not to be called again.
        last_call: bool,
    },
    /// Any request may get this reply, which closes the connection. The text names the exit and its
    /// reason.
    Close(String),
}

/// What the exchange of hellos has established about the connection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Partner {
    pub certificate: Option<Bytes>,
    /// A hash that is unique to this connection, which a security exit can sign.
    pub binding: [u8; 32],
    pub segment_size: usize,
    pub has_security_exit: bool,
    /// How many bytes of a segment the send exits after this one have reserved.
    pub reserved_later: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum SecurityStep {
    Accept,
    /// Sends a token to the partner. With `required`, the partner must reply to it.
    Token {
        token: Bytes,
        required: bool,
    },
}

#[derive(Debug)]
pub struct MessageVerdicts {
    /// For each message in order, its new form if it was changed, or its rejection. The list ends
    /// early if the exits have made the messages much larger, or if `stop` is set.
    pub verdicts: Vec<Result<Option<Box<Message>>, Box<Refusal>>>,
    pub stop: Option<Stop>,
}

/// Why the message after the last verdict does not go on.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Close(String),
    /// The message may go on when the exits are asked again.
    Pause(String),
}

#[derive(Clone, Debug)]
pub struct FailedDelivery {
    pub message: Message,
    pub why: Refusal,
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Retry {
    After(Duration),
    GiveUp,
}

/// The user and password that a client presents. There is no `Debug`, because of the password.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub user: Option<String>,
    pub password: Option<String>,
}
