//! Puts and acknowledgements that take effect together.

use super::delivery::Lease;
use super::error::{Error, Result};
use super::link::Link;
use super::message::Prepared;
use super::{Delivery, Destination, Message, Receipt};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use xmitq_core::message::Id;
use xmitq_core::wire::command::{Command, Gathered};

/// Puts, publications and acknowledgements, on any queues and topics, that are all made or none is.
///
/// Nothing is sent before [`Transaction::commit`], so dropping it is a rollback. It may have 100,000
/// messages and 100 MiB.
#[must_use = "nothing is done without a commit"]
pub struct Transaction {
    link: Link,
    commands: Vec<Command>,
    size: Gathered,
    leases: Vec<Arc<Lease>>,
}

impl Transaction {
    pub(super) fn new(link: &Link) -> Self {
        Self {
            link: link.clone(),
            commands: Vec::new(),
            size: Gathered::default(),
            leases: Vec::new(),
        }
    }

    /// Adds a put or a publication, and returns the id that it will have unless it is a repeat by
    /// its dedupe key, and so is not stored.
    pub fn put(&mut self, to: impl Into<Destination>, message: &Message) -> Result<Id> {
        let Prepared { id, fresh, options } = message.prepare(to.into())?;
        self.size.add(&fresh).map_err(|refusal| Error::Invalid(refusal.detail))?;
        self.commands.extend([Command::Content(fresh), Command::Stage(options.into())]);
        Ok(id)
    }

    /// Adds the removal of a message that came on the same connection.
    pub fn acknowledge(&mut self, delivery: &Delivery) {
        self.leases.push(delivery.lease.clone());
    }

    /// Returns once all of it is on disk. If it is refused, nothing is done and the messages are still held.
    pub async fn commit(mut self) -> Result<()> {
        if !self.leases.iter().all(|lease| lease.link.is(&self.link)) {
            return Err(Error::Invalid(
                "a message is acknowledged on the connection that it came on".into(),
            ));
        }
        // The message may have come again since, and its lease would have the same number.
        if self.leases.iter().any(|lease| lease.is_settled.load(Ordering::Relaxed)) {
            return Err(Error::Invalid(
                "a message has already been acknowledged or released".into(),
            ));
        }
        self.commands.push(Command::Commit(self.leases.iter().map(|lease| lease.n).collect()));
        let room = self.link.room(self.size.bytes).await;
        Receipt::new(self.link.ask_within(room, self.commands)).await?;
        self.leases.iter().for_each(|lease| lease.is_settled.store(true, Ordering::Relaxed));
        Ok(())
    }
}
