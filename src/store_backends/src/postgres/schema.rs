//! The tables, their keys, and the row that says who owns them.

use super::session::Session;
use super::session::db_error;
use super::*;

pub const FORMAT: i32 = 1;

/// Contents are neither compressed nor moved out of their rows while they fit a page. Vacuum goes
/// by the number of removals, since a queue's size says nothing of its traffic.
const TABLES: &str = "
    CREATE TABLE store (
        id bytea NOT NULL, format int NOT NULL, epoch bigint NOT NULL, commits bigint NOT NULL);
    CREATE TABLE lane (lane bytea PRIMARY KEY, depth bigint NOT NULL) WITH (fillfactor = 50);
    CREATE TABLE entry (
        n bigint NOT NULL, arrived bigint NOT NULL, expiry bigint, shared bigint, size int NOT NULL,
        content_crc int NOT NULL, envelope_crc int NOT NULL, lane bytea NOT NULL, tag bytea,
        envelope bytea NOT NULL, content bytea, PRIMARY KEY (lane, n))
        WITH (toast_tuple_target = 8160,
            autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000);
    CREATE INDEX expiring ON entry (lane, expiry, n) WHERE expiry IS NOT NULL;
    CREATE INDEX tagged ON entry (tag, n) WHERE tag IS NOT NULL;
    CREATE TABLE shared (id bigint PRIMARY KEY, entries bigint NOT NULL, content bytea NOT NULL);
    CREATE INDEX unused ON shared (id) WHERE entries = 0;
    CREATE TABLE record (key bytea PRIMARY KEY, crc int NOT NULL, value bytea NOT NULL)
        WITH (fillfactor = 70);
    ALTER TABLE entry ALTER content SET STORAGE EXTERNAL;
    ALTER TABLE shared ALTER content SET STORAGE EXTERNAL;";

/// The table `store` has no primary key. Without this, a publication that covers it forbids every
/// update. The change is left to a later opening if a backup is reading the table, or if the role
/// does not own it.
const REPLICA_IDENTITY: &str = "DO $$ BEGIN
    IF (SELECT relreplident <> 'f' FROM pg_class WHERE oid = 'store'::regclass) THEN
        SET LOCAL lock_timeout = '500ms';
        ALTER TABLE store REPLICA IDENTITY FULL;
    END IF;
    EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN NULL;
    END $$";

pub fn lane_key(LaneKey { queue, lane }: LaneKey) -> Vec<u8> {
    [&queue.0[..], &[lane.index() as u8]].concat()
}

/// It holds the lane, so that a search by tag has just one index to choose.
pub fn tag_key(lane: LaneKey, tag: u32) -> Vec<u8> {
    [lane_key(lane), tag.to_be_bytes().into()].concat()
}

pub fn record_key(space: Space, key: &[u8]) -> Vec<u8> {
    [&space.0.to_be_bytes(), key].concat()
}

pub struct Found {
    has_schema: bool,
    pub has_store: bool,
}

pub async fn find(db: &Database, session: &Session) -> Result<Found> {
    let sql = "SELECT to_regnamespace($1) IS NOT NULL, to_regclass('store') IS NOT NULL";
    let row = session.query_one(sql, &[&db.schema()]).await.map_err(db_error)?;
    Ok(Found {
        has_schema: row.try_get(0).map_err(db_error)?,
        has_store: row.try_get(1).map_err(db_error)?,
    })
}

pub fn absent(db: &Database, ban: &CreationBan) -> StoreError {
    let remedy = format!("check `postgres` in [store], and the agent's `name`. {ban}");
    StoreError::NotInDatabase(db.schema().into(), remedy)
}

/// Makes the tables if there are none, and refuses those of another format.
pub async fn prepare(db: &Database, session: &Session, ban: Option<&CreationBan>) -> Result<()> {
    match (find(db, session).await?, ban) {
        (Found { has_store: true, .. }, _) => {}
        _ if db.has_seen_store() => {
            let remedy = "it had one before, so restore that, or restart this agent".into();
            return Err(StoreError::NotInDatabase(db.schema().into(), remedy));
        }
        (_, Some(ban)) => return Err(absent(db, ban)),
        (found, None) => create(session, db.schema(), found.has_schema).await?,
    }
    db.see_store();
    match session
        .query_one("SELECT format FROM store", &[])
        .await
        .map_err(db_error)?
        .try_get(0)
        .map_err(db_error)?
    {
        FORMAT => Ok(session.batch_execute(REPLICA_IDENTITY).await.map_err(db_error)?),
        found => Err(StoreError::Format { found: i32::cast_unsigned(found), known: FORMAT as u32 }),
    }
}

/// A role that is given its schema need not be allowed to make one.
async fn create(session: &Session, schema: &str, has_schema: bool) -> Result<()> {
    let first = if has_schema { String::new() } else { format!("CREATE SCHEMA {schema};") };
    let id = uuid::Uuid::new_v4().simple();
    let row = format!("INSERT INTO store VALUES (decode('{id}', 'hex'), {FORMAT}, 0, 0)");
    session.batch_execute(&format!("{first} {TABLES} {row}")).await.map_err(db_error)
}

async fn owner_from(session: &Session, sql: &str) -> Result<Owner> {
    let damaged = || StoreError::Damaged("the table `store` has no valid row".into());
    let row = session.query_typed(sql, &[]).await.map_err(db_error)?.pop().ok_or_else(damaged)?;
    session.check_replicated()?;
    let id = row.try_get::<_, &[u8]>(0).map_err(db_error)?.try_into().map_err(|_| damaged())?;
    Ok(Owner {
        id: StoreId(id),
        epoch: row.try_get(1).map_err(db_error)?,
        commits: row.try_get(2).map_err(db_error)?,
    })
}

pub async fn owner(session: &Session) -> Result<Owner> {
    owner_from(session, "SELECT id, epoch, commits FROM store").await
}

pub async fn raise_epoch(session: &Session) -> Result<Owner> {
    owner_from(session, "UPDATE store SET epoch = epoch + 1 RETURNING id, epoch, commits").await
}

/// A commit whose connection was ended is visible before a replica has it. Writing the row once
/// more waits for the replica.
pub async fn confirm(session: &Session, ours: Owner) -> Result<Owner> {
    session
        .execute("UPDATE store SET epoch = epoch WHERE epoch = $1", &[&ours.epoch])
        .await
        .map_err(db_error)?;
    owner(session).await
}
