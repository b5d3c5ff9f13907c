//! `[store]`.

use super::table::{Item, Table};
use super::{ClientTls, ConfigError, Place, Setting};
use crate::message::Name;
use std::time::Duration;

const KEYS: &[&str] = &["create", "postgres", "tls", "takeover_after", "schema_prefix"];
/// With the longest name of an agent, it makes the longest name of a schema.
const MAX_PREFIX: usize = 15;

#[derive(Debug)]
pub struct StoreDef {
    /// Whether a store is made if there is none. By default one is made only at the first start.
    pub create: Option<bool>,
    /// None for the embedded store.
    pub postgres: Option<PostgresDef>,
}

#[derive(Debug)]
pub struct PostgresDef {
    url: Setting,
    pub tls: Option<ClientTls>,
    pub takeover_after: Duration,
    /// Stands before the agent's name.
    pub schema_prefix: String,
}

impl StoreDef {
    pub(super) fn read(root: &Table) -> Result<Self, ConfigError> {
        let read = root.map("store", |item| Self::read_table(&item.table(KEYS)?));
        Ok(read?.unwrap_or(Self { create: None, postgres: None }))
    }

    fn read_table(table: &Table) -> Result<Self, ConfigError> {
        let create = table.map("create", Item::flag)?;
        let Some(url) = table.get("postgres") else {
            let Some(item) = table.items.iter().find(|item| item.key != "create") else {
                return Ok(Self { create, postgres: None });
            };
            let problem = format!("`{}` does not apply to the embedded store", item.key);
            return Err(item.key_place.error(problem, "remove it, or add `postgres`"));
        };
        if !url.value().is_str() && !url.value().is_table() {
            return Err(url.expected("one URL or secret", "{ env = \"DATABASE_URL\" }"));
        }
        let is_url = |item: &Item| {
            item.value().as_str().is_some_and(|text| text.contains("://") || text.contains('='))
        };
        if url.open_table().is_ok_and(|secret| secret.items.iter().any(is_url)) {
            let problem = "`env` and `file` name where the URL is, and this is the URL itself";
            return Err(url.place().error(problem, "write postgres = { env = \"DATABASE_URL\" }"));
        }
        let time = |item: &Item| item.duration(Duration::from_secs(1)..=Duration::from_secs(600));
        let postgres = PostgresDef {
            url: Setting::read(url)?,
            tls: table.map("tls", ClientTls::read)?,
            takeover_after: table.map("takeover_after", time)?.unwrap_or(Duration::from_secs(3)),
            schema_prefix: table.map("schema_prefix", prefix)?.unwrap_or("xmitq_").into(),
        };
        Ok(Self { create, postgres: Some(postgres) })
    }
}

fn prefix<'a>(item: &Item<'a>) -> Result<&'a str, ConfigError> {
    let is_plain = |text: &&str| {
        text.len() <= MAX_PREFIX && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let wrong = || item.expected(&format!("up to {MAX_PREFIX} letters, digits and _"), "\"test_\"");
    Some(item.text()?).filter(is_plain).ok_or_else(wrong)
}

impl PostgresDef {
    /// Reads the environment or the file that has it. It may hold a password.
    pub fn url(&self, manager: &Name) -> Result<String, ConfigError> {
        Ok(self.url.resolve(manager)?.concat())
    }

    pub fn place(&self) -> &Place {
        &self.url.place
    }
}

/// Moving a line changes nothing.
impl PartialEq for PostgresDef {
    fn eq(&self, other: &Self) -> bool {
        let files = |def: &Self| {
            let all = def
                .tls
                .iter()
                .flat_map(|tls| tls.own.iter().flatten().chain(&tls.ca).chain(&tls.crl));
            all.map(|file| file.path.clone()).collect::<Vec<_>>()
        };
        (&self.url, self.takeover_after, &self.schema_prefix, files(self))
            == (&other.url, other.takeover_after, &other.schema_prefix, files(other))
    }
}
