//! What a retry exit's responses mean, and the interval that it keeps between its calls.

use super::call::Said;
use super::no_more_calls;
use crate::{Answer, Answered, MAX_DELAY};
use std::time::Duration;
use xmitq_core::exit_call::{FailedDelivery, Retry};
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::*;

pub struct Patience {
    /// The channel's own count and interval.
    retries: Option<u64>,
    defined: Duration,
    last: Duration,
}

impl Patience {
    pub fn new(retries: Option<u64>, defined: Duration) -> Self {
        Self { retries, defined, last: defined }
    }

    /// In milliseconds: the channel's for a new message, and then what the exit has last asked for.
    pub fn interval(&self, failure: &FailedDelivery) -> i32 {
        clamped(if failure.attempts > 1 { self.last } else { self.defined }.as_millis())
    }

    /// `said` is None if the exit has asked at its start not to be called.
    pub fn answer(
        &mut self,
        said: Option<Said>,
        failure: &FailedDelivery,
    ) -> Answered<Answer<Retry>> {
        let Some(said) = said.filter(|said| said.response() != MQXCC_SUPPRESS_EXIT) else {
            let has_tries = self.retries.is_none_or(|max| u64::from(failure.attempts) <= max);
            let goes_on = has_tries && failure.why.reason.is_transient();
            return Ok(no_more_calls(if goes_on {
                Retry::After(self.defined)
            } else {
                Retry::GiveUp
            }));
        };
        if said.check(&[MQXCC_OK, MQXCC_SUPPRESS_FUNCTION])? == MQXCC_SUPPRESS_FUNCTION {
            return Ok(Retry::GiveUp.into());
        }
        self.last = match u64::try_from(said.parameters.MsgRetryInterval) {
            Ok(ms @ ..=999_999_999) => Duration::from_millis(ms).min(MAX_DELAY),
            _ => self.defined,
        };
        Ok(Retry::After(self.last).into())
    }
}
