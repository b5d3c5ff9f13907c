//! Moving the whole store between SQLite and PostgreSQL, for `xmitq store move`.

use super::location;
use crate::AgentError;
use xmitq_core::config::{Config, ConfigError};
use xmitq_core::message::StoreId;
use xmitq_manager::OpenError;
use xmitq_store::{CreationBan, Result, Store, StoreError};
use xmitq_store_backends::postgres::{Contender, Database};
use xmitq_store_backends::{DataDir, Durable, SqliteStore, moving};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreKind {
    Embedded,
    Postgres,
}

/// Returns the store's id, and how many messages it holds. `progress` is called with the size
/// of each page that has been copied.
pub fn relocate(
    config: &Config,
    to: StoreKind,
    progress: &mut dyn FnMut(u64),
) -> std::result::Result<(StoreId, u64), AgentError> {
    let remedy = "add `postgres = { env = \"DATABASE_URL\" }` to [store]; `xmitq store move` needs \
        this setting to move a store into or out of PostgreSQL";
    let no_database_error =
        || ConfigError::new("the configuration does not name a PostgreSQL database", remedy);
    let database = location::database(config)?.ok_or_else(no_database_error)?;
    Ok(copy_store(config, database, to, progress).map_err(OpenError::from)?)
}

fn copy_store(
    config: &Config,
    database: Database,
    to: StoreKind,
    progress: &mut dyn FnMut(u64),
) -> Result<(StoreId, u64)> {
    if to == StoreKind::Postgres && !location::is_store_in(&config.data_dir)? {
        let dir = config.data_dir.display();
        return Err(StoreError::Moving(format!(
            "there is no store in the folder `{dir}`, so there is nothing to move"
        )));
    }
    let dir = DataDir::lock(&config.data_dir).map_err(explain_store_in_use)?;
    let ban = (to == StoreKind::Embedded).then_some(CreationBan::Moving);
    let mut postgres = Contender::new(database).open(ban.as_ref()).map_err(explain_store_in_use)?;
    let mut embedded = SqliteStore::open(&dir)?;
    for finding in embedded.take_findings() {
        tracing::warn!("{finding}");
    }
    let [from, to]: [&mut dyn Durable; 2] = match to {
        StoreKind::Postgres => [&mut embedded, &mut postgres],
        StoreKind::Embedded => [&mut postgres, &mut embedded],
    };
    moving::relocate(from, to, progress)?;
    Ok((to.id(), moving::messages(to)?))
}

fn explain_store_in_use(error: StoreError) -> StoreError {
    StoreError::Moving(match error {
        StoreError::Locked(dir) => {
            format!(
                "an agent is using the data directory `{}`; stop the agent first, and \
                 wait until it has exited",
                dir.display()
            )
        }
        StoreError::HeldByOther(_) => format!("{error}; stop that agent and its standbys first"),
        error => return error,
    })
}
