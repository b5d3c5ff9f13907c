//! What an operator orders, and what comes of it.

use super::RouteStep;
use super::inquiry::{Facts, Inquiry};
use super::notice::MemberState;
use super::status::{Reloaded, Status};
use crate::message::text::joined;
use crate::message::{Address, Message, Name, Reason, Refusal, Selector, TopicPattern};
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
    /// With no `partner`, for all of them.
    Channel {
        name: Name,
        partner: Option<Name>,
        action: ChannelAction,
    },
    /// Sets what `which` names to `inhibited`.
    Inhibit {
        queue: Name,
        which: Inhibits,
        inhibited: bool,
    },
    Repair(Repair),
    Route(Address),
    /// To an absolute path.
    Backup(OsString),
    /// With `force`, even if it has a reader.
    Unsubscribe {
        name: String,
        force: bool,
    },
    DeleteRetained(TopicPattern),
    Inquire(Inquiry),
    /// With no `member`, of this agent.
    Cluster {
        member: Option<Name>,
        standing: MemberState,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AdminResponse {
    Done,
    /// The messages that have been deleted.
    Counted(u64),
    Status(Box<Status>),
    Reloaded(Reloaded),
    /// For each channel that was meant, what has been done, if that needs saying.
    Operated(Vec<Result<Option<String>, Refusal>>),
    Repaired(Repaired),
    Route(Vec<RouteStep>),
    Facts(Box<Facts>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelAction {
    Start,
    Stop,
    Ping,
    Skip,
    Resolve(Resolution),
}

/// What to do with messages in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    Resend,
    Discard,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// None for the dead-letter queue.
    pub queue: Option<Name>,
    pub selection: Selection,
    pub remedy: Remedy,
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remedy {
    Discard,
    /// With no `to`, each goes to its own destination.
    Move {
        to: Option<Address>,
        force: bool,
    },
}

/// A message must be in each list that is not empty, and pass the selector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub ids: Vec<String>,
    pub reasons: Vec<Reason>,
    pub selector: Option<Selector>,
}

impl Selection {
    pub fn takes(&self, message: &Message) -> bool {
        let reason = message.envelope.dead_letter.as_ref().map(|dead| &dead.why.reason);
        let has_id =
            || message.content.headers().id.is_some_and(|id| self.ids.contains(&id.to_string()));
        (self.reasons.is_empty() || reason.is_some_and(|reason| self.reasons.contains(reason)))
            && (self.ids.is_empty() || has_id())
            && self
                .selector
                .iter()
                .all(|it| it.takes(&message.envelope, &message.content.headers()))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repaired {
    pub done: u64,
    /// Those that were chosen and stay where they were: how many, and the detail of the first.
    pub left: BTreeMap<Reason, (u64, String)>,
    /// Ids that were asked for and not found.
    pub missing: Vec<String>,
}
