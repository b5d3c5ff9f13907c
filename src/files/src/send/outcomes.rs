//! How legs and transfers end: receipts, failures and retries.

use super::Sender;
use super::source::SourceError;
use super::transfer::{Leg, LegKey, Origin, Phase, Stage};
use crate::protocol::{RECEIVER_MEMORY, Receipt, Request, Response, Ticket, TransferId};
use std::time::{Duration, Instant};
use xmitq_core::message::Reason;
use xmitq_core::wire::files::FileDirection;
use xmitq_manager::Checked;
use xmitq_platform::wall_clock;

/// The wait before a retry doubles with each failure, from the first of these to the second.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10 * 60);
/// A file whose parts are lost starts again at once, but only within this many attempts.
const MAX_RESTARTS: u32 = 8;
/// A command's file that cannot be read is tried again this often, which takes 75 s.
const MAX_REREADS: u32 = 4;
/// The outcome of a command's transfer is kept for this long.
const OUTCOME_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub fn retry_delay(earlier_failures: u32) -> Duration {
    MAX_RETRY_DELAY.min(FIRST_RETRY_DELAY * (1 << earlier_failures.min(16)))
}

impl Sender<'_> {
    pub(super) fn apply_response(&mut self, ticket: &Ticket, response: Response) {
        let Some(key) = self.table.authenticate(ticket) else { return };
        let leg = self.table.leg(key).clone();
        let is_current = leg.is_under_way() && leg.attempt == ticket.attempt;
        let receipt = match response {
            Response::Receipt(receipt) => receipt,
            Response::Undeliverable { .. } if !is_current => return,
            Response::Undeliverable { why, len } => {
                let destination = self.table.destination_of(key);
                if why.reason == Reason::TooBig && destination.shrink_chunks(len) {
                    return self.restart(key, why.detail);
                }
                return self.fail(key, why.detail);
            }
        };
        let transfer = &self.table[key.transfer];
        let (size, sha256) = (transfer.source.size(), transfer.sha256);
        let stored = match receipt {
            Receipt::Stored(len) if is_current => len.clamp(leg.stored, leg.sent),
            Receipt::Delivered(_) if is_current => leg.sent,
            _ => leg.stored,
        };
        let answers_all = stored == leg.sent || !matches!(receipt, Receipt::Stored(_));
        self.table.destination_of(key).note_receipt(key, stored - leg.stored, answers_all);
        match receipt {
            _ if leg.phase == Phase::Confirmed => {}
            // Any attempt may have delivered the file, even one that was given up or cancelled.
            Receipt::Delivered(hash) if Some(hash) == sha256 => {
                self.table.set_leg(key, Leg { stored: size, phase: Phase::Confirmed, ..leg });
                self.shared.board().count_file(FileDirection::Send, size);
                let transfer = &self.table[key.transfer];
                let (name, to) = (&transfer.source.name, transfer.address(key));
                tracing::info!("sent file {name} to {to}: {size} bytes, SHA-256 {hash}");
            }
            Receipt::Cancelled if !leg.has_ended() => {
                let cause = "an operator of the receiving agent cancelled it";
                self.log_failure(key, cause);
                self.table.set_phase(key, Phase::Cancelled(cause.into()));
            }
            _ if !is_current => {}
            Receipt::Stored(_) => self.table.set_leg(key, Leg { stored, ..leg }),
            // The receiver may have delivered the file and then forgotten it, so only a person can
            // tell whether sending it again is safe.
            Receipt::Lost if leg.phase == Phase::Sent && key.transfer.age() > RECEIVER_MEMORY => {
                let cause = format!(
                    "the receiver has no record of the file, but keeps such records for only {} \
                     days; find out whether the file arrived, and then remove it or send it again",
                    RECEIVER_MEMORY.as_secs() / (24 * 3600)
                );
                self.log_failure(key, &cause);
                self.shared.board().count_failure();
                self.give_up(key, Phase::Failed(cause));
            }
            Receipt::Lost => self.restart(key, "parts of the file were lost on the way".into()),
            Receipt::Failed(cause) => self.fail(key, cause),
            Receipt::Delivered(_) | Receipt::Cancelled => {
                self.fail(key, "the receipt has another file's SHA-256".into());
            }
        }
    }

    /// Starts a leg again from its first byte, unless that has already happened too often.
    fn restart(&mut self, key: LegKey, cause: String) {
        let transfer = &self.table[key.transfer];
        let leg = transfer.leg(key);
        if leg.attempt >= MAX_RESTARTS || transfer.stage != Stage::Sending {
            return self.fail(key, cause);
        }
        let (name, to) = (&transfer.source.name, transfer.address(key));
        self.log.info(&format!("sending file {name} to {to} again: {cause}"));
        self.table.set_leg(key, leg.next_attempt());
    }

    pub(super) fn fail(&mut self, key: LegKey, cause: String) {
        self.fail_or_pause(key, cause, false);
    }

    /// A watched file is tried again until it is confirmed. A command's file is not, because its
    /// user is told of the failure and may act on it. But a source that cannot be read gets a
    /// little time even then, since its disk may be mounted later than the agent starts.
    fn fail_or_pause(&mut self, key: LegKey, cause: String, can_resume: bool) {
        self.log_failure(key, &cause);
        self.shared.board().count_failure();
        let transfer = &self.table[key.transfer];
        let leg = transfer.leg(key).clone();
        let has_retry = transfer.folder().is_some() || (can_resume && leg.failures < MAX_REREADS);
        if has_retry && transfer.stage == Stage::Sending {
            self.retries.insert((Instant::now() + retry_delay(leg.failures), key));
            let failures = leg.failures.saturating_add(1);
            self.table
                .set_leg(key, Leg { phase: Phase::Retrying(cause), failures, can_resume, ..leg });
        } else {
            self.give_up(key, Phase::Failed(cause));
        }
    }

    /// Ends a leg, and tells the receiver to drop what it has of the file and what is still to
    /// come.
    pub(super) fn give_up(&mut self, key: LegKey, phase: Phase) {
        if self.table.leg(key).has_begun() {
            self.notify(key, Request::Cancel);
        }
        self.table.set_phase(key, phase);
    }

    fn log_failure(&mut self, key: LegKey, cause: &str) {
        let transfer = &self.table[key.transfer];
        let (name, to) = (&transfer.source.name, transfer.address(key));
        self.log.warn(&format!("did not send file {name} to {to}: {cause}"));
    }

    /// Fails the legs that still need to read the file.
    pub(super) fn fail_to_read(&mut self, id: TransferId, error: &SourceError) {
        if error.is_final() && self.table[id].stage == Stage::Sending {
            self.table.set_stage(id, Stage::SourceLost);
        }
        for key in self.table[id].keys() {
            match self.table.leg(key).phase {
                Phase::Sending => self.fail_or_pause(key, error.to_string(), true),
                Phase::Retrying(_) if error.is_final() => self.fail(key, error.to_string()),
                _ => {}
            }
        }
    }

    pub(super) fn retry_all_now(&mut self) {
        let now = Instant::now();
        self.retries = self.retries.iter().map(|&(_, key)| (now, key)).collect();
        self.jobs.retry_disposals_now();
    }

    pub(super) async fn retry_due_legs(&mut self) -> Checked {
        let now = Instant::now();
        while let Some(&(_, key)) = self.retries.first().filter(|(due, _)| *due <= now) {
            self.retries.pop_first();
            let Some(transfer) = self.table.get(key.transfer) else { continue };
            if !matches!(transfer.leg(key).phase, Phase::Retrying(_)) {
                continue;
            }
            if self.has_obsolete_destinations(key.transfer).await? {
                // The next scan finds the file again, and sends it to the new destinations.
                for key in self.table[key.transfer].keys() {
                    self.give_up(key, Phase::Cancelled("its folder's `to` has changed".into()));
                }
                self.table.set_stage(key.transfer, Stage::SourceLost);
            } else {
                self.table.set_leg(key, self.table.leg(key).retried());
            }
        }
        Ok(())
    }

    /// Moves on the transfers whose legs have all ended.
    pub(super) fn review_transfers(&mut self) {
        while let Some(id) = self.table.to_review.pop_first() {
            let Some(transfer) = self.table.get(id) else { continue };
            if !transfer.legs.iter().all(Leg::has_ended) {
                continue;
            }
            match (&transfer.origin, transfer.stage) {
                (Origin::Command { .. }, Stage::Ended(time)) => {
                    self.ended.insert((time, id));
                    self.remember(id);
                }
                (Origin::Command { .. }, _) => self.table.set_stage(id, Stage::Ended(wall_clock())),
                (_, Stage::Sending | Stage::SetAside) if transfer.is_confirmed() => {
                    self.jobs.dispose_of(id, Duration::ZERO);
                }
                // A cancelled file keeps its transfer while it is watched, or it would be sent
                // again.
                (Origin::Folder { label, .. }, Stage::Sending)
                    if self.watched.iter().any(|watched| watched.folder.label == *label) => {}
                _ => self.end(id),
            }
        }
    }

    /// Removes a transfer that needs nothing more, and keeps its outcome for `xmitq file list`.
    pub(super) fn end(&mut self, id: TransferId) {
        self.remember(id);
        self.table.remove(id);
    }

    fn remember(&self, id: TransferId) {
        let transfer = &self.table[id];
        let now = Instant::now();
        let mut board = self.shared.board();
        transfer.keys().for_each(|key| board.remember(self.row(transfer, key, now)));
    }

    pub(super) fn forget_old_outcomes(&mut self) {
        let oldest = wall_clock().saturating_sub(OUTCOME_LIFETIME.as_millis() as u64);
        while let Some(&(_, id)) = self.ended.first().filter(|(time, _)| *time < oldest) {
            self.ended.pop_first();
            self.table.remove(id);
        }
    }
}
