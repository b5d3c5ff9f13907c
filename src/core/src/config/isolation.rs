//! Reads an exit's `isolate` key, which says how far the exit is kept from the agent.

use super::table::Item;
use super::{ConfigError, key};
use std::ops::RangeInclusive;
use std::path::PathBuf;

const MEMORY_RANGE: RangeInclusive<usize> = 16 << 20..=1 << 40;

/// The value of `isolate`.
#[derive(Clone, Debug, PartialEq)]
pub enum Isolation {
    /// `false`: a library runs inside the agent, and a program runs without a sandbox.
    Off,
    /// `true`, which means the same as leaving the key out.
    On,
    /// A table: the exit must run in a sandbox.
    Sandbox(Grants),
}

/// What an exit may do beyond what every sandbox allows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// The limit in bytes, if it is not the default.
    pub memory: Option<usize>,
    /// The names of the agent's environment variables that the exit gets too.
    pub env: Vec<String>,
}

impl Isolation {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        if let Some(is_on) = item.value().as_bool() {
            return Ok(if is_on { Self::On } else { Self::Off });
        }
        if !item.value().is_table() {
            let expected = "true or false, without quotes, or a table of what the exit may do";
            return Err(item.expected(expected, "{ network = true }"));
        }
        let table = item.table(key::ISOLATE_KEYS)?;
        Ok(Self::Sandbox(Grants {
            read: table.list(key::READ, read_granted_path)?,
            write: table.list(key::WRITE, read_granted_path)?,
            network: table.flag(key::NETWORK)?,
            memory: table.optional(key::MEMORY, |item| item.size(MEMORY_RANGE))?,
            env: table.list(key::ENV, read_variable_name)?,
        }))
    }
}

/// Returns whether a word is one of the keys of an `isolate` table.
pub fn is_grant_key(word: &str) -> bool {
    key::contains(key::ISOLATE_KEYS, word)
}

/// An empty path is refused, because it would grant the whole folder of the configuration.
fn read_granted_path(item: &Item) -> Result<PathBuf, ConfigError> {
    if item.value().as_str().unwrap_or_default().trim().is_empty() {
        return Err(item.expected("a list of files and folders", "[\"rates\"]"));
    }
    item.path()
}

fn read_variable_name(item: &Item) -> Result<String, ConfigError> {
    let name = item.value().as_str().unwrap_or_default();
    if name.is_empty() || name.contains(['=', '\0']) {
        let error = item.expected("a list of the names of variables", "[\"HTTPS_PROXY\"]");
        // The text after `=` may be a secret.
        return Err(error.without_quote());
    }
    Ok(name.into())
}
