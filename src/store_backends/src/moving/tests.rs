//! Tests of moves between two embedded stores, including moves that are interrupted.

use super::*;
use crate::durable::Backup;
use std::cell::Cell;
use std::time::Duration;
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::conformance::{EVERYTHING, adding, changing, lane};
use xmitq_store::{Expiry, Finding, Head, Page};

fn open(dir: &tempfile::TempDir) -> SqliteStore {
    SqliteStore::open(&DataDir::lock(dir.path()).unwrap()).unwrap()
}

fn filled(dir: &tempfile::TempDir) -> SqliteStore {
    let mut store = open(dir);
    let mut batch = adding(lane(1, 9), 5, vec!["a".into(), "b".into()]);
    if let Change::Add { expiry, tag, .. } = &mut batch.changes[1] {
        *expiry = Some(77);
        *tag = Some(8);
    }
    batch.changes.push(Change::SetRecord { space: Space(3), key: "k".into(), value: "v".into() });
    store.commit(&batch).unwrap();
    store.commit(&adding(lane(2, 1), 1, vec![vec![3; 200_000].into()])).unwrap();
    store
}

fn contents(store: &mut dyn Durable) -> String {
    let mut all = format!("{:?} {:?}", store.id(), store.records(Space(3), &[], 9).unwrap());
    for (lane, depth) in store.lanes().unwrap() {
        let entries = store.entries(lane, Span::after(0), EVERYTHING).unwrap();
        all +=
            &format!("{depth} {entries:?} {:?}", store.metadata(lane, Span::after(0), 9).unwrap());
    }
    all
}

/// A store whose process crashes once the shared count of remaining writes is used up.
struct CrashingStore<'a>(SqliteStore, &'a Cell<u32>);

impl CrashingStore<'_> {
    fn write(&mut self) -> Result<&mut SqliteStore> {
        self.1.set(self.1.get().checked_sub(1).ok_or(StoreError::Failed)?);
        Ok(&mut self.0)
    }
}

macro_rules! delegate {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)+) => {$(
        fn $name(&mut self, $($argument: $kind),*) -> $output {
            self.0.$name($($argument),*)
        }
    )+};
}

impl Store for CrashingStore<'_> {
    fn id(&self) -> StoreId {
        self.0.id()
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        self.write()?.commit(batch)
    }

    delegate! {
        take_findings() -> Vec<Finding>;
        depths(queue: QueueId) -> Result<Vec<(Lane, u64)>>;
        entries(lane: LaneKey, span: Span, limit: Limit) -> Result<Page>;
        tagged(lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page>;
        heads(lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>>;
        count(lane: LaneKey, span: Span) -> Result<u64>;
        expiries(lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>>;
        records(space: Space, from: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Bytes)>>;
        free_space() -> Option<u64>;
        tidy() -> Result<bool>;
    }
}

impl Durable for CrashingStore<'_> {
    fn set_id(&mut self, id: StoreId) -> Result<()> {
        self.write()?.set_id(id)
    }

    delegate! {
        take_sync_time() -> Option<Duration>;
        empty_cache() -> Result<()>;
        begin_backup() -> Result<Backup>;
        lanes() -> Result<Vec<(LaneKey, u64)>>;
        spaces() -> Result<Vec<Space>>;
        metadata(lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Metadata>>;
    }
}

#[test]
fn a_move_that_is_cut_short_anywhere_leaves_one_store_at_most_and_can_be_finished() {
    for writes in 0.. {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let left = Cell::new(writes);
        let mut from = CrashingStore(filled(&dirs[0]), &left);
        let mut to = CrashingStore(open(&dirs[1]), &left);
        let before = contents(&mut from);
        let id = from.id();
        let is_done = relocate(&mut from, &mut to, &mut |_| {}).is_ok();
        drop((from, to));
        let [mut from, mut to] = dirs.each_ref().map(open);
        let mut usable = 0;
        for store in [&mut from, &mut to] {
            if store.id() == id && check_not_moved_or_partial(store).is_ok() {
                assert_eq!(contents(store), before);
                usable += 1;
            }
        }
        assert!(usable <= 1);
        relocate(&mut from, &mut to, &mut |_| {}).unwrap();
        assert!(is_vacant(&mut from).unwrap() && from.lanes().unwrap().is_empty());
        relocate(&mut to, &mut from, &mut |_| {}).unwrap();
        assert_eq!((contents(&mut from), from.take_findings()), (before, vec![]));
        check_not_moved_or_partial(&mut from).unwrap();
        if is_done {
            assert!(writes > 8);
            return;
        }
    }
}

#[test]
fn a_move_overwrites_no_store_that_has_been_used() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut from = filled(&dirs[0]);
    let mut to = open(&dirs[1]);
    let used = Change::SetRecord { space: Space(1), key: vec![], value: vec![] };
    to.commit(&changing(vec![used])).unwrap();
    assert!(relocate(&mut from, &mut to, &mut |_| {}).is_err());
    assert!(check_not_moved_or_partial(&mut from).and(check_not_moved_or_partial(&mut to)).is_ok());
}

#[test]
fn a_store_that_was_never_used_does_not_take_the_place_of_one_that_has_left() {
    let dirs = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let mut left = filled(&dirs[0]);
    relocate(&mut left, &mut open(&dirs[1]), &mut |_| {}).unwrap();
    assert!(relocate(&mut open(&dirs[2]), &mut left, &mut |_| {}).is_err());
    assert!(check_not_moved_or_partial(&mut left).is_err());
}

#[test]
fn content_with_the_invalid_prefix_does_not_decode() {
    let content = xmitq_core::message::Content::new(&Default::default(), b"x").unwrap();
    let prefixed = [&INVALID_PREFIX[..], content.encoded()].concat();
    assert!(xmitq_core::message::Content::decode(prefixed.into()).is_err());
}
