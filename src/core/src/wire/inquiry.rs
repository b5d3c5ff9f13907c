//! The questions that a program asks before it acts. They serve interfaces that must report a fault
//! sooner than a commit would.

use super::command::Subscribe;
use super::status::QueueStatus;
use crate::message::{Address, Name};
use serde::{Deserialize, Serialize};

/// A question, which is refused if the action that it asks about would be. It changes and reserves
/// nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inquiry {
    Agent,
    Queue {
        address: Address,
        puts: bool,
        browses: bool,
    },
    /// Asks whether a queue can accept this many more messages, the last with a body of this size.
    Room {
        to: Address,
        messages: u64,
        body: usize,
    },
    /// Asks whether the user may choose a message's context.
    Context,
    /// Resolves a topic, which is `text` appended to the topic that `object` refers to.
    Topic {
        object: Option<Name>,
        text: String,
        publishes: bool,
    },
    Subscription(String),
}

/// The response to an [`Inquiry`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum InquiryResponse {
    Yes,
    Agent(AgentInfo),
    Queue(QueueInfo),
    Topic(String),
    Subscription(Subscribe),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentInfo {
    pub name: Name,
    pub dead_letter_queue: Option<Name>,
    pub default_transmission_queue: Option<Name>,
    /// This field and the next two are what the client's puts get in their context.
    pub user: String,
    pub accounting_token: Option<Vec<u8>>,
    pub application_type: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueInfo {
    #[serde(rename = "shape")]
    pub queue_type: QueueType,
    /// The cluster chooses a host for each message.
    pub is_spread: bool,
    /// Where a put leads, if it leads to one place.
    pub resolved: Address,
    pub status: QueueStatus,
    pub max_message_size: usize,
    pub max_deliveries: Option<u64>,
}

/// The type of a queue, as IBM's interface sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueType {
    Local,
    Temporary,
    Transmission,
    /// Opening the queue creates a temporary queue.
    Model,
    /// An alias, with its first target.
    Alias(Name),
    /// A remote queue, with its transmission queue.
    Remote(Name),
}
