//! One connection to one server, whose queries fail with a [`StoreError`].

use super::POLL;
use std::error::Error as _;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{
    AsyncMessage, Client, Connection, Row, SimpleQueryMessage, SimpleQueryRow, Socket,
};
use xmitq_core::message::text::{duration, joined};
use xmitq_store::{Result, StoreError};

/// The values of a statement's placeholders.
pub type Parameters<'a> = [&'a (dyn ToSql + Sync)];

pub struct Session {
    /// This is for prepared statements. The session's own methods cover the rest.
    pub client: Client,
    /// The task that does the connection's I/O.
    driver: AbortHandle,
    runtime: Handle,
    /// Set once the server has said that a commit did not wait for its synchronous replica.
    has_skipped_replica: Arc<AtomicBool>,
}

impl Session {
    pub fn new<T>((client, mut connection): (Client, Connection<Socket, T>)) -> Self
    where
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let has_skipped_replica = Arc::new(AtomicBool::new(false));
        let flag = has_skipped_replica.clone();
        // An error only ends this task. The next query then reports it.
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notice(notice) = message
                    && notice.routine() == Some("SyncRepWaitForLSN")
                {
                    flag.store(true, Ordering::Release);
                }
            }
        });
        Self {
            client,
            driver: driver.abort_handle(),
            runtime: Handle::current(),
            has_skipped_replica,
        }
    }

    /// Runs one or more statements as a simple query, and discards any rows.
    pub async fn batch_execute(&self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(db_error)
    }

    pub async fn execute(&self, sql: &str, parameters: &Parameters<'_>) -> Result<()> {
        self.client.execute(sql, parameters).await.map_err(db_error)?;
        Ok(())
    }

    /// Runs a query that must return exactly one row.
    pub async fn query_one(&self, sql: &str, parameters: &Parameters<'_>) -> Result<Row> {
        self.client.query_one(sql, parameters).await.map_err(db_error)
    }

    /// Runs a query without parameters in one round trip, by not preparing it first.
    pub async fn query_unprepared(&self, sql: &str) -> Result<Vec<Row>> {
        self.client.query_typed(sql, &[]).await.map_err(db_error)
    }

    /// Runs a simple query, and returns its first row. The columns are all text.
    pub async fn simple_query_row(&self, sql: &str) -> Result<Option<SimpleQueryRow>> {
        let messages = self.client.simple_query(sql).await.map_err(db_error)?;
        Ok(messages.into_iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        }))
    }

    /// Fails if a commit has not waited for the synchronous replica. Call this after each commit,
    /// because the server reports a cancelled wait only as a warning.
    pub fn check_replicated(&self) -> Result<()> {
        if self.has_skipped_replica.load(Ordering::Acquire) {
            let why = "PostgreSQL was waiting for its synchronous replica to confirm a commit, but \
                the wait for the replica was cancelled; the replica may not have that commit";
            return Err(StoreError::Unreachable(why.into()));
        }
        Ok(())
    }
}

/// The connection closes cleanly by itself, unless it is waiting for a reply that may never come.
/// To cover that case, its task is aborted after a short time.
impl Drop for Session {
    fn drop(&mut self) {
        let driver = self.driver.clone();
        self.runtime.spawn(async move {
            tokio::time::sleep(POLL).await;
            driver.abort();
        });
    }
}

/// Returns the value of a row's column.
pub fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(db_error)
}

/// Runs an operation, and counts the database as unreachable if that takes longer than `time`.
pub async fn with_timeout<T>(
    time: Duration,
    operation: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timed_out = |_| {
        StoreError::Unreachable(format!("the server did not respond within {}", duration(time)))
    };
    tokio::time::timeout(time, operation).await.map_err(timed_out)?
}

/// Classifies an error by whether waiting may cure it. The server's detail is omitted, because it
/// may quote a row.
pub fn db_error(error: tokio_postgres::Error) -> StoreError {
    let Some(from_server) = error.as_db_error() else {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let causes = causes.map(ToString::to_string);
        let why = joined([error.to_string()].into_iter().chain(causes), ": ");
        // The library distinguishes these errors only by their text.
        let permanent_phrases =
            ["invalid configuration", "invalid peer certificate", "does not support TLS"];
        return if permanent_phrases.iter().any(|words| why.contains(words)) {
            StoreError::Rejected(why)
        } else {
            StoreError::Unreachable(why)
        };
    };
    let code = from_server.code();
    let message = from_server.message().to_owned();
    let is_about_login = code.code().starts_with("28")
        || [SqlState::UNDEFINED_DATABASE, SqlState::INSUFFICIENT_PRIVILEGE].contains(code);
    match from_server.parsed_severity() {
        _ if is_about_login => StoreError::Rejected(message),
        Some(Severity::Fatal | Severity::Panic) => StoreError::Unreachable(message),
        _ => StoreError::Database(message.into()),
    }
}
