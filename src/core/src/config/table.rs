//! Typed reading of TOML tables, keeping the place of everything.
//! Keys and keywords may be in any letter case.

use super::error::{ConfigError, Place, Source};
use crate::message::text::{self, nearest};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

type Result<T> = std::result::Result<T, ConfigError>;

pub(super) struct Table<'a> {
    source: &'a Arc<Source>,
    place: Place,
    pub items: Vec<Item<'a>>,
}

/// A key's value, or one element of a list.
#[derive(Clone)]
pub(super) struct Item<'a> {
    source: &'a Arc<Source>,
    pub key: String,
    pub key_place: Place,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Table<'a> {
    pub fn root(
        source: &'a Arc<Source>,
        document: &'a Spanned<DeTable<'a>>,
        keys: &[&str],
    ) -> Result<Self> {
        Self::new(source, source.place(0..0), document.get_ref())?.only(keys)
    }

    fn new(source: &'a Arc<Source>, place: Place, table: &'a DeTable<'a>) -> Result<Self> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let mut seen = std::collections::BTreeSet::new();
        let mut items = Vec::new();
        for (key, value) in pairs {
            let (key_place, key) = (source.place(key.span()), key.get_ref().to_lowercase());
            if !seen.insert(key.clone()) {
                let problem = format!("`{key}` is written in two different letter cases");
                return Err(key_place.error(problem, "write it one way"));
            }
            items.push(Item { source, key, key_place, value });
        }
        Ok(Self { source, place, items })
    }

    fn only(self, keys: &[&str]) -> Result<Self> {
        let Some(item) = self.items.iter().find(|item| !keys.contains(&item.key.as_str())) else {
            return Ok(self);
        };
        let remedy = if keys == super::include::KEYS && super::KEYS.contains(&item.key.as_str()) {
            "an included file holds only [[queue]], [[channel]], [[access]] and [[subscription]] tables".to_owned()
        } else if belongs_at_top(&item.key, keys) {
            "it belongs at the top of the file, above the first [table]".to_owned()
        } else if let Some(near) = nearest(&item.key, keys.iter().copied()) {
            format!("did you mean `{near}`?")
        } else {
            format!("the keys here are {}", keys.join(", "))
        };
        Err(item.key_place.error(format!("unknown key `{}`", item.key), remedy))
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn get(&self, key: &str) -> Option<&Item<'a>> {
        self.items.iter().find(|item| item.key == key)
    }

    pub fn need(&self, key: &str, example: &str) -> Result<&Item<'a>> {
        let missing = || self.place.error(format!("`{key}` is missing"), format!("add {example}"));
        self.get(key).ok_or_else(missing)
    }

    pub fn map<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Item<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Each element of a list that may be absent.
    pub fn each<T>(&self, key: &str, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.map(key, |item| item.each(read))?.unwrap_or_default())
    }

    /// At the key's value, or at the table if it has no such key.
    pub fn error_at(
        &self,
        key: &str,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) -> ConfigError {
        self.get(key).map_or(self.place.clone(), Item::place).error(problem, remedy)
    }

    /// Refuses keys that would have no effect on `what`.
    pub fn forbid(&self, keys: &[&str], what: &str) -> Result<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(item) => Err(item.key_place.error(
                format!("`{}` does not apply to {what}", item.key),
                "remove it, or change `type`",
            )),
            None => Ok(()),
        }
    }

    pub fn path_or(&self, key: &str, default: &str) -> Result<PathBuf> {
        Ok(self.map(key, Item::path)?.unwrap_or_else(|| self.source.resolve(default)))
    }

    /// The tables written as `[[key]]`.
    pub fn tables(&self, key: &str, keys: &[&str]) -> Result<Vec<Table<'a>>> {
        self.each(key, |item| item.table(keys))
    }
}

/// Whether a key that is not among `keys` has probably slipped below a table's heading.
fn belongs_at_top(key: &str, keys: &[&str]) -> bool {
    let is_clients = keys == super::tls::KEYS && super::location::KEYS.contains(&key);
    is_clients || (super::KEYS.contains(&key) && key != "name" && keys != super::location::KEYS)
}

impl<'a> Item<'a> {
    pub fn place(&self) -> Place {
        self.source.place(self.value.span())
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn expected(&self, what: &str, example: &str) -> ConfigError {
        let key = &self.key;
        self.place()
            .error(format!("`{key}` must be {what}"), format!("for example {key} = {example}"))
    }

    pub fn text(&self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("text in quotes", "\"...\""))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self) -> Result<T> {
        self.text()?.parse().map_err(|why| self.invalid(why))
    }

    /// Text that is a `T` once `{partner}` is filled in.
    pub fn template<T: FromStr<Err: Display>>(&self) -> Result<String> {
        let text = self.text()?;
        text.replace(super::PARTNER, "P").parse::<T>().map_err(|why| self.invalid(why))?;
        Ok(text.into())
    }

    fn invalid(&self, why: impl Display) -> ConfigError {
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
        let (min, max) = (range.start(), range.end());
        let count = self.integer().and_then(|n| u64::try_from(n).ok());
        count.filter(|count| range.contains(count)).ok_or_else(|| {
            self.expected(&format!("a whole number from {min} to {max}, without quotes"), "100")
        })
    }

    pub fn size(&self, range: RangeInclusive<usize>) -> Result<usize> {
        let bytes = match self.value().as_str() {
            Some(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()),
            None => self.integer().and_then(|n| u64::try_from(n).ok()),
        };
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        bytes.filter(|bytes| range.contains(bytes)).ok_or_else(|| {
            let (min, max) = (text::size(*range.start()), text::size(*range.end()));
            self.expected(&format!("a size from {min} to {max}"), "\"4MiB\"")
        })
    }

    pub fn duration(&self, range: RangeInclusive<Duration>) -> Result<Duration> {
        let duration = self.value().as_str().and_then(|text| humantime::parse_duration(text).ok());
        duration.filter(|duration| range.contains(duration)).ok_or_else(|| {
            let (min, max) = (text::duration(*range.start()), text::duration(*range.end()));
            self.expected(&format!("a duration with its unit, from {min} to {max}"), "\"30s\"")
        })
    }

    pub fn keyword<T: Copy>(&self, words: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|(word, _)| format!("\"{word}\"")).collect();
            let problem = format!("`{}` cannot be \"{text}\"", self.key);
            self.place().error(problem, format!("write {}", words.join(" or ")))
        })
    }

    /// A list's elements. A lone value counts as a list of one.
    pub fn list(&self) -> Vec<Item<'a>> {
        match self.value().as_array() {
            Some(array) => array.iter().map(|value| Item { value, ..self.clone() }).collect(),
            None => vec![self.clone()],
        }
    }

    pub fn each<T>(&self, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.list().iter().map(read).collect()
    }

    /// As [`Item::each`], with at least one.
    pub fn some<T>(&self, read: impl Fn(&Item<'a>) -> Result<T>) -> Result<Vec<T>> {
        let all = Some(self.each(read)?).filter(|all| !all.is_empty());
        all.ok_or_else(|| self.invalid("the list is empty; give at least one"))
    }

    pub fn table(&self, keys: &[&str]) -> Result<Table<'a>> {
        self.open_table()?.only(keys)
    }

    /// A table that may hold any keys.
    pub fn open_table(&self) -> Result<Table<'a>> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table", "{ ... }"))?;
        Table::new(self.source, self.place(), table)
    }
}
