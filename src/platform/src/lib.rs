//! All that differs between Unix and Windows. The two folders offer the same names, and no other
//! module asks which system it is on.

#![allow(unsafe_code)]

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub use system::{files, helper, library, local, output, process};

use std::task::{Context, Poll};

/// Who is at the other end of the local socket, as the system vouches.
pub struct Account {
    pub name: String,
    /// What the system knows it by: a uid, or a SID.
    pub id: Vec<u8>,
    /// The agent's own user or an administrator, who could take the agent's files anyway.
    pub is_privileged: bool,
}

/// How a helper's process came to its end.
pub enum End {
    Exited(i32),
    /// Such as "SIGBUS".
    Crashed(String),
    Killed,
}

/// A signal that the process listens for. Making one needs a runtime.
pub struct Signal(Box<dyn FnMut(&mut Context) -> bool + Send>);

impl Signal {
    pub fn has_come(&mut self, context: &mut Context) -> bool {
        self.0(context)
    }

    pub async fn next(&mut self) {
        std::future::poll_fn(|it| if self.has_come(it) { Poll::Ready(()) } else { Poll::Pending })
            .await
    }
}

/// Milliseconds since 1970.
pub fn wall_clock() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
