//! What the agent and the mover need of a real store, beyond what the queue manager does.

use super::*;
use std::path::Path;
use std::time::Duration;

/// Writes a copy as an embedded store into a folder, on any thread. The changes are made in the
/// copy alone.
pub type Backup = Box<dyn FnOnce(&Path, Vec<Change>) -> Result<()> + Send>;

/// What a store is told of an entry, besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Labels {
    pub arrived: u64,
    pub expiry: Option<u64>,
    pub tag: Option<u32>,
}

pub trait Durable: Store {
    /// How long the last commit took, if it was synced and this has not yet been asked.
    fn take_sync_time(&mut self) -> Option<Duration>;

    fn empty_cache(&mut self) -> Result<()>;

    /// Fails if another process may have the store by now. Returns how soon to ask again, if that
    /// can happen while nothing is written.
    fn check_ownership(&mut self) -> Result<Option<Duration>> {
        Ok(None)
    }

    fn begin_backup(&mut self) -> Result<Backup>;

    /// All that have entries, in order, each with its depth.
    fn lanes(&mut self) -> Result<Vec<(LaneKey, u64)>>;

    /// All that have records.
    fn spaces(&mut self) -> Result<Vec<Space>>;

    /// Those of the first entries in the span.
    fn labels(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Labels>>;

    fn set_id(&mut self, id: StoreId) -> Result<()>;

    /// Whether the bodies of removed messages may still be in files that the store can overwrite.
    fn has_residue(&self) -> bool {
        false
    }

    /// Does one short step of overwriting them, and says whether another should follow at once.
    fn erase_residue(&mut self) -> Result<bool> {
        Ok(false)
    }
}
