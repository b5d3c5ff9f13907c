//! The lease, which decides the active agent: the one whose connection holds an advisory lock.
//!
//! The server ends that connection when the agent dies, or is silent for `takeover_after`. So only
//! the server's clock counts, and an idle agent writes nothing. The lease only decides who opens the
//! store. The owner epoch is what keeps a former owner from writing.

use super::POLL;
use super::database::Database;
use super::session::{Session, get, with_timeout};
use ring::digest::{SHA256, digest};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use xmitq_store::{Result, StoreError};

/// This many heartbeats are sent in each `takeover_after`.
const HEARTBEATS_PER_TIMEOUT: u32 = 6;

/// The server process whose connection holds the lease.
#[derive(Clone, Copy)]
pub struct BackendPid(i32);

/// A lease that this agent holds, and renews until this is dropped.
pub struct Lease {
    pid: BackendPid,
    /// Once the lease is lost, this says why.
    lost: watch::Receiver<Option<String>>,
    heartbeat: AbortHandle,
}

#[derive(Clone, Copy)]
enum Lock {
    /// The active agent holds this lock.
    Lease,
    /// The connection that commits holds this lock.
    Writer,
}

impl Lock {
    fn key(self, db: &Database) -> i64 {
        let hash = digest(&SHA256, &[&[self as u8], db.schema().as_bytes()].concat());
        i64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
    }
}

/// Expands to a subquery for the process that holds the lock with this key.
macro_rules! holder_of {
    ($key:literal) => {
        concat!(
            "(SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
              AND classid::bigint << 32 | objid::bigint = ",
            $key,
            ")"
        )
    };
}

/// Opens a connection that the server ends if it falls silent.
pub async fn connect(db: &Database) -> Result<Session> {
    let session = db.connect().await?;
    let millis = db.takeover_after().as_millis();
    let sql = format!("SET idle_session_timeout = {millis}");
    with_timeout(db.takeover_after(), session.batch_execute(&sql)).await?;
    Ok(session)
}

/// Takes the lease, or fails with [`StoreError::HeldByOther`]. This is one simple query, because the
/// server's idle timer does not run between the parts of an extended query.
pub async fn try_take(db: &Database, session: &Session) -> Result<BackendPid> {
    let sql = format!(
        concat!(
            "SELECT CASE WHEN pg_try_advisory_lock('{key}'::bigint) THEN pg_backend_pid() END, to_regclass('store'),
             (SELECT concat(application_name, ' at ', coalesce(host(client_addr), 'the database''s host'))
              FROM pg_stat_activity WHERE pid = ",
            holder_of!("'{key}'::bigint"),
            ")"
        ),
        key = Lock::Lease.key(db)
    );
    let row = with_timeout(db.takeover_after(), session.simple_query_row(&sql)).await?;
    let column = |index: usize| row.as_ref()?.try_get(index).ok()?;
    let own_pid = column(0).and_then(|pid| pid.parse().ok());
    let has_store = column(1).is_some();
    let holder = column(2).unwrap_or("an unknown process that has just disconnected");
    if has_store {
        db.set_store_seen();
    }
    own_pid.map(BackendPid).ok_or_else(|| StoreError::HeldByOther(holder.into()))
}

/// Ends the connection that holds the lease, as the server does when an agent is frozen.
#[cfg(test)]
pub async fn end(db: &Database) {
    let sql = concat!("SELECT pg_terminate_backend(", holder_of!("$1"), ", 1000)");
    db.connect().await.unwrap().execute(sql, &[&Lock::Lease.key(db)]).await.unwrap();
}

impl Lease {
    /// Starts the heartbeat that keeps a lease which [`try_take`] has just taken.
    pub fn start_heartbeat(db: &Database, session: Session, pid: BackendPid) -> Self {
        let (set_lost, lost) = watch::channel(None);
        let timeout = db.takeover_after();
        let heartbeat = tokio::spawn(async move {
            let why = loop {
                match with_timeout(timeout, session.batch_execute("SELECT")).await {
                    Ok(()) => tokio::time::sleep(timeout / HEARTBEATS_PER_TIMEOUT).await,
                    Err(StoreError::Unreachable(why)) => break why,
                    Err(error) => break error.to_string(),
                }
            };
            set_lost.send_replace(Some(why));
        });
        Self { pid, lost, heartbeat: heartbeat.abort_handle() }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.borrow().is_some()
    }

    /// Runs `work`, and gives up on it as soon as the lease is lost.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut lost = self.lost.clone();
        tokio::select! {
            biased;
            why = lost.wait_for(Option::is_some) => {
                let why = why.ok().and_then(|why| why.clone());
                Err(StoreError::Unreachable(why.unwrap_or_default()))
            }
            outcome = work => outcome,
        }
    }

    /// Makes `session` the connection that commits. This ends the previous writer's connection and
    /// waits until it has closed, because a frozen agent may have left it in the middle of a
    /// transaction.
    pub async fn become_writer(&self, db: &Database, session: &Session) -> Result<()> {
        let sql = concat!(
            "SELECT CASE WHEN $1 IS DISTINCT FROM ",
            holder_of!("$2"),
            " THEN NULL WHEN pg_try_advisory_lock($3) THEN true WHEN pg_terminate_backend(",
            holder_of!("$3"),
            ") THEN false ELSE false END"
        );
        let lease = Lock::Lease.key(db);
        let writer = Lock::Writer.key(db);
        loop {
            let row = session.query_one(sql, &[&self.pid.0, &lease, &writer]).await?;
            // True means that this session has the writer's lock, and false that another session
            // had it. NULL means that this agent no longer holds the lease.
            match get(&row, 0)? {
                Some(true) => return Ok(()),
                Some(false) => tokio::time::sleep(POLL / 10).await,
                None => {
                    return Err(StoreError::Unreachable(
                        "this agent has lost the database lock that made it the active agent"
                            .into(),
                    ));
                }
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.heartbeat.abort();
    }
}
