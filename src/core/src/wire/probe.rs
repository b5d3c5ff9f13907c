//! The questions of `ping` and `route`, which agents put to each other. They move no message.

use crate::message::{Address, Name, Refusal};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// What would become of a message for this? None asks only for an answer.
    pub to: Option<Address>,
    /// Whose message it would be.
    pub user: Option<String>,
    /// Each agent that it has left, with the address that it left for.
    pub trail: Vec<(Name, Address)>,
}

/// What one agent would do with a message. `route --json` prints these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteStep {
    /// Channels crossed before.
    pub hop: usize,
    pub manager: Name,
    /// As that agent resolves it, if it can.
    pub destination: Address,
    /// Where the message would be put.
    pub queue: Option<Name>,
    /// What would take it on from there.
    pub channel: Option<Name>,
    /// If the cluster chooses among several, the part of the messages that would go this way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// Why it would get no further.
    pub stop: Option<Refusal>,
}
