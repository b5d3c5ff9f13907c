//! Creating and opening the database, and who owns it.

use super::db_error;
use super::*;
use rusqlite::OptionalExtension;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

pub const FORMAT: u32 = 5;
/// "XMQS"
const APPLICATION_ID: u32 = 0x584d_5153;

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

/// The first takes effect only on a new database. `erase.rs` relies on the limit of 3 TiB.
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

/// Whether this is the first page of a database that has no seals, which `open` will refuse.
pub fn is_of_another_format(page: &seal::Page) -> bool {
    page.starts_with(b"SQLite format 3\0") && page[20] == 0 && page[60..64] != FORMAT.to_be_bytes()
}

/// `expected` says that the directory shows signs of an earlier store.
pub fn open(path: &Path, expected: bool) -> Result<Connection> {
    // SQLite would throw away a log that it finds without its database.
    if expected && path.metadata().map_or(0, |file| file.len()) == 0 {
        return Err(StoreError::Missing(path.to_owned()));
    }
    // SQLite gives its log the mode of the database. Closing a second descriptor would
    // drop the locks of a store that is open, so one that exists is not touched.
    if !path.exists() {
        directory::private().create_new(true).open(path).map_err(at(path))?;
    }
    let db = vfs::open(path, Default::default()).map_err(db_error)?;
    // Closing writes nothing, unless `log::finish` lets it.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(db_error)?;
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let is_new = match (
        pragma("application_id").map_err(db_error)?,
        pragma("user_version").map_err(db_error)?,
    ) {
        (APPLICATION_ID, FORMAT) => false,
        (APPLICATION_ID, found) => return Err(StoreError::Format { found, known: FORMAT }),
        _ if pragma("schema_version").map_err(db_error)? == 0 && !expected => true,
        _ if expected => {
            return Err(StoreError::Damaged("its header is not that of a store".into()));
        }
        _ => return Err(StoreError::Foreign(path.to_owned())),
    };
    db.set_prepared_statement_cache_capacity(32);
    if is_new {
        db.pragma_update(None, "page_size", int(seal::PAGE)).map_err(db_error)?;
        vfs::make_room_for_seals(&db);
    }
    db.execute_batch(SETTINGS).map_err(db_error)?;
    db.pragma_update(None, "journal_size_limit", int(reserve::LOG)).map_err(db_error)?;
    if is_new {
        create(&db)?;
    }
    Ok(db)
}

fn create(db: &Connection) -> Result<()> {
    let transaction = db.unchecked_transaction().map_err(db_error)?;
    db.execute_batch(TABLES).map_err(db_error)?;
    db.execute("INSERT INTO store VALUES (?, 0, 0)", [uuid::Uuid::new_v4().into_bytes()])
        .map_err(db_error)?;
    db.pragma_update(None, "application_id", APPLICATION_ID).map_err(db_error)?;
    db.pragma_update(None, "user_version", FORMAT).map_err(db_error)?;
    transaction.commit().map_err(db_error)
}

pub struct Owner {
    pub id: StoreId,
    pub epoch: i64,
    pub commits: u64,
}

/// A process that died may have left commits that are only in the page cache. They
/// must be on disk before this process acts on them, so the log is written back.
pub fn take_ownership(db: &Connection, dir: &Path) -> Result<Owner> {
    log::write_back(db, dir)?;
    db.execute("UPDATE store SET epoch = epoch + 1", []).map_err(db_error)?;
    Ok(db
        .query_row("SELECT id, epoch, commits FROM store", [], |row| {
            Ok(Owner {
                id: StoreId(row.get(0)?),
                epoch: row.get(1)?,
                commits: row.get::<_, i64>(2)? as u64,
            })
        })
        .map_err(db_error)?)
}

/// Returns the number of commits, this one included.
pub fn count_commit(db: &Connection, epoch: i64) -> Result<u64> {
    let sql = "UPDATE store SET commits = commits + 1 WHERE epoch = ? RETURNING commits";
    let commits =
        db.prepare_cached(sql).map_err(db_error)?.query_row([epoch], |row| row.get::<_, i64>(0));
    commits.optional().map_err(db_error)?.map(|commits| commits as u64).ok_or(StoreError::Deposed)
}
