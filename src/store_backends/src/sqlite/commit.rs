//! Making changes durable, through the journal or through a commit of the database.
//!
//! The database has a transaction open exactly while the journal has records that it needs.

use super::error::DbResult;
use super::files::ContentFiles;
use super::write::{self, Placement};
use super::{SqliteStore, journal, log, schema, vfs};
use crate::directory::io_error_at;
use rusqlite::Connection;
use std::sync::Arc;
use xmitq_platform::files::check_exists;
use xmitq_store::{Batch, Result, StoreError};

impl SqliteStore {
    pub(super) fn commit_batch(&mut self, batch: &Batch) -> DbResult<()> {
        // The journal can only continue from a commit that a power cut cannot undo.
        let follows_synced_commit = self.is_synchronous;
        let is_small = journal::may_fit(batch);
        self.begin(batch.sync || (is_small && follows_synced_commit))?;
        let placement = Placement::for_batch(batch);
        write::apply(&self.db, &mut self.files, &mut self.generations, batch, placement)?;
        // A transaction that outgrows the cache is ended, which bounds the log. On a full disk the
        // journal could not grow.
        let may_use_journal = is_small
            && follows_synced_commit
            && !vfs::take_has_spilled(&self.db)
            && self.reserve.is_held();
        if may_use_journal && self.journal.try_append(self.id, self.commits, batch)? {
            self.end(batch.sync)
        } else {
            self.commit_database()
        }
    }

    /// Runs `change`, and makes a synced commit of the database.
    pub(super) fn transact(
        &mut self,
        change: impl FnOnce(&Connection, &mut ContentFiles) -> DbResult<()>,
    ) -> DbResult<()> {
        self.begin(true)?;
        change(&self.db, &mut self.files)?;
        self.commit_database()
    }

    /// Makes an empty synced commit, which also syncs every commit before it.
    pub(super) fn sync(&mut self) -> DbResult<()> {
        self.transact(|_, _| Ok(()))
    }

    /// Has the database commit whatever is only in the journal.
    pub(super) fn empty_journal(&mut self) -> DbResult<()> {
        if self.journal.is_empty() { Ok(()) } else { self.sync() }
    }

    /// Writes the log back into the database, and begins a new log.
    pub(super) fn restart_log(&mut self) -> DbResult<()> {
        self.empty_journal()?;
        self.is_write_back_due = true;
        self.sync()
    }

    /// Begins a commit, and a transaction unless one is open. `sync` says whether the database is to
    /// sync a new transaction when it commits it.
    fn begin(&mut self, sync: bool) -> DbResult<()> {
        if self.failed {
            return Err(StoreError::Failed.into());
        }
        // This leaves the open transaction whole, so closing the store can still save it.
        self.check_files_remain()?;
        self.failed = true;
        self.reserve.adjust()?;
        self.commits += 1;
        if !self.journal.is_empty() {
            return schema::check_transaction_remains(&self.db);
        }
        if std::mem::replace(&mut self.is_synchronous, sync) != sync {
            self.db.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
        }
        // On a full disk the log cannot grow, so it is written back before each commit. That is
        // skipped while a backup reads the database, which would let only a part be written back.
        let is_due = std::mem::take(&mut self.is_write_back_due)
            || !self.reserve.is_held()
            || log::is_long(&self.db)?;
        if is_due && Arc::strong_count(&self.log_pin) == 1 {
            log::write_back(&self.db, &self.dir)?;
            // The new log must begin immediately, and this transaction may stay open for long.
            schema::begin_if_owner(&self.db, self.epoch)?;
            schema::commit(&self.db, self.commits)?;
            self.commits += 1;
        }
        vfs::take_has_spilled(&self.db);
        schema::begin_if_owner(&self.db, self.epoch)
    }

    fn commit_database(&mut self) -> DbResult<()> {
        if self.is_synchronous {
            // The content is synced first, so that no synced row points at bytes that a power cut
            // can lose.
            self.files.sync()?;
        }
        schema::commit(&self.db, self.commits)?;
        self.journal.restart();
        self.end(self.is_synchronous)
    }

    fn end(&mut self, is_synced: bool) -> DbResult<()> {
        if is_synced {
            self.witness.write(self.id, self.commits)?;
            self.files.clear_unused()?;
        }
        self.reserve.take_back();
        self.failed = false;
        Ok(())
    }

    /// Writing to a deleted file succeeds, and the data is lost at the next start.
    fn check_files_remain(&self) -> Result<()> {
        for name in ["store.db", "store.db-wal", journal::FILE_NAME] {
            let path = self.dir.join(name);
            check_exists(&path).map_err(io_error_at(&path))?;
        }
        Ok(())
    }
}

/// Whatever cannot be written back here is recovered when the store is next opened.
impl Drop for SqliteStore {
    fn drop(&mut self) {
        let _ = self.reserve.lend();
        if !self.failed && !self.journal.is_empty() {
            let _ = self.commit_database();
        }
        let _ = self.db.execute_batch("ROLLBACK");
        if !self.files.is_pinned() {
            let _ = log::finish(&self.db, &self.dir);
        }
    }
}
