//! Which sender links have work to do, and what the others are waiting for.

use crate::delivery::LinkId;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A browser at the end of its queue, or a consumer of an inhibited queue, looks again this often.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A link may have ended since it was scheduled, so an id from here may name no link.
#[derive(Default)]
pub struct SenderSchedule {
    runnable: BTreeSet<LinkId>,
    /// These links can lease no more until the client settles some of its messages.
    awaiting_settlement: BTreeSet<LinkId>,
    /// These links found nothing, and the queue manager cannot tell them when that changes.
    polling: BTreeSet<LinkId>,
    next_poll: Option<Instant>,
}

impl SenderSchedule {
    /// Schedules the link to run at the connection's next `advance`.
    pub fn wake(&mut self, link: LinkId) {
        self.runnable.insert(link);
    }

    pub fn take_runnable(&mut self) -> BTreeSet<LinkId> {
        std::mem::take(&mut self.runnable)
    }

    pub fn await_settlement(&mut self, link: LinkId) {
        self.awaiting_settlement.insert(link);
    }

    pub fn is_awaiting_settlement(&self, link: LinkId) -> bool {
        self.awaiting_settlement.contains(&link)
    }

    pub fn stop_awaiting_settlement(&mut self, link: LinkId) {
        self.awaiting_settlement.remove(&link);
    }

    pub fn wake_after_settlement(&mut self) {
        self.runnable.append(&mut self.awaiting_settlement);
    }

    /// Schedules the link to run at the next poll. All of a connection's links share one timer.
    pub fn poll_later(&mut self, link: LinkId, now: Instant) {
        self.polling.insert(link);
        self.next_poll.get_or_insert(now + POLL_INTERVAL);
    }

    pub fn wake_due_polls(&mut self, now: Instant) {
        if self.next_poll.is_some_and(|due| due <= now) {
            self.next_poll = None;
            self.runnable.append(&mut self.polling);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_poll
    }
}
