//! The questions that agents put to each other for `ping`, `route` and `trace`. They move no
//! message.

use super::trace::{PartnerQuery, Stretch};
use crate::message::{Address, Name, Refusal};
use serde::{Deserialize, Serialize};

/// Asks what would become of a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// The address of the message. `None` asks only for a response.
    pub to: Option<Address>,
    /// The user whose message it would be.
    pub user: Option<String>,
    /// Each agent that has forwarded the probe, with the address to which it forwarded it.
    pub trail: Vec<(Name, Address)>,
    /// If the message would be part of a file, the agent that sends the file. The last agent then
    /// also checks that it receives files on the queue, and that its receipts would get back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_from: Option<Name>,
    /// Asks what has become of earlier messages instead. Version 0.1.0 ignores
    /// this, and replies with no steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<PartnerQuery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ProbeReply {
    Route(Vec<RouteStep>),
    /// There is one stretch for each crossing of the query.
    History {
        stretches: Vec<Stretch>,
    },
}

/// What one agent would do with a message. `route --json` prints these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteStep {
    /// How many channels the message has crossed before this step.
    pub hop: usize,
    pub manager: Name,
    /// The address as that agent resolves it, if it can.
    pub destination: Address,
    /// The queue on which the message would be put.
    pub queue: Option<Name>,
    /// The channel that would take it on from there.
    pub channel: Option<Name>,
    /// If the cluster chooses among several ways, the fraction of the messages that would go this
    /// way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    /// Why the message would get no further.
    pub stop: Option<Refusal>,
}
