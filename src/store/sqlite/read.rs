//! Reading entries and records, and checking them against their CRCs.

use super::*;
use crate::message::{MAX_BODY, MAX_HEADERS};
use rusqlite::{OptionalExtension, Row, params};
use std::collections::BTreeSet;

/// Selects from the entries of one lane and span, given as [`span_params`].
macro_rules! in_span {
    ($columns:literal, $rest:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM entry WHERE lane = (SELECT id FROM lane WHERE queue = ? AND lane = ?)",
            " AND n > ? AND n <= ? ",
            $rest
        )
    };
}

fn span_params(key: LaneKey, span: Span) -> impl rusqlite::Params {
    (key.queue.0, int(key.lane.index()), int(span.after), int(span.through))
}

fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|value| value.max(0) as u64)
}

pub fn file_ids(db: &Connection) -> Result<BTreeSet<i64>> {
    let mut select = db.prepare("SELECT id FROM file")?;
    Ok(select.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
}

pub fn depths(db: &Connection, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
    let mut select =
        db.prepare_cached("SELECT lane, depth FROM lane WHERE queue = ? ORDER BY lane")?;
    let depth = |row: &Row| {
        let lane = Lane::try_from(unsigned(row, 0)?);
        Ok((
            lane.map_err(|()| StoreError::Damaged("a lane's number is invalid".into()))?,
            unsigned(row, 1)?,
        ))
    };
    select.query_and_then([queue.0], depth)?.collect()
}

pub fn heads(db: &Connection, key: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
    let mut select = db.prepare_cached(in_span!("n, arrived", "ORDER BY n"))?;
    let head = |row: &Row| Ok(Head { n: unsigned(row, 0)?, arrived: unsigned(row, 1)? });
    Ok(select
        .query_map(span_params(key, span), head)?
        .take(limit)
        .collect::<rusqlite::Result<_>>()?)
}

pub fn expiries(db: &Connection, key: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
    let mut select = db.prepare_cached(
        "SELECT n, expiry FROM entry INDEXED BY expiring
         WHERE lane = (SELECT id FROM lane WHERE queue = ? AND lane = ?)
         AND n > ? AND n <= ? AND expiry IS NOT NULL ORDER BY expiry, n",
    )?;
    let expiry = |row: &Row| Ok(Expiry { n: unsigned(row, 0)?, time: unsigned(row, 1)? });
    select.query_and_then(span_params(key, span), expiry)?.take(limit).collect()
}

pub fn count(db: &Connection, key: LaneKey, span: Span) -> Result<u64> {
    let mut select = db.prepare_cached(in_span!("count(*)", ""))?;
    Ok(select.query_row(span_params(key, span), |row| unsigned(row, 0))?)
}

pub fn records(
    db: &Connection,
    space: Space,
    from: &[u8],
    limit: usize,
) -> Result<Vec<(Vec<u8>, Bytes)>> {
    let sql = "SELECT key, value, crc FROM record WHERE space = ? AND key >= ? ORDER BY key";
    let record = |row: &Row| {
        let (key, value): (Vec<u8>, Vec<u8>) = (row.get(0)?, row.get(1)?);
        if i64::from(checksum(&key, &value)) != row.get::<_, i64>(2)? {
            return Err(StoreError::Damaged("a record's checksum does not match".into()));
        }
        Ok((key, value.into()))
    };
    db.prepare_cached(sql)?.query_and_then(params![space.0, from], record)?.take(limit).collect()
}

/// An entry whose content has not been read yet.
struct Pointer {
    n: u64,
    file: Option<i64>,
    at: u64,
    size: usize,
    content_crc: i64,
    envelope_crc: i64,
    envelope: Vec<u8>,
}

impl Pointer {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            n: unsigned(row, 0)?,
            file: row.get(1)?,
            at: unsigned(row, 2)?,
            size: bounded(unsigned(row, 3)?),
            content_crc: row.get(4)?,
            envelope_crc: row.get(5)?,
            envelope: row.get(6)?,
        })
    }

    fn adjoins(&self, next: &Self) -> bool {
        self.file.is_some() && self.file == next.file && self.at + self.size as u64 == next.at
    }

    fn check(&mut self, content: Bytes) -> Entry {
        let envelope = std::mem::take(&mut self.envelope);
        let intact = self.content_crc == i64::from(crc32fast::hash(&content))
            && self.envelope_crc == i64::from(checksum(&self.n.to_be_bytes(), &envelope));
        let damage = if content.len() < self.size { Damage::Missing } else { Damage::Checksum };
        Entry { n: self.n, envelope: envelope.into(), content, damage: (!intact).then_some(damage) }
    }
}

/// A damaged size must not decide how much memory is taken.
pub fn bounded(size: u64) -> usize {
    size.min((MAX_BODY + MAX_HEADERS) as u64) as usize
}

pub fn entries(
    db: &Connection,
    files: &mut ContentFiles,
    key: LaneKey,
    span: Span,
    limit: Limit,
) -> Result<Page> {
    // One snapshot for all the statements, so that its lock is taken once.
    let _snapshot = db.unchecked_transaction()?;
    let (mut pointers, more) = pointers(db, key, span, limit)?;
    let mut entries = Vec::with_capacity(pointers.len());
    for neighbours in pointers.chunk_by_mut(Pointer::adjoins) {
        let first = &neighbours[0];
        let mut data = match first.file {
            Some(file) => files.read(file, first.at, neighbours.iter().map(|p| p.size).sum())?,
            None => content_row(db, first.at)?,
        };
        for pointer in neighbours {
            entries.push(pointer.check(data.split_to(pointer.size.min(data.len()))));
        }
    }
    Ok(Page { entries, more })
}

fn pointers(
    db: &Connection,
    key: LaneKey,
    span: Span,
    limit: Limit,
) -> Result<(Vec<Pointer>, bool)> {
    let mut select = db.prepare_cached(in_span!(
        "n, file, at, size, content_crc, envelope_crc, envelope",
        "ORDER BY n"
    ))?;
    let (mut pointers, mut bytes) = (Vec::new(), 0);
    for pointer in select.query_map(span_params(key, span), Pointer::read)? {
        let pointer = pointer?;
        bytes += pointer.size;
        if !pointers.is_empty() && (pointers.len() >= limit.messages || bytes > limit.bytes) {
            return Ok((pointers, true));
        }
        pointers.push(pointer);
    }
    Ok((pointers, false))
}

fn content_row(db: &Connection, id: u64) -> Result<Bytes> {
    let mut select = db.prepare_cached("SELECT data FROM content WHERE id = ?")?;
    let data = select.query_row([int(id)], |row| row.get::<_, Vec<u8>>(0)).optional()?;
    Ok(data.unwrap_or_default().into())
}
