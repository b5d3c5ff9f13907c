//! A store for tests that shows what killing a process cannot: whether it has synced.

use bytes::Bytes;
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::{Batch, Expiry, Finding, Head, LaneKey, Limit, Page, Result, Space, Span, Store};
use xmitq_store_backends::{DataDir, SqliteStore};

pub struct WatchedStore {
    store: SqliteStore,
    /// A power cut now could undo a commit.
    pub unsynced: bool,
    pub free_space: u64,
}

impl WatchedStore {
    pub fn open(dir: &DataDir) -> Self {
        Self { store: SqliteStore::open(dir).unwrap(), unsynced: false, free_space: u64::MAX }
    }
}

impl Store for WatchedStore {
    fn id(&self) -> StoreId {
        self.store.id()
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        self.store.take_findings()
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        self.unsynced = !batch.sync;
        self.store.commit(batch)
    }

    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
        self.store.depths(queue)
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        self.store.entries(lane, span, limit)
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        self.store.tagged(lane, tag, span, limit)
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        self.store.heads(lane, span, limit)
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        self.store.count(lane, span)
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        self.store.expiries(lane, span, limit)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        self.store.records(space, from, limit)
    }

    fn free_space(&mut self) -> Option<u64> {
        Some(self.free_space)
    }

    fn tidy(&mut self) -> Result<bool> {
        self.store.tidy()
    }
}
