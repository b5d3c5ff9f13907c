//! Writing the log back into the database.
//!
//! SQLite would do it by itself, but would ignore an error, and would leave the database half old and half
//! new if it met a damaged page midway. A commit must also follow at once, which begins a new log: if an
//! old one is cut short by damage, its first part is replayed over pages that are newer.

use super::db_error;
use super::seal::{self, FRAME_HEADER, Health, PAGE};
use super::*;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use std::collections::BTreeSet;
use std::fs::File;
use xmitq_platform::files::FileExt;

const HEADER: u64 = 32;
/// 8 MiB.
const LONG: u32 = 512;

fn frames(db: &Connection) -> Result<u32> {
    let frames: i64 = db
        .prepare_cached("PRAGMA wal_checkpoint(NOOP)")
        .map_err(db_error)?
        .query_row([], |row| row.get(1))
        .map_err(db_error)?;
    Ok(frames.try_into().unwrap_or(0))
}

/// The offset after the last frame that counts. What follows is left from earlier logs.
pub fn end(db: &Connection) -> Result<u64> {
    Ok(offset(frames(db)?))
}

fn offset(frame: u32) -> u64 {
    HEADER + u64::from(frame) * (FRAME_HEADER + PAGE) as u64
}

pub fn is_long(db: &Connection) -> Result<bool> {
    Ok(frames(db)? >= LONG)
}

pub fn write_back(db: &Connection, dir: &Path) -> Result<()> {
    let (path, frames) = (dir.join("store.db-wal"), frames(db)?);
    match File::open(&path).and_then(|log| is_sound(&log, frames)) {
        Ok(false) => Err(StoreError::BadLog),
        // SQLite can still read a log that has been deleted, and so saves what is in it.
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => {
            Ok(db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).map_err(db_error)?)
        }
    }
}

/// Has closing delete the log, unless it cannot be written back.
pub fn finish(db: &Connection, dir: &Path) -> Result<()> {
    write_back(db, dir)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map(drop).map_err(db_error)
}

/// Only the latest frame of each page is written back.
fn is_sound(log: &File, frames: u32) -> std::io::Result<bool> {
    let (mut seen, mut number, mut page) = (BTreeSet::new(), [0; 4], [0; PAGE]);
    for at in (0..frames).rev().map(offset) {
        log.read_exact_at(&mut number, at)?;
        if seen.insert(number) {
            log.read_exact_at(&mut page, at + FRAME_HEADER as u64)?;
            if seal::check(&mut page, 0) == Health::Damaged {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
