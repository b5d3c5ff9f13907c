//! The one interface through which clients and channels use the queue manager.

use super::Report;
use crate::config::Queues;
use crate::message::{Address, Content, Lane, Name, Refusal, StoreId};
use crate::store::Limit;
use crate::wire::command::{Cursor, Delivery, Resolution};
use crate::wire::{Mark, Question, Transfer};
use std::time::Duration;

/// A session begins with its first request and ends with [`Request::Close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// Any request with an answer may get [`Event::Refused`] instead.
#[derive(Debug)]
pub enum Request {
    /// Stores messages in order until one is refused. With `follows`, stores none if
    /// the session's last put was cut short. Answer: `Stored`.
    Put {
        to: Address,
        contents: Vec<Content>,
        follows: bool,
    },
    /// Leases messages until they are acknowledged or the session ends. Answer: `Messages`.
    Get {
        queue: Address,
        limit: Limit,
        wait: Duration,
    },
    /// Removes leased messages. Answer: `Acknowledged`.
    Acknowledge(Vec<u64>),
    /// Answer: `Messages`.
    Browse {
        queue: Address,
        limit: Limit,
        cursor: Cursor,
        only_in_doubt: bool,
    },
    /// Answer: `Report`.
    Report,
    /// Remembers across restarts that a channel was stopped. Answer: `Done`.
    SetStopped {
        channel: Name,
        stopped: bool,
    },
    /// Settles the doubt on a transmission queue by decree. Answer: `Done`.
    Resolve {
        queue: Name,
        resolution: Resolution,
    },
    /// Puts new definitions in force, unless a queue that holds messages would go or change its
    /// type. Answer: `Redefined`.
    Redefine {
        definitions: Box<Queues>,
        dry_run: bool,
    },

    /// Makes this session the only reader of a transmission queue. Answer: `Question`.
    Send {
        channel: Name,
        queue: Name,
    },
    /// Applies the partner's answer to that question. Answer: `Done`.
    Resynchronise {
        partner: StoreId,
        marks: Vec<Mark>,
    },
    /// Waits for messages that may be sent. Answer: `Fetched`.
    Fetch(Limit),
    /// Each lane is about to be sent up to its `n`. Must come before the sending.
    Sent(Vec<(Lane, u64)>),
    /// The partner has settled each lane up to its `n`.
    Confirmed(Vec<(Lane, u64)>),
    /// Moves fetched messages to the dead-letter queue. Answer: `DeadLettered`.
    DeadLetter(Vec<Rejected>),

    /// Takes over from any session that receives from the same partner and queue.
    /// Answer: `Marks`.
    Receive {
        channel: Name,
        partner: Name,
        question: Question,
    },
    /// Settles in order until one fails. With `divert`, a failure that waiting cannot
    /// mend makes a dead letter instead. Answer: `Settled`.
    Settle {
        arrivals: Vec<Arrival>,
        divert: bool,
    },

    Close,
}

#[derive(Debug)]
pub enum Event {
    Stored {
        count: u64,
        refusal: Option<Refusal>,
    },
    Messages(Vec<Delivery>),
    Acknowledged(u64),
    Report(Report),
    /// With the channels that an operator has stopped.
    Redefined(Vec<Name>),
    Done(u64),
    Refused(Refusal),

    Question(Question),
    Fetched(Vec<Transfer>),
    /// `rest` is where it was, because of `failure`.
    DeadLettered {
        rest: Vec<Rejected>,
        failure: Option<Refusal>,
    },

    Marks {
        store: StoreId,
        marks: Vec<Mark>,
    },
    Settled(Settled),
    /// A queue that turned a message away may take it now.
    Room,
    /// A newer session receives from this partner. This one can settle nothing more.
    Replaced,
}

#[derive(Debug)]
pub struct Rejected {
    pub transfer: Transfer,
    pub why: Refusal,
}

#[derive(Debug)]
pub struct Arrival {
    pub transfer: Transfer,
    pub disposal: Disposal,
}

#[derive(Debug, PartialEq)]
pub enum Disposal {
    Deliver,
    /// Retries are over. The destination still comes first, in case it has room by now.
    DeliverOrDeadLetter,
    DeadLetter(Box<Refusal>),
}

#[derive(Debug, Default)]
pub struct Settled {
    /// How many are settled and synced.
    pub count: usize,
    /// Why each of those that became dead letters did.
    pub dead: Vec<Refusal>,
    /// Why the first of `rest` is not settled.
    pub failure: Option<Refusal>,
    pub rest: Vec<Arrival>,
}
