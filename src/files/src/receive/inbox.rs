//! The disk's side of receiving: the hidden files, and giving them their names.

use super::records::{Key, Partial};
use crate::disk::{self, FolderId};
use crate::name::{FileName, Location, escape_agent};
use cap_std::fs::{Dir, OpenOptions};
use ring::digest::{SHA256, digest};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use xmitq_core::config::{Config, FROM_PLACEHOLDER, IfExists, ReceiveFolder};
use xmitq_core::message::Name;
use xmitq_core::message::text::size;
use xmitq_core::wire::files::WORKING_PREFIX;
use xmitq_platform::files::device;

/// Files leave this much free on the store's disk. With less than half of it, the store would pause
/// every channel.
const STORE_RESERVE: u64 = 128 << 20;
/// Syncs that run together share the work of the file system's journal and of the drive.
const SYNC_THREADS: usize = 16;

/// The names of one folder's hidden files. They differ from those of any other agent or queue that
/// uses the same folder, and do not reveal the token.
pub struct HiddenNames {
    prefix: String,
}

impl HiddenNames {
    pub fn new(agent: &Name, queue: &Name) -> Self {
        let owner = short_hash(format!("{queue}@{agent}").as_bytes(), 4);
        Self { prefix: format!("{WORKING_PREFIX}{owner}-") }
    }

    pub fn of(&self, key: &Key) -> OsString {
        format!("{}{}.part", self.prefix, short_hash(&key.settled_record(), 16)).into()
    }

    /// Removes a hidden file from a folder that is no longer used, and may no longer exist.
    pub fn remove(&self, root: &Path, key: &Key) {
        let _ = std::fs::remove_file(root.join(self.of(key)));
    }
}

fn short_hash(bytes: &[u8], len: usize) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..len])
}

/// A receiving folder, opened for one turn. Opening it again each time notices if it is replaced.
pub struct Inbox<'a> {
    folder: &'a ReceiveFolder,
    root: Dir,
    pub id: FolderId,
    names: HiddenNames,
    reserve: u64,
}

impl<'a> Inbox<'a> {
    pub fn open(folder: &'a ReceiveFolder, config: &Config) -> io::Result<Self> {
        let root = disk::create_root(&folder.root, folder.mode)?;
        let may_hold_store = device(&folder.root) == device(&config.data_dir);
        Ok(Self {
            folder,
            id: FolderId::of(&root)?,
            root,
            names: HiddenNames::new(&config.name, &folder.queue),
            reserve: if may_hold_store { STORE_RESERVE } else { 0 },
        })
    }

    pub fn path(&self) -> &Path {
        &self.folder.root
    }

    /// Fails early for a file that could not be placed, so that it is not sent in vain.
    pub fn check_name(&self, from: &Name, name: &FileName) -> io::Result<()> {
        let Location { subfolders, file } = self.locate(from, name)?;
        match disk::unless_missing(disk::open_subfolders(&self.root, &subfolders))? {
            Some(folder) => self.check_may_take(&folder, &file),
            None => Ok(()),
        }
    }

    pub fn check_room(&self, bytes: u64) -> io::Result<()> {
        let free = fs4::available_space(self.path())?.saturating_sub(self.reserve);
        if bytes > free {
            let why = format!(
                "the disk is too full: the file needs {} more, but has room for {}",
                size(bytes),
                size(free)
            );
            return Err(io::Error::new(ErrorKind::StorageFull, why));
        }
        Ok(())
    }

    pub fn create(&self, key: &Key) -> io::Result<File> {
        disk::create_file(&self.root, &self.names.of(key), self.folder.mode)
    }

    pub fn reopen(&self, key: &Key) -> io::Result<File> {
        disk::open_file(&self.root, &self.names.of(key), OpenOptions::new().read(true).write(true))
    }

    pub fn holds(&self, key: &Key) -> io::Result<bool> {
        Ok(disk::find(&self.root, &self.names.of(key))?.is_some())
    }

    /// A file that cannot be removed now is removed as an orphan after the next start.
    pub fn discard(&self, key: &Key) {
        let _ = self.root.remove_file(self.names.of(key));
    }

    /// Removes the hidden files that no record refers to, which a crash can leave.
    pub fn discard_orphans<'k>(&self, known: impl Iterator<Item = &'k Key>) -> io::Result<()> {
        let known: BTreeSet<_> = known.map(|key| self.names.of(key)).collect();
        for entry in self.root.entries()? {
            let name = entry?.file_name();
            let is_own = name.as_encoded_bytes().starts_with(self.names.prefix.as_bytes());
            if is_own && !known.contains(&name) {
                disk::remove_if_present(&self.root, &name)?;
            }
        }
        Ok(())
    }

    /// Syncs the hidden files, and returns those that failed.
    pub fn sync_files(&self, keys: &[Key]) -> Vec<(Key, io::Error)> {
        let sync =
            |key: &Key| Some((*key, self.reopen(key).and_then(|file| file.sync_all()).err()?));
        let sync_share = |share: &[Key]| share.iter().filter_map(sync).collect::<Vec<_>>();
        let mut shares = keys.chunks(keys.len().div_ceil(SYNC_THREADS).max(1));
        let own_share = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let spawn = |share| {
                let thread =
                    std::thread::Builder::new().spawn_scoped(scope, move || sync_share(share));
                (share, thread)
            };
            let threads: Vec<_> = shares.map(spawn).collect();
            let mut failures = sync_share(own_share);
            for (share, thread) in threads {
                let joined = thread.ok().and_then(|thread| thread.join().ok());
                failures.extend(joined.unwrap_or_else(|| sync_share(share)));
            }
            failures
        })
    }

    /// Gives the hidden file its name, and returns its path.
    pub fn place(&self, key: &Key, partial: &Partial) -> io::Result<PathBuf> {
        let location = self.locate(&partial.from, &partial.name)?;
        // A program that takes files away may also remove their folder, just after it is opened.
        let name = match self.rename(key, &location) {
            Err(error) if error.kind() == ErrorKind::NotFound => self.rename(key, &location),
            renamed => renamed,
        };
        Ok(location.folder_in(self.path()).join(name?))
    }

    fn rename(&self, key: &Key, location: &Location) -> io::Result<OsString> {
        let folder = disk::create_subfolders(&self.root, &location.subfolders, self.folder.mode)?;
        self.check_may_take(&folder, &location.file)?;
        let hidden = self.names.of(key);
        let (from, to) = ((&self.root, &*hidden), (&folder, &*location.file));
        match self.folder.if_exists {
            IfExists::Rename => return disk::rename_with_number(from, to),
            IfExists::Refuse => disk::rename_to_free_name(from, to)?,
            IfExists::Replace => self.root.rename(&hidden, &folder, &location.file)?,
        }
        Ok(location.file.clone())
    }

    /// Returns every folder that must be synced once the file has been placed.
    pub fn folders_of(&self, partial: &Partial) -> Vec<PathBuf> {
        let location = self.locate(&partial.from, &partial.name);
        location.map(|location| location.folders_in(self.path())).unwrap_or_default()
    }

    fn locate(&self, from: &Name, name: &FileName) -> io::Result<Location> {
        let mut location = name.locate_for_receiver().map_err(io::Error::other)?;
        let from = escape_agent(from);
        let fixed = self.folder.subfolders.iter();
        let fixed = fixed.map(|part| part.replace(FROM_PLACEHOLDER, &from).into());
        location.subfolders.splice(..0, fixed);
        Ok(location)
    }

    fn check_may_take(&self, folder: &Dir, name: &std::ffi::OsStr) -> io::Result<()> {
        let why = match (disk::find(folder, name)?, self.folder.if_exists) {
            (Some(_), IfExists::Refuse) => {
                "its name is taken, and the folder has `if_exists = \"refuse\"`".into()
            }
            (Some(found), IfExists::Replace) if !found.is_file() => {
                format!("its name is taken by {}", disk::describe(&found))
            }
            _ => return Ok(()),
        };
        Err(io::Error::other(why))
    }
}
