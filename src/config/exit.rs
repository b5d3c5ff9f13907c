//! The exits that a channel names, and their settings.

use super::table::{Item, Table};
use super::{ConfigError, Place};
use std::fmt;
use std::path::PathBuf;
use toml::de::DeValue;

pub(super) const KEYS: &[&str] =
    &["security_exit", "message_exits", "send_receive_exits", "send_exits", "receive_exits"];

/// Kept for the agent, so that no exit comes to depend on them as settings.
const RESERVED: &[&str] = &["isolate", "timeout", "abi", "function", "data", "host"];

const MAX_CHAIN: usize = 32;

#[derive(Debug, Default)]
pub struct ExitDefs {
    pub security: Option<ExitDef>,
    /// As written. The receiving end runs them backwards.
    pub message: Vec<ExitDef>,
    /// Run forwards on what is sent and backwards on what is received.
    pub segment: Vec<(Directions, ExitDef)>,
    pub retry: Option<ExitDef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directions {
    Both,
    Send,
    Receive,
}

#[derive(Clone, Debug)]
pub struct ExitDef {
    pub name: String,
    pub place: Place,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub place: Place,
    values: Vec<Origin>,
}

#[derive(Clone)]
enum Origin {
    Written(String),
    Env(String),
    File(PathBuf),
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

/// Settings as an exit sees them. There is no `Debug`, since any may be a secret.
#[derive(Clone, Default)]
pub struct Settings(pub Vec<(String, Vec<String>)>);

impl Settings {
    pub fn get(&self, key: &str) -> &[String] {
        self.0.iter().find(|(known, _)| known == key).map_or(&[], |(_, values)| values)
    }
}

impl ExitDefs {
    pub(super) fn read(table: &Table) -> Result<Self, ConfigError> {
        let both = chain(table, "send_receive_exits")?;
        let (send, receive) = (chain(table, "send_exits")?, chain(table, "receive_exits")?);
        if let (Some(_), Some(one_way)) = (both.first(), send.first().or(receive.first())) {
            return Err(one_way.place.error(
                "`send_receive_exits` cannot be mixed with `send_exits` or `receive_exits`",
                "the order would be unclear: use one list for both directions, or one for each",
            ));
        }
        let segment = (both.into_iter().map(|def| (Directions::Both, def)))
            .chain(send.into_iter().map(|def| (Directions::Send, def)))
            .chain(receive.into_iter().rev().map(|def| (Directions::Receive, def)));
        Ok(Self {
            security: table.map("security_exit", ExitDef::read)?,
            message: chain(table, "message_exits")?,
            segment: segment.collect(),
            retry: table.map("retry_exit", ExitDef::read)?,
        })
    }

    /// The names in `send_receive_exits`, which both ends must share.
    pub fn paired(&self) -> Vec<String> {
        let both = self.segment.iter().filter(|(directions, _)| *directions == Directions::Both);
        both.map(|(_, def)| def.name.clone()).collect()
    }
}

fn chain(table: &Table, key: &str) -> Result<Vec<ExitDef>, ConfigError> {
    let items = table.get(key).map(Item::list).unwrap_or_default();
    if let Some(item) = items.get(MAX_CHAIN) {
        let problem = format!("`{key}` has more than {MAX_CHAIN} exits");
        return Err(item.place().error(problem, "join some of them into one"));
    }
    items.iter().map(ExitDef::read).collect()
}

impl ExitDef {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        match item.value() {
            DeValue::String(_) => Self::named(item, Vec::new()),
            DeValue::Table(_) => {
                let table = item.open_table()?;
                let settings =
                    table.items.iter().filter(|item| item.key != "name").map(Setting::read);
                Self::named(
                    table.need("name", "name = \"stamp\"")?,
                    settings.collect::<Result<_, _>>()?,
                )
            }
            _ => Err(item.expected("one exit", "\"stamp\", or { name = \"stamp\", ... }")),
        }
    }

    fn named(item: &Item, settings: Vec<Setting>) -> Result<Self, ConfigError> {
        let name = item.text()?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if name.is_empty() || name.len() > 64 || !name.chars().all(allowed) {
            return Err(item.place().error(
                format!("\"{name}\" cannot name an exit"),
                "leave out the folder and the extension: \"stamp\" finds stamp.so in exits_dir; \
                 a name has up to 64 letters, digits, _ and -",
            ));
        }
        Ok(Self { name: name.to_owned(), place: item.place(), settings })
    }

    /// Reads the environment and the files that settings point to.
    pub fn resolve_settings(&self) -> Result<Settings, ConfigError> {
        let resolve = |setting: &Setting| Ok((setting.key.clone(), setting.resolve()?));
        self.settings.iter().map(resolve).collect::<Result<_, _>>().map(Settings)
    }
}

impl Setting {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        if RESERVED.contains(&item.key.as_str()) {
            return Err(item.key_place.error(
                format!("`{}` is reserved for the agent, which does not support it", item.key),
                "remove it, or give the exit's setting another name",
            ));
        }
        let values = item.list().iter().map(Origin::read).collect::<Result<_, _>>()?;
        Ok(Self { key: item.key.clone(), place: item.key_place.clone(), values })
    }

    fn resolve(&self) -> Result<Vec<String>, ConfigError> {
        let fail =
            |problem: String, remedy| self.place.error(format!("`{}` {problem}", self.key), remedy);
        let resolve = |origin: &Origin| match origin {
            Origin::Written(text) => Ok(text.clone()),
            Origin::Env(name) => std::env::var(name).map_err(|_| {
                let problem = format!(
                    "comes from the environment variable {name}, which is not set, or not UTF-8"
                );
                fail(problem, "set it in the agent's environment")
            }),
            Origin::File(path) => match std::fs::read_to_string(path) {
                Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().to_owned()),
                Err(error) => Err(fail(
                    format!("comes from {}, which cannot be read: {error}", path.display()),
                    "it must be UTF-8 text that the agent's user may read",
                )),
            },
        };
        self.values.iter().map(resolve).collect()
    }
}

impl Origin {
    fn read(item: &Item) -> Result<Self, ConfigError> {
        let wrong = || {
            item.expected(
                "text, a number, true, false, a secret, or a list of these",
                "{ env = \"TOKEN\" }",
            )
        };
        Ok(Self::Written(match item.value() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(_) => item.integer().ok_or_else(wrong)?.to_string(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Table(_) => {
                let table = item.table(&["env", "file"])?;
                return match (table.get("env"), table.get("file")) {
                    (Some(name), None) => Ok(Self::Env(name.text()?.to_owned())),
                    (None, Some(file)) => Ok(Self::File(file.path()?)),
                    _ => Err(wrong()),
                };
            }
            DeValue::Datetime(_) | DeValue::Array(_) => return Err(wrong()),
        }))
    }
}
