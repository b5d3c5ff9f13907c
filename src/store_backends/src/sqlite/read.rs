//! Reading entries and records, and checking them against their CRCs.

use super::db_error;
use super::pack::{Pack, Stored, in_span, span_params};
use super::*;
use rusqlite::{OptionalExtension, Row, params, params_from_iter};
use std::collections::BTreeSet;

const IN_ORDER: &str = concat!("SELECT * FROM pack", in_span!(), " ORDER BY last");
const TAGGED: &str =
    concat!("SELECT * FROM pack INDEXED BY tagged", in_span!(), " AND tag = ?5 ORDER BY last");

fn unsigned(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|value| value.max(0) as u64)
}

pub fn file_ids(db: &Connection) -> Result<BTreeSet<i64>> {
    let mut select = db.prepare("SELECT id FROM file").map_err(db_error)?;
    select
        .query_map([], |row| row.get(0))
        .map_err(db_error)?
        .collect::<rusqlite::Result<_>>()
        .map_err(db_error)
}

pub fn queues(db: &Connection) -> Result<Vec<QueueId>> {
    let mut select =
        db.prepare("SELECT DISTINCT queue FROM lane ORDER BY queue").map_err(db_error)?;
    select
        .query_map([], |row| row.get(0).map(QueueId))
        .map_err(db_error)?
        .collect::<rusqlite::Result<_>>()
        .map_err(db_error)
}

pub fn spaces(db: &Connection) -> Result<Vec<Space>> {
    let mut select = db.prepare("SELECT DISTINCT space FROM record").map_err(db_error)?;
    select
        .query_map([], |row| row.get(0).map(Space))
        .map_err(db_error)?
        .collect::<rusqlite::Result<_>>()
        .map_err(db_error)
}

pub fn depths(db: &Connection, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
    let mut select = db
        .prepare_cached("SELECT lane, depth FROM lane WHERE queue = ? ORDER BY lane")
        .map_err(db_error)?;
    let depth = |row: &Row| {
        let lane = Lane::try_from(unsigned(row, 0).map_err(db_error)?);
        Ok((
            lane.map_err(|()| StoreError::Damaged("a lane's number is invalid".into()))?,
            unsigned(row, 1).map_err(db_error)?,
        ))
    };
    let rows = select.query([queue.0]).map_err(db_error)?;
    rows.mapped(|row| Ok(depth(row))).map(|row| row.map_err(db_error)?).collect()
}

/// The id and the depth of a lane that has entries.
pub fn lane(db: &Connection, key: LaneKey) -> Result<Option<(i64, i64)>> {
    let mut select = db
        .prepare_cached("SELECT id, depth FROM lane WHERE queue = ? AND lane = ?")
        .map_err(db_error)?;
    select
        .query_row((key.queue.0, int(key.lane.index())), |row| row.try_into())
        .optional()
        .map_err(db_error)
}

/// Gives `take` what is in the span of each pack that `sql` selects, for as long as it says yes.
fn each_pack(
    db: &Connection,
    sql: &str,
    (key, span): (LaneKey, Span),
    tag: Option<u32>,
    mut take: impl FnMut(Pack) -> bool,
) -> Result<()> {
    let Some((lane, _)) = lane(db, key)? else { return Ok(()) };
    let mut select = db.prepare_cached(sql).map_err(db_error)?;
    let mut rows = select
        .query(params_from_iter(span_params(lane, span).into_iter().chain(tag.map(i64::from))))
        .map_err(db_error)?;
    while let Some(row) = rows.next().map_err(db_error)?
        && take(Pack::read(row).map_err(db_error)?.within(span))
    {}
    Ok(())
}

/// The first `limit` entries, as `describe` has them.
fn list<T>(
    db: &Connection,
    sql: &str,
    place: (LaneKey, Span),
    limit: usize,
    describe: impl Fn(&Pack, u64) -> T,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    each_pack(db, sql, place, None, |pack| {
        all.extend(pack.entries().take(limit - all.len()).map(|(n, _)| describe(&pack, n)));
        all.len() < limit
    })?;
    Ok(all)
}

pub fn heads(db: &Connection, key: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
    list(db, IN_ORDER, (key, span), limit, |pack, n| Head { n, arrived: pack.labels.arrived })
}

pub fn labels(db: &Connection, key: LaneKey, span: Span, limit: usize) -> Result<Vec<Labels>> {
    list(db, IN_ORDER, (key, span), limit, |pack, _| pack.labels)
}

pub fn expiries(db: &Connection, key: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
    let sql = concat!(
        "SELECT * FROM pack INDEXED BY expiring",
        in_span!(),
        " AND expiry IS NOT NULL ORDER BY expiry, last"
    );
    list(db, sql, (key, span), limit, |pack, n| Expiry {
        n,
        time: pack.labels.expiry.unwrap_or_default(),
    })
}

pub fn count(db: &Connection, key: LaneKey, span: Span) -> Result<u64> {
    let Some((lane, _)) = lane(db, key)? else { return Ok(0) };
    let mut select = db
        .prepare_cached(concat!(
            "SELECT ifnull(sum(min(last, ?3) - max(last - length(parts) / 8, ?2)), 0) FROM pack",
            in_span!()
        ))
        .map_err(db_error)?;
    select.query_row(span_params(lane, span), |row| unsigned(row, 0)).map_err(db_error)
}

pub fn records(
    db: &Connection,
    space: Space,
    from: &[u8],
    limit: usize,
) -> Result<Vec<(Vec<u8>, Bytes)>> {
    let sql = "SELECT key, value, crc FROM record WHERE space = ? AND key >= ? ORDER BY key";
    let record = |row: &Row| {
        let (key, value): (Vec<u8>, Vec<u8>) =
            (row.get(0).map_err(db_error)?, row.get(1).map_err(db_error)?);
        if i64::from(checksum(&key, &value)) != row.get::<_, i64>(2).map_err(db_error)? {
            return Err(StoreError::Damaged("a record's checksum does not match".into()));
        }
        Ok((key, value.into()))
    };
    let mut select = db.prepare_cached(sql).map_err(db_error)?;
    let rows = select.query(params![space.0, from]).map_err(db_error)?;
    rows.mapped(|row| Ok(record(row))).take(limit).map(|row| row.map_err(db_error)?).collect()
}

/// An entry whose content has not been read yet.
struct Pointer {
    n: u64,
    content: Stored,
    envelope: Bytes,
    is_envelope_intact: bool,
}

impl Pointer {
    fn check(&mut self, content: Bytes) -> Entry {
        let intact = self.is_envelope_intact && self.content.crc == crc32fast::hash(&content);
        let is_short = content.len() < self.content.size;
        let damage = (!intact).then_some(if is_short { Damage::Missing } else { Damage::Checksum });
        Entry { n: self.n, envelope: std::mem::take(&mut self.envelope), content, damage }
    }
}

pub fn entries(
    db: &Connection,
    files: &mut ContentFiles,
    place: (LaneKey, Span),
    tag: Option<u32>,
    limit: Limit,
) -> Result<Page> {
    // One snapshot for all the statements, so that its lock is taken once.
    let _snapshot = db.unchecked_transaction().map_err(db_error)?;
    let (mut pointers, more) = pointers(db, place, tag, limit)?;
    let mut entries = Vec::with_capacity(pointers.len());
    for neighbours in pointers.chunk_by_mut(|one, next| one.content.adjoins(next.content)) {
        let (first, size) = (neighbours[0].content, neighbours.iter().map(|it| it.content.size));
        let mut data = match first.file {
            Some(file) => files.read(file, first.at, size.sum())?,
            None => content_row(db, first.at)?,
        };
        for pointer in neighbours {
            entries.push(pointer.check(data.split_to(pointer.content.size.min(data.len()))));
        }
    }
    Ok(Page { entries, more })
}

fn pointers(
    db: &Connection,
    place: (LaneKey, Span),
    tag: Option<u32>,
    limit: Limit,
) -> Result<(Vec<Pointer>, bool)> {
    let (mut pointers, mut bytes, mut more) = (Vec::new(), 0, false);
    each_pack(db, if tag.is_some() { TAGGED } else { IN_ORDER }, place, tag, |pack| {
        let is_envelope_intact = pack.is_envelope_intact();
        for (n, content) in pack.entries() {
            bytes += content.size;
            more =
                !pointers.is_empty() && (pointers.len() >= limit.messages || bytes > limit.bytes);
            if more {
                break;
            }
            let envelope = pack.envelope.clone();
            pointers.push(Pointer { n, content, envelope, is_envelope_intact });
        }
        !more
    })?;
    Ok((pointers, more))
}

fn content_row(db: &Connection, id: u64) -> Result<Bytes> {
    let mut select =
        db.prepare_cached("SELECT data FROM content WHERE id = ?").map_err(db_error)?;
    let data =
        select.query_row([int(id)], |row| row.get::<_, Vec<u8>>(0)).optional().map_err(db_error)?;
    Ok(data.unwrap_or_default().into())
}
