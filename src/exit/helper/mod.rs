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
