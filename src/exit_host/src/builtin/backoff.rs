//! The exit `backoff`, which retries a failed put at growing intervals.

use super::declaration::{BuiltIn, factory};
use super::options::{Configured, Options};
use std::time::Duration;
use xmitq_core::exit_call::{FailedDelivery, Retry};
use xmitq_core::message::Reason;
use xmitq_exit_base::{Answer, Capability, Exit, ExitFactory, ExitResult, Hook, MAX_DELAY};

pub const EXIT: BuiltIn = BuiltIn {
    name: "backoff",
    hooks: &[Hook::Retry],
    settings: &["delay", "factor", "cap", "attempts", "reasons"],
    capabilities: &[Capability::OverridesPutRetries],
    configure,
};

/// The reasons for which a put at a receiver can fail.
const REASONS: [Reason; 9] = [
    Reason::QueueFull,
    Reason::DiskFull,
    Reason::PutInhibited,
    Reason::UnknownQueue,
    Reason::UnknownManager,
    Reason::WrongType,
    Reason::TooBig,
    Reason::NotAuthorized,
    Reason::TooManyHops,
];

#[derive(Clone)]
struct Backoff {
    delay: Duration,
    factor: f64,
    cap: Duration,
    max_attempts: Option<u32>,
    /// The reasons that are retried. If the list is empty, all transient reasons are retried.
    reasons: Vec<Reason>,
}

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    let delay = options.duration("delay")?;
    let cap = options.duration("cap")?;
    // If only one of the two is given, the other's default is adjusted so that `delay` does not
    // exceed `cap`.
    let delay = delay.unwrap_or(Duration::from_secs(1).min(cap.unwrap_or(MAX_DELAY)));
    let cap = cap.unwrap_or(Duration::from_secs(60).max(delay));
    if cap < delay {
        return Err(options.error(
            "cap",
            "`cap` is less than `delay`",
            "raise `cap`, or lower `delay`",
        ));
    }
    let factor = options.parse_one("factor", "a number from 1 to 100", "1.5", |text| {
        text.parse().ok().filter(|factor| (1.0..=100.0).contains(factor))
    })?;
    let max_attempts =
        options.parse_one("attempts", "a whole number, 1 or more", "10", |text| {
            text.parse().ok().filter(|&attempts| attempts > 0)
        })?;
    let expected =
        format!("one or more of {}", REASONS.map(|reason| reason.to_string()).join(", "));
    let example = "[\"queue_full\", \"unknown_queue\"]";
    let reasons = options.parse_list("reasons", &expected, example, |text| {
        REASONS.into_iter().find(|reason| reason.as_str().eq_ignore_ascii_case(text))
    })?;
    let backoff = Backoff { delay, factor: factor.unwrap_or(2.0), cap, max_attempts, reasons };
    Ok(factory(move |_| backoff.clone()))
}

impl Exit for Backoff {
    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        let reason = &failure.why.reason;
        let is_retried = if self.reasons.is_empty() {
            reason.is_transient()
        } else {
            self.reasons.contains(reason)
        };
        if !is_retried || self.max_attempts.is_some_and(|max| failure.attempts > max) {
            return Ok(Retry::GiveUp.into());
        }
        let growth = self.factor.powf(f64::from(failure.attempts) - 1.0);
        let delay = Duration::try_from_secs_f64(self.delay.as_secs_f64() * growth);
        Ok(Retry::After(delay.unwrap_or(Duration::MAX).min(self.cap)).into())
    }
}
