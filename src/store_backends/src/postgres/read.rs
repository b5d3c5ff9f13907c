//! Reading entries and records, each in one round trip, and checking them against their CRCs.

use super::prepared::PreparedSession;
use super::schema::{lane_key, record_key, tag_key};
use super::session::get;
use crate::durable::Metadata;
use crate::values::{checksum, to_i64};
use bytes::Bytes;
use tokio_postgres::Row;
use xmitq_core::message::{Lane, QueueId};
use xmitq_store::{
    Damage, Entry, Expiry, Head, LaneKey, Limit, Page, Result, Space, Span, StoreError,
};

/// Expands to a query for the entries in a span whose column `$by` is $1, up to $4 messages and $5
/// bytes. Sizes are summed first, so that no content beyond the page is read.
macro_rules! page {
    ($by:literal) => {
        concat!(
            "WITH first AS (
                SELECT n, sum(size) OVER upwards AS bytes, row_number() OVER upwards AS place
                FROM (SELECT n, size FROM entry WHERE ",
            $by,
            " = $1 AND n > $2 AND n <= $3
                    ORDER BY n LIMIT $4::bigint + 1) AS sizes
                WINDOW upwards AS (ORDER BY n ROWS UNBOUNDED PRECEDING)),
            reach AS MATERIALIZED (
                SELECT max(n) FILTER (WHERE place = 1 OR (place <= $4 AND bytes <= $5)) AS last,
                    max(n) AS seen
                FROM first)
            SELECT n, envelope, envelope_crc, content_crc,
                coalesce(content, (SELECT content FROM shared WHERE id = entry.shared), ''),
                (SELECT seen > last FROM reach)
            FROM entry WHERE ",
            $by,
            " = $1 AND n > $2 AND n <= (SELECT last FROM reach) ORDER BY n"
        )
    };
}

const ENTRIES: &str = page!("lane");
const TAGGED: &str = page!("tag");
const METADATA: &str = "SELECT arrived, expiry, tag FROM entry
    WHERE lane = $1 AND n > $2 AND n <= $3 ORDER BY n LIMIT $4";
const HEADS: &str = "SELECT n, arrived, size::bigint FROM entry
    WHERE lane = $1 AND n > $2 AND n <= $3 ORDER BY n LIMIT $4";
const COUNT: &str = "SELECT count(*) FROM entry WHERE lane = $1 AND n > $2 AND n <= $3";
const EXPIRIES: &str = "SELECT n, expiry FROM entry
    WHERE lane = $1 AND n > $2 AND n <= $3 AND expiry IS NOT NULL ORDER BY expiry, n LIMIT $4";
const LANES: &str = "SELECT lane, depth FROM lane WHERE lane BETWEEN $1 AND $2 ORDER BY lane";
const RECORDS: &str =
    "SELECT key, value, crc FROM record WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
const RECORDS_AT: &str = "SELECT key, value, crc FROM record WHERE key = ANY ($1)";
const SPACES: &str = "SELECT DISTINCT substr(key, 1, 4) FROM record";

pub const STATEMENTS: &[&str] =
    &[ENTRIES, TAGGED, METADATA, HEADS, COUNT, EXPIRIES, LANES, RECORDS, RECORDS_AT, SPACES];

type Record = (Vec<u8>, Bytes);

fn unsigned(row: &Row, column: usize) -> Result<u64> {
    Ok(get::<i64>(row, column)?.max(0).cast_unsigned())
}

fn crc(row: &Row, column: usize) -> Result<u32> {
    Ok(get::<i32>(row, column)?.cast_unsigned())
}

fn bytes(row: &Row, column: usize) -> Result<Bytes> {
    Ok(Bytes::copy_from_slice(get(row, column)?))
}

fn damaged_error(what: &str) -> StoreError {
    StoreError::Damaged(what.into())
}

pub async fn entries(
    session: &PreparedSession,
    lane: LaneKey,
    span: Span,
    limit: Limit,
) -> Result<Page> {
    page(session, ENTRIES, lane_key(lane), span, limit).await
}

pub async fn tagged(
    session: &PreparedSession,
    lane: LaneKey,
    tag: u32,
    span: Span,
    limit: Limit,
) -> Result<Page> {
    page(session, TAGGED, tag_key(lane, tag), span, limit).await
}

async fn page(
    session: &PreparedSession,
    sql: &str,
    key: Vec<u8>,
    span: Span,
    limit: Limit,
) -> Result<Page> {
    let messages = to_i64(limit.messages).min(i64::MAX - 1);
    let max_bytes = to_i64(limit.bytes);
    let rows = session
        .query(sql, &[&key, &to_i64(span.after), &to_i64(span.through), &messages, &max_bytes])
        .await?;
    let more = rows.first().map_or(Ok(false), |row| get(row, 5))?;
    let entry = |row: Row| {
        let envelope = bytes(&row, 1)?;
        let content = bytes(&row, 4)?;
        let actual_crcs = [crc32fast::hash(&envelope), crc32fast::hash(&content)];
        let damage = (actual_crcs != [crc(&row, 2)?, crc(&row, 3)?]).then_some(Damage::Checksum);
        Ok(Entry { n: unsigned(&row, 0)?, envelope, content, damage })
    };
    Ok(Page { entries: rows.into_iter().map(entry).collect::<Result<_>>()?, more })
}

async fn list(
    session: &PreparedSession,
    sql: &str,
    lane: LaneKey,
    span: Span,
    limit: usize,
) -> Result<Vec<Row>> {
    session
        .query(sql, &[&lane_key(lane), &to_i64(span.after), &to_i64(span.through), &to_i64(limit)])
        .await
}

pub async fn heads(
    session: &PreparedSession,
    lane: LaneKey,
    span: Span,
    limit: usize,
) -> Result<Vec<Head>> {
    let head = |row: &Row| {
        Ok(Head {
            n: unsigned(row, 0)?,
            arrived: unsigned(row, 1)?,
            size: unsigned(row, 2)? as usize,
        })
    };
    list(session, HEADS, lane, span, limit).await?.iter().map(head).collect()
}

/// Returns the metadata of the first entries in the span.
pub async fn metadata(
    session: &PreparedSession,
    lane: LaneKey,
    span: Span,
    limit: usize,
) -> Result<Vec<Metadata>> {
    let metadata = |row: &Row| {
        let expiry = get::<Option<i64>>(row, 1)?.map(i64::cast_unsigned);
        let tag = get::<Option<&[u8]>>(row, 2)?.and_then(<[u8]>::last_chunk);
        let tag = tag.copied().map(u32::from_be_bytes);
        Ok(Metadata { arrived: unsigned(row, 0)?, expiry, tag })
    };
    list(session, METADATA, lane, span, limit).await?.iter().map(metadata).collect()
}

pub async fn expiries(
    session: &PreparedSession,
    lane: LaneKey,
    span: Span,
    limit: usize,
) -> Result<Vec<Expiry>> {
    let expiry = |row: &Row| Ok(Expiry { n: unsigned(row, 0)?, time: unsigned(row, 1)? });
    list(session, EXPIRIES, lane, span, limit).await?.iter().map(expiry).collect()
}

pub async fn count(session: &PreparedSession, lane: LaneKey, span: Span) -> Result<u64> {
    let rows = session
        .query(COUNT, &[&lane_key(lane), &to_i64(span.after), &to_i64(span.through)])
        .await?;
    rows.first().map_or(Ok(0), |row| unsigned(row, 0))
}

/// Returns the lanes of one queue or of all queues, with their depths.
pub async fn lanes(
    session: &PreparedSession,
    queue: Option<QueueId>,
) -> Result<Vec<(LaneKey, u64)>> {
    let from = queue.map_or(Vec::new(), |queue| queue.0.into());
    let to = [&from[..], &[u8::MAX; 17]].concat();
    let lane = |row: &Row| {
        let invalid = || damaged_error("a row of the table `lane` has an invalid key");
        let Some((&queue, &[lane])) = get::<&[u8]>(row, 0)?.split_first_chunk() else {
            return Err(invalid());
        };
        let lane = Lane::try_from(u64::from(lane)).map_err(|()| invalid())?;
        Ok((LaneKey { queue: QueueId(queue), lane }, unsigned(row, 1)?))
    };
    session.query(LANES, &[&from, &to]).await?.iter().map(lane).collect()
}

/// Reads and checks a record. The returned key is as the table has it, so it begins with the space.
fn record(row: &Row) -> Result<Record> {
    let key: Vec<u8> = get(row, 0)?;
    let value = bytes(row, 1)?;
    if checksum(&key, &value) == crc(row, 2)? && key.len() >= size_of::<Space>() {
        return Ok((key, value));
    }
    if !key.starts_with(&record_key(Space::HISTORY, &[])) {
        return Err(damaged_error("one of its internal records fails its checksum test"));
    }
    // The messages matter more than their history. The record keeps its key and its length, so it
    // is deleted in its turn.
    tracing::warn!("a damaged record of the history is ignored, so a trace may miss some events");
    Ok((key, vec![0; value.len()].into()))
}

pub async fn records(
    session: &PreparedSession,
    space: Space,
    from: &[u8],
    limit: usize,
) -> Result<Vec<Record>> {
    let from = record_key(space, from);
    let to = record_key(Space(space.0 + 1), &[]);
    let without_space = |(mut key, value): Record| (key.split_off(size_of::<Space>()), value);
    let rows = session.query(RECORDS, &[&from, &to, &to_i64(limit)]).await?;
    rows.iter().map(|row| record(row).map(without_space)).collect()
}

/// Returns those records that exist under these keys of the table.
pub async fn records_at(session: &PreparedSession, keys: &[Vec<u8>]) -> Result<Vec<Record>> {
    session.query(RECORDS_AT, &[&keys]).await?.iter().map(record).collect()
}

pub async fn spaces(session: &PreparedSession) -> Result<Vec<Space>> {
    let space = |row: &Row| {
        let number = get::<&[u8]>(row, 0)?.try_into();
        Ok(Space(u32::from_be_bytes(
            number.map_err(|_| damaged_error("one of its internal records has an invalid key"))?,
        )))
    };
    session.query(SPACES, &[]).await?.iter().map(space).collect()
}
