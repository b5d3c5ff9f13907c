//! Reading entries and records, each in one round trip, and checking them against their CRCs.

use super::schema::{lane_key, record_key, tag_key};
use super::session::db_error;
use super::*;
use tokio_postgres::Row;

/// The entries in a span whose `$by` is $1, within the limits $4 and $5. Sizes are summed first, so
/// that no content beyond the page is touched.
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
const LABELS: &str = "SELECT n, arrived, expiry, tag FROM entry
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
    &[ENTRIES, TAGGED, LABELS, COUNT, EXPIRIES, LANES, RECORDS, RECORDS_AT, SPACES];

type Record = (Vec<u8>, Bytes);

fn unsigned(row: &Row, column: usize) -> Result<u64> {
    Ok(row.try_get::<_, i64>(column).map_err(db_error)?.max(0).cast_unsigned())
}

fn crc(row: &Row, column: usize) -> Result<u32> {
    Ok(row.try_get::<_, i32>(column).map_err(db_error)?.cast_unsigned())
}

fn bytes(row: &Row, column: usize) -> Result<Bytes> {
    Ok(Bytes::copy_from_slice(row.try_get(column).map_err(db_error)?))
}

fn damaged(what: &str) -> StoreError {
    StoreError::Damaged(what.into())
}

pub async fn entries(link: &Link, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
    page(link, ENTRIES, lane_key(lane), span, limit).await
}

pub async fn tagged(link: &Link, of: (LaneKey, u32), span: Span, limit: Limit) -> Result<Page> {
    page(link, TAGGED, tag_key(of.0, of.1), span, limit).await
}

async fn page(link: &Link, sql: &str, key: Vec<u8>, span: Span, limit: Limit) -> Result<Page> {
    let (messages, most) = (int(limit.messages).min(i64::MAX - 1), int(limit.bytes));
    let rows =
        link.query(sql, &[&key, &int(span.after), &int(span.through), &messages, &most]).await?;
    let more = rows.first().map_or(Ok(false), |row| row.try_get(5)).map_err(db_error)?;
    let entry = |row: Row| {
        let (envelope, content) = (bytes(&row, 1)?, bytes(&row, 4)?);
        let found = [crc32fast::hash(&envelope), crc32fast::hash(&content)];
        let damage = (found != [crc(&row, 2)?, crc(&row, 3)?]).then_some(Damage::Checksum);
        Ok(Entry { n: unsigned(&row, 0)?, envelope, content, damage })
    };
    Ok(Page { entries: rows.into_iter().map(entry).collect::<Result<_>>()?, more })
}

async fn list(link: &Link, sql: &str, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Row>> {
    link.query(sql, &[&lane_key(lane), &int(span.after), &int(span.through), &int(limit)]).await
}

/// Each with its `n`.
pub async fn labels(
    link: &Link,
    lane: LaneKey,
    span: Span,
    limit: usize,
) -> Result<Vec<(u64, Labels)>> {
    let labels = |row: &Row| {
        let expiry = row.try_get::<_, Option<i64>>(2).map_err(db_error)?.map(i64::cast_unsigned);
        let tag =
            row.try_get::<_, Option<&[u8]>>(3).map_err(db_error)?.and_then(<[u8]>::last_chunk);
        let tag = tag.copied().map(u32::from_be_bytes);
        Ok((unsigned(row, 0)?, Labels { arrived: unsigned(row, 1)?, expiry, tag }))
    };
    list(link, LABELS, lane, span, limit).await?.iter().map(labels).collect()
}

pub async fn expiries(link: &Link, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
    let expiry = |row: &Row| Ok(Expiry { n: unsigned(row, 0)?, time: unsigned(row, 1)? });
    list(link, EXPIRIES, lane, span, limit).await?.iter().map(expiry).collect()
}

pub async fn count(link: &Link, lane: LaneKey, span: Span) -> Result<u64> {
    let rows = link.query(COUNT, &[&lane_key(lane), &int(span.after), &int(span.through)]).await?;
    rows.first().map_or(Ok(0), |row| unsigned(row, 0))
}

/// Those of one queue, or of all.
pub async fn lanes(link: &Link, queue: Option<QueueId>) -> Result<Vec<(LaneKey, u64)>> {
    let from = queue.map_or(Vec::new(), |queue| queue.0.into());
    let to = [&from[..], &[u8::MAX; 17]].concat();
    let lane = |row: &Row| {
        let key = match row.try_get::<_, &[u8]>(0).map_err(db_error)?.split_first_chunk() {
            Some((&queue, &[lane])) => Lane::try_from(u64::from(lane)).ok().zip(Some(queue)),
            _ => None,
        };
        let (lane, queue) = key.ok_or_else(|| damaged("a lane's key is invalid"))?;
        Ok((LaneKey { queue: QueueId(queue), lane }, unsigned(row, 1)?))
    };
    link.query(LANES, &[&from, &to]).await?.iter().map(lane).collect()
}

/// With the key that it has in the table.
fn record(row: &Row) -> Result<Record> {
    let (key, value): (Vec<u8>, _) = (row.try_get(0).map_err(db_error)?, bytes(row, 1)?);
    let is_intact = checksum(&key, &value) == crc(row, 2)? && key.len() >= size_of::<Space>();
    is_intact.then_some((key, value)).ok_or_else(|| damaged("a record's checksum does not match"))
}

pub async fn records(link: &Link, space: Space, from: &[u8], limit: usize) -> Result<Vec<Record>> {
    let (from, to) = (record_key(space, from), record_key(Space(space.0 + 1), &[]));
    let within = |(mut key, value): Record| (key.split_off(size_of::<Space>()), value);
    let rows = link.query(RECORDS, &[&from, &to, &int(limit)]).await?;
    rows.iter().map(|row| record(row).map(within)).collect()
}

pub async fn records_at(link: &Link, keys: &[Vec<u8>]) -> Result<Vec<Record>> {
    link.query(RECORDS_AT, &[&keys]).await?.iter().map(record).collect()
}

pub async fn spaces(link: &Link) -> Result<Vec<Space>> {
    let space = |row: &Row| {
        let number = row.try_get::<_, &[u8]>(0).map_err(db_error)?.try_into();
        Ok(Space(u32::from_be_bytes(number.map_err(|_| damaged("a record's key is invalid"))?)))
    };
    link.query(SPACES, &[]).await?.iter().map(space).collect()
}
