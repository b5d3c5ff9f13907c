//! Copying the store while it is in use.

use super::*;
use rusqlite::OpenFlags;
use rusqlite::backup::StepResult;
use std::fs::{self, File};
use std::sync::Arc;

/// Can do its work on any thread. Content files only grow, and none is deleted while this lasts,
/// so whatever moment the copy of the database shows, its content is there.
pub struct Backup {
    from: PathBuf,
    id: StoreId,
    _pin: Arc<()>,
}

impl SqliteStore {
    pub fn backup(&self) -> Backup {
        Backup { from: self.dir.clone(), id: self.id, _pin: self.files.pin() }
    }
}

impl Backup {
    /// `changes` are made in the copy alone. The database gets its name last, so a copy that was
    /// cut short does not open.
    pub fn write(self, to: &Path, changes: Vec<Change>) -> Result<()> {
        if fs::read_dir(to).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(StoreError::Occupied(to.into()));
        }
        let (_lock, witness) = (DataDir::lock(to)?, Witness::open(to)?);
        witness.write(self.id, 0)?;
        witness.sync()?;
        let (partial, mut files) = (to.join("partial.db"), ContentFiles::open(to)?);
        let copy = self.copy_database(&partial)?;
        let originals = ContentFiles::open(&self.from)?;
        for id in read::file_ids(&copy)? {
            let (from, to) = (originals.path(id), files.path(id));
            let mut original = File::open(&from).map_err(at(from))?;
            let copied = File::create_new(&to)
                .and_then(|mut file| std::io::copy(&mut original, &mut file).and(file.sync_all()));
            copied.map_err(at(to))?;
        }
        directory::sync_directory(&to.join("content"))?;
        write::apply(&copy, &mut files, &Batch { changes, ..Batch::default() })?;
        copy.close().map_err(|(_, error)| error)?;
        File::open(&partial).and_then(|file| file.sync_all()).map_err(at(&partial))?;
        fs::rename(&partial, to.join("store.db")).map_err(at(partial))?;
        directory::sync_directory(to)
    }

    /// One step is one read transaction, which does not hold up the writer.
    fn copy_database(&self, to: &Path) -> Result<Connection> {
        directory::private().create_new(true).open(to).map_err(at(to))?;
        let original = self.from.join("store.db");
        let original = vfs::open(&original, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let mut copy = vfs::open(to, OpenFlags::default())?;
        let step = rusqlite::backup::Backup::new(&original, &mut copy)?.step(-1)?;
        match step {
            StepResult::Done => Ok(copy),
            _ => Err(StoreError::Database("it is locked by another program".into())),
        }
    }
}
