//! What `status --json` prints. Scripts depend on these names.

use super::notice::MemberState;
use crate::message::Name;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    /// `embedded` or `postgres`.
    pub store: String,
    /// If not, there are no queues here, and `standby` or a warning says why.
    pub store_open: bool,
    /// Which agent of this name is active, if this one is well and waits to take over.
    pub standby: Option<String>,
    pub disk_free: Option<u64>,
    /// Or its stand-in.
    pub dead_letter_queue: String,
    pub queues: Vec<QueueStatus>,
    pub channels: Vec<ChannelStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    pub listeners: Vec<ListenerStatus>,
    pub cluster: Option<ClusterStatus>,
    #[serde(default)]
    pub stranded: Vec<StrandedStatus>,
    /// What needs attention and belongs to no channel.
    pub warnings: Vec<String>,
}

impl Status {
    pub fn dead_letters(&self) -> u64 {
        let queue = self.queues.iter().find(|queue| queue.name == self.dead_letter_queue);
        queue.map_or(0, |queue| queue.depth)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub depth: u64,
    pub oldest_age_s: Option<f64>,
    pub consumers: u64,
    pub put_inhibited: bool,
    pub get_inhibited: bool,
    pub max_depth: Option<u64>,
    /// Messages that have come and gone since the store was opened.
    pub arrivals: u64,
    pub departures: u64,
    /// Non-persistent messages that the last restart, or a broken connection since, has cost.
    #[serde(default)]
    pub dropped: u64,
}

/// A transmission queue that has messages in doubt, and no channel to settle them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StrandedStatus {
    pub queue: Name,
    pub in_doubt: u64,
    /// The channel that sent them and its partner, if the store has those on record.
    pub channel: Option<Name>,
    pub partner: Option<Name>,
}

impl StrandedStatus {
    /// `channel resolve` takes the name of the former channel, or that of the queue.
    pub fn is_meant_by(&self, name: &Name, partner: Option<&Name>) -> bool {
        (self.queue == *name || self.channel.as_ref() == Some(name))
            && partner.is_none_or(|partner| self.partner.as_ref() == Some(partner))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SubscriptionStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub topic: String,
    pub selector: Option<String>,
    pub queue: String,
    /// From here on, none for one that the file defines.
    pub user: Option<String>,
    pub depth: Option<u64>,
    pub oldest_age_s: Option<f64>,
    pub consumers: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub name: String,
    /// This agent is among them. Another that has been removed is, while messages wait for it.
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberStatus {
    pub name: String,
    pub address: Vec<String>,
    pub repository: bool,
    pub state: MemberState,
    /// Messages have waited for it for `reroute_after`, and it has not answered since.
    pub unreachable: bool,
    /// None until there has been a message for it.
    pub transmission_queue: Option<String>,
    pub waiting: u64,
    pub queues: Vec<OfferStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OfferStatus {
    pub name: String,
    pub weight: u32,
    pub put_inhibited: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: ChannelState,
    pub since: String,
    pub partner: String,
    pub transmission_queue: Option<String>,
    /// Of this connection, as the security exit or the definition has set it.
    pub user: Option<String>,
    /// Of a client channel.
    pub connections: Option<u64>,
    /// Confirmed or settled since the agent started.
    pub messages: u64,
    pub bytes: u64,
    pub in_doubt: u64,
    /// Connections after the first, since the agent started.
    pub reconnections: u64,
    pub next_retry_s: Option<f64>,
    /// Why no messages move. None when the channel is well.
    pub reason: Option<String>,
    /// Those that are loaded, and that the next connection uses if there is none.
    pub exits: Vec<ExitStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListenerStatus {
    pub protocol: String,
    pub address: String,
    pub tls: bool,
    pub connections: u64,
    /// Sent and received since the agent started.
    pub messages: u64,
    pub bytes: u64,
    /// Why it turns callers away. None when it is well.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExitStatus {
    pub name: String,
    pub kind: String,
    pub version: Option<String>,
    /// None for a built-in.
    pub path: Option<String>,
    /// Of the code that runs, whatever the file holds now.
    pub sha256: Option<String>,
    pub isolated: bool,
    /// The ids of a built-in's keys, the one that it uses first.
    pub keys: Vec<String>,
    #[serde(flatten)]
    pub effort: Effort,
}

/// What an exit has done since it was loaded.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    pub calls: u64,
    pub seconds: f64,
    /// It crashed, hung or closed the channel.
    pub failures: u64,
    /// Of messages and of connections.
    pub rejections: u64,
}

impl std::fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} exit {}: ", self.kind, self.name)?;
        let (Some(path), Some(hash)) = (&self.path, &self.sha256) else {
            let keys = if self.keys.is_empty() { "" } else { ", keys " };
            return write!(f, "built in{keys}{}", self.keys.join(", "));
        };
        let version = self.version.as_ref().map(|version| format!(", version {version}"));
        let place = if self.isolated { "" } else { ", not isolated" };
        write!(f, "{path}{}, SHA-256 {hash:.12}{place}", version.unwrap_or_default())
    }
}

/// What `reload` has done, or would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reloaded {
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// If there are any, nothing has changed. Each has several lines, fit for a terminal.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    Inactive,
    Connecting,
    Running,
    Paused,
    Retrying,
    Stopping,
    Stopped,
}

impl ChannelState {
    pub const ALL: [Self; 7] = {
        use ChannelState::*;
        [Inactive, Connecting, Running, Paused, Retrying, Stopping, Stopped]
    };

    pub fn word(self) -> &'static str {
        match self {
            Self::Inactive => "inactive",
            Self::Connecting => "connecting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Retrying => "retrying",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
        }
    }
}

impl std::fmt::Display for ChannelState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(self.word())
    }
}
