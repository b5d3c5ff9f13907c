//! Keeping the history within its limits, and answering the questions that a trace asks.

use super::Manager;
use crate::request::Presence;
use std::time::{Duration, Instant};
use xmitq_core::config::HistoryDef;
use xmitq_history::journeys::Queued;
use xmitq_history::{Limits, Page};
use xmitq_store::{Change, Result, Span, Store};

/// A page of history takes a fraction of a millisecond to read, so that no other request is held
/// up.
const PAGE_BYTES: usize = 256 << 10;
/// A busy store has few turns, so its pages grow with the work of its commits.
const PAGE_BYTES_PER_WORK: usize = 512;
const MAX_PAGE_BYTES: usize = 8 << 20;

/// The history takes at most this part of the space that would be free without it, so that it never
/// fills a small disk.
const SHARE_OF_DISK: u64 = 4;
/// Even a full disk leaves the history this much, since that is when someone will ask for a trace.
const MIN_SHARE: u64 = 4 << 20;

/// Finding a delay means reading the whole message, so a trace does that for only this many.
const MAX_DELAY_CHECKS: usize = 16;

/// The wall clock may jump, so the age of the history is checked at least this often.
const MAX_WAIT: Duration = Duration::from_secs(3600);

impl Manager {
    /// Returns the changes that add this batch's events to the history.
    pub(super) fn take_history_changes(&mut self) -> Vec<Change> {
        let keep = self.definitions().history.unwrap_or_default().keep;
        let now = self.base.stage.wall();
        self.history.append(self.base.stage.recorder(), now, keep)
    }

    fn history_limits(&self) -> Limits {
        let Some(HistoryDef { keep, max_size }) = self.definitions().history else {
            return Limits { max_size: 0, oldest_time: u64::MAX };
        };
        let free = self.base.stage.free_space().unwrap_or(u64::MAX);
        let share = (free.saturating_add(self.history.size()) / SHARE_OF_DISK).max(MIN_SHARE);
        Limits { max_size: share.min(max_size as u64), oldest_time: self.base.clock.ago(keep) }
    }

    /// Does one step of deleting the events that are beyond the limits.
    pub(super) fn trim_history(&mut self, store: &mut dyn Store) -> Result<()> {
        let limits = self.history_limits();
        if self.history.needs_trimming(&limits) {
            for change in self.history.trim(store, &limits)? {
                self.base.stage.push(change);
            }
            if self.history.needs_trimming(&limits) {
                self.base.stage.request_turn();
            }
        }
        Ok(())
    }

    pub(super) fn history_deadline(&self) -> Option<Instant> {
        let wait =
            self.history.first_record_time()?.saturating_sub(self.history_limits().oldest_time);
        Some(self.base.stage.instant() + Duration::from_millis(wait).min(MAX_WAIT))
    }

    pub(super) fn read_history(&mut self, store: &mut dyn Store, after: u64) -> Result<Page> {
        if after == 0 {
            // The trace must include what has just happened, even if its commit could have waited.
            self.flush(store)?;
        }
        let max_bytes = PAGE_BYTES + self.base.stage.last_batch_work() * PAGE_BYTES_PER_WORK;
        self.history.read(store, after, max_bytes.min(MAX_PAGE_BYTES), &self.history_limits())
    }

    /// Says whether each message is still on its queue. Whatever has made one leave is in the
    /// history by the time that this returns.
    pub(super) fn locate(
        &mut self,
        store: &mut dyn Store,
        messages: &[Queued],
    ) -> Result<Vec<Presence>> {
        self.flush(store)?;
        let now = self.base.stage.wall();
        let locate = |(index, &Queued { ref queue, lane, n, .. }): (usize, &Queued)| {
            let Some(queue) = self.base.queues.get(queue) else { return Ok(Presence::Absent) };
            Ok(if queue.count(store, lane, Span::only(n))? == 0 {
                Presence::Absent
            } else if queue.is_leased(lane, n) {
                Presence::Leased
            } else if n <= self.senders.in_doubt_through(queue)[lane.index()] {
                Presence::InDoubt
            } else if index < MAX_DELAY_CHECKS
                && queue.is_read_by_programs()
                && let Some(item) = queue.read_one(store, lane, n)?
                && let Some(until) = item.message.envelope.delayed_until(now)
            {
                Presence::Delayed { until }
            } else {
                Presence::Waiting
            })
        };
        messages.iter().enumerate().map(locate).collect()
    }
}
