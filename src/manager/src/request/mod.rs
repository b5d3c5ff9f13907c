//! The one interface through which clients, operators and channels use the queue manager.
//!
//! Each role has its own type of request. Clients and operators put a [`Reply`] in each request.
//! The ends of a channel are state machines, so they get plain [`ChannelEvent`]s instead.

mod client;
mod operator;
mod receiver;
mod reply;
mod sender;

pub use client::{ClientRequest, Seen, ServiceWork};
pub use operator::{Fix, OperatorRequest, Presence, RepairOrder, Route, Summary, TracedArrival};
pub use receiver::{Arrival, Disposal, ReceiverEvent, ReceiverRequest, Settled};
pub(crate) use reply::ReadyReply;
pub use reply::Reply;
pub use sender::{Rejected, SenderEvent, SenderRequest};

use xmitq_core::message::Refusal;

/// A session begins with its first request and ends with [`Request::Close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

#[derive(Debug)]
pub enum Request {
    Client(ClientRequest),
    Operator(OperatorRequest),
    Sender(SenderRequest),
    Receiver(ReceiverRequest),
    /// Ends the session and releases what it holds. Requests that still wait may get no reply.
    Close,
}

impl Request {
    /// Whether a later request of the same session may get its reply first. A caller that needs
    /// its replies in order sends nothing more until this request has its reply.
    pub fn may_be_overtaken(&self) -> bool {
        match self {
            Self::Client(request) => request.may_be_overtaken(),
            Self::Operator(_) => true,
            Self::Sender(_) | Self::Receiver(_) | Self::Close => false,
        }
    }
}

impl From<ClientRequest> for Request {
    fn from(request: ClientRequest) -> Self {
        Self::Client(request)
    }
}

impl From<OperatorRequest> for Request {
    fn from(request: OperatorRequest) -> Self {
        Self::Operator(request)
    }
}

impl From<SenderRequest> for Request {
    fn from(request: SenderRequest) -> Self {
        Self::Sender(request)
    }
}

impl From<ReceiverRequest> for Request {
    fn from(request: ReceiverRequest) -> Self {
        Self::Receiver(request)
    }
}

/// What the queue manager tells one end of a channel. A session only gets the events of the role
/// whose requests it has made.
#[derive(Debug)]
pub enum ChannelEvent {
    Sender(SenderEvent),
    Receiver(ReceiverEvent),
}

impl From<SenderEvent> for ChannelEvent {
    fn from(event: SenderEvent) -> Self {
        Self::Sender(event)
    }
}

impl From<ReceiverEvent> for ChannelEvent {
    fn from(event: ReceiverEvent) -> Self {
        Self::Receiver(event)
    }
}

/// What has become of a message that a channel could not deliver, and why.
#[derive(Clone, Debug, PartialEq)]
pub enum Undelivered {
    DeadLetter(Refusal),
    Dropped(Refusal),
}
