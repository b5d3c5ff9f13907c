//! The responses that simulated clients get, as plain values that can be delayed and traced.

use std::sync::mpsc::Sender;
use xmitq_core::config::Contact;
use xmitq_core::message::Refusal;
use xmitq_core::wire::command::{Delivery, Stored};
use xmitq_manager::{ChannelEvent, Checked, Reply, SessionId, Summary};

/// A reply or an event that a host's queue manager has produced for one session.
#[derive(Debug)]
pub enum Output {
    Client(Response),
    Channel(ChannelEvent),
}

#[derive(Debug)]
pub enum Response {
    Stored(Stored),
    Messages(Vec<Delivery>),
    Summary(Summary),
    Contacts(Vec<Contact>),
    /// The request has succeeded, and no client needs to know more.
    Done,
    Refused(#[expect(dead_code, reason = "only the trace shows it")] Refusal),
}

/// Makes a reply that puts its result in a host's outbox.
pub fn reply_to<T: Into<Response> + Send + 'static>(
    outbox: Sender<(SessionId, Output)>,
    session: SessionId,
) -> Reply<T> {
    Reply::new(move |result: Checked<T>| {
        let response = result.map_or_else(Response::Refused, T::into);
        outbox.send((session, Output::Client(response))).unwrap();
    })
}

impl From<Stored> for Response {
    fn from(stored: Stored) -> Self {
        Self::Stored(stored)
    }
}

impl From<Vec<Delivery>> for Response {
    fn from(messages: Vec<Delivery>) -> Self {
        Self::Messages(messages)
    }
}

impl From<Summary> for Response {
    fn from(summary: Summary) -> Self {
        Self::Summary(summary)
    }
}

impl From<Vec<Contact>> for Response {
    fn from(contacts: Vec<Contact>) -> Self {
        Self::Contacts(contacts)
    }
}

impl From<()> for Response {
    fn from((): ()) -> Self {
        Self::Done
    }
}

impl From<u64> for Response {
    fn from(_: u64) -> Self {
        Self::Done
    }
}

impl From<Vec<Checked>> for Response {
    fn from(_: Vec<Checked>) -> Self {
        Self::Done
    }
}
