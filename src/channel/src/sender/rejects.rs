//! The fetched messages that will not be sent, on their way to the dead-letter queue.

use crate::delay::{Delay, DelayCause};
use crate::output::Output;
use crate::{log, refusals};
use std::time::{Duration, Instant};
use xmitq_core::message::{Lane, Refusal};
use xmitq_core::wire::Transfer;
use xmitq_manager::rules::Rule;
use xmitq_manager::{Rejected, SenderRequest, Undelivered};

pub struct Rejects {
    state: State,
    /// The first rejected `n` of each lane. Nothing later in the lane may be sent until the
    /// rejected messages are removed, which is delivery rule 2.
    barrier: [u64; Lane::COUNT],
    /// The operator who has asked to skip the first of the stuck rejects.
    skipped_by: Option<String>,
    retry_interval: Duration,
}

enum State {
    None,
    /// They are being moved to the dead-letter queue. `failure` is from the previous attempt.
    Moving {
        since: Instant,
        failure: Option<Refusal>,
    },
    /// The move has failed, and will be tried again.
    Stuck {
        rest: Vec<Rejected>,
        failure: Refusal,
        since: Instant,
    },
}

impl Rejects {
    pub fn new(retry_interval: Duration) -> Self {
        Self {
            state: State::None,
            barrier: [u64::MAX; Lane::COUNT],
            skipped_by: None,
            retry_interval,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.state, State::None)
    }

    pub fn are_stuck(&self) -> bool {
        matches!(self.state, State::Stuck { .. })
    }

    /// Whether the message comes before every reject of its lane.
    pub fn lets_pass(&self, transfer: &Transfer) -> bool {
        transfer.position.n < self.barrier[transfer.lane().index()]
    }

    /// Asks the queue manager to make dead letters of the messages.
    pub fn begin_move(&mut self, rejected: Vec<Rejected>, out: &mut Output, now: Instant) {
        self.request_move(rejected, None, out, now);
    }

    /// Takes the queue manager's reply. The messages in `rest` were not moved, because of
    /// `failure`.
    pub fn handle_moved(
        &mut self,
        done: &[Undelivered],
        rest: Vec<Rejected>,
        failure: Option<Refusal>,
        now: Instant,
    ) {
        log::warn_undelivered(done);
        if !done.is_empty() {
            // The message that the operator meant to skip has left the queue.
            self.skipped_by = None;
        }
        self.set_barrier(&rest);
        self.state = match failure {
            Some(failure) => State::Stuck { rest, failure, since: now },
            None => State::None,
        };
    }

    /// Tries again to move stuck rejects, if the retry is due or an operator has skipped the first.
    pub fn retry_if_due(&mut self, out: &mut Output, now: Instant) {
        let is_due = self.retry_at().is_some_and(|due| due <= now) || self.skipped_by.is_some();
        if is_due && let State::Stuck { rest, failure, .. } = &mut self.state {
            let mut rest = std::mem::take(rest);
            let failure = failure.clone();
            if let Some(operator) = self.skipped_by.take()
                && let Some(first) = rest.first_mut()
            {
                first.why = refusals::skipped_refusal(&operator, &first.why);
            }
            self.request_move(rest, Some(failure), out, now);
        }
    }

    pub fn retry_at(&self) -> Option<Instant> {
        let State::Stuck { since, .. } = self.state else { return None };
        Some(since + self.retry_interval)
    }

    /// A move counts as a pause once it has failed, or has taken `slow_after`.
    pub fn delay(&self, slow_after: Duration) -> Option<Delay> {
        match &self.state {
            State::Stuck { failure, since, .. }
            | State::Moving { failure: Some(failure), since } => {
                Some(Delay { pause_from: *since, cause: DelayCause::Refused(failure.clone()) })
            }
            State::Moving { failure: None, since } => {
                Some(Delay { pause_from: *since + slow_after, cause: DelayCause::SlowStore })
            }
            State::None => None,
        }
    }

    /// Gives up on the first reject if its move has failed. Returns whether a skip is pending.
    pub fn skip(&mut self, operator: &str) -> bool {
        if self.is_stuck() {
            self.skipped_by = Some(operator.into());
        }
        self.skipped_by.is_some()
    }

    /// Whether the dead-letter queue has refused the first of the rejects.
    pub fn is_stuck(&self) -> bool {
        matches!(self.state, State::Stuck { .. } | State::Moving { failure: Some(_), .. })
    }

    fn request_move(
        &mut self,
        rejected: Vec<Rejected>,
        last_failure: Option<Refusal>,
        out: &mut Output,
        now: Instant,
    ) {
        self.set_barrier(&rejected);
        self.state = State::Moving { since: now, failure: last_failure };
        out.request(SenderRequest::DeadLetter(rejected));
    }

    fn set_barrier(&mut self, rejected: &[Rejected]) {
        self.barrier = [u64::MAX; Lane::COUNT];
        if Rule::PassOverNothing.is_broken() {
            return;
        }
        // The order is reversed so that the first reject of each lane is written last.
        for Rejected { transfer, .. } in rejected.iter().rev() {
            self.barrier[transfer.lane().index()] = transfer.position.n;
        }
    }
}
