//! How long the agent waits for a helper.

use crate::context::ExitContext;
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;

/// The default limit for one call. It is shorter than the limit for a handshake and the default
/// limit for heartbeats, so that a hang is blamed on the exit and not on the partner.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// The lowest limit for a helper that is not inside a hook. Starting a process or being scheduled
/// may take longer than a quick exit's `timeout`.
const MIN_LIMIT_BETWEEN_CALLS: Duration = Duration::from_secs(5);
/// The limit once the connection has ended.
const AFTER_DISCONNECT: Duration = Duration::from_secs(3);

/// The limits for one request to a helper.
#[derive(Clone, Copy)]
pub struct Timeouts<'a> {
    /// The exit's `timeout` setting, or the default.
    configured: Duration,
    per_call: Duration,
    context: Option<&'a ExitContext>,
}

impl<'a> Timeouts<'a> {
    /// Gives each call the whole configured timeout. This is for segments and messages.
    pub fn full(configured: Duration, context: &'a ExitContext) -> Self {
        Self { configured, per_call: configured, context: Some(context) }
    }

    /// Gives each call no more than the default, because a handshake or a reload is waiting.
    pub fn capped(configured: Duration, context: Option<&'a ExitContext>) -> Self {
        Self { configured, per_call: configured.min(DEFAULT_TIMEOUT), context }
    }

    /// Returns the limit for a helper that is not inside a hook.
    pub fn between_calls(self) -> Duration {
        self.configured.clamp(MIN_LIMIT_BETWEEN_CALLS, DEFAULT_TIMEOUT)
    }

    /// Describes the limit that a helper has exceeded, if it has exceeded any.
    pub fn describe_exceeded(self, last_progress: Instant, in_call: bool) -> Option<String> {
        let limit = if in_call { self.per_call } else { self.between_calls() };
        if last_progress.elapsed() > limit {
            let setting = if limit == self.configured { "its `timeout` of " } else { "" };
            return Some(format!("hung for more than {setting}{}", duration(limit)));
        }
        let disconnected_at = self.context?.disconnected_at()?;
        (disconnected_at.max(last_progress).elapsed() > AFTER_DISCONNECT).then(|| {
            format!("hung for more than {} after its connection ended", duration(AFTER_DISCONNECT))
        })
    }
}
