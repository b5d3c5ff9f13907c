//! Interprets the responses of a retry exit, and keeps its interval between calls.

use crate::call::CallResult;
use std::time::Duration;
use xmitq_core::exit_call::{FailedDelivery, Retry};
use xmitq_exit_base::{Answer, ExitResult, MAX_DELAY};
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::{MQXCC_OK, MQXCC_SUPPRESS_EXIT, MQXCC_SUPPRESS_FUNCTION};

/// If an exit's interval is negative or above this limit, the channel's interval is used instead.
const MAX_INTERVAL_MS: u64 = 999_999_999;

pub struct RetryPolicy {
    channel_retries: Option<u64>,
    channel_interval: Duration,
    /// The interval that the exit last asked for.
    last_interval: Duration,
}

impl RetryPolicy {
    pub fn new(channel_retries: Option<u64>, channel_interval: Duration) -> Self {
        Self { channel_retries, channel_interval, last_interval: channel_interval }
    }

    /// Returns the interval to pass to the exit. A new message starts again from the channel's
    /// interval.
    pub fn interval_ms(&self, failure: &FailedDelivery) -> i32 {
        let interval =
            if failure.attempts > 1 { self.last_interval } else { self.channel_interval };
        clamped(interval.as_millis())
    }

    pub fn interpret(
        &mut self,
        result: &CallResult,
        failure: &FailedDelivery,
    ) -> ExitResult<Answer<Retry>> {
        match result.response() {
            MQXCC_SUPPRESS_EXIT => Ok(self.decide_without_exit(failure)),
            MQXCC_SUPPRESS_FUNCTION => Ok(Retry::GiveUp.into()),
            MQXCC_OK => {
                self.last_interval = match u64::try_from(result.parameters.MsgRetryInterval) {
                    Ok(ms @ ..=MAX_INTERVAL_MS) => Duration::from_millis(ms).min(MAX_DELAY),
                    _ => self.channel_interval,
                };
                Ok(Retry::After(self.last_interval).into())
            }
            _ => Err(result.to_close_halt()),
        }
    }

    /// Decides as the channel would, for an exit that has asked not to be called again.
    pub fn decide_without_exit(&self, failure: &FailedDelivery) -> Answer<Retry> {
        let has_retries = self.channel_retries.is_none_or(|max| u64::from(failure.attempts) <= max);
        if has_retries && failure.why.reason.is_transient() {
            Answer::last(Retry::After(self.channel_interval))
        } else {
            Answer::last(Retry::GiveUp)
        }
    }
}
