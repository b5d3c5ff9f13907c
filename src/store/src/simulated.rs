//! A store in memory for tests, on a simulated disk that can lose its power and fail its commits.

use crate::{
    Batch, CacheId, Change, Entry, Expiry, Finding, Head, LaneKey, Limit, Page, Result, Space,
    Span, Store, StoreError,
};
use bytes::Bytes;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use xmitq_core::message::{Lane, QueueId, StoreId};

/// A simulated disk. Its clones all refer to the same disk.
#[derive(Clone)]
pub struct Disk(Rc<RefCell<State>>);

struct State {
    /// Each `open` raises this number, and a store with an older epoch cannot commit.
    epoch: u64,
    power_cuts: u8,
    /// The data that reads see.
    cached: Image,
    /// The data that survives a power cut.
    synced: Image,
    unsynced: Vec<Batch>,
    failure: Option<Failure>,
    free_space: Option<u64>,
    /// Every content that was ever written.
    history: Vec<Bytes>,
    entries_read: usize,
}

/// How a commit fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// The batch is not written at all.
    Write,
    /// The batch is in the cache, and may or may not reach the disk.
    Sync,
}

/// Everything that a store holds.
#[derive(Clone)]
pub struct Image {
    id: StoreId,
    entries: BTreeMap<(LaneKey, u64), Row>,
    pub records: BTreeMap<(Space, Vec<u8>), Bytes>,
}

#[derive(Clone)]
struct Row {
    arrived: u64,
    expiry: Option<u64>,
    tag: Option<u32>,
    envelope: Bytes,
    content: Bytes,
}

impl Image {
    pub fn empty(id: StoreId) -> Self {
        Self { id, entries: BTreeMap::new(), records: BTreeMap::new() }
    }

    pub fn apply(&mut self, batch: &Batch) {
        for change in batch.changes.iter().cloned() {
            match change {
                Change::Add { lane, n, arrived, expiry, tag, envelope, content } => {
                    let content = batch.contents[content].clone();
                    self.entries.insert((lane, n), Row { arrived, expiry, tag, envelope, content });
                }
                Change::SetEnvelope { lane, n, envelope } => {
                    self.entries.entry((lane, n)).and_modify(|row| row.envelope = envelope);
                }
                Change::Remove { lane, span } => {
                    self.entries.extract_if(key_range(lane, span), |_, _| true).for_each(drop)
                }
                Change::SetRecord { space, key, value } => {
                    self.records.insert((space, key), value.into());
                }
                Change::RemoveRecord { space, key } => {
                    self.records.remove(&(space, key));
                }
            }
        }
    }

    pub fn contents(&self) -> impl Iterator<Item = &Bytes> {
        self.entries.values().map(|row| &row.content)
    }

    fn rows(&self, lane: LaneKey, span: Span) -> impl Iterator<Item = (u64, &Row)> {
        self.entries.range(key_range(lane, span)).map(|(&(_, n), row)| (n, row))
    }

    fn reuses_a_position(&self, batch: &Batch) -> bool {
        batch.changes.iter().any(|change| match change {
            Change::Add { lane, n, .. } => self.entries.contains_key(&(*lane, *n)),
            _ => false,
        })
    }
}

fn key_range(lane: LaneKey, span: Span) -> impl std::ops::RangeBounds<(LaneKey, u64)> {
    use std::ops::Bound::{Excluded, Included};
    (Excluded((lane, span.after)), Included((lane, span.through.max(span.after))))
}

impl State {
    fn sync(&mut self) {
        for batch in self.unsynced.drain(..) {
            self.synced.apply(&batch);
        }
    }
}

impl Disk {
    pub fn new(image: Image) -> Self {
        let state = State {
            epoch: 0,
            power_cuts: 0,
            cached: image.clone(),
            synced: image,
            unsynced: Vec::new(),
            failure: None,
            free_space: None,
            history: Vec::new(),
            entries_read: 0,
        };
        Self(Rc::new(RefCell::new(state)))
    }

    /// Opens the store as its new owner. This first syncs what an earlier owner has left in the
    /// cache, as a real store does.
    pub fn open(&self) -> SimulatedStore {
        let mut state = self.0.borrow_mut();
        state.sync();
        state.epoch += 1;
        SimulatedStore { disk: self.clone(), epoch: state.epoch, failed: false }
    }

    pub fn image(&self) -> Image {
        self.0.borrow().cached.clone()
    }
}

/// These methods let the simulator inject faults and inspect the disk.
impl Disk {
    /// Replaces all of the disk's data, as a restore does.
    pub fn overwrite(&self, image: Image) {
        let state = &mut *self.0.borrow_mut();
        state.cached = image.clone();
        state.synced = image;
        state.unsynced = Vec::new();
    }

    /// Returns the number of batches that are not synced yet.
    pub fn unsynced(&self) -> usize {
        self.0.borrow().unsynced.len()
    }

    /// Cuts the power when only the first `kept` unsynced batches have reached the disk.
    pub fn cut_power(&self, kept: usize) {
        let state = &mut *self.0.borrow_mut();
        state.power_cuts = state.power_cuts.wrapping_add(1);
        state.unsynced.truncate(kept);
        state.sync();
        state.cached = state.synced.clone();
    }

    pub fn fail_next_commit(&self, failure: Option<Failure>) {
        self.0.borrow_mut().failure = failure;
    }

    pub fn set_free_space(&self, bytes: Option<u64>) {
        self.0.borrow_mut().free_space = bytes;
    }

    pub fn entries_read(&self) -> usize {
        self.0.borrow().entries_read
    }

    pub fn history(&self) -> Vec<Bytes> {
        self.0.borrow().history.clone()
    }
}

/// The store that one call of [`Disk::open`] returns.
pub struct SimulatedStore {
    disk: Disk,
    epoch: u64,
    failed: bool,
}

impl SimulatedStore {
    fn read_page(&self, read: impl FnOnce(&Image) -> Page) -> Result<Page> {
        self.read(read).inspect(|page| self.disk.0.borrow_mut().entries_read += page.entries.len())
    }

    fn read<T>(&self, read: impl FnOnce(&Image) -> T) -> Result<T> {
        Ok(read(&self.disk.0.borrow().cached))
    }
}

fn page<'a>(rows: impl Iterator<Item = (u64, &'a Row)>, limit: Limit) -> Page {
    let mut entries = Vec::new();
    let mut bytes = 0;
    for (n, Row { envelope, content, .. }) in rows {
        bytes += content.len();
        if !entries.is_empty() && (entries.len() >= limit.messages || bytes > limit.bytes) {
            return Page { entries, more: true };
        }
        entries.push(Entry {
            n,
            envelope: envelope.clone(),
            content: content.clone(),
            damage: None,
        });
    }
    Page { entries, more: false }
}

impl Store for SimulatedStore {
    fn id(&self) -> StoreId {
        self.disk.0.borrow().cached.id
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        Vec::new()
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        let state = &mut *self.disk.0.borrow_mut();
        if std::mem::replace(&mut self.failed, true) {
            return Err(StoreError::Failed);
        }
        if state.epoch != self.epoch {
            return Err(StoreError::Superseded);
        }
        if state.cached.reuses_a_position(batch) {
            return Err(StoreError::Damaged("two entries have one position".into()));
        }
        let failure = state.failure.take();
        if failure != Some(Failure::Write) {
            state.cached.apply(batch);
            state.history.extend_from_slice(&batch.contents);
            state.unsynced.push(batch.clone());
        }
        if let Some(failure) = failure {
            return Err(StoreError::Database(format!("{failure:?} has failed").into()));
        }
        if batch.sync {
            state.sync();
        }
        self.failed = false;
        Ok(())
    }

    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
        self.read(|image| {
            let depth = |lane| image.rows(LaneKey { queue, lane }, Span::after(0)).count() as u64;
            Lane::all().map(|lane| (lane, depth(lane))).filter(|(_, depth)| *depth > 0).collect()
        })
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        self.read_page(|image| page(image.rows(lane, span), limit))
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        self.read_page(|image| {
            page(image.rows(lane, span).filter(|(_, row)| row.tag == Some(tag)), limit)
        })
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        let head =
            |(n, row): (u64, &Row)| Head { n, arrived: row.arrived, size: row.content.len() };
        self.read(|image| image.rows(lane, span).take(limit).map(head).collect())
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        self.read(|image| image.rows(lane, span).count() as u64)
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        let expiry = |(n, row): (u64, &Row)| Some(Expiry { n, time: row.expiry? });
        let mut all: Vec<_> =
            self.read(|image| image.rows(lane, span).filter_map(expiry).collect())?;
        all.sort_by_key(|expiry| expiry.time);
        all.truncate(limit);
        Ok(all)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        self.read(|image| {
            let found =
                image.records.range((space, from.to_vec())..(Space(space.0 + 1), Vec::new()));
            found.take(limit).map(|((_, key), value)| (key.clone(), value.clone())).collect()
        })
    }

    fn free_space(&mut self) -> Option<u64> {
        self.disk.0.borrow().free_space
    }

    fn cache_id(&self) -> Option<CacheId> {
        Some(CacheId([self.disk.0.borrow().power_cuts; 16]))
    }

    fn tidy(&mut self) -> Result<bool> {
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::conformance::suite!(|rule| {
        let disk = Disk::new(Image::empty(StoreId([1; 16])));
        rule(&|| Box::new(disk.open()));
    });
}
