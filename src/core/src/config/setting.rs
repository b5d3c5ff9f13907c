//! The settings of an exit: as they are written, and as the exit sees them.

use super::table::Item;
use super::{ConfigError, PARTNER, Place};
use crate::message::Name;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use toml::de::DeValue;

#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub place: Place,
    values: Vec<Origin>,
}

/// Moving a line changes nothing.
impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.values) == (&other.key, &other.values)
    }
}

#[derive(Clone, PartialEq)]
enum Origin {
    Written(String),
    Env(String),
    File(String),
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

/// Settings as an exit sees them. There is no `Debug`, since any may be a secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings(pub Vec<(String, Vec<String>)>);

impl Settings {
    pub fn get(&self, key: &str) -> &[String] {
        self.0.iter().find(|(known, _)| known == key).map_or(&[], |(_, values)| values)
    }
}

impl Setting {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        let values = item.list().iter().map(Origin::read).collect::<Result<_, _>>()?;
        Ok(Self { key: item.key.clone(), place: item.key_place.clone(), values })
    }

    pub(super) fn empty(key: &str, place: Place) -> Self {
        Self { key: key.into(), place, values: Vec::new() }
    }

    /// Adds a path that another table names, and that may be relative to another file.
    pub(super) fn push_path(&mut self, path: &Path) {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        self.values.push(Origin::Written(path.to_string_lossy().into()));
    }

    /// For each value, whether it is in the file itself, and so may be shown.
    pub fn written(&self) -> impl Iterator<Item = bool> {
        self.values.iter().map(|origin| matches!(origin, Origin::Written(_)))
    }

    pub(super) fn names_partner(&self) -> bool {
        self.values.iter().any(Origin::names_partner)
    }

    /// Whether value `index`, which led to `path`, names a file that just one partner lacks. A
    /// missing folder would be every partner's.
    pub fn lacks_partners_file(&self, index: usize, path: &Path) -> bool {
        self.values.get(index).is_some_and(Origin::names_partner)
            && matches!(path.try_exists(), Ok(false))
            && path.parent().is_some_and(|folder| folder.join(".").is_dir())
    }

    /// Reads the environment and the files that it points to.
    pub(super) fn resolve(&self, partner: &Name) -> Result<Vec<String>, ConfigError> {
        let fail =
            |problem: String, remedy| self.place.error(format!("`{}` {problem}", self.key), remedy);
        let resolve = |(index, origin): (usize, &Origin)| match origin {
            Origin::Written(text) => Ok(text.replace(PARTNER, partner.as_str())),
            Origin::Env(name) => std::env::var(name).map_err(|_| {
                let problem = format!(
                    "comes from the environment variable {name}, which is not set, or not UTF-8"
                );
                fail(
                    problem,
                    "set it in the environment of the agent or program that reads this file",
                )
            }),
            Origin::File(path) => {
                let path: PathBuf =
                    self.place.directory().join(path.replace(PARTNER, partner.as_str()));
                super::read_text(&path).map(|text| text.trim().to_owned()).map_err(|error| {
                    let problem =
                        format!("comes from {}, which cannot be read: {error}", path.display());
                    ConfigError {
                        lacks_partners_file: self.lacks_partners_file(index, &path),
                        ..fail(problem, "it must be UTF-8 text that the agent's user may read")
                    }
                })
            }
        };
        self.values.iter().enumerate().map(resolve).collect()
    }
}

impl Origin {
    fn names_partner(&self) -> bool {
        matches!(self, Self::Written(text) | Self::File(text) if text.contains(PARTNER))
    }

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
                    (None, Some(file)) => Ok(Self::File(file.text()?.to_owned())),
                    _ => Err(wrong()),
                };
            }
            DeValue::Datetime(_) | DeValue::Array(_) => return Err(wrong()),
        }))
    }
}
