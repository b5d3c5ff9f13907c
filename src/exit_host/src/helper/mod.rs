//! A library in a process of its own, so that nothing it does can harm the agent.
//!
//! Each instance has one helper, which is this same program, for one connection. The agent's end
//! is [`Isolated`] over a [`Helper`]; the helper's end is [`serve`].

mod isolated;
mod patience;
mod process;
mod serve;
pub(super) mod talk;

pub(super) use isolated::Isolated;
pub(super) use patience::DEFAULT_TIMEOUT;
pub(super) use process::Helper;
pub use serve::serve;

use std::sync::atomic::{AtomicBool, Ordering};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// For the `xmitq` program. Any other that links the client would not know how to be a helper.
pub fn offer() {
    IS_AVAILABLE.store(true, Ordering::Relaxed);
}

pub(super) fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}
