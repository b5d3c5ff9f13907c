//! Who is active: the agent whose connection holds an advisory lock.
//!
//! The server ends that connection when the agent dies, or says nothing for `takeover_after`. So
//! only the server's clock counts, and an idle agent writes nothing. The lease only settles who
//! opens the store. It is the owner epoch that keeps a former owner from writing.

use super::session::db_error;
use super::session::{Session, within};
use super::*;
use ring::digest::{SHA256, digest};
use tokio::sync::watch;
use tokio::task::AbortHandle;

/// So many heartbeats fit in `takeover_after`.
const BEATS: u32 = 6;

/// The process in the server that has the lease.
#[derive(Clone, Copy)]
pub struct Holder(i32);

pub struct Lease {
    holder: Holder,
    /// Why, once it is.
    lost: watch::Receiver<Option<String>>,
    heartbeat: AbortHandle,
}

#[derive(Clone, Copy)]
enum Lock {
    Lease,
    /// Of the connection that commits.
    Writer,
}

impl Lock {
    fn key(self, db: &Database) -> i64 {
        let hash = digest(&SHA256, &[&[self as u8], db.schema().as_bytes()].concat());
        i64::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
    }
}

/// The process that holds the lock with this key.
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

/// A connection that the server ends if it falls silent.
pub async fn connect(db: &Database) -> Result<Session> {
    let session = db.connect().await?;
    let millis = db.takeover_after().as_millis();
    let sql = format!("SET idle_session_timeout = {millis}");
    within(db.takeover_after(), async { Ok(session.batch_execute(&sql).await.map_err(db_error)?) })
        .await?;
    Ok(session)
}

/// One simple query, since the server's timer does not run between the parts of any other.
pub async fn try_take(db: &Database, session: &Session) -> Result<Holder> {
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
    let answer = within(db.takeover_after(), async {
        Ok(session.simple_query(&sql).await.map_err(db_error)?)
    });
    let answer = answer.await?;
    let column = |index: usize| {
        answer.iter().find_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => row.try_get(index).ok()?,
            _ => None,
        })
    };
    column(1).inspect(|_| db.see_store());
    let taken = || StoreError::Taken(column(2).unwrap_or("one that has just gone").into());
    column(0).and_then(|pid| pid.parse().ok()).map(Holder).ok_or_else(taken)
}

#[cfg(test)]
pub async fn end(db: &Database) {
    let sql = concat!("SELECT pg_terminate_backend(", holder_of!("$1"), ", 1000)");
    db.connect().await.unwrap().execute(sql, &[&Lock::Lease.key(db)]).await.unwrap();
}

impl Lease {
    pub fn keep(db: &Database, session: Session, holder: Holder) -> Self {
        let ((lose, lost), time) = (watch::channel(None), db.takeover_after());
        let heartbeat = tokio::spawn(async move {
            let beat = || {
                within(time, async { Ok(session.batch_execute("SELECT").await.map_err(db_error)?) })
            };
            let why = loop {
                match beat().await {
                    Ok(()) => tokio::time::sleep(time / BEATS).await,
                    Err(StoreError::Unreachable(why)) => break why,
                    Err(error) => break error.to_string(),
                }
            };
            lose.send_replace(Some(why));
        });
        Self { holder, lost, heartbeat: heartbeat.abort_handle() }
    }

    pub fn is_lost(&self) -> bool {
        self.lost.borrow().is_some()
    }

    /// Gives up on `work` as soon as the lease is lost.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut lost = self.lost.clone();
        tokio::select! {
            biased;
            why = lost.wait_for(Option::is_some) => {
                Err(StoreError::Unreachable(why.ok().and_then(|why| why.clone()).unwrap_or_default()))
            }
            outcome = work => outcome,
        }
    }

    /// Ends the connection that committed before `session`, and waits until it has gone. It may
    /// be that of a frozen agent, in the middle of a transaction.
    pub async fn become_writer(&self, db: &Database, session: &Session) -> Result<()> {
        let sql = concat!(
            "SELECT CASE WHEN $1 IS DISTINCT FROM ",
            holder_of!("$2"),
            " THEN NULL WHEN pg_try_advisory_lock($3) THEN true WHEN pg_terminate_backend(",
            holder_of!("$3"),
            ") THEN false ELSE false END"
        );
        let (lease, writer) = (Lock::Lease.key(db), Lock::Writer.key(db));
        loop {
            match session
                .query_one(sql, &[&self.holder.0, &lease, &writer])
                .await
                .map_err(db_error)?
                .try_get(0)
                .map_err(db_error)?
            {
                Some(true) => return Ok(()),
                Some(false) => tokio::time::sleep(POLL / 10).await,
                None => return Err(StoreError::Unreachable("this agent's lease has ended".into())),
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.heartbeat.abort();
    }
}
