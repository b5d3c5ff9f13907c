//! Describing the outgoing transfers, for the status and for `xmitq file`.

use super::destination::{Destination, MAX_LARGE_FILES, is_small};
use super::intake::{Unstarted, Watched};
use super::source::SourceError;
use super::transfer::{LegKey, Origin, Phase, Stage, Transfer};
use super::{Sender, WORKER};
use crate::board::{MAX_IN_STATUS, Report};
use crate::name::FileName;
use std::time::Instant;
use xmitq_core::message::text::{count, joined};
use xmitq_core::message::{Address, Reason};
use xmitq_core::wire::files::{BatchProgress, FileDirection, FileState, FileTransfer};

const MAX_LISTED: usize = 50_000;
const MAX_TROUBLED: usize = 100;
const MAX_DESTINATION_WARNINGS: usize = 10;

/// A channel that is down or a queue that is full has its own place in the status, so files that
/// wait for one need no warning.
pub fn obstacle_warning(to: &Address, destination: &Destination) -> Option<String> {
    let why = destination.obstacle.as_ref().filter(|_| destination.has_legs())?;
    let is_ordinary = why.reason == Reason::ChannelDown || why.reason.is_transient();
    (!is_ordinary).then(|| format!("files for {to} are waiting: {}", why.detail))
}

impl Sender<'_> {
    pub(super) fn row(&self, transfer: &Transfer, key: LegKey, now: Instant) -> FileTransfer {
        let leg = transfer.leg(key);
        let (state, cause) = match &leg.phase {
            Phase::Sending | Phase::Sent => (FileState::Waiting, None),
            Phase::Confirmed => {
                let problem = transfer.disposal_problem.as_ref();
                (
                    FileState::Done,
                    problem.map(|why| format!("the source cannot be removed: {}", why.bare())),
                )
            }
            Phase::Retrying(cause) => {
                (FileState::Failed, Some(format!("{cause} (will try again)")))
            }
            Phase::Failed(cause) => (FileState::Failed, Some(cause.clone())),
            Phase::Cancelled(cause)
                if transfer.folder().is_some() && transfer.stage == Stage::Sending =>
            {
                (
                    FileState::Cancelled,
                    Some(format!("{cause} (to send the file again, `touch` it)")),
                )
            }
            Phase::Cancelled(cause) => (FileState::Cancelled, Some(cause.clone())),
        };
        let row = FileTransfer {
            id: transfer.id.to_string(),
            direction: FileDirection::Send,
            name: transfer.source.name.to_string(),
            partner: transfer.address(key).to_string(),
            state,
            size: transfer.source.size(),
            bytes: leg.stored,
            bytes_per_s: None,
            left_s: None,
            cause,
            sha256: transfer.sha256.map(|hash| hash.to_string()),
        };
        match self.table.destinations.get(transfer.address(key)).filter(|_| leg.is_under_way()) {
            Some(destination) => with_activity(row, key, destination, now),
            None => row,
        }
    }

    pub(super) fn post_report(&self) {
        let now = Instant::now();
        let mut report = Report::default();
        let mut failed = Vec::new();
        let mut unremoved = Vec::new();
        for transfer in self.table.iter() {
            unremoved
                .extend(transfer.disposal_problem.as_ref().map(|why| (&transfer.source.name, why)));
            for key in transfer.keys() {
                let leg = transfer.leg(key);
                let (count, shown) = match leg.phase {
                    Phase::Sending | Phase::Sent => {
                        let left = transfer.source.size() - leg.stored;
                        report.bytes_left = report.bytes_left.saturating_add(left);
                        (&mut report.sending, &mut report.transfers)
                    }
                    Phase::Retrying(_) | Phase::Failed(_) => (&mut report.failed, &mut failed),
                    Phase::Confirmed | Phase::Cancelled(_) => continue,
                };
                *count += 1;
                if shown.len() < MAX_IN_STATUS {
                    shown.push(self.row(transfer, key, now));
                }
            }
        }
        for row in self.unstarted_rows() {
            let (count, shown) = match row.state {
                FileState::Failed => (&mut report.failed, &mut failed),
                _ => (&mut report.sending, &mut report.transfers),
            };
            *count += 1;
            if shown.len() < MAX_IN_STATUS {
                shown.push(row);
            }
        }

        let warnings = &mut report.warnings;
        warnings.extend(failed.first().map(|first| {
            format!(
                "could not send {}; run `xmitq file list` to see why; the first is {}, for {}: {}",
                count(report.failed, "file"),
                first.name,
                first.partner,
                first.cause.as_deref().unwrap_or_default()
            )
        }));
        warnings.extend(unremoved.first().map(|(name, why)| {
            let files = count(unremoved.len(), "sent file");
            format!("cannot remove {files}; the first is {name}: {}", why.bare())
        }));
        let obstacles =
            self.table.destinations.iter().filter_map(|(to, it)| obstacle_warning(to, it));
        warnings.extend(obstacles.take(MAX_DESTINATION_WARNINGS));
        warnings.extend(self.watched.iter().flat_map(|watched| watched.problems.clone()));
        report.transfers.extend(failed);
        self.shared.board().post(WORKER, report);
    }

    /// A command's transfer that has ended well is in the history, and so is left out.
    pub(super) fn list(&self) -> (Vec<FileTransfer>, u64) {
        let now = Instant::now();
        let is_past = |transfer: &Transfer| {
            matches!(transfer.stage, Stage::Ended(_)) && transfer.is_confirmed()
        };
        let current = self.table.iter().filter(|transfer| !is_past(transfer));
        let mut legs = current.flat_map(|transfer| transfer.keys().map(move |key| (transfer, key)));
        let rows = legs.by_ref().map(|(transfer, key)| self.row(transfer, key, now));
        let mut rows: Vec<_> = rows.take(MAX_LISTED).collect();
        let mut unstarted = self.unstarted_rows();
        rows.extend(unstarted.by_ref().take(MAX_LISTED - rows.len()));
        (rows, (legs.count() + unstarted.count()) as u64)
    }

    pub(super) fn progress(&self, wanted: u64) -> BatchProgress {
        let now = Instant::now();
        let mut progress = BatchProgress::default();
        let mut waiting = Vec::new();
        for transfer in self.table.iter() {
            if !matches!(transfer.origin, Origin::Command { batch } if batch == wanted) {
                continue;
            }
            progress.files += 1;
            for key in transfer.keys() {
                let leg = transfer.leg(key);
                let size = transfer.source.size();
                progress.size = progress.size.saturating_add(size);
                let done = if leg.has_ended() { size } else { leg.stored };
                progress.bytes = progress.bytes.saturating_add(done);
                if !leg.has_ended() {
                    progress.unfinished += 1;
                    // One row for each destination is enough to tell why its files wait.
                    if waiting.len() < MAX_TROUBLED && !waiting.contains(&transfer.address(key)) {
                        waiting.push(transfer.address(key));
                        let row = self.row(transfer, key, now);
                        progress.troubled.extend(row.cause.is_some().then_some(row));
                    }
                } else if leg.phase != Phase::Confirmed {
                    progress.failed += 1;
                    if progress.failed <= MAX_TROUBLED as u64 {
                        progress.troubled.push(self.row(transfer, key, now));
                    }
                }
            }
        }
        progress
    }

    fn unstarted_rows(&self) -> impl Iterator<Item = FileTransfer> {
        self.watched.iter().flat_map(|watched| {
            watched.unstarted.iter().map(move |(name, file)| unstarted_row(watched, name, file))
        })
    }
}

/// Adds what the destination knows about a leg that is under way.
fn with_activity(
    row: FileTransfer,
    key: LegKey,
    destination: &Destination,
    now: Instant,
) -> FileTransfer {
    let refusal = destination.refusal.as_ref().map(|(why, _)| why);
    if let Some(why) = destination.obstacle.as_ref().or(refusal) {
        return FileTransfer { cause: Some(why.detail.clone()), ..row };
    }
    if !destination.flights.contains_key(&key) {
        return row;
    }
    let sharing =
        if is_small(row.size) { 1 } else { destination.large.len().clamp(1, MAX_LARGE_FILES) };
    FileTransfer { state: FileState::Running, ..row }
        .at_rate(destination.rate.rate(now) / sharing as f64)
}

fn unstarted_row(watched: &Watched, name: &FileName, file: &Unstarted) -> FileTransfer {
    let is_waiting = file.error == SourceError::BeingWritten;
    FileTransfer {
        id: file.id.to_string(),
        direction: FileDirection::Send,
        name: name.to_string(),
        partner: joined(&watched.folder.to, ","),
        state: if is_waiting { FileState::Waiting } else { FileState::Failed },
        size: file.size,
        bytes: 0,
        bytes_per_s: None,
        left_s: None,
        cause: Some(format!("{}{}", file.error, if is_waiting { "" } else { " (will try again)" })),
        sha256: None,
    }
}
