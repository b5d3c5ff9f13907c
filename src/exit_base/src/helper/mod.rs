//! Runs an exit in a process of its own, so that nothing it does can harm the agent.
//!
//! Each instance has one helper process, which lasts for one connection. The agent's end is a
//! [`Helper`]. For a library, the helper is this same program running [`serve`]. For a program, it
//! is an interpreter. A program or a confined library also has a parent that runs [`supervise`].

#[allow(unsafe_code)]
mod counter;
mod folder;
pub mod frames;
mod isolated;
mod launch;
mod library_launch;
mod library_protocol;
mod output;
mod process;
mod serve;
mod supervisor;
mod timeouts;

pub use folder::HelperFolder;
pub(crate) use isolated::IsolatedExit;
pub use launch::Launch;
pub(crate) use library_launch::LibraryLaunch;
pub use library_protocol::Packed;
pub use process::{GARBLED_REPLY, Helper, HelperFailure, Reply, out_of_memory};
pub use serve::serve;
pub use supervisor::supervise;
pub use timeouts::{DEFAULT_TIMEOUT, Timeouts};

use std::sync::atomic::{AtomicBool, Ordering};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

/// Lets this process start helpers. Only the `xmitq` program calls it, because another program
/// that links the client would not know how to act as a helper.
pub fn enable() {
    IS_AVAILABLE.store(true, Ordering::Relaxed);
}

pub fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}
