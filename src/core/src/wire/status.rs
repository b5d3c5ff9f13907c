//! The status of an agent, as `status --json` prints it and `GET /v1/status` returns it.
//!
//! Scripts depend on the field names. The doc comments of the types that derive `ToSchema` are
//! copied to `docs/openapi.json`, so they are written for users of the API.

use super::files::FilesStatus;
use super::notice::MemberState;
use crate::message::Name;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The current status of an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Status {
    pub name: String,
    #[cfg_attr(feature = "openapi", schema(schema_with = store_schema))]
    pub store: String,
    /// Whether the store is open. If it is not, `queues` is empty, and `standby` or `warnings`
    /// gives the reason.
    pub store_open: bool,
    /// If this agent is a healthy standby that is waiting to take over, this says which agent with
    /// the same name is active. Otherwise it is null.
    pub standby: Option<String>,
    /// The free space on the disk, in bytes.
    pub disk_free: Option<u64>,
    /// The name of the dead-letter queue. If `dead_letter_queue = false`, this is the queue that
    /// stores undeliverable messages instead.
    pub dead_letter_queue: String,
    pub queues: Vec<QueueStatus>,
    pub channels: Vec<ChannelStatus>,
    pub subscriptions: Vec<SubscriptionStatus>,
    pub listeners: Vec<ListenerStatus>,
    pub cluster: Option<ClusterStatus>,
    /// The transmission queues that have messages in doubt, but no channel that can resolve them.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub stranded: Vec<StrandedStatus>,
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub files: FilesStatus,
    /// Problems that need attention and are not specific to one channel.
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

/// The status of a queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Queue))]
pub struct QueueStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// How many messages are on the queue.
    pub depth: u64,
    /// How long the oldest message has been on the queue, in seconds. Null if the queue is empty.
    pub oldest_age_s: Option<f64>,
    /// How many programs and channels are getting messages from the queue.
    pub consumers: u64,
    pub put_inhibited: bool,
    pub get_inhibited: bool,
    /// The most messages that the queue can contain, or null if there is no limit.
    pub max_depth: Option<u64>,
    /// How many messages have arrived on the queue since the store was opened.
    pub arrivals: u64,
    /// How many messages have left the queue since the store was opened.
    pub departures: u64,
    /// How many non-persistent messages were lost in the last restart, or through broken
    /// connections since then.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub dropped: u64,
}

/// A transmission queue that has messages in doubt, but no channel that can resolve them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = StrandedQueue))]
pub struct StrandedStatus {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub queue: Name,
    /// How many messages were sent, but not confirmed by the partner.
    pub in_doubt: u64,
    /// The channel that sent the messages, or null if the store has no record of it.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub channel: Option<Name>,
    /// The partner of that channel, or null if the store has no record of it.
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

/// The status of a subscription.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Subscription))]
pub struct SubscriptionStatus {
    pub name: String,
    /// `plain`, `shared`, `durable` or `durable_shared`, or `defined` for a subscription that is
    /// defined in the configuration.
    #[serde(rename = "type")]
    pub kind: String,
    pub topic: String,
    pub selector: Option<String>,
    pub queue: String,
    /// The user that the subscription belongs to. Null for a subscription that is defined in the
    /// configuration.
    pub user: Option<String>,
    /// How many messages are waiting. Null for a subscription that is defined in the configuration.
    pub depth: Option<u64>,
    /// How long the oldest message has been waiting, in seconds. Null if no message is waiting, or
    /// if the subscription is defined in the configuration.
    pub oldest_age_s: Option<f64>,
    /// How many consumers are attached. Null for a subscription that is defined in the
    /// configuration.
    pub consumers: Option<u64>,
}

/// The cluster that this agent is a member of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Cluster))]
pub struct ClusterStatus {
    pub name: String,
    /// The members of the cluster, including this agent. A removed member stays in the list while
    /// messages are waiting to be sent to it.
    pub members: Vec<MemberStatus>,
}

/// The status of a member of the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Member))]
pub struct MemberStatus {
    pub name: String,
    pub address: Vec<String>,
    pub repository: bool,
    pub state: MemberState,
    /// Whether messages have waited longer than `reroute_after` for this member, and the member has
    /// not responded since.
    pub unreachable: bool,
    /// The transmission queue for this member. Null until there has been a message for the member.
    pub transmission_queue: Option<String>,
    /// How many messages are waiting to be sent to the member.
    pub waiting: u64,
    /// The queues that the member offers to the cluster.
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

/// The status of a channel.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Channel))]
pub struct ChannelStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state: ChannelState,
    /// When the channel entered its current state.
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    pub since: String,
    pub partner: String,
    pub transmission_queue: Option<String>,
    /// The user that the current connection acts as, which is set by the security exit or by the
    /// channel's configuration.
    pub user: Option<String>,
    /// How many clients are connected. Null unless this is a client channel.
    pub connections: Option<u64>,
    /// How many messages the channel has transferred since the agent started. Between agents, a
    /// message counts only when its transfer is complete.
    pub messages: u64,
    /// The total size of the transferred messages, in bytes.
    pub bytes: u64,
    /// How many messages were sent, but not yet confirmed by the partner.
    pub in_doubt: u64,
    /// How many times the channel has reconnected since the agent started.
    pub reconnections: u64,
    /// The number of seconds until the channel retries, or null if it is not waiting to retry.
    pub next_retry_s: Option<f64>,
    /// Why the channel is not transferring messages. Null if the channel is healthy.
    pub reason: Option<String>,
    /// The message at this end that holds the channel up, or null.
    pub blocker: Option<BlockerStatus>,
    /// The large message that is crossing in parts, or null. If there are several, this is the most
    /// urgent.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub transfer: Option<TransferStatus>,
    /// How many bytes per second have crossed in the last 5 seconds, in the direction of the
    /// messages and after exits. Null unless the channel is connected to a partner.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub bytes_per_s: Option<u64>,
    /// The limit on `bytes_per_s` that is in force, from either end. Null if there is none.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub max_rate: Option<u64>,
    /// The network's round-trip time, in seconds. Null if it has not been measured.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub round_trip_s: Option<f64>,
    /// An estimate of how many seconds the waiting messages need to cross at the current rate. Null
    /// at a receiving end, and while no messages are moving.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub backlog_s: Option<f64>,
    /// Says which messages are waiting because of a `schedule`, and until when. Null if none have
    /// to wait. This is not a problem, so the channel stays healthy.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true))]
    pub waiting: Option<String>,
    /// When the wait that `waiting` describes ends. Null if there is no wait, or if it never ends.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required = true, format = DateTime))]
    pub waiting_until: Option<String>,
    /// The exits that are loaded for the channel. If the channel is not connected, these are the
    /// exits that its next connection will use.
    pub exits: Vec<ExitStatus>,
}

/// A message that holds up a channel. `channel skip` on this agent makes it a dead letter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Blocker))]
pub struct BlockerStatus {
    /// The queues of this agent that the message is waiting for. It is empty if an exit holds the
    /// message.
    pub queues: Vec<String>,
}

/// The progress of a large message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Transfer))]
pub struct TransferStatus {
    /// How many bytes of the body have been sent or received, including on earlier connections.
    pub bytes: u64,
    /// The size of the body in bytes, after the sending end's message exits.
    pub size: u64,
}

/// The status of an AMQP or HTTP listener.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Listener))]
pub struct ListenerStatus {
    pub protocol: String,
    pub address: String,
    pub tls: bool,
    pub connections: u64,
    /// How many messages the listener has sent and received since the agent started.
    pub messages: u64,
    pub bytes: u64,
    /// Why the listener is refusing connections. Null if the listener is healthy.
    pub reason: Option<String>,
}

/// The status of an exit that is loaded for a channel.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Exit))]
pub struct ExitStatus {
    pub name: String,
    pub kind: String,
    pub version: Option<String>,
    /// The file that the exit was loaded from. Null for a built-in exit.
    pub path: Option<String>,
    /// The SHA-256 hash of the exit's file at the time it was loaded, even if the file has changed
    /// since. Null for a built-in exit.
    pub sha256: Option<String>,
    /// Whether the exit runs in a helper process, separate from the agent.
    pub isolated: bool,
    /// Whether the exit runs in a sandbox.
    #[serde(default)]
    pub confined: bool,
    /// For people: what the sandbox allows, or why the exit is unconfined. Null for a built-in
    /// exit.
    pub confinement: Option<String>,
    /// The ids of the keys that a built-in exit has. The key that is in use comes first.
    pub keys: Vec<String>,
    #[serde(flatten)]
    pub counters: ExitCounters,
}

/// Counters for an exit, since the exit was loaded.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExitCounters {
    /// How many times the exit has been called.
    pub calls: u64,
    /// The total time that the channel has waited for the exit, in seconds.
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
        write!(f, "{path}{}, SHA-256 {hash:.12}{isolation}", version.unwrap_or_default())?;
        self.confinement.as_ref().map_or(Ok(()), |confinement| write!(f, ", {confinement}"))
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum ChannelState {
    #[default]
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
