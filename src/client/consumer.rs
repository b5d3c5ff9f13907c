//! Getting one message after another.

use super::Delivery;
use super::error::Result;
use super::inbox::Inbox;
use crate::wire::command;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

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
        if let Some(delivery) = self.take() {
            return Ok(Some(delivery));
        }
        self.inbox.ask(self.prefetch, wait)?;
        poll_fn(|context| self.poll_asked(context)).await
    }

    /// The next message, however long that takes.
    pub async fn receive(&mut self) -> Result<Delivery> {
        poll_fn(|context| self.poll_receive(context)).await
    }

    fn take(&mut self) -> Option<Delivery> {
        if self.returned.swap(false, Ordering::Relaxed) {
            self.inbox.link.give_back(self.fetched.drain(..));
        }
        self.hand_out()
    }

    fn hand_out(&mut self) -> Option<Delivery> {
        let next = self.fetched.pop_front()?;
        Some(Delivery::new(&next, self.inbox.link.clone(), self.returned.clone()))
    }

    /// None once every get is answered. Earlier ones are from calls that were cancelled.
    fn poll_asked(&mut self, context: &mut Context) -> Poll<Result<Option<Delivery>>> {
        while self.fetched.is_empty() && self.inbox.asked > 0 {
            self.fetched = ready!(self.inbox.poll_batch(context))?.into();
        }
        Poll::Ready(Ok(self.hand_out()))
    }

    fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<Delivery>> {
        let mut next = self.take();
        loop {
            if let Some(delivery) = next {
                return Poll::Ready(Ok(delivery));
            }
            if self.inbox.asked == 0 {
                self.inbox.ask(self.prefetch, Duration::MAX)?;
            }
            next = ready!(self.poll_asked(context))?;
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
