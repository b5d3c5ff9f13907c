//! The connection that reads and commits, with its prepared statements.

use super::session::Session;
use super::session::db_error;
use super::*;
use std::collections::BTreeMap;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};

/// A queue's statistics are always out of date, so the planner is left only the indexes. The
/// time limits of a role would cut a long commit or a backup short.
const SETTINGS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('statement_timeout', 'lock_timeout',
        'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout');";

/// It is set even where the server's value will do, since a reload there could lower that.
const SYNCHRONOUS: &str = "SELECT set_config('synchronous_commit',
    CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
    false)";

pub type Parameters<'a> = [&'a (dyn ToSql + Sync)];

pub struct Link {
    pub session: Session,
    statements: BTreeMap<&'static str, Statement>,
}

impl Link {
    /// Raises the epoch. Also returns what is unsafe in the server's settings.
    pub async fn open(
        db: &Database,
        lease: &Lease,
        ban: Option<&CreationBan>,
    ) -> Result<(Self, Owner, Vec<String>)> {
        let session = writer(db, lease).await?;
        schema::prepare(db, &session, ban).await?;
        let (owner, doubts) =
            (schema::raise_epoch(&session).await?, settings::doubts(&session).await?);
        Ok((Self::new(session).await?, owner, doubts))
    }

    /// Also returns what the table `store` holds.
    pub async fn resume(db: &Database, lease: &Lease, owner: Owner) -> Result<(Self, Owner)> {
        let session = writer(db, lease).await?;
        let found = schema::confirm(&session, owner).await?;
        Ok((Self::new(session).await?, found))
    }

    pub async fn snapshot(db: &Database) -> Result<(Self, Owner)> {
        let session = db.connect().await?;
        session.batch_execute(SETTINGS).await.map_err(db_error)?;
        session
            .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await
            .map_err(db_error)?;
        let owner = schema::owner(&session).await?;
        Ok((Self::new(session).await?, owner))
    }

    async fn new(session: Session) -> Result<Self> {
        let all = || read::STATEMENTS.iter().chain(write::STATEMENTS).copied();
        let prepared = futures_util::future::try_join_all(all().map(|sql| session.prepare(sql)));
        let statements = all().zip(prepared.await.map_err(db_error)?).collect();
        Ok(Self { session, statements })
    }

    pub fn statement(&self, sql: &str) -> Result<&Statement> {
        let unknown = || StoreError::Database("a statement has not been prepared".into());
        self.statements.get(sql).ok_or_else(unknown)
    }

    /// It is sent when it is first polled.
    pub async fn query(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Vec<Row>> {
        self.session.query(self.statement(sql)?, parameters).await.map_err(db_error)
    }
}

async fn writer(db: &Database, lease: &Lease) -> Result<Session> {
    let session = db.connect().await?;
    lease.become_writer(db, &session).await?;
    session.batch_execute(&format!("{SETTINGS} {SYNCHRONOUS}")).await.map_err(db_error)?;
    Ok(session)
}
