//! Choosing how much to ask of a remote agent at a time.
//!
//! A batch is handed over once it has arrived whole, so that a broken connection leaves no message
//! both handed over and still on its queue. On a slow link a batch must therefore be small.

use std::time::{Duration, Instant};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery};

const FIRST_BATCH_BYTES: usize = 1 << 10;
const MAX_GROWTH: f64 = 4.0;
/// A batch is sized to arrive in this long, unless the round trip is so long that the link would
/// then stand idle for most of the time.
const TARGET_TIME: Duration = Duration::from_millis(200);
const MIN_ROUND_TRIPS_PER_BATCH: u32 = 4;

#[derive(Debug)]
pub(crate) struct BatchSizer {
    max_bytes: usize,
    /// This is `None` for an agent on this host, whose batches always have the full size.
    target_time: Option<Duration>,
    asked_at: Instant,
    /// The average size of the messages in the last batch.
    message_len: usize,
}

impl BatchSizer {
    /// `round_trip` is `None` for an agent on this host.
    pub fn new(round_trip: Option<Duration>) -> Self {
        Self {
            max_bytes: if round_trip.is_some() { FIRST_BATCH_BYTES } else { BATCH_BYTES },
            target_time: round_trip.map(|time| TARGET_TIME.max(time * MIN_ROUND_TRIPS_PER_BATCH)),
            asked_at: Instant::now(),
            message_len: FIRST_BATCH_BYTES,
        }
    }

    /// Notes that a batch is being asked for, and returns how many bytes it may have. An agent
    /// sends one message even if it is larger.
    pub fn begin(&mut self) -> usize {
        self.asked_at = Instant::now();
        self.max_bytes
    }

    /// Like [`Self::begin`], for a request that can limit only the number of messages.
    pub fn begin_counted(&mut self) -> usize {
        let max_bytes = self.begin();
        if self.target_time.is_some() { max_bytes.div_ceil(self.message_len) } else { usize::MAX }
    }

    /// Sizes the next batch by the time that this one has taken.
    pub fn finish(&mut self, batch: &[Delivery]) {
        let Some(target_time) = self.target_time else { return };
        let bytes: usize =
            batch.iter().map(|delivery| delivery.message.content.encoded().len()).sum();
        self.message_len = bytes.checked_div(batch.len()).unwrap_or(self.message_len).max(1);
        // A batch that is far from full has emptied the queue, and may have waited for messages.
        if bytes * 2 >= self.max_bytes {
            let factor = target_time.div_duration_f64(self.asked_at.elapsed()).min(MAX_GROWTH);
            self.max_bytes =
                ((bytes as f64 * factor) as usize).clamp(FIRST_BATCH_BYTES, BATCH_BYTES);
        }
    }
}
