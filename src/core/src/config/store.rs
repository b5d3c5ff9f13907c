//! Reads `[store]`, which chooses between the embedded store and PostgreSQL.

use super::key;
use super::table::{Item, Table};
use super::{ClientTls, ConfigError, Place, Setting};
use crate::message::Name;
use std::path::Path;
use std::time::Duration;

/// The longest `schema_prefix`. PostgreSQL allows 63 bytes in a schema's name, and the agent's name
/// may take 48 of them.
const MAX_PREFIX: usize = 15;

#[derive(Debug)]
pub struct StoreDef {
    /// Whether a store is created if there is none. By default that happens only at the first
    /// start.
    pub create: Option<bool>,
    /// This is `None` for the embedded store.
    pub postgres: Option<PostgresDef>,
}

#[derive(Debug)]
pub struct PostgresDef {
    url: Setting,
    pub tls: Option<ClientTls>,
    pub takeover_after: Duration,
    /// The schema's name is this prefix followed by the agent's name.
    pub schema_prefix: String,
}

impl StoreDef {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let read =
            root.optional(key::STORE, |item| Self::read_table(&item.table(key::STORE_KEYS)?));
        Ok(read?.unwrap_or(Self { create: None, postgres: None }))
    }

    fn read_table(table: &Table) -> Result<Self, ConfigError> {
        let create = table.optional(key::CREATE, Item::flag)?;
        let Some(url) = table.get(key::POSTGRES) else {
            let Some(item) = table.items.iter().find(|item| item.key != key::CREATE.as_str())
            else {
                return Ok(Self { create, postgres: None });
            };
            let problem = format!("`{}` does not apply to the embedded store", item.key);
            return Err(item
                .key_place
                .error(problem, "remove this key, or add `postgres` to use PostgreSQL"));
        };
        let url = Setting::read_url(url, '=', "{ env = \"DATABASE_URL\" }", "DATABASE_URL")?;
        let read_duration =
            |item: &Item| item.duration(Duration::from_secs(1)..=Duration::from_secs(600));
        let postgres = PostgresDef {
            url,
            tls: table.optional(key::TLS, ClientTls::read)?,
            takeover_after: table
                .optional(key::TAKEOVER_AFTER, read_duration)?
                .unwrap_or(Duration::from_secs(3)),
            schema_prefix: table
                .optional(key::SCHEMA_PREFIX, read_prefix)?
                .unwrap_or("xmitq_")
                .into(),
        };
        Ok(Self { create, postgres: Some(postgres) })
    }
}

fn read_prefix<'a>(item: &Item<'a>) -> Result<&'a str, ConfigError> {
    let text = item.text()?;
    if text.len() > MAX_PREFIX || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(item.expected(
            &format!("at most {MAX_PREFIX} letters, digits and underscores"),
            "\"test_\"",
        ));
    }
    Ok(text)
}

impl PostgresDef {
    /// Returns the URL, reading it from the environment or a file if need be. It may hold a
    /// password.
    pub fn url(&self, manager: &Name) -> Result<String, ConfigError> {
        Ok(self.url.resolve(manager)?.concat())
    }

    /// Returns where `postgres` is written.
    pub fn place(&self) -> &Place {
        &self.url.place
    }
}

/// Places are not compared, so that a reload does not treat a moved line as a change.
impl PartialEq for PostgresDef {
    fn eq(&self, other: &Self) -> bool {
        let Self { url, tls, takeover_after, schema_prefix } = self;
        *url == other.url
            && tls_paths(tls.as_ref()) == tls_paths(other.tls.as_ref())
            && *takeover_after == other.takeover_after
            && *schema_prefix == other.schema_prefix
    }
}

fn tls_paths(tls: Option<&ClientTls>) -> Vec<&Path> {
    let Some(ClientTls { own, ca, crl }) = tls else { return Vec::new() };
    own.iter().flatten().chain(ca).chain(crl).map(|file| file.path.as_path()).collect()
}
