//! The answer to something that is already on its way.

use super::error::{Error, Result};
use super::link::Pending;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use xmitq_core::message::Id;
use xmitq_core::wire::command::{Reply, Stored};

/// Await it to learn the outcome. Dropping it does not undo or stop anything.
#[must_use = "only the receipt tells whether it has succeeded"]
pub struct Receipt<T> {
    pending: Pending,
    value: T,
    /// Turns the id under which a repeated message was first stored into the outcome.
    of_first_id: fn(Id) -> T,
}

impl Receipt<Id> {
    #[doc(hidden)]
    pub fn for_put(pending: Pending, id: Id) -> Self {
        Self { pending, value: id, of_first_id: |first| first }
    }
}

impl Receipt<()> {
    #[doc(hidden)]
    pub fn new(pending: Pending) -> Self {
        Self { pending, value: (), of_first_id: drop }
    }
}

impl<T: Clone + Unpin> Future for Receipt<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Poll::Ready(match ready!(Pin::new(&mut self.pending).poll(context))?.0 {
            Reply::Stored(Stored { refusal: Some(refusal), .. }) => Err(Error::refused(refusal)),
            Reply::Stored(Stored { first_id: Some(id), .. }) => Ok((self.of_first_id)(id)),
            Reply::Stored(_) | Reply::Done(_) => Ok(self.value.clone()),
            _ => Err(Error::garbled()),
        })
    }
}
