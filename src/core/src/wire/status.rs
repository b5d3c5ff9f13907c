//! The status of an agent, as `status --json` prints it and `GET /v1/status` returns it.
//!
//! Scripts depend on the field names. The doc comments of the types that derive `ToSchema` are
//! copied to `docs/openapi.json`, so they are written for users of the API.

use super::notice::MemberState;
use crate::message::Name;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The state of an agent at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(schema_with = store_schema))]
    pub store: String,
    /// While the store is not open, `queues` is empty, and `standby` or a warning says why.
    pub store_open: bool,
    /// Which agent of this name is active, if this one is healthy and waits to take over.
    pub standby: Option<String>,
    /// The free space on the disk, in bytes.
    pub disk_free: Option<u64>,
    /// The dead-letter queue, or the queue that stands in for it if none is configured.
    pub dead_letter_queue: String,
    pub queues: Vec<QueueStatus>,
    pub channels: Vec<ChannelStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    pub listeners: Vec<ListenerStatus>,
    pub cluster: Option<ClusterStatus>,
    /// Transmission queues that have messages in doubt, and no channel to settle them.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub stranded: Vec<StrandedStatus>,
    /// Problems that need attention and belong to no channel.
    pub warnings: Vec<String>,
}

/// Describes [`Status::store`], which is a string with two possible values.
#[cfg(feature = "openapi")]
fn store_schema() -> utoipa::openapi::ObjectBuilder {
    utoipa::openapi::ObjectBuilder::new()
        .schema_type(utoipa::openapi::Type::String)
        .enum_values(Some(["embedded", "postgres"]))
}

impl Status {
    pub fn dead_letters(&self) -> u64 {
        let queue = self.queues.iter().find(|queue| queue.name == self.dead_letter_queue);
        queue.map_or(0, |queue| queue.depth)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Queue))]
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
    /// How many messages have arrived since the store was opened.
    pub arrivals: u64,
    /// How many messages have left since the store was opened.
    pub departures: u64,
    /// Non-persistent messages lost to the last restart, or to a broken connection since.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub dropped: u64,
}

/// A transmission queue that has messages in doubt, and no channel to settle them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = StrandedQueue))]
pub struct StrandedStatus {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub queue: Name,
    pub in_doubt: u64,
    /// The channel that sent the messages, if the store has it on record.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub channel: Option<Name>,
    /// The partner of that channel, if the store has it on record.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub partner: Option<Name>,
}

impl StrandedStatus {
    /// Returns whether the arguments of `channel resolve` select this queue. The command accepts
    /// the name of the former channel, or the name of the queue.
    pub fn is_selected_by(&self, name: &Name, partner: Option<&Name>) -> bool {
        (self.queue == *name || self.channel.as_ref() == Some(name))
            && partner.is_none_or(|partner| self.partner.as_ref() == Some(partner))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Subscription))]
pub struct SubscriptionStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub topic: String,
    pub selector: Option<String>,
    pub queue: String,
    /// This field and those after it are null for a subscription that the config file defines.
    pub user: Option<String>,
    pub depth: Option<u64>,
    pub oldest_age_s: Option<f64>,
    pub consumers: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Cluster))]
pub struct ClusterStatus {
    pub name: String,
    /// The list includes this agent. A removed member stays listed while messages wait for it.
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Member))]
pub struct MemberStatus {
    pub name: String,
    pub address: Vec<String>,
    pub repository: bool,
    pub state: MemberState,
    /// Whether messages have waited `reroute_after` for this member, with no response since.
    pub unreachable: bool,
    /// This is null until there has been a message for the member.
    pub transmission_queue: Option<String>,
    /// How many messages wait to be sent to the member.
    pub waiting: u64,
    pub queues: Vec<OfferStatus>,
}

/// A queue that a member offers to its cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Offer))]
pub struct OfferStatus {
    pub name: String,
    pub weight: u32,
    pub put_inhibited: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Channel))]
pub struct ChannelStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: ChannelState,
    /// When the channel entered its state.
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    pub since: String,
    pub partner: String,
    pub transmission_queue: Option<String>,
    /// The user of the current connection, as set by the security exit or the definition.
    pub user: Option<String>,
    /// How many clients are connected. This is null unless it is a client channel.
    pub connections: Option<u64>,
    /// How many messages have been confirmed or settled since the agent started.
    pub messages: u64,
    pub bytes: u64,
    pub in_doubt: u64,
    /// How many connections have followed the first since the agent started.
    pub reconnections: u64,
    pub next_retry_s: Option<f64>,
    /// Why no messages move. This is null when the channel is healthy.
    pub reason: Option<String>,
    /// The exits that are loaded. If the channel is not connected, its next connection uses these.
    pub exits: Vec<ExitStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Listener))]
pub struct ListenerStatus {
    pub protocol: String,
    pub address: String,
    pub tls: bool,
    pub connections: u64,
    /// How many messages have been sent and received since the agent started.
    pub messages: u64,
    pub bytes: u64,
    /// Why the listener refuses connections. This is null when it is healthy.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Exit))]
pub struct ExitStatus {
    pub name: String,
    pub kind: String,
    pub version: Option<String>,
    /// The file that the exit was loaded from. This is null for a built-in exit.
    pub path: Option<String>,
    /// The hash of the code that is running, even if the file has changed since.
    pub sha256: Option<String>,
    pub isolated: bool,
    /// The ids of a built-in exit's keys, starting with the key in use.
    pub keys: Vec<String>,
    #[serde(flatten)]
    pub counters: ExitCounters,
}

/// What an exit has done since it was loaded.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExitCounters {
    pub calls: u64,
    pub seconds: f64,
    /// How many times the exit crashed, hung or closed the channel.
    pub failures: u64,
    /// How many messages and connections the exit has rejected.
    pub rejections: u64,
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} exit {}: ", self.kind, self.name)?;
        let (Some(path), Some(hash)) = (&self.path, &self.sha256) else {
            let keys = if self.keys.is_empty() { "" } else { ", keys " };
            return write!(f, "built in{keys}{}", self.keys.join(", "));
        };
        let version = self.version.as_ref().map(|version| format!(", version {version}"));
        let isolation = if self.isolated { "" } else { ", not isolated" };
        write!(f, "{path}{}, SHA-256 {hash:.12}{isolation}", version.unwrap_or_default())
    }
}

/// What `reload` has done, or would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reloaded {
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// If there are any errors, nothing has changed. Each error is laid out for a terminal, on
    /// several lines.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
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
    pub const ALL: [Self; 7] = [
        Self::Inactive,
        Self::Connecting,
        Self::Running,
        Self::Paused,
        Self::Retrying,
        Self::Stopping,
        Self::Stopped,
    ];

    pub fn as_str(self) -> &'static str {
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

impl fmt::Display for ChannelState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}
