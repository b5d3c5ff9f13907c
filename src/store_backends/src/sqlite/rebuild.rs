//! Copying the rows of a database that has a damaged page into a new one.
//!
//! SQLite must never write near such a page, because the write could damage other pages. If the
//! page held only content, history, an index or free space, the copy saves every message except
//! those whose content was in that page or was reached through it.

use super::error::{DbResult, is_bad_page};
use super::{SqliteStore, history, log, pack, reserve, schema, shared, vfs, write};
use crate::directory::{self, DataDir, io_error_at};
use crate::values::to_i64;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};
use std::fs;
use std::path::{Path, PathBuf};
use xmitq_store::{Finding, Result, StoreError};

/// Only the page's seal covers the whole of a row in these tables, so every row must come from an
/// intact page.
const VITAL_TABLES: [&str; 5] = ["store", "lane", "pack", "file", "record"];

impl SqliteStore {
    /// Rebuilds the database of a store that is closed. If this fails or is interrupted, the old
    /// database stays in its place.
    pub fn rebuild(dir: &DataDir) -> Result<Finding> {
        let dir = dir.path();
        let path = dir.join("store.db");
        let new = dir.join("rebuilt.db");
        let remove_new_files = || {
            for suffix in ["", "-wal", "-shm"] {
                let _ = fs::remove_file(dir.join(format!("rebuilt.db{suffix}")));
            }
        };
        remove_new_files();
        check_free_space(dir, &path)?;
        let rebuilt = copy_database(dir, &path, &new).and_then(|unread| {
            Ok(Finding::Rebuilt { unread, kept: replace_database(dir, &path, &new)? })
        });
        remove_new_files();
        rebuilt.map_err(|error| match error.into() {
            StoreError::BadPage => StoreError::Damaged(
                "`store.db` is truncated, or an essential page of it cannot be repaired".into(),
            ),
            error => error,
        })
    }
}

fn check_free_space(dir: &Path, path: &Path) -> Result<()> {
    let needed = path.metadata().map_err(io_error_at(path))?.len() + reserve::LOG_SIZE;
    if fs4::available_space(dir).is_ok_and(|free| free < needed) {
        // The size is rounded up, so that the message is the same at each attempt.
        return Err(StoreError::NoRoomToRebuild(needed.next_multiple_of(16 << 20) >> 20));
    }
    Ok(())
}

/// Copies the database, and returns the number of messages whose content could not be read.
fn copy_database(dir: &Path, from: &Path, to: &Path) -> DbResult<u64> {
    let old = schema::open(from, true)?;
    let new = schema::open(to, false)?;
    new.execute_batch("PRAGMA journal_mode = OFF; BEGIN; DELETE FROM store")?;
    for table in VITAL_TABLES {
        copy_table(&old, &new, table)?;
    }
    history::copy_newest(&old, &new)?;
    shared::recount(&new)?;
    let unread = vfs::allowing_damage(|| copy_contents(&old, &new))?;
    new.execute_batch("COMMIT")?;
    new.close().map_err(|(_, error)| error)?;
    directory::sync_file(to)?;
    log::finish(&old, dir)?;
    Ok(unread)
}

fn copy_table(old: &Connection, new: &Connection, table: &str) -> DbResult<()> {
    let mut select = old.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = select.column_count();
    let placeholders = vec!["?"; columns].join(",");
    let mut insert = new.prepare(&format!("INSERT INTO {table} VALUES ({placeholders})"))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let values: rusqlite::Result<Vec<Value>> =
            (0..columns).map(|column| row.get(column)).collect();
        insert.execute(params_from_iter(values?))?;
    }
    Ok(())
}

/// Copies what can be read of the table `content`. Content that is wrong or missing is noticed when
/// its message is read, by the CRC in its entry. Returns the number of messages whose content could
/// not be read.
fn copy_contents(old: &Connection, new: &Connection) -> DbResult<u64> {
    let mut packs = new.prepare("SELECT *, count(*) FROM pack WHERE file IS NULL GROUP BY at")?;
    let mut select = old.prepare("SELECT data FROM content WHERE id = ? AND length(data) = ?")?;
    let mut rows = packs.query([])?;
    let mut unread = 0;
    while let Some(row) = rows.next()? {
        let Some((_, content)) = pack::Pack::read(row)?.entries().next() else {
            continue;
        };
        let id = to_i64(content.offset);
        let size = to_i64(content.size);
        let entries = row.get("count(*)")?;
        match select.query_row([id, size], |row| row.get::<_, Vec<u8>>(0)) {
            Ok(data) => write::insert_content(new, id, entries, &data)?,
            // After an I/O error the content may still be on the disk, so it is not given up.
            Err(error) if error.sqlite_error().is_some() && !is_bad_page(&error) => {
                return Err(error.into());
            }
            Err(_) => unread += entries as u64,
        }
    }
    Ok(unread)
}

/// Puts the new database in place of the old, and returns where the old one is kept.
fn replace_database(dir: &Path, path: &Path, new: &Path) -> Result<PathBuf> {
    // The last connection to close a database writes its log back and deletes it.
    if dir.join("store.db-wal").exists() {
        return Err(StoreError::Database(
            "cannot replace `store.db` with the rebuilt database, because a backup or another \
             program has the file open"
                .into(),
        ));
    }
    let kept = directory::orphan_path(path);
    fs::hard_link(path, &kept).map_err(io_error_at(&kept))?;
    fs::rename(new, path).map_err(io_error_at(path))?;
    directory::sync_directory(dir)?;
    Ok(kept)
}
