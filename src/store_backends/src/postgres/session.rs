//! One connection to one server.

use super::*;
use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{AsyncMessage, Client, Connection, Socket};
use xmitq_core::message::text::{duration, joined};

pub struct Session {
    client: Client,
    driver: AbortHandle,
    runtime: Handle,
    has_skipped_replica: Arc<AtomicBool>,
}

impl Session {
    pub fn new<T>((client, mut connection): (Client, Connection<Socket, T>)) -> Self
    where
        T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let has_skipped_replica = Arc::new(AtomicBool::new(false));
        let flag = has_skipped_replica.clone();
        // Whoever uses the client learns how it has ended.
        let driver = tokio::spawn(async move {
            while let Some(Ok(said)) = std::future::poll_fn(|it| connection.poll_message(it)).await
            {
                if matches!(said, AsyncMessage::Notice(it) if it.routine() == Some("SyncRepWaitForLSN"))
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

    /// Call it after a commit. One whose wait for the replica is cancelled succeeds, with only a warning.
    pub fn check_replicated(&self) -> Result<()> {
        match self.has_skipped_replica.load(Ordering::Acquire) {
            true => Err(StoreError::Unreachable(
                "a wait for its synchronous replica was cancelled".into(),
            )),
            false => Ok(()),
        }
    }
}

impl std::ops::Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// It says goodbye by itself, unless it waits for an answer that may never come.
impl Drop for Session {
    fn drop(&mut self) {
        let driver = self.driver.clone();
        self.runtime.spawn(async move {
            tokio::time::sleep(POLL).await;
            driver.abort();
        });
    }
}

pub async fn within<T>(time: Duration, ask: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| StoreError::Unreachable(format!("it has not answered in {}", duration(time)));
    tokio::time::timeout(time, ask).await.map_err(silent)?
}

/// The server's detail is left out, since it may quote a row.
pub(super) fn db_error(error: tokio_postgres::Error) -> StoreError {
    let Some(said) = error.as_db_error() else {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let causes = causes.map(ToString::to_string);
        let why = joined([error.to_string()].into_iter().chain(causes), ": ");
        // The library tells the kinds of its errors only in words.
        let lasting = ["invalid configuration", "invalid peer certificate", "does not support TLS"];
        return if lasting.iter().any(|it| why.contains(it)) {
            StoreError::TurnedAway(why)
        } else {
            StoreError::Unreachable(why)
        };
    };
    let (code, message) = (said.code(), said.message().to_owned());
    let is_about_login = code.code().starts_with("28")
        || [SqlState::UNDEFINED_DATABASE, SqlState::INSUFFICIENT_PRIVILEGE].contains(code);
    match said.parsed_severity() {
        _ if is_about_login => StoreError::TurnedAway(message),
        Some(Severity::Fatal | Severity::Panic) => StoreError::Unreachable(message),
        _ => StoreError::Database(message.into()),
    }
}
