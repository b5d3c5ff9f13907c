//! The queue manager's replies, on their way back to the connection that asked.

use super::parcel::Parcel;
use super::session::{Answer, LinkId};
use super::transaction::Discharging;
use std::sync::Arc;
use xmitq_core::message::Name;
use xmitq_core::wire::command::{Delivery, Subscribe};
use xmitq_manager::{Checked, Reply, Route};

/// The result of one request, which the driver passes to
/// [`Connection::complete`](super::Connection::complete).
pub struct Completion(pub(super) Completed);

impl Completion {
    /// Whether completing it may take long, because a browser's selector runs over a page.
    pub fn may_be_slow(&self) -> bool {
        matches!(&self.0, Completed::Page(_, Ok(page)) if !page.is_empty())
    }
}

/// A result, together with what it is for.
pub enum Completed {
    /// A get has ended, for the reader with this number. Only these come out of order.
    Got(u32, Checked<Vec<Delivery>>),
    /// The result does not matter.
    Ignored,
    /// A step of the attach that is under way has ended.
    Attach(Checked<AttachProgress>),
    Unsubscribed(Checked<u64>),
    Put(Answer, Checked),
    /// Messages have been removed or given back.
    Settled(Checked<u64>),
    Discharged(Box<Discharging>, Checked<u64>),
    Opened(LinkId, Checked),
    Page(LinkId, Checked<Vec<Delivery>>),
    /// The messages have been removed, and may now be sent as settled.
    Removed(LinkId, Vec<Parcel>, Checked<u64>),
}

/// What the queue manager has found or made for a link that is being attached.
pub enum AttachProgress {
    TemporaryQueue(Name),
    Routes(Vec<Route>),
    Subscription(Box<Subscribe>),
    /// The reader is open, or the queue may be browsed.
    Readable,
}

/// Carries completions from the store's thread to the connection's driver, in order.
#[derive(Clone)]
pub struct CompletionSink(Arc<dyn Fn(Completion) + Send + Sync>);

impl CompletionSink {
    /// `send` runs on the store's thread, so it must not block.
    pub fn new(send: impl Fn(Completion) + Send + Sync + 'static) -> Self {
        Self(Arc::new(send))
    }

    pub(super) fn reply<T: Send + 'static>(
        &self,
        wrap: impl FnOnce(Checked<T>) -> Completed + Send + 'static,
    ) -> Reply<T> {
        let send = self.0.clone();
        Reply::new(move |result| send(Completion(wrap(result))))
    }

    pub(super) fn attach_reply<T: Send + 'static>(
        &self,
        wrap: fn(T) -> AttachProgress,
    ) -> Reply<T> {
        self.reply(move |result| Completed::Attach(result.map(wrap)))
    }
}
