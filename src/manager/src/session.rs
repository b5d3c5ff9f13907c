//! The one interface through which clients and channels use the queue manager.

use super::{Checked, Fix, IncomingChannel, Note, StoppedChannels, Summary, Undelivered};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::{ChannelDef, ChannelKey, Contact, Directory, Queues, Target};
use xmitq_core::message::{
    Address, Context, Lane, Message, Name, Refusal, Selector, Topic, TopicPattern,
};
use xmitq_core::wire::admin::{Inhibits, Resolution};
use xmitq_core::wire::command::{
    Among, Cursor, Delivery, NewMessage, PutOptions, ReadFrom, Stored, Subscribe,
};
use xmitq_core::wire::notice::MemberState;
use xmitq_core::wire::status::QueueStatus;
use xmitq_core::wire::{Marks, ResyncRequest, Transfer};
use xmitq_store::Limit;

/// A session begins with its first request and ends with [`Request::Close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// Any request with an answer but a get may have [`Event::Refused`] instead. Those down to
/// `Subscribers` are answered in order, except for a get and for the opening of a subscription.
#[derive(Debug)]
pub enum Request {
    /// Stores messages in order until one is refused. Their context is already what the options
    /// ask for. Answer: `Stored`.
    Put(PutOptions, Vec<NewMessage>),
    /// Makes the puts and removes the leased messages, all or nothing. Answer: `Done`.
    Commit {
        puts: Vec<(PutOptions, Vec<NewMessage>)>,
        leases: Vec<u64>,
        /// Those of the leases that become dead letters, each with its reader's reason.
        rejected: Vec<(u64, String)>,
    },
    /// The readers that have leased these are not given them again. It has no answer.
    Shun(Vec<u64>),
    /// Gives leased messages back. Answer: `Done`.
    Release {
        leases: Vec<u64>,
        seen: Seen,
    },
    /// Opens a reader, under a number that the session chooses. Answer: `Done`.
    Open {
        reader: u32,
        from: Box<ReadFrom>,
        user: String,
    },
    /// Leases messages until they are removed or released. A get of this reader that still waits
    /// is answered first, with none, so one for no message only ends that. Answer: `Got`.
    Get {
        reader: u32,
        limit: Limit,
        wait: Duration,
    },
    /// No other session may open its queue until it is closed. Answer: `Done`.
    Claim(u32),
    /// Answer: `Done`.
    CloseReader(u32),
    /// Closes a reader, and gives back leases that its program has not seen. It has no answer.
    Revoke {
        reader: u32,
        leases: BTreeSet<u64>,
    },
    /// Makes a queue that ends with the session, and that no other may read. Answer: `Made`.
    MakeTemporary,
    /// Answer: `Done`.
    DeleteTemporary(Name),
    /// `user` must own it, and is None for an operator. Answer: `Done`, with the messages lost.
    Unsubscribe {
        name: String,
        user: Option<String>,
        force: bool,
    },
    /// `user` must own it. Answer: `Subscription`.
    FindSubscription {
        name: String,
        user: String,
    },
    /// Makes a durable subscription for `user`, with a note on it, or changes both pattern and note.
    /// Answer: `Done`, with the last `n` from before that.
    Note {
        name: String,
        user: String,
        topic: TopicPattern,
        selector: Option<Selector>,
        note: Box<Note>,
    },
    /// Of the subscription with this name, or else of all. Answer: `Notes`.
    Notes(Option<String>),
    /// Answer: `Done`, with how many.
    DeleteRetained(TopicPattern),
    /// Answer: `Done`, with how many subscriptions match.
    Subscribers(Topic),
    /// Of a message that any session of this user has leased. Answer: `Context`.
    ContextOf {
        lease: u64,
        id: String,
        user: String,
    },
    /// Answer: `Messages`.
    Browse {
        queue: Address,
        limit: Limit,
        cursor: Cursor,
        among: Among,
    },

    /// Answer: `Summary`.
    Summary,
    /// That of one queue. Answer: `Row`.
    Row(Name),
    /// Whether a put of so many would be taken, the last with a body of this size. Answer: `Done`.
    Vet {
        to: Address,
        messages: u64,
        body: usize,
    },
    /// Waits until a queue holds this many. That of an unreachable member counts as holding one.
    /// Answer: `Done`, with its depth.
    Depth {
        queue: Name,
        at_least: u64,
    },
    /// Where a message would go. Answer: `Routed`.
    Trace {
        to: Address,
        from: Option<Visitor>,
    },
    /// Waits until the members that need a channel are other than these. Answer: `Contacts`.
    Contacts(Vec<Contact>),
    /// Answer: `Directory`.
    Directory,
    /// With no `member`, that of this agent. Answer: `Done`.
    SetStanding {
        member: Option<Name>,
        standing: MemberState,
    },
    /// Answer: `Stops`.
    Stops,
    /// Lasts across restarts. Answer: `Stops`.
    SetStopped {
        channel: ChannelKey,
        stopped: bool,
    },
    /// Lasts across restarts. Answer: `Done`.
    Inhibit {
        queue: Name,
        which: Inhibits,
        inhibited: bool,
    },
    /// The requests of one session are one repair. Answer: `Repaired`.
    Repair {
        queue: Name,
        fixes: Vec<Fix>,
        dry_run: bool,
    },
    /// Settles the doubt on a transmission queue by decree. Answer: `Done`.
    Resolve {
        queue: Name,
        resolution: Resolution,
    },
    /// Puts new definitions in force, unless a queue that holds messages would go or change its
    /// type. Answer: `Stops`.
    Redefine {
        definitions: Box<Queues>,
        dry_run: bool,
    },

    /// Makes this session the only reader of the channel's transmission queue. Answer: `Question`.
    Send(Arc<ChannelDef>),
    /// Applies the partner's answer to that question. Answer: `Done`.
    Resynchronise(Marks),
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
        source: IncomingChannel,
        question: ResyncRequest,
    },
    /// Settles in order until one fails. With `divert`, a failure that waiting cannot
    /// mend makes a dead letter instead. Answer: `Settled`.
    Settle {
        arrivals: Vec<Arrival>,
        divert: bool,
    },

    Close,
}

impl Request {
    /// A commit that only removes leased messages.
    pub fn acknowledge(leases: Vec<u64>) -> Self {
        Self::Commit { puts: Vec::new(), leases, rejected: Vec::new() }
    }
}

/// Whether a program has had a message that is given back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    No,
    /// The agent has cut its reader short. It is marked as redelivered, and that is not held against it.
    Perhaps,
    Yes,
}

impl From<bool> for Seen {
    fn from(was_seen: bool) -> Self {
        if was_seen { Self::Yes } else { Self::No }
    }
}

/// A partner's message, as a probe describes it.
#[derive(Debug)]
pub struct Visitor {
    pub source: IncomingChannel,
    pub author: Option<String>,
    pub hops: u32,
}

#[derive(Debug)]
pub enum Event {
    Stored(Stored),
    Messages(Vec<Delivery>),
    /// For the reader with this number.
    Got(u32, Checked<Vec<Delivery>>),
    Made(Name),
    /// What joins it.
    Subscription(Box<Subscribe>),
    Notes(Vec<String>),
    Context(Box<Context>),
    Done(u64),
    Refused(Refusal),

    Summary(Summary),
    Row(Box<QueueStatus>),
    /// Each target, its share if the cluster chooses, and why it would not get the message.
    Routed(Vec<(Target, Option<f64>, Option<Refusal>)>),
    Contacts(Vec<Contact>),
    Directory(Directory),
    Stops(StoppedChannels),
    /// For each fix.
    Repaired(Vec<Checked>),

    Question(ResyncRequest),
    Fetched(Vec<Transfer>),
    /// `rest` is where it was, because of `failure`.
    DeadLettered {
        done: Vec<Undelivered>,
        rest: Vec<Rejected>,
        failure: Option<Refusal>,
    },

    Marks(Marks),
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
    /// The message from before the exits, if they have changed it and left it encrypted or compressed.
    pub as_arrived: Option<Box<Message>>,
}

#[derive(Debug, PartialEq)]
pub enum Disposal {
    Deliver,
    /// Retries are over. The destination still comes first, in case it has room by now.
    DeliverOrDeadLetter,
    /// The message exits have not passed it.
    Reject(Box<Refusal>),
    /// They have, and an operator has given up on its put.
    Skip(Box<Refusal>),
}

#[derive(Debug, Default)]
pub struct Settled {
    /// How many are settled and synced.
    pub count: usize,
    pub undelivered: Vec<Undelivered>,
    /// Why the first of `rest` is not settled.
    pub failure: Option<Refusal>,
    pub rest: Vec<Arrival>,
}
