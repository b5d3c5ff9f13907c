//! Copying the store while it is in use.

use super::db_error;
use super::*;
use rusqlite::OpenFlags;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Weak};

/// Can do its work on any thread. No content is deleted or written over while this lasts,
/// so whatever moment the copy of the database shows, its content is there.
pub struct Backup {
    from: PathBuf,
    id: StoreId,
    /// Open from the start, so that the database is not rebuilt under it.
    original: Connection,
    findings: Sender<Finding>,
    _pin: Arc<()>,
    /// Ends when the store is closed. One that has been opened again knows nothing of the pin.
    opening: Weak<()>,
}

impl SqliteStore {
    pub fn backup(&self) -> Result<Backup> {
        let original = vfs::open(&self.dir.join("store.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(db_error)?;
        original.execute_batch("PRAGMA schema_version").map_err(db_error)?;
        let (from, findings, _pin) = (self.dir.clone(), self.findings.0.clone(), self.files.pin());
        let opening = Arc::downgrade(&self.opening);
        Ok(Backup { from, id: self.id, original, findings, _pin, opening })
    }
}

impl Backup {
    /// `changes` are made in the copy alone. One that fails leaves the folder empty.
    pub fn write(self, to: &Path, changes: Vec<Change>) -> Result<()> {
        if fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(StoreError::Occupied(to.into()));
        }
        let _lock = DataDir::lock(to)?;
        let written = self.fill(to, changes);
        if vfs::take_mended() {
            let _ = self.findings.send(Finding::MendedPage);
        }
        if written.is_err() {
            let _ = fs::remove_dir_all(to.join("content"));
            for name in ["partial.db", "partial.db-journal", "commits", "lock"] {
                let _ = fs::remove_file(to.join(name));
            }
        }
        written
    }

    /// The database gets its name last, so a copy that was cut short does not open.
    fn fill(&self, to: &Path, changes: Vec<Change>) -> Result<()> {
        let witness = Witness::open(to)?;
        witness.write(self.id, 0)?;
        witness.sync()?;
        let (partial, mut files) = (to.join("partial.db"), ContentFiles::open(to)?);
        let copy = self.copy_database(&partial)?;
        let originals = ContentFiles::open(&self.from)?;
        for id in read::file_ids(&copy)? {
            let live = erase::live_ranges(&copy, id)?.unwrap_or_default();
            self.copy_file(originals.path(id), &files.path(id), &live)?;
        }
        directory::sync_directory(&to.join("content"))?;
        write::apply(&copy, &mut files, &Batch { changes, ..Batch::default() })?;
        copy.close().map_err(|(_, error)| error).map_err(db_error)?;
        directory::sync_file(&partial)?;
        fs::rename(&partial, to.join("store.db")).map_err(at(partial))?;
        directory::sync_directory(to)
    }

    /// Copies only the `live` parts, so that removed messages stay behind.
    fn copy_file(&self, from: PathBuf, to: &Path, live: &[Range<u64>]) -> Result<()> {
        let copied = File::open(&from).and_then(|mut original| {
            let mut copy = File::create_new(to)?;
            for range in live {
                original.seek(SeekFrom::Start(range.start))?;
                copy.seek(SeekFrom::Start(range.start))?;
                std::io::copy(&mut (&original).take(range.end - range.start), &mut copy)?;
            }
            copy.sync_all()
        });
        if self.opening.strong_count() == 0 {
            return Err(StoreError::Database("it was closed meanwhile; back up again".into()));
        }
        match copied {
            Err(_) if from.try_exists().is_ok_and(|exists| !exists) => {
                let _ = self.findings.send(Finding::MissingFile(from));
                Ok(())
            }
            copied => copied.map_err(|cause| StoreError::Copy { from, to: to.into(), cause }),
        }
    }

    /// It copies rows and not pages, so nothing that was deleted comes along. That is one read transaction, which does not hold up the writer.
    fn copy_database(&self, to: &Path) -> Result<Connection> {
        directory::private().create_new(true).open(to).map_err(at(to))?;
        let path = std::path::absolute(to).map_err(at(to))?;
        self.original
            .execute("VACUUM INTO CAST(? AS TEXT)", [path.as_os_str().as_encoded_bytes()])
            .map_err(db_error)?;
        vfs::open(to, OpenFlags::default()).map_err(db_error)
    }
}
