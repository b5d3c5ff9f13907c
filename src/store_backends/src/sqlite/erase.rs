//! Overwriting what removed messages have left behind, so that their bodies leave the disk.
//!
//! SQLite clears the rows that it deletes. That leaves the content files, the journal, the old
//! frames of the log, and the stale copies that SQLite leaves in a page when it moves rows.

use super::error::DbResult;
use super::{SqliteStore, log, read, tidy};
use crate::directory::{io_error_at, overwrite};

/// The state of the erasing, which works in passes over the store's files.
pub struct Residue {
    /// Whether any message has been removed since the last pass began.
    pub has_new_removals: bool,
    /// The remaining steps of the current pass, in reverse order.
    pass: Vec<Step>,
}

enum Step {
    /// Syncs the removals first, because a removal that a power cut could undo must keep its
    /// content.
    Sync,
    /// Overwrites the gaps between the live contents of this file.
    File(i64),
    /// Releases the database's free pages to the file system, because they may date from before
    /// SQLite was told to clear them.
    FreePages,
    /// Overwrites the old frames of the log, and the journal.
    Log,
}

impl Residue {
    /// Returns the state at a start, when an earlier run may have left anything behind.
    pub fn unknown() -> Self {
        Self { has_new_removals: true, pass: Vec::new() }
    }

    pub fn has_work_left(&self) -> bool {
        self.has_new_removals || !self.pass.is_empty()
    }
}

impl SqliteStore {
    pub(super) fn erase_step(&mut self) -> DbResult<bool> {
        self.reserve.adjust()?;
        self.reserve.take_back();
        // A backup still needs what has been removed since it began, and a full disk may have no
        // room even for overwriting.
        if self.files.is_pinned() || !self.reserve.is_held() {
            return Ok(false);
        }
        if self.residue.pass.is_empty() && std::mem::take(&mut self.residue.has_new_removals) {
            let files = self.files.take_with_removals().into_iter().map(Step::File);
            let steps = [Step::Log, Step::FreePages].into_iter().chain(files).chain([Step::Sync]);
            self.residue.pass = steps.collect();
        }
        match self.residue.pass.pop() {
            None => return Ok(false),
            Some(Step::Sync) => {
                self.files.retire_if_unused();
                self.sync()?;
                self.files.delete_spares()?;
            }
            Some(Step::File(id)) => self.erase_in_file(id)?,
            Some(Step::FreePages) => {
                self.transact(|db, files| tidy::TidyStep::Vacuum.run(db, files))?;
                if tidy::free_page_count(&self.db)? > 0 && !self.residue.has_new_removals {
                    self.residue.pass.push(Step::FreePages);
                }
            }
            Some(Step::Log) => {
                self.restart_log()?;
                let path = self.dir.join("store.db-wal");
                let end = log::end_offset(&self.db)?;
                overwrite(&path, std::iter::once(end..u64::MAX)).map_err(io_error_at(path))?;
                self.journal.erase()?;
            }
        }
        Ok(!self.residue.pass.is_empty())
    }

    fn erase_in_file(&mut self, id: i64) -> DbResult<()> {
        // More may have been removed since the pass began.
        if !self.is_synchronous || !self.journal.is_empty() {
            self.sync()?;
        }
        let Some(live) = read::live_ranges(&self.db, id)? else { return Ok(()) };
        let starts = [0].into_iter().chain(live.iter().map(|range| range.end));
        let ends = live.iter().map(|range| range.start).chain([u64::MAX]);
        let path = self.files.path(id);
        // A failure is only logged, because the file's other messages must still be delivered.
        // Their readers learn of any damage.
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        if let Err(error) = overwrite(&path, gaps)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!(
                "cannot erase the data of removed messages from the file {}: {error}",
                path.display()
            );
        }
        Ok(())
    }
}
