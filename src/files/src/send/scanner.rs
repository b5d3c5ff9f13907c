//! Listing the files in a watched folder, and judging which of them are finished.

use super::Event;
use super::disposal::FOLDER_MODE;
use super::watcher::{Hints, Watcher};
use crate::disk::{self, FolderId, Version};
use crate::name::{FileName, MAX_DEPTH};
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, DirEntry};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use xmitq_core::config::{SendFolder, is_unfinished};
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::files::WORKING_PREFIX;

/// A folder is scanned this often even if the watcher reports nothing.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);
const MIN_PAUSE: Duration = Duration::from_millis(50);
/// The pause between scans is this many times as long as a scan, so a huge folder cannot take up a
/// whole processor.
const PAUSE_FACTOR: u32 = 4;
/// The watcher can miss that a file was closed, so a file that stays unchanged for this long no
/// longer counts as open.
const OPEN_FILE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const MAX_PROBLEMS: usize = 5;

#[derive(Default)]
pub struct Scan {
    pub files: BTreeMap<FileName, Sighting>,
    /// Each of these names a part of the folder that could not be read.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub version: Version,
    /// The file was renamed into place, or has not changed for the folder's `settle_time`.
    pub is_ready: bool,
    /// The watcher has seen a program write the file, and not close it.
    pub may_be_open: bool,
    /// A scan first saw this version at this time. The file's own time may be from another clock.
    since: Instant,
}

struct Scanner {
    folder: SendFolder,
    /// These are the `move_to` folders, which are never scanned.
    archives: BTreeSet<PathBuf>,
    watcher: Option<(FolderId, Watcher)>,
    wake: SyncSender<()>,
    previous: BTreeMap<FileName, Sighting>,
    log: Throttle,
}

/// Scans each folder on a thread of its own, until `events` is closed.
pub fn start_all(folders: &[SendFolder], events: &mpsc::Sender<Event>) {
    let archives: BTreeSet<_> =
        folders.iter().filter_map(|folder| folder.move_to.clone()).collect();
    for (index, folder) in folders.iter().cloned().enumerate() {
        let (wake, woken) = sync_channel(1);
        let mut scanner = Scanner {
            folder,
            archives: archives.clone(),
            watcher: None,
            wake,
            previous: BTreeMap::new(),
            log: Throttle::default(),
        };
        let events = events.clone();
        tokio::task::spawn_blocking(move || {
            while !events.is_closed() {
                let began = Instant::now();
                let scan = scanner.scan();
                let pause = MIN_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
                let _ = events.blocking_send(Event::Scanned(index, scan));
                std::thread::sleep(pause);
                let _ = woken.recv_timeout(scanner.time_to_next_scan());
            }
        });
    }
}

impl Scanner {
    fn time_to_next_scan(&self) -> Duration {
        let settling = self.previous.values().filter(|sighting| !sighting.is_ready);
        let left =
            settling.map(|file| self.folder.settle_time.saturating_sub(file.since.elapsed()));
        left.fold(SCAN_INTERVAL, Duration::min)
    }

    fn scan(&mut self) -> Scan {
        let mut scan = Scan::default();
        let root = self.folder.path.clone();
        let listed = disk::create_root(&root, FOLDER_MODE).and_then(|folder| {
            let hints = self.hints(&folder)?;
            self.list(&folder, Path::new(""), &hints, &mut scan)
        });
        if let Err(error) = listed {
            scan.note_problem(&root, &error);
        }
        self.watcher.iter().for_each(|(_, watcher)| watcher.forget_missing_files());
        for problem in &scan.problems {
            self.log.warn(problem);
        }
        self.previous = scan.files.clone();
        scan
    }

    /// Starts a new watcher if the folder is not the one that was being watched.
    fn hints(&mut self, root: &Dir) -> io::Result<Hints> {
        let id = FolderId::of(root)?;
        if self.watcher.as_ref().is_none_or(|(watched, _)| *watched != id) {
            let path = &self.folder.path;
            let started = Watcher::start(path, self.wake.clone()).inspect_err(|error| {
                let path = path.display();
                self.log.info(&format!("cannot watch {path}, so it is only scanned: {error}"));
            });
            self.watcher = started.ok().map(|watcher| (id, watcher));
        }
        Ok(self.watcher.as_ref().map(|(_, watcher)| watcher.take_hints()).unwrap_or_default())
    }

    /// Lists `folder`, which is at `within` below the root, and its subfolders.
    fn list(&self, folder: &Dir, within: &Path, hints: &Hints, scan: &mut Scan) -> io::Result<()> {
        if within.iter().count() >= MAX_DEPTH {
            return Err(io::Error::other(format!("it is more than {MAX_DEPTH} levels deep")));
        }
        for entry in folder.entries()? {
            let entry = entry?;
            let within = within.join(entry.file_name());
            if let Err(error) =
                disk::unless_missing(self.visit(folder, &entry, &within, hints, scan))
            {
                scan.note_problem(&self.folder.path.join(within), &error);
            }
        }
        Ok(())
    }

    /// Links and devices are listed like files, so that the sender reports why it refuses them.
    fn visit(
        &self,
        parent: &Dir,
        entry: &DirEntry,
        within: &Path,
        hints: &Hints,
        scan: &mut Scan,
    ) -> io::Result<()> {
        let file_name = entry.file_name();
        let text = file_name.to_string_lossy();
        let path = self.folder.path.join(within);
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            let is_skipped = is_unfinished(&text) || text == "lost+found";
            if !is_skipped && !self.archives.contains(&path) {
                self.list(&parent.open_dir_nofollow(&file_name)?, within, hints, scan)?;
            }
        } else if self.folder.patterns.matches(&text) && !text.starts_with(WORKING_PREFIX) {
            let name = FileName::from_path(within);
            let version = Version::of(&metadata)?;
            let before = self.previous.get(&name).filter(|before| before.version == version);
            let since = before.map_or_else(Instant::now, |before| before.since);
            let is_ready = before.is_some_and(|before| before.is_ready)
                || hints.renamed.contains(&path)
                || since.elapsed() >= self.folder.settle_time;
            let may_be_open = hints.open.contains(&path) && since.elapsed() < OPEN_FILE_TIMEOUT;
            scan.files.insert(name, Sighting { version, is_ready, may_be_open, since });
        }
        Ok(())
    }
}

impl Scan {
    fn note_problem(&mut self, path: &Path, error: &io::Error) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems
                .push(format!("cannot look for files to send in {}: {error}", path.display()));
        }
    }
}
