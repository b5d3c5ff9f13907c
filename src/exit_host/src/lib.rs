//! Loads the exits that a channel names, and runs them in chains.
//!
//! An [`ExitPlan`] holds a channel's exits, ready to start. Each connection starts its own
//! instances from the plan, as [`ControlExits`] and [`SegmentExits`].
//!
//! A new kind of exit is a module that implements `xmitq_exit_base::ExitHost`, and a line in
//! `HOSTS` in `catalog.rs`. A new built-in is a file in `builtin`, and a line in `BUILT_INS` there.

mod builtin;
mod catalog;
mod chain;
mod draft;
mod exposure;
#[cfg(any(test, feature = "testing"))]
mod fixtures;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod instances;
mod listing;
mod meter;
mod native;
mod plan;
mod program;
mod warnings;

pub use builtin::{is_reserved_name, key};
pub use catalog::{Module, has_capability, serve_as_helper};
pub use exposure::{exposed_key_error, grant_warnings};
pub use instances::{ControlExits, SegmentExits};
pub use listing::{Folder, Listed, list};
pub use plan::{ExitPlan, exits_with_hooks};
#[cfg(any(test, feature = "testing"))]
pub use program::fuzz as fuzz_protocol;
pub use program::{Language, SDK_FILES};
pub use warnings::{hidden_program_warnings, warnings};
pub use xmitq_exit_base::helper::supervise;
pub use xmitq_exit_base::library::locate::name_of;
pub use xmitq_exit_base::sandbox::is_available as can_confine;
pub use xmitq_exit_base::{Capability, ExitContext, ExitQuery, Hook, LoadError};

/// Lets exits run in helper processes. Only the `xmitq` program calls it, because it must also call
/// [`serve_as_helper`] or [`supervise`] when it is started for an exit.
pub fn enable_helpers() {
    xmitq_exit_base::helper::enable();
}
