//! Tests of the embedded store, most of them about damage and disk space.

mod generations;
mod journal;
mod sharing;

use super::write::{FILE_THRESHOLD, Placement};
use super::*;
use crate::DataDir;
use crate::values::to_i64;
use std::fs;
use std::path::Path;
use xmitq_store::conformance::{self, EVERYTHING, adding, changing, lane};
use xmitq_store::{Damage, Entry, StoreError};

struct Fixture {
    dir: DataDir,
    _root: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { dir: DataDir::lock(&root.path().join("data")).unwrap(), _root: root }
    }

    fn open(&self) -> SqliteStore {
        SqliteStore::open(&self.dir).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn content_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("content")).unwrap().map(|file| file.unwrap().path()).collect()
    }
}

conformance::suite!(|rule| {
    let fixture = Fixture::new();
    rule(&|| Box::new(fixture.open()));
});

/// Returns a content that is large enough to go to a file.
fn bulk(fill: u8) -> Bytes {
    vec![fill; FILE_THRESHOLD].into()
}

/// Commits the batch without the journal, as if it were large.
fn commit_to_database(store: &mut SqliteStore, batch: &Batch) {
    let placement = Placement::for_batch(batch);
    store
        .transact(|db, files| write::apply(db, files, &mut Default::default(), batch, placement))
        .unwrap();
}

/// Returns the damage of each entry in the usual lane.
fn damage(store: &mut SqliteStore) -> Vec<Option<Damage>> {
    let page = store.entries(lane(1, 9), Span::after(0), EVERYTHING).unwrap();
    page.entries.iter().map(|entry| entry.damage).collect()
}

#[test]
fn one_process_holds_a_directory() {
    let fixture = Fixture::new();
    assert!(matches!(DataDir::lock(fixture.dir.path()), Err(StoreError::Locked(_))));
}

#[test]
fn damage_is_pinned_to_its_entry() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    store.commit(&adding(lane(1, 9), 1, vec![bulk(1), bulk(2), bulk(3)])).unwrap();
    store.commit(&adding(lane(1, 9), 4, vec!["a".into(), "b".into(), "c".into()])).unwrap();

    let file = &fixture.content_files()[0];
    let mut bytes = fs::read(file).unwrap();
    bytes[7] ^= 1;
    bytes.pop();
    fs::write(file, bytes).unwrap();
    store.db.execute("UPDATE content SET data = x'00' WHERE id = 4", []).unwrap();
    store.db.execute("UPDATE pack SET envelope = x'ff' WHERE last = 6", []).unwrap();

    let flipped = Some(Damage::Checksum);
    let missing = Some(Damage::Missing);
    assert_eq!(damage(&mut store), [flipped, None, missing, flipped, None, flipped]);
    fs::remove_file(file).unwrap();
    drop(store);
    assert_eq!(damage(&mut fixture.open())[..3], [missing; 3]);
}

#[test]
fn a_damaged_record_is_an_error() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    let record = Change::SetRecord { space: Space(1), key: vec![1], value: vec![2] };
    store.commit(&changing(vec![record])).unwrap();
    store.db.execute("UPDATE record SET value = x'03'", []).unwrap();
    assert!(matches!(store.record(Space(1), &[1]), Err(StoreError::Damaged(_))));
}

#[test]
fn a_damaged_log_is_noticed_and_its_content_kept() {
    let live = Fixture::new();
    let crashed = Fixture::new();
    let mut store = live.open();
    commit_to_database(&mut store, &adding(lane(1, 9), 1, vec!["first".into()]));
    commit_to_database(&mut store, &adding(lane(1, 9), 2, vec!["second".into()]));
    commit_to_database(&mut store, &adding(lane(1, 9), 3, vec![bulk(3)]));
    fs::create_dir(crashed.path("content")).unwrap();
    for name in ["store.db", "commits", "content/0000000000000003"] {
        fs::copy(live.path(name), crashed.path(name)).unwrap();
    }
    let mut log = fs::read(live.path("store.db-wal")).unwrap();
    let second = log.windows(6).position(|bytes| bytes == b"second").unwrap();
    log[second..][..20].fill(0xff);
    fs::write(crashed.path("store.db-wal"), log).unwrap();

    let mut store = crashed.open();
    assert_eq!(
        (store.take_findings(), damage(&mut store).len()),
        (vec![Finding::LostCommits(2)], 1)
    );
    assert_eq!(crashed.content_files()[0].extension().unwrap(), "orphan");
}

/// Gives the database every kind of page: rows, overflow, the expiry index, records, files and free
/// pages.
fn fill(store: &mut SqliteStore) {
    let sizes =
        (0..900).map(|index| vec![index as u8; if index % 300 == 0 { 40_000 } else { 20 }].into());
    let contents: Vec<Bytes> = sizes.chain([bulk(1)]).collect();
    for (contents, first) in contents.chunks(100).zip((1..).step_by(100)) {
        let mut batch = adding(lane(1, 9), first, contents.into());
        if let Change::Add { expiry, .. } = &mut batch.changes[0] {
            *expiry = Some(first);
        }
        batch.changes.push(Change::SetRecord {
            space: Space(1),
            key: first.to_be_bytes().into(),
            value: vec![1],
        });
        let placement = if contents.len() == 1 { Placement::File } else { Placement::Rows };
        store
            .transact(|db, files| {
                write::apply(db, files, &mut Default::default(), &batch, placement)
            })
            .unwrap();
    }
    store
        .commit(&changing(vec![Change::Remove { lane: lane(1, 9), span: Span::only(301) }]))
        .unwrap();
}

/// Returns the entries, a description of everything else in the store, and its findings.
fn read_all(fixture: &Fixture) -> Result<(Vec<Entry>, String, Vec<Finding>)> {
    vfs::take_repaired();
    let mut store = SqliteStore::open(&fixture.dir)?;
    let lane = lane(1, 9);
    let all = Span::after(0);
    let rest = (
        store.depths(lane.queue)?,
        store.expiries(lane, all, 99)?,
        store.records(Space(1), &[], 99)?,
    );
    let rest = format!("{:?}", (store.id(), rest, store.heads(lane, all, 9999)?));
    Ok((store.entries(lane, all, EVERYTHING)?.entries, rest, store.take_findings()))
}

fn restore(files: &[(PathBuf, Vec<u8>)]) {
    for (path, bytes) in files {
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn no_damage_to_the_database_passes_in_silence() {
    let fixture = Fixture::new();
    fill(&mut fixture.open());
    let files = ["store.db", "commits"]
        .map(|name| (fixture.path(name), fs::read(fixture.path(name)).unwrap()));
    let (entries, rest, _) = read_all(&fixture).unwrap();
    let mut rng = fastrand::Rng::with_seed(1414);
    let pages = files[0].1.len() / seal::PAGE;
    let mut outcomes = [0; 3];
    // Each page is damaged in its header, its cells and its seal. The database's header is damaged
    // too.
    let places = (0..pages).flat_map(|page| {
        [0, 4, 9, 12_000, 16_300, 16_350].map(|offset| page * seal::PAGE + offset)
    });
    for (offset, len) in
        (0..100).step_by(3).chain(places).flat_map(|offset| [(offset, 1), (offset, 20)])
    {
        restore(&files);
        fs::remove_file(fixture.path("store.db-wal")).ok();
        let mut damaged = files[0].1.clone();
        for byte in &mut damaged[offset..offset + len] {
            *byte ^= rng.u8(1..);
        }
        fs::write(&files[0].0, &damaged).unwrap();
        let is_rebuilt = matches!(read_all(&fixture), Err(StoreError::BadPage));
        restore(&files[1..]);
        fs::write(&files[0].0, &damaged).unwrap();
        fs::remove_file(fixture.path("store.db-wal")).ok();
        let rebuilt =
            if is_rebuilt { SqliteStore::rebuild(&fixture.dir).map(drop) } else { Ok(()) };
        match rebuilt.and_then(|()| read_all(&fixture)) {
            Ok((found, found_rest, findings)) => {
                let damaged_entries = found.iter().filter(|entry| entry.damage.is_some()).count();
                assert!(
                    found.iter().zip(&entries).all(|(a, b)| a == b || a.damage.is_some()),
                    "{offset}+{len}"
                );
                assert!(found_rest == rest && found.len() == entries.len(), "{offset}+{len}");
                assert!(damaged_entries == 0 || (len > 1 && is_rebuilt), "{offset}+{len}");
                outcomes[0] += usize::from(findings == [Finding::RepairedPage]);
                outcomes[1] += usize::from(damaged_entries > 0);
            }
            Err(error) => {
                assert!(len > 1 || offset < 100, "one byte at {offset} is not repaired: {error}");
                assert!(
                    matches!(error, StoreError::Damaged(_) | StoreError::Format { .. }),
                    "{offset}+{len}: {error}"
                );
                outcomes[2] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 10), "{outcomes:?}");
}

/// An operator's `sqlite3` does this when it opens the store of an agent that was killed.
#[test]
fn another_sqlite_may_write_the_log_back() {
    let live = Fixture::new();
    let crashed = Fixture::new();
    let mut store = live.open();
    commit_to_database(
        &mut store,
        &adding(lane(1, 9), 1, vec!["a".into(), vec![7; 16_300].into()]),
    );
    for name in ["store.db", "store.db-wal", "commits"] {
        fs::copy(live.path(name), crashed.path(name)).unwrap();
    }
    let plain = Connection::open(crashed.path("store.db")).unwrap();
    assert_eq!(
        plain.query_row("PRAGMA integrity_check", [], |row| row.get(0)),
        Ok("ok".to_owned())
    );
    drop(plain);
    assert!(!crashed.path("store.db-wal").exists());
    let mut store = crashed.open();
    assert_eq!((damage(&mut store), store.take_findings()), (vec![None; 2], vec![]));
}

/// Returns an offset in the middle of each frame of the log.
fn frames_of(fixture: &Fixture) -> impl Iterator<Item = u64> + use<> {
    let frame = (seal::FRAME_HEADER + seal::PAGE) as u64;
    let len = fixture.path("store.db-wal").metadata();
    (32 + 9000..len.unwrap().len()).step_by(frame as usize)
}

fn damage_log(fixture: &Fixture, offset: u64) {
    let log = fs::File::options().write(true).open(fixture.path("store.db-wal")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&log, &[0xa5; 64], offset).unwrap();
}

/// Makes three commits of 400 entries each, and writes only the first back from the log.
fn with_a_log() -> (Fixture, SqliteStore) {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    for first in [1, 401, 801] {
        commit_to_database(&mut store, &adding(lane(1, 9), first, vec![vec![7; 40].into(); 400]));
        if first == 1 {
            store.restart_log().unwrap();
        }
    }
    (fixture, store)
}

/// Asserts that the store is as it was after some commit, and reports a loss unless that was the
/// last commit. Returns the number of entries.
fn assert_consistent_and_loss_reported(fixture: &Fixture) -> usize {
    let mut store = fixture.open();
    assert_eq!(
        store.db.query_row("PRAGMA integrity_check", [], |row| row.get(0)),
        Ok("ok".to_owned())
    );
    let entries = store.entries(lane(1, 9), Span::after(0), EVERYTHING).unwrap().entries;
    assert!(entries.iter().zip(1..).all(|(entry, n)| entry.n == n && entry.damage.is_none()));
    assert_eq!(store.depths(lane(1, 9).queue).unwrap()[0].1, entries.len() as u64);
    assert!(
        entries.len() == 1200 || matches!(store.take_findings()[..], [Finding::LostCommits(_)])
    );
    entries.len()
}

#[test]
fn a_log_that_is_damaged_while_in_use_is_not_half_written_back() {
    let mut kept = std::collections::BTreeSet::new();
    for (offset, closes) in frames_of(&with_a_log().0).zip([true, false].into_iter().cycle()) {
        let (fixture, mut store) = with_a_log();
        damage_log(&fixture, offset);
        let is_refused = !closes
            && matches!(store.restart_log().map_err(StoreError::from), Err(StoreError::BadLog));
        drop(store);
        let len = assert_consistent_and_loss_reported(&fixture);
        assert!(closes || is_refused == (len < 1200));
        kept.insert(len);
    }
    assert_eq!(kept, [400, 800, 1200].into());
}

#[test]
fn damage_to_a_log_that_has_been_written_back_costs_nothing() {
    let (live, mut store) = with_a_log();
    store.restart_log().unwrap();
    for offset in frames_of(&live) {
        let crashed = Fixture::new();
        for name in ["store.db", "store.db-wal", "commits"] {
            fs::copy(live.path(name), crashed.path(name)).unwrap();
        }
        damage_log(&crashed, offset);
        assert_eq!(assert_consistent_and_loss_reported(&crashed), 1200);
    }
}

#[test]
fn a_frame_that_a_crash_has_torn_is_no_damage() {
    let live = Fixture::new();
    let crashed = Fixture::new();
    let mut store = live.open();
    commit_to_database(&mut store, &adding(lane(1, 9), 1, vec!["a".into()]));
    for name in ["store.db", "commits"] {
        fs::copy(live.path(name), crashed.path(name)).unwrap();
    }
    let mut log = fs::read(live.path("store.db-wal")).unwrap();
    // This adds the header of one more frame, over an earlier page in which one word is new.
    log.extend_from_within(log.len() - seal::PAGE - 24..);
    *log.iter_mut().nth_back(1000).unwrap() ^= 1;
    fs::write(crashed.path("store.db-wal"), log).unwrap();
    let mut store = crashed.open();
    assert_eq!((damage(&mut store), store.take_findings()), (vec![None], vec![]));
}

#[test]
fn a_format_without_seals_is_not_called_damaged() {
    let live = Fixture::new();
    let crashed = Fixture::new();
    let plain = Connection::open(live.path("store.db")).unwrap();
    let sql = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; CREATE TABLE entry (n);
        PRAGMA application_id = 0x584d5153; PRAGMA user_version = 2;";
    plain.execute_batch(sql).unwrap();
    for name in ["store.db", "store.db-wal"] {
        fs::copy(live.path(name), crashed.path(name)).unwrap();
    }
    assert!(matches!(SqliteStore::open(&crashed.dir), Err(StoreError::Format { found: 2, .. })));
    assert!(!crashed.path("reserve").exists());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let fixture = Fixture::new();
    fixture.open().db.pragma_update(None, "user_version", format::FORMAT + 1).unwrap();
    let read = || ["store.db", "commits"].map(|name| fs::read(fixture.path(name)).unwrap());
    let before = read();
    assert!(matches!(
        SqliteStore::open(&fixture.dir),
        Err(StoreError::Format { found: 8, known: 7 })
    ));
    assert!(before == read());
}

#[test]
fn a_missing_database_is_not_replaced_in_silence() {
    let fixture = Fixture::new();
    drop(fixture.open());
    fs::remove_file(fixture.path("store.db")).unwrap();
    assert!(matches!(SqliteStore::open(&fixture.dir), Err(StoreError::Missing(_))));
}

#[test]
fn old_messages_do_not_pin_their_files() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    for first in (1..24).step_by(2) {
        store
            .commit(&adding(lane(1, 9), first, vec!["old".into(), vec![0; 9 << 20].into()]))
            .unwrap();
        let remove = Change::Remove { lane: lane(1, 9), span: Span::only(first + 1) };
        store.commit(&changing(vec![remove])).unwrap();
    }
    assert_eq!(fixture.content_files().len(), 12);
    while store.tidy().unwrap() {}
    assert_eq!(fixture.content_files().len(), 5);
    assert_eq!(damage(&mut store), [None; 12]);

    let remove = Change::Remove { lane: lane(1, 9), span: Span::after(0) };
    store.commit(&changing(vec![remove])).unwrap();
    while store.tidy().unwrap() {}
    assert_eq!(fixture.content_files().len(), 0);
}

#[test]
fn a_long_backlog_reads_back_whole_whatever_the_sizes_of_its_commits() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    let mut random = fastrand::Rng::with_seed(1414);
    let mut contents = Vec::<Bytes>::new();
    for commit in 0..40 {
        let max_len = if commit < 9 { 9 << 20 } else { [20_000, 300_000, 3 << 20][commit % 3] };
        let len = |_| random.usize(max_len / 2..max_len);
        let lens: Vec<_> = (0..if commit < 9 { 2 } else { 3 }).map(len).collect();
        let content = |len: usize| Bytes::from(len.to_string().repeat(len / 7));
        let batch =
            adding(lane(1, 9), contents.len() as u64 + 1, lens.into_iter().map(content).collect());
        store.commit(&batch).unwrap();
        contents.extend(batch.contents);
    }
    for _ in 0..2 {
        let entries = store.entries(lane(1, 9), Span::after(0), EVERYTHING).unwrap().entries;
        assert!(entries.iter().all(|entry| entry.damage.is_none()));
        assert!(entries.iter().map(|entry| &entry.content).eq(&contents));
        drop(store);
        store = fixture.open();
    }
}

#[test]
fn a_drained_database_shrinks() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    for n in 1..=2400 {
        let batch = adding(lane(1, 9), n, vec![vec![0; FILE_THRESHOLD - 1].into()]);
        store.commit(&Batch { sync: false, ..batch }).unwrap();
    }
    let size = || fs::metadata(fixture.path("store.db")).unwrap().len();
    assert!(size() > 20 << 20);
    store
        .commit(&changing(vec![Change::Remove { lane: lane(1, 9), span: Span::after(0) }]))
        .unwrap();
    while store.tidy().unwrap() {}
    assert!(size() < 5 << 20, "{}", size());
}

#[test]
fn no_content_file_goes_while_a_backup_is_under_way() {
    let fixture = Fixture::new();
    fixture.open().commit(&adding(lane(1, 9), 1, vec![bulk(1)])).unwrap();
    let mut store = fixture.open();
    let backup = store.backup().unwrap();
    store
        .commit(&changing(vec![Change::Remove { lane: lane(1, 9), span: Span::after(0) }]))
        .unwrap();
    assert!(!store.tidy().unwrap() && fixture.content_files().len() == 1);
    drop(backup);
    assert!(store.tidy().unwrap() && fixture.content_files().is_empty());
}

#[test]
fn similar_entries_share_a_row_and_outlast_its_file() {
    let fixture = Fixture::new();
    let lane = lane(1, 9);
    let mut store = fixture.open();
    let bodies = |first: u64| (first..first + 300).map(|n| Bytes::from(n.to_string()));
    for first in (1..7000).step_by(1000) {
        let mut batch =
            adding(lane, first, bodies(first).chain([vec![0; 9 << 20].into()]).collect());
        for change in &mut batch.changes {
            if let Change::Add { arrived, envelope, .. } = change {
                *arrived = 7;
                *envelope = "alike".into();
            }
        }
        batch.changes.push(Change::Remove { lane, span: Span::only(first + 300) });
        store.commit(&batch).unwrap();
    }
    let rows = store.db.query_row("SELECT count(*) FROM pack", [], |row| row.get(0));
    assert_eq!(rows, Ok(7 * 3));
    while store.tidy().unwrap() {}
    assert_eq!(fixture.content_files().len(), 5);
    let entries = store.entries(lane, Span::after(0), EVERYTHING).unwrap().entries;
    assert!(entries.iter().all(|entry| entry.damage.is_none()));
    assert!(
        entries.into_iter().map(|entry| entry.content).eq((1..7000).step_by(1000).flat_map(bodies))
    );
}

#[test]
fn a_file_is_written_over_only_once_its_release_is_synced_and_no_backup_needs_it() {
    use std::os::unix::fs::MetadataExt;
    let fixture = Fixture::new();
    let lane = lane(1, 9);
    let mut store = fixture.open();
    let add = |store: &mut SqliteStore, n: u64| {
        store
            .commit(&adding(lane, n, vec![vec![n as u8; (10 << 20) - n as usize].into()]))
            .unwrap();
        store.files.path(to_i64(n)).metadata().unwrap().ino()
    };
    let removal = |n| changing(vec![Change::Remove { lane, span: Span::only(n) }]);
    let [first, second, _] = [1, 2, 3].map(|n| add(&mut store, n));
    store.commit(&Batch { sync: false, ..removal(1) }).unwrap();
    assert_ne!(add(&mut store, 4), first);
    let backup = store.backup().unwrap();
    store.commit(&removal(2)).unwrap();
    assert_eq!(add(&mut store, 5), first);
    assert_ne!(add(&mut store, 6), second);
    drop((backup, store));
    assert_eq!(damage(&mut fixture.open()), [None; 4]);
}

/// Returns the numbers of the bodies of which any part is in a file under `dir`.
fn bodies_on_disk(dir: &Path) -> std::collections::BTreeSet<u64> {
    let mut found = std::collections::BTreeSet::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(bodies_on_disk(&path));
        } else if !path.ends_with("store.db-shm") {
            let bytes = fs::read(path).unwrap();
            let markers =
                bytes.windows(12).filter(|part| part.starts_with(b"<body") && part[11] == b'>');
            found.extend(
                markers.filter_map(|part| str::from_utf8(&part[5..11]).ok()?.parse::<u64>().ok()),
            );
        }
    }
    found
}

#[test]
fn removed_bodies_reach_no_backup_and_leave_the_files() {
    for seed in 0..3 {
        let fixture = Fixture::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut store = fixture.open();
        let mut live = Vec::new();
        let mut next = 1;
        for round in 0..4 {
            for _ in 0..40 {
                let max_repeats = [3, 30, 300, 3000][random.usize(..4)];
                let numbers = next..next + random.u64(1..30);
                let body = |n| format!("<body{n:06}>").repeat(random.usize(2..=max_repeats)).into();
                store
                    .commit(&adding(lane(1, 9), next, numbers.clone().map(body).collect()))
                    .unwrap();
                live.extend(numbers.clone());
                next = numbers.end;
            }
            random.shuffle(&mut live);
            for some in live.split_off(live.len() / 4).chunks(50) {
                let remove = |&n| Change::Remove { lane: lane(1, 9), span: Span::only(n) };
                let changes = some.iter().map(remove).collect();
                store.commit(&Batch { changes, sync: random.bool(), ..Batch::default() }).unwrap();
            }
            let expected = live.iter().copied().collect();
            let copy = fixture.dir.path().with_file_name(format!("copy{round}"));
            store.backup().unwrap().write(&copy, Vec::new()).unwrap();
            assert_eq!(bodies_on_disk(&copy), expected, "in the backup, seed {seed}");
            let mut restored = SqliteStore::open(&DataDir::lock(&copy).unwrap()).unwrap();
            assert_eq!(damage(&mut restored), vec![None; live.len()]);

            if round % 2 == 1 {
                drop(store);
                store = fixture.open();
            }
            while store.erase_residue().unwrap() {}
            assert_eq!(bodies_on_disk(fixture.dir.path()), expected, "in the store, seed {seed}");
            assert_eq!(damage(&mut store), vec![None; live.len()]);
        }
    }
}
