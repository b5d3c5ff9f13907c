//! Sharing one agent's memory among its connections.
//!
//! A whole window for each of a thousand partners would take gigabytes, and the first partners to
//! fill theirs would keep the rest waiting. So each connection uses only a part of its window,
//! which it borrows from a common pool. A connection whose messages cannot move on withdraws from
//! the pool when others need it, and has to earn its share again.

use crate::output::Tally;
use std::ops::{Add, Sub};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::wire::Window;

/// The pool counts in parts, and one window has this many.
const PARTS_PER_WINDOW: usize = 1024;
/// Up to this many busy connections have a whole window each. More divide that amount among them.
const FULL_WINDOWS: usize = 4;
/// The pool is larger than [`FULL_WINDOWS`], because a connection takes time to release what it
/// holds.
const POOL_PARTS: usize = 6 * PARTS_PER_WINDOW;
/// A window of this size needs nothing from the pool, so every connection can always move.
pub const MIN_WINDOW: Window = Window { messages: 64, bytes: 32 << 10 };
/// A connection is busy for this long after it has had half of [`MIN_WINDOW`] in flight, or has
/// moved that much within this time.
const BUSY_PERIOD: Duration = Duration::from_secs(2);

/// The memory that the connections of one agent share. Clones refer to the same pool.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Usage>>);

impl Pool {
    /// Returns a pool that other connections compete for, though they leave a whole window free.
    #[cfg(any(test, feature = "testing"))]
    pub fn contended() -> Self {
        let others = Usage {
            connections: 0,
            busy_connections: 0,
            borrowed_parts: POOL_PARTS - PARTS_PER_WINDOW,
        };
        Self(Arc::new(Mutex::new(others)))
    }

    fn lock(&self) -> MutexGuard<'_, Usage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The use that one or more connections make of the pool.
#[derive(Clone, Copy, Default)]
struct Usage {
    connections: usize,
    busy_connections: usize,
    borrowed_parts: usize,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            connections: self.connections + other.connections,
            busy_connections: self.busy_connections + other.busy_connections,
            borrowed_parts: self.borrowed_parts + other.borrowed_parts,
        }
    }
}

impl Sub for Usage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            connections: self.connections - other.connections,
            busy_connections: self.busy_connections - other.busy_connections,
            borrowed_parts: self.borrowed_parts - other.borrowed_parts,
        }
    }
}

/// One connection's share of the pool.
pub struct WindowShare {
    pool: Pool,
    /// The whole window that the two ends agreed in their handshake.
    agreed: Window,
    /// What this connection has added to the pool's total.
    usage: Usage,
    busy_until: Option<Instant>,
    /// What has been confirmed since `recent_since`.
    recent: Tally,
    recent_since: Instant,
    /// After a withdrawal, the share is limited to what has been confirmed since the connection was
    /// last blocked. So a partner whose queue keeps filling up is not sent the same messages again
    /// and again.
    earned: Option<Tally>,
    /// The connection has given back what it held, and has been granted nothing since.
    is_withdrawn: bool,
}

impl WindowShare {
    pub fn new(pool: Pool, agreed: Window, now: Instant) -> Self {
        Self {
            pool,
            agreed,
            usage: Usage::default(),
            busy_until: None,
            recent: Tally::default(),
            recent_since: now,
            earned: None,
            is_withdrawn: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.busy_until.is_some()
    }

    /// Returns when the connection stops being busy, unless more messages move.
    pub fn busy_until(&self) -> Option<Instant> {
        self.busy_until
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn
    }

    /// Whether some busy connection gets less than a whole window, or soon would.
    pub fn is_contended(&self) -> bool {
        let total = self.pool.lock();
        total.busy_connections > FULL_WINDOWS
            || total.borrowed_parts > FULL_WINDOWS * PARTS_PER_WINDOW
    }

    /// Notes that the connection needs no share, because the whole messages that it holds are no
    /// more than [`MIN_WINDOW`] admits. The pool never counts messages that are under way in parts.
    pub fn withdraw(&mut self) {
        self.earned = Some(Tally::default());
        self.is_withdrawn = true;
    }

    /// Takes away what a connection has earned, because its messages cannot move on.
    pub fn note_blocked(&mut self) {
        if let Some(earned) = &mut self.earned {
            *earned = Tally::default();
        }
    }

    /// Returns how much may be in flight from now on. `confirmed` is what has been confirmed since
    /// the last call.
    pub fn update(&mut self, in_flight: Window, confirmed: Tally, now: Instant) -> Window {
        self.update_busy(in_flight, confirmed, now);
        let earned_parts = self.earned_parts();
        self.is_withdrawn &= earned_parts == 0;
        if let Some(earned) = self.earned.as_mut().filter(|_| earned_parts < PARTS_PER_WINDOW) {
            earned.messages += confirmed.messages;
            earned.bytes += confirmed.bytes;
        } else {
            self.earned = None;
        }

        let mut total = self.pool.lock();
        let others = *total - self.usage;
        let parts = self.fair_parts(others).min(earned_parts);
        // Rounded down to a power of two, the share seldom changes, so the partner is seldom told.
        let granted = parts.checked_ilog2().map_or(0, |power| 1 << power);
        self.usage = Usage { connections: 1, ..Usage::default() };
        if !self.is_withdrawn {
            self.usage.busy_connections = self.is_busy().into();
            self.usage.borrowed_parts = granted.max(self.parts_in_use(in_flight));
        }
        *total = others + self.usage;

        let scale = |whole: usize, min| (whole * granted / PARTS_PER_WINDOW).max(min).min(whole);
        Window {
            messages: scale(self.agreed.messages, MIN_WINDOW.messages),
            bytes: scale(self.agreed.bytes, MIN_WINDOW.bytes),
        }
    }

    /// Returns how many parts this connection may have, given the usage of all the others.
    fn fair_parts(&self, others: Usage) -> usize {
        if !self.is_busy() && others.connections >= FULL_WINDOWS {
            return 0;
        }
        let busy_connections = others.busy_connections + usize::from(self.is_busy());
        let equal_share = FULL_WINDOWS * PARTS_PER_WINDOW / busy_connections.max(1);
        let available = POOL_PARTS.saturating_sub(others.borrowed_parts);
        equal_share.min(PARTS_PER_WINDOW).min(available)
    }

    /// Returns the most parts that this connection has earned.
    fn earned_parts(&self) -> usize {
        self.earned.map_or(PARTS_PER_WINDOW, |earned| {
            self.to_parts(Window {
                messages: earned.messages as usize,
                bytes: earned.bytes as usize,
            })
        })
    }

    /// Returns how many parts the messages in flight take. Small amounts are free.
    fn parts_in_use(&self, in_flight: Window) -> usize {
        let Window { messages, bytes } = in_flight;
        if messages <= 2 * MIN_WINDOW.messages && bytes <= 2 * MIN_WINDOW.bytes {
            return 0;
        }
        self.to_parts(in_flight)
    }

    fn to_parts(&self, Window { messages, bytes }: Window) -> usize {
        let by_messages = messages * PARTS_PER_WINDOW / self.agreed.messages;
        let by_bytes = bytes * PARTS_PER_WINDOW / self.agreed.bytes;
        by_messages.max(by_bytes).min(PARTS_PER_WINDOW)
    }

    fn update_busy(&mut self, in_flight: Window, confirmed: Tally, now: Instant) {
        if self.recent_since + BUSY_PERIOD <= now {
            self.reset_recent(now);
        }
        self.recent.messages += confirmed.messages;
        self.recent.bytes += confirmed.bytes;
        let messages = in_flight.messages + self.recent.messages as usize;
        let bytes = in_flight.bytes + self.recent.bytes as usize;
        if 2 * messages >= MIN_WINDOW.messages || 2 * bytes >= MIN_WINDOW.bytes {
            self.busy_until = Some(now + BUSY_PERIOD);
            self.reset_recent(now);
        } else if self.busy_until.is_some_and(|until| until <= now) {
            self.busy_until = None;
        }
    }

    fn reset_recent(&mut self, now: Instant) {
        self.recent = Tally::default();
        self.recent_since = now;
    }
}

impl Drop for WindowShare {
    fn drop(&mut self) {
        let mut total = self.pool.lock();
        *total = *total - self.usage;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT_WINDOW: Window = Window { messages: 32_000, bytes: 16 << 20 };
    const NOTHING: Window = Window { messages: 0, bytes: 0 };

    fn open(pool: &Pool, count: usize, now: Instant) -> Vec<WindowShare> {
        let mut shares: Vec<_> =
            (0..count).map(|_| WindowShare::new(pool.clone(), DEFAULT_WINDOW, now)).collect();
        update_all(&mut shares, NOTHING, now);
        shares
    }

    /// Updates every share twice, so that each has seen the others, and returns their windows.
    fn update_all(shares: &mut [WindowShare], in_flight: Window, now: Instant) -> Vec<Window> {
        for share in shares.iter_mut() {
            share.update(in_flight, Tally::default(), now);
        }
        shares.iter_mut().map(|share| share.update(in_flight, Tally::default(), now)).collect()
    }

    #[test]
    fn a_few_have_their_whole_windows_and_those_that_have_gone_do_not_count() {
        let pool = Pool::default();
        let now = Instant::now();
        update_all(&mut open(&pool, 100, now), DEFAULT_WINDOW, now);
        let mut few = open(&pool, FULL_WINDOWS, now);
        assert_eq!(update_all(&mut few, NOTHING, now), [DEFAULT_WINDOW; FULL_WINDOWS]);
        assert_eq!(update_all(&mut few, DEFAULT_WINDOW, now), [DEFAULT_WINDOW; FULL_WINDOWS]);
    }

    #[test]
    fn among_many_the_busy_divide_the_pool_and_give_it_back() {
        let now = Instant::now();
        let mut all = open(&Pool::default(), 1000, now);
        assert_eq!(update_all(&mut all, NOTHING, now), [MIN_WINDOW; 1000]);
        assert_eq!(update_all(&mut all[..1], MIN_WINDOW, now), [DEFAULT_WINDOW]);
        let sixteenth = Window { messages: 2000, bytes: 1 << 20 };
        assert_eq!(update_all(&mut all[..64], MIN_WINDOW, now), [sixteenth; 64]);
        assert_eq!(update_all(&mut all, NOTHING, now + BUSY_PERIOD), [MIN_WINDOW; 1000]);
    }

    #[test]
    fn a_long_line_is_busy_though_little_is_held_at_a_time() {
        let now = Instant::now();
        let mut all = open(&Pool::default(), 10, now);
        let mut move_1k = |at| all[0].update(NOTHING, Tally { messages: 1, bytes: 1 << 10 }, at);
        assert!((0..50).all(|step| move_1k(now + BUSY_PERIOD * step / 8) == MIN_WINDOW));
        assert_eq!((0..16).map(|_| move_1k(now + BUSY_PERIOD * 9)).last(), Some(DEFAULT_WINDOW));
    }

    #[test]
    fn connections_that_withdraw_leave_the_pool_to_the_others_and_earn_their_share_again() {
        let now = Instant::now();
        let mut all = open(&Pool::default(), 9, now);
        let (paused, healthy) = all.split_at_mut(8);
        update_all(paused, DEFAULT_WINDOW, now);
        assert_eq!(update_all(healthy, MIN_WINDOW, now), [MIN_WINDOW]);
        assert!(paused[0].is_contended());

        paused.iter_mut().for_each(WindowShare::withdraw);
        assert_eq!(update_all(paused, MIN_WINDOW, now), [MIN_WINDOW; 8]);
        assert_eq!(update_all(healthy, MIN_WINDOW, now), [DEFAULT_WINDOW]);

        paused[0].update(MIN_WINDOW, Tally { messages: 1, bytes: 1 << 20 }, now);
        assert_eq!(update_all(&mut paused[..1], MIN_WINDOW, now)[0].bytes, 1 << 20);
        paused[0].note_blocked();
        assert_eq!(update_all(&mut paused[..1], MIN_WINDOW, now), [MIN_WINDOW]);
    }

    #[test]
    fn connections_that_fill_their_windows_and_pause_stay_within_the_pool() {
        let pool = Pool::default();
        let now = Instant::now();
        let mut paused = Vec::new();
        let mut bytes = 0;
        for _ in 0..1000 {
            let mut share = open(&pool, 1, now);
            let granted = update_all(&mut share, MIN_WINDOW, now)[0];
            update_all(&mut share, granted, now);
            bytes += granted.bytes;
            paused.push(share);
        }
        assert!(
            bytes <= POOL_PARTS / PARTS_PER_WINDOW * DEFAULT_WINDOW.bytes + 1000 * MIN_WINDOW.bytes,
            "{bytes}"
        );
    }
}
