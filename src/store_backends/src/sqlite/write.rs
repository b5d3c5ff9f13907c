//! Applying a batch inside a transaction.

use super::error::DbResult;
use super::files::ContentFiles;
use super::generations::Generations;
use super::pack::{ContentLocation, Pack, in_span, span_params};
use super::{history, query, read, shared};
use crate::durable::Metadata;
use crate::values::{checksum, to_i64};
use bytes::Bytes;
use rusqlite::{Connection, params};
use std::collections::BTreeMap;
use xmitq_store::{Batch, Change, LaneKey, Space, Span};

/// A batch with fewer bytes of content than this keeps the content in the database, where it cannot
/// keep a mostly empty file alive. A larger batch appends the content to a file, which saves writing
/// it to the log as well.
pub const FILE_THRESHOLD: usize = 16 << 10;
/// The most rows of a removal that are in memory at once.
const ROWS_PER_STEP: usize = 1000;

/// Where the contents of a batch go.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Rows,
    File,
}

impl Placement {
    pub fn for_batch(batch: &Batch) -> Self {
        let bytes: usize = batch.contents.iter().map(Bytes::len).sum();
        if bytes < FILE_THRESHOLD { Self::Rows } else { Self::File }
    }
}

pub fn apply(
    db: &Connection,
    files: &mut ContentFiles,
    generations: &mut Generations,
    batch: &Batch,
    placement: Placement,
) -> DbResult<()> {
    let mut writer = Writer {
        db,
        generations,
        open_pack: None,
        locations: Vec::new(),
        lanes: BTreeMap::new(),
        files: BTreeMap::new(),
    };
    writer.store_contents(files, batch, placement)?;
    for change in &batch.changes {
        writer.apply_change(change)?;
    }
    writer.finish(files)
}

/// The entries of a batch that share the same content.
#[derive(Clone, Default)]
struct ContentUse {
    first_n: i64,
    entries: i64,
}

fn content_uses(batch: &Batch) -> Vec<ContentUse> {
    let mut uses = vec![ContentUse::default(); batch.contents.len()];
    for change in batch.changes.iter().rev() {
        if let Change::Add { n, content, .. } = change {
            uses[*content].first_n = to_i64(*n);
            uses[*content].entries += 1;
        }
    }
    uses
}

pub fn insert_content(db: &Connection, id: i64, entries: i64, data: &[u8]) -> DbResult<()> {
    query::execute(db, "INSERT INTO content VALUES (?, ?, ?)", params![id, entries, data])?;
    Ok(())
}

pub fn set_record(db: &Connection, space: i64, key: &[u8], value: &[u8]) -> DbResult<()> {
    let sql = "INSERT OR REPLACE INTO record VALUES (?, ?, ?, ?)";
    query::execute(db, sql, params![space, key, checksum(key, value), value]).map(drop)
}

pub fn remove_record(db: &Connection, space: i64, key: &[u8]) -> DbResult<()> {
    let sql = "DELETE FROM record WHERE space = ? AND key = ?";
    query::execute(db, sql, params![space, key]).map(drop)
}

struct Writer<'a> {
    db: &'a Connection,
    generations: &'a mut Generations,
    /// The pack that the next entry may join, and its last content.
    open_pack: Option<(Pack, ContentLocation)>,
    /// Where each content of the batch has been stored.
    locations: Vec<ContentLocation>,
    /// Totals are gathered here and written once for each batch.
    lanes: BTreeMap<LaneKey, LaneRow>,
    files: BTreeMap<i64, FileDelta>,
}

#[derive(Clone, Copy)]
struct LaneRow {
    id: i64,
    depth: i64,
}

/// How this batch changes a file's row in the table `file`.
struct FileDelta {
    entries: i64,
    has_removal: bool,
    live_bytes: i64,
    size: i64,
    first_n: i64,
    last_n: i64,
}

impl Writer<'_> {
    /// The id of a new row or file is the `n` of its first entry, which is unique.
    fn store_contents(
        &mut self,
        files: &mut ContentFiles,
        batch: &Batch,
        placement: Placement,
    ) -> DbResult<()> {
        let uses = content_uses(batch);
        if placement == Placement::Rows {
            for (content, ContentUse { first_n, entries }) in batch.contents.iter().zip(uses) {
                insert_content(self.db, first_n, entries, content)?;
                self.locations.push(ContentLocation {
                    file: None,
                    offset: first_n as u64,
                    size: content.len(),
                    crc: crc32fast::hash(content),
                });
            }
            return Ok(());
        }
        let file;
        (file, self.locations) = files.append(&batch.contents, uses[0].first_n, batch.sync)?;
        let mut live_bytes = 0;
        for (content, ContentUse { entries, .. }) in self.locations.iter().zip(uses) {
            shared::add(self.db, file, content.offset..content.end(), entries)?;
            live_bytes += to_i64(content.size);
        }
        self.file_delta(file).live_bytes += live_bytes;
        Ok(())
    }

    fn apply_change(&mut self, change: &Change) -> DbResult<()> {
        match change {
            Change::Add { lane, n, arrived, expiry, tag, envelope, content } => {
                let metadata = Metadata { arrived: *arrived, expiry: *expiry, tag: *tag };
                self.add(*lane, *n, metadata, envelope, self.locations[*content])
            }
            Change::SetEnvelope { lane, n, envelope } => {
                let db = self.db;
                self.extract(*lane, Span::only(*n), |_, pack| {
                    pack.with_envelope(envelope).insert(db)
                })
            }
            Change::Remove { lane, span } => self.remove(*lane, *span),
            Change::SetRecord { space: Space::DEDUPE_KEYS, key, value } => {
                self.generations.set(self.db, key, value)
            }
            Change::RemoveRecord { space: Space::DEDUPE_KEYS, key } => {
                self.generations.remove(self.db, key)
            }
            Change::SetRecord { space: Space::HISTORY, key, value } => {
                history::set(self.db, key, value)
            }
            Change::RemoveRecord { space: Space::HISTORY, key } => history::remove(self.db, key),
            Change::SetRecord { space, key, value } => {
                set_record(self.db, space.0.into(), key, value)
            }
            Change::RemoveRecord { space, key } => remove_record(self.db, space.0.into(), key),
        }
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> DbResult<usize> {
        query::execute(self.db, sql, params)
    }

    fn lane(&self, key: LaneKey) -> DbResult<Option<LaneRow>> {
        if let Some(row) = self.lanes.get(&key) {
            return Ok(Some(*row));
        }
        Ok(read::lane(self.db, key)?.map(|(id, depth)| LaneRow { id, depth }))
    }

    fn file_delta(&mut self, id: i64) -> &mut FileDelta {
        let no_change = FileDelta {
            entries: 0,
            has_removal: false,
            live_bytes: 0,
            size: 0,
            first_n: i64::MAX,
            last_n: 0,
        };
        self.files.entry(id).or_insert(no_change)
    }

    fn add(
        &mut self,
        key: LaneKey,
        n: u64,
        metadata: Metadata,
        envelope: &Bytes,
        content: ContentLocation,
    ) -> DbResult<()> {
        let lane = self.lane(key)?.unwrap_or(LaneRow { id: to_i64(n), depth: 0 });
        self.lanes.insert(key, LaneRow { depth: lane.depth + 1, ..lane });
        if let Some(id) = content.file {
            let file = self.file_delta(id);
            file.entries += 1;
            file.size = file.size.max(to_i64(content.end()));
            file.first_n = file.first_n.min(to_i64(n));
            file.last_n = file.last_n.max(to_i64(n));
        }
        if let Some((pack, last)) = &mut self.open_pack
            && last.adjoins(content)
            && pack.try_append(lane.id, n, metadata, envelope, content)
        {
            *last = content;
            return Ok(());
        }
        self.close_pack()?;
        self.open_pack = Some((Pack::new(lane.id, n, metadata, envelope, content), content));
        Ok(())
    }

    fn close_pack(&mut self) -> DbResult<()> {
        if let Some((pack, _)) = self.open_pack.take() {
            pack.insert(self.db)?;
        }
        Ok(())
    }

    /// Takes the entries in the span out of their rows, and passes them to `visit`. Each row's
    /// other entries are written back.
    fn extract(
        &mut self,
        key: LaneKey,
        mut span: Span,
        mut visit: impl FnMut(&mut Self, Pack) -> DbResult<()>,
    ) -> DbResult<()> {
        self.close_pack()?;
        let Some(lane) = self.lane(key)? else { return Ok(()) };
        let sql = concat!("SELECT * FROM pack", in_span!(), " ORDER BY last");
        loop {
            let packs: Vec<_> = self
                .db
                .prepare_cached(sql)?
                .query_map(span_params(lane.id, span), Pack::read)?
                .take(ROWS_PER_STEP)
                .collect::<rusqlite::Result<_>>()?;
            let Some(last) = packs.last().map(|pack| pack.span().through) else { return Ok(()) };
            let sql = "DELETE FROM pack WHERE lane = ? AND last > ? AND last <= ?";
            self.execute(sql, [lane.id, to_i64(span.after), to_i64(last)])?;
            for pack in &packs {
                pack.within(Span { after: 0, through: span.after }).insert(self.db)?;
                pack.within(Span::after(span.through.max(span.after))).insert(self.db)?;
                visit(self, pack.within(span))?;
            }
            if packs.len() < ROWS_PER_STEP {
                return Ok(());
            }
            span.after = last;
        }
    }

    fn remove(&mut self, key: LaneKey, span: Span) -> DbResult<()> {
        self.extract(key, span, |writer, pack| {
            if let Some(lane) = writer.lane(key)? {
                writer
                    .lanes
                    .insert(key, LaneRow { depth: lane.depth - to_i64(pack.len()), ..lane });
            }
            let Some(id) = pack.file else {
                let mut rows = pack.entries().map(|(_, content)| to_i64(content.offset));
                return rows.try_for_each(|row| writer.release_row(row));
            };
            let freed_bytes = shared::release(writer.db, id, pack.range_in_file())?;
            let file = writer.file_delta(id);
            file.entries -= to_i64(pack.len());
            file.has_removal = true;
            file.live_bytes -= freed_bytes;
            Ok(())
        })
    }

    /// Drops one entry's reference to a row of `content`, and deletes the row with the last
    /// reference.
    fn release_row(&self, id: i64) -> DbResult<()> {
        if self.execute("DELETE FROM content WHERE id = ? AND entries = 1", [id])? == 0 {
            self.execute("UPDATE content SET entries = entries - 1 WHERE id = ?", [id])?;
        }
        Ok(())
    }

    fn finish(mut self, files: &mut ContentFiles) -> DbResult<()> {
        self.close_pack()?;
        self.generations.delete_empty(self.db)?;
        for (key, row) in &self.lanes {
            let queue = key.queue.0;
            let lane = to_i64(key.lane.index());
            if row.depth == 0 {
                let sql = "DELETE FROM lane WHERE queue = ? AND lane = ?";
                self.execute(sql, params![queue, lane])?;
            } else {
                let sql = "INSERT OR REPLACE INTO lane VALUES (?, ?, ?, ?)";
                self.execute(sql, params![queue, lane, row.id, row.depth])?;
            }
        }
        for (&id, delta) in &self.files {
            let sql = "INSERT INTO file VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET
                entries = entries + ?2, live = live + ?3, size = max(size, ?4),
                first_n = min(first_n, ?5), last_n = max(last_n, ?6)";
            self.execute(
                sql,
                [id, delta.entries, delta.live_bytes, delta.size, delta.first_n, delta.last_n],
            )?;
            if delta.has_removal {
                files.mark_has_removals(id);
            }
            if self.execute("DELETE FROM file WHERE id = ? AND entries = 0", [id])? == 1 {
                files.release(id);
            }
        }
        Ok(())
    }
}
