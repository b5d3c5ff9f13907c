//! The clients that are connected, as `xmitq connections` shows them. Scripts depend on the field
//! names.

use crate::message::Name;
use crate::message::text::as_timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionStatus {
    /// No other connection has had this number since the agent started.
    pub id: u64,
    pub user: String,
    /// The client's name for itself.
    pub application: String,
    /// How the client is connected, in the words of a message's `put_application_type`.
    pub protocol: String,
    /// The client's IP address. A client on the local socket has none.
    pub from: Option<String>,
    #[serde(with = "as_timestamp")]
    pub since: u64,
    pub queues: Vec<QueueUse>,
}

/// What one connection has open and holds on one queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueUse {
    pub queue: Name,
    /// The name of the subscription that the queue belongs to.
    pub subscription: Option<String>,
    pub consumers: u64,
    /// How many messages the connection has got, and not yet acknowledged.
    pub leased: u64,
    /// The connection has created this queue, which ends with it.
    pub temporary: bool,
}
