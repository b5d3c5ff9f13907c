//! Keeping the history of messages in a table of its own.
//!
//! The table `record` has its values in the B-tree's interior pages too, so the history's large
//! values would make every other record slow to find. A separate table can also be given up
//! when a damaged database is rebuilt.

use super::error::{DbResult, is_bad_page};
use super::query;
use crate::values::to_i64;
use bytes::Bytes;
use rusqlite::{Connection, params};

pub const TABLE: &str = "CREATE TABLE history (key INTEGER PRIMARY KEY, value BLOB NOT NULL);";

/// A shorter key sorts as if it were filled up with zeros.
fn row_id(key: &[u8]) -> i64 {
    let padded = std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    to_i64(u64::from_be_bytes(padded))
}

pub fn set(db: &Connection, key: &[u8], value: &[u8]) -> DbResult<()> {
    let sql = "INSERT OR REPLACE INTO history VALUES (?, ?)";
    query::execute(db, sql, params![row_id(key), value]).map(drop)
}

pub fn remove(db: &Connection, key: &[u8]) -> DbResult<()> {
    query::execute(db, "DELETE FROM history WHERE key = ?", [row_id(key)]).map(drop)
}

pub fn scan(db: &Connection, from: &[u8], limit: usize) -> DbResult<Vec<(Vec<u8>, Bytes)>> {
    // A longer key sorts after the key that it begins with.
    let first = row_id(from).saturating_add((from.len() > size_of::<i64>()).into());
    let sql = "SELECT key, value FROM history WHERE key >= ? ORDER BY key LIMIT ?";
    query::all_rows(db, sql, [first, to_i64(limit)], |row| {
        Ok((row.get::<_, i64>(0)?.to_be_bytes().into(), row.get::<_, Vec<u8>>(1)?.into()))
    })
}

/// Copies the records that are newer than any damaged page, so that what remains has no gap.
pub fn copy_newest(old: &Connection, new: &Connection) -> DbResult<()> {
    let copy = || {
        // The damage may have stopped the upgrade that adds the table.
        if !old.table_exists(None, "history")? {
            return Ok(());
        }
        let mut select = old.prepare("SELECT key, value FROM history ORDER BY key DESC")?;
        let mut insert = new.prepare("INSERT INTO history VALUES (?, ?)")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            insert.execute(params![row.get::<_, i64>(0)?, row.get::<_, Vec<u8>>(1)?])?;
        }
        Ok(())
    };
    match copy() {
        Err(error) if !is_bad_page(&error) => Err(error.into()),
        _ => Ok(()),
    }
}
