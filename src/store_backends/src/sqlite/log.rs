//! Writing the log back into the database.
//!
//! SQLite would checkpoint by itself, but it would ignore an error, and a damaged page midway would
//! leave the database half old and half new. A commit must follow each write-back immediately,
//! because the commit begins a new log. Otherwise, if damage cut the old log short, its first part
//! would be replayed over newer pages.

use super::error::DbResult;
use super::seal::{self, FRAME_HEADER, Health, PAGE};
use crate::directory::io_error_at;
use rusqlite::Connection;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use xmitq_platform::files::FileExt;
use xmitq_store::StoreError;

const HEADER_SIZE: u64 = 32;
/// A log with this many frames has 8 MiB, and is written back.
const LONG_LOG_FRAMES: u32 = 512;

fn frame_count(db: &Connection) -> DbResult<u32> {
    let mut pragma = db.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
    let frames: i64 = pragma.query_row([], |row| row.get(1))?;
    Ok(frames.try_into().unwrap_or(0))
}

/// Returns the offset after the last valid frame. What follows it is left from earlier logs.
pub fn end_offset(db: &Connection) -> DbResult<u64> {
    Ok(frame_offset(frame_count(db)?))
}

fn frame_offset(frame: u32) -> u64 {
    HEADER_SIZE + u64::from(frame) * (FRAME_HEADER + PAGE) as u64
}

pub fn is_long(db: &Connection) -> DbResult<bool> {
    Ok(frame_count(db)? >= LONG_LOG_FRAMES)
}

/// Checks the seals in the log, and then writes it back.
pub fn write_back(db: &Connection, dir: &Path) -> DbResult<()> {
    let path = dir.join("store.db-wal");
    let frames = frame_count(db)?;
    match File::open(&path).and_then(|log| is_intact(&log, frames)) {
        Ok(false) => Err(StoreError::BadLog.into()),
        // A missing file is no error. SQLite can still read a log that has been deleted, and
        // writing it back saves its contents.
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(io_error_at(path)(error).into())
        }
        _ => Ok(db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?),
    }
}

/// Writes the log back, and lets closing the database delete it.
pub fn finish(db: &Connection, dir: &Path) -> DbResult<()> {
    write_back(db, dir)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok(())
}

/// Checks the latest frame of each page, because only that frame is written back.
fn is_intact(log: &File, frames: u32) -> std::io::Result<bool> {
    let mut seen = BTreeSet::new();
    let mut page_number = [0; 4];
    let mut page = [0; PAGE];
    for start in (0..frames).rev().map(frame_offset) {
        log.read_exact_at(&mut page_number, start)?;
        if seen.insert(page_number) {
            log.read_exact_at(&mut page, start + FRAME_HEADER as u64)?;
            if seal::check(&mut page, 0) == Health::Damaged {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
