//! Learning from the operating system what happens in a watched folder. Scans find every file
//! without this, so it only makes them prompt and better informed.

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use xmitq_core::wire::files::WORKING_PREFIX;

pub struct Watcher {
    hints: Arc<Mutex<Hints>>,
    _events: RecommendedWatcher,
}

#[derive(Clone, Default)]
pub struct Hints {
    /// These files were renamed into place, and have not been written since.
    pub renamed: BTreeSet<PathBuf>,
    /// These files have been written, and not yet closed.
    pub open: BTreeSet<PathBuf>,
}

impl Watcher {
    /// Sends to `wake` whenever a scan may find something new.
    pub fn start(root: &Path, wake: SyncSender<()>) -> notify::Result<Self> {
        let hints = Arc::<Mutex<Hints>>::default();
        let shared = hints.clone();
        let handle = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| lock(&shared).note(event)) {
                let _ = wake.try_send(());
            }
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = notify::Config::default().with_follow_symlinks(false).with_event_kinds(kinds);
        let mut events = RecommendedWatcher::new(handle, config)?;
        events.watch(root, RecursiveMode::Recursive)?;
        Ok(Self { hints, _events: events })
    }

    /// Returns the renames since the last call, and the files that are open now.
    pub fn take_hints(&self) -> Hints {
        let mut hints = lock(&self.hints);
        Hints { renamed: std::mem::take(&mut hints.renamed), open: hints.open.clone() }
    }

    pub fn forget_missing_files(&self) {
        lock(&self.hints).open.retain(|path| path.symlink_metadata().is_ok());
    }
}

fn lock(hints: &Mutex<Hints>) -> MutexGuard<'_, Hints> {
    hints.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hints {
    /// Returns whether the event calls for a scan.
    fn note(&mut self, event: Event) -> bool {
        if event.need_rescan() {
            *self = Self::default();
            return true;
        }
        let is_working_file = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(WORKING_PREFIX.as_bytes())
        };
        let Some(path) = event.paths.last().filter(|path| !is_working_file(path)) else {
            return false;
        };
        match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) => {
                self.renamed.remove(path);
                // Only Linux also reports that a file is closed.
                if cfg!(target_os = "linux") {
                    self.open.insert(path.clone());
                }
                return false;
            }
            EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
                self.open.remove(path);
                self.renamed.insert(path.clone());
            }
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => {
                if self.open.remove(&event.paths[0]) {
                    self.open.insert(path.clone());
                }
            }
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => drop(self.open.remove(path)),
            EventKind::Create(_) | EventKind::Modify(ModifyKind::Any) => {
                self.renamed.remove(path);
            }
            _ => return false,
        }
        true
    }
}
