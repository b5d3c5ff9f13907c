//! What one turn of a receiver does to its partial files, and what it must then commit.

use super::inbox::{HiddenNames, Inbox};
use super::records::{self, Key, Partial, Settled};
use super::{CancelRequest, Incoming, Receipts};
use crate::disk::{self, Version};
use crate::name::FileName;
use crate::protocol::{Arrival, Chunk, Receipt, Request, Ticket};
use crate::session;
use crate::workers::Shared;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;
use xmitq_core::config::ReceiveFolder;
use xmitq_core::message::Name;
use xmitq_core::message::text::duration;
use xmitq_core::throttle::Throttle;
use xmitq_core::wire::files::{FileDirection, FileState, FileTransfer};
use xmitq_manager::RecordChange;
use xmitq_platform::folders::own_user;
use xmitq_platform::wall_clock;
use xmitq_runtime::Agent;

/// A partial file is removed once nothing has come for it in this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);
/// One agent may have this many unfinished files in a folder, which is far more than it needs.
const MAX_PARTIALS_PER_SENDER: usize = 1000;
/// After a restart, each turn hashes this much of the partial files, so that other files go on.
const CATCH_UP_BYTES: u64 = 64 << 20;

type Partials = BTreeMap<Key, Incoming>;

pub struct Changes {
    pub records: Vec<RecordChange>,
    pub receipts: Receipts,
}

pub struct Turn<'a> {
    agent: &'a Agent,
    shared: &'a Shared,
    folder: &'a ReceiveFolder,
    inbox: &'a io::Result<Inbox<'a>>,
    /// The files that this turn's messages name, and that are already delivered or cancelled.
    settled: BTreeMap<Key, Settled>,
    /// The files whose records must be written or removed.
    changed: BTreeSet<Key>,
    unsynced: BTreeSet<Key>,
    has_new_files: bool,
    receipts: Receipts,
    /// A hidden file is removed only after its record, or a crash would make it look renamed.
    /// Each comes with the folder that its record names, which may not be today's folder.
    discarded: Vec<(Key, Option<OsString>)>,
    /// These are told to users once they are committed, each with a line for the log.
    outcomes: Vec<(FileTransfer, String)>,
    /// For each sender with a file that has ended, what this agent's operator must put right.
    pub faults: BTreeMap<Name, Option<String>>,
}

impl<'a> Turn<'a> {
    pub fn new(
        agent: &'a Agent,
        shared: &'a Shared,
        folder: &'a ReceiveFolder,
        inbox: &'a io::Result<Inbox<'a>>,
        settled: BTreeMap<Key, Settled>,
    ) -> Self {
        Self {
            agent,
            shared,
            folder,
            inbox,
            settled,
            changed: BTreeSet::new(),
            unsynced: BTreeSet::new(),
            has_new_files: false,
            receipts: Receipts::new(),
            discarded: Vec::new(),
            outcomes: Vec::new(),
            faults: BTreeMap::new(),
        }
    }

    pub fn handle(&mut self, partials: &mut Partials, arrival: Arrival, from: Name) {
        let Arrival { ticket, reply_to, request } = arrival;
        let key = Key::of(&ticket);
        if let Some(&settled) = self.settled.get(&key) {
            self.settle(key, settled.sha256);
            return self.send(ticket, &reply_to, settled.receipt());
        }
        let known = partials.get(&key).map(|incoming| &incoming.record);
        let is_stale = known.is_some_and(|known| known.ticket.attempt > ticket.attempt);
        let received = known.filter(|known| known.ticket == ticket).map(|known| known.received);
        match request {
            // The file is as good as delivered, and its receipt will follow.
            _ if known.is_some_and(|known| known.is_placing) => {}
            Request::Cancel => {
                self.settle(key, None);
                self.end(partials, key, Receipt::Cancelled, "its sender cancelled it".into());
            }
            _ if is_stale => {}
            Request::Query { sent } => match received.filter(|&received| received >= sent) {
                Some(received) => self.send(ticket, &reply_to, Receipt::Stored(received)),
                None => self.send(ticket, &reply_to, Receipt::Lost),
            },
            Request::Chunk(chunk) => match (received, chunk.start.clone()) {
                // An operator has had this chunk sent twice.
                (Some(received), _) if chunk.offset < received => {}
                (Some(received), _) if chunk.offset == received => {
                    self.append(partials, key, chunk)
                }
                (None, Some(start)) => {
                    if self.begin(partials, ticket, reply_to, from, start) {
                        self.append(partials, key, chunk);
                    }
                }
                _ => self.send(ticket, &reply_to, Receipt::Lost),
            },
        }
    }

    /// Creates the hidden file, in place of any earlier attempt. Returns whether it did.
    fn begin(
        &mut self,
        partials: &mut Partials,
        ticket: Ticket,
        reply_to: Name,
        from: Name,
        (name, version): (FileName, Version),
    ) -> bool {
        let key = Key::of(&ticket);
        if partials.remove(&key).is_some() {
            self.changed.insert(key);
        }
        let is_unfinished = |record: &&Partial| record.from == from && record.sha256.is_none();
        let unfinished = partials.values().map(|other| &other.record).filter(is_unfinished).count();
        let created = self.inbox().and_then(|inbox| {
            if unfinished >= MAX_PARTIALS_PER_SENDER {
                return Err(io::Error::other(format!("{from} has too many unfinished files here")));
            }
            inbox.check_name(&from, &name)?;
            inbox.create(&key).map(|_| inbox.id)
        });
        let root_id = match created {
            Ok(root_id) => root_id,
            Err(error) => {
                let cause = self.note_fault(&from, &error);
                self.discarded.push((key, None));
                self.send(ticket, &reply_to, Receipt::Failed(cause.clone()));
                let file = (&name, version);
                self.tell(records::row(key.0, &from, file, FileState::Failed, Some(cause)));
                return false;
            }
        };
        self.has_new_files = true;
        let record = Partial {
            queue: self.folder.queue.clone(),
            ticket,
            reply_to,
            from,
            name,
            version,
            received: 0,
            sha256: None,
            is_placing: false,
            root: self.folder.root.clone().into(),
            root_id,
            touched: wall_clock(),
        };
        partials.insert(key, Incoming::new(record));
        true
    }

    fn append(&mut self, partials: &mut Partials, key: Key, chunk: Chunk) {
        let Some(incoming) = partials.get_mut(&key) else { return };
        if let Err(error) = self.inbox().and_then(|_| incoming.accept(chunk)) {
            return self.fail(partials, key, &error);
        }
        self.changed.insert(key);
        self.unsynced.insert(key);
        let record = &incoming.record;
        if record.sha256.is_none() {
            self.send(record.ticket, &record.reply_to, Receipt::Stored(record.received));
        }
    }

    /// Returns the transfers that were cancelled.
    pub fn cancel_for_user(
        &mut self,
        partials: &mut Partials,
        CancelRequest { id, user, .. }: &CancelRequest,
    ) -> Vec<FileTransfer> {
        let mut rows = Vec::new();
        for key in keys_where(partials, |incoming| incoming.record.ticket.transfer == *id) {
            if !partials[&key].record.is_placing {
                let cause = format!("{user} cancelled it");
                rows.push(partials[&key].record.row(FileState::Cancelled, Some(cause.clone())));
                self.settle(key, None);
                self.end(partials, key, Receipt::Cancelled, cause);
            }
        }
        rows
    }

    /// Writes the turn's chunks, checks the files that are whole, and makes all of that durable.
    pub fn write_and_sync(&mut self, partials: &mut Partials) {
        let Ok(inbox) = self.inbox else { return };
        let oldest = wall_clock().saturating_sub(ABANDONED_AFTER.as_millis() as u64);
        let mut budget = CATCH_UP_BYTES;
        let mut unchecked_names = BTreeSet::new();
        for key in keys_where(partials, |incoming| !incoming.record.is_placing) {
            let Some(incoming) = partials.get_mut(&key) else { continue };
            if incoming.record.touched < oldest {
                let cause = format!("nothing more arrived for {}", duration(ABANDONED_AFTER));
                self.end(partials, key, Receipt::Lost, cause);
                continue;
            }
            let mut outcome = incoming.write_and_hash(inbox, &mut budget);
            if outcome.is_ok() && incoming.record.sha256.is_some() {
                // A newer version waits for an older one that is whole and still being hashed, or
                // the older one would replace it.
                let name = (incoming.record.from.clone(), incoming.record.name.clone());
                if incoming.is_behind() || unchecked_names.contains(&name) {
                    unchecked_names.insert(name);
                } else {
                    outcome = incoming.prepare_to_place(inbox);
                    self.changed.insert(key);
                    self.unsynced.insert(key);
                }
            }
            if let Err(error) = outcome {
                self.fail(partials, key, &error);
            }
        }
        self.sync(inbox, partials);
    }

    fn sync(&mut self, inbox: &Inbox, partials: &mut Partials) {
        let unsynced: Vec<_> = self.unsynced.iter().copied().collect();
        for (key, error) in inbox.sync_files(&unsynced) {
            self.fail(partials, key, &error);
        }
        // The hidden names must be durable too, because a missing name counts as a rename.
        if self.has_new_files
            && let Err(error) = disk::sync_folder(inbox.path())
        {
            unsynced.into_iter().for_each(|key| self.fail(partials, key, &error));
        }
    }

    /// Gives the checked files their names. A file that may have its name, but is not known to have
    /// it durably, stays for a later turn. The first cause of that is returned.
    pub fn place_files(&mut self, partials: &mut Partials) -> Option<io::Error> {
        let inbox = self.inbox.as_ref().ok()?;
        let mut problem = None;
        let mut placed = Vec::new();
        for key in keys_where(partials, |incoming| incoming.record.is_placing) {
            let Some(incoming) = partials.get_mut(&key) else { continue };
            let may_be_here = incoming.may_be_placed && incoming.record.root_id == inbox.id;
            let outcome = match may_be_here.then(|| inbox.holds(&key)) {
                Some(Ok(false)) => Ok(inbox.path().into()),
                Some(Ok(true)) | None => inbox.place(&key, &incoming.record),
                Some(Err(error)) => {
                    problem.get_or_insert(error);
                    continue;
                }
            };
            match outcome {
                Ok(path) => {
                    incoming.may_be_placed = true;
                    placed.push((key, path, inbox.folders_of(&incoming.record)));
                }
                Err(error) => self.fail(partials, key, &error),
            }
        }
        // Inner folders go first. On a file system with no journal, the new name is then durable
        // before the old one is gone.
        let folders: BTreeSet<_> = placed.iter().flat_map(|(.., folders)| folders).collect();
        let mut unsynced = BTreeSet::new();
        for folder in folders.into_iter().rev() {
            if let Err(error) = disk::sync_folder(folder) {
                let why = format!("cannot sync {}: {error}", folder.display());
                problem.get_or_insert(io::Error::other(why));
                unsynced.insert(folder);
            }
        }
        for (key, path, folders) in &placed {
            if !folders.iter().any(|folder| unsynced.contains(folder)) {
                self.confirm(partials, *key, path);
            }
        }
        problem
    }

    fn confirm(&mut self, partials: &mut Partials, key: Key, path: &Path) {
        let Some(Incoming { record, .. }) = partials.remove(&key) else { return };
        let Some(sha256) = record.sha256 else { return };
        self.settle(key, Some(sha256));
        self.faults.insert(record.from.clone(), None);
        self.send(record.ticket, &record.reply_to, Receipt::Delivered(sha256));
        let Partial { name, from, version, .. } = &record;
        let line = format!(
            "received file {name} from {from}: {} bytes, SHA-256 {sha256}, written to {}",
            version.size,
            path.display()
        );
        self.outcomes.push((record.row(FileState::Done, None), line));
    }

    /// A hidden file that is missing or short has been tampered with. Its sender starts again.
    fn fail(&mut self, partials: &mut Partials, key: Key, error: &io::Error) {
        if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) {
            let cause = "its hidden partial file was removed or changed by another program";
            self.end(partials, key, Receipt::Lost, cause.into());
        } else if let Some(incoming) = partials.get(&key) {
            let cause = self.note_fault(&incoming.record.from, error);
            self.end(partials, key, Receipt::Failed(cause.clone()), cause);
        }
    }

    /// Gives up on a partial file, and tells its sender.
    fn end(&mut self, partials: &mut Partials, key: Key, receipt: Receipt, cause: String) {
        let Some(Incoming { record, .. }) = partials.remove(&key) else { return };
        self.changed.insert(key);
        self.unsynced.remove(&key);
        self.discarded.push((key, Some(record.root.clone())));
        let is_cancelled = receipt == Receipt::Cancelled;
        let state = if is_cancelled { FileState::Cancelled } else { FileState::Failed };
        self.send(record.ticket, &record.reply_to, receipt);
        self.tell(record.row(state, Some(cause)));
    }

    fn settle(&mut self, key: Key, sha256: Option<disk::Sha256>) {
        self.settled.insert(key, Settled { sha256, touched: wall_clock() });
        self.changed.insert(key);
    }

    /// A file gets one receipt in each commit. The first that tells of its end is kept, since later
    /// ones are only its consequences.
    fn send(&mut self, ticket: Ticket, to: &Name, receipt: Receipt) {
        if matches!(self.receipts.get(&ticket), None | Some((_, Receipt::Stored(_)))) {
            self.receipts.insert(ticket, (to.clone(), receipt));
        }
    }

    fn tell(&mut self, row: FileTransfer) {
        let cause = row.cause.as_deref().unwrap_or_default();
        let line = format!("did not receive file {} from {}: {cause}", row.name, row.partner);
        self.outcomes.push((row, line));
    }

    /// Whether anything has to wait for this turn's first commit.
    pub fn has_more_than_progress(&self, partials: &Partials) -> bool {
        let has_ended_files = !(self.settled.is_empty() && self.discarded.is_empty());
        has_ended_files || partials.values().any(|incoming| incoming.record.is_placing)
    }

    pub fn take_changes(&mut self, partials: &Partials) -> Changes {
        let mut records = Vec::new();
        for key in std::mem::take(&mut self.changed) {
            let partial = partials.get(&key).map(|incoming| &incoming.record);
            records.push(session::change(key.partial_record(&self.folder.queue), partial));
            if let Some(settled) = self.settled.get(&key) {
                records.push(session::change(key.settled_record(), Some(settled)));
            }
        }
        Changes { records, receipts: std::mem::take(&mut self.receipts) }
    }

    pub fn after_commit(&mut self, partials: &Partials, log: &mut Throttle) {
        for (key, root) in self.discarded.drain(..).filter(|(key, _)| !partials.contains_key(key)) {
            self.inbox.iter().for_each(|inbox| inbox.discard(&key));
            if let Some(root) = root.filter(|root| *root != self.folder.root) {
                HiddenNames::new(&self.agent.name, &self.folder.queue).remove(root.as_ref(), &key);
            }
        }
        for (row, line) in self.outcomes.drain(..) {
            match row.state {
                FileState::Done => {
                    tracing::info!("{line}");
                    self.shared.board().count_file(FileDirection::Receive, row.size);
                }
                FileState::Failed => {
                    log.warn(&line);
                    self.shared.board().count_failure();
                }
                _ => drop(log.info(&line)),
            }
            self.shared.board().remember(row);
        }
    }

    fn inbox(&self) -> io::Result<&'a Inbox<'a>> {
        let unusable = |error| io::Error::other(format!("its folder cannot be opened: {error}"));
        self.inbox.as_ref().map_err(unusable)
    }

    /// Returns the cause to tell the sender, which need not learn this host's paths and users.
    fn note_fault(&mut self, from: &Name, error: &io::Error) -> String {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Some(format!("let the user {} write in that folder and its subfolders", own_user()))
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Some("free some space".into()),
            _ => None,
        };
        let here = &self.agent.name;
        let Some(remedy) = remedy else { return format!("{here} cannot store the file: {error}") };
        let folder = self.folder.root.display();
        let fault = format!("cannot store the files from {from} in {folder}: {error}; {remedy}");
        self.faults.insert(from.clone(), Some(fault));
        format!("{here} cannot store the file: {error}; see `xmitq status` on {here}")
    }
}

fn keys_where(partials: &Partials, is_wanted: impl Fn(&Incoming) -> bool) -> Vec<Key> {
    partials.iter().filter(|(_, incoming)| is_wanted(incoming)).map(|(key, _)| *key).collect()
}
