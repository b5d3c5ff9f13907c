//! What the workers have to tell. The status reads it without waiting for a worker or its disk.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;
use xmitq_core::wire::files::{FileDirection, FileState, FileTransfer, FilesStatus};

/// The status shows at most this many transfers.
pub const MAX_IN_STATUS: usize = 10;
const MAX_HISTORY: usize = 1000;
/// A turn normally takes milliseconds.
const LONGEST_TURN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Board {
    reports: BTreeMap<String, Report>,
    /// When each worker that is in the middle of a turn began it.
    turns: BTreeMap<String, Instant>,
    /// The transfers that have ended since the agent started, oldest first.
    history: VecDeque<FileTransfer>,
    /// Only the counters of this are used.
    totals: FilesStatus,
}

/// The state of one worker.
#[derive(Default)]
pub struct Report {
    pub sending: u64,
    pub failed: u64,
    pub bytes_left: u64,
    /// A receiver lists all its transfers, and the sender only those for the status.
    pub transfers: Vec<FileTransfer>,
    pub warnings: Vec<String>,
}

impl Board {
    pub fn post(&mut self, worker: &str, report: Report) {
        self.reports.insert(worker.into(), report);
    }

    /// Replaces the warnings of a worker that cannot run.
    pub fn post_warning(&mut self, worker: &str, warning: String) {
        self.reports.entry(worker.into()).or_default().warnings = vec![warning];
    }

    pub fn begin_turn(&mut self, worker: &str) {
        self.turns.insert(worker.into(), Instant::now());
    }

    pub fn end_turn(&mut self, worker: &str) {
        self.turns.remove(worker);
    }

    pub fn remove_reports(&mut self) {
        self.turns.clear();
        self.reports.clear();
    }

    /// Adds a transfer to the history, in place of any earlier outcome of the same transfer.
    pub fn remember(&mut self, transfer: FileTransfer) {
        self.history.retain(|old| !is_same(old, &transfer));
        if self.history.len() == MAX_HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(transfer);
    }

    pub fn count_file(&mut self, direction: FileDirection, size: u64) {
        let totals = &mut self.totals;
        let (files, bytes) = match direction {
            FileDirection::Send => (&mut totals.sent, &mut totals.sent_bytes),
            FileDirection::Receive => (&mut totals.received, &mut totals.received_bytes),
        };
        *files += 1;
        *bytes = bytes.saturating_add(size);
    }

    pub fn count_failure(&mut self) {
        self.totals.failures += 1;
    }

    pub fn status(&self) -> FilesStatus {
        let mut status = self.totals.clone();
        for report in self.reports.values() {
            status.sending += report.sending;
            status.failed += report.failed;
            status.bytes_left = status.bytes_left.saturating_add(report.bytes_left);
        }
        status.receiving = self.incoming().count() as u64;
        let mut transfers: Vec<_> = self.current().collect();
        transfers.sort_by_key(|transfer| transfer.state);
        status.transfers = transfers.into_iter().take(MAX_IN_STATUS).cloned().collect();
        status
    }

    pub fn warnings(&self) -> Vec<String> {
        let stuck = self.turns.iter().filter(|(_, began)| began.elapsed() > LONGEST_TURN);
        let about_stuck = stuck.map(|(worker, began)| {
            let time = duration(began.elapsed());
            format!("cannot {worker}, because a disk has not responded for {time}")
        });
        self.reports
            .values()
            .flat_map(|report| report.warnings.clone())
            .chain(about_stuck)
            .collect()
    }

    /// Returns the sender's `outgoing` transfers together with all the others that are known. Those
    /// that have ended well come first, so that the rest are the last lines on a terminal.
    pub fn list(&self, outgoing: Vec<FileTransfer>) -> Vec<FileTransfer> {
        let mut by_identity = BTreeMap::new();
        for transfer in self.history.iter().chain(self.incoming()).cloned().chain(outgoing) {
            let is_sent = transfer.direction == FileDirection::Send;
            by_identity.insert((transfer.id.clone(), is_sent, transfer.partner.clone()), transfer);
        }
        let mut transfers: Vec<_> = by_identity.into_values().collect();
        transfers.sort_by_key(|transfer| transfer.state != FileState::Done);
        transfers
    }

    fn current(&self) -> impl Iterator<Item = &FileTransfer> {
        self.reports.values().flat_map(|report| &report.transfers)
    }

    fn incoming(&self) -> impl Iterator<Item = &FileTransfer> {
        self.current().filter(|transfer| transfer.direction == FileDirection::Receive)
    }
}

fn is_same(a: &FileTransfer, b: &FileTransfer) -> bool {
    (&a.id, a.direction, &a.partner) == (&b.id, b.direction, &b.partner)
}
