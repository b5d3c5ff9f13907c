//! How long to wait before the next attempt to connect.

use std::time::Duration;

/// A delay that doubles after each failure, up to a maximum.
pub struct Backoff {
    min: Duration,
    max: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(min: Duration, max: Duration) -> Self {
        Self { min, max, failures: 0 }
    }

    /// Counts a failure, and returns how long to wait. `jitter` is a random number from 0 to 1,
    /// which keeps many agents from reconnecting in step.
    pub fn next(&mut self, jitter: f64) -> Duration {
        let full = self.min.saturating_mul(1 << self.failures.min(31)).min(self.max);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(0.5 + jitter / 2.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
