//! `tests/interop/test_postgres.py` starts a server, and runs these against it.

use super::*;
use crate::durable::Durable;
use xmitq_store::conformance::{self, adding, lane};
use xmitq_store::{Change, Finding, Span, Store, StoreError};

/// Returns a function that gives a new handle on the same new schema at each call.
fn database() -> impl Fn() -> Database {
    let name = uuid::Uuid::new_v4().simple().to_string().parse().unwrap();
    let url = std::env::var("XMITQ_TEST_POSTGRES").unwrap();
    move || {
        Database::new(url.parse().unwrap(), Encryption::Never, "", &name, Duration::from_secs(60))
            .unwrap()
    }
}

/// Opens the store. If it is already open, this ends that lease, as the server does for a frozen
/// agent.
fn seize(db: Database) -> PostgresStore {
    let mut contender = Contender::new(db.clone());
    loop {
        match contender.open(None) {
            Err(StoreError::HeldByOther(_)) => db.block_on(lease::end(&db)),
            opened => return opened.unwrap(),
        }
    }
}

conformance::suite!(
    #[ignore = "needs PostgreSQL"]
    |rule| {
        let database = database();
        rule(&|| Box::new(seize(database())));
    }
);

fn execute(store: &PostgresStore, sql: &str) {
    store.db.block_on(async { store.db.connect().await.unwrap().batch_execute(sql).await.unwrap() })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_epoch_alone_stops_an_owner_that_still_has_its_connections() {
    let database = database();
    let lane = lane(1, 9);
    let mut store = seize(database());
    execute(&store, "UPDATE store SET epoch = epoch + 1");
    assert!(matches!(
        store.commit(&adding(lane, 1, vec!["x".into()])),
        Err(StoreError::Superseded)
    ));
    assert_eq!(seize(database()).lanes().unwrap(), []);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn reading_ahead_gives_what_reading_each_would() {
    let mut store = seize(database()());
    let lane = lane(1, 9);
    store.commit(&adding(lane, 1, vec!["x".into(); 2500])).unwrap();
    for gone in [7, 1003] {
        let remove = Change::Remove { lane, span: Span::only(gone) };
        store.commit(&conformance::changing(vec![remove])).unwrap();
        for n in 1..2600 {
            let page = store.entries(lane, Span::only(n), conformance::EVERYTHING).unwrap();
            let found: Vec<_> = page.entries.iter().map(|entry| entry.n).collect();
            assert_eq!(found, Vec::from_iter((n != 7 && n != gone && n <= 2500).then_some(n)));
            assert_eq!(store.count(lane, Span::only(n)).unwrap(), found.len() as u64);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_has_forgotten_commits_or_the_store_is_noticed() {
    let db = database()();
    let lane = lane(1, 9);
    let mut store = seize(db.clone());
    store.commit(&adding(lane, 1, vec!["x".into()])).unwrap();
    execute(&store, "UPDATE store SET commits = 0");
    let mut store = seize(db.clone());
    assert_eq!(store.take_findings(), [Finding::ForgottenCommits(1)]);
    db.destroy().unwrap();
    drop(store);
    let mut contender = Contender::new(db);
    let mut tries = std::iter::repeat_with(|| contender.open(None).err().unwrap());
    let error = tries.find(|error| !matches!(error, StoreError::HeldByOther(_)));
    assert!(matches!(error, Some(StoreError::NotInDatabase(..))));
}

#[tokio::test]
async fn a_task_may_drop_the_last_handle_on_the_database() {
    let url = "host=localhost".parse().unwrap();
    let name = "A".parse().unwrap();
    let database = Database::new(url, Encryption::Never, "", &name, Duration::ZERO).unwrap();
    assert!(tokio::spawn(async move { drop(database) }).await.is_ok());
}
