//! Short forms of the usual ways to run a statement.

use super::error::DbResult;
use rusqlite::{Connection, OptionalExtension, Params, Row};

/// Runs a cached statement, and returns how many rows it has changed.
pub fn execute(db: &Connection, sql: &str, params: impl Params) -> DbResult<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

/// Runs a cached statement, and reads its first row if it has one.
pub fn first_row<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&Row) -> rusqlite::Result<T>,
) -> DbResult<Option<T>> {
    Ok(db.prepare_cached(sql)?.query_row(params, read).optional()?)
}

/// Runs a statement that is too rare to cache, and reads all of its rows.
pub fn all_rows<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> DbResult<Vec<T>> {
    let mut statement = db.prepare(sql)?;
    let rows = statement.query_map(params, read)?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Reads a column that is never negative unless it is damaged. A negative value becomes 0.
pub fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(column)?.max(0) as u64)
}
