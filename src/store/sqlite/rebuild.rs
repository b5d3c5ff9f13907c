//! Copying the rows of a database that has a damaged page into a new one.
//!
//! SQLite is never left to write near such a page, since it could harm others. If the page held only
//! content, an index or free space, a copy saves all but the messages that were hit.

use super::*;
use rusqlite::params_from_iter;
use rusqlite::types::Value;
use std::fs::{self, File};

/// No checksum but the page's covers these whole, so each row must be read from sound pages.
const VITAL: [&str; 5] = ["store", "lane", "entry", "file", "record"];

impl SqliteStore {
    /// The store must be closed. If it fails, or is cut short, the old database stays in its place.
    pub fn rebuild(dir: &DataDir) -> Result<Finding> {
        let (dir, path) = (dir.path(), dir.path().join("store.db"));
        let new = dir.join("rebuilt.db");
        let clear = || {
            ["", "-wal", "-shm"].map(|end| fs::remove_file(dir.join(format!("rebuilt.db{end}"))))
        };
        let _ = clear();
        let rebuilt = copy(&path, &new).and_then(|()| replace(dir, &path, &new));
        let _ = clear();
        rebuilt.map(Finding::Rebuilt).map_err(|error| match error {
            StoreError::BadPage => {
                StoreError::Damaged("a vital page of its database is past mending".into())
            }
            error => error,
        })
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let (old, new) = (schema::open(from, true)?, schema::open(to, false)?);
    new.execute_batch("PRAGMA journal_mode = OFF; BEGIN; DELETE FROM store")?;
    VITAL.iter().try_for_each(|table| copy_table(&old, &new, table))?;
    vfs::reading_damage(|| copy_contents(&old, &new))?;
    new.execute_batch("COMMIT")?;
    new.close().map_err(|(_, error)| error)?;
    File::open(to).and_then(|file| file.sync_all()).map_err(at(to))
}

fn copy_table(old: &Connection, new: &Connection, table: &str) -> Result<()> {
    let mut select = old.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = select.column_count();
    let mut insert =
        new.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let values: rusqlite::Result<Vec<Value>> = (0..columns).map(|at| row.get(at)).collect();
        insert.execute(params_from_iter(values?))?;
    }
    Ok(())
}

/// What is wrong or left out shows when its message is read, by the CRC in its entry.
fn copy_contents(old: &Connection, new: &Connection) -> Result<()> {
    let mut wanted =
        new.prepare("SELECT at, size, count(*) FROM entry WHERE file IS NULL GROUP BY at")?;
    let mut select = old.prepare("SELECT data FROM content WHERE id = ? AND length(data) = ?")?;
    let mut rows = wanted.query([])?;
    while let Some(row) = rows.next()? {
        let (id, size, entries): (i64, i64, i64) = row.try_into()?;
        match select.query_row([id, size], |row| row.get::<_, Vec<u8>>(0)) {
            Ok(data) => write::insert_content(new, id, entries, &data)?,
            // A disk that fails to answer may yet have it.
            Err(error) if error.sqlite_error().is_some() => match StoreError::from(error) {
                StoreError::BadPage => {}
                error => return Err(error),
            },
            Err(_) => {}
        }
    }
    Ok(())
}

/// Returns where the old one is kept.
fn replace(dir: &Path, path: &Path, new: &Path) -> Result<PathBuf> {
    // The last to close a database writes its log back and deletes it.
    if dir.join("store.db-wal").exists() {
        return Err(StoreError::Database("a backup or another program has it open".into()));
    }
    let kept = dir.join(format!("store.{}.orphan", uuid::Uuid::new_v4().simple()));
    fs::hard_link(path, &kept).map_err(at(&kept))?;
    fs::rename(new, path).map_err(at(path))?;
    directory::sync_directory(dir).map(|()| kept)
}
