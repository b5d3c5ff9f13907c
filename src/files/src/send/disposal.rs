//! Deleting or moving a file that every destination has confirmed.
//!
//! A program may put a new file under the same name at any time. So the file first gets a hidden
//! name, is checked under that name, and only that name is removed. The store records the first
//! step before the second begins, so a restart never takes a new file for the old one.

use super::source::{Source, SourceError};
use super::transfer::{Origin, Stage, Transfer};
use crate::disk::{self, Sha256};
use crate::protocol::TransferId;
use cap_std::fs::{Dir, OpenOptions};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use xmitq_core::wire::files::WORKING_PREFIX;
use xmitq_platform::folders::is_open_for_writing;

/// The folders that the agent creates for a sender suit files of this mode.
pub const FOLDER_MODE: u32 = 0o640;

/// The next step for one file.
pub struct Task {
    pub id: TransferId,
    source: Source,
    sha256: Option<Sha256>,
    move_to: Option<PathBuf>,
    is_set_aside: bool,
}

pub enum Done {
    SetAside,
    Removed,
}

/// Takes each task's step, and syncs each folder once for all of them.
pub fn run(tasks: &[Task]) -> Vec<(TransferId, Result<Done, SourceError>)> {
    let steps: Vec<_> = tasks.iter().map(Task::step).collect();
    let mut synced = BTreeMap::new();
    let mut sync = |folder: PathBuf| {
        let sync = |folder: &PathBuf| disk::sync_folder(folder).map_err(SourceError::from);
        synced.entry(folder).or_insert_with_key(sync).clone()
    };
    let mut outcomes = Vec::new();
    for (task, step) in tasks.iter().zip(steps) {
        // A step that finds its file gone or changed is final too, so it must be just as durable.
        let is_final = step.as_ref().err().is_none_or(SourceError::is_final);
        let synced = task.folders().into_iter().filter(|_| is_final).try_for_each(&mut sync);
        outcomes.push((task.id, synced.and(step)));
    }
    outcomes
}

impl Task {
    pub fn new(transfer: &Transfer) -> Self {
        let move_to = match &transfer.origin {
            Origin::Folder { move_to, .. } => move_to.as_ref().map(PathBuf::from),
            Origin::Command { .. } => None,
        };
        Self {
            id: transfer.id,
            source: transfer.source.clone(),
            sha256: transfer.sha256,
            move_to,
            is_set_aside: transfer.stage == Stage::SetAside,
        }
    }

    fn step(&self) -> Result<Done, SourceError> {
        self.source.in_folder(|folder, name| match (self.is_set_aside, &self.move_to) {
            (false, _) => self.set_aside(folder, name).map(|()| Done::SetAside),
            (true, None) => Ok(folder.remove_file(self.hidden_name()).map(|()| Done::Removed)?),
            (true, Some(archive)) => self.archive(folder, archive).map(|()| Done::Removed),
        })
    }

    /// Returns the folders that the step changes, with the file's new place before its old one.
    fn folders(&self) -> Vec<PathBuf> {
        let Ok(location) = self.source.name.locate() else { return Vec::new() };
        let archive = self.move_to.as_ref().filter(|_| self.is_set_aside);
        let mut folders = archive.map_or(Vec::new(), |archive| location.folders_in(archive));
        folders.push(location.folder_in(self.source.root.as_ref()));
        folders
    }

    fn hidden_name(&self) -> OsString {
        format!("{WORKING_PREFIX}{}.sent", self.id).into()
    }

    fn set_aside(&self, folder: &Dir, name: &OsStr) -> Result<(), SourceError> {
        let hidden = self.hidden_name();
        // If the hidden name exists, a crash has come between the rename and its record.
        let mut checked_inode = None;
        if disk::find(folder, &hidden)?.is_none() {
            checked_inode = Some(self.check_unchanged(&open(folder, name)?, None)?);
            folder.rename(name, folder, &hidden)?;
        }
        let checked =
            open(folder, &hidden).and_then(|file| self.check_unchanged(&file, checked_inode));
        if checked.is_err() {
            disk::rename_with_number((folder, &hidden), (folder, name))?;
        }
        checked.map(drop)
    }

    /// Checks that the file has the content that was sent, and no writer. Returns its inode.
    /// A rename alters the stamp, so `checked_inode` names a file that was checked just before one.
    fn check_unchanged(&self, file: &File, checked_inode: Option<u64>) -> Result<u64, SourceError> {
        if is_open_for_writing(file) == Some(true) {
            return Err(SourceError::BeingWritten);
        }
        let stamp = self.source.check(file)?;
        let is_known = stamp == self.source.stamp || Some(stamp.inode) == checked_inode;
        if is_known || Some(self.source.hash(file)?.0) == self.sha256 {
            Ok(stamp.inode)
        } else {
            Err(SourceError::Changed)
        }
    }

    fn archive(&self, folder: &Dir, archive: &Path) -> Result<(), SourceError> {
        let hidden = self.hidden_name();
        let file = open(folder, &hidden)?;
        let location = self.source.name.locate()?;
        let move_there = || {
            let root = disk::create_root(archive, FOLDER_MODE)?;
            let target = disk::create_subfolders(&root, &location.subfolders, FOLDER_MODE)?;
            match disk::rename_with_number((folder, &hidden), (&target, &location.file)) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
                renamed => return renamed.map(drop),
            }
            if fs4::available_space(archive)? < self.source.size() {
                return Err(ErrorKind::StorageFull.into());
            }
            copy(&file, &target, &hidden).inspect_err(|_| drop(target.remove_file(&hidden)))?;
            disk::rename_with_number((&target, &hidden), (&target, &location.file))?;
            location.folders_in(archive).iter().try_for_each(|folder| disk::sync_folder(folder))?;
            folder.remove_file(&hidden)
        };
        // Whatever is missing here, it is not the file.
        move_there().map_err(|error| {
            SourceError::Unusable(format!(
                "it cannot be moved to {}: {error}; it waits under the name {} until that folder \
                 can take it",
                archive.display(),
                hidden.display()
            ))
        })
    }
}

fn open(folder: &Dir, name: &OsStr) -> Result<File, SourceError> {
    Ok(disk::open_file(folder, name, OpenOptions::new().read(true))?)
}

/// Makes a durable copy with the same permissions and time.
fn copy(mut from: &File, folder: &Dir, name: &OsStr) -> io::Result<()> {
    let metadata = from.metadata()?;
    let mut to = disk::create_file(folder, name, 0o600)?;
    io::copy(&mut from, &mut to)?;
    to.set_modified(metadata.modified()?)?;
    // Some file systems, such as FAT, have no modes to set.
    let _ = xmitq_platform::folders::copy_mode(&metadata, &to);
    to.sync_all()
}
