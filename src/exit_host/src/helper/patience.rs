//! How long a helper is waited for.

use crate::ExitContext;
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;

/// For each call. It is shorter than a handshake's limit and than the default patience for
/// heartbeats, so that a hang is blamed on the exit before it is on the partner.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// Starting a process or being scheduled may take longer than a quick exit's `timeout`.
const LEAST_BETWEEN_CALLS: Duration = Duration::from_secs(5);
const AFTER_CONNECTION: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Patience<'a> {
    timeout: Duration,
    for_call: Duration,
    site: Option<&'a ExitContext>,
}

impl<'a> Patience<'a> {
    /// For a segment or a message.
    pub fn full(timeout: Duration, site: &'a ExitContext) -> Self {
        Self { timeout, for_call: timeout, site: Some(site) }
    }

    /// For what a handshake or a reload waits for.
    pub fn capped(timeout: Duration, site: Option<&'a ExitContext>) -> Self {
        Self { timeout, for_call: timeout.min(DEFAULT_TIMEOUT), site }
    }

    pub fn between_calls(self) -> Duration {
        self.timeout.clamp(LEAST_BETWEEN_CALLS, DEFAULT_TIMEOUT)
    }

    /// If a helper that has not moved on `since` then is past a limit, says which.
    pub fn exceeded(self, since: Instant, in_call: bool) -> Option<String> {
        let limit = if in_call { self.for_call } else { self.between_calls() };
        if since.elapsed() > limit {
            let own = if limit == self.timeout { "its `timeout` of " } else { "" };
            return Some(format!("hung for over {own}{}", duration(limit)));
        }
        (self.site?.disconnected()?.max(since).elapsed() > AFTER_CONNECTION).then(|| {
            format!("hung for over {} after its connection ended", duration(AFTER_CONNECTION))
        })
    }
}
