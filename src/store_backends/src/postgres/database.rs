//! Where the database is, and what this process has seen of it.

use super::login::{self, Encryption};
use super::session::db_error;
use super::session::{Session, within};
use super::*;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::runtime::{Handle, Runtime};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use xmitq_core::message::Name;

/// For the whole log-in at one host, unless the URL has `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// The first with `idle_session_timeout`.
const OLDEST_VERSION: i32 = 14;

const POOLED: &str = "it is behind a pooler in transaction mode, where other clients would share \
                      the agent's lock and settings, so connect to the server itself";

#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    /// Each has one host. The library would wait for ever at one that accepts and says nothing.
    servers: Vec<Config>,
    connect_timeout: Duration,
    encryption: Encryption,
    schema: String,
    takeover_after: Duration,
    /// Its own, so that busy channels cannot hold up the lease's heartbeat.
    runtime: OwnRuntime,
    state: Mutex<State>,
}

/// The last handle on the database may be dropped by a task of the agent as that stops. Dropping a
/// runtime waits for its threads, which panics there, so this one is shut down without waiting.
struct OwnRuntime {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl OwnRuntime {
    fn new() -> std::io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("postgres").enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[derive(Default)]
struct State {
    /// The index of the server that is called first.
    server: usize,
    /// The indexes of the servers that have proved not to be poolers.
    direct: BTreeSet<usize>,
    outage: Option<String>,
    has_seen_store: bool,
    witnessed: Option<Owner>,
}

/// That of the host with this index, from all that the URL says.
fn server(all: &Config, (index, host): (usize, &Host)) -> Config {
    let mut one = Config::new();
    match host {
        Host::Tcp(name) => one.host(name),
        #[cfg(unix)]
        Host::Unix(path) => one.host_path(path),
    };
    all.get_ports().get(index).or(all.get_ports().first()).map(|port| one.port(*port));
    all.get_hostaddrs().get(index).map(|address| one.hostaddr(*address));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    one.ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .application_name(format!("xmitq process {}", std::process::id()))
        .keepalives_idle(PATIENCE)
        .keepalives_interval(PATIENCE / 2)
        .tcp_user_timeout(3 * PATIENCE);
    one
}

impl Database {
    /// Calls nobody yet.
    pub fn new(
        url: Config,
        encryption: Encryption,
        (prefix, manager): (&str, &Name),
        takeover_after: Duration,
    ) -> std::io::Result<Self> {
        let hosts = url.get_hosts().iter().enumerate();
        Ok(Self(Arc::new(Shared {
            servers: hosts.map(|host| server(&url, host)).collect(),
            connect_timeout: url.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT),
            encryption,
            // Neither has a quote in it.
            schema: format!("\"{prefix}{manager}\""),
            takeover_after,
            runtime: OwnRuntime::new()?,
            state: Mutex::default(),
        })))
    }

    /// Quoted, as SQL takes it.
    pub(super) fn schema(&self) -> &str {
        &self.0.schema
    }

    pub(super) fn takeover_after(&self) -> Duration {
        self.0.takeover_after
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.runtime.handle.block_on(work)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the agent that has the store, or is taking it, is waiting for the database.
    pub fn outage(&self) -> Option<String> {
        self.state().outage.clone()
    }

    pub(super) fn set_outage(&self, why: Option<&str>) {
        self.state().outage = why.map(String::from);
    }

    /// From then on, a new store would hide the loss of that one.
    pub(super) fn see_store(&self) {
        self.state().has_seen_store = true;
    }

    pub(super) fn has_seen_store(&self) -> bool {
        self.state().has_seen_store
    }

    /// Notes what the database has promised to keep.
    pub(super) fn witness(&self, owner: Owner) {
        self.state().witnessed = Some(owner);
    }

    pub(super) fn witnessed(&self) -> Option<Owner> {
        self.state().witnessed
    }

    /// What could lose acknowledged commits, by the server's settings, or keep the store from opening.
    pub fn doubts(&self, ban: Option<&CreationBan>) -> Result<Vec<String>> {
        self.block_on(async {
            let session = self.connect().await?;
            let mut doubts = within(PATIENCE, settings::doubts(&session)).await?;
            if let Some(ban) = ban
                && !within(PATIENCE, schema::find(self, &session)).await?.has_store
            {
                doubts.push(schema::absent(self, ban).to_string());
            }
            Ok(doubts)
        })
    }

    /// Deletes the store, with all that is in it.
    pub fn destroy(&self) -> Result<()> {
        let sql = format!("DROP SCHEMA IF EXISTS {} CASCADE", self.schema());
        self.block_on(async {
            Ok(self.connect().await?.batch_execute(&sql).await.map_err(db_error)?)
        })
    }

    /// To the first server that takes writes, beginning with the last that did.
    pub(super) async fn connect(&self) -> Result<Session> {
        let (servers, first, mut failures) = (&self.0.servers, self.state().server, Vec::new());
        for index in (first..servers.len()).chain(0..first) {
            match within(self.0.connect_timeout, self.log_in(index)).await {
                Ok(verdict) => {
                    self.state().server = index;
                    return verdict.map_err(StoreError::TurnedAway);
                }
                Err(error) => failures.push((index + 1, error)),
            }
        }
        Err(sum_up(failures))
    }

    /// The inner error says why a server that takes writes will not do. No other will, then.
    async fn log_in(&self, index: usize) -> Result<std::result::Result<Session, String>> {
        let log_in = || login::log_in(&self.0.servers[index], &self.0.encryption);
        let session = log_in().await?;
        // A role that has no connection to spare is examined at a later log-in.
        let is_direct = self.state().direct.contains(&index);
        if !is_direct && let Ok(second) = log_in().await {
            if login::are_pooled([&session, &second]).await? {
                return Ok(Err(POOLED.into()));
            }
            self.state().direct.insert(index);
        }
        let sql = "SELECT current_setting('server_version_num')::int / 10000,
            has_schema_privilege(to_regnamespace($1), 'USAGE') IS NOT FALSE,
            set_config('search_path', $1, false)";
        let row = session.query_one(sql, &[&self.0.schema]).await.map_err(db_error)?;
        Ok(match (row.try_get(0).map_err(db_error)?, row.try_get(1).map_err(db_error)?) {
            (OLDEST_VERSION.., true) => Ok(session),
            (OLDEST_VERSION.., false) => Err(format!(
                "the schema {} is another role's, and every agent of a name needs the same",
                self.0.schema
            )),
            (version, _) => Err(format!(
                "it is PostgreSQL {version}, and xmitq needs {OLDEST_VERSION} or later"
            )),
        })
    }
}

/// Each failure has its host's place in the URL. While one host may yet come, it is worth waiting.
fn sum_up(mut failures: Vec<(usize, StoreError)>) -> StoreError {
    let may_come = failures.iter().any(|(_, error)| matches!(error, StoreError::Unreachable(_)));
    if (failures.len() == 1 || !may_come)
        && let Some((_, error)) = failures.pop()
    {
        return error;
    }
    let each = failures.into_iter().map(|(host, error)| match error {
        StoreError::Unreachable(why) => format!("at host {host} of the URL, {why}"),
        error => format!("at host {host} of the URL, {error}"),
    });
    StoreError::Unreachable(each.collect::<Vec<_>>().join("; and "))
}
