//! Reads `[history]`, which bounds the record of what has happened to each message.

use super::table::{Item, Table};
use super::{ConfigError, DAY, key};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HistoryDef {
    /// Older events are deleted.
    pub keep: Duration,
    /// Beyond this many bytes, the oldest events are deleted.
    pub max_size: usize,
}

impl Default for HistoryDef {
    fn default() -> Self {
        Self { keep: DAY * 30, max_size: 256 << 20 }
    }
}

impl HistoryDef {
    /// Returns `None` for `history = false`.
    pub(super) fn read(root: &Table) -> Result<Option<Self>, ConfigError> {
        let default = Self::default();
        let Some(item) = root.get(key::HISTORY) else { return Ok(Some(default)) };
        if let Some(is_enabled) = item.value().as_bool() {
            return Ok(is_enabled.then_some(default));
        }
        if !item.value().is_table() {
            return Err(item.expected("a [history] table, or false to keep no history", "false"));
        }
        let table = item.table(key::HISTORY_KEYS)?;
        // The usual examples are so small that they would delete most of the history.
        let keep = |item: &Item| {
            item.duration(Duration::from_secs(1)..=DAY * 3653).map_err(|_| {
                item.expected("a duration with its unit, from 1 s to 10 years", "\"30d\"")
            })
        };
        let max_size = |item: &Item| {
            item.size(64 << 10..=4 << 30)
                .map_err(|_| item.expected("a size from 64 KiB to 4 GiB", "\"256MiB\""))
        };
        Ok(Some(Self {
            keep: table.optional(key::KEEP, keep)?.unwrap_or(default.keep),
            max_size: table.optional(key::MAX_SIZE, max_size)?.unwrap_or(default.max_size),
        }))
    }
}
