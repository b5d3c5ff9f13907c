//! Where the database is, and what this process has seen of it.

use super::login::{self, Encryption};
use super::schema::Owner;
use super::session::{Session, get, with_timeout};
use super::{DATABASE_TIMEOUT, schema, settings};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::runtime::{Handle, Runtime};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use xmitq_core::message::Name;
use xmitq_store::{CreationBan, Result, StoreError};

/// The time limit for the whole login at one host, unless the URL has `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// This is the first version that has `idle_session_timeout`.
const OLDEST_VERSION: i32 = 14;

const BEHIND_POOLER: &str = "the server is behind a connection pooler in transaction mode, where \
    other clients would share the agent's lock and settings; connect directly to the PostgreSQL \
    server";

/// The servers and the schema of one agent's store. Clones share what has been learned about them.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    /// Each configuration has one host. Given several hosts, `tokio_postgres` would wait forever
    /// at a host that accepts the connection and then says nothing.
    servers: Vec<Config>,
    connect_timeout: Duration,
    encryption: Encryption,
    schema: String,
    takeover_after: Duration,
    /// A separate runtime keeps busy channels from delaying the lease's heartbeat.
    runtime: OwnRuntime,
    state: Mutex<State>,
}

/// A runtime that shuts down without waiting for its threads. An async task may drop the last
/// handle on the database while the agent stops, and an ordinary runtime would panic there.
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
    /// The index of the server to try first.
    preferred_server: usize,
    /// The indexes of the servers that have proved not to be poolers.
    direct_servers: BTreeSet<usize>,
    outage: Option<String>,
    has_seen_store: bool,
    /// The last state of the table `store` that the database has promised to keep.
    last_durable: Option<Owner>,
}

/// Extracts the configuration of one host from the URL.
fn server_config(url: &Config, index: usize, host: &Host) -> Config {
    let mut config = Config::new();
    match host {
        Host::Tcp(name) => config.host(name),
        #[cfg(unix)]
        Host::Unix(path) => config.host_path(path),
    };
    if let Some(&port) = url.get_ports().get(index).or(url.get_ports().first()) {
        config.port(port);
    }
    if let Some(&address) = url.get_hostaddrs().get(index) {
        config.hostaddr(address);
    }
    if let Some(user) = url.get_user() {
        config.user(user);
    }
    if let Some(password) = url.get_password() {
        config.password(password);
    }
    if let Some(name) = url.get_dbname() {
        config.dbname(name);
    }
    if let Some(options) = url.get_options() {
        config.options(options);
    }
    config
        .ssl_negotiation(url.get_ssl_negotiation())
        .channel_binding(url.get_channel_binding())
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .application_name(format!("xmitq process {}", std::process::id()))
        .keepalives_idle(DATABASE_TIMEOUT)
        .keepalives_interval(DATABASE_TIMEOUT / 2)
        .tcp_user_timeout(3 * DATABASE_TIMEOUT);
    config
}

impl Database {
    /// Describes the database without connecting. The schema's name is `prefix` and then `manager`.
    pub fn new(
        url: Config,
        encryption: Encryption,
        prefix: &str,
        manager: &Name,
        takeover_after: Duration,
    ) -> std::io::Result<Self> {
        let hosts = url.get_hosts().iter().enumerate();
        Ok(Self(Arc::new(Shared {
            servers: hosts.map(|(index, host)| server_config(&url, index, host)).collect(),
            connect_timeout: url.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT),
            encryption,
            // Neither part can contain a quote.
            schema: format!("\"{prefix}{manager}\""),
            takeover_after,
            runtime: OwnRuntime::new()?,
            state: Mutex::default(),
        })))
    }

    /// Returns the schema's name, quoted for SQL.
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

    /// Returns why the agent is waiting for the database, if it has the store or is taking it.
    pub fn outage(&self) -> Option<String> {
        self.state().outage.clone()
    }

    pub(super) fn set_outage(&self, why: Option<&str>) {
        self.state().outage = why.map(String::from);
    }

    /// Records that the database has a store. From then on, a missing store is not created again,
    /// because an empty store would hide the loss.
    pub(super) fn set_store_seen(&self) {
        self.state().has_seen_store = true;
    }

    pub(super) fn has_seen_store(&self) -> bool {
        self.state().has_seen_store
    }

    /// Records a state that the database has promised to keep.
    pub(super) fn record_durable(&self, owner: Owner) {
        self.state().last_durable = Some(owner);
    }

    pub(super) fn last_durable(&self) -> Option<Owner> {
        self.state().last_durable
    }

    /// Returns warnings about server settings that could lose acknowledged commits, and about a
    /// missing store that may not be created.
    pub fn warnings(&self, ban: Option<&CreationBan>) -> Result<Vec<String>> {
        self.block_on(async {
            let session = self.connect().await?;
            let mut warnings = with_timeout(DATABASE_TIMEOUT, settings::warnings(&session)).await?;
            if let Some(ban) = ban {
                let found =
                    with_timeout(DATABASE_TIMEOUT, schema::find(self.schema(), &session)).await?;
                if !found.has_store {
                    warnings.push(schema::no_store_error(self.schema(), ban).to_string());
                }
            }
            Ok(warnings)
        })
    }

    /// Deletes the store, with all that is in it.
    pub fn destroy(&self) -> Result<()> {
        let sql = format!("DROP SCHEMA IF EXISTS {} CASCADE", self.schema());
        self.block_on(async { self.connect().await?.batch_execute(&sql).await })
    }

    /// Connects to the first server that accepts writes, beginning with the server that was last
    /// used.
    pub(super) async fn connect(&self) -> Result<Session> {
        let servers = &self.0.servers;
        let first = self.state().preferred_server;
        let mut failures = Vec::new();
        for index in (first..servers.len()).chain(0..first) {
            match with_timeout(self.0.connect_timeout, self.log_in(index)).await {
                Ok(outcome) => {
                    self.state().preferred_server = index;
                    return outcome.map_err(StoreError::Rejected);
                }
                Err(error) => failures.push((index + 1, error)),
            }
        }
        Err(combine_failures(failures))
    }

    /// Logs in at one server. The inner error says why a server that accepts writes is unsuitable.
    /// No other server is tried after that.
    async fn log_in(&self, index: usize) -> Result<std::result::Result<Session, String>> {
        let log_in = || login::log_in(&self.0.servers[index], &self.0.encryption);
        let session = log_in().await?;
        // The check for a pooler needs a second connection. If the role has none to spare, the
        // check is left to a later login.
        let is_direct = self.state().direct_servers.contains(&index);
        if !is_direct && let Ok(second) = log_in().await {
            if login::are_pooled([&session, &second]).await? {
                return Ok(Err(BEHIND_POOLER.into()));
            }
            self.state().direct_servers.insert(index);
        }
        let sql = "SELECT current_setting('server_version_num')::int / 10000,
            has_schema_privilege(to_regnamespace($1), 'USAGE') IS NOT FALSE,
            set_config('search_path', $1, false)";
        let row = session.query_one(sql, &[&self.0.schema]).await?;
        let version: i32 = get(&row, 0)?;
        let may_use_schema: bool = get(&row, 1)?;
        Ok(match (version, may_use_schema) {
            (OLDEST_VERSION.., true) => Ok(session),
            (OLDEST_VERSION.., false) => Err(format!(
                "schema {} belongs to another database role; all agents with the same name must \
                 log in as the same role",
                self.0.schema
            )),
            _ => Err(format!(
                "the server runs PostgreSQL {version}, but xmitq needs version {OLDEST_VERSION} or \
                 later"
            )),
        })
    }
}

/// Combines the failures at several hosts, each with its host's position in the URL. The result is
/// a transient error if any host may recover.
fn combine_failures(mut failures: Vec<(usize, StoreError)>) -> StoreError {
    let may_recover = failures.iter().any(|(_, error)| matches!(error, StoreError::Unreachable(_)));
    if (failures.len() == 1 || !may_recover)
        && let Some((_, error)) = failures.pop()
    {
        return error;
    }
    let reasons = failures.into_iter().map(|(host, error)| match error {
        StoreError::Unreachable(why) => format!("at host {host} of the URL, {why}"),
        error => format!("at host {host} of the URL, {error}"),
    });
    StoreError::Unreachable(reasons.collect::<Vec<_>>().join("; and "))
}
