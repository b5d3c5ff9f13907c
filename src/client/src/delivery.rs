//! A message as a program receives it, and the lease under which the program holds it.

use crate::destination::Destination;
use crate::error::Result;
use crate::link::Link;
use crate::message::Message;
use crate::receipt::Receipt;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};
use xmitq_core::message::{self, Body, Context, Retention};
use xmitq_core::wire::command::{self, Command, ContextChoice, ContextPart};

/// A message with what the agents have added to it. It dereferences to the [`Message`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Received {
    /// The message as it was put.
    pub message: Message,
    /// The destination as the sender named it, or `None` if the message went to several queues.
    pub destination: Option<Destination>,
    /// When the message was put.
    pub timestamp: Option<SystemTime>,
    /// When the message's lifetime ends.
    pub expiration: Option<SystemTime>,
    /// When the message's delay ended or will end, if it was put with one.
    pub delivery_time: Option<SystemTime>,
    /// The number of earlier gets that did not finish. A crash of the agent does not count as one.
    pub delivery_count: u32,
    /// Whether there has been an earlier get that did not finish.
    pub redelivered: bool,
    /// Whether this was published before the subscription was created.
    pub retained: bool,
    /// The user and the application that put the message, among other details.
    pub context: Context,
}

impl Received {
    pub(crate) fn from_wire(message::Message { envelope, content }: &message::Message) -> Self {
        let mut headers = content.headers();
        let time = |millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
        let topic = headers.topic.as_ref().map(|topic| Destination::topic(topic.as_str()));
        let queue = headers.addressed_to.as_ref().map(|to| Destination::Queue(to.to_string()));
        Self {
            destination: topic.or(queue),
            timestamp: headers.timestamp().and_then(time),
            expiration: envelope.expiry.and_then(time),
            delivery_time: envelope.delivery_time.and_then(time),
            delivery_count: envelope.deliveries,
            redelivered: envelope.deliveries > 0,
            retained: envelope.retention == Retention::Retained,
            context: std::mem::take(&mut headers.context),
            message: Message::from_parts(Body::from_content(content, &headers), headers),
        }
    }

    /// Creates a reply. It has this message's priority and persistence, and this message's id as
    /// its correlation id.
    pub fn reply(&self, body: impl Into<Body>) -> Message {
        let mut reply = Message::new(body);
        reply.correlation_id = self.id.clone();
        reply.priority = self.priority;
        reply.persistent = self.persistent;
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
/// Acknowledge it, by itself or in a [`Transaction`](crate::Transaction), to remove it. If it is
/// dropped first, or the connection ends, it goes back to its place in the queue.
pub struct Delivery {
    received: Received,
    pub(crate) lease: Arc<Lease>,
}

/// The connection's hold on one message. Dropping it releases the message, unless that has already
/// been acknowledged or released.
pub(crate) struct Lease {
    pub link: Link,
    pub number: u64,
    /// Whether the message has been acknowledged or released.
    pub is_settled: AtomicBool,
    /// Tells the consumer that one of its messages has gone back to the queue.
    has_released: Arc<AtomicBool>,
}

impl Delivery {
    pub(crate) fn new(
        delivery: &command::Delivery,
        link: Link,
        has_released: Arc<AtomicBool>,
    ) -> Self {
        let lease = Lease { link, number: delivery.n, is_settled: false.into(), has_released };
        Self { received: Received::from_wire(&delivery.message), lease: lease.into() }
    }

    /// Removes the message from its queue. The command is sent immediately, and the receipt says
    /// when the removal is on disk.
    pub fn acknowledge(self) -> Receipt<()> {
        self.lease.is_settled.store(true, Ordering::Relaxed);
        Receipt::new(self.lease.link.ask([Command::Commit(vec![self.lease.number])]))
    }

    /// Puts the message back with its delivery count raised, and returns once it is in its place.
    pub async fn release(self) -> Result<()> {
        match self.lease.release() {
            Some(receipt) => receipt.await,
            None => Ok(()),
        }
    }

    pub(crate) fn choice_to_pass_context(&self, part: ContextPart) -> ContextChoice {
        let id = self.id.as_ref().map(ToString::to_string).unwrap_or_default();
        ContextChoice::Pass { part, lease: self.lease.number, id }
    }
}

impl Deref for Delivery {
    type Target = Received;

    fn deref(&self) -> &Received {
        &self.received
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.received.fmt(f)
    }
}

impl Lease {
    fn release(&self) -> Option<Receipt<()>> {
        if self.is_settled.swap(true, Ordering::Relaxed) {
            return None;
        }
        let pending =
            self.link.ask([Command::Release { leases: vec![self.number], were_seen: true }]);
        // The flag makes the consumer send a new get. Setting it last keeps that get behind the
        // release.
        self.has_released.store(true, Ordering::Release);
        Some(Receipt::new(pending))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        drop(self.release());
    }
}
