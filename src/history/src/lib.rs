//! The record of what has happened to each message. `docs/internals/history.md` describes it.
//!
//! The queue manager tells a [`Recorder`] of each message that enters or leaves a queue. At each
//! commit, the [`Log`] adds the recorded events to the same batch. There is no index, so that puts
//! stay fast: a [`Search`] reads the whole log, and [`journeys`] arranges what it has found.

mod format;
mod id;
pub mod journeys;
mod log;
mod recorder;
mod search;
#[cfg(test)]
mod tests;

pub use id::IdDigest;
pub use log::{Limits, Log, Page};
pub use recorder::{Fate, Place, Recorder, Source, reason};
pub use search::Search;
