//! Puts and acknowledgements that take effect together.

use crate::delivery::{Delivery, Lease};
use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::message::{Message, PreparedPut};
use crate::receipt::Receipt;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use xmitq_core::message::Id;
use xmitq_core::wire::command::{Command, PutSize};

/// Puts, publications and acknowledgements on any queues and topics, which all take effect or none
/// does.
///
/// Nothing is sent before [`Transaction::commit`], so dropping a transaction rolls it back. It may
/// have up to 100,000 messages and 100 MiB.
#[must_use = "a transaction has no effect until it is committed"]
pub struct Transaction {
    link: Link,
    commands: Vec<Command>,
    size: PutSize,
    leases: Vec<Arc<Lease>>,
}

impl Transaction {
    pub(crate) fn new(link: &Link) -> Self {
        Self {
            link: link.clone(),
            commands: Vec::new(),
            size: PutSize::default(),
            leases: Vec::new(),
        }
    }

    /// Adds a put or a publication, and returns the message's id. If the dedupe key shows that the
    /// message is a repeat, it is not stored again, so the returned id may belong to no stored
    /// message.
    pub fn put(&mut self, to: impl Into<Destination>, message: &Message) -> Result<Id> {
        let PreparedPut { id, message, options } = message.prepare(to.into())?;
        self.size.add(&message).map_err(|refusal| Error::Invalid(refusal.detail))?;
        self.commands.extend([Command::Content(message), Command::Stage(options.into())]);
        Ok(id)
    }

    /// Adds the removal of a message that came on the same connection.
    pub fn acknowledge(&mut self, delivery: &Delivery) {
        self.leases.push(delivery.lease.clone());
    }

    /// Sends the transaction, and returns once all of it is on disk. If it is refused, nothing is
    /// done and the messages are still held.
    pub async fn commit(mut self) -> Result<()> {
        if !self.leases.iter().all(|lease| lease.link.is_same_connection(&self.link)) {
            return Err(Error::Invalid(
                "the transaction acknowledges a message that was received on another connection; \
                 acknowledge each message on the connection that received it"
                    .into(),
            ));
        }
        // A released message may have been delivered again, under the same lease number.
        if self.leases.iter().any(|lease| lease.is_settled.load(Ordering::Relaxed)) {
            return Err(Error::Invalid(
                "cannot commit: the transaction acknowledges a message that has already been \
                 acknowledged or released"
                    .into(),
            ));
        }
        self.commands.push(Command::Commit(self.leases.iter().map(|lease| lease.number).collect()));
        let permit = self.link.reserve(self.size.bytes).await;
        Receipt::new(self.link.ask_with_permit(permit, self.commands)).await?;
        for lease in &self.leases {
            lease.is_settled.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("puts", &self.size.messages)
            .field("acknowledgements", &self.leases.len())
            .finish_non_exhaustive()
    }
}
