//! Reads typed values from TOML tables, and remembers where each was written.
//!
//! Serde is not used, because keys and keywords may be in any letter case, a lone value may stand
//! for a list, and errors that are found long after parsing still need their line.

use super::error::{ConfigError, Place, Source};
use super::key::{self, Key};
use super::{PARTNER_PLACEHOLDER, pasted};
use crate::message::text::{self, joined, nearest};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

type Result<T> = std::result::Result<T, ConfigError>;

/// A table, with its items in the order in which they are written.
pub(super) struct Table<'a> {
    source: &'a Arc<Source>,
    place: Place,
    pub items: Vec<Item<'a>>,
}

/// A key's value, or one element of a list.
#[derive(Clone)]
pub(super) struct Item<'a> {
    source: &'a Arc<Source>,
    /// The key in lower case.
    pub key: String,
    pub key_as_written: &'a str,
    pub key_place: Place,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Table<'a> {
    /// Returns the top level of a file, which may have only these keys.
    pub fn root(
        source: &'a Arc<Source>,
        document: &'a Spanned<DeTable<'a>>,
        keys: &[Key],
    ) -> Result<Self> {
        Self::new(source, source.place(0..0), document.get_ref())?.refuse_unknown(keys)
    }

    fn new(source: &'a Arc<Source>, place: Place, table: &'a DeTable<'a>) -> Result<Self> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let mut seen = BTreeSet::new();
        let mut items = Vec::new();
        for (key, value) in pairs {
            let key_place = source.place(key.span());
            let key_as_written = key.get_ref();
            let key = key_as_written.to_lowercase();
            if !seen.insert(key.clone()) {
                let problem = format!("`{key}` appears twice, in different letter cases");
                return Err(key_place
                    .error(problem, "keys are not case-sensitive, so keep only one spelling"));
            }
            items.push(Item { source, key, key_as_written, key_place, value });
        }
        Ok(Self { source, place, items })
    }

    fn refuse_unknown(self, keys: &[Key]) -> Result<Self> {
        match self.items.iter().find(|item| !key::contains(keys, &item.key)) {
            Some(item) => {
                let problem = format!("unknown key `{}`", item.key);
                Err(item.key_place.error(problem, remedy_for_unknown(&item.key, keys)))
            }
            None => Ok(self),
        }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn get(&self, key: Key) -> Option<&Item<'a>> {
        self.items.iter().find(|item| item.key == key.as_str())
    }

    pub fn has(&self, key: Key) -> bool {
        self.get(key).is_some()
    }

    /// Returns the first of `keys` that the table has.
    pub fn first_of(&self, keys: &[Key]) -> Option<&Item<'a>> {
        keys.iter().find_map(|&key| self.get(key))
    }

    /// Returns a key that must be there. The error tells the user to add `example`.
    pub fn required(&self, key: Key, example: &str) -> Result<&Item<'a>> {
        let missing = || self.place.error(format!("`{key}` is missing"), format!("add {example}"));
        self.get(key).ok_or_else(missing)
    }

    /// Returns a key whose value has been read already, in order to point an error at it.
    pub fn already_read(&self, key: Key) -> &Item<'a> {
        self.get(key).expect("a value was read from this key")
    }

    /// Reads a key that may be absent.
    pub fn optional<T>(
        &self,
        key: Key,
        read: impl FnOnce(&Item<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Reads a key that is false if it is absent.
    pub fn flag(&self, key: Key) -> Result<bool> {
        Ok(self.optional(key, Item::flag)?.unwrap_or(false))
    }

    /// Reads each element of a list that is empty if it is absent.
    pub fn list<T>(&self, key: Key, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.optional(key, |item| item.list(read))?.unwrap_or_default())
    }

    /// Makes an error that points at the key's value, or at the table if it has no such key.
    pub fn error_at(
        &self,
        key: Key,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) -> ConfigError {
        self.get(key).map_or(self.place.clone(), Item::place).error(problem, remedy)
    }

    /// Refuses keys that would have no effect on `what`.
    pub fn forbid(&self, keys: &[Key], what: &str) -> Result<()> {
        match self.first_of(keys) {
            Some(item) => Err(item.key_place.error(
                format!("`{}` does not apply to {what}", item.key),
                "remove this key, or change `type`",
            )),
            None => Ok(()),
        }
    }

    pub fn path_or(&self, key: Key, default: &str) -> Result<PathBuf> {
        Ok(self.optional(key, Item::path)?.unwrap_or_else(|| self.source.resolve(default)))
    }

    /// Returns the tables written as `[[key]]`, each of which may have only `keys`.
    pub fn tables(&self, key: Key, keys: &[Key]) -> Result<Vec<Table<'a>>> {
        self.list(key, |item| item.table(keys))
    }
}

/// Guesses what was meant by `word`, in a table that accepts only `keys`.
fn remedy_for_unknown(word: &str, keys: &[Key]) -> String {
    if keys == key::INCLUDED_FILE_KEYS && key::contains(key::AGENT_FILE_KEYS, word) {
        "move this key to the main configuration file; an included file can contain only \
         [[queue]], [[channel]], [[access]], [[subscription]] and [[folder]] tables"
            .to_owned()
    } else if belongs_at_top(word, keys) {
        "move this key to the top of the file, above the first [table]".to_owned()
    } else if keys.contains(&key::SCHEDULE) && key::contains(key::SCHEDULE_KEYS, word) {
        "this key belongs in an entry of `schedule`, as in \
         `schedule = [{ hours = \"08:00-20:00\", paused = true }]`"
            .to_owned()
    } else if keys.contains(&key::PROXY) && word.starts_with("proxy_") {
        "write everything about the proxy in one URL, as in \
         `proxy = \"http://USER:PASSWORD@proxy.example:3128\"`"
            .to_owned()
    } else if let Some(near) = nearest(word, keys.iter().map(|key| key.as_str())) {
        format!("did you mean `{near}`?")
    } else {
        format!("the valid keys here are {}", joined(keys, ", "))
    }
}

/// Whether a key that is not among `keys` has probably slipped below a table's heading.
fn belongs_at_top(word: &str, keys: &[Key]) -> bool {
    // `[tls]` is the only heading in a client's file.
    let is_client_key = keys == key::TLS_KEYS && key::contains(key::CLIENT_FILE_KEYS, word);
    let is_agent_key = key::contains(key::AGENT_FILE_KEYS, word) && word != key::NAME.as_str();
    is_client_key || (is_agent_key && keys != key::CLIENT_FILE_KEYS)
}

impl<'a> Item<'a> {
    pub fn place(&self) -> Place {
        self.source.place(self.value.span())
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    /// Makes an error which says that the value must be `what`.
    pub fn expected(&self, what: &str, example: &str) -> ConfigError {
        let key = &self.key;
        self.place()
            .error(format!("`{key}` must be {what}"), format!("for example, `{key} = {example}`"))
    }

    pub fn text(&self) -> Result<&'a str> {
        let text =
            self.value().as_str().ok_or_else(|| self.expected("text in quotes", "\"...\""))?;
        if self.place().written().contains(pasted::INVISIBLE) {
            return Err(self.place().error(
                format!("`{}` contains an invisible character or a non-breaking space", self.key),
                "retype the value; if you do want the character, write it as an escape in double \
                 quotes, such as \\u00A0",
            ));
        }
        Ok(text)
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|why| self.invalid_value_error(why))
    }

    /// Reads text that must be a valid `T` once `{partner}` is filled in.
    pub fn template<T: FromStr<Err: Display>>(&self) -> Result<String> {
        let text = self.text()?;
        text.replace(PARTNER_PLACEHOLDER, "P")
            .parse::<T>()
            .map_err(|why| self.invalid_value_error(why))?;
        Ok(text.into())
    }

    fn invalid_value_error(&self, why: impl Display) -> ConfigError {
        self.place().error(format!("`{}` is not valid", self.key), why.to_string())
    }

    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.source.resolve(self.text()?))
    }

    pub fn flag(&self) -> Result<bool> {
        self.value()
            .as_bool()
            .ok_or_else(|| self.expected("true or false, without quotes", "false"))
    }

    pub fn integer(&self) -> Option<i64> {
        let integer = self.value().as_integer()?;
        i64::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    pub fn count(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let min = range.start();
        let max = range.end();
        let count = self.integer().and_then(|n| u64::try_from(n).ok());
        count.filter(|count| range.contains(count)).ok_or_else(|| {
            let example = 100_u64.clamp(*min, *max).to_string();
            self.expected(&format!("a whole number from {min} to {max}, without quotes"), &example)
        })
    }

    pub fn size(&self, range: RangeInclusive<usize>) -> Result<usize> {
        let bytes = match self.value().as_str() {
            Some(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()),
            None => self.integer().and_then(|n| u64::try_from(n).ok()),
        };
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        bytes.filter(|bytes| range.contains(bytes)).ok_or_else(|| {
            let min = text::size(*range.start());
            let max = text::size(*range.end());
            let example = if range.contains(&(4 << 20)) { "\"4MiB\"" } else { "\"256MiB\"" };
            self.expected(&format!("a size from {min} to {max}"), example)
        })
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Result<Duration> {
        let duration = self.value().as_str().and_then(|text| humantime::parse_duration(text).ok());
        duration.filter(|duration| range.contains(duration)).ok_or_else(|| {
            let min = text::duration(*range.start());
            let max = text::duration(*range.end());
            self.expected(&format!("a duration with its unit, from {min} to {max}"), "\"30s\"")
        })
    }

    /// Reads one of `words`, and returns the value that goes with it.
    pub fn keyword<T: Copy>(&self, words: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|(word, _)| format!("\"{word}\"")).collect();
            let problem = format!("`{}` cannot be \"{text}\"", self.key);
            self.place().error(problem, format!("use {}", words.join(" or ")))
        })
    }

    /// Returns a list's elements. A lone value counts as a list of one.
    pub fn elements(&self) -> Vec<Item<'a>> {
        match self.value().as_array() {
            Some(array) => array.iter().map(|value| Item { value, ..self.clone() }).collect(),
            None => vec![self.clone()],
        }
    }

    pub fn list<T>(&self, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.elements().iter().map(read).collect()
    }

    pub fn non_empty_list<T>(&self, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        let list = self.list(read)?;
        if list.is_empty() {
            return Err(self.invalid_value_error("the list is empty; add at least one entry"));
        }
        Ok(list)
    }

    /// Reads the value as a table that may have only these keys.
    pub fn table(&self, keys: &[Key]) -> Result<Table<'a>> {
        self.table_with_any_keys()?.refuse_unknown(keys)
    }

    pub fn table_with_any_keys(&self) -> Result<Table<'a>> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table", "{ ... }"))?;
        Table::new(self.source, self.place(), table)
    }
}
