//! What a channel asks of its exits, and what it hears back.

use crate::message::{Message, Refusal};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum ExitCall {
    /// Reply: `Ready`.
    Init,
    /// Reply: `Ready`.
    Connected(Partner),
    Security {
        turn: u32,
        token: Bytes,
    },
    Messages(Vec<Message>),
    /// Goes on with those of the last batch that have no verdict yet.
    MoreMessages,
    Retry(Box<FailedDelivery>),
}

#[derive(Debug)]
pub enum ExitReply {
    Ready,
    Security(SecurityStep),
    Messages(MessageVerdicts),
    Retry {
        retry: Retry,
        last_call: bool,
    },
    /// In place of any of the above. Names the exit and its reason.
    Close(String),
}

/// What the hellos have settled.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Partner {
    pub certificate: Option<Bytes>,
    pub binding: [u8; 32],
    pub segment_size: usize,
    pub has_security_exit: bool,
    /// Of a segment, by the send exits after the one that is told.
    pub reserved_later: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum SecurityStep {
    Accept,
    Token { token: Bytes, required: bool },
}

#[derive(Debug)]
pub struct MessageVerdicts {
    /// For each message in order: what it has become if it was changed, or its rejection.
    /// They end early if the messages have grown much, or at a stop.
    pub verdicts: Vec<Result<Option<Box<Message>>, Box<Refusal>>>,
    pub stop: Option<Stop>,
}

/// Why the message after the last verdict does not go on.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Close(String),
    /// It may when the exits are asked again.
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

/// What a client says of its user. There is no `Debug`, since it has a password.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub user: Option<String>,
    pub password: Option<String>,
}
