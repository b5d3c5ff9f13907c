//! What the receiving end does about a message that it cannot put: it waits, asks the retry exit,
//! or makes the message a dead letter.

use super::{Phase, Receiver};
use crate::delay::{Delay, DelayCause};
use crate::output::Output;
use crate::refusals;
use std::time::{Duration, Instant};
use xmitq_core::exit_call::{ExitCall, FailedDelivery, Retry};
use xmitq_core::message::Address;
use xmitq_core::message::Refusal;
use xmitq_core::message::text::duration;
use xmitq_manager::Disposal;

/// A failed put counts as a pause only after this long. A queue that is full for less time is
/// being read, and is no cause for alarm.
const FAILED_PUT_GRACE: Duration = Duration::from_millis(200);

/// The history of the attempts to put one message.
pub struct FailedPut {
    /// The reason for the latest failure.
    pub why: Refusal,
    pub destination: Option<Address>,
    /// The time of the first failure.
    since: Instant,
    /// The number of failures. Attempts that were made early, because a queue announced room, do
    /// not count.
    attempts: u32,
    next_attempt_at: Instant,
    /// The wait that the retry exit last asked for.
    exit_wait: Option<Duration>,
    /// The operator who has asked to give up on the message.
    pub skipped_by: Option<String>,
}

impl Receiver {
    /// Decides whether to wait, to ask the retry exit, or to make the message a dead letter.
    pub(super) fn handle_failed_put(&mut self, why: Refusal, out: &mut Output, now: Instant) {
        let failed_put = self.failed_put.get_or_insert_with(|| FailedPut {
            why: why.clone(),
            destination: self
                .ready
                .front()
                .and_then(|first| first.transfer.message.envelope.destination.clone()),
            since: now,
            attempts: 0,
            next_attempt_at: now,
            exit_wait: None,
            skipped_by: None,
        });
        failed_put.why = why.clone();
        if failed_put.next_attempt_at <= now {
            failed_put.attempts = failed_put.attempts.saturating_add(1);
            failed_put.next_attempt_at = now + self.def.put_retry_interval;
        }
        let attempts = failed_put.attempts;
        let wait = Phase::WaitingToRetry { until: failed_put.next_attempt_at, wake_on_room: true };
        tracing::debug!("attempt {attempts} to put the next message failed: {}", why.reason);

        let Some(first) = self.ready.front().filter(|first| first.disposal == Disposal::Deliver)
        else {
            // Not even the dead-letter queue takes the message, so waiting is all that is left.
            self.phase = wait;
            return;
        };
        let has_retries_left = self.def.put_retries.is_none_or(|max| u64::from(attempts) <= max);
        if self.has_retry_exit {
            self.phase = Phase::AwaitingRetryExit;
            let message = (*first.transfer.message).clone();
            out.call_exit(ExitCall::Retry(Box::new(FailedDelivery { message, why, attempts })));
        } else if why.reason.is_transient() && has_retries_left {
            self.phase = wait;
        } else {
            self.give_up();
        }
    }

    /// Takes the retry exit's reply. Call this only if [`Self::awaits_retry_exit`] is true.
    pub fn handle_retry_decision(&mut self, retry: Retry, is_last_call: bool, now: Instant) {
        let failed_put = self.failed_put.as_mut().expect("only a failed put calls the retry exit");
        self.has_retry_exit = !is_last_call;
        failed_put.next_attempt_at = now;
        match retry {
            Retry::After(wait) => {
                failed_put.exit_wait = (!is_last_call).then_some(wait);
                self.phase = Phase::WaitingToRetry { until: now + wait, wake_on_room: false };
            }
            Retry::GiveUp => {
                failed_put.exit_wait = None;
                self.give_up();
            }
        }
    }

    /// Makes the next attempt the last. If it fails, the message becomes a dead letter.
    fn give_up(&mut self) {
        self.phase = Phase::Idle;
        let first = self.ready.front_mut().expect("the message whose put failed is first in line");
        first.disposal = Disposal::DeliverOrDeadLetter;
    }

    /// Carries out an operator's skip, once no put and no call to the retry exit is under way.
    pub(super) fn apply_skip(&mut self) {
        if matches!(self.phase, Phase::Idle | Phase::WaitingToRetry { .. })
            && let Some(failed_put) = &mut self.failed_put
            && let Some(first) = self.ready.front_mut()
            && let Some(operator) = failed_put.skipped_by.take()
        {
            let skipped = |cause: &Refusal| Box::new(refusals::skipped_refusal(&operator, cause));
            first.disposal = match &first.disposal {
                Disposal::Reject(why) => Disposal::Reject(skipped(why)),
                _ => Disposal::Skip(skipped(&failed_put.why)),
            };
            self.phase = Phase::Idle;
        }
    }

    pub(super) fn failed_put_delay(&self, failed_put: &FailedPut) -> Delay {
        let FailedPut { why, since, exit_wait, .. } = failed_put;
        let cause = match (exit_wait, &self.def.exits.retry) {
            (Some(wait), Some(exit)) => DelayCause::HeldByExit(format!(
                "{why}; the retry exit `{}` is waiting {} before the next attempt to put the message",
                exit.name,
                duration(*wait)
            )),
            _ => DelayCause::Refused(why.clone()),
        };
        Delay { pause_from: *since + FAILED_PUT_GRACE.min(self.terms.heartbeat), cause }
    }
}
