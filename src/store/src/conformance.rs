//! The tests that every [`Store`] must pass. An implementation's tests call [`suite`] with a way to
//! open the same store again and again. That store is empty at first.

use crate::{Batch, Change, Entry, Expiry, Head, LaneKey, Limit, Space, Span, Store, StoreError};
use bytes::Bytes;
use std::collections::BTreeMap;
use xmitq_core::message::QueueId;

/// A function that opens the store under test.
pub type Open<'a> = &'a dyn Fn() -> Box<dyn Store>;

/// Declares a test for each rule. The argument is a closure that sets up an empty store, and calls
/// the rule with an [`Open`] for it. An attribute before the closure goes on every test.
#[macro_export]
macro_rules! conformance_suite {
    (#[$attribute:meta] $try:expr) => {
        $crate::conformance_suite!(
            #[$attribute]
            $try,
            pages_keep_to_their_limits,
            expiries_come_soonest_first_and_go_with_their_entries,
            a_long_removal_takes_its_span_and_no_more,
            records_are_ordered_within_their_space,
            a_failed_batch_leaves_nothing_and_ends_the_store,
            a_superseded_owner_commits_nothing,
            entries_match_a_model
        );
    };
    (#[$attribute:meta] $try:expr, $($rule:ident),+) => {$(
        #[test]
        #[$attribute]
        fn $rule() {
            let try_rule: fn(fn($crate::conformance::Open)) = $try;
            try_rule($crate::conformance::$rule);
        }
    )+};
    ($try:expr) => {
        $crate::conformance_suite!(#[cfg(test)] $try);
    };
}
pub use conformance_suite as suite;

pub const EVERYTHING: Limit = Limit { messages: usize::MAX, bytes: usize::MAX };

pub fn lane(queue: u8, index: u64) -> LaneKey {
    LaneKey { queue: QueueId([queue; 16]), lane: index.try_into().unwrap() }
}

/// Returns a synced batch that adds these contents, at the positions from `first` on.
pub fn adding(lane: LaneKey, first: u64, contents: Vec<Bytes>) -> Batch {
    let add = |(n, content)| Change::Add {
        lane,
        n,
        arrived: n * 10,
        expiry: None,
        tag: None,
        envelope: vec![n as u8].into(),
        content,
    };
    Batch { changes: (first..).zip(0..contents.len()).map(add).collect(), contents, sync: true }
}

/// Returns a synced batch of changes that add no entries.
pub fn changing(changes: Vec<Change>) -> Batch {
    Batch { contents: Vec::new(), changes, sync: true }
}

pub fn pages_keep_to_their_limits(open: Open) {
    let mut store = open();
    let lane = lane(1, 9);
    store.commit(&adding(lane, 1, vec![Bytes::from(vec![7; 100]); 5])).unwrap();
    let mut page = |span, messages, bytes| {
        let page = store.entries(lane, span, Limit { messages, bytes }).unwrap();
        (page.entries.iter().map(|entry| entry.n).collect::<Vec<_>>(), page.more)
    };
    assert_eq!(page(Span::after(0), 2, 1000), (vec![1, 2], true));
    assert_eq!(page(Span::after(1), 9, 300), (vec![2, 3, 4], true));
    assert_eq!(page(Span::after(3), 9, 1), (vec![4], true));
    assert_eq!(page(Span::after(3), 2, 200), (vec![4, 5], false));
    assert_eq!(page(Span::only(3), 9, 1000), (vec![3], false));
    assert_eq!(page(Span::after(5), 9, 1000), (vec![], false));
    assert_eq!(
        store.heads(lane, Span::after(2), 1).unwrap(),
        [Head { n: 3, arrived: 30, size: 100 }]
    );
}

pub fn expiries_come_soonest_first_and_go_with_their_entries(open: Open) {
    let lane = lane(1, 9);
    let times = [Some(30), None, Some(10), Some(20), Some(5)];
    let mut batch = adding(lane, 1, vec![Bytes::new(); 5]);
    for (change, time) in batch.changes.iter_mut().zip(times) {
        if let Change::Add { expiry, .. } = change {
            *expiry = time;
        }
    }
    batch.changes.push(Change::Remove { lane, span: Span::only(5) });
    open().commit(&batch).unwrap();
    let found = |after, limit| {
        let found = open().expiries(lane, Span::after(after), limit).unwrap();
        found.iter().map(|expiry| (expiry.n, expiry.time)).collect::<Vec<_>>()
    };
    assert_eq!(found(0, 9), [(3, 10), (4, 20), (1, 30)]);
    assert_eq!((found(0, 1), found(3, 9)), (vec![(3, 10)], vec![(4, 20)]));
}

pub fn a_long_removal_takes_its_span_and_no_more(open: Open) {
    let mut store = open();
    let lane = lane(1, 9);
    store.commit(&adding(lane, 1, vec![Bytes::new(); 2500])).unwrap();
    let span = Span { after: 1, through: 2499 };
    store.commit(&changing(vec![Change::Remove { lane, span }])).unwrap();
    let left = store.heads(lane, Span::after(0), 9).unwrap();
    assert_eq!(left.iter().map(|head| head.n).collect::<Vec<_>>(), [1, 2500]);
    assert_eq!(store.depths(lane.queue).unwrap(), [(lane.lane, 2)]);
}

pub fn records_are_ordered_within_their_space(open: Open) {
    let set = |space, key: &[u8], value: &[u8]| Change::SetRecord {
        space: Space(space),
        key: key.into(),
        value: value.into(),
    };
    let removal = Change::RemoveRecord { space: Space(1), key: b"c".into() };
    let changes =
        vec![set(1, b"b", b"old"), set(1, b"", b""), set(1, b"c", b"3"), set(2, b"a", b"4")];
    open().commit(&changing(changes)).unwrap();
    open().commit(&changing(vec![set(1, b"b", b"new"), removal])).unwrap();
    let mut store = open();
    let expected = [(vec![], Bytes::new()), (b"b".to_vec(), "new".into())];
    assert_eq!(store.records(Space(1), b"", 9).unwrap(), expected);
    assert_eq!(store.records(Space(1), b"", 1).unwrap(), expected[..1]);
    assert_eq!(store.record(Space(1), b"a").unwrap(), None);
    assert_eq!(store.record(Space(2), b"a").unwrap(), Some("4".into()));
}

pub fn a_failed_batch_leaves_nothing_and_ends_the_store(open: Open) {
    let mut store = open();
    let lane = lane(1, 9);
    store.commit(&adding(lane, 2, vec!["kept".into()])).unwrap();
    assert!(store.commit(&adding(lane, 1, vec!["undone".into(), "clash".into()])).is_err());
    assert!(store.commit(&adding(lane, 3, vec!["later".into()])).is_err());
    drop(store);
    assert_eq!(
        open().heads(lane, Span::after(0), 9).unwrap(),
        [Head { n: 2, arrived: 20, size: 4 }]
    );
}

pub fn a_superseded_owner_commits_nothing(open: Open) {
    let mut old = open();
    let mut new = open();
    let lane = lane(1, 9);
    assert_eq!(old.id(), new.id());
    assert!(matches!(old.commit(&adding(lane, 1, vec!["x".into()])), Err(StoreError::Superseded)));
    new.commit(&adding(lane, 2, vec!["y".into()])).unwrap();
    assert_eq!(new.count(lane, Span::after(0)).unwrap(), 1);
}

/// What a store should hold, by lane and position.
type Model = BTreeMap<(LaneKey, u64), ModelEntry>;

#[derive(Clone)]
struct ModelEntry {
    envelope: Bytes,
    content: Bytes,
    arrived: u64,
    expiry: Option<u64>,
}

/// Compares the store with a plain map after random batches, which include shared content, tidying
/// and reopening.
pub fn entries_match_a_model(open: Open) {
    let mut rng = fastrand::Rng::with_seed(1414);
    let lanes = [lane(1, 0), lane(1, 19), lane(2, 19)];
    let mut store = open();
    let mut model = Model::new();
    let mut next_n = 1;
    for _ in 0..300 {
        let batch = random_batch(&mut rng, &lanes, &mut next_n);
        store.commit(&batch).unwrap();
        apply_to_model(&mut model, &batch);
        match rng.u8(..8) {
            0 => while store.tidy().unwrap() {},
            1 => {
                drop(store);
                store = open();
            }
            _ => {}
        }
        let lane = lanes[rng.usize(..3)];
        let after = rng.u64(..next_n);
        compare(store.as_mut(), &model, lane, Span::after(0));
        compare(store.as_mut(), &model, lane, Span { after, through: after + rng.u64(1..200) });
    }
    assert_eq!(store.take_findings(), []);
}

fn random_batch(rng: &mut fastrand::Rng, lanes: &[LaneKey], next_n: &mut u64) -> Batch {
    let mut batch = Batch { sync: rng.bool(), ..Batch::default() };
    for _ in 0..rng.u8(..10) {
        let max_distance = [3, 60, 900][rng.usize(..3)];
        let lane = lanes[rng.usize(..3)];
        let recent_n = rng.u64(next_n.saturating_sub(max_distance)..*next_n);
        let envelope = Bytes::from(vec![rng.u8(..); rng.usize(..4)]);
        let change = match rng.u8(..9) {
            8 => {
                add_similar_entries(rng, &mut batch, lane, next_n);
                continue;
            }
            0 => Change::SetEnvelope { lane, n: recent_n, envelope },
            1..=3 => Change::Remove {
                lane,
                span: Span { after: recent_n, through: recent_n + rng.u64(..max_distance) },
            },
            kind => {
                if kind > 4 || batch.contents.is_empty() {
                    let mut content = vec![0; [0, 30, 3000, 200_000][rng.usize(..4)]];
                    rng.fill(&mut content);
                    batch.contents.push(content.into());
                }
                *next_n += 1;
                Change::Add {
                    expiry: None,
                    tag: tag_of(*next_n - 1),
                    lane,
                    n: *next_n - 1,
                    arrived: 0,
                    envelope,
                    content: batch.contents.len() - 1,
                }
            }
        };
        batch.changes.push(change);
    }
    batch
}

fn tag_of(n: u64) -> Option<u32> {
    [None, Some(0), Some(u32::MAX)][n as usize / 50 % 3]
}

/// Adds a run of entries that differ only in their contents, as those from a channel do.
fn add_similar_entries(
    rng: &mut fastrand::Rng,
    batch: &mut Batch,
    lane: LaneKey,
    next_n: &mut u64,
) {
    let arrived = rng.u64(..2);
    let expiry = rng.bool().then(|| rng.u64(..3));
    for _ in 0..rng.u16(..200) {
        let n = *next_n;
        let envelope = "alike".into();
        let content = batch.contents.len();
        batch.changes.push(Change::Add {
            lane,
            n,
            arrived,
            expiry,
            tag: tag_of(n),
            envelope,
            content,
        });
        batch.contents.push(vec![n as u8; rng.usize(..99)].into());
        *next_n += 1;
    }
}

fn apply_to_model(model: &mut Model, batch: &Batch) {
    for change in &batch.changes {
        match change {
            Change::Add { lane, n, envelope, content, arrived, expiry, .. } => {
                let content = batch.contents[*content].clone();
                let entry = ModelEntry {
                    envelope: envelope.clone(),
                    content,
                    arrived: *arrived,
                    expiry: *expiry,
                };
                model.insert((*lane, *n), entry);
            }
            Change::SetEnvelope { lane, n, envelope } => {
                model.entry((*lane, *n)).and_modify(|entry| entry.envelope = envelope.clone());
            }
            Change::Remove { lane, span } => {
                model.retain(|(key, n), _| key != lane || *n <= span.after || *n > span.through);
            }
            Change::SetRecord { .. } | Change::RemoveRecord { .. } => {}
        }
    }
}

fn compare(store: &mut dyn Store, model: &Model, lane: LaneKey, span: Span) {
    let mut entries = Vec::new();
    let mut heads = Vec::new();
    let mut expiries = Vec::new();
    for (&(_, n), row) in model.range((lane, span.after + 1)..=(lane, span.through)) {
        let ModelEntry { envelope, content, arrived, expiry } = row.clone();
        heads.push(Head { n, arrived, size: content.len() });
        entries.push(Entry { n, envelope, content, damage: None });
        expiries.extend(expiry.map(|time| Expiry { n, time }));
    }
    expiries.sort_by_key(|expiry| expiry.time);
    expiries.truncate(150);
    assert!(store.entries(lane, span, EVERYTHING).unwrap().entries == entries);
    assert_eq!(store.heads(lane, span, usize::MAX).unwrap(), heads);
    assert_eq!(store.expiries(lane, span, 150).unwrap(), expiries);
    assert_eq!(store.count(lane, span).unwrap(), entries.len() as u64);
    entries.retain(|entry| tag_of(entry.n) == Some(u32::MAX));
    assert!(store.tagged(lane, u32::MAX, span, EVERYTHING).unwrap().entries == entries);
    let depth =
        store.depths(lane.queue).unwrap().into_iter().find(|(found, _)| *found == lane.lane);
    let all = model.range((lane, 0)..(lane, u64::MAX)).count();
    assert_eq!(depth.map_or(0, |(_, depth)| depth), all as u64);
}
