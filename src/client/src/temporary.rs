//! Temporary queues, which receive replies.

use crate::destination::Destination;
use crate::error::{Error, Result};
use crate::link::Link;
use crate::source::Source;
use xmitq_core::message::Name;
use xmitq_core::wire::command::{Command, Reply};

/// A queue that only its connection can read. It is deleted, with whatever it holds, when this is
/// dropped or the connection ends. A reference converts to a [`Destination`] and to a [`Source`].
#[derive(Debug)]
pub struct TemporaryQueue {
    link: Link,
    name: Name,
}

impl TemporaryQueue {
    pub(crate) async fn create(link: &Link) -> Result<Self> {
        let pending = link.ask([Command::MakeTemporary]);
        let link = link.clone();
        // A separate task takes the reply, so that the queue is deleted even if this call is
        // cancelled.
        let task = tokio::spawn(async move {
            match pending.await? {
                (Reply::TemporaryCreated(name), _) => Ok(Self { link, name }),
                _ => Err(Error::unexpected_reply()),
            }
        });
        task.await.map_err(|error| Error::Disconnected(error.to_string()))?
    }

    /// Returns the queue's name, which is `SYSTEM.TEMP.` and 32 random hex digits.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }
}

impl From<&TemporaryQueue> for Destination {
    fn from(queue: &TemporaryQueue) -> Self {
        queue.name().into()
    }
}

impl From<&TemporaryQueue> for Source {
    fn from(queue: &TemporaryQueue) -> Self {
        queue.name().into()
    }
}

impl Drop for TemporaryQueue {
    fn drop(&mut self) {
        drop(self.link.ask([Command::DeleteTemporary(self.name.clone())]));
    }
}
