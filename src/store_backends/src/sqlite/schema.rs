//! Creating and opening the database, and recording which process owns it.

use super::error::DbResult;
use super::format::{APPLICATION_ID, FORMAT, OLDEST_FORMAT};
use super::{history, log, query, reserve, seal, shared, vfs};
use crate::directory::io_error_at;
use crate::values::to_i64;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use std::path::Path;
use xmitq_core::message::StoreId;
use xmitq_platform::files::private;
use xmitq_store::StoreError;

/// `docs/internals/store-format.md` explains each table and column.
const TABLES: &str = "
    CREATE TABLE store (
        id BLOB PRIMARY KEY, epoch INTEGER NOT NULL, commits INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE lane (
        queue BLOB NOT NULL, lane INTEGER NOT NULL, id INTEGER NOT NULL, depth INTEGER NOT NULL,
        PRIMARY KEY (queue, lane)) WITHOUT ROWID;
    CREATE TABLE pack (
        lane INTEGER NOT NULL, last INTEGER NOT NULL, arrived INTEGER NOT NULL, expiry INTEGER,
        file INTEGER, at INTEGER NOT NULL, parts BLOB NOT NULL,
        envelope_crc INTEGER NOT NULL, envelope BLOB NOT NULL, tag INTEGER,
        PRIMARY KEY (lane, last)) WITHOUT ROWID;
    CREATE INDEX expiring ON pack (lane, expiry) WHERE expiry IS NOT NULL;
    CREATE INDEX tagged ON pack (lane, tag) WHERE tag IS NOT NULL;
    CREATE TABLE content (id INTEGER PRIMARY KEY, entries INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE file (
        id INTEGER PRIMARY KEY, entries INTEGER NOT NULL, live INTEGER NOT NULL,
        size INTEGER NOT NULL, first_n INTEGER NOT NULL, last_n INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE record (
        space INTEGER NOT NULL, key BLOB NOT NULL, crc INTEGER NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (space, key)) WITHOUT ROWID;";

/// `auto_vacuum` takes effect only on a new database. `max_page_count` comes to 3 TiB, and keeps
/// page numbers small enough for `vfs::clear_unused_middle` to tell the kinds of page apart.
const SETTINGS: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA secure_delete = ON;
    PRAGMA max_page_count = 201326592;
    PRAGMA cell_size_check = ON;";

/// Opens the database, or creates it. `must_exist` says that the directory shows signs of an
/// earlier store.
pub fn open(path: &Path, must_exist: bool) -> DbResult<Connection> {
    // SQLite would throw away a log that it finds without its database.
    if must_exist && path.metadata().map_or(0, |file| file.len()) == 0 {
        return Err(StoreError::Missing(path.to_owned()).into());
    }
    // The file is created here to make it private, and SQLite gives its log the same mode. An
    // existing file is not opened, because closing a second descriptor would drop the locks of an
    // open store.
    if !path.exists() {
        private().create_new(true).open(path).map_err(io_error_at(path))?;
    }
    let db = vfs::open(path, Default::default())?;
    // Closing writes nothing, unless `log::finish` allows it.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let is_new = match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, OLDEST_FORMAT..=FORMAT) => false,
        (APPLICATION_ID, found) => return Err(StoreError::Format { found, known: FORMAT }.into()),
        _ if pragma("schema_version")? == 0 && !must_exist => true,
        _ if must_exist => {
            return Err(StoreError::Damaged(
                "`store.db` does not have the header of an xmitq store".into(),
            )
            .into());
        }
        _ => return Err(StoreError::Foreign(path.to_owned()).into()),
    };
    db.set_prepared_statement_cache_capacity(48);
    if is_new {
        db.pragma_update(None, "page_size", to_i64(seal::PAGE))?;
        vfs::make_room_for_seals(&db);
    }
    db.execute_batch(SETTINGS)?;
    db.pragma_update(None, "journal_size_limit", to_i64(reserve::LOG_SIZE))?;
    if is_new {
        create(&db)?;
    }
    Ok(db)
}

fn create(db: &Connection) -> DbResult<()> {
    let transaction = db.unchecked_transaction()?;
    db.execute_batch(TABLES)?;
    db.execute_batch(shared::TABLE)?;
    db.execute_batch(history::TABLE)?;
    db.execute("INSERT INTO store VALUES (?, 0, 0)", [uuid::Uuid::new_v4().into_bytes()])?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

/// Brings the database to the current format, in one commit.
pub fn upgrade(db: &Connection) -> DbResult<()> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found == FORMAT {
        return Ok(());
    }
    let transaction = db.unchecked_transaction()?;
    if found < 6 {
        db.execute_batch(shared::TABLE)?;
        shared::recount(db)?;
    }
    db.execute_batch(history::TABLE)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()?;
    tracing::info!("upgraded the store to format {FORMAT}, which earlier versions cannot open");
    Ok(())
}

/// The one row of the table `store`.
pub struct StoreRow {
    /// The store's id, which is the same for every owner.
    pub id: StoreId,
    pub epoch: i64,
    pub commits: u64,
}

/// Raises the epoch, so that no earlier owner can commit. A process that died may have left commits
/// that are only in the page cache. They must be on disk before this process acts on them, so the
/// log is written back first.
pub fn take_ownership(db: &Connection, dir: &Path) -> DbResult<StoreRow> {
    log::write_back(db, dir)?;
    db.execute("UPDATE store SET epoch = epoch + 1", [])?;
    let row = db.query_row("SELECT id, epoch, commits FROM store", [], |row| {
        let commits: i64 = row.get(2)?;
        Ok(StoreRow { id: StoreId(row.get(0)?), epoch: row.get(1)?, commits: commits as u64 })
    })?;
    Ok(row)
}

/// Begins a transaction, and takes the lock that keeps any other process from taking ownership until
/// the transaction ends. This fails if one has done so already.
pub fn begin_if_owner(db: &Connection, epoch: i64) -> DbResult<()> {
    query::execute(db, "BEGIN IMMEDIATE", [])?;
    let owned = query::first_row(db, "SELECT 1 FROM store WHERE epoch = ?", [epoch], |_| Ok(()))?;
    if owned.is_none() {
        db.execute_batch("ROLLBACK")?;
        return Err(StoreError::Superseded.into());
    }
    Ok(())
}

/// SQLite rolls the whole transaction back after an I/O error, even one in a read. Only the journal
/// then has the transaction's batches, and any further write would hide them from the next start.
pub fn check_transaction_remains(db: &Connection) -> DbResult<()> {
    if db.is_autocommit() { Err(StoreError::Failed.into()) } else { Ok(()) }
}

/// Commits the transaction, which brings the store to this count of commits.
pub fn commit(db: &Connection, commits: u64) -> DbResult<()> {
    check_transaction_remains(db)?;
    query::execute(db, "UPDATE store SET commits = ?", [to_i64(commits)])?;
    query::execute(db, "COMMIT", [])?;
    Ok(())
}
