//! The requests that an operator sends to a running agent, and their responses.
//!
//! They travel as JSON, so the names of the fields and variants are part of the protocol.

use super::RouteStep;
use super::command::Delivery;
use super::connections::ConnectionStatus;
use super::files::{FileRequest, FileResponse};
use super::inquiry::{Inquiry, InquiryResponse};
use super::notice::MemberState;
use super::status::{Reloaded, Status};
use super::trace::{Trace, TraceQuery};
use crate::message::json::to_text;
use crate::message::text::joined;
use crate::message::{Address, Name, Reason, Refusal, Selector, TopicPattern};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AdminRequest {
    Status,
    Reload {
        dry_run: bool,
    },
    /// Acts on a channel. With no `partner`, it acts for all of the channel's partners.
    Channel {
        name: Name,
        partner: Option<Name>,
        action: ChannelAction,
    },
    /// Inhibits or allows the operations that `which` selects, and leaves the others as they are.
    Inhibit {
        queue: Name,
        which: Inhibits,
        inhibited: bool,
    },
    Repair(Repair),
    /// Traces the route that a message to this address would take.
    Route(Address),
    /// Asks what has happened to some messages.
    Trace(TraceQuery),
    Connections,
    /// Disconnects the client that has this id in the list of connections.
    CloseConnection(u64),
    /// Writes a backup of the store. The path must be absolute.
    Backup(OsString),
    /// Deletes a subscription. With `force`, it does so even if the subscription has a consumer.
    Unsubscribe {
        name: String,
        force: bool,
    },
    DeleteRetained(TopicPattern),
    Inquire(Inquiry),
    File(FileRequest),
    /// Sets the state of a cluster member. With no `member`, it sets this agent's state.
    Cluster {
        member: Option<Name>,
        #[serde(rename = "standing")]
        state: MemberState,
    },
}

impl AdminRequest {
    /// Whether the request changes nothing, so that it is safe to repeat if its reply is lost.
    pub fn is_read_only(&self) -> bool {
        match self {
            Self::Status | Self::Route(_) | Self::Inquire(_) => true,
            Self::Trace(_) | Self::Connections => true,
            Self::File(FileRequest::List | FileRequest::Progress { .. }) => true,
            Self::Reload { .. }
            | Self::Channel { .. }
            | Self::Inhibit { .. }
            | Self::Repair(_)
            | Self::CloseConnection(_)
            | Self::Backup(_)
            | Self::Unsubscribe { .. }
            | Self::DeleteRetained(_)
            | Self::File(FileRequest::Send { .. } | FileRequest::Cancel { .. })
            | Self::Cluster { .. } => false,
        }
    }

    /// Whether this is a deletion that programs ask for through the client library. They rely on a
    /// refusal to mean that nothing has changed.
    pub fn is_deletion_by_program(&self) -> bool {
        match self {
            Self::Unsubscribe { .. } | Self::DeleteRetained(_) => true,
            Self::Status
            | Self::Reload { .. }
            | Self::Channel { .. }
            | Self::Inhibit { .. }
            | Self::Repair(_)
            | Self::Route(_)
            | Self::Trace(_)
            | Self::Connections
            | Self::CloseConnection(_)
            | Self::Backup(_)
            | Self::Inquire(_)
            | Self::File(_)
            | Self::Cluster { .. } => false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AdminResponse {
    Done,
    /// How many messages were deleted.
    Counted(u64),
    Status(Box<Status>),
    Reloaded(Reloaded),
    /// One result for each selected channel. A success may have a note for the operator.
    Operated(Vec<Result<Option<String>, Refusal>>),
    Repaired(Repaired),
    Route(Vec<RouteStep>),
    Trace(Trace),
    Connections(Vec<ConnectionStatus>),
    #[serde(rename = "Facts")]
    Inquiry(Box<InquiryResponse>),
    File(FileResponse),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelAction {
    Start,
    Stop,
    Ping,
    /// Makes a dead letter of the message that blocks the channel.
    Skip,
    Resolve(Resolution),
}

/// What to do with messages in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    Resend,
    Discard,
}

/// The operations on a queue that can be inhibited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inhibits {
    pub puts: bool,
    pub gets: bool,
}

impl fmt::Display for Inhibits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = [self.puts.then_some("puts"), self.gets.then_some("gets")];
        f.write_str(&joined(names.into_iter().flatten(), " and "))
    }
}

/// A request to move or discard some of the messages on a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// The queue to take the messages from. `None` means the dead-letter queue.
    pub queue: Option<Name>,
    pub selection: Selection,
    #[serde(rename = "remedy")]
    pub action: RepairAction,
    pub dry_run: bool,
}

/// What a repair does with the selected messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RepairAction {
    Discard,
    /// Moves the messages to `to`. With no `to`, each goes to its own destination.
    Move {
        to: Option<Address>,
        force: bool,
    },
}

/// The messages that a repair applies to. A message must be in each list that is not empty, and
/// must match the selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub ids: Vec<String>,
    pub reasons: Vec<Reason>,
    pub selector: Option<Selector>,
    /// Where the messages were going, as `QUEUE@AGENT`. An empty text stands for no destination.
    #[serde(default)]
    pub destinations: Vec<String>,
    /// The `n` of each message, which tells apart messages that have the same id.
    #[serde(default)]
    pub positions: Vec<u64>,
    /// Leaves out the messages that came after an earlier count, as [`Repaired::through`] gives it.
    #[serde(default)]
    pub through: Option<u64>,
}

impl Selection {
    pub fn matches(&self, Delivery { n, message, .. }: &Delivery) -> bool {
        let reason = message.envelope.dead_letter.as_ref().map(|dead| &dead.why.reason);
        let has_id =
            || message.content.headers().id.is_some_and(|id| self.ids.contains(&id.to_string()));
        let matches_selector =
            |selector: &Selector| selector.matches(&message.envelope, &message.content.headers());
        let destination = || to_text(&message.envelope.destination).unwrap_or_default();
        (self.reasons.is_empty() || reason.is_some_and(|reason| self.reasons.contains(reason)))
            && (self.destinations.is_empty() || self.destinations.contains(&destination()))
            && (self.positions.is_empty() || self.positions.contains(n))
            && self.through.is_none_or(|through| *n <= through)
            && (self.ids.is_empty() || has_id())
            && self.selector.as_ref().is_none_or(matches_selector)
    }
}

/// What a repair has done, or would do in a dry run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repaired {
    /// How many messages were moved or discarded.
    pub done: u64,
    /// The selected messages that stayed where they were. Each reason has a count, and the detail
    /// of its first message.
    pub left: BTreeMap<Reason, (u64, String)>,
    /// The requested ids that no message has.
    pub missing: Vec<String>,
    /// Only messages up to this number were looked at. Later ones have a higher number.
    #[serde(default)]
    pub through: u64,
}
