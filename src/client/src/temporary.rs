//! Queues for replies.

use super::error::{Error, Result};
use super::link::Link;
use super::{Destination, Source};
use xmitq_core::message::Name;
use xmitq_core::wire::command::{Command, Reply};

/// A queue that only its connection can read. It is deleted, with whatever it holds, when this is
/// dropped or the connection ends. A reference converts to a [`Destination`] and to a [`Source`].
pub struct TemporaryQueue {
    link: Link,
    name: Name,
}

impl TemporaryQueue {
    #[doc(hidden)]
    pub async fn make(link: &Link) -> Result<Self> {
        let (made, link) = (link.ask([Command::MakeTemporary]), link.clone());
        // In a task of its own, so that the queue is deleted even if this call is cancelled.
        let task = tokio::spawn(async move {
            match made.await?.0 {
                Reply::Made(name) => Ok(Self { link, name }),
                _ => Err(Error::garbled()),
            }
        });
        task.await.map_err(|ended| Error::Disconnected(ended.to_string()))?
    }

    /// `SYSTEM.TEMP.` and 32 random hex digits.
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
