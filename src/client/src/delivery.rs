//! A message as a program receives it, and what it may do with one that it holds.

use super::error::Result;
use super::link::Link;
use super::{Destination, Message, Receipt};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};
use xmitq_core::message::{self, Body, Context, Retention};
use xmitq_core::wire::command::{self, Command, ContextChoice, ContextPart};

/// A message, with what the agents have added. It dereferences to the [`Message`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Received {
    /// As it was put.
    pub message: Message,
    /// As the putter named it. None if it went to several queues at once.
    pub destination: Option<Destination>,
    /// When it was put.
    pub timestamp: Option<SystemTime>,
    /// When its lifetime ends.
    pub expiration: Option<SystemTime>,
    /// Earlier gets that did not finish. A crash of the agent does not count as one.
    pub delivery_count: u32,
    /// Whether there has been such a get.
    pub redelivered: bool,
    /// It was published before the subscription was made.
    pub retained: bool,
    /// Its user and application, among others.
    pub context: Context,
}

impl Received {
    pub(super) fn of(message::Message { envelope, content }: &message::Message) -> Self {
        let mut headers = content.headers();
        let time = |ms| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(ms));
        let topic = headers.topic.as_ref().map(|topic| Destination::topic(topic.as_str()));
        Self {
            destination: topic
                .or(headers.addressed_to.as_ref().map(|to| Destination::Queue(to.to_string()))),
            timestamp: headers.timestamp().and_then(time),
            expiration: envelope.expiry.and_then(time),
            delivery_count: envelope.deliveries,
            redelivered: envelope.deliveries > 0,
            retained: envelope.retention == Retention::Retained,
            context: std::mem::take(&mut headers.context),
            message: Message::of(Body::of(content, &headers), headers),
        }
    }

    /// A message with this one's priority and persistence, and its id as the correlation id.
    pub fn reply(&self, body: impl Into<Body>) -> Message {
        let mut reply = Message::new(body);
        (reply.correlation_id, reply.priority, reply.persistent) =
            (self.id.clone(), self.priority, self.persistent);
        reply
    }
}

impl Deref for Received {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

/// A message that no other consumer sees while it is held. It dereferences to [`Received`].
///
/// Acknowledge it, by itself or in a [`Transaction`](super::Transaction), to remove it. If it is
/// dropped first, or the connection ends, it goes back to its place in the queue.
pub struct Delivery {
    received: Received,
    pub(super) lease: Arc<Lease>,
}

pub(super) struct Lease {
    pub link: Link,
    pub n: u64,
    pub is_settled: AtomicBool,
    /// Tells its consumer that something has gone back.
    returned: Arc<AtomicBool>,
}

impl Delivery {
    pub(super) fn new(delivery: &command::Delivery, link: Link, returned: Arc<AtomicBool>) -> Self {
        let lease = Lease { link, n: delivery.n, is_settled: false.into(), returned };
        Self { received: Received::of(&delivery.message), lease: lease.into() }
    }

    /// Removes it from its queue. That is on its way at once, and the receipt says when it is on disk.
    pub fn acknowledge(self) -> Receipt<()> {
        self.lease.is_settled.store(true, Ordering::Relaxed);
        Receipt::new(self.lease.link.ask([Command::Commit(vec![self.lease.n])]))
    }

    /// Gives it back, with its delivery count raised, and returns once it is in its place.
    pub async fn release(self) -> Result<()> {
        match self.lease.release() {
            Some(receipt) => receipt.await,
            None => Ok(()),
        }
    }

    pub(super) fn pass(&self, part: ContextPart) -> ContextChoice {
        let id = self.id.as_ref().map(ToString::to_string).unwrap_or_default();
        ContextChoice::Pass { part, lease: self.lease.n, id }
    }
}

impl Deref for Delivery {
    type Target = Received;

    fn deref(&self) -> &Received {
        &self.received
    }
}

impl std::fmt::Debug for Delivery {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.received.fmt(f)
    }
}

impl Lease {
    fn release(&self) -> Option<Receipt<()>> {
        (!self.is_settled.swap(true, Ordering::Relaxed)).then(|| {
            let pending =
                self.link.ask([Command::Release { leases: vec![self.n], were_seen: true }]);
            // Only now, so that the get which this causes follows the release.
            self.returned.store(true, Ordering::Release);
            Receipt::new(pending)
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.release());
    }
}
