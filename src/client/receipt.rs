//! The answer to something that is already on its way.

use super::error::{Error, Result};
use super::link::Pending;
use crate::wire::command::{Reply, Stored};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Await it to learn the outcome. Dropping it does not undo or stop anything.
#[must_use = "only the receipt tells whether it has succeeded"]
pub struct Receipt<T> {
    pending: Pending,
    value: T,
}

impl<T> Receipt<T> {
    pub(crate) fn new(pending: Pending, value: T) -> Self {
        Self { pending, value }
    }
}

impl<T: Clone + Unpin> Future for Receipt<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Poll::Ready(match ready!(Pin::new(&mut self.pending).poll(context))?.0 {
            Reply::Stored(Stored { refusal: Some(refusal), .. }) => Err(Error::refused(refusal)),
            Reply::Stored(_) | Reply::Done(_) => Ok(self.value.clone()),
            _ => Err(Error::garbled()),
        })
    }
}
