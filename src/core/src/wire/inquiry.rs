//! What a program asks before it acts, for an interface that tells of a fault sooner than a commit does.

use super::command::Subscribe;
use super::status::QueueStatus;
use crate::message::{Address, Name};
use serde::{Deserialize, Serialize};

/// Each is refused as the deed that it asks about would be. It changes and reserves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inquiry {
    Agent,
    Queue {
        address: Address,
        puts: bool,
        browses: bool,
    },
    /// Whether a queue takes so many more messages, the last with a body of this size.
    Room {
        to: Address,
        messages: u64,
        body: usize,
    },
    /// Whether the user may choose a message's context.
    Context,
    /// `text` goes after the topic that `object` stands for.
    Topic {
        object: Option<Name>,
        text: String,
        publishes: bool,
    },
    Subscription(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Facts {
    Yes,
    Agent(AgentFacts),
    Queue(QueueFacts),
    Topic(String),
    Subscription(Subscribe),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentFacts {
    pub name: Name,
    pub dead_letter_queue: Option<Name>,
    pub default_transmission_queue: Option<Name>,
    /// What the caller's puts get in their context.
    pub user: String,
    pub accounting_token: Option<Vec<u8>>,
    pub application_type: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueFacts {
    pub shape: Shape,
    /// The cluster chooses a host for each message.
    pub is_spread: bool,
    /// Where a put leads, if that is one place.
    pub resolved: Address,
    pub status: QueueStatus,
    pub max_message_size: usize,
    pub max_deliveries: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Local,
    Temporary,
    Transmission,
    /// Opening it makes a temporary queue.
    Model,
    /// With its first target.
    Alias(Name),
    /// With its transmission queue.
    Remote(Name),
}
