//! Measuring how many bytes have moved per second lately.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(5);
/// A first burst is spread over at least this long, so that it does not pass for a high rate.
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const BUCKET: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct RateMeter {
    /// The start of each bucket of the last two periods, and the bytes in it.
    buckets: VecDeque<(Instant, u64)>,
}

impl RateMeter {
    pub fn add(&mut self, bytes: u64, now: Instant) {
        match self.buckets.back_mut() {
            _ if bytes == 0 => {}
            Some((start, total)) if now < *start + BUCKET => *total += bytes,
            _ => {
                while self.buckets.pop_front_if(|(start, _)| *start + 2 * PERIOD < now).is_some() {}
                self.buckets.push_back((now, bytes));
            }
        }
    }

    /// Returns the bytes per second over the last period, or since they began to move if that was
    /// more recently.
    pub fn rate(&self, now: Instant) -> f64 {
        let Some(&(first, _)) = self.buckets.front() else { return 0.0 };
        let recent = self.buckets.iter().filter(|(start, _)| *start + PERIOD > now);
        let bytes: u64 = recent.map(|(_, bytes)| bytes).sum();
        bytes as f64 / (now - first).clamp(SHORTEST_PERIOD, PERIOD).as_secs_f64()
    }
}

#[test]
fn the_rate_is_right_soon_after_a_start_and_falls_to_zero_after_a_stop() {
    let start = Instant::now();
    let at = |tenths: u32| start + BUCKET * tenths;
    let mut meter = RateMeter::default();
    for tenths in 0..300 {
        if tenths >= 20 {
            assert!((meter.rate(at(tenths)) - 1000.0).abs() <= 20.0, "{tenths}");
        }
        meter.add(100, at(tenths));
    }
    assert_eq!(meter.rate(at(350)), 0.0);
}
