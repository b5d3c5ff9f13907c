//! Slowing the bytes on a connection to `max_rate`, and counting them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// A paced connection moves a slice at least this often, so that its load on the network is even.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// Timers fire late. The pacer may make up for this much lost time with a burst.
const SLACK: Duration = Duration::from_millis(20);
const TLS_RECORD_SIZE: usize = 16 << 10;
/// TLS 1.3 adds a header, a content type and an authentication tag to each record.
const TLS_RECORD_OVERHEAD: usize = 22;

/// What a connection's driver shares with the task that moves its messages' bytes.
#[derive(Default)]
pub(super) struct Flow {
    /// The rate in bytes per second, or zero for no limit.
    rate: AtomicU64,
    unreported_bytes: AtomicU64,
    /// For each ping that has passed the send exits, the bytes that they made of its data.
    packed: Mutex<Vec<usize>>,
    pub has_packed: Notify,
}

impl Flow {
    pub fn rate(&self) -> Option<u64> {
        Some(self.rate.load(Ordering::Relaxed)).filter(|&rate| rate > 0)
    }

    pub fn set_rate(&self, rate: Option<u64>) {
        self.rate.store(rate.unwrap_or(0), Ordering::Relaxed);
    }

    pub fn report_packed(&self, len: usize) {
        self.packed.lock().unwrap_or_else(PoisonError::into_inner).push(len);
        self.has_packed.notify_one();
    }

    pub fn take_packed(&self) -> Vec<usize> {
        std::mem::take(&mut self.packed.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns how many bytes have moved since the last call.
    pub fn take_bytes(&self) -> u64 {
        self.unreported_bytes.swap(0, Ordering::Relaxed)
    }
}

pub(super) struct Pacer {
    pub flow: Arc<Flow>,
    gap: Duration,
    has_tls: bool,
    next_slice_at: Instant,
}

impl Pacer {
    pub fn new(flow: Arc<Flow>, heartbeat: Duration, has_tls: bool) -> Self {
        // The partner must not take the gap between two slices for silence.
        let gap = LONGEST_GAP.min(heartbeat / 2);
        Self { flow, gap, has_tls, next_slice_at: Instant::now() }
    }

    /// Waits until the next slice is due, and returns how many bytes it may have.
    pub async fn next_slice(&self, rate: Option<u64>) -> usize {
        let Some(rate) = rate else { return usize::MAX };
        if self.next_slice_at > Instant::now() {
            sleep_until(self.next_slice_at).await;
        }
        (rate as f64 * self.gap.as_secs_f64()).ceil() as usize
    }

    /// Counts a slice that has moved.
    pub fn record(&mut self, len: usize, rate: Option<u64>) {
        let records = if self.has_tls { len.div_ceil(TLS_RECORD_SIZE) } else { 0 };
        let wire_len = len + records * TLS_RECORD_OVERHEAD;
        self.flow.unreported_bytes.fetch_add(wire_len as u64, Ordering::Relaxed);
        if let Some(rate) = rate {
            let now = Instant::now();
            let start = self.next_slice_at.max(now.checked_sub(SLACK).unwrap_or(now));
            self.next_slice_at = start + Duration::from_secs_f64(wire_len as f64 / rate as f64);
        }
    }
}
