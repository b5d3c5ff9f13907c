//! `backoff`: retries a failed put at growing intervals.

use super::*;

pub const EXIT: Builtin = Builtin {
    name: "backoff",
    hooks: &[Hook::Retry],
    settings: &["delay", "factor", "cap", "attempts", "reasons"],
    read,
};

/// Those that a put at a receiver can fail for.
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
    attempts: Option<u32>,
    /// If empty, those that pass by themselves.
    reasons: Vec<Reason>,
}

fn read(options: &mut Options) -> Configured {
    let (delay, cap) = (options.duration("delay")?, options.duration("cap")?);
    // A default gives way to the one that was written.
    let delay = delay.unwrap_or(Duration::from_secs(1).min(cap.unwrap_or(MAX_DELAY)));
    let cap = cap.unwrap_or(Duration::from_secs(60).max(delay));
    if cap < delay {
        return Err(options.error("cap", "`cap` is below `delay`", "raise one or lower the other"));
    }
    let factor = options.one("factor", ("a number from 1 to 100", "1.5"), |text| {
        text.parse().ok().filter(|factor| (1.0..=100.0).contains(factor))
    })?;
    let attempts = options.one("attempts", ("a whole number from 1", "10"), |text| {
        text.parse().ok().filter(|&attempts| attempts > 0)
    })?;
    let among = format!("among {}", REASONS.map(|reason| reason.to_string()).join(", "));
    let reasons =
        options.list("reasons", (&among, "[\"queue_full\", \"unknown_queue\"]"), |text| {
            REASONS.into_iter().find(|reason| reason.as_str().eq_ignore_ascii_case(text))
        })?;
    let backoff = Backoff { delay, factor: factor.unwrap_or(2.0), cap, attempts, reasons };
    maker(move |_| backoff.clone())
}

impl Exit for Backoff {
    fn retry(
        &mut self,
        FailedDelivery { why, attempts, .. }: &FailedDelivery,
    ) -> Answered<Answer<Retry>> {
        let wanted = match &self.reasons[..] {
            [] => why.reason.is_transient(),
            reasons => reasons.contains(&why.reason),
        };
        if !wanted || self.attempts.is_some_and(|max| *attempts > max) {
            return Ok(Retry::GiveUp.into());
        }
        let seconds = self.delay.as_secs_f64() * self.factor.powf(f64::from(*attempts) - 1.0);
        Ok(Retry::After(
            Duration::try_from_secs_f64(seconds).map_or(self.cap, |wait| wait.min(self.cap)),
        )
        .into())
    }
}
