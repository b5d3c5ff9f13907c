//! What has happened to a message, as `xmitq trace` shows it, and what agents ask each other to
//! find that out.
//!
//! These travel as JSON, and scripts depend on the field names. The doc comments of the types that
//! derive `ToSchema` are copied to `docs/openapi.json`.

use crate::message::text::as_timestamp;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The most crossings in one [`PartnerQuery`]. With [`MAX_EVENTS`], it keeps the answer within one
/// frame.
pub const MAX_CROSSINGS: usize = 64;
/// The most events in one [`Journey`].
pub const MAX_EVENTS: usize = 64;

/// Which messages to trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TraceQuery {
    /// The id of a message, or of a file's transfer.
    Id(String),
    CorrelationId(String),
}

/// What is known about the messages that a query has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Trace {
    /// One journey for each copy of each message, oldest first. It is empty if nothing is known.
    pub journeys: Vec<Journey>,
    /// What limits this answer, such as how far back the history goes. Each note is for people to
    /// read.
    pub notes: Vec<String>,
}

/// The path of one copy of a message, across all agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Journey {
    /// The message's id. It is null if a search by correlation id has found a message whose id is
    /// too long to be recorded.
    pub id: Option<String>,
    /// For a file, how many of its messages have gone this way. The events are those of the latest.
    pub file_parts: Option<u64>,
    /// Why the events before the first are not known. It is null if the journey starts at the put.
    pub before: Option<Whereabouts>,
    pub events: Vec<TraceEvent>,
    /// Where the copy is now, or why that is not known.
    pub now: Whereabouts,
}

/// One thing that happened to a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TraceEvent {
    /// The agent on which it happened.
    pub manager: String,
    /// When it happened, by that agent's clock.
    #[serde(with = "as_timestamp")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub time: u64,
    pub event: EventKind,
    /// The queue that the message was put on, or taken from.
    pub queue: Option<String>,
    pub channel: Option<String>,
    /// The user who put, got, moved or discarded the message. A partner does not reveal its users.
    pub user: Option<String>,
    /// A word for the cause, such as `queue_full` or `replayed`.
    pub reason: Option<String>,
    /// The agent at the other end of the channel.
    pub partner: Option<String>,
    /// The address that the message was on its way to.
    pub destination: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Put,
    Sent,
    Arrived,
    Got,
    Expired,
    DeadLetter,
    Moved,
    Discarded,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a message is, or why a trace can follow it no further.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Whereabouts {
    pub state: MessageState,
    /// The agent that this is about.
    pub manager: String,
    /// The same, for people to read.
    pub detail: String,
}

/// The first eight states say where a message is, or how it ended. The others say why that is not
/// known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum MessageState {
    Waiting,
    Leased,
    InDoubt,
    DeadLetter,
    Delivered,
    Expired,
    Discarded,
    Gone,
    Unreachable,
    NotPermitted,
    TooOld,
    NoHistory,
    NoRecord,
}

impl MessageState {
    /// Whether the trace has stopped short of the message.
    pub fn is_unknown(self) -> bool {
        use MessageState::*;
        matches!(self, Unreachable | NotPermitted | TooOld | NoHistory | NoRecord)
    }

    pub fn at(self, manager: impl ToString, detail: impl Into<String>) -> Whereabouts {
        Whereabouts { state: self, manager: manager.to_string(), detail: detail.into() }
    }
}

/// Asks a partner about messages that have crossed the channel on which this is sent. The receiving
/// end answers with what came after each crossing, and the sending end with what came before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartnerQuery {
    pub crossings: Vec<Crossing>,
    /// How many agents have passed the question on.
    pub hops: u32,
}

/// One message on one channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crossing {
    pub id: String,
    /// The message's number in the sender's store, which tells copies with the same id apart.
    pub n: u64,
    /// When it crossed, in milliseconds since 1970.
    pub time: u64,
}

/// The part of a journey that lies beyond one crossing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub events: Vec<TraceEvent>,
    /// What lies at the far end. It is `None` only if the stretch begins with the put.
    pub beyond: Option<Whereabouts>,
}

impl From<Whereabouts> for Stretch {
    fn from(beyond: Whereabouts) -> Self {
        Self { events: Vec::new(), beyond: Some(beyond) }
    }
}
