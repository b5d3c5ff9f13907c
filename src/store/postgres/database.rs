//! Where the database is, and connections to it.

use super::*;
use crate::message::Name;
use crate::message::text::{duration, joined};
use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::runtime::{Handle, Runtime};
use tokio::task::AbortHandle;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For each host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// For the log-in, and for any question that reads no messages.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The first with `idle_session_timeout`.
const OLDEST_VERSION: i32 = 14;

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    config: Config,
    tls: Option<MakeRustlsConnect>,
    schema: String,
    takeover_after: Duration,
    /// Its own, so that busy channels cannot hold up the lease's heartbeat.
    runtime: Runtime,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    outage: Option<String>,
    witnessed: Option<Owner>,
}

/// One connection.
pub(super) struct Session {
    client: Client,
    driver: AbortHandle,
    runtime: Handle,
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

impl Database {
    /// Calls nobody yet. With `tls`, no connection goes without it.
    pub fn new(
        mut config: Config,
        tls: Option<rustls::ClientConfig>,
        (prefix, manager): (&str, &Name),
        takeover_after: Duration,
    ) -> std::io::Result<Self> {
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config
            .ssl_mode(if tls.is_some() { SslMode::Require } else { SslMode::Disable })
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .application_name(format!("xmitq process {}", std::process::id()))
            .connect_timeout(connect_timeout)
            .keepalives_idle(PATIENCE)
            .keepalives_interval(ANSWER_TIMEOUT)
            .tcp_user_timeout(3 * PATIENCE);
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("postgres").enable_all().build()?;
        // Neither has a quote in it.
        let (schema, state) = (format!("\"{prefix}{manager}\""), Mutex::default());
        let tls = tls.map(MakeRustlsConnect::new);
        Ok(Self(Arc::new(Shared { config, tls, schema, takeover_after, runtime, state })))
    }

    /// Quoted, as SQL takes it.
    pub(super) fn schema(&self) -> &str {
        &self.0.schema
    }

    pub(super) fn takeover_after(&self) -> Duration {
        self.0.takeover_after
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.runtime.block_on(work)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the open store is waiting for the database, while it is.
    pub fn outage(&self) -> Option<String> {
        self.state().outage.clone()
    }

    pub(super) fn set_outage(&self, why: Option<&str>) {
        self.state().outage = why.map(String::from);
    }

    /// Notes what the database has promised to keep.
    pub(super) fn witness(&self, owner: Owner) {
        self.state().witnessed = Some(owner);
    }

    pub(super) fn witnessed(&self) -> Option<Owner> {
        self.state().witnessed
    }

    /// What could lose acknowledged commits, by the server's settings.
    pub fn doubts(&self) -> Result<Vec<String>> {
        self.block_on(async { promptly(settings::doubts(&self.connect().await?)).await })
    }

    /// Deletes the store, with all that is in it.
    pub fn destroy(&self) -> Result<()> {
        let sql = format!("DROP SCHEMA IF EXISTS {} CASCADE", self.schema());
        self.block_on(async { Ok(self.connect().await?.batch_execute(&sql).await?) })
    }

    pub(super) async fn connect(&self) -> Result<Session> {
        let Shared { config, tls, schema, .. } = &*self.0;
        let connecting = async {
            let (client, driver) = match tls {
                Some(tls) => config.connect(tls.clone()).await.map(|(it, run)| (it, drive(run))),
                None => config.connect(NoTls).await.map(|(it, run)| (it, drive(run))),
            }?;
            let session = Session { client, driver, runtime: Handle::current() };
            let sql = "SELECT current_setting('server_version_num')::int / 10000,
                set_config('search_path', $1, false)";
            match session.query_one(sql, &[schema]).await?.try_get(0)? {
                OLDEST_VERSION.. => Ok(session),
                version => Err(StoreError::TurnedAway(format!(
                    "it is PostgreSQL {version}, and xmitq needs {OLDEST_VERSION} or later"
                ))),
            }
        };
        let for_each_host = config.get_connect_timeout().copied().unwrap_or_default();
        let hosts = config.get_hosts().len() as u32;
        within(for_each_host.saturating_mul(hosts).saturating_add(ANSWER_TIMEOUT), connecting).await
    }
}

/// Whoever uses the client learns how it has ended.
fn drive(connection: impl Future<Output: Send> + Send + 'static) -> AbortHandle {
    tokio::spawn(connection).abort_handle()
}

pub(super) async fn within<T>(time: Duration, ask: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| StoreError::Unreachable(format!("it has not answered in {}", duration(time)));
    tokio::time::timeout(time, ask).await.map_err(silent)?
}

pub(super) async fn promptly<T>(ask: impl Future<Output = Result<T>>) -> Result<T> {
    within(ANSWER_TIMEOUT, ask).await
}

/// The server's detail is left out, since it may quote a row.
impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let causes = std::iter::successors(error.source(), |&cause| cause.source());
            let causes = causes.map(ToString::to_string);
            return Self::Unreachable(joined([error.to_string()].into_iter().chain(causes), ": "));
        };
        let (code, message) = (said.code(), said.message().to_owned());
        let is_about_login = code.code().starts_with("28")
            || [SqlState::UNDEFINED_DATABASE, SqlState::INSUFFICIENT_PRIVILEGE].contains(code);
        match said.parsed_severity() {
            _ if is_about_login => Self::TurnedAway(message),
            Some(Severity::Fatal | Severity::Panic) => Self::Unreachable(message),
            _ => Self::Database(message.into()),
        }
    }
}
