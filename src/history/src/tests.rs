//! Tests of the log and its search, on a simulated store.

use crate::journeys::{End, Link, Paths};
use crate::{Fate, IdDigest, Limits, Log, Page, Recorder, Search, Source};
use std::time::Duration;
use xmitq_core::message::{Content, Envelope, Headers, Id, Lane, Name, Priority, StoreId};
use xmitq_core::wire::trace::{Crossing, EventKind};
use xmitq_store::simulated::{Disk, Image, SimulatedStore};
use xmitq_store::{Batch, Change, Space, Span, Store};

const KEEP: Duration = Duration::from_secs(1600);
const UNLIMITED: Limits = Limits { max_size: u64::MAX, oldest_time: 0 };

struct Fixture {
    store: SimulatedStore,
    log: Log,
    recorder: Recorder,
    queue: Name,
    last_n: u64,
    now: u64,
}

fn lane() -> Lane {
    Lane::persistent(Priority::default())
}

fn content(id: Id, correlation_id: Option<Id>) -> Content {
    Content::new(&Headers { id: Some(id), correlation_id, ..Headers::default() }, b"").unwrap()
}

impl Fixture {
    fn new() -> Self {
        let mut store = Disk::new(Image::empty(StoreId([1; 16]))).open();
        let mut recorder = Recorder::default();
        recorder.set_enabled(true);
        let log = Log::load(&mut store).unwrap();
        Self { store, log, recorder, queue: "Q".parse().unwrap(), last_n: 0, now: 1 }
    }

    fn enter(&mut self, source: Source, content: &Content) {
        self.last_n += 1;
        let entry = ((&self.queue, lane()), self.last_n);
        self.recorder.entered(self.now, source, entry, &Envelope::default(), content);
    }

    fn put(&mut self, id: impl Into<Id>) {
        self.enter(Source::put(Some("ann")), &content(id.into(), None));
    }

    fn apply(&mut self, changes: Vec<Change>) {
        self.store.commit(&Batch { contents: Vec::new(), changes, sync: true }).unwrap();
    }

    fn commit(&mut self) {
        let changes = self.log.append(&mut self.recorder, self.now, KEEP);
        self.apply(changes);
    }

    fn trim(&mut self, limits: &Limits) {
        while self.log.needs_trimming(limits) {
            let changes = self.log.trim(&mut self.store, limits).unwrap();
            self.apply(changes);
        }
    }

    fn read_all(&mut self, mut search: Search) -> Search {
        let page = self.log.read(&mut self.store, 0, usize::MAX, &UNLIMITED).unwrap();
        search.read(&page);
        search
    }

    fn count(&mut self, id: &str) -> usize {
        self.read_all(Search::for_ids([id])).stays().len()
    }

    fn record_sizes(&mut self) -> Vec<usize> {
        let records = self.store.records(Space::HISTORY, &[], usize::MAX).unwrap();
        records.iter().map(|(_, value)| value.len()).collect()
    }
}

#[test]
fn an_id_of_any_type_is_found_by_its_text() {
    let mut fixture = Fixture::new();
    let long = "x".repeat(100_000);
    let ids = [
        Id::U64(7),
        "007".into(),
        vec![0xab, 1].into(),
        Id::Uuid(uuid::Uuid::max()),
        long.as_str().into(),
    ];
    for id in &ids {
        fixture.enter(Source::AGENT, &content(id.clone(), Some(id.clone())));
    }
    fixture.commit();
    assert!(fixture.log.size() < 300);
    for id in ids.map(|id| id.to_string()) {
        let found = fixture.read_all(Search::for_ids([id.as_str()]));
        assert_eq!(Vec::from_iter(found.stays().iter().map(|stay| stay.id.as_ref())), [Some(&id)]);
        assert_eq!(fixture.read_all(Search::for_correlation_id(&id)).stays().len(), 1);
    }
    assert_eq!(fixture.count("8"), 0);
}

#[test]
fn a_reader_sees_each_event_once_while_records_are_merged_and_the_log_is_reopened() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fixture = Fixture::new();
        let mut search = Search::for_ids(["wanted"]);
        let mut page = Page::default();
        for _ in 0..1500 {
            let others = if random.u8(..200) == 0 { random.u64(..9000) } else { random.u64(..3) };
            (0..others).for_each(|other| fixture.put(other));
            fixture.put("wanted");
            fixture.commit();
            match random.u16(..1000) {
                0 => fixture.log = Log::load(&mut fixture.store).unwrap(),
                1..100 => {
                    page = fixture.log.read(&mut fixture.store, page.next, 1, &UNLIMITED).unwrap();
                    search.read(&page);
                }
                _ => {}
            }
        }
        search.read(
            &fixture.log.read(&mut fixture.store, page.next, usize::MAX, &UNLIMITED).unwrap(),
        );
        assert_eq!(search.stays().len(), 1500, "seed {seed}");
        let sizes = fixture.record_sizes();
        assert_eq!(sizes.iter().sum::<usize>() as u64, fixture.log.size(), "seed {seed}");
        assert!(sizes.len() < 1000, "seed {seed}: {} records were not merged", sizes.len());
    }
}

#[test]
fn the_log_stays_within_its_size_and_its_age() {
    let mut fixture = Fixture::new();
    let by_size = Limits { max_size: 100_000, ..UNLIMITED };
    for id in 0..20_000u64 {
        fixture.put(id);
        fixture.now += 1000;
        fixture.commit();
        fixture.trim(&by_size);
    }
    assert!((60_000..=100_000).contains(&fixture.record_sizes().iter().sum::<usize>()));
    assert_eq!((fixture.count("0"), fixture.count("19999")), (0, 1));

    // A record spans a sixteenth of `KEEP`, which is 100 of these messages.
    fixture.trim(&Limits { oldest_time: fixture.now - 500_000, ..UNLIMITED });
    assert_eq!((fixture.count("19390"), fixture.count("19501")), (0, 1));

    fixture.trim(&Limits { max_size: 0, ..UNLIMITED });
    for id in 0..300u64 {
        fixture.put(id);
        fixture.commit();
    }
    assert_eq!((fixture.count("19999"), fixture.count("0")), (0, 1));
}

#[test]
fn the_removal_of_a_span_ends_only_the_stays_on_that_queue() {
    let mut fixture = Fixture::new();
    let [channel, partner, other] = ["C", "P", "OTHER"].map(|name| name.parse::<Name>().unwrap());
    (0..3).for_each(|_| fixture.put("same"));
    fixture.commit();
    let fate = Fate::Sent { channel: &channel, partner: &partner, reason: None };
    fixture.recorder.all_left(2, (&other, lane()), Span::after(0), Fate::Expired);
    fixture.recorder.all_left(2, (&fixture.queue, lane()), Span { after: 1, through: 2 }, fate);
    fixture.commit();

    let search = fixture.read_all(Search::for_ids(["same"]));
    let paths = Paths::new(&other, &search);
    let is_sent =
        paths.for_user(|_| true).into_iter().map(|visit| matches!(visit.end, End::Sent(..)));
    assert_eq!(Vec::from_iter(is_sent), [false, true, false]);

    // A partner that guesses numbers learns nothing of the copies that are not its own.
    let link = Link { channel, partner: partner.clone() };
    let crossing = |n| Crossing { id: "same".into(), n, time: 0 };
    let is_told = |link: &Link, n| paths.before(link, &partner, &crossing(n)).is_some();
    assert_eq!([1, 2, 3].map(|n| is_told(&link, n)), [false, true, false]);
    assert!(!is_told(&Link { partner: other.clone(), ..link.clone() }, 2));
    assert!((0..4).all(|n| paths.after(&link, &crossing(n)).is_none()));
}

#[test]
fn a_search_keeps_the_newest_of_very_many_messages_with_one_id() {
    let mut fixture = Fixture::new();
    (0..25_000).for_each(|_| fixture.put("same"));
    let id = IdDigest::of(&content("same".into(), None));
    let all = (1..=25_000).map(|n| (n, id));
    fixture.recorder.left(2, (&fixture.queue, lane()), all, Fate::Got { user: "bob" });
    fixture.commit();
    let search = fixture.read_all(Search::for_ids(["same"]));
    assert!(search.has_overflowed());
    assert_eq!(search.stays().back().unwrap().n, 25_000);
    assert!(search.stays().iter().all(|stay| stay.left.as_ref().unwrap().kind == EventKind::Got));
}

#[test]
fn no_damage_to_a_record_makes_a_search_panic() {
    let mut fixture = Fixture::new();
    let agent: Name = "A".parse().unwrap();
    let message = content("id".into(), Some("c".into()));
    fixture.enter(Source::arrival(&agent, &agent, u64::MAX), &message);
    fixture.enter(Source::moved(1), &message);
    fixture.recorder.dropped(1, Source::moved(2), &message, "why");
    fixture.recorder.left(1, (&agent, lane()), [(2, IdDigest::of(&message))], Fate::Expired);
    fixture.recorder.all_left(1, (&fixture.queue, lane()), Span::after(0), Fate::Damaged);
    let record = fixture.recorder.take_records().concat();
    let link = Link { channel: agent.clone(), partner: agent.clone() };
    let crossing = Crossing { id: "id".into(), n: u64::MAX, time: 0 };
    let mut random = fastrand::Rng::with_seed(1);
    let mut found = 0;
    for _ in 0..20_000 {
        let mut damaged = record.clone();
        for _ in 0..random.usize(1..4) {
            let value = if random.bool() { random.u8(..12) } else { random.u8(..) };
            damaged[random.usize(..record.len())] = value;
        }
        let page = Page { records: vec![damaged.into()], ..Page::default() };
        for mut search in [Search::for_ids(["id"]), Search::for_correlation_id("c")] {
            search.read(&page);
            let paths = Paths::new(&agent, &search);
            found += paths.for_user(|_| true).len();
            found += paths
                .after(&link, &crossing)
                .into_iter()
                .chain(paths.before(&link, &agent, &crossing))
                .count();
        }
    }
    assert!(found > 20_000, "the damage left too little to search");
}

#[test]
fn digests_never_change_and_similar_ids_have_different_ones() {
    assert_eq!(
        hex::encode(IdDigest::of_bytes(b"order-2027-000001").to_bytes()),
        "99e903acd3d8ec4b"
    );
    let ids = (0..200_000).map(|n| format!("{:08}{:08}", n / 500, n % 500));
    let digests: std::collections::HashSet<_> =
        ids.map(|id| IdDigest::of_bytes(id.as_bytes()).to_bytes()).collect();
    assert_eq!(digests.len(), 200_000);
}
