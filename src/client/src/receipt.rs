//! The outcome of a put or an acknowledgement that has already been sent.

use crate::error::{Error, Result};
use crate::link::Pending;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use xmitq_core::message::Id;
use xmitq_core::wire::command::{Reply, Stored};

/// A future that yields the outcome of a command that is already on its way. Dropping it does not
/// undo or stop the command.
#[must_use = "await the receipt to find out whether the operation succeeded"]
pub struct Receipt<T> {
    pending: Pending,
    /// The result on success, unless a dedupe key shows that the put was a repeat.
    value: T,
    /// Makes the result of a repeated put from the id under which its message was first stored.
    value_of_repeat: fn(Id) -> T,
}

impl Receipt<Id> {
    pub(crate) fn for_put(pending: Pending, id: Id) -> Self {
        Self { pending, value: id, value_of_repeat: |first_id| first_id }
    }
}

impl Receipt<()> {
    #[doc(hidden)]
    pub fn new(pending: Pending) -> Self {
        Self { pending, value: (), value_of_repeat: |_| () }
    }
}

impl<T: Clone + Unpin> Future for Receipt<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        let (reply, _) = ready!(Pin::new(&mut self.pending).poll(context))?;
        Poll::Ready(match reply {
            Reply::Stored(Stored { refusal: Some(refusal), .. }) => Err(Error::refused(refusal)),
            Reply::Stored(ref stored) if let Some(id) = stored.first_id() => {
                Ok((self.value_of_repeat)(id.clone()))
            }
            Reply::Stored(_) | Reply::Done(_) => Ok(self.value.clone()),
            _ => Err(Error::unexpected_reply()),
        })
    }
}

impl<T> fmt::Debug for Receipt<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Receipt").finish_non_exhaustive()
    }
}
