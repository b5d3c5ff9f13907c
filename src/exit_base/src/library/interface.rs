//! The traits that a C interface for exits implements.

use super::load::LoadedLibrary;
use crate::context::{ExitContext, ExitSetup};
use crate::error::LoadError;
use crate::exit::{Exit, Hook, ItemAnswer};
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::message::Message;

/// Writes a line to the agent's log. The number is one of the levels in `xmitq_exit.h`.
pub type LogFn = Box<dyn Fn(u32, &str)>;

/// A way of calling a library, such as xmitq's own interface or IBM's.
pub trait LibraryAbi: Sync {
    /// Returns the name by which the agent tells a helper process to use this interface.
    fn name(&self) -> &'static str;

    /// Creates an instance in this process. It calls none of the library's hooks.
    fn instantiate(
        &self,
        library: &LoadedLibrary,
        setup: &ExitSetup,
        context: &Arc<ExitContext>,
        log: LogFn,
    ) -> Result<Box<dyn LibraryExit>, LoadError>;
}

/// An instance of a library. A helper passes it a batch one item at a time, so that the agent can
/// time each call and tell which item caused a crash.
pub trait LibraryExit: Exit {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> ItemAnswer<Bytes>;

    fn message(&mut self, message: Message) -> ItemAnswer<Message>;
}
