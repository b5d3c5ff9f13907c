//! Applying a batch inside a transaction.

use super::*;
use rusqlite::{CachedStatement, OptionalExtension, params};
use std::collections::BTreeMap;

/// A batch with less content keeps it in the database, which saves a second sync.
/// A larger one appends it to a file, which saves writing it twice.
pub const FILE_THRESHOLD: usize = 96 << 10;

pub fn apply(db: &Connection, files: &mut ContentFiles, batch: &Batch) -> Result<()> {
    let mut writer = Writer {
        db,
        insert: db.prepare_cached("INSERT INTO entry VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?,
        stored: store_contents(db, files, batch)?,
        lanes: BTreeMap::new(),
        files: BTreeMap::new(),
    };
    batch.changes.iter().try_for_each(|change| writer.change(change))?;
    writer.finish(files)
}

/// Where a content is. With no file, `at` is its row.
#[derive(Clone, Copy)]
struct Stored {
    file: Option<i64>,
    at: i64,
    size: i64,
    crc: u32,
}

/// New rows and files take the `n` of their first entry as id, since no other has it.
fn store_contents(db: &Connection, files: &mut ContentFiles, batch: &Batch) -> Result<Vec<Stored>> {
    let mut uses = vec![(0, 0); batch.contents.len()];
    for change in batch.changes.iter().rev() {
        if let Change::Add { n, content, .. } = change {
            uses[*content] = (int(*n), uses[*content].1 + 1);
        }
    }
    let describe = |file, at, content: &Bytes| Stored {
        file,
        at,
        size: int(content.len()),
        crc: crc32fast::hash(content),
    };
    if batch.contents.iter().map(Bytes::len).sum::<usize>() < FILE_THRESHOLD {
        let row = |(content, (id, entries)): (&Bytes, (i64, i64))| {
            insert_content(db, id, entries, content)?;
            Ok(describe(None, id, content))
        };
        return batch.contents.iter().zip(uses).map(row).collect();
    }
    let (file, mut end) = files.append(&batch.contents, uses[0].0)?;
    let next = |content: &Bytes| {
        end += content.len() as u64;
        describe(Some(file), int(end) - int(content.len()), content)
    };
    Ok(batch.contents.iter().map(next).collect())
}

pub fn insert_content(db: &Connection, id: i64, entries: i64, data: &[u8]) -> Result<()> {
    db.prepare_cached("INSERT INTO content VALUES (?, ?, ?)")?
        .execute(params![id, entries, data])?;
    Ok(())
}

struct Writer<'a> {
    db: &'a Connection,
    insert: CachedStatement<'a>,
    stored: Vec<Stored>,
    /// Totals are gathered here and written once for each batch.
    lanes: BTreeMap<LaneKey, LaneRow>,
    files: BTreeMap<i64, FileUse>,
}

#[derive(Clone, Copy)]
struct LaneRow {
    id: i64,
    depth: i64,
}

/// What this batch adds to a file's row.
struct FileUse {
    entries: i64,
    live: i64,
    size: i64,
    first_n: i64,
    last_n: i64,
}

impl Writer<'_> {
    fn change(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::Add { lane, n, arrived, expiry, envelope, content } => {
                self.add(*lane, *n, (*arrived, *expiry), envelope, self.stored[*content])
            }
            Change::SetEnvelope { lane, n, envelope } => {
                let Some(lane) = self.lane(*lane)? else { return Ok(()) };
                let crc = checksum(&n.to_be_bytes(), envelope);
                let sql =
                    "UPDATE entry SET envelope = ?, envelope_crc = ? WHERE lane = ? AND n = ?";
                self.execute(sql, params![envelope, crc, lane.id, int(*n)]).map(drop)
            }
            Change::Remove { lane, span } => self.remove(*lane, *span),
            Change::SetRecord { space, key, value } => {
                let sql = "INSERT OR REPLACE INTO record VALUES (?, ?, ?, ?)";
                self.execute(sql, params![space.0, key, checksum(key, value), value]).map(drop)
            }
            Change::RemoveRecord { space, key } => {
                let sql = "DELETE FROM record WHERE space = ? AND key = ?";
                self.execute(sql, params![space.0, key]).map(drop)
            }
        }
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    fn lane(&self, key: LaneKey) -> Result<Option<LaneRow>> {
        if let Some(row) = self.lanes.get(&key) {
            return Ok(Some(*row));
        }
        let mut select =
            self.db.prepare_cached("SELECT id, depth FROM lane WHERE queue = ? AND lane = ?")?;
        let row = select.query_row(params![key.queue.0, int(key.lane.index())], |row| {
            Ok(LaneRow { id: row.get(0)?, depth: row.get(1)? })
        });
        Ok(row.optional()?)
    }

    fn file(&mut self, id: i64) -> &mut FileUse {
        let nothing = FileUse { entries: 0, live: 0, size: 0, first_n: i64::MAX, last_n: 0 };
        self.files.entry(id).or_insert(nothing)
    }

    fn add(
        &mut self,
        key: LaneKey,
        n: u64,
        (arrived, expiry): (u64, Option<u64>),
        envelope: &[u8],
        content: Stored,
    ) -> Result<()> {
        let envelope_crc = checksum(&n.to_be_bytes(), envelope);
        let (n, Stored { file, at, size, crc }) = (int(n), content);
        let lane = self.lane(key)?.unwrap_or(LaneRow { id: n, depth: 0 });
        self.insert.execute(params![
            lane.id,
            n,
            int(arrived),
            file,
            at,
            size,
            crc,
            envelope_crc,
            envelope,
            expiry.map(int)
        ])?;
        self.lanes.insert(key, LaneRow { depth: lane.depth + 1, ..lane });
        if let Some(id) = file {
            let file = self.file(id);
            file.entries += 1;
            file.live += size;
            file.size = file.size.max(at + size);
            (file.first_n, file.last_n) = (file.first_n.min(n), file.last_n.max(n));
        }
        Ok(())
    }

    fn remove(&mut self, key: LaneKey, span: Span) -> Result<()> {
        let Some(lane) = self.lane(key)? else { return Ok(()) };
        let range = [lane.id, int(span.after), int(span.through)];
        let mut select = self.db.prepare_cached(
            "SELECT file, at, size FROM entry WHERE lane = ? AND n > ? AND n <= ?",
        )?;
        let mut rows = select.query(range)?;
        while let Some(row) = rows.next()? {
            match row.get(0)? {
                Some(id) => {
                    let file = self.file(id);
                    file.entries -= 1;
                    file.live = file.live.saturating_sub(row.get(2)?);
                }
                None => self.release_row(row.get(1)?)?,
            }
        }
        let removed =
            self.execute("DELETE FROM entry WHERE lane = ? AND n > ? AND n <= ?", range)?;
        self.lanes.insert(key, LaneRow { depth: lane.depth - int(removed), ..lane });
        Ok(())
    }

    fn release_row(&self, id: i64) -> Result<()> {
        if self.execute("DELETE FROM content WHERE id = ? AND entries = 1", [id])? == 0 {
            self.execute("UPDATE content SET entries = entries - 1 WHERE id = ?", [id])?;
        }
        Ok(())
    }

    fn finish(self, files: &mut ContentFiles) -> Result<()> {
        for (key, row) in &self.lanes {
            let (queue, lane) = (key.queue.0, int(key.lane.index()));
            match row.depth {
                0 => self.execute(
                    "DELETE FROM lane WHERE queue = ? AND lane = ?",
                    params![queue, lane],
                )?,
                depth => {
                    let sql = "INSERT OR REPLACE INTO lane VALUES (?, ?, ?, ?)";
                    self.execute(sql, params![queue, lane, row.id, depth])?
                }
            };
        }
        for (&id, used) in &self.files {
            let sql = "INSERT INTO file VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET
                entries = entries + ?2, live = live + ?3, size = max(size, ?4),
                first_n = min(first_n, ?5), last_n = max(last_n, ?6)";
            self.execute(sql, [id, used.entries, used.live, used.size, used.first_n, used.last_n])?;
            if self.execute("DELETE FROM file WHERE id = ? AND entries = 0", [id])? == 1 {
                files.release(id);
            }
        }
        Ok(())
    }
}
