//! Runs a library in a process of its own, so that nothing it does can harm the agent.
//!
//! Each instance has one helper process, which runs this same program and lasts for one
//! connection. The agent's end is an `IsolatedExit` over a `Helper`. The helper's end is [`serve`].

#[allow(unsafe_code)]
mod counter;
mod isolated;
mod process;
mod protocol;
mod serve;
mod timeouts;

pub(crate) use isolated::IsolatedExit;
pub(crate) use process::Helper;
pub use protocol::Packed;
pub use serve::serve;
pub(crate) use timeouts::DEFAULT_TIMEOUT;

use std::sync::atomic::{AtomicBool, Ordering};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Lets this process start helpers. Only the `xmitq` program calls it, because another program
/// that links the client would not know how to act as a helper.
pub fn enable() {
    IS_AVAILABLE.store(true, Ordering::Relaxed);
}

pub(crate) fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}
