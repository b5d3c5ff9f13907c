//! Copying the rows of a database that has a damaged page into a new one.
//!
//! SQLite is never left to write near such a page, since it could harm others. If the page held only
//! content, an index or free space, a copy saves all but the messages whose content it held or led to.

use super::db_error;
use super::*;
use rusqlite::params_from_iter;
use rusqlite::types::Value;
use std::fs;

/// No checksum but the page's covers these whole, so each row must be read from sound pages.
const VITAL: [&str; 5] = ["store", "lane", "pack", "file", "record"];

impl SqliteStore {
    /// The store must be closed. If it fails, or is cut short, the old database stays in its place.
    pub fn rebuild(dir: &DataDir) -> Result<Finding> {
        let (dir, path) = (dir.path(), dir.path().join("store.db"));
        let new = dir.join("rebuilt.db");
        let clear = || {
            for end in ["", "-wal", "-shm"] {
                let _ = fs::remove_file(dir.join(format!("rebuilt.db{end}")));
            }
        };
        clear();
        check_room(dir, &path)?;
        let rebuilt = copy(dir, &path, &new)
            .and_then(|unread| Ok(Finding::Rebuilt { unread, kept: replace(dir, &path, &new)? }));
        clear();
        rebuilt.map_err(|error| match error {
            StoreError::BadPage => StoreError::Damaged(
                "its database is cut short, or a vital page is past mending".into(),
            ),
            error => error,
        })
    }
}

fn check_room(dir: &Path, path: &Path) -> Result<()> {
    let needed = path.metadata().map_err(at(path))?.len() + reserve::LOG;
    match fs4::available_space(dir) {
        // Rounded up, so that it reads the same each time.
        Ok(free) if free < needed => {
            Err(StoreError::NoRoomToRebuild(needed.next_multiple_of(16 << 20) >> 20))
        }
        _ => Ok(()),
    }
}

/// Returns how many messages' content could not be read.
fn copy(dir: &Path, from: &Path, to: &Path) -> Result<u64> {
    let (old, new) = (schema::open(from, true)?, schema::open(to, false)?);
    new.execute_batch("PRAGMA journal_mode = OFF; BEGIN; DELETE FROM store").map_err(db_error)?;
    VITAL.iter().try_for_each(|table| copy_table(&old, &new, table))?;
    let unread = vfs::reading_damage(|| copy_contents(&old, &new))?;
    new.execute_batch("COMMIT").map_err(db_error)?;
    new.close().map_err(|(_, error)| error).map_err(db_error)?;
    directory::sync_file(to)?;
    log::finish(&old, dir).map(|()| unread)
}

fn copy_table(old: &Connection, new: &Connection, table: &str) -> Result<()> {
    let mut select = old.prepare(&format!("SELECT * FROM {table}")).map_err(db_error)?;
    let columns = select.column_count();
    let mut insert = new
        .prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))
        .map_err(db_error)?;
    let mut rows = select.query([]).map_err(db_error)?;
    while let Some(row) = rows.next().map_err(db_error)? {
        let values: rusqlite::Result<Vec<Value>> = (0..columns).map(|at| row.get(at)).collect();
        insert.execute(params_from_iter(values.map_err(db_error)?)).map_err(db_error)?;
    }
    Ok(())
}

/// What is wrong or left out shows when its message is read, by the CRC in its entry.
fn copy_contents(old: &Connection, new: &Connection) -> Result<u64> {
    let mut wanted = new
        .prepare("SELECT *, count(*) FROM pack WHERE file IS NULL GROUP BY at")
        .map_err(db_error)?;
    let mut select = old
        .prepare("SELECT data FROM content WHERE id = ? AND length(data) = ?")
        .map_err(db_error)?;
    let (mut rows, mut unread) = (wanted.query([]).map_err(db_error)?, 0);
    while let Some(row) = rows.next().map_err(db_error)? {
        let Some((_, content)) = pack::Pack::read(row).map_err(db_error)?.entries().next() else {
            continue;
        };
        let (id, size, entries) =
            (int(content.at), int(content.size), row.get("count(*)").map_err(db_error)?);
        match select.query_row([id, size], |row| row.get::<_, Vec<u8>>(0)) {
            Ok(data) => write::insert_content(new, id, entries, &data)?,
            // A disk that fails to answer may yet have it.
            Err(error) if error.sqlite_error().is_some() && !is_bad_page(&error) => {
                return Err(db_error(error));
            }
            Err(_) => unread += entries as u64,
        }
    }
    Ok(unread)
}

/// Returns where the old one is kept.
fn replace(dir: &Path, path: &Path, new: &Path) -> Result<PathBuf> {
    // The last to close a database writes its log back and deletes it.
    if dir.join("store.db-wal").exists() {
        return Err(StoreError::Database("a backup or another program has it open".into()));
    }
    let kept = directory::orphan(path);
    fs::hard_link(path, &kept).map_err(at(&kept))?;
    fs::rename(new, path).map_err(at(path))?;
    directory::sync_directory(dir).map(|()| kept)
}
