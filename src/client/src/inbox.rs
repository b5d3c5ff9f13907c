//! One reader at the agent, and the batches of messages that it sends.

use crate::batch_sizer::BatchSizer;
use crate::error::{Error, Result};
use crate::link::{Batches, Link};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use xmitq_core::wire::command::{Command, Delivery, ReadFrom};

/// The client's end of a reader. Dropping it closes the reader, and releases the messages that have
/// arrived and have not been taken.
#[derive(Debug)]
pub struct Inbox {
    /// The connection that the reader belongs to.
    pub link: Link,
    reader: u32,
    batches: Batches,
    sizer: BatchSizer,
    /// The number of gets whose batches have not been taken yet.
    pending_gets: usize,
}

impl Inbox {
    /// Opens a reader on a queue or a subscription.
    pub async fn open(link: &Link, from: ReadFrom) -> Result<Self> {
        let (reader, batches) = link.add_reader();
        // The inbox is built before the request, so that its `Drop` closes the reader even if this
        // call is cancelled.
        let inbox = Self {
            link: link.clone(),
            reader,
            batches,
            sizer: link.batch_sizer(),
            pending_gets: 0,
        };
        link.ask([Command::Open(reader, from.into())]).await?;
        Ok(inbox)
    }

    /// Keeps other connections from reading the queue.
    pub async fn claim(&self) -> Result<()> {
        self.link.ask([Command::Claim(self.reader)]).await?;
        Ok(())
    }

    /// Requests a batch of up to `max` messages. An earlier get that is still waiting first
    /// receives an empty batch.
    pub fn ask(&mut self, max: usize, wait: Duration) -> Result<()> {
        let max_bytes = self.sizer.begin();
        self.link.send_get(&Command::Get { reader: self.reader, max, max_bytes, wait })?;
        self.pending_gets += 1;
        Ok(())
    }

    /// Polls for the batch of the oldest pending get.
    pub fn poll_batch(&mut self, context: &mut Context) -> Poll<Result<Vec<Delivery>>> {
        let batch = ready!(self.batches.poll_recv(context));
        self.pending_gets = self.pending_gets.saturating_sub(1);
        if let Some(Ok(messages)) = &batch {
            self.sizer.finish(messages);
        }
        Poll::Ready(batch.unwrap_or_else(|| {
            Err(Error::Disconnected("the connection to the agent has ended".into()))
        }))
    }

    pub(crate) fn has_pending_gets(&self) -> bool {
        self.pending_gets > 0
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.link.remove_reader(self.reader);
        drop(self.link.ask([Command::Close(self.reader)]));
        let mut unseen = Vec::new();
        while let Ok(batch) = self.batches.try_recv() {
            unseen.extend(batch.unwrap_or_default());
        }
        self.link.release_unseen(unseen);
    }
}
