//! Disk space for a content that several entries share.

use super::*;

const SHARED_LEN: usize = 100_000;

/// Fills twelve files, each with one content that has 50 copies, and a large one that is removed.
fn fill_with_copies(store: &mut SqliteStore) {
    for first in (1..1200).step_by(100) {
        let contents = vec![vec![0; 9 << 20].into(), vec![7; SHARED_LEN].into()];
        let mut batch = adding(lane(1, 9), first, contents);
        for n in first + 2..=first + 50 {
            let mut copy = batch.changes[1].clone();
            if let Change::Add { n: copy_n, .. } = &mut copy {
                *copy_n = n;
            }
            batch.changes.push(copy);
        }
        batch.changes.push(Change::Remove { lane: lane(1, 9), span: Span::only(first) });
        store.commit(&batch).unwrap();
    }
}

fn live_bytes(store: &SqliteStore) -> i64 {
    store.db.query_row("SELECT ifnull(sum(live), 0) FROM file", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_shared_content_counts_once_until_its_last_copy_leaves() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    fill_with_copies(&mut store);
    for (through, contents_left) in [(0, 12), (50, 12), (51, 11), (u64::MAX, 0)] {
        let remove = Change::Remove { lane: lane(1, 9), span: Span { after: 0, through } };
        store.commit(&changing(vec![remove])).unwrap();
        assert_eq!(live_bytes(&store), to_i64(contents_left * SHARED_LEN));
    }
    assert_eq!(store.db.query_row("SELECT count(*) FROM shared", [], |row| row.get(0)), Ok(0));
}

#[test]
fn files_that_format_5_kept_for_their_copies_go_after_the_upgrade() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    fill_with_copies(&mut store);
    let as_in_format_5 = "DROP TABLE shared; DROP TABLE history;
        UPDATE file SET live = live * 50; PRAGMA user_version = 5";
    store.db.execute_batch(as_in_format_5).unwrap();
    drop(store);
    fs::remove_file(fixture.path("journal")).unwrap();

    let mut store = fixture.open();
    assert_eq!(live_bytes(&store), to_i64(12 * SHARED_LEN));
    store.sync().unwrap();
    while store.tidy().unwrap() {}
    assert_eq!(fixture.content_files().len(), 4);
    assert_eq!(damage(&mut store), [None; 12 * 50]);
}
