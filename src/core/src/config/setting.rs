//! Holds the settings of an exit, both as they are written and as the exit sees them.

use super::key;
use super::table::Item;
use super::{ConfigError, PARTNER_PLACEHOLDER, Place};
use crate::message::Name;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;
use toml::de::DeValue;

/// One setting as it is written, before any secret has been fetched.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: String,
    pub place: Place,
    values: Vec<ValueSource>,
}

/// `place` is not compared, so that a reload does not treat a moved line as a change.
impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        let Self { key, place: _, values } = self;
        *key == other.key && *values == other.values
    }
}

/// Where one value comes from. `Debug` hides it, because it may be a secret.
#[derive(Clone, PartialEq)]
enum ValueSource {
    Written(String),
    Env(String),
    File(String),
}

impl fmt::Debug for ValueSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

/// The settings as an exit sees them. There is no `Debug`, because any of them may be a secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Settings(pub Vec<(String, Vec<String>)>);

impl Settings {
    /// Returns the values of a setting. The list is empty if the setting is absent.
    pub fn get(&self, key: &str) -> &[String] {
        self.0.iter().find(|(known, _)| known == key).map_or(&[], |(_, values)| values)
    }
}

impl Setting {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        let values = item.elements().iter().map(ValueSource::read).collect::<Result<_, _>>()?;
        Ok(Self { key: item.key.clone(), place: item.key_place.clone(), values })
    }

    /// Reads a key whose value is one URL, which may be kept as a secret. The URL must not stand in
    /// place of the secret's name, because errors print that name. It is recognised by `://`, or by
    /// `sign_of_url`, unless a file of that name exists. The errors give `example` and `variable`
    /// as remedies.
    pub(super) fn read_url(
        item: &Item,
        sign_of_url: char,
        example: &str,
        variable: &str,
    ) -> Result<Self, ConfigError> {
        if !item.value().is_str() && !item.value().is_table() {
            return Err(
                item.expected("a single URL, given as text or through `env` or `file`", example)
            );
        }
        let is_url = |name: &Item| {
            name.value().as_str().is_some_and(|text| {
                (text.contains("://") || text.contains(sign_of_url))
                    && !item.key_place.directory().join(text).exists()
            })
        };
        if item.table_with_any_keys().is_ok_and(|secret| secret.items.iter().any(is_url)) {
            let key = &item.key;
            return Err(item.place().error(
                "`env` and `file` must name the environment variable or file that contains the \
                 URL, but this value names no file and looks like the URL itself",
                format!(
                    "put the URL in an environment variable, and use \
                     `{key} = {{ env = \"{variable}\" }}`"
                ),
            ));
        }
        Self::read(item)
    }

    pub(super) fn empty(key: &str, place: Place) -> Self {
        Self { key: key.into(), place, values: Vec::new() }
    }

    /// Adds a path that another table names, and that may be relative to another file.
    pub(super) fn push_path(&mut self, path: &Path) {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        self.values.push(ValueSource::Written(path.to_string_lossy().into()));
    }

    /// Tells for each value whether it is written in the file itself, and so may be shown.
    pub fn written(&self) -> impl Iterator<Item = bool> {
        self.values.iter().map(|source| matches!(source, ValueSource::Written(_)))
    }

    pub(super) fn names_partner(&self) -> bool {
        self.values.iter().any(ValueSource::names_partner)
    }

    /// Whether the value at `index`, which led to `path`, names a file that is missing for this
    /// partner only. A missing directory would affect every partner.
    pub fn lacks_partners_file(&self, index: usize, path: &Path) -> bool {
        self.values.get(index).is_some_and(ValueSource::names_partner)
            && matches!(path.try_exists(), Ok(false))
            && path.parent().is_some_and(|folder| folder.join(".").is_dir())
    }

    /// Returns the values, reading any environment variables and files that they name.
    pub(super) fn resolve(&self, partner: &Name) -> Result<Vec<String>, ConfigError> {
        (0..self.values.len()).map(|index| self.resolve_value(index, partner)).collect()
    }

    fn resolve_value(&self, index: usize, partner: &Name) -> Result<String, ConfigError> {
        let key = &self.key;
        let fill = |text: &str| text.replace(PARTNER_PLACEHOLDER, partner.as_str());
        match &self.values[index] {
            ValueSource::Written(text) => Ok(fill(text)),
            ValueSource::Env(name) => std::env::var(name).map_err(|_| {
                let problem = format!(
                    "cannot read `{key}` from the environment variable {name}: the variable is \
                     not set, or is not valid UTF-8"
                );
                let remedy = "set the variable in the environment of the agent or program that \
                              uses this configuration";
                self.place.error(problem, remedy)
            }),
            ValueSource::File(path) => {
                let path = self.place.directory().join(fill(path));
                let text = super::read_text(&path).map_err(|error| {
                    let problem =
                        format!("cannot read `{key}` from the file {}: {error}", path.display());
                    let remedy = "check that the file exists, contains UTF-8 text, and is \
                                  readable by the user that the agent or program runs as";
                    let lacks_partners_file = self.lacks_partners_file(index, &path);
                    ConfigError { lacks_partners_file, ..self.place.error(problem, remedy) }
                })?;
                Ok(text.trim().to_owned())
            }
        }
    }
}

impl ValueSource {
    fn names_partner(&self) -> bool {
        matches!(self, Self::Written(text) | Self::File(text) if text.contains(PARTNER_PLACEHOLDER))
    }

    fn read(item: &Item) -> Result<Self, ConfigError> {
        let invalid = || {
            item.expected(
                "text, a number, true, false, a secret from `env` or `file`, or a list of these",
                "{ env = \"TOKEN\" }",
            )
        };
        Ok(Self::Written(match item.value() {
            // Any setting may be a secret.
            DeValue::String(_) => item.text().map_err(ConfigError::without_quote)?.to_owned(),
            DeValue::Integer(_) => item.integer().ok_or_else(invalid)?.to_string(),
            DeValue::Float(number) => number.as_str().to_owned(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Table(_) => {
                let table = item.table(key::SECRET_KEYS)?;
                return match (table.get(key::ENV), table.get(key::FILE)) {
                    (Some(name), None) => Ok(Self::Env(name.text()?.to_owned())),
                    (None, Some(file)) => Ok(Self::File(file.text()?.to_owned())),
                    _ => Err(invalid()),
                };
            }
            DeValue::Datetime(_) | DeValue::Array(_) => return Err(invalid()),
        }))
    }
}
