//! The requests of operators, and of the parts of the agent that supervise it.

use super::{Reply, SessionId};
use crate::outcome::Checked;
use crate::permission::IncomingChannel;
use crate::stops::StoppedChannels;
use std::collections::BTreeMap;
use xmitq_core::config::{ChannelKey, Contact, Queues};
use xmitq_core::message::{Address, Lane, Message, Name, Priority, Refusal};
use xmitq_core::routing::{Directory, Target};
use xmitq_core::wire::admin::{Inhibits, Resolution};
use xmitq_core::wire::connections::QueueUse;
use xmitq_core::wire::notice::MemberState;
use xmitq_core::wire::status::{ClusterStatus, QueueStatus, StrandedStatus, SubscriptionStatus};
use xmitq_history::journeys::Queued;
use xmitq_history::{IdDigest, Page};

/// Each of these is handled once all earlier changes are committed.
#[derive(Debug)]
pub enum OperatorRequest {
    /// Replies with the queue manager's part of the status.
    Summary {
        reply: Reply<Summary>,
    },
    /// Replies with the status of one queue, without its type and the age of its oldest message.
    QueueStatus {
        queue: Name,
        reply: Reply<QueueStatus>,
    },
    /// Waits until a queue holds this many messages, and replies with its depth. The queue of an
    /// unreachable cluster member counts as holding one.
    WatchDepth {
        queue: Name,
        at_least: u64,
        reply: Reply<u64>,
    },
    /// Replies with where a message would go, if a local program or else `from` sent it.
    Trace {
        to: Address,
        from: Option<TracedArrival>,
        reply: Reply<Vec<Route>>,
    },
    /// Waits until the cluster members that need a channel differ from `known`.
    WatchContacts {
        known: Vec<Contact>,
        reply: Reply<Vec<Contact>>,
    },
    /// Replies with the members and queues of the cluster.
    Directory {
        reply: Reply<Directory>,
    },
    /// Sets the state of a cluster member, or of this agent if no member is named.
    SetMemberState {
        member: Option<Name>,
        state: MemberState,
        reply: Reply<()>,
    },
    /// Replies once every session that has asked to close has been closed.
    AwaitClosingSessions {
        reply: Reply<()>,
    },
    StoppedChannels {
        reply: Reply<StoppedChannels>,
    },
    /// Stops or starts a channel. The setting lasts across restarts.
    SetStopped {
        channel: ChannelKey,
        stopped: bool,
        reply: Reply<StoppedChannels>,
    },
    /// Inhibits or allows a queue's puts or gets. The setting lasts across restarts.
    Inhibit {
        queue: Name,
        which: Inhibits,
        inhibited: bool,
        reply: Reply<()>,
    },
    /// Moves or discards messages, and replies with the outcome of each fix. All such requests of
    /// one session form one repair.
    Repair {
        order: RepairOrder,
        fixes: Vec<Fix>,
        reply: Reply<Vec<Checked>>,
    },
    /// Decides the fate of the messages in doubt on a transmission queue, and replies with their
    /// number.
    Resolve {
        queue: Name,
        resolution: Resolution,
        user: String,
        reply: Reply<u64>,
    },
    /// Replies with the next page of the history. The first page comes after offset zero.
    ReadHistory {
        after: u64,
        reply: Reply<Page>,
    },
    /// Replies with whether each of these messages is still on its queue.
    Locate {
        messages: Vec<Queued>,
        reply: Reply<Vec<Presence>>,
    },
    /// Replies with what each program's session has open and holds.
    Usage {
        reply: Reply<BTreeMap<SessionId, Vec<QueueUse>>>,
    },
    /// Puts new definitions in force, unless a queue that holds messages would be removed or
    /// change its type.
    Redefine {
        definitions: Box<Queues>,
        dry_run: bool,
        reply: Reply<StoppedChannels>,
    },
}

/// The queue manager's part of the status.
#[derive(Debug, Default)]
pub struct Summary {
    /// The last `n` that has been given to a message.
    pub last_n: u64,
    pub stops: StoppedChannels,
    pub disk_free: Option<u64>,
    pub queues: Vec<QueueStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    /// How many messages are in doubt on each transmission queue.
    pub in_doubt: BTreeMap<Name, u64>,
    /// About how many bytes of each priority are on each transmission queue whose channel is
    /// connected.
    pub backlog_bytes: BTreeMap<Name, [u64; Priority::COUNT]>,
    pub stranded: Vec<StrandedStatus>,
    pub cluster: Option<ClusterStatus>,
    pub warnings: Vec<String>,
}

/// A partner's message, as a probe describes it.
#[derive(Debug)]
pub struct TracedArrival {
    pub source: IncomingChannel,
    pub author: Option<String>,
    pub hops: u32,
}

/// One place to which a traced message could go.
#[derive(Debug)]
pub struct Route {
    pub target: Target,
    /// The part of the messages that this target gets, if the cluster chooses among several.
    pub share: Option<f64>,
    /// Why the target would not get the message now.
    pub obstacle: Option<Refusal>,
}

/// Whether a message is on the queue where the history last saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Waiting,
    /// No consumer gets it before this time, in milliseconds since 1970.
    Delayed {
        until: u64,
    },
    Leased,
    InDoubt,
    Absent,
}

/// What all the fixes of a repair have in common.
#[derive(Clone, Debug)]
pub struct RepairOrder {
    /// The messages are on this queue.
    pub queue: Name,
    pub user: String,
    /// The operator has named a destination, in place of the messages' own.
    pub is_redirect: bool,
    pub dry_run: bool,
}

/// What an operator wants done with one message.
#[derive(Debug)]
pub struct Fix {
    pub lane: Lane,
    pub n: u64,
    pub id: Option<IdDigest>,
    /// The message to put in its place, and where. With none, the message is discarded.
    pub onto: Option<(Message, Vec<Target>)>,
}
