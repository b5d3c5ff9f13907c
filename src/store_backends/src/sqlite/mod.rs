//! The embedded store: SQLite for entries and records, and plain files for bulk
//! content. `docs/store-format.md` describes the layout and why it was chosen.

mod append;
mod backup;
mod erase;
mod files;
mod log;
mod pack;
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

use super::*;
use files::ContentFiles;
use reserve::Reserve;
use rusqlite::Connection;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use witness::Witness;

pub struct SqliteStore {
    db: Connection,
    dir: PathBuf,
    files: ContentFiles,
    residue: erase::Residue,
    witness: Witness,
    /// Is dropped after `db`.
    reserve: Reserve,
    /// Backups watch this, to learn whether the store has been closed under them.
    opening: Arc<()>,
    id: StoreId,
    epoch: i64,
    /// From opening it, and from backups.
    findings: (Sender<Finding>, Receiver<Finding>),
    /// SQLite accepts commits after a failed sync. This store does not.
    failed: bool,
    /// The setting that SQLite has now.
    syncing: bool,
    /// It is written back before the next commit, however short.
    is_log_due: bool,
    sync_time: Option<Duration>,
}

impl SqliteStore {
    pub fn open(dir: &DataDir) -> Result<Self> {
        let is_full = || fs4::available_space(dir.path()).is_ok_and(|free| free < 1 << 20);
        Self::load(dir.path()).map_err(|error| match error {
            StoreError::Database(_) if is_full() => StoreError::Full(dir.path().into()),
            error => error,
        })
    }

    fn load(dir: &Path) -> Result<Self> {
        Reserve::give_up(dir);
        let witness = Witness::open(dir)?;
        let seen = witness.read();
        let mut files = ContentFiles::open(dir)?;
        let db = schema::open(&dir.join("store.db"), seen.is_some() || files.any()?)?;
        let (owner, reserve) = (schema::take_ownership(&db, dir)?, Reserve::open(dir)?);

        let seen = seen.filter(|(id, _)| *id == owner.id).map(|(_, commits)| commits);
        let lost_commits = seen.map_or(0, |commits| commits.saturating_sub(owner.commits));
        files.sweep(&read::file_ids(&db)?, seen.is_some() && lost_commits == 0)?;
        // A loss stays visible until the next commit, in case this start goes no further.
        if lost_commits == 0 {
            witness.write(owner.id, owner.commits)?;
            witness.sync()?;
        }
        directory::sync_directory(dir)?;
        let (id, epoch, dir, findings) = (owner.id, owner.epoch, dir.to_owned(), channel());
        let _ = match (seen, lost_commits) {
            (None, _) if owner.commits > 0 => findings.0.send(Finding::NoWitness),
            (_, 0) => Ok(()),
            (_, lost) => findings.0.send(Finding::LostCommits(lost)),
        };
        let (failed, syncing, is_log_due) = (false, true, false);
        let mut store = Self {
            db,
            dir,
            files,
            residue: erase::Residue::unknown(),
            witness,
            reserve,
            opening: Arc::default(),
            id,
            epoch,
            findings,
            failed,
            syncing,
            is_log_due,
            sync_time: None,
        };
        if owner.commits == 0 {
            // So that the database alone shows that there has been a witness.
            store.transact(true, |_, _| Ok(()))?;
            store.restart_log()?;
        }
        Ok(store)
    }

    /// Whether `dir` has a store, and `open` would not make one.
    pub fn is_in(dir: &Path) -> std::io::Result<bool> {
        dir.join("store.db").try_exists()
    }

    fn restart_log(&mut self) -> Result<()> {
        self.is_log_due = true;
        self.transact(true, |_, _| Ok(()))
    }

    /// Writing to a file that has been deleted succeeds, and is lost at the next start.
    fn check_files_remain(&self) -> Result<()> {
        let mut paths = ["store.db", "store.db-wal"].into_iter().map(|name| self.dir.join(name));
        paths.try_for_each(|path| path.metadata().map(drop).map_err(at(path)))
    }

    /// Runs `change` in a transaction that only the current owner can commit.
    fn transact<T>(
        &mut self,
        sync: bool,
        change: impl FnOnce(&Connection, &mut ContentFiles) -> Result<T>,
    ) -> Result<T> {
        if std::mem::replace(&mut self.failed, true) {
            return Err(StoreError::Failed);
        }
        if std::mem::replace(&mut self.syncing, sync) != sync {
            self.db
                .pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })
                .map_err(db_error)?;
        }
        self.check_files_remain()?;
        self.reserve.adjust()?;
        // On a full disk each commit needs the whole log. A backup would let only a part be written back.
        let is_due = std::mem::take(&mut self.is_log_due)
            || !self.reserve.is_held()
            || log::is_long(&self.db)?;
        if is_due && !self.files.is_pinned() {
            log::write_back(&self.db, &self.dir)?;
        }
        let transaction = self.db.transaction().map_err(db_error)?;
        let commits = schema::count_commit(&transaction, self.epoch)?;
        let result = change(&transaction, &mut self.files)?;
        if sync {
            // Content first, so that no synced row points at bytes that a power cut can take.
            self.files.sync()?;
        }
        transaction.commit().map_err(db_error)?;
        if sync {
            self.witness.write(self.id, commits)?;
            self.files.clear_unused()?;
        }
        self.failed = false;
        Ok(result)
    }
}

/// A log that stays is recovered at the next opening.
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
        self.findings
            .1
            .try_iter()
            .chain(vfs::take_mended().then_some(Finding::MendedPage))
            .collect()
    }

    fn commit(&mut self, batch: &Batch) -> Result<()> {
        let began = Instant::now();
        self.transact(batch.sync, |db, files| write::apply(db, files, batch))?;
        self.residue.is_new |= batch.changes.iter().any(|it| matches!(it, Change::Remove { .. }));
        self.sync_time = batch.sync.then(|| began.elapsed());
        Ok(())
    }

    fn depths(&mut self, queue: QueueId) -> Result<Vec<(Lane, u64)>> {
        read::depths(&self.db, queue)
    }

    fn entries(&mut self, lane: LaneKey, span: Span, limit: Limit) -> Result<Page> {
        read::entries(&self.db, &mut self.files, (lane, span), None, limit)
    }

    fn tagged(&mut self, lane: LaneKey, tag: u32, span: Span, limit: Limit) -> Result<Page> {
        read::entries(&self.db, &mut self.files, (lane, span), Some(tag), limit)
    }

    fn heads(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Head>> {
        read::heads(&self.db, lane, span, limit)
    }

    fn count(&mut self, lane: LaneKey, span: Span) -> Result<u64> {
        read::count(&self.db, lane, span)
    }

    fn expiries(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Expiry>> {
        read::expiries(&self.db, lane, span, limit)
    }

    fn records(
        &mut self,
        space: Space,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Bytes)>> {
        read::records(&self.db, space, from, limit)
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
        let Some(chore) = tidy::next(&self.db, &self.files, self.reserve.is_held())? else {
            return Ok(false);
        };
        if matches!(chore, tidy::Chore::Evacuate { file, .. } if !self.files.is_readable(file)) {
            // Whoever wants its messages will be told. Tidying can wait.
            return Ok(false);
        }
        self.transact(true, |db, files| chore.run(db, files))?;
        self.files.delete_spares()?;
        if let tidy::Chore::Vacuum = chore {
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
        self.residue.is_left()
    }

    fn erase_residue(&mut self) -> Result<bool> {
        self.erase_step()
    }

    fn empty_cache(&mut self) -> Result<()> {
        self.db.execute_batch("PRAGMA shrink_memory").map_err(db_error)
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
        read::spaces(&self.db)
    }

    fn labels(&mut self, lane: LaneKey, span: Span, limit: usize) -> Result<Vec<Labels>> {
        read::labels(&self.db, lane, span, limit)
    }

    fn set_id(&mut self, id: StoreId) -> Result<()> {
        self.id = id;
        self.transact(true, |db, _| {
            Ok(db.execute("UPDATE store SET id = ?", [id.0]).map(drop).map_err(db_error)?)
        })
    }
}

fn db_error(error: rusqlite::Error) -> StoreError {
    if is_bad_page(&error) { StoreError::BadPage } else { StoreError::Database(error.into()) }
}

fn is_bad_page(error: &rusqlite::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    error.sqlite_error().is_some_and(|error| {
        matches!(error.code, DatabaseCorrupt | NotADatabase)
            || error.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_DATA
    })
}

#[cfg(test)]
mod tests;
