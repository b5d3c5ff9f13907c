//! What `status --json` prints. Scripts depend on these names.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub disk_free: Option<u64>,
    pub queues: Vec<QueueStatus>,
    pub channels: Vec<ChannelStatus>,
    /// What needs attention and belongs to no channel.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub depth: u64,
    pub oldest_age_s: Option<f64>,
    pub consumers: u64,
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
    /// As the security exit has set it for this connection.
    pub user: Option<String>,
    /// Confirmed or settled since the agent started.
    pub messages: u64,
    pub bytes: u64,
    pub in_doubt: u64,
    pub next_retry_s: Option<f64>,
    /// Why no messages move. None when the channel is well.
    pub reason: Option<String>,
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

impl std::fmt::Display for ChannelState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
