//! Opening the connection through which a store reads and commits.

use super::database::Database;
use super::lease::Lease;
use super::prepared::PreparedSession;
use super::schema::Owner;
use super::session::Session;
use super::{read, schema, settings, write};
use xmitq_store::{CreationBan, Result, StoreError};

/// A queue's statistics are always out of date, so the planner is made to use the indexes. Time
/// limits are turned off, because a role's limits would cut a long commit or a backup short.
const SETTINGS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('statement_timeout', 'lock_timeout',
        'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout');";

/// `synchronous_commit` is set for the session even if the server's value is safe, because a reload
/// of the server's configuration could lower that value.
const SYNCHRONOUS: &str = "SELECT set_config('synchronous_commit',
    CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
    false)";

/// Opens the store as its new owner, which raises the epoch. Also returns warnings about the
/// server's settings.
pub async fn as_new_owner(
    db: &Database,
    lease: &Lease,
    ban: Option<&CreationBan>,
) -> Result<(PreparedSession, Owner, Vec<String>)> {
    let session = connect_writer(db, lease).await?;
    prepare_schema(db, &session, ban).await?;
    let owner = schema::raise_epoch(&session).await?;
    let warnings = settings::warnings(&session).await?;
    Ok((prepare_statements(session).await?, owner, warnings))
}

/// Reconnects as the same owner. Also returns what the table `store` holds now.
pub async fn as_same_owner(
    db: &Database,
    lease: &Lease,
    owner: Owner,
) -> Result<(PreparedSession, Owner)> {
    let session = connect_writer(db, lease).await?;
    let found = schema::confirm_owner(&session, owner).await?;
    Ok((prepare_statements(session).await?, found))
}

/// Opens a read-only view of the store as it is now.
pub async fn snapshot(db: &Database) -> Result<(PreparedSession, Owner)> {
    let session = db.connect().await?;
    session.batch_execute(SETTINGS).await?;
    session.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let owner = schema::owner(&session).await?;
    Ok((prepare_statements(session).await?, owner))
}

async fn connect_writer(db: &Database, lease: &Lease) -> Result<Session> {
    let session = db.connect().await?;
    lease.become_writer(db, &session).await?;
    session.batch_execute(&format!("{SETTINGS} {SYNCHRONOUS}")).await?;
    Ok(session)
}

/// Creates the tables if there are none and that is allowed, and checks their format.
async fn prepare_schema(db: &Database, session: &Session, ban: Option<&CreationBan>) -> Result<()> {
    let found = schema::find(db.schema(), session).await?;
    if !found.has_store {
        if db.has_seen_store() {
            let remedy = "the store was there earlier while this agent was running, but has since \
                disappeared; restore the store, or restart this agent"
                .into();
            return Err(StoreError::NotInDatabase(db.schema().into(), remedy));
        }
        if let Some(ban) = ban {
            return Err(schema::no_store_error(db.schema(), ban));
        }
        schema::create(session, db.schema(), found.has_schema).await?;
    }
    db.set_store_seen();
    schema::check_format(session).await?;
    schema::set_replica_identity(session).await
}

async fn prepare_statements(session: Session) -> Result<PreparedSession> {
    PreparedSession::new(session, &[read::STATEMENTS, write::STATEMENTS].concat()).await
}
