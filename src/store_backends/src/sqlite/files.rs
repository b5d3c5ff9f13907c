//! Files of content, each written from its start to its end. The database says what is in them.

use super::pack::Stored;
use super::*;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

/// A file is closed at this size, unless a single batch is larger.
const FILE_SIZE: u64 = 16 << 20;
/// Writing over a file's blocks is much faster than having the file system free them and find others.
const SPARES: usize = 4;
/// Deleted files that may wait to be closed, before deleting waits too.
const CLOSING: usize = 64;

pub struct ContentFiles {
    dir: PathBuf,
    /// Never one from an earlier run, whose tail may be torn.
    active: Option<Active>,
    reading: Option<(i64, File)>,
    /// No entry points to these, but that may not be on disk yet.
    unused: Vec<i64>,
    /// No entry points to these, and that is on disk. They are written over, or soon deleted.
    spares: Vec<i64>,
    /// These may hold removed messages among the others.
    holed: BTreeSet<i64>,
    /// Closes deleted files. That frees their blocks, which on some disks takes as long as writing them.
    closer: Option<SyncSender<File>>,
    /// No file is deleted or written over while a backup holds a clone of this.
    pin: Arc<()>,
}

struct Active {
    id: i64,
    file: File,
    size: u64,
    synced: bool,
    unused: bool,
}

impl ContentFiles {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let dir = data_dir.join("content");
        directory::create_private(&dir)?;
        let (active, reading, unused, spares, holed, closer, pin) = Default::default();
        Ok(Self { dir, active, reading, unused, spares, holed, closer, pin })
    }

    pub fn path(&self, id: i64) -> PathBuf {
        self.dir.join(format!("{id:016}"))
    }

    fn on_disk(&self) -> Result<Vec<i64>> {
        let files = fs::read_dir(&self.dir).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let id = |file: &fs::DirEntry| file.file_name().to_str()?.parse().ok();
        Ok(files.map_err(at(&self.dir))?.iter().filter_map(id).collect())
    }

    pub fn any(&self) -> Result<bool> {
        Ok(!self.on_disk()?.is_empty())
    }

    /// Clears away files that the database does not know, which a crash leaves behind.
    /// If the database cannot be `trusted` they may hold lost messages, and are kept.
    pub fn sweep(&mut self, known: &BTreeSet<i64>, trusted: bool) -> Result<()> {
        for id in self.on_disk()?.into_iter().filter(|id| !known.contains(id)) {
            let path = self.path(id);
            let kept = directory::orphan(&path);
            let swept = if trusted { fs::remove_file(&path) } else { fs::rename(&path, kept) };
            swept.map_err(at(path))?;
        }
        if trusted {
            self.holed.clone_from(known);
        }
        Ok(())
    }

    /// Writes the contents end to end. If a file has to be made, it is named `new_id`.
    pub fn append(&mut self, contents: &[Bytes], new_id: i64, sync: bool) -> Result<Vec<Stored>> {
        let len: u64 = contents.iter().map(|content| content.len() as u64).sum();
        // What is added to a file that someone has deleted would be lost with it.
        let is_over =
            |active: &Active| active.size + len > FILE_SIZE || !self.path(active.id).exists();
        if self.active.as_ref().is_some_and(is_over) {
            self.sync()?;
            self.retire_if_unused();
            self.active = None;
        }
        let mut active = match self.active.take() {
            Some(active) => active,
            None => self.create(new_id)?,
        };
        let crcs = append::write(&active.file, contents, sync).map_err(at(self.path(active.id)))?;
        (active.synced, active.unused) = (sync, false);
        let place = |(content, crc): (&Bytes, u32)| {
            let (file, at, size) = (Some(active.id), active.size, content.len());
            active.size += size as u64;
            Stored { file, at, size, crc }
        };
        let stored = contents.iter().zip(crcs).map(place).collect();
        self.active = Some(active);
        Ok(stored)
    }

    fn create(&mut self, id: i64) -> Result<Active> {
        let path = self.path(id);
        // As a plain rename would not, this refuses to replace a file.
        File::create_new(&path).map_err(at(&path))?;
        // If the spare cannot take its place, the new file serves.
        if self.spares.pop().is_some_and(|spare| fs::rename(self.path(spare), &path).is_ok()) {
            self.note_hole(id);
        }
        let file = File::options().write(true).open(&path).map_err(at(path))?;
        directory::sync_directory(&self.dir)?;
        Ok(Active { id, file, size: 0, synced: true, unused: false })
    }

    pub fn sync(&mut self) -> Result<()> {
        if let Some(active) = self.active.as_mut().filter(|active| !active.synced) {
            active.synced = true;
            let id = active.id;
            active.file.sync_data().map_err(at(self.path(id)))?;
        }
        Ok(())
    }

    /// As many of the bytes as there are.
    pub fn read(&mut self, id: i64, offset: u64, len: usize) -> Result<Bytes> {
        let open = self.reading.take().filter(|(open, _)| *open == id);
        let read = open.map_or_else(|| File::open(self.path(id)), |(_, file)| Ok(file)).and_then(
            |mut file| {
                let mut data = Vec::with_capacity(len);
                file.seek(SeekFrom::Start(offset))?;
                (&file).take(len as u64).read_to_end(&mut data)?;
                self.reading = Some((id, file));
                Ok(data.into())
            },
        );
        match read {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Bytes::new()),
            read => read.map_err(|cause| StoreError::Unreadable { path: self.path(id), cause }),
        }
    }

    /// A file that is missing reads as empty.
    pub fn is_readable(&self, id: i64) -> bool {
        let read = File::open(self.path(id))
            .and_then(|mut file| std::io::copy(&mut file, &mut std::io::sink()));
        read.err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn note_hole(&mut self, id: i64) {
        self.holed.insert(id);
    }

    pub fn take_holed(&mut self) -> BTreeSet<i64> {
        std::mem::take(&mut self.holed)
    }

    /// Notes that no entry points to this file any more.
    pub fn release(&mut self, id: i64) {
        match &mut self.active {
            // A queue that keeps running empty would otherwise make a file for each commit.
            Some(active) if active.id == id => active.unused = true,
            _ => self.unused.push(id),
        }
    }

    pub fn retire_if_unused(&mut self) {
        self.unused.extend(self.active.take_if(|active| active.unused).map(|active| active.id));
    }

    pub fn active(&self) -> Option<i64> {
        self.active.as_ref().map(|active| active.id)
    }

    pub fn pin(&self) -> Arc<()> {
        self.pin.clone()
    }

    pub fn is_pinned(&self) -> bool {
        Arc::strong_count(&self.pin) > 1
    }

    /// Whether any can be deleted.
    pub fn has_unused(&self) -> bool {
        !self.unused.is_empty() && !self.is_pinned()
    }

    /// Call only once the commits that released them are synced.
    pub fn clear_unused(&mut self) -> Result<()> {
        if !self.has_unused() {
            return Ok(());
        }
        for id in std::mem::take(&mut self.unused) {
            self.reading.take_if(|(open, _)| *open == id);
            self.holed.remove(&id);
            let suits = |file: fs::Metadata| file.len() <= FILE_SIZE;
            match self.spares.len() < SPARES && self.path(id).metadata().is_ok_and(suits) {
                true => self.spares.push(id),
                false => self.delete(id)?,
            }
        }
        Ok(())
    }

    pub fn delete_spares(&mut self) -> Result<()> {
        std::mem::take(&mut self.spares).into_iter().try_for_each(|id| self.delete(id))
    }

    fn delete(&mut self, id: i64) -> Result<()> {
        let (path, open) = (self.path(id), File::open(self.path(id)));
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(path)(error)),
            _ => {}
        }
        // With no thread, the send fails, and the file is closed here.
        let closer = self.closer.get_or_insert_with(|| {
            let (closer, files) = sync_channel(CLOSING);
            let thread = std::thread::Builder::new().name("closer".into());
            drop(thread.spawn(move || files.iter().for_each(drop)));
            closer
        });
        let _ = open.map(|file| closer.send(file));
        Ok(())
    }
}

/// The next opening deletes any that stay.
impl Drop for ContentFiles {
    fn drop(&mut self) {
        let _ = self.delete_spares();
    }
}
