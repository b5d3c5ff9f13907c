//! One reader at the agent, and the batches that it sends.

use super::error::{Error, Result};
use super::link::{Batches, Link};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use xmitq_core::wire::command::{Command, Delivery, ReadFrom};

/// Dropping it closes the reader, and gives back what has come and not been taken.
pub struct Inbox {
    pub link: Link,
    number: u32,
    batches: Batches,
    /// Gets whose answers have not been taken.
    pub asked: usize,
}

impl Inbox {
    pub async fn open(link: &Link, from: ReadFrom) -> Result<Self> {
        let (number, batches) = link.add_reader();
        let inbox = Self { link: link.clone(), number, batches, asked: 0 };
        link.ask([Command::Open(number, from.into())]).await.map(|_| inbox)
    }

    /// Keeps other connections from reading its queue.
    pub async fn claim(&self) -> Result<()> {
        self.link.ask([Command::Claim(self.number)]).await.map(drop)
    }

    /// An earlier get that still waits is answered first, with nothing.
    pub fn ask(&mut self, max: usize, wait: Duration) -> Result<()> {
        self.link.tell(&Command::Get { reader: self.number, max, wait }).map(|()| self.asked += 1)
    }

    pub fn poll_batch(&mut self, context: &mut Context) -> Poll<Result<Vec<Delivery>>> {
        let batch = ready!(self.batches.poll_recv(context));
        self.asked = self.asked.saturating_sub(1);
        Poll::Ready(
            batch.unwrap_or_else(|| Err(Error::Disconnected("the connection has ended".into()))),
        )
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.link.remove_reader(self.number);
        drop(self.link.ask([Command::Close(self.number)]));
        self.link
            .give_back(std::iter::from_fn(|| self.batches.try_recv().ok()).flatten().flatten());
    }
}
