//! Applying a batch inside a transaction.

use super::db_error;
use super::pack::{Pack, Stored, in_span, span_params};
use super::*;
use rusqlite::params;
use std::collections::BTreeMap;

/// A batch with less content keeps it in the database, which saves a second sync.
/// A larger one appends it to a file, which saves writing it twice.
pub const FILE_THRESHOLD: usize = 96 << 10;
/// The rows of a removal that are in memory at once.
const PAGE: usize = 1000;

pub fn apply(db: &Connection, files: &mut ContentFiles, batch: &Batch) -> Result<()> {
    let mut writer = Writer {
        db,
        open: None,
        stored: store_contents(db, files, batch)?,
        lanes: BTreeMap::new(),
        files: BTreeMap::new(),
    };
    batch.changes.iter().try_for_each(|change| writer.change(change))?;
    writer.finish(files)
}

/// New rows and files take the `n` of their first entry as id, since no other has it.
fn store_contents(db: &Connection, files: &mut ContentFiles, batch: &Batch) -> Result<Vec<Stored>> {
    let mut uses = vec![(0, 0); batch.contents.len()];
    for change in batch.changes.iter().rev() {
        if let Change::Add { n, content, .. } = change {
            uses[*content] = (int(*n), uses[*content].1 + 1);
        }
    }
    if batch.contents.iter().map(Bytes::len).sum::<usize>() >= FILE_THRESHOLD {
        return files.append(&batch.contents, uses[0].0, batch.sync);
    }
    let row = |(content, (id, entries)): (&Bytes, (i64, i64))| {
        insert_content(db, id, entries, content)?;
        Ok(Stored { file: None, at: id as u64, size: content.len(), crc: crc32fast::hash(content) })
    };
    batch.contents.iter().zip(uses).map(row).collect()
}

pub fn insert_content(db: &Connection, id: i64, entries: i64, data: &[u8]) -> Result<()> {
    db.prepare_cached("INSERT INTO content VALUES (?, ?, ?)")
        .map_err(db_error)?
        .execute(params![id, entries, data])
        .map_err(db_error)?;
    Ok(())
}

struct Writer<'a> {
    db: &'a Connection,
    /// The pack that the next entry may join, and its last content.
    open: Option<(Pack, Stored)>,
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
    has_removal: bool,
    live: i64,
    size: i64,
    first_n: i64,
    last_n: i64,
}

impl Writer<'_> {
    fn change(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::Add { lane, n, arrived, expiry, tag, envelope, content } => {
                let labels = Labels { arrived: *arrived, expiry: *expiry, tag: *tag };
                self.add(*lane, *n, labels, envelope, self.stored[*content])
            }
            Change::SetEnvelope { lane, n, envelope } => {
                let db = self.db;
                self.cut_out(*lane, Span::only(*n), |_, one| one.with_envelope(envelope).insert(db))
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
        self.db.prepare_cached(sql).map_err(db_error)?.execute(params).map_err(db_error)
    }

    fn lane(&self, key: LaneKey) -> Result<Option<LaneRow>> {
        if let Some(row) = self.lanes.get(&key) {
            return Ok(Some(*row));
        }
        Ok(read::lane(self.db, key)?.map(|(id, depth)| LaneRow { id, depth }))
    }

    fn file(&mut self, id: i64) -> &mut FileUse {
        let nothing = FileUse {
            entries: 0,
            has_removal: false,
            live: 0,
            size: 0,
            first_n: i64::MAX,
            last_n: 0,
        };
        self.files.entry(id).or_insert(nothing)
    }

    fn add(
        &mut self,
        key: LaneKey,
        n: u64,
        labels: Labels,
        envelope: &Bytes,
        content: Stored,
    ) -> Result<()> {
        let lane = self.lane(key)?.unwrap_or(LaneRow { id: int(n), depth: 0 });
        self.lanes.insert(key, LaneRow { depth: lane.depth + 1, ..lane });
        if let Some(id) = content.file {
            let file = self.file(id);
            file.entries += 1;
            file.live += int(content.size);
            file.size = file.size.max(int(content.end()));
            (file.first_n, file.last_n) = (file.first_n.min(int(n)), file.last_n.max(int(n)));
        }
        if let Some((pack, last)) = &mut self.open
            && last.adjoins(content)
            && pack.extend((lane.id, n), labels, envelope, content)
        {
            *last = content;
            return Ok(());
        }
        self.close_pack()?;
        self.open = Some((Pack::new((lane.id, n), labels, envelope, content), content));
        Ok(())
    }

    fn close_pack(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |(pack, _)| pack.insert(self.db))
    }

    /// Takes the entries in the span out of their rows, and gives them to `take`.
    fn cut_out(
        &mut self,
        key: LaneKey,
        mut span: Span,
        mut take: impl FnMut(&mut Self, Pack) -> Result<()>,
    ) -> Result<()> {
        self.close_pack()?;
        let Some(lane) = self.lane(key)? else { return Ok(()) };
        let sql = concat!("SELECT * FROM pack", in_span!(), " ORDER BY last");
        loop {
            let packs: Vec<_> = (self.db.prepare_cached(sql).map_err(db_error)?)
                .query_and_then(span_params(lane.id, span), Pack::read)
                .map_err(db_error)?
                .take(PAGE)
                .collect::<rusqlite::Result<_>>()
                .map_err(db_error)?;
            let Some(last) = packs.last().map(|pack| pack.span().through) else { return Ok(()) };
            let sql = "DELETE FROM pack WHERE lane = ? AND last > ? AND last <= ?";
            self.execute(sql, [lane.id, int(span.after), int(last)])?;
            for pack in &packs {
                pack.within(Span { after: 0, through: span.after }).insert(self.db)?;
                pack.within(Span::after(span.through.max(span.after))).insert(self.db)?;
                take(self, pack.within(span))?;
            }
            if packs.len() < PAGE {
                return Ok(());
            }
            span.after = last;
        }
    }

    fn remove(&mut self, key: LaneKey, span: Span) -> Result<()> {
        self.cut_out(key, span, |writer, pack| {
            if let Some(lane) = writer.lane(key)? {
                writer.lanes.insert(key, LaneRow { depth: lane.depth - int(pack.len()), ..lane });
            }
            let mut contents = pack.entries().map(|(_, content)| content);
            let Some(id) = pack.file else {
                return contents.try_for_each(|content| writer.release_row(int(content.at)));
            };
            let file = writer.file(id);
            file.entries -= int(pack.len());
            file.has_removal = true;
            file.live -= contents.map(|content| int(content.size)).sum::<i64>();
            Ok(())
        })
    }

    fn release_row(&self, id: i64) -> Result<()> {
        if self.execute("DELETE FROM content WHERE id = ? AND entries = 1", [id])? == 0 {
            self.execute("UPDATE content SET entries = entries - 1 WHERE id = ?", [id])?;
        }
        Ok(())
    }

    fn finish(mut self, files: &mut ContentFiles) -> Result<()> {
        self.close_pack()?;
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
            if used.has_removal {
                files.note_hole(id);
            }
            if self.execute("DELETE FROM file WHERE id = ? AND entries = 0", [id])? == 1 {
                files.release(id);
            }
        }
        Ok(())
    }
}
