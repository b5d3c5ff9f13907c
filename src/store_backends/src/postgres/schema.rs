//! The tables, their keys, and the row that says who owns them.

use super::session::{Session, get};
use xmitq_core::message::StoreId;
use xmitq_store::{CreationBan, LaneKey, Result, Space, StoreError};

const FORMAT: i32 = 1;

/// Contents are not compressed, and stay in their rows while they fit in a page. Vacuum is
/// triggered by the number of removals, because a queue's size says nothing about its traffic.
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

/// The table `store` has no primary key, so without this a logical replication publication that
/// covers it would forbid every update. The change waits until the store is next opened if a backup
/// is reading the table, or if the role does not own the table.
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

/// Returns the value of the column `tag`. It contains the lane, so that a search by tag has only
/// one index to choose.
pub fn tag_key(lane: LaneKey, tag: u32) -> Vec<u8> {
    [lane_key(lane), tag.to_be_bytes().into()].concat()
}

pub fn record_key(space: Space, key: &[u8]) -> Vec<u8> {
    [&space.0.to_be_bytes(), key].concat()
}

/// The one row of the table `store`.
#[derive(Clone, Copy, PartialEq)]
pub struct Owner {
    pub id: StoreId,
    /// Each agent that opens the store raises this, and a commit with an older epoch fails.
    pub epoch: i64,
    pub commits: i64,
}

impl Owner {
    pub fn after_commit(self) -> Self {
        Self { commits: self.commits + 1, ..self }
    }

    /// Returns the error that explains why the database has the row `found` in place of `self`.
    pub fn mismatch_error(self, found: Self) -> StoreError {
        if found.epoch > self.epoch { StoreError::Superseded } else { StoreError::Behind }
    }
}

/// Whether the schema exists, and whether it has the table `store`.
pub struct Presence {
    pub has_schema: bool,
    pub has_store: bool,
}

pub async fn find(schema: &str, session: &Session) -> Result<Presence> {
    let sql = "SELECT to_regnamespace($1) IS NOT NULL, to_regclass('store') IS NOT NULL";
    let row = session.query_one(sql, &[&schema]).await?;
    Ok(Presence { has_schema: get(&row, 0)?, has_store: get(&row, 1)? })
}

pub fn no_store_error(schema: &str, ban: &CreationBan) -> StoreError {
    let remedy = format!(
        "if the agent has used an embedded store until now, stop the agent and run `xmitq store \
         move --to postgres`; otherwise check `postgres` in [store] and the agent's `name`; {ban}"
    );
    StoreError::NotInDatabase(schema.into(), remedy)
}

/// Refuses a store of another format.
pub async fn check_format(session: &Session) -> Result<()> {
    let row = session.query_one("SELECT format FROM store", &[]).await?;
    let found: i32 = get(&row, 0)?;
    if found != FORMAT {
        return Err(StoreError::Format { found: found.cast_unsigned(), known: FORMAT as u32 });
    }
    Ok(())
}

pub async fn set_replica_identity(session: &Session) -> Result<()> {
    session.batch_execute(REPLICA_IDENTITY).await
}

/// Creates an empty store. The schema is created only if it is missing, because a role that is given
/// its schema need not be allowed to create one.
pub async fn create(session: &Session, schema: &str, has_schema: bool) -> Result<()> {
    let first = if has_schema { String::new() } else { format!("CREATE SCHEMA {schema};") };
    let id = uuid::Uuid::new_v4().simple();
    let row = format!("INSERT INTO store VALUES (decode('{id}', 'hex'), {FORMAT}, 0, 0)");
    session.batch_execute(&format!("{first} {TABLES} {row}")).await
}

async fn query_owner(session: &Session, sql: &str) -> Result<Owner> {
    let damaged = || {
        StoreError::Damaged(
            "the row with the store's ID is missing from the PostgreSQL table `store`".into(),
        )
    };
    let row = session.query_unprepared(sql).await?.pop().ok_or_else(damaged)?;
    session.check_replicated()?;
    let id = get::<&[u8]>(&row, 0)?.try_into().map_err(|_| damaged())?;
    Ok(Owner { id: StoreId(id), epoch: get(&row, 1)?, commits: get(&row, 2)? })
}

pub async fn owner(session: &Session) -> Result<Owner> {
    query_owner(session, "SELECT id, epoch, commits FROM store").await
}

pub async fn raise_epoch(session: &Session) -> Result<Owner> {
    query_owner(session, "UPDATE store SET epoch = epoch + 1 RETURNING id, epoch, commits").await
}

/// Reads the owner after a reconnection. A commit whose connection was ended is visible before a
/// replica has it, so this first writes the row again, which waits for the replica.
pub async fn confirm_owner(session: &Session, ours: Owner) -> Result<Owner> {
    session.execute("UPDATE store SET epoch = epoch WHERE epoch = $1", &[&ours.epoch]).await?;
    owner(session).await
}
