//! What the agent and `xmitq store move` need of a real store, beyond what the queue manager needs.

use std::path::Path;
use std::time::Duration;
use xmitq_core::message::StoreId;
use xmitq_store::{Change, LaneKey, Result, Space, Span, Store};

/// A job that writes a copy of the store into a folder, as an embedded store. It may run on any
/// thread, and it makes the given changes in the copy only.
pub type Backup = Box<dyn FnOnce(&Path, Vec<Change>) -> Result<()> + Send>;

/// What a store records about an entry besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metadata {
    pub arrived: u64,
    pub expiry: Option<u64>,
    pub tag: Option<u32>,
}

/// A store that keeps its data on disk or in a database, and can be backed up and moved.
pub trait Durable: Store {
    /// Returns how long the last commit took, if it was synced. A second call returns `None` until
    /// the next synced commit.
    fn take_sync_time(&mut self) -> Option<Duration>;

    /// Frees the memory that the store uses for caching.
    fn empty_cache(&mut self) -> Result<()>;

    /// Fails if another process may own the store by now. If ownership can be lost while nothing is
    /// written, this returns how soon to check again.
    fn check_ownership(&mut self) -> Result<Option<Duration>> {
        Ok(None)
    }

    fn begin_backup(&mut self) -> Result<Backup>;

    /// Returns every lane that has entries, in order, with its depth.
    fn lanes(&mut self) -> Result<Vec<(LaneKey, u64)>>;

    /// Returns every space that has records.
    fn spaces(&mut self) -> Result<Vec<Space>>;

    /// Returns the metadata of the first entries in the span.
    fn metadata(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Metadata>>;

    /// Replaces the store's id, so that a copy takes on the identity of its original.
    fn set_id(&mut self, id: StoreId) -> Result<()>;

    /// Whether the bodies of removed messages may still be in files that the store can overwrite.
    fn has_residue(&self) -> bool {
        false
    }

    /// Does one short step of overwriting those bodies, and returns whether another should follow
    /// immediately.
    fn erase_residue(&mut self) -> Result<bool> {
        Ok(false)
    }
}
