//! The replies that simulated clients get, as plain values that can be delayed and traced.

use std::sync::mpsc::Sender;
use xmitq_core::config::Contact;
use xmitq_core::message::Refusal;
use xmitq_core::wire::command::{Delivery, Stored};
use xmitq_manager::{ChannelEvent, Checked, Reply, SessionId, Summary};

/// What a host's queue manager has released for one session.
#[derive(Debug)]
pub enum Output {
    Client(Answer),
    Channel(ChannelEvent),
}

#[derive(Debug)]
pub enum Answer {
    Stored(Stored),
    Messages(Vec<Delivery>),
    Summary(Summary),
    Contacts(Vec<Contact>),
    /// The request has succeeded, and no client needs to know more.
    Done,
    Refused(#[expect(dead_code, reason = "only the trace shows it")] Refusal),
}

/// Makes a reply that leaves its result in a host's outbox.
pub fn reply_to<T: Into<Answer> + Send + 'static>(
    outbox: Sender<(SessionId, Output)>,
    session: SessionId,
) -> Reply<T> {
    Reply::new(move |result: Checked<T>| {
        let answer = result.map_or_else(Answer::Refused, T::into);
        outbox.send((session, Output::Client(answer))).unwrap();
    })
}

impl From<Stored> for Answer {
    fn from(stored: Stored) -> Self {
        Self::Stored(stored)
    }
}

impl From<Vec<Delivery>> for Answer {
    fn from(messages: Vec<Delivery>) -> Self {
        Self::Messages(messages)
    }
}

impl From<Summary> for Answer {
    fn from(summary: Summary) -> Self {
        Self::Summary(summary)
    }
}

impl From<Vec<Contact>> for Answer {
    fn from(contacts: Vec<Contact>) -> Self {
        Self::Contacts(contacts)
    }
}

impl From<()> for Answer {
    fn from((): ()) -> Self {
        Self::Done
    }
}

impl From<u64> for Answer {
    fn from(_: u64) -> Self {
        Self::Done
    }
}

impl From<Vec<Checked>> for Answer {
    fn from(_: Vec<Checked>) -> Self {
        Self::Done
    }
}
