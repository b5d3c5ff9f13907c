//! The work that runs on other threads: hashing large files, and disposing of confirmed ones.

use super::disposal::{self, Done, Task};
use super::outcomes::retry_delay;
use super::source::{Hashing, SourceError, Stamp};
use super::transfer::{Phase, Stage, Transfer};
use super::{Event, Sender};
use crate::disk::Sha256;
use crate::protocol::TransferId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::PoisonError;
use std::time::{Duration, Instant};
use tokio::task::spawn_blocking;

const MAX_HASH_JOBS: usize = 2;
/// Files take turns at being hashed, this much at a time, so a huge one holds up no other.
const HASH_STEP: u64 = 64 << 20;
const MAX_DISPOSALS_PER_JOB: usize = 1000;

#[derive(Default)]
pub struct Jobs {
    /// The files that are being hashed. Those that are not in `hash_queue` are on another thread.
    hashing: BTreeSet<TransferId>,
    hash_queue: VecDeque<(TransferId, Box<Hashing>)>,
    /// The confirmed files, each with the time from which to take its next step.
    to_dispose: BTreeMap<TransferId, Instant>,
    disposing: BTreeSet<TransferId>,
}

impl Jobs {
    pub fn hash(&mut self, id: TransferId) {
        if self.hashing.insert(id) {
            self.hash_queue.push_back((id, Box::default()));
        }
    }

    pub fn is_hashing(&self, id: TransferId) -> bool {
        self.hashing.contains(&id)
    }

    pub fn dispose_of(&mut self, id: TransferId, delay: Duration) {
        if !self.disposing.contains(&id) {
            self.to_dispose.insert(id, Instant::now() + delay);
        }
    }

    pub fn retry_disposals_now(&mut self) {
        self.to_dispose.values_mut().for_each(|due| *due = Instant::now());
    }

    /// A job that runs needs no timer, since its end wakes the worker.
    pub fn is_idle(&self) -> bool {
        self.to_dispose.is_empty()
    }
}

impl Sender<'_> {
    /// Call this only when the table is saved, because a disposal relies on the recorded stage.
    pub(super) fn start_jobs(&mut self) {
        while self.jobs.hashing.len() - self.jobs.hash_queue.len() < MAX_HASH_JOBS
            && let Some((id, mut hashing)) = self.jobs.hash_queue.pop_front()
        {
            let is_wanted =
                |transfer: &&Transfer| transfer.legs.iter().any(|leg| leg.phase == Phase::Sending);
            let Some(transfer) = self.table.get(id).filter(is_wanted) else {
                self.jobs.hashing.remove(&id);
                continue;
            };
            let source = transfer.source.clone();
            let events = self.events.clone();
            spawn_blocking(move || {
                let outcome =
                    source.open().and_then(|file| hashing.step(&source, &file, HASH_STEP));
                let _ = events.blocking_send(Event::Hashed(id, hashing, outcome));
            });
        }
        if self.jobs.disposing.is_empty() {
            self.start_disposal();
        }
    }

    fn start_disposal(&mut self) {
        let now = Instant::now();
        let due = self.jobs.to_dispose.extract_if(.., |_, due| *due <= now);
        let transfers = due.filter_map(|(id, _)| self.table.get(id));
        let tasks: Vec<_> = transfers.take(MAX_DISPOSALS_PER_JOB).map(Task::new).collect();
        if tasks.is_empty() {
            return;
        }
        self.jobs.disposing = tasks.iter().map(|task| task.id).collect();
        let shared = self.shared.clone();
        let events = self.events.clone();
        spawn_blocking(move || {
            let lock = shared.disposing.lock().unwrap_or_else(PoisonError::into_inner);
            // The worker's successor may already have moved these files on.
            if !events.is_closed() {
                let outcomes = disposal::run(&tasks);
                drop(lock);
                let _ = events.blocking_send(Event::Disposed(outcomes));
            }
        });
    }

    pub(super) fn finish_hash_step(
        &mut self,
        id: TransferId,
        hashing: Box<Hashing>,
        outcome: Result<Option<(Sha256, Stamp)>, SourceError>,
    ) {
        let Some(outcome) = outcome.transpose() else {
            return self.jobs.hash_queue.push_back((id, hashing));
        };
        self.jobs.hashing.remove(&id);
        let is_wanted = self.table.get(id).is_some_and(|transfer| !transfer.is_confirmed());
        if is_wanted && let Err(error) = outcome.and_then(|hashed| self.accept_hash(id, hashed)) {
            self.fail_to_read(id, &error);
        }
    }

    /// Records the file's hash, unless it had another before.
    pub(super) fn accept_hash(
        &mut self,
        id: TransferId,
        (sha256, stamp): (Sha256, Stamp),
    ) -> Result<(), SourceError> {
        let transfer = self.table.edit(id).ok_or(SourceError::Gone)?;
        if *transfer.sha256.get_or_insert(sha256) != sha256 {
            return Err(SourceError::Changed);
        }
        transfer.source.stamp = stamp;
        Ok(())
    }

    pub(super) fn finish_disposal(
        &mut self,
        outcomes: Vec<(TransferId, Result<Done, SourceError>)>,
    ) {
        self.jobs.disposing.clear();
        for (id, outcome) in outcomes {
            let Some(transfer) = self.table.edit(id) else { continue };
            transfer.disposal_problem = None;
            let name = &transfer.source.name;
            match outcome {
                Ok(Done::SetAside) => self.table.set_stage(id, Stage::SetAside),
                Ok(Done::Removed) | Err(SourceError::Gone) => self.end(id),
                Err(SourceError::Changed) => {
                    tracing::info!(
                        "file {name} changed after it was sent, so it stays in its folder"
                    );
                    self.end(id);
                }
                Err(error) => {
                    self.log.warn(&format!(
                        "cannot remove file {name}, which was sent: {}",
                        error.bare()
                    ));
                    transfer.disposal_problem = Some(error);
                    self.jobs.dispose_of(id, retry_delay(transfer.disposal_failures));
                    transfer.disposal_failures += 1;
                }
            }
        }
    }
}
