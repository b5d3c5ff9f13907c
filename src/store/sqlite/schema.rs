//! Creating and opening the database, and who owns it.

use super::*;
use rusqlite::OptionalExtension;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;

/// Each makes the next format of the one before. A new store goes through them all.
const STEPS: [&str; 2] = [TABLES, EXPIRY];
pub const FORMAT: u32 = STEPS.len() as u32;
/// "XMQS"
const APPLICATION_ID: u32 = 0x584d_5153;

const TABLES: &str = "
    CREATE TABLE store (id BLOB NOT NULL, epoch INTEGER NOT NULL, commits INTEGER NOT NULL);
    CREATE TABLE lane (
        queue BLOB NOT NULL, lane INTEGER NOT NULL, id INTEGER NOT NULL, depth INTEGER NOT NULL,
        PRIMARY KEY (queue, lane)) WITHOUT ROWID;
    CREATE TABLE entry (
        lane INTEGER NOT NULL, n INTEGER NOT NULL, arrived INTEGER NOT NULL,
        file INTEGER, at INTEGER NOT NULL, size INTEGER NOT NULL, content_crc INTEGER NOT NULL,
        envelope_crc INTEGER NOT NULL, envelope BLOB NOT NULL,
        PRIMARY KEY (lane, n)) WITHOUT ROWID;
    CREATE TABLE content (id INTEGER PRIMARY KEY, entries INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE file (
        id INTEGER PRIMARY KEY, entries INTEGER NOT NULL, live INTEGER NOT NULL,
        size INTEGER NOT NULL, first_n INTEGER NOT NULL, last_n INTEGER NOT NULL);
    CREATE TABLE record (
        space INTEGER NOT NULL, key BLOB NOT NULL, crc INTEGER NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (space, key)) WITHOUT ROWID;";

const EXPIRY: &str = "
    ALTER TABLE entry ADD COLUMN expiry INTEGER;
    CREATE INDEX expiring ON entry (lane, expiry) WHERE expiry IS NOT NULL;";

/// The first two take effect only on a new database.
const SETTINGS: &str = "
    PRAGMA page_size = 16384;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 512;
    PRAGMA journal_size_limit = 16777216;";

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
    let db = Connection::open(path)?;
    // Until the format is known to be ours, not even closing may write.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    let tables: u32 = db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    let format = match (tables, pragma("application_id")?, pragma("user_version")?) {
        (0, ..) if expected => return Err(StoreError::Missing(path.to_owned())),
        (0, ..) => 0,
        (_, APPLICATION_ID, found @ 1..=FORMAT) => found,
        (_, APPLICATION_ID, found) if found > FORMAT => {
            return Err(StoreError::Newer { found, known: FORMAT });
        }
        _ => return Err(StoreError::Foreign(path.to_owned())),
    };
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.set_prepared_statement_cache_capacity(32);
    db.execute_batch(SETTINGS)?;
    if format < FORMAT {
        upgrade(&db, format)?;
    }
    Ok(db)
}

fn upgrade(db: &Connection, from: u32) -> Result<()> {
    let transaction = db.unchecked_transaction()?;
    STEPS[from as usize..].iter().try_for_each(|step| db.execute_batch(step))?;
    if from == 0 {
        db.execute("INSERT INTO store VALUES (?, 0, 0)", [uuid::Uuid::new_v4().into_bytes()])?;
    }
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

pub struct Owner {
    pub id: StoreId,
    pub epoch: i64,
    pub commits: u64,
}

/// A process that died may have left commits that are only in the page cache. They
/// must be on disk before this process acts on them, hence the checkpoint.
pub fn take_ownership(db: &Connection) -> Result<Owner> {
    db.execute("UPDATE store SET epoch = epoch + 1", [])?;
    checkpoint(db)?;
    Ok(db.query_row("SELECT id, epoch, commits FROM store", [], |row| {
        Ok(Owner {
            id: StoreId(row.get(0)?),
            epoch: row.get(1)?,
            commits: row.get::<_, i64>(2)? as u64,
        })
    })?)
}

pub fn checkpoint(db: &Connection) -> Result<()> {
    Ok(db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
}

/// Returns the number of commits, this one included.
pub fn count_commit(db: &Connection, epoch: i64) -> Result<u64> {
    let sql = "UPDATE store SET commits = commits + 1 WHERE epoch = ? RETURNING commits";
    let commits = db.prepare_cached(sql)?.query_row([epoch], |row| row.get::<_, i64>(0));
    commits.optional()?.map(|commits| commits as u64).ok_or(StoreError::Deposed)
}
