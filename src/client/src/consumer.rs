//! Getting one message after another.

use crate::delivery::Delivery;
use crate::error::Result;
use crate::inbox::Inbox;
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use xmitq_core::wire::command;

/// Reads a queue or a subscription until it is dropped.
///
/// A consumer remembers how far it has searched its queue, and keeps each group that it has begun.
/// It is also a [`Stream`](futures_core::Stream), which ends after an error. Its methods are safe
/// to cancel.
pub struct Consumer {
    fetched: VecDeque<command::Delivery>,
    inbox: Inbox,
    prefetch: usize,
    /// This is set when a delivery is released. That message must be delivered again before the
    /// fetched messages.
    has_released: Arc<AtomicBool>,
    has_failed: bool,
}

impl Consumer {
    pub(crate) fn new(inbox: Inbox) -> Self {
        Self {
            fetched: VecDeque::new(),
            inbox,
            prefetch: 1,
            has_released: Arc::default(),
            has_failed: false,
        }
    }

    /// Fetches up to this many messages, from 1 to 4,000, in each round trip. That is faster than
    /// the default of one, but other consumers cannot have those messages meanwhile.
    pub fn prefetch(mut self, messages: usize) -> Self {
        self.prefetch = messages.clamp(1, command::MAX_BATCH);
        self
    }

    /// Returns the next message, or `None` if none arrives within `wait`, which may be zero.
    pub async fn get(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        if self.inbox.has_pending_gets() {
            // A cancelled call has left a get pending. A get for zero messages makes the agent end
            // that earlier get. Any messages that have already arrived are kept.
            self.inbox.ask(0, Duration::ZERO)?;
            poll_fn(|context| self.poll_pending_gets(context)).await?;
        }
        if let Some(delivery) = self.take_next_in_order() {
            return Ok(Some(delivery));
        }
        self.inbox.ask(self.prefetch, wait)?;
        poll_fn(|context| self.poll_pending_gets(context)).await?;
        Ok(self.pop_fetched())
    }

    /// Returns the next message, however long that takes.
    pub async fn receive(&mut self) -> Result<Delivery> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    /// Returns the next fetched message. If a delivery has been released, that message must come
    /// first, so this releases all the fetched messages too and returns `None`. No get may be
    /// pending, because its messages could not be released with the others.
    fn take_next_in_order(&mut self) -> Option<Delivery> {
        if self.has_released.swap(false, Ordering::Acquire) {
            self.inbox.link.release_unseen(self.fetched.drain(..));
        }
        self.pop_fetched()
    }

    fn pop_fetched(&mut self) -> Option<Delivery> {
        let next = self.fetched.pop_front()?;
        Some(Delivery::new(&next, self.inbox.link.clone(), self.has_released.clone()))
    }

    fn poll_pending_gets(&mut self, context: &mut Context) -> Poll<Result<()>> {
        while self.inbox.has_pending_gets() {
            self.fetched.extend(ready!(self.inbox.poll_batch(context))?);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<Delivery>> {
        loop {
            ready!(self.poll_pending_gets(context))?;
            if let Some(delivery) = self.take_next_in_order() {
                return Poll::Ready(Ok(delivery));
            }
            self.inbox.ask(self.prefetch, Duration::MAX)?;
        }
    }
}

impl futures_core::Stream for Consumer {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        if self.has_failed {
            return Poll::Ready(None);
        }
        let next = ready!(self.poll_receive(context));
        self.has_failed = next.is_err();
        Poll::Ready(Some(next))
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("prefetch", &self.prefetch)
            .field("fetched", &self.fetched.len())
            .finish_non_exhaustive()
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.inbox.link.release_unseen(self.fetched.drain(..));
    }
}
