//! Starting transfers for the files that the scans find.

use super::Sender;
use super::route::{Destinations, resolve};
use super::scanner::{Scan, Sighting};
use super::source::{Source, SourceError};
use super::transfer::{Origin, Phase, Transfer};
use crate::disk::{self, FolderId};
use crate::name::FileName;
use crate::protocol::TransferId;
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_core::config::SendFolder;
use xmitq_core::message::{Address, Reason};
use xmitq_manager::Checked;
use xmitq_platform::folders::own_user;

/// One turn starts about this many legs for each folder, so that its commit stays small.
const LEGS_PER_TURN: usize = 1000;

pub struct Watched {
    pub folder: SendFolder,
    /// This is what the folder was when the worker started.
    id: Option<FolderId>,
    /// The files that are ready and have no transfer. The oldest is last.
    found: Vec<(FileName, Sighting)>,
    /// The files whose transfers could not start. Each scan tries them again.
    pub unstarted: BTreeMap<FileName, Unstarted>,
    pub problems: Vec<String>,
}

pub struct Unstarted {
    pub id: TransferId,
    pub size: u64,
    pub error: SourceError,
}

impl Watched {
    pub fn new(folder: SendFolder) -> Self {
        let id = disk::open_root(&folder.path).and_then(|root| FolderId::of(&root)).ok();
        Self { folder, id, found: Vec::new(), unstarted: BTreeMap::new(), problems: Vec::new() }
    }
}

/// Gives a stored transfer to the folder that watches its file now, so that the file is not taken
/// for a new one. The folder may have been renamed or moved, or have a new `move_to`.
pub fn attach_to_folder(transfer: &mut Transfer, watched: &[Watched]) {
    let Transfer { origin: Origin::Folder { label, move_to }, source, .. } = transfer else {
        return;
    };
    let closeness = |Watched { folder, id, .. }: &Watched| {
        let is_same =
            [*id == Some(source.root_id), folder.path == source.root, folder.label == *label];
        is_same.contains(&true).then(|| (is_same, folder.patterns.matches(&source.name.last())))
    };
    let closest =
        watched.iter().filter(|it| closeness(it).is_some()).max_by_key(|it| closeness(it));
    if let Some(Watched { folder, .. }) = closest {
        label.clone_from(&folder.label);
        *move_to = folder.move_to.clone().map(Into::into);
        source.root = folder.path.clone().into();
    }
}

impl Sender<'_> {
    pub(super) fn note_scan(&mut self, index: usize, Scan { files, problems }: Scan) {
        let folder = &self.watched[index].folder;
        // The scan may be out of date, so it only says which files deserve a closer look.
        let mut lost = Vec::new();
        for (name, id) in self.table.claims(&folder.label) {
            let transfer = &self.table[id];
            let is_as_sent =
                files.get(name).is_some_and(|file| file.version == transfer.source.stamp.version);
            if !is_as_sent && !transfer.is_confirmed() && folder.patterns.matches(&name.last()) {
                lost.extend(
                    transfer.source.open().err().filter(SourceError::is_final).map(|why| (id, why)),
                );
            }
        }
        for (id, why) in lost {
            self.fail_to_read(id, &why);
        }

        let watched = &mut self.watched[index];
        watched.problems = problems;
        watched.unstarted.retain(|name, _| files.contains_key(name));
        let label = &watched.folder.label;
        let is_new =
            |(name, file): &(_, Sighting)| file.is_ready && !self.table.is_claimed(label, name);
        watched.found = files.into_iter().rev().filter(is_new).collect();
        watched.found.sort_by_key(|(_, file)| std::cmp::Reverse(file.version.modified));
    }

    /// Returns whether more files are waiting to start.
    pub(super) async fn start_found_files(&mut self) -> Checked<bool> {
        for index in 0..self.watched.len() {
            if self.watched[index].found.is_empty() {
                continue;
            }
            let user = own_user();
            let mut legs = 0;
            let mut destinations = None;
            while legs < LEGS_PER_TURN
                && let Some((name, file)) = self.watched[index].found.pop()
            {
                let to = match &destinations {
                    Some(to) => to,
                    None => destinations.insert(self.destinations_of(index).await?),
                };
                let to = to.as_ref().map(Destinations::choose).map_err(Clone::clone);
                legs += to.as_ref().map_or(1, |to| to.len());
                self.start_found_file(index, name, file, to, &user);
            }
        }
        Ok(self.watched.iter().any(|watched| !watched.found.is_empty()))
    }

    /// The inner result is the folder's own. The call itself fails only if the store has closed.
    async fn destinations_of(&self, index: usize) -> Checked<Result<Destinations, SourceError>> {
        match resolve(self.agent, &self.watched[index].folder.to).await {
            Err(why) if why.reason == Reason::StoreUnavailable => Err(why),
            resolved => Ok(resolved.map_err(|why| SourceError::Unusable(why.detail))),
        }
    }

    fn start_found_file(
        &mut self,
        index: usize,
        name: FileName,
        file: Sighting,
        to: Result<Arc<[Address]>, SourceError>,
        user: &str,
    ) {
        let Watched { folder, unstarted, .. } = &mut self.watched[index];
        let before = unstarted.remove(&name);
        let source = Source::new(&folder.path, name.clone(), None, file.may_be_open);
        match source.and_then(|source| Ok((source, to?))) {
            Ok((source, to)) if source.stamp.version == file.version => {
                let move_to = folder.move_to.clone().map(Into::into);
                let origin = Origin::Folder { label: folder.label.clone(), move_to };
                let id = self.table.new_id();
                self.table.add(Transfer::new(id, source, to, user.into(), origin));
            }
            // The file has changed since the scan, so a later scan must judge it again.
            Ok(_) | Err(SourceError::Gone) => {}
            Err(error) => {
                let is_news = before.as_ref().is_none_or(|before| before.error != error);
                if is_news && error != SourceError::BeingWritten {
                    self.log.warn(&format!("did not send file {name}: {error}"));
                    self.shared.board().count_failure();
                }
                let id = before.map_or_else(|| self.table.new_id(), |before| before.id);
                unstarted.insert(name, Unstarted { id, size: file.version.size, error });
            }
        }
    }

    /// Whether a file has failed at every destination, and its folder's `to` no longer leads to
    /// one of them. That is how an operator corrects a wrong address.
    pub(super) async fn has_obsolete_destinations(&self, id: TransferId) -> Checked<bool> {
        let transfer = &self.table[id];
        let is_its_folder = |watched: &Watched| {
            Some(&*watched.folder.label) == transfer.folder()
                && watched.folder.patterns.matches(&transfer.source.name.last())
        };
        let has_failed_everywhere =
            transfer.legs.iter().all(|leg| matches!(leg.phase, Phase::Retrying(_)));
        match self.watched.iter().position(is_its_folder).filter(|_| has_failed_everywhere) {
            Some(index) => {
                let now = self.destinations_of(index).await?;
                Ok(now.is_ok_and(|now| !transfer.to.iter().all(|old| now.contains(old))))
            }
            None => Ok(false),
        }
    }
}
