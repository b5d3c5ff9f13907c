//! The embedded store: SQLite for entries and records, and plain files for bulk
//! content. `docs/internals/store-format.md` describes the layout and why it was chosen.

mod append;
mod backup;
mod erase;
mod error;
mod files;
mod format;
mod log;
mod pack;
mod query;
mod read;
mod rebuild;
mod reserve;
mod schema;
mod seal;
mod tidy;
#[allow(unsafe_code)]
mod vfs;
mod witness;
mod write;

use crate::directory::{self, DataDir, io_error_at};
use crate::durable::{Backup, Durable, Metadata};
use bytes::Bytes;
use error::{DbError, DbResult};
use files::ContentFiles;
use reserve::Reserve;
use rusqlite::Connection;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use witness::Witness;
use xmitq_core::message::{Lane, QueueId, StoreId};
use xmitq_store::{
    Batch, CacheId, Change, Expiry, Finding, Head, LaneKey, Limit, Page, Result, Space, Span,
    Store, StoreError,
};

/// An open embedded store.
pub struct SqliteStore {
    db: Connection,
    dir: PathBuf,
    files: ContentFiles,
    residue: erase::Residue,
    witness: Witness,
    /// This must be declared after `db`, so that it is dropped after the database is closed.
    reserve: Reserve,
    /// Backups hold a weak reference to this, to learn whether the store has been closed meanwhile.
    open_token: Arc<()>,
    id: StoreId,
    epoch: i64,
    /// Findings come from opening the store, and from backups on other threads.
    findings: Receiver<Finding>,
    findings_sender: Sender<Finding>,
    /// Set after a failed commit. SQLite would accept more commits after a failed sync, and this
    /// store must not.
    failed: bool,
    /// Whether SQLite's `synchronous` setting is currently FULL.
    is_synchronous: bool,
    /// Whether the log must be written back before the next commit, however short the log is.
    is_write_back_due: bool,
    sync_time: Option<Duration>,
}

impl SqliteStore {
    /// Opens the store in the directory, and creates it if there is none.
    pub fn open(dir: &DataDir) -> Result<Self> {
        let is_full = || fs4::available_space(dir.path()).is_ok_and(|free| free < 1 << 20);
        Self::load(dir.path()).map_err(|error| match error {
            StoreError::Database(_) if is_full() => StoreError::Full(dir.path().into()),
            error => error,
        })
    }

    fn load(dir: &Path) -> Result<Self> {
        Reserve::release(dir);
        let witness = Witness::open(dir)?;
        let witnessed = witness.read();
        let mut files = ContentFiles::open(dir)?;
        let db = schema::open(&dir.join("store.db"), witnessed.is_some() || files.has_any_file()?)?;
        let owner = schema::take_ownership(&db, dir)?;
        let reserve = Reserve::open(dir)?;

        let witnessed_commits =
            witnessed.filter(|(id, _)| *id == owner.id).map(|(_, commits)| commits);
        let lost_commits =
            witnessed_commits.map_or(0, |commits| commits.saturating_sub(owner.commits));
        let is_complete = witnessed_commits.is_some() && lost_commits == 0;
        files.sweep(&read::file_ids(&db)?, is_complete)?;
        // After a loss, the witness keeps its old count until the next synced commit. If this start
        // fails before then, the next start reports the loss again.
        if lost_commits == 0 {
            witness.write(owner.id, owner.commits)?;
            witness.sync()?;
        }
        directory::sync_directory(dir)?;

        let (findings_sender, findings) = channel();
        if witnessed_commits.is_none() && owner.commits > 0 {
            let _ = findings_sender.send(Finding::NoWitness);
        } else if lost_commits > 0 {
            let _ = findings_sender.send(Finding::LostCommits(lost_commits));
        }
        let mut store = Self {
            db,
            dir: dir.to_owned(),
            files,
            residue: erase::Residue::unknown(),
            witness,
            reserve,
            open_token: Arc::default(),
            id: owner.id,
            epoch: owner.epoch,
            findings,
            findings_sender,
            failed: false,
            is_synchronous: true,
            is_write_back_due: false,
            sync_time: None,
        };
        if owner.commits == 0 {
            // A new store makes one commit immediately. From then on, a count above zero in the
            // database shows that there must be a witness file.
            store.sync()?;
            store.restart_log()?;
        }
        Ok(store)
    }

    /// Whether `dir` has a store, so that [`SqliteStore::open`] would not create one.
    pub fn is_in(dir: &Path) -> std::io::Result<bool> {
        dir.join("store.db").try_exists()
    }

    /// Makes an empty synced commit, which also syncs every commit before it.
    fn sync(&mut self) -> DbResult<()> {
        self.transact(true, |_, _| Ok(()))
    }

    /// Writes the log back into the database, and begins a new log.
    fn restart_log(&mut self) -> Result<()> {
        self.is_write_back_due = true;
        Ok(self.sync()?)
    }

    /// Checks that the database's files still exist. Writing to a deleted file succeeds, and the
    /// data is lost at the next start.
    fn check_files_remain(&self) -> Result<()> {
        for name in ["store.db", "store.db-wal"] {
            let path = self.dir.join(name);
            path.metadata().map_err(io_error_at(&path))?;
        }
        Ok(())
    }

    /// Runs `change` in a transaction that only the current owner can commit.
    fn transact<T>(
        &mut self,
        sync: bool,
        change: impl FnOnce(&Connection, &mut ContentFiles) -> DbResult<T>,
    ) -> DbResult<T> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(StoreError::Failed.into());
        }
        if std::mem::replace(&mut self.is_synchronous, sync) != sync {
            self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
        }
        self.check_files_remain()?;
        self.reserve.adjust()?;
        // On a full disk the log cannot grow, so it is written back before each commit. That is
        // skipped during a backup, whose read would let only a part be written back.
        let is_due = std::mem::take(&mut self.is_write_back_due)
            || !self.reserve.is_held()
            || log::is_long(&self.db)?;
        if is_due && !self.files.is_pinned() {
            log::write_back(&self.db, &self.dir)?;
        }
        let transaction = self.db.transaction()?;
        let commits = schema::record_commit_if_owner(&transaction, self.epoch)?;
        let result = change(&transaction, &mut self.files)?;
        if sync {
            // The content is synced first, so that no synced row points at bytes that a power cut
            // can lose.
            self.files.sync()?;
        }
        transaction.commit()?;
        if sync {
            self.witness.write(self.id, commits)?;
            self.files.clear_unused()?;
        }
        self.failed = false;
        Ok(result)
    }
}

/// If the log cannot be written back here, it is recovered when the store is next opened.
impl Drop for SqliteStore {
    fn drop(&mut self) {
        if !self.files.is_pinned() {
            let _ = log::finish(&self.db, &self.dir);
        }
    }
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
        self.transact(batch.sync, |db, files| write::apply(db, files, batch))?;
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
        Ok(read::records(&self.db, space, from, limit)?)
    }

    fn free_space(&mut self) -> Option<u64> {
        fs4::available_space(&self.dir).ok()
    }

    /// The system's page cache outlasts any process, and ends with a reboot.
    fn cache_id(&self) -> Option<CacheId> {
        xmitq_platform::process::boot_id().map(CacheId)
    }

    fn tidy(&mut self) -> Result<bool> {
        self.files.retire_if_unused();
        self.files.delete_spares()?;
        let Some(step) = tidy::next_step(&self.db, &self.files, self.reserve.is_held())? else {
            return Ok(false);
        };
        if matches!(step, tidy::TidyStep::Evacuate { file, .. } if !self.files.is_readable(file)) {
            // Whoever reads the file's messages gets the error, and tidying can wait.
            return Ok(false);
        }
        self.transact(true, |db, files| step.run(db, files))?;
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
        self.transact(true, |db, _| Ok(db.execute("UPDATE store SET id = ?", [id.0])?))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
