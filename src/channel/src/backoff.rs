//! How long to wait before the next attempt.

use std::time::Duration;

/// Doubles up to a cap. Jitter keeps many agents from calling back in step.
pub struct Backoff {
    min: Duration,
    max: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(min: Duration, max: Duration) -> Self {
        Self { min, max, failures: 0 }
    }

    /// `random` is between 0 and 1.
    pub fn next(&mut self, random: f64) -> Duration {
        let full = self.min.saturating_mul(1 << self.failures.min(31)).min(self.max);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(0.5 + random / 2.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
