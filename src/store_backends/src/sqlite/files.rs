//! The content files, each of which is written once from its start to its end. The database records
//! what is in them.

use super::append;
use super::pack::ContentLocation;
use crate::directory::{self, io_error_at};
use bytes::Bytes;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use xmitq_platform::direct;
use xmitq_platform::files::{check_exists, open_direct};
use xmitq_store::{Result, StoreError};

/// A file is closed at this size, unless a single batch is larger.
const FILE_SIZE: u64 = 16 << 20;
/// This many unused files are kept for reuse. Overwriting a file's blocks is much faster than
/// having the file system free them and allocate others.
const MAX_SPARES: usize = 4;
/// A store that needs more files than this has a backlog whose end will not be read soon.
const MAX_CACHED_FILES: usize = 8;
/// This many deleted files may wait to be closed, before deleting has to wait too.
const MAX_CLOSING: usize = 64;

pub struct ContentFiles {
    dir: PathBuf,
    /// The file that is being appended to. It is never a file from an earlier run, whose end may be
    /// torn.
    active: Option<ActiveFile>,
    /// The id and the handle of the file that was read last, which is kept open.
    last_read: Option<(i64, File)>,
    /// No entry points to these files, but the commits that removed their last entries may not be
    /// synced yet.
    unused: Vec<i64>,
    /// No entry points to these files, even after a power cut. They are reused, or soon deleted.
    spares: Vec<i64>,
    /// The number of files that entries point to.
    in_use: usize,
    /// These files were made for the end of a long backlog, and their large reads and writes bypass
    /// the system's cache.
    uncached: BTreeSet<i64>,
    /// These files may hold removed messages among the live ones.
    with_removals: BTreeSet<i64>,
    /// Sends deleted files to a thread that closes them. Closing frees their blocks, which on some
    /// disks takes as long as writing them.
    closer: Option<SyncSender<File>>,
    /// No file is deleted or written over while a backup holds a clone of this token.
    pin: Arc<()>,
}

struct ActiveFile {
    id: i64,
    file: File,
    size: u64,
    synced: bool,
    is_unused: bool,
}

impl ContentFiles {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let dir = data_dir.join("content");
        directory::create_private(&dir)?;
        Ok(Self {
            dir,
            active: None,
            last_read: None,
            unused: Vec::new(),
            spares: Vec::new(),
            in_use: 0,
            uncached: BTreeSet::new(),
            with_removals: BTreeSet::new(),
            closer: None,
            pin: Arc::default(),
        })
    }

    pub fn path(&self, id: i64) -> PathBuf {
        self.dir.join(format!("{id:016}"))
    }

    fn ids_on_disk(&self) -> Result<Vec<i64>> {
        let mut ids = Vec::new();
        for file in fs::read_dir(&self.dir).map_err(io_error_at(&self.dir))? {
            let name = file.map_err(io_error_at(&self.dir))?.file_name();
            ids.extend(name.to_str().and_then(|name| name.parse::<i64>().ok()));
        }
        Ok(ids)
    }

    /// Whether there is any content file.
    pub fn has_any_file(&self) -> Result<bool> {
        Ok(!self.ids_on_disk()?.is_empty())
    }

    /// Deletes the files that the database does not know, which a crash leaves behind. Unless the
    /// database is known to be complete, they may hold lost messages, and are kept under other
    /// names.
    pub fn sweep(&mut self, known: &BTreeSet<i64>, is_complete: bool) -> Result<()> {
        for id in self.ids_on_disk()?.into_iter().filter(|id| !known.contains(id)) {
            let path = self.path(id);
            let kept = directory::orphan_path(&path);
            let swept = if is_complete { fs::remove_file(&path) } else { fs::rename(&path, kept) };
            swept.map_err(io_error_at(path))?;
        }
        self.in_use = known.len();
        if is_complete {
            self.with_removals.clone_from(known);
        }
        Ok(())
    }

    /// Writes the contents end to end. If a file has to be made, it is named `new_id`. Returns the
    /// file's id, and where each content is. `will_sync` says that [`ContentFiles::sync`] follows.
    pub fn append(
        &mut self,
        contents: &[Bytes],
        new_id: i64,
        will_sync: bool,
    ) -> Result<(i64, Vec<ContentLocation>)> {
        let len: u64 = contents.iter().map(|content| content.len() as u64).sum();
        // Anything appended to a file that someone has deleted would be lost.
        let must_close = |active: &ActiveFile| {
            active.size + len > FILE_SIZE || check_exists(&self.path(active.id)).is_err()
        };
        if self.active.as_ref().is_some_and(must_close) {
            self.sync()?;
            self.retire_if_unused();
            self.active = None;
        }
        let mut active = match self.active.take() {
            Some(active) => active,
            None => self.create(new_id)?,
        };
        let direct_file = self.open_if_uncached(active.id, len as usize).filter(|_| will_sync);
        let written_directly = direct_file.map(|file| {
            active.size = active.size.next_multiple_of(direct::BLOCK as u64);
            direct::write(&file, active.size, contents)?;
            Ok::<_, std::io::Error>(
                contents.iter().map(|content| crc32fast::hash(content)).collect(),
            )
        });
        // A file system whose blocks are larger than ours refuses a direct write as invalid.
        let written = written_directly
            .filter(|written| !matches!(written, Err(why) if why.kind() == ErrorKind::InvalidInput))
            .unwrap_or_else(|| append::write(&active.file, active.size, contents, will_sync));
        let crcs = written.map_err(io_error_at(self.path(active.id)))?;
        active.synced = false;
        active.is_unused = false;
        let mut stored = Vec::with_capacity(contents.len());
        for (content, crc) in contents.iter().zip(crcs) {
            let size = content.len();
            stored.push(ContentLocation { file: Some(active.id), offset: active.size, size, crc });
            active.size += size as u64;
        }
        Ok((self.active.insert(active).id, stored))
    }

    fn open_if_uncached(&self, id: i64, len: usize) -> Option<File> {
        let is_uncached = len >= direct::MIN_LEN && self.uncached.contains(&id);
        is_uncached.then(|| open_direct(&self.path(id)))?
    }

    fn create(&mut self, id: i64) -> Result<ActiveFile> {
        let path = self.path(id);
        // The file is created first, because `create_new` fails if the name is taken. A rename
        // alone would replace the existing file.
        File::create_new(&path).map_err(io_error_at(&path))?;
        // If the spare cannot be renamed, the new empty file is used.
        if self.spares.pop().is_some_and(|spare| fs::rename(self.path(spare), &path).is_ok()) {
            self.mark_has_removals(id);
        } else if self.in_use >= MAX_CACHED_FILES {
            self.uncached.insert(id);
        }
        self.in_use += 1;
        let file = File::options().write(true).open(&path).map_err(io_error_at(path))?;
        directory::sync_directory(&self.dir)?;
        Ok(ActiveFile { id, file, size: 0, synced: true, is_unused: false })
    }

    pub fn sync(&mut self) -> Result<()> {
        if let Some(active) = self.active.as_mut().filter(|active| !active.synced) {
            active.synced = true;
            let id = active.id;
            active.file.sync_data().map_err(io_error_at(self.path(id)))?;
        }
        Ok(())
    }

    /// Reads up to `len` bytes. A file that is short or missing gives fewer.
    pub fn read(&mut self, id: i64, offset: u64, len: usize) -> Result<Bytes> {
        // The usual way deals with a file that is short or cannot be read.
        let direct = self.open_if_uncached(id, len).map(|file| direct::read(&file, offset, len));
        if let Some(Ok(data)) = direct {
            return Ok(data);
        }
        match self.try_read(id, offset, len) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Bytes::new()),
            read => read.map_err(|cause| StoreError::Unreadable { path: self.path(id), cause }),
        }
    }

    fn try_read(&mut self, id: i64, offset: u64, len: usize) -> std::io::Result<Bytes> {
        let mut file = match self.last_read.take().filter(|(open, _)| *open == id) {
            Some((_, file)) => file,
            None => File::open(self.path(id))?,
        };
        let mut data = Vec::with_capacity(len);
        file.seek(SeekFrom::Start(offset))?;
        (&file).take(len as u64).read_to_end(&mut data)?;
        self.last_read = Some((id, file));
        Ok(data.into())
    }

    /// Whether the whole file can be read. A missing file counts as readable, because it reads as
    /// empty.
    pub fn is_readable(&self, id: i64) -> bool {
        let read = File::open(self.path(id))
            .and_then(|mut file| std::io::copy(&mut file, &mut std::io::sink()));
        read.err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn mark_has_removals(&mut self, id: i64) {
        self.with_removals.insert(id);
    }

    pub fn take_with_removals(&mut self) -> BTreeSet<i64> {
        std::mem::take(&mut self.with_removals)
    }

    /// Records that no entry points to this file any more.
    pub fn release(&mut self, id: i64) {
        match &mut self.active {
            // The active file stays open, or a queue that keeps running empty would create a file
            // for each commit.
            Some(active) if active.id == id => active.is_unused = true,
            _ => self.unused.push(id),
        }
    }

    /// Closes the active file if no entry points to it, so that it can be deleted.
    pub fn retire_if_unused(&mut self) {
        if let Some(active) = self.active.take_if(|active| active.is_unused) {
            self.unused.push(active.id);
        }
    }

    pub fn active_id(&self) -> Option<i64> {
        self.active.as_ref().map(|active| active.id)
    }

    /// Returns a token that keeps every file as it is, until the token is dropped.
    pub fn pin(&self) -> Arc<()> {
        self.pin.clone()
    }

    pub fn is_pinned(&self) -> bool {
        Arc::strong_count(&self.pin) > 1
    }

    /// Whether any file can be deleted after the next synced commit.
    pub fn has_unused(&self) -> bool {
        !self.unused.is_empty() && !self.is_pinned()
    }

    /// Deletes the unused files, or keeps them as spares. Call this only once the commits that
    /// released them are synced.
    pub fn clear_unused(&mut self) -> Result<()> {
        if !self.has_unused() {
            return Ok(());
        }
        for id in std::mem::take(&mut self.unused) {
            self.last_read.take_if(|(open, _)| *open == id);
            self.with_removals.remove(&id);
            self.uncached.remove(&id);
            self.in_use = self.in_use.saturating_sub(1);
            let is_reusable = |file: fs::Metadata| file.len() <= FILE_SIZE;
            if self.spares.len() < MAX_SPARES && self.path(id).metadata().is_ok_and(is_reusable) {
                self.spares.push(id);
            } else {
                self.delete(id)?;
            }
        }
        Ok(())
    }

    pub fn delete_spares(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.spares) {
            self.delete(id)?;
        }
        Ok(())
    }

    fn delete(&mut self, id: i64) -> Result<()> {
        let path = self.path(id);
        // While the file is open, removing it does not free its blocks. The closing thread does that.
        let open = File::open(&path);
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(io_error_at(path)(error));
        }
        // If the thread cannot be started, the send fails, and the file is closed here.
        let closer = self.closer.get_or_insert_with(|| {
            let (closer, files) = sync_channel(MAX_CLOSING);
            let thread = std::thread::Builder::new().name("closer".into());
            let _ = thread.spawn(move || files.iter().for_each(drop));
            closer
        });
        if let Ok(file) = open {
            let _ = closer.send(file);
        }
        Ok(())
    }
}

/// Any spares that remain are deleted when the store is next opened.
impl Drop for ContentFiles {
    fn drop(&mut self) {
        let _ = self.delete_spares();
    }
}
