//! Limiting the bytes on their way to the partner to what the network carries in a moment.
//!
//! Bytes that have been written wait in the buffers of the socket and of the path, and nothing can
//! overtake them there. So the sending end mixes pings into its data, and sees from each pong
//! how long the data has taken. It then keeps only as many bytes in transit as fill the network.
//!
//! Send exits may compress. Bytes count in full until the driver reports what the exits have made
//! of them, so data that does not compress cannot flood the buffers after data that does.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use xmitq_core::wire::{Frame, Window};

/// The limit aims to make bytes wait this long in buffers. An urgent message waits as long.
const TARGET_QUEUE_TIME: Duration = Duration::from_millis(500);
const INITIAL_LIMIT: usize = 16 << 10;
const MIN_LIMIT: usize = 2 * MIN_PART_SIZE;
/// The limit may always grow to this, even if the channel's window is smaller.
const LEAST_MAX_LIMIT: usize = 16 << 20;
/// The limit grows to at most this many times what has really been in transit. A traffic shaper
/// lets a first burst through at full speed, and that must not pass for the speed of the link.
const MAX_GROWTH: usize = 4;
/// A cut loses the bytes in buffers. So while a message continues after one cut, the limit allows
/// only this much beyond what fills the network twice.
const FRAGILE_QUEUE_BYTES: usize = 256 << 10;
const LIMITS_READ_AHEAD: usize = 16;
const PINGS_PER_LIMIT: usize = 4;
const MIN_PART_SIZE: usize = 1 << 10;
/// A broken connection loses the part that was arriving, so parts stay small on any network.
const MAX_PART_SIZE: usize = 256 << 10;
/// After this long without a pong, the limit no longer says much about the network.
const STALE_AFTER: Duration = Duration::from_secs(10);
const REMEASURE_INTERVAL: Duration = Duration::from_secs(300);
/// A limit that has fallen to its minimum may mean that the path has become longer, and not that it
/// is congested. The round trip is then measured this often.
const REMEASURE_INTERVAL_AT_MIN_LIMIT: Duration = Duration::from_secs(10);

/// Returns the most bytes that flow control ever lets be in transit.
pub fn max_in_transit(window: Window) -> usize {
    window.bytes.max(LEAST_MAX_LIMIT)
}

pub struct FlowControl {
    limit: usize,
    initial_limit: usize,
    max_limit: usize,
    /// The bytes that have been sent, and that no pong has yet shown to have arrived.
    in_transit: usize,
    sent_since_ping: usize,
    /// The pings that have no pong yet, oldest first.
    pings: VecDeque<Ping>,
    /// How many of `pings` have been through the send exits.
    packed_count: usize,
    /// The factor by which the send exits have lately shrunk the data, up to [`PINGS_PER_LIMIT`].
    compression: f64,
    last_pong_at: Instant,
    /// The round trip while none of this channel's bytes are waiting in buffers.
    round_trip: Option<Duration>,
    /// When the last [`Purpose::RoundTrip`] ping was sent.
    measured_at: Option<Instant>,
    /// The network has cut the message that is under way before.
    pub is_fragile: bool,
}

struct Ping {
    sent_at: Instant,
    /// The bytes that were sent between the ping before and this one.
    bytes: usize,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The ping crosses an empty network, to measure the round trip.
    RoundTrip,
    /// The ping follows `in_transit` bytes, to measure their rate. The send exits have since found
    /// that `saved` of those bytes need not cross.
    Rate { in_transit: usize, saved: usize },
    /// The ping was sent under another `max_rate`, so its time means nothing now.
    Outdated,
}

impl FlowControl {
    pub fn new(max_limit: usize, now: Instant) -> Self {
        Self {
            limit: INITIAL_LIMIT,
            initial_limit: INITIAL_LIMIT,
            max_limit,
            in_transit: 0,
            sent_since_ping: 0,
            pings: VecDeque::new(),
            packed_count: 0,
            compression: 1.0,
            last_pong_at: now,
            round_trip: None,
            measured_at: None,
            is_fragile: false,
        }
    }

    /// Returns how many bytes are worth fetching ahead, which is what crosses in some seconds.
    pub fn read_ahead(&self) -> usize {
        self.limit.saturating_mul(LIMITS_READ_AHEAD)
    }

    pub fn part_size(&self) -> usize {
        self.ping_interval().min(MAX_PART_SIZE)
    }

    /// Returns how many bytes may follow a ping before the next. That is never more than the limit.
    /// A ping ends a segment, and larger segments compress better, so data that compresses well
    /// gets fewer pings.
    fn ping_interval(&self) -> usize {
        (((self.limit / PINGS_PER_LIMIT) as f64 * self.compression) as usize).max(MIN_PART_SIZE)
    }

    pub fn round_trip(&self) -> Option<Duration> {
        self.round_trip
    }

    pub fn awaits_pong(&self) -> bool {
        !self.pings.is_empty()
    }

    /// Whether another part or message may be sent. The network must be left to empty before the
    /// round trip can be measured.
    pub fn has_room(&self, now: Instant) -> bool {
        let is_measuring =
            self.pings.front().is_some_and(|ping| ping.purpose == Purpose::RoundTrip);
        self.in_transit < self.limit && !is_measuring && !self.is_measurement_due(now)
    }

    /// Forgets the rate that has been measured, because `max_rate` has changed.
    pub fn set_max_rate(&mut self, max_rate: Option<u64>) {
        let at_max_rate =
            max_rate.map(|rate| (rate as f64 * TARGET_QUEUE_TIME.as_secs_f64()) as usize);
        self.initial_limit = at_max_rate.unwrap_or(usize::MAX).clamp(MIN_LIMIT, INITIAL_LIMIT);
        self.limit = self.initial_limit;
        for ping in self.pings.iter_mut().filter(|ping| ping.purpose != Purpose::RoundTrip) {
            ping.purpose = Purpose::Outdated;
        }
    }

    /// Returns a ping that is to be sent before any more data, if one is due.
    pub fn before_sending(&mut self, now: Instant) -> Option<Frame> {
        if self.pings.is_empty() {
            if now - self.last_pong_at >= STALE_AFTER {
                self.limit = self.limit.min(self.initial_limit);
            }
            if self.is_measurement_due(now) {
                self.measured_at = Some(now);
                return Some(self.ping(Purpose::RoundTrip, now));
            }
        }
        // The limit may have shrunk to less than what was sent since the last ping.
        self.record_sent(0, now)
    }

    /// Counts the bytes of a part or a message. Returns a ping to follow them, if one is due.
    pub fn record_sent(&mut self, bytes: usize, now: Instant) -> Option<Frame> {
        self.in_transit += bytes;
        self.sent_since_ping += bytes;
        (self.sent_since_ping >= self.ping_interval()).then(|| {
            // Any bytes beyond the limit were sent long ago, and say nothing about the rate.
            let in_transit = self.in_transit.min(self.limit + self.ping_interval());
            self.ping(Purpose::Rate { in_transit, saved: 0 }, now)
        })
    }

    /// Takes the size on the wire of the data before the next ping to have passed the send exits.
    pub fn note_packed(&mut self, wire_len: usize) {
        let Some(ping) = self.pings.get_mut(self.packed_count) else { return };
        if ping.purpose != Purpose::RoundTrip {
            let factor = ping.bytes as f64 / wire_len.max(1) as f64;
            self.compression = factor.clamp(1.0, PINGS_PER_LIMIT as f64);
        }
        let saving = ping.bytes.saturating_sub(wire_len);
        ping.bytes -= saving;
        self.in_transit -= saving;
        for ping in self.pings.range_mut(self.packed_count..) {
            if let Purpose::Rate { saved, .. } = &mut ping.purpose {
                *saved += saving;
            }
        }
        self.packed_count += 1;
    }

    /// Takes the reply to the oldest ping. Returns false if no ping awaits one.
    pub fn handle_pong(&mut self, now: Instant) -> bool {
        let Some(Ping { sent_at, bytes, purpose }) = self.pings.pop_front() else { return false };
        self.packed_count = self.packed_count.saturating_sub(1);
        self.in_transit -= bytes;
        self.last_pong_at = now;
        let elapsed = (now - sent_at).max(Duration::from_micros(1));
        match purpose {
            Purpose::RoundTrip => self.round_trip = Some(elapsed),
            Purpose::Rate { in_transit, saved } => {
                self.adjust_limit(in_transit, in_transit.saturating_sub(saved), elapsed);
            }
            Purpose::Outdated => {}
        }
        true
    }

    /// Moves the limit towards the amount that would have taken the target time to arrive.
    /// `in_transit` is what counted towards the limit, and `crossed` is what that took on the wire.
    fn adjust_limit(&mut self, in_transit: usize, crossed: usize, elapsed: Duration) {
        let round_trip = self.round_trip.unwrap_or(elapsed).min(elapsed);
        self.round_trip = Some(round_trip);
        let target = round_trip + TARGET_QUEUE_TIME.max(round_trip / 2);
        let ideal = (crossed as f64 * target.div_duration_f64(elapsed)) as usize;
        let limit = if elapsed > target {
            ideal
        } else {
            self.limit.max(ideal.min(in_transit.saturating_mul(MAX_GROWTH)))
        };
        let fills_network = (crossed as f64 * round_trip.div_duration_f64(elapsed)) as usize;
        let max_if_fragile = self.is_fragile.then(|| 2 * fills_network + FRAGILE_QUEUE_BYTES);
        self.limit =
            limit.min(max_if_fragile.unwrap_or(usize::MAX)).clamp(MIN_LIMIT, self.max_limit);
    }

    fn is_measurement_due(&self, now: Instant) -> bool {
        let is_at_min = self.limit == MIN_LIMIT && self.initial_limit > MIN_LIMIT;
        let interval = if is_at_min { REMEASURE_INTERVAL_AT_MIN_LIMIT } else { REMEASURE_INTERVAL };
        self.measured_at.is_none_or(|at| now >= at + interval)
    }

    fn ping(&mut self, purpose: Purpose, now: Instant) -> Frame {
        let bytes = std::mem::take(&mut self.sent_since_ping);
        self.pings.push_back(Ping { sent_at: now, bytes, purpose });
        Frame::Ping(self.round_trip)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sender that always has data, on a network with unlimited buffers.
    struct Network {
        flow: FlowControl,
        now: Instant,
        /// When the last byte that has been sent will have left the buffers.
        busy_until: Instant,
        pongs: VecDeque<Instant>,
        /// The factor by which a send exit shrinks the data.
        compression: usize,
        packed_since_ping: usize,
    }

    impl Network {
        fn new() -> Self {
            let now = Instant::now();
            Self {
                flow: FlowControl::new(16 << 20, now),
                now,
                busy_until: now,
                pongs: [].into(),
                compression: 1,
                packed_since_ping: 0,
            }
        }

        fn ping(&mut self, round_trip: Duration) {
            self.flow.note_packed(std::mem::take(&mut self.packed_since_ping));
            self.pongs.push_back(self.busy_until + round_trip);
        }

        /// Runs for a minute. Returns the share of the rate that was used, and the longest time
        /// that a part waited in buffers.
        fn run(&mut self, rate: f64, round_trip_millis: u64) -> (f64, Duration) {
            let round_trip = Duration::from_millis(round_trip_millis);
            let started = self.now;
            let mut sent = 0;
            let mut longest_wait = Duration::ZERO;
            while self.now - started < Duration::from_secs(60) {
                self.busy_until = self.busy_until.max(self.now);
                if self.flow.before_sending(self.now).is_some() {
                    self.ping(round_trip);
                }
                while self.flow.has_room(self.now) {
                    let part = self.flow.part_size();
                    let wire_len = part / self.compression;
                    sent += wire_len;
                    longest_wait = longest_wait.max(self.busy_until - self.now);
                    self.busy_until += Duration::from_secs_f64(wire_len as f64 / rate);
                    self.packed_since_ping += wire_len;
                    if self.flow.record_sent(part, self.now).is_some() {
                        self.ping(round_trip);
                    }
                }
                self.now = self.now.max(self.pongs.pop_front().expect("the sender is stuck"));
                assert!(self.flow.handle_pong(self.now));
            }
            (sent as f64 / rate / (self.now - started).as_secs_f64(), longest_wait)
        }
    }

    #[test]
    fn any_network_is_kept_full_and_its_buffers_short() {
        for rate in [8e3, 32e3, 250e3, 10e6] {
            for round_trip_millis in [0, 50, 600] {
                let mut network = Network::new();
                network.run(rate, round_trip_millis);
                let (share, wait) = network.run(rate, round_trip_millis);
                let case = format!("{rate} B/s, {round_trip_millis} ms: {share}, {wait:?}");
                assert!(share > 0.97 && wait < Duration::from_secs(1), "{case}");
            }
        }
    }

    #[test]
    fn data_that_does_not_compress_floods_nothing_after_data_that_does() {
        for round_trip_millis in [0, 600] {
            let mut network = Network { compression: 20, ..Network::new() };
            assert!(network.run(32e3, round_trip_millis).0 > 0.95);
            network.compression = 1;
            let (share, wait) = network.run(32e3, round_trip_millis);
            assert!(share > 0.95 && wait < Duration::from_millis(1500), "{share}, {wait:?}");
        }
    }

    #[test]
    fn a_fragile_network_is_kept_full_with_little_to_lose() {
        for round_trip_millis in [0, 50] {
            let mut network = Network::new();
            network.flow.is_fragile = true;
            let (share, wait) = network.run(10e6, round_trip_millis);
            assert!(share > 0.97 && wait < Duration::from_millis(100), "{share}, {wait:?}");
        }
    }

    #[test]
    fn the_limit_follows_a_network_that_becomes_slower_or_longer() {
        let mut network = Network::new();
        network.run(1e6, 10);
        network.run(32e3, 10);
        assert!(network.run(32e3, 10).1 < Duration::from_secs(1));
        network.run(32e3, 1500);
        assert!(network.run(32e3, 1500).0 > 0.97);
    }
}
