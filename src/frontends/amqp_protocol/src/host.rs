//! What a connection needs from the agent that runs it.

use crate::error::Error;
use std::sync::Arc;
use xmitq_core::config::{Access, Config};
use xmitq_core::message::{Content, Refusal};
use xmitq_manager::Checked;
use xmitq_session::Principal;

/// The agent, as one connection sees it. Fuzzing supplies a stand-in.
pub trait Host: Send {
    /// Returns who the client has authenticated as.
    fn principal(&self) -> &Principal;

    /// Returns the configuration that is in force now.
    fn config(&self) -> Arc<Config>;

    /// Logs that the client does not have a permission.
    fn log_refusal(&self, refusal: &Refusal);

    /// Logs that a message was rejected, because not every client waits for the outcome.
    fn log_rejected_message(&self, error: &Error);

    /// Counts a message that the client has put or been sent.
    fn count_message(&self, content: &Content);
}

impl dyn Host {
    pub(crate) fn user(&self) -> &str {
        self.principal().user()
    }

    /// Runs one of `xmitq_session`'s permission checks under the current configuration, and logs a
    /// refusal.
    pub(crate) fn authorize(&self, check: impl FnOnce(&Principal, &Access) -> Checked) -> Checked {
        let result = check(self.principal(), &self.config().queues.access);
        result.inspect_err(|refusal| self.log_refusal(refusal))
    }
}
