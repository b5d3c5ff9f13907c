//! Getting one message after another.

use super::Delivery;
use super::error::Result;
use super::inbox::Inbox;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use xmitq_core::wire::command;

/// Reads a queue or a subscription until it is dropped.
///
/// It remembers how far it has looked, and keeps each group that it has begun. It is also a
/// [`Stream`](futures_core::Stream), which ends after an error. Its methods are safe to cancel.
pub struct Consumer {
    fetched: VecDeque<command::Delivery>,
    inbox: Inbox,
    prefetch: usize,
    /// A message has gone back, and must come again before those that are fetched.
    returned: Arc<AtomicBool>,
    has_failed: bool,
}

impl Consumer {
    pub(super) fn new(inbox: Inbox) -> Self {
        Self {
            fetched: VecDeque::new(),
            inbox,
            prefetch: 1,
            returned: Arc::default(),
            has_failed: false,
        }
    }

    /// Takes up to this many, from 1 to 4,000, in each round trip. That is faster than the default of
    /// one, but other consumers cannot have them meanwhile.
    pub fn prefetch(mut self, messages: usize) -> Self {
        self.prefetch = messages.clamp(1, command::MAX_BATCH);
        self
    }

    /// The next message. None if there is none within `wait`, which may be zero.
    pub async fn get(&mut self, wait: Duration) -> Result<Option<Delivery>> {
        if self.inbox.asked > 0 {
            // The get of a call that was cancelled may still wait, and may have been answered.
            self.inbox.ask(0, Duration::ZERO)?;
            poll_fn(|context| self.poll_answers(context)).await?;
        }
        if let Some(delivery) = self.take() {
            return Ok(Some(delivery));
        }
        self.inbox.ask(self.prefetch, wait)?;
        poll_fn(|context| self.poll_answers(context)).await.map(|()| self.hand_out())
    }

    /// The next message, however long that takes.
    pub async fn receive(&mut self) -> Result<Delivery> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    /// Every get must have been answered, or its messages could not be given back.
    fn take(&mut self) -> Option<Delivery> {
        if self.returned.swap(false, Ordering::Acquire) {
            self.inbox.link.give_back(self.fetched.drain(..));
        }
        self.hand_out()
    }

    fn hand_out(&mut self) -> Option<Delivery> {
        let next = self.fetched.pop_front()?;
        Some(Delivery::new(&next, self.inbox.link.clone(), self.returned.clone()))
    }

    fn poll_answers(&mut self, context: &mut Context) -> Poll<Result<()>> {
        while self.inbox.asked > 0 {
            self.fetched.extend(ready!(self.inbox.poll_batch(context))?);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<Delivery>> {
        loop {
            ready!(self.poll_answers(context))?;
            if let Some(delivery) = self.take() {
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

impl Drop for Consumer {
    fn drop(&mut self) {
        self.inbox.link.give_back(self.fetched.drain(..));
    }
}
