//! What the file of each built-in declares.

use super::options::{Configured, Options};
use std::sync::Arc;
use xmitq_exit_base::{Capability, Exit, ExitContext, ExitFactory, Hook};

pub struct BuiltIn {
    pub name: &'static str,
    pub hooks: &'static [Hook],
    /// The keys that the exit accepts in the configuration.
    pub settings: &'static [&'static str],
    pub capabilities: &'static [Capability],
    /// Reads the settings and keys once, so that a connection never meets a half-written file.
    pub configure: fn(&mut Options) -> Configured<ExitFactory>,
}

/// Turns a function that creates an instance into a factory.
pub fn factory<E: Exit + 'static>(
    create: impl Fn(&Arc<ExitContext>) -> E + Send + Sync + 'static,
) -> ExitFactory {
    Arc::new(move |context| Box::new(create(context)))
}
