use super::write::FILE_THRESHOLD;
use super::*;
use crate::store::conformance::{self, EVERYTHING, adding, changing, lane};
use std::fs;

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

fn bulk(fill: u8) -> Bytes {
    vec![fill; FILE_THRESHOLD].into()
}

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
    store.db.execute("UPDATE entry SET envelope = x'ff' WHERE n = 6", []).unwrap();

    let (flipped, missing) = (Some(Damage::Checksum), Some(Damage::Missing));
    assert_eq!(damage(&mut store), [flipped, None, missing, flipped, None, flipped]);
    fs::remove_file(file).unwrap();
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
    let (live, crashed) = (Fixture::new(), Fixture::new());
    let mut store = live.open();
    store.commit(&adding(lane(1, 9), 1, vec!["first".into()])).unwrap();
    store.commit(&adding(lane(1, 9), 2, vec!["second".into()])).unwrap();
    store.commit(&adding(lane(1, 9), 3, vec![bulk(3)])).unwrap();
    fs::create_dir(crashed.path("content")).unwrap();
    for name in ["store.db", "commits", "content/0000000000000003"] {
        fs::copy(live.path(name), crashed.path(name)).unwrap();
    }
    let mut log = fs::read(live.path("store.db-wal")).unwrap();
    let second = log.windows(6).position(|bytes| bytes == b"second").unwrap();
    log[second] ^= 1;
    fs::write(crashed.path("store.db-wal"), log).unwrap();

    let mut store = crashed.open();
    assert_eq!((store.lost_commits(), damage(&mut store).len()), (2, 1));
    assert_eq!(crashed.content_files()[0].extension().unwrap(), "orphan");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let fixture = Fixture::new();
    fixture.open().db.pragma_update(None, "user_version", schema::FORMAT + 1).unwrap();
    let read = || ["store.db", "commits"].map(|name| fs::read(fixture.path(name)).unwrap());
    let before = read();
    assert!(matches!(SqliteStore::open(&fixture.dir), Err(StoreError::Newer { .. })));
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
            .commit(&adding(lane(1, 9), first, vec!["old".into(), vec![0; 5 << 20].into()]))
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
fn a_drained_database_shrinks() {
    let fixture = Fixture::new();
    let mut store = fixture.open();
    for n in 1..=400 {
        let batch = adding(lane(1, 9), n, vec![vec![0; 80 << 10].into()]);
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
fn a_store_of_format_1_is_upgraded_whole() {
    let fixture = Fixture::new();
    fixture.open().commit(&adding(lane(1, 9), 1, vec!["a".into(), bulk(2)])).unwrap();
    let undo = "DROP INDEX expiring; ALTER TABLE entry DROP COLUMN expiry; PRAGMA user_version = 1";
    Connection::open(fixture.path("store.db")).unwrap().execute_batch(undo).unwrap();
    let mut store = fixture.open();
    store.commit(&adding(lane(1, 9), 3, vec!["c".into()])).unwrap();
    assert_eq!(damage(&mut store), [None; 3]);
}

#[test]
fn no_content_file_goes_while_a_backup_is_under_way() {
    let fixture = Fixture::new();
    fixture.open().commit(&adding(lane(1, 9), 1, vec![bulk(1)])).unwrap();
    let mut store = fixture.open();
    let backup = store.backup();
    store
        .commit(&changing(vec![Change::Remove { lane: lane(1, 9), span: Span::after(0) }]))
        .unwrap();
    assert!(!store.tidy().unwrap() && fixture.content_files().len() == 1);
    drop(backup);
    assert!(store.tidy().unwrap() && fixture.content_files().is_empty());
}
