//! A library in a process of its own, so that nothing it does can harm the agent.
//!
//! Each instance has one helper, which is this same program, for one connection. The agent's end
//! is [`Isolated`] over a [`Helper`]; the helper's end is [`serve`].

mod isolated;
mod process;
mod serve;
mod talk;

pub(super) use isolated::Isolated;
pub(super) use process::Helper;
pub use serve::serve;

use std::time::Duration;

/// For each call. It is shorter than a handshake's limit and than the default patience for
/// heartbeats, so that a hang is blamed on the exit before it is on the partner.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
