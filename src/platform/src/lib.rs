//! Everything that differs between Unix and Windows. The two folders offer the same names, so no
//! other crate needs to ask which system it is on.

#![allow(unsafe_code)]

pub mod direct;
pub mod sandbox;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub use system::{files, folders, helper, library, local, output, process, supervisor};

use std::task::{Context, Poll};

/// The user at the other end of the local socket, according to the operating system.
pub struct Account {
    pub name: String,
    /// The system's id for the user, which is a uid or a SID.
    pub id: Vec<u8>,
    /// Whether this is the agent's own user or an administrator, who could read the agent's files
    /// anyway.
    pub is_privileged: bool,
}

/// How a helper's process ended.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum End {
    Exited(i32),
    /// The text names the cause, such as "SIGBUS".
    Crashed(String),
    Killed,
}

/// A signal that the process listens for. Creating one needs a Tokio runtime.
pub struct Signal(Box<dyn FnMut(&mut Context) -> bool + Send>);

impl Signal {
    /// Returns whether the signal has arrived since the last call. If not, the task is woken when
    /// it does.
    pub fn poll_raised(&mut self, context: &mut Context) -> bool {
        self.0(context)
    }

    /// Waits for the signal.
    pub async fn next(&mut self) {
        let poll = |context: &mut Context| {
            if self.poll_raised(context) { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(poll).await
    }
}

/// Returns the time in milliseconds since 1970.
pub fn wall_clock() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
