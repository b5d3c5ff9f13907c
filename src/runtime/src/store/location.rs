//! Where the store is, and opening it there.

use super::marker::Marker;
use crate::AgentError;
use std::path::Path;
use tokio_postgres::config::{Host, SslMode};
use xmitq_core::config::{Config, PostgresDef};
use xmitq_net::tls;
use xmitq_store::{CreationBan, Finding, Result, StoreError};
use xmitq_store_backends::postgres::{Contender, Database, Encryption};
use xmitq_store_backends::{DataDir, Durable, SqliteStore, moving};

pub struct StoreLocation {
    /// With PostgreSQL, this directory holds only the command socket.
    dir: DataDir,
    contender: Option<Contender>,
    creation_ban: Option<CreationBan>,
    /// This becomes `None` at the first attempt to write the marker, so there is only one attempt.
    marker: Option<Marker>,
    /// If `create` is set in `[store]`, nothing depends on the marker.
    is_create_set: bool,
    has_opened: bool,
    /// A rebuild has failed on this damage, so another would too.
    fatal_damage: Option<String>,
}

impl StoreLocation {
    /// Locks the data directory, without opening the store.
    pub fn lock(config: &Config, database: Option<Database>) -> Result<Self> {
        check_present(config)?;
        let dir = DataDir::lock(&config.data_dir)?;
        if database.is_some() {
            check_no_embedded_store(&dir)?;
        }
        Ok(Self {
            dir,
            contender: database.map(Contender::new),
            creation_ban: creation_ban(config),
            marker: Some(Marker::for_agent(config)),
            is_create_set: config.store.create.is_some(),
            has_opened: false,
            fatal_damage: None,
        })
    }

    /// Says whether other agents may have the store.
    pub fn is_shared(&self) -> bool {
        self.contender.is_some()
    }

    pub fn open(&mut self) -> Result<Box<dyn Durable + Send>> {
        let opened = self.open_store();
        // A standby has a store as well, though another agent is using it.
        if matches!(opened, Ok(_) | Err(StoreError::HeldByOther(_)))
            && let Some(Err(warning)) = self.marker.take().map(|marker| marker.write())
            && !self.is_create_set
        {
            tracing::warn!("{warning}");
        }
        opened
    }

    fn open_store(&mut self) -> Result<Box<dyn Durable + Send>> {
        let mut store: Box<dyn Durable + Send> = match &mut self.contender {
            Some(contender) => Box::new(contender.open(self.creation_ban.as_ref())?),
            // The store's volume may be missing, and a new store would hide that.
            None if self.has_opened && !is_store_in(self.dir.path())? => {
                return Err(StoreError::Gone(self.dir.path().into()));
            }
            None => {
                let is_new = !is_store_in(self.dir.path())?;
                let store = SqliteStore::open(&self.dir)?;
                if is_new {
                    tracing::info!(
                        "created a new, empty store in the folder `{}`",
                        self.dir.path().display()
                    );
                }
                Box::new(store)
            }
        };
        self.has_opened = true;
        moving::check_not_moved_or_partial(&mut *store)?;
        Ok(store)
    }

    /// Rebuilds the database of the embedded store, after a damaged page.
    pub fn rebuild(&mut self) -> Result<Finding> {
        let rebuilt = match self.fatal_damage.take() {
            Some(damage) => Err(StoreError::Damaged(damage)),
            None => SqliteStore::rebuild(&self.dir),
        };
        match &rebuilt {
            Ok(finding) => tracing::warn!("{finding}"),
            Err(StoreError::Damaged(damage)) => self.fatal_damage = Some(damage.clone()),
            Err(_) => {}
        }
        rebuilt
    }
}

/// Says why this agent may not create a new store, if it may not.
pub fn creation_ban(config: &Config) -> Option<CreationBan> {
    match config.store.create {
        Some(true) => None,
        Some(false) => Some(CreationBan::Configured),
        None => Marker::for_agent(config).find().map(|marker| CreationBan::HasRun(marker.into())),
    }
}

/// Fails if the embedded store is missing and no new one may be created.
pub fn check_present(config: &Config) -> Result<()> {
    match creation_ban(config) {
        Some(ban) if config.store.postgres.is_none() && !is_store_in(&config.data_dir)? => {
            Err(StoreError::Absent(config.data_dir.clone(), ban))
        }
        _ => Ok(()),
    }
}

pub fn is_store_in(dir: &Path) -> Result<bool> {
    SqliteStore::is_in(dir).map_err(|cause| StoreError::Io { path: dir.into(), cause })
}

/// An agent on PostgreSQL would silently leave the messages of an embedded store behind.
fn check_no_embedded_store(dir: &DataDir) -> Result<()> {
    if !is_store_in(dir.path())? || moving::is_vacant(&mut SqliteStore::open(dir)?)? {
        return Ok(());
    }
    Err(StoreError::Moving(format!(
        "{} contains an embedded store, but [store] has `postgres`; move the store with `xmitq \
         store move --to postgres`, or remove `postgres` from [store]",
        dir.path().display()
    )))
}

/// Returns the configured PostgreSQL database, if there is one, without connecting to it.
pub fn database(config: &Config) -> std::result::Result<Option<Database>, AgentError> {
    let Some(def) = &config.store.postgres else { return Ok(None) };
    let address = address(def, config)?;
    let tls = def.tls.as_ref().map(tls::for_database);
    let encryption = match tls.transpose()? {
        Some(verified) => Encryption::Required(verified),
        None if address.get_ssl_mode() == SslMode::Disable => Encryption::Never,
        None => Encryption::Preferred(tls::unverified()?),
    };
    Ok(Some(Database::new(
        address,
        encryption,
        &def.schema_prefix,
        &config.name,
        def.takeover_after,
    )?))
}

/// Parses the database's URL. The parser's own error is not shown, since it may quote the password.
fn address(
    def: &PostgresDef,
    config: &Config,
) -> std::result::Result<tokio_postgres::Config, AgentError> {
    const TLS: &str = "`tls = { ca = \"ca.pem\" }` in [store]";
    let invalid = |problem: &str, remedy: String| Err(def.place().error(problem, remedy).into());
    let parsed = def.url(&config.name)?.trim().parse::<tokio_postgres::Config>();
    let Some(address) = parsed.ok().filter(|address| !address.get_hosts().is_empty()) else {
        let remedy = format!(
            "use the form postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the \
             characters `@`, `:`, `/` and `?` in the password; the URL cannot contain sslrootcert, \
             sslcert or sslmode=verify-full, so set {TLS} instead"
        );
        return invalid(
            "`postgres` is not a valid PostgreSQL URL, or has an option that xmitq does not \
             support",
            remedy,
        );
    };
    match (address.get_ssl_mode(), &def.tls) {
        (SslMode::Require, None) => invalid(
            "`postgres` has sslmode=require, but [store] does not name a CA to trust",
            format!("add {TLS}"),
        ),
        (SslMode::Disable, Some(_)) => invalid(
            "`postgres` has sslmode=disable, but [store] has `tls`",
            "remove either sslmode=disable or `tls`".into(),
        ),
        _ => Ok(address),
    }
}

/// Says whether messages would cross a network to a database that has not proved who it is.
pub fn is_database_unverified(config: &Config) -> bool {
    let is_remote =
        |host: &Host| matches!(host, Host::Tcp(host) if !xmitq_core::config::is_loopback(host));
    let def = config.store.postgres.as_ref().filter(|def| def.tls.is_none());
    def.and_then(|def| address(def, config).ok())
        .is_some_and(|address| address.get_hosts().iter().any(is_remote))
}
