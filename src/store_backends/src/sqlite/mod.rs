//! The embedded store: SQLite for entries and records, plain files for bulk content, and a journal
//! for small commits. `docs/internals/store-format.md` describes the layout and why it was chosen.

mod append;
mod backup;
mod batch_codec;
mod commit;
mod erase;
mod error;
mod files;
mod format;
mod generations;
mod history;
mod journal;
mod log;
mod open;
mod pack;
mod query;
mod read;
mod rebuild;
mod reserve;
mod schema;
mod seal;
mod shared;
mod tidy;
#[allow(unsafe_code)]
mod vfs;
mod witness;
mod write;

use crate::durable::{Backup, Durable, Metadata};
use bytes::Bytes;
use error::DbError;
use files::ContentFiles;
use generations::Generations;
use journal::Journal;
use reserve::Reserve;
use rusqlite::Connection;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use witness::Witness;
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::{
    Batch, CacheId, Change, Expiry, Finding, Head, LaneKey, Limit, Page, Result, Space, Span, Store,
};

/// An open embedded store.
pub struct SqliteStore {
    db: Connection,
    dir: PathBuf,
    files: ContentFiles,
    journal: Journal,
    generations: Generations,
    residue: erase::Residue,
    witness: Witness,
    /// This must be declared after `db`, so that it is dropped after the database is closed.
    reserve: Reserve,
    /// Backups hold a weak reference to this, to learn whether the store has been closed meanwhile.
    open_token: Arc<()>,
    /// A backup holds a clone of this while it reads the database.
    log_pin: Arc<()>,
    id: StoreId,
    epoch: i64,
    /// The number of commits, including those that are only in the journal.
    commits: u64,
    /// Findings come from opening the store, and from backups on other threads.
    findings: Receiver<Finding>,
    findings_sender: Sender<Finding>,
    /// Set after a failed commit. SQLite would accept more commits after a failed sync, and this
    /// store must not.
    failed: bool,
    /// Whether SQLite's `synchronous` setting is FULL, so that its last commit was synced.
    is_synchronous: bool,
    /// Whether the log must be written back before the next commit, however short the log is.
    is_write_back_due: bool,
    sync_time: Option<Duration>,
}

impl Store for SqliteStore {
    fn id(&self) -> StoreId {
        self.id
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings: Vec<_> = self.findings.try_iter().collect();
        if vfs::take_repaired() {
            findings.push(Finding::RepairedPage);
        }
        findings
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        let began = Instant::now();
        self.commit_batch(batch)?;
        self.residue.has_new_removals |=
            batch.changes.iter().any(|change| matches!(change, Change::Remove { .. }));
        self.sync_time = batch.sync.then(|| began.elapsed());
        Ok(())
    }

    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
        Ok(read::depths(&self.db, queue)?)
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        Ok(read::entries(&self.db, &mut self.files, lane, span, None, limit)?)
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        Ok(read::entries(&self.db, &mut self.files, lane, span, Some(tag), limit)?)
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        Ok(read::heads(&self.db, lane, span, limit)?)
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        Ok(read::count(&self.db, lane, span)?)
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        Ok(read::expiries(&self.db, lane, span, limit)?)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        Ok(match space {
            Space::DEDUPE_KEYS => self.generations.scan(&self.db, from, limit)?,
            Space::HISTORY => history::scan(&self.db, from, limit)?,
            _ => read::records(&self.db, space.0.into(), from, limit)?,
        })
    }

    fn record(&mut self, space: Space, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(match space {
            Space::DEDUPE_KEYS => self.generations.get(&self.db, key)?,
            Space::HISTORY => {
                let first = history::scan(&self.db, key, 1)?.pop();
                first.filter(|(first_key, _)| first_key == key).map(|(_, value)| value)
            }
            _ => read::record(&self.db, space.0.into(), key)?,
        })
    }

    fn free_space(&mut self) -> Option<u64> {
        fs4::available_space(&self.dir).ok()
    }

    /// The system's page cache outlasts any process, and ends with a reboot.
    fn cache_id(&self) -> Option<CacheId> {
        xmitq_platform::process::boot_id().map(CacheId)
    }

    fn tidy(&mut self) -> Result<bool> {
        self.empty_journal()?;
        self.files.retire_if_unused();
        self.files.delete_spares()?;
        let Some(step) = tidy::next_step(&self.db, &self.files, self.reserve.is_held())? else {
            return Ok(false);
        };
        if matches!(step, tidy::TidyStep::Evacuate { file, .. } if !self.files.is_readable(file)) {
            // Whoever reads the file's messages gets the error, and tidying can wait.
            return Ok(false);
        }
        self.transact(|db, files| step.run(db, files))?;
        self.files.delete_spares()?;
        if let tidy::TidyStep::Vacuum = step {
            // The file shrinks only when the log is written back.
            self.restart_log()?;
        }
        Ok(true)
    }
}

impl Durable for SqliteStore {
    fn take_sync_time(&mut self) -> Option<Duration> {
        self.sync_time.take()
    }

    fn has_residue(&self) -> bool {
        self.residue.has_work_left()
    }

    fn erase_residue(&mut self) -> Result<bool> {
        Ok(self.erase_step()?)
    }

    fn empty_cache(&mut self) -> Result<()> {
        self.journal.free_buffer();
        self.generations = Generations::default();
        self.db.execute_batch("PRAGMA shrink_memory").map_err(DbError::from)?;
        Ok(())
    }

    fn begin_backup(&mut self) -> Result<Backup> {
        let backup = self.backup()?;
        Ok(Box::new(|to, changes| backup.write(to, changes)))
    }

    fn lanes(&mut self) -> Result<Vec<(LaneKey, u64)>> {
        let mut lanes = Vec::new();
        for queue in read::queues(&self.db)? {
            let depths = self.depths(queue)?.into_iter();
            lanes.extend(depths.map(|(lane, depth)| (LaneKey { queue, lane }, depth)));
        }
        Ok(lanes)
    }

    fn spaces(&mut self) -> Result<Vec<Space>> {
        Ok(read::spaces(&self.db)?)
    }

    fn metadata(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Metadata>> {
        Ok(read::metadata(&self.db, lane, span, limit)?)
    }

    fn set_id(&mut self, id: StoreId) -> Result<()> {
        self.id = id;
        Ok(self.transact(|db, _| Ok(db.execute("UPDATE store SET id = ?", [id.0]).map(drop)?))?)
    }
}

#[cfg(test)]
mod tests;
