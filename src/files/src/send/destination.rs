//! The legs that go to one address, and how much may be on its way there.
//!
//! The window runs from end to end, so it bounds what every store on the route holds. It follows
//! the rate of the receipts: a fast route stays busy, and a slow or dead one holds little.

use super::transfer::{Leg, LegKey, Phase};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::rate_meter::RateMeter;

/// With its other fields, a chunk stays within 256 KiB, which a fast channel sends in one piece.
const CHUNK_SIZE: usize = 252 << 10;
const MIN_CHUNK_SIZE: usize = 4 << 10;
const MIN_WINDOW: u64 = 1_000_000;
const MAX_WINDOW: u64 = 64 << 20;
/// The destinations share this much, but each gets at least [`MIN_WINDOW`].
const ALL_WINDOWS: u64 = 128 << 20;
/// The window holds as much as the receiver confirms in this many seconds.
const WINDOW_SECONDS: f64 = 2.0;
/// Each file counts as this much larger, so that the window also bounds the number of small files.
pub const FILE_OVERHEAD: u64 = 1 << 10;
/// This many large files move to one destination at a time. Small files move beside them.
pub const MAX_LARGE_FILES: usize = 4;
pub const MAX_MESSAGES_PER_COMMIT: usize = 500;

/// After this long without a receipt, the sender looks for the cause.
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(30);
const MAX_QUERY_INTERVAL: Duration = Duration::from_secs(15 * 60);
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

pub struct Destination {
    /// The legs that have more to send, oldest first. A small file fits in one chunk.
    pub small: BTreeSet<LegKey>,
    pub large: BTreeSet<LegKey>,
    /// The legs that are owed a receipt.
    pub flights: BTreeMap<LegKey, Flight>,
    pub rate: RateMeter,
    pub chunk_size: usize,
    /// This drops to 1 after a refusal, so that a queue with a small `max_depth` can be used.
    pub max_messages: usize,
    /// Why this agent last refused a put, and when to try again.
    pub refusal: Option<(Refusal, Instant)>,
    /// What the last probe found in the way of the messages or of their receipts. The reason
    /// `Expired` means that the route is open, but has been silent for long.
    pub obstacle: Option<Refusal>,
    /// Legs that ended while the route was blocked have left this many bytes in a queue.
    abandoned: u64,
    /// When the last receipt came, or when one first became due.
    pub heard: Instant,
    /// This is `None` while a probe is under way.
    next_probe: Option<Instant>,
    /// The puts are numbered. The route keeps them in order, so a put before the last one that was
    /// answered should have been answered too.
    last_put: u64,
    last_answered: u64,
}

pub struct Flight {
    pub bytes: u64,
    pub is_small: bool,
    last_put: u64,
    next_query: Instant,
    query_interval: Duration,
}

pub fn is_small(size: u64) -> bool {
    size <= CHUNK_SIZE as u64
}

impl Default for Destination {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            small: BTreeSet::new(),
            large: BTreeSet::new(),
            flights: BTreeMap::new(),
            rate: RateMeter::default(),
            chunk_size: CHUNK_SIZE,
            max_messages: MAX_MESSAGES_PER_COMMIT,
            refusal: None,
            obstacle: None,
            abandoned: 0,
            heard: now,
            next_probe: Some(now + RECEIPT_TIMEOUT),
            last_put: 0,
            last_answered: 0,
        }
    }
}

impl Destination {
    /// Takes note of a leg's new state. Its file has `size` bytes.
    pub fn update(&mut self, key: LegKey, leg: &Leg, size: u64) {
        let waiting = if is_small(size) { &mut self.small } else { &mut self.large };
        if leg.phase == Phase::Sending {
            waiting.insert(key);
        } else {
            waiting.remove(&key);
        }
        let is_owed = leg.phase == Phase::Sent || (leg.is_under_way() && leg.sent > leg.stored);
        if !is_owed {
            if let Some(flight) = self.flights.remove(&key).filter(|_| self.is_blocked()) {
                self.abandoned += flight.bytes;
            }
            return;
        }
        let now = Instant::now();
        if self.flights.is_empty() {
            self.start_silence(now);
        }
        let flight = self.flights.entry(key).or_insert(Flight {
            bytes: 0,
            is_small: is_small(size),
            last_put: 0,
            next_query: now + RECEIPT_TIMEOUT,
            query_interval: RECEIPT_TIMEOUT,
        });
        flight.bytes = leg.sent.saturating_sub(leg.stored) + FILE_OVERHEAD;
    }

    pub fn has_legs(&self) -> bool {
        !(self.small.is_empty() && self.large.is_empty() && self.flights.is_empty())
    }

    /// Whether nothing would be lost by forgetting this destination.
    pub fn is_idle(&self) -> bool {
        !self.has_legs() && self.abandoned == 0
    }

    /// Whether the obstacle is on the route, and is not just a long silence.
    pub fn is_blocked(&self) -> bool {
        self.obstacle.as_ref().is_some_and(|why| why.reason != Reason::Expired)
    }

    /// Returns how many more bytes may be put now, if `busy` destinations have something to do.
    pub fn room(&self, busy: usize, now: Instant) -> u64 {
        if self.refusal.as_ref().is_some_and(|(_, until)| now < *until) {
            return 0;
        }
        let share = (ALL_WINDOWS / busy.max(1) as u64).clamp(MIN_WINDOW, MAX_WINDOW);
        let window = share.min(MIN_WINDOW + (self.rate.rate(now) * WINDOW_SECONDS) as u64);
        let in_flight: u64 = self.flights.values().map(|flight| flight.bytes).sum();
        window.saturating_sub(in_flight + self.abandoned)
    }

    pub fn note_put(&mut self, key: LegKey) {
        self.last_put += 1;
        if let Some(flight) = self.flights.get_mut(&key) {
            flight.last_put = self.last_put;
        }
    }

    pub fn note_commit(&mut self) {
        self.refusal = None;
        self.max_messages = MAX_MESSAGES_PER_COMMIT.min(self.max_messages * 2);
    }

    pub fn note_refusal(&mut self, why: Refusal) {
        let pause = if self.max_messages == 1 { REFUSAL_PAUSE } else { Duration::ZERO };
        self.refusal = Some((why, Instant::now() + pause));
        self.max_messages = 1;
    }

    /// Makes chunks smaller, after a body of `len` bytes was too big for the route. Returns false
    /// if they are as small as they can be.
    pub fn shrink_chunks(&mut self, len: usize) -> bool {
        self.chunk_size = self.chunk_size.min(len / 4).max(MIN_CHUNK_SIZE);
        len > 2 * MIN_CHUNK_SIZE
    }

    /// Takes note of a receipt that confirms `bytes` more of a leg.
    pub fn note_receipt(&mut self, key: LegKey, bytes: u64, answers_all: bool) {
        let now = Instant::now();
        self.rate.add(bytes, now);
        self.start_silence(now);
        self.set_obstacle(None);
        if let Some(flight) = self.flights.get(&key).filter(|_| answers_all) {
            self.last_answered = self.last_answered.max(flight.last_put);
        }
    }

    fn start_silence(&mut self, now: Instant) {
        self.heard = now;
        self.next_probe = self.next_probe.map(|_| now + RECEIPT_TIMEOUT);
    }

    fn set_obstacle(&mut self, obstacle: Option<Refusal>) {
        // Silence means nothing while no receipt is owed.
        self.obstacle =
            obstacle.filter(|why| why.reason != Reason::Expired || !self.flights.is_empty());
        if !self.is_blocked() {
            self.abandoned = 0;
        }
    }

    /// Returns whether the caller must probe the route now.
    pub fn begin_probe(&mut self, now: Instant) -> bool {
        let is_in_doubt = !self.flights.is_empty() || self.obstacle.is_some();
        is_in_doubt && self.next_probe.take_if(|due| *due <= now).is_some()
    }

    /// Takes note of what a probe has found. Returns false if a receipt has made that outdated.
    pub fn end_probe(&mut self, began: Instant, obstacle: Option<Refusal>) -> bool {
        let now = Instant::now();
        self.next_probe =
            Some(now + ((now - self.heard) / 4).clamp(RECEIPT_TIMEOUT, MAX_PROBE_INTERVAL));
        let is_current = self.heard <= began;
        if is_current {
            self.set_obstacle(obstacle);
        }
        is_current
    }

    /// Returns the legs whose receipts must be asked for again. Those are the legs that a later one
    /// has overtaken and, `with_oldest`, the leg that has waited longest. Its answer then overtakes
    /// the rest, so a silent destination costs only one query at a time.
    pub fn take_due_queries(&mut self, with_oldest: bool, now: Instant) -> Vec<LegKey> {
        let oldest = self.flights.keys().next().copied().filter(|_| with_oldest);
        let mut due = Vec::new();
        for (&key, flight) in &mut self.flights {
            let is_suspect = flight.last_put < self.last_answered || Some(key) == oldest;
            if is_suspect && flight.next_query <= now {
                flight.query_interval = MAX_QUERY_INTERVAL.min(flight.query_interval * 2);
                flight.next_query = now + flight.query_interval;
                self.last_put += 1;
                flight.last_put = self.last_put;
                due.push(key);
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::TransferId;

    const SIZE: u64 = 1 << 30;

    fn key(id: u64) -> LegKey {
        LegKey { transfer: TransferId(id), index: 0 }
    }

    fn put(destination: &mut Destination, id: u64, sent: u64) {
        destination.update(key(id), &Leg { sent, ..Leg::default() }, SIZE);
        destination.note_put(key(id));
    }

    #[test]
    fn the_window_grows_with_the_receipts_up_to_a_share() {
        let mut destination = Destination::default();
        assert_eq!(destination.room(1, Instant::now()), MIN_WINDOW);
        destination.note_receipt(key(1), SIZE, false);
        let now = Instant::now();
        assert_eq!(destination.room(1, now), MAX_WINDOW);
        assert_eq!(destination.room(32, now), ALL_WINDOWS / 32);
        assert_eq!(destination.room(1, now + Duration::from_secs(60)), MIN_WINDOW);
    }

    #[test]
    fn files_that_end_while_the_route_is_blocked_still_fill_the_window() {
        let mut destination = Destination::default();
        put(&mut destination, 1, MIN_WINDOW);
        destination.end_probe(Instant::now(), Some(Reason::ChannelDown.because("down")));
        let ended = Leg { phase: Phase::Failed("changed".into()), ..Leg::default() };
        destination.update(key(1), &ended, SIZE);
        assert_eq!(destination.room(1, Instant::now()), 0);
        assert!(!destination.is_idle());
        destination.end_probe(Instant::now(), Some(Reason::Expired.because("open, but silent")));
        assert_eq!(destination.room(1, Instant::now()), MIN_WINDOW);
        assert!(destination.is_idle() && destination.obstacle.is_none());
    }

    #[test]
    fn silence_costs_one_query_and_its_answer_brings_on_the_rest() {
        let mut destination = Destination::default();
        (1..=3).for_each(|id| put(&mut destination, id, 10));
        let later = Instant::now() + RECEIPT_TIMEOUT;
        assert_eq!(destination.take_due_queries(false, later), []);
        assert_eq!(destination.take_due_queries(true, later), [key(1)]);
        assert_eq!(destination.take_due_queries(true, later), []);
        destination.note_receipt(key(1), 10, true);
        assert_eq!(destination.take_due_queries(false, later), [key(2), key(3)]);
    }
}
