//! The callback through which a request gets its result.

use crate::outcome::Checked;
use std::fmt;

/// Receives the result of one request, once every change that the result depends on is committed.
///
/// The callback runs on the driver's thread, in [`Manager::deliver`](crate::Manager::deliver), so
/// it must not block. It never runs if the session closes or the store fails first.
pub struct Reply<T>(Box<dyn Unanswered<T>>);

impl<T: Send + 'static> Reply<T> {
    pub fn new(callback: impl FnOnce(Checked<T>) + Send + 'static) -> Self {
        Self(Box::new(Slot { callback, result: None }))
    }

    /// Makes a reply that discards its result.
    pub fn ignore() -> Self {
        Self::new(drop)
    }
}

impl<T> Reply<T> {
    pub(crate) fn with_result(self, result: Checked<T>) -> ReadyReply {
        self.0.fill(result)
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Reply")
    }
}

/// A reply together with its result, waiting for the commit.
pub struct ReadyReply(Box<dyn Answered>);

impl ReadyReply {
    pub fn run(self) {
        self.0.run();
    }
}

/// The result is kept beside the callback, so that holding it takes no second allocation.
struct Slot<F, T> {
    callback: F,
    result: Option<Checked<T>>,
}

trait Unanswered<T>: Send {
    fn fill(self: Box<Self>, result: Checked<T>) -> ReadyReply;
}

trait Answered: Send {
    fn run(self: Box<Self>);
}

impl<F: FnOnce(Checked<T>) + Send + 'static, T: Send + 'static> Unanswered<T> for Slot<F, T> {
    fn fill(mut self: Box<Self>, result: Checked<T>) -> ReadyReply {
        self.result = Some(result);
        ReadyReply(self)
    }
}

impl<F: FnOnce(Checked<T>) + Send, T: Send> Answered for Slot<F, T> {
    fn run(self: Box<Self>) {
        (self.callback)(self.result.expect("only `fill` makes a ready reply"));
    }
}
