//! Reading entries and records, and checking them against their CRCs.

use super::error::DbResult;
use super::files::ContentFiles;
use super::pack::{ContentLocation, Pack, in_span, span_params};
use super::query::{all_rows, first_row, unsigned};
use crate::durable::Metadata;
use crate::values::{checksum, to_i64};
use bytes::Bytes;
use rusqlite::{Connection, params, params_from_iter};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use xmitq_core::message::{Lane, QueueId};
use xmitq_store::{Damage, Entry, Expiry, Head, LaneKey, Limit, Page, Space, Span, StoreError};

const IN_ORDER: &str = concat!("SELECT * FROM pack", in_span!(), " ORDER BY last");
const TAGGED: &str =
    concat!("SELECT * FROM pack INDEXED BY tagged", in_span!(), " AND tag = ?5 ORDER BY last");

pub fn file_ids(db: &Connection) -> DbResult<BTreeSet<i64>> {
    let ids = all_rows(db, "SELECT id FROM file", [], |row| row.get(0))?;
    Ok(ids.into_iter().collect())
}

pub fn queues(db: &Connection) -> DbResult<Vec<QueueId>> {
    all_rows(db, "SELECT DISTINCT queue FROM lane ORDER BY queue", [], |row| {
        row.get(0).map(QueueId)
    })
}

pub fn spaces(db: &Connection) -> DbResult<Vec<Space>> {
    // The higher bits and the negative numbers belong to the generations of the dedupe keys.
    let sql = "SELECT DISTINCT space & 0xffffffff FROM record WHERE space >= 0
        UNION SELECT ? WHERE EXISTS (SELECT 1 FROM history) ORDER BY 1";
    all_rows(db, sql, [Space::HISTORY.0], |row| row.get(0).map(Space))
}

pub fn depths(db: &Connection, queue: QueueId) -> DbResult<Vec<(Lane, u64)>> {
    let mut select =
        db.prepare_cached("SELECT lane, depth FROM lane WHERE queue = ? ORDER BY lane")?;
    let mut rows = select.query([queue.0])?;
    let mut depths = Vec::new();
    while let Some(row) = rows.next()? {
        let lane = Lane::try_from(unsigned(row, 0)?).map_err(|()| {
            StoreError::Damaged("a row of the table `lane` has an invalid lane number".into())
        })?;
        depths.push((lane, unsigned(row, 1)?));
    }
    Ok(depths)
}

/// Returns the id and the depth of a lane, if it has entries.
pub fn lane(db: &Connection, key: LaneKey) -> DbResult<Option<(i64, i64)>> {
    let sql = "SELECT id, depth FROM lane WHERE queue = ? AND lane = ?";
    first_row(db, sql, (key.queue.0, to_i64(key.lane.index())), |row| row.try_into())
}

/// Calls `visit` for each pack that `sql` selects, trimmed to the span, until `visit` returns
/// false.
fn for_each_pack(
    db: &Connection,
    sql: &str,
    key: LaneKey,
    span: Span,
    tag: Option<u32>,
    mut visit: impl FnMut(Pack) -> bool,
) -> DbResult<()> {
    let Some((lane, _)) = lane(db, key)? else { return Ok(()) };
    let mut select = db.prepare_cached(sql)?;
    let params = span_params(lane, span).into_iter().chain(tag.map(i64::from));
    let mut rows = select.query(params_from_iter(params))?;
    while let Some(row) = rows.next()? {
        if !visit(Pack::read(row)?.within(span)) {
            break;
        }
    }
    Ok(())
}

/// Maps each of the first `limit` entries with `describe`, which is given the entry's pack, `n` and
/// size.
fn list<T>(
    db: &Connection,
    sql: &str,
    key: LaneKey,
    span: Span,
    limit: usize,
    describe: impl Fn(&Pack, u64, usize) -> T,
) -> DbResult<Vec<T>> {
    let mut all = Vec::new();
    for_each_pack(db, sql, key, span, None, |pack| {
        all.extend(
            pack.entries()
                .take(limit - all.len())
                .map(|(n, content)| describe(&pack, n, content.size)),
        );
        all.len() < limit
    })?;
    Ok(all)
}

pub fn heads(db: &Connection, key: LaneKey, span: Span, limit: usize) -> DbResult<Vec<Head>> {
    list(db, IN_ORDER, key, span, limit, |pack, n, size| Head {
        n,
        arrived: pack.metadata.arrived,
        size,
    })
}

pub fn metadata(
    db: &Connection,
    key: LaneKey,
    span: Span,
    limit: usize,
) -> DbResult<Vec<Metadata>> {
    list(db, IN_ORDER, key, span, limit, |pack, _, _| pack.metadata)
}

pub fn expiries(db: &Connection, key: LaneKey, span: Span, limit: usize) -> DbResult<Vec<Expiry>> {
    let sql = concat!(
        "SELECT * FROM pack INDEXED BY expiring",
        in_span!(),
        " AND expiry IS NOT NULL ORDER BY expiry, last"
    );
    list(db, sql, key, span, limit, |pack, n, _| Expiry {
        n,
        time: pack.metadata.expiry.unwrap_or_default(),
    })
}

pub fn count(db: &Connection, key: LaneKey, span: Span) -> DbResult<u64> {
    let Some((lane, _)) = lane(db, key)? else { return Ok(0) };
    let sql = concat!(
        "SELECT ifnull(sum(min(last, ?3) - max(last - length(parts) / 8, ?2)), 0) FROM pack",
        in_span!()
    );
    Ok(db.prepare_cached(sql)?.query_row(span_params(lane, span), |row| unsigned(row, 0))?)
}

pub fn records(
    db: &Connection,
    space: i64,
    from: &[u8],
    limit: usize,
) -> DbResult<Vec<(Vec<u8>, Bytes)>> {
    let sql = "SELECT key, value, crc FROM record WHERE space = ? AND key >= ? ORDER BY key";
    let mut select = db.prepare_cached(sql)?;
    let mut rows = select.query(params![space, from])?;
    let mut records = Vec::new();
    while records.len() < limit
        && let Some(row) = rows.next()?
    {
        let key: Vec<u8> = row.get(0)?;
        let value: Vec<u8> = row.get(1)?;
        if i64::from(checksum(&key, &value)) != row.get::<_, i64>(2)? {
            return Err(StoreError::Damaged(
                "one of its internal records fails its checksum test".into(),
            )
            .into());
        }
        records.push((key, value.into()));
    }
    Ok(records)
}

pub fn record(db: &Connection, space: i64, key: &[u8]) -> DbResult<Option<Bytes>> {
    let first = records(db, space, key, 1)?.pop();
    Ok(first.filter(|(first_key, _)| first_key == key).map(|(_, value)| value))
}

/// An entry whose content has not been read yet.
struct UnreadEntry {
    n: u64,
    content: ContentLocation,
    envelope: Bytes,
    is_envelope_intact: bool,
}

impl UnreadEntry {
    /// Builds the entry from the content that was read, and notes any damage.
    fn take_checked_entry(&mut self, content: Bytes) -> Entry {
        let intact = self.is_envelope_intact && self.content.crc == crc32fast::hash(&content);
        let is_short = content.len() < self.content.size;
        let damage = (!intact).then_some(if is_short { Damage::Missing } else { Damage::Checksum });
        Entry { n: self.n, envelope: std::mem::take(&mut self.envelope), content, damage }
    }
}

/// Reads a page of entries, or of those with the tag. Contents that adjoin in a file are read
/// together.
pub fn entries(
    db: &Connection,
    files: &mut ContentFiles,
    key: LaneKey,
    span: Span,
    tag: Option<u32>,
    limit: Limit,
) -> DbResult<Page> {
    // All of the statements share one snapshot, so that its lock is taken only once.
    let _snapshot = db.is_autocommit().then(|| db.unchecked_transaction()).transpose()?;
    let (mut unread, more) = unread_entries(db, key, span, tag, limit)?;
    let mut entries = Vec::with_capacity(unread.len());
    for neighbours in unread.chunk_by_mut(|one, next| one.content.adjoins(next.content)) {
        let first = neighbours[0].content;
        let size = neighbours.iter().map(|entry| entry.content.size).sum();
        let mut data = match first.file {
            Some(file) => files.read(file, first.offset, size)?,
            None => content_row(db, first.offset)?,
        };
        for entry in neighbours {
            let content = data.split_to(entry.content.size.min(data.len()));
            entries.push(entry.take_checked_entry(content));
        }
    }
    Ok(Page { entries, more })
}

/// Finds the entries of a page, and whether the limit has cut it short.
fn unread_entries(
    db: &Connection,
    key: LaneKey,
    span: Span,
    tag: Option<u32>,
    limit: Limit,
) -> DbResult<(Vec<UnreadEntry>, bool)> {
    let mut unread = Vec::new();
    let mut bytes = 0;
    let mut more = false;
    let sql = if tag.is_some() { TAGGED } else { IN_ORDER };
    for_each_pack(db, sql, key, span, tag, |pack| {
        let is_envelope_intact = pack.is_envelope_intact();
        for (n, content) in pack.entries() {
            bytes += content.size;
            more = !unread.is_empty() && (unread.len() >= limit.messages || bytes > limit.bytes);
            if more {
                break;
            }
            let envelope = pack.envelope.clone();
            unread.push(UnreadEntry { n, content, envelope, is_envelope_intact });
        }
        !more
    })?;
    Ok((unread, more))
}

fn content_row(db: &Connection, id: u64) -> DbResult<Bytes> {
    let sql = "SELECT data FROM content WHERE id = ?";
    let data = first_row(db, sql, [to_i64(id)], |row| row.get::<_, Vec<u8>>(0))?;
    Ok(data.unwrap_or_default().into())
}

/// Returns the start and end of each content in a file, with the number of entries that point to it.
pub fn contents_of_file(db: &Connection, file: i64) -> DbResult<BTreeMap<(u64, u64), i64>> {
    let sql = "SELECT pack.* FROM file, pack WHERE file.id = ?1 AND pack.file = ?1
         AND pack.lane IN (SELECT id FROM lane) AND pack.last BETWEEN file.first_n AND file.last_n";
    let mut select = db.prepare_cached(sql)?;
    let mut contents = BTreeMap::new();
    for pack in select.query_map([file], Pack::read)? {
        for (_, content) in pack?.entries() {
            *contents.entry((content.offset, content.end())).or_default() += 1;
        }
    }
    Ok(contents)
}

/// Returns the parts of a content file that entries point to, in order and joined where they touch.
/// Returns `None` if the database no longer has the file.
pub fn live_ranges(db: &Connection, file: i64) -> DbResult<Option<Vec<Range<u64>>>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (start, end) in contents_of_file(db, file)?.into_keys() {
        match ranges.last_mut() {
            Some(last) if start <= last.end => last.end = last.end.max(end),
            _ => ranges.push(start..end),
        }
    }
    Ok((!ranges.is_empty()).then_some(ranges))
}
