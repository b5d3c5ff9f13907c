//! Overwriting what removed messages have left behind, so that their bodies leave the disk.
//!
//! SQLite clears the rows that it deletes. That leaves the content files, the old frames of the
//! log, and the stale copies that SQLite leaves in a page when it moves rows.

use super::db_error;
use super::pack::Pack;
use super::*;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use xmitq_platform::files::FileExt;

/// What is still to be overwritten.
pub struct Residue {
    /// Whether any message has been removed since the last pass began.
    pub is_new: bool,
    /// The steps that are left of the pass under way, the next one last.
    pass: Vec<Step>,
}

enum Step {
    /// A removal that a power cut could undo must not lose its content.
    Sync,
    File(i64),
    /// Free pages from before SQLite was told to clear them.
    FreePages,
    Log,
}

impl Residue {
    /// An earlier run may have left any amount.
    pub fn unknown() -> Self {
        Self { is_new: true, pass: Vec::new() }
    }

    pub fn is_left(&self) -> bool {
        self.is_new || !self.pass.is_empty()
    }
}

impl SqliteStore {
    pub(super) fn erase_step(&mut self) -> Result<bool> {
        self.reserve.adjust()?;
        // A backup still needs what has been removed since it began, and a full disk may have no
        // room even for overwriting.
        if self.files.is_pinned() || !self.reserve.is_held() {
            return Ok(false);
        }
        if self.residue.pass.is_empty() && std::mem::take(&mut self.residue.is_new) {
            let files = self.files.take_holed().into_iter().map(Step::File);
            let steps = [Step::Log, Step::FreePages].into_iter().chain(files).chain([Step::Sync]);
            self.residue.pass = steps.collect();
        }
        match self.residue.pass.pop() {
            None => return Ok(false),
            Some(Step::Sync) => {
                self.files.retire_if_unused();
                self.transact(true, |_, _| Ok(()))?;
                self.files.delete_spares()?;
            }
            Some(Step::File(id)) => self.erase_in_file(id)?,
            Some(Step::FreePages) => {
                self.transact(true, |db, files| tidy::Chore::Vacuum.run(db, files))?;
                if tidy::free_pages(&self.db)? > 0 && !self.residue.is_new {
                    self.residue.pass.push(Step::FreePages);
                }
            }
            Some(Step::Log) => {
                self.restart_log()?;
                let (path, end) = (self.dir.join("store.db-wal"), log::end(&self.db)?);
                overwrite(&path, std::iter::once(end..u64::MAX)).map_err(at(path))?;
            }
        }
        Ok(!self.residue.pass.is_empty())
    }

    fn erase_in_file(&mut self, id: i64) -> Result<()> {
        // More may have been removed since the pass began.
        if !self.syncing {
            self.transact(true, |_, _| Ok(()))?;
        }
        let Some(live) = live_ranges(&self.db, id)? else { return Ok(()) };
        let starts = [0].into_iter().chain(live.iter().map(|range| range.end));
        let ends = live.iter().map(|range| range.start).chain([u64::MAX]);
        let path = self.files.path(id);
        // The messages that are left in it must still flow, and their readers hear of any damage.
        match overwrite(&path, starts.zip(ends).map(|(start, end)| start..end)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::warn!("cannot erase the removed messages in {}: {error}", path.display());
            }
            _ => {}
        }
        Ok(())
    }
}

/// The parts of a content file that entries point to, in order and joined where they touch. None
/// if the database no longer has the file.
pub fn live_ranges(db: &Connection, file: i64) -> Result<Option<Vec<Range<u64>>>> {
    let mut select = db
        .prepare_cached(
            "SELECT pack.* FROM file, pack WHERE file.id = ?1 AND pack.file = ?1
         AND pack.lane IN (SELECT id FROM lane) AND pack.last BETWEEN file.first_n AND file.last_n",
        )
        .map_err(db_error)?;
    let mut parts = BTreeSet::new();
    for pack in select.query_map([file], Pack::read).map_err(db_error)? {
        parts.extend(
            pack.map_err(db_error)?.entries().map(|(_, content)| (content.at, content.end())),
        );
    }
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (start, end) in parts {
        match ranges.last_mut() {
            Some(last) if start <= last.end => last.end = last.end.max(end),
            _ => ranges.push(start..end),
        }
    }
    Ok((!ranges.is_empty()).then_some(ranges))
}

/// Fills the ranges with zeros, as far as the file goes. It writes only where there are none yet.
fn overwrite(path: &Path, ranges: impl Iterator<Item = Range<u64>>) -> std::io::Result<()> {
    const CHUNK: u64 = 64 << 10;
    let file = File::options().read(true).write(true).open(path)?;
    let (length, mut buffer, mut has_written) = (file.metadata()?.len(), Vec::new(), false);
    for range in ranges {
        let end = range.end.min(length);
        for start in (range.start..end).step_by(CHUNK as usize) {
            buffer.resize(CHUNK.min(end - start) as usize, 0);
            file.read_exact_at(&mut buffer, start)?;
            if buffer.iter().fold(0, |bits, byte| bits | byte) != 0 {
                buffer.fill(0);
                file.write_all_at(&buffer, start)?;
                has_written = true;
            }
        }
    }
    if has_written { file.sync_data() } else { Ok(()) }
}

/// Clears the unused middle of a page of the table `content`, the only one whose leaves begin with
/// this byte. Pages without a header begin with a page number, and `max_page_count` keeps that lower.
pub fn clear_unused_middle(page: &mut seal::Page) {
    const TABLE_LEAF: u8 = 0x0d;
    const HEADER: usize = 8;
    let number = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
    let (cells, first_cell) = (number(3), number(5));
    if page[0] == TABLE_LEAF
        && let Some(unused) = page.get_mut(HEADER + 2 * cells..first_cell)
    {
        unused.fill(0);
    }
}
