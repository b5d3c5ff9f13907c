//! The requests of programs that put, get and subscribe.

use super::Reply;
use crate::records::{Note, RecordChange, RecordQuery};
use bytes::Bytes;
use std::collections::BTreeSet;
use std::time::Duration;
use xmitq_core::message::{Address, Context, Name, Selector, TopicPattern};
use xmitq_core::wire::command::{
    BrowseScope, Cursor, Delivery, NewMessage, PutOptions, ReadFrom, Stored, Subscribe,
};
use xmitq_store::Limit;

/// A session's replies come in the order of its requests, except for the reply to a `Get` and
/// those for which [`ClientRequest::may_be_overtaken`] holds.
#[derive(Debug)]
pub enum ClientRequest {
    /// Stores messages in order until one is refused, and reports that refusal in [`Stored`]. The
    /// messages must already have the context that the options ask for.
    Put { options: PutOptions, messages: Vec<NewMessage>, reply: Reply<Stored> },
    /// Makes the puts and removes the leased messages, all or nothing. Replies with the number of
    /// leases.
    Commit {
        puts: Vec<(PutOptions, Vec<NewMessage>)>,
        leases: Vec<u64>,
        /// These leases, each given as its `n` and its reader's reason, become dead letters.
        rejected: Vec<(u64, String)>,
        reply: Reply<u64>,
    },
    /// Works like `Commit`, and changes a service's own records in the same commit.
    CommitWithRecords { work: Box<ServiceWork>, reply: Reply<()> },
    /// Replies with the keys and values of services' records.
    ReadRecords { query: RecordQuery, reply: Reply<Vec<(Vec<u8>, Bytes)>> },
    /// Keeps the readers that have leased these messages from being given them again.
    Exclude { leases: Vec<u64> },
    /// Releases leased messages. Replies with how many of them the session held.
    Release { leases: Vec<u64>, seen: Seen, reply: Reply<u64> },
    /// Opens a reader, under a number that the session chooses.
    OpenReader { reader: u32, from: Box<ReadFrom>, user: String, reply: Reply<()> },
    /// Leases messages until they are removed or released. An earlier get of this reader that still
    /// waits gets its reply first, with no messages, so a get with a limit of zero cancels a wait.
    /// A get with no wait searches the whole queue. Any other ends on time.
    Get { reader: u32, limit: Limit, wait: Duration, reply: Reply<Vec<Delivery>> },
    /// Keeps other sessions from opening the reader's queue until the reader is closed.
    Claim { reader: u32, reply: Reply<()> },
    /// Closes a reader. The session keeps the reader's leases.
    CloseReader { reader: u32, reply: Reply<()> },
    /// Closes a reader, and releases leases that its program has not seen.
    Revoke { reader: u32, leases: BTreeSet<u64> },
    /// Makes a queue that ends with the session, and that no other session may read.
    MakeTemporary { reply: Reply<Name> },
    /// Replies with the number of messages that were on the queue.
    DeleteTemporary { queue: Name, reply: Reply<u64> },
    /// Removes a subscription, which `user` must own. An operator gives no user. Replies with the
    /// number of messages that were lost.
    Unsubscribe { name: String, user: Option<String>, force: bool, reply: Reply<u64> },
    /// Replies with the options that would join the subscription, which `user` must own.
    FindSubscription { name: String, user: String, reply: Reply<Subscribe> },
    /// Makes a durable subscription for `user` with a note on it, or changes its pattern and note.
    /// Replies with the last `n` from before the change.
    SetNote {
        name: String,
        user: String,
        topic: TopicPattern,
        selector: Option<Selector>,
        note: Box<Note>,
        reply: Reply<u64>,
    },
    /// Replies with the note of the named subscription, or with all notes if there is no name.
    Notes { name: Option<String>, reply: Reply<Vec<String>> },
    /// Deletes retained publications, and replies with their number.
    DeleteRetained { topics: TopicPattern, reply: Reply<u64> },
    /// Replies with the context of a message that any session of this user has leased.
    ContextOf { lease: u64, id: String, user: String, reply: Reply<Context> },
    /// Reads a page of messages without leasing them.
    Browse {
        queue: Address,
        limit: Limit,
        cursor: Cursor,
        scope: BrowseScope,
        reply: Reply<Vec<Delivery>>,
    },
    /// Checks that a put of `messages` messages would be accepted, the largest with `body` bytes.
    CheckPut { to: Address, messages: u64, body: usize, reply: Reply<()> },
}

/// What a service does in one commit, all or nothing.
#[derive(Debug, Default)]
pub struct ServiceWork {
    pub puts: Vec<(PutOptions, Vec<NewMessage>)>,
    pub leases: Vec<u64>,
    pub rejected: Vec<(u64, String)>,
    pub records: Vec<RecordChange>,
}

impl ClientRequest {
    /// Makes a commit that only removes leased messages.
    pub fn acknowledge(leases: Vec<u64>, reply: Reply<u64>) -> Self {
        Self::Commit { puts: Vec::new(), leases, rejected: Vec::new(), reply }
    }

    /// Whether the request waits for the next commit, so that a later one may get its reply first.
    /// This is false for a get: it may wait forever, and so stands outside the order altogether.
    pub fn may_be_overtaken(&self) -> bool {
        match self {
            Self::OpenReader { from, .. } => matches!(**from, ReadFrom::Topic(_)),
            Self::ReadRecords { .. }
            | Self::ContextOf { .. }
            | Self::Browse { .. }
            | Self::CheckPut { .. } => true,
            Self::Put { .. }
            | Self::Commit { .. }
            | Self::CommitWithRecords { .. }
            | Self::Exclude { .. }
            | Self::Release { .. }
            | Self::Get { .. }
            | Self::Claim { .. }
            | Self::CloseReader { .. }
            | Self::Revoke { .. }
            | Self::MakeTemporary { .. }
            | Self::DeleteTemporary { .. }
            | Self::Unsubscribe { .. }
            | Self::FindSubscription { .. }
            | Self::SetNote { .. }
            | Self::Notes { .. }
            | Self::DeleteRetained { .. } => false,
        }
    }
}

/// Whether a program has seen a message that is released.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    No,
    /// The agent has cut the reader short. The message is marked as redelivered, but the delivery
    /// does not count towards `max_deliveries`.
    Perhaps,
    Yes,
}

impl From<bool> for Seen {
    fn from(was_seen: bool) -> Self {
        if was_seen { Self::Yes } else { Self::No }
    }
}
