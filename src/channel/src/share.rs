//! Sharing one agent's memory among its connections.
//!
//! A whole window for each of a thousand partners would take gigabytes, and the first to fill theirs
//! would keep the rest waiting. So each connection uses a part of its window, from a common pool.

use super::Tally;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::wire::Window;

/// Parts are counted in these fractions of a window.
const WHOLE: usize = 1024;
/// This many busy connections have a whole window each. More divide that much among them.
const FEW: usize = 4;
/// More than that, since a connection that has paused cannot give back what it holds.
const POOL: usize = 6 * WHOLE;
/// Needs nothing from the pool, so every connection can always move.
const LEAST: Window = Window { messages: 64, bytes: 32 << 10 };
/// A connection is busy for this long after it has held half of the least, or moved as much in this time.
const SPELL: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Totals>>);

#[derive(Clone, Copy, Default)]
struct Totals {
    open: usize,
    busy: usize,
    lent: usize,
}

/// One connection's part.
pub struct Share {
    pool: Pool,
    whole: Window,
    /// What the pool has counted for it.
    counted: Totals,
    busy_until: Option<Instant>,
    /// What has moved since that time.
    lately: (Tally, Instant),
}

impl Share {
    pub fn new(pool: Pool, whole: Window, now: Instant) -> Self {
        let (counted, busy_until, moved) = Default::default();
        Self { pool, whole, counted, busy_until, lately: (moved, now) }
    }

    /// How much may be in flight from now on. `held` is in flight, and `moved` has landed since the last call.
    pub fn window(&mut self, held: Window, moved: Tally, now: Instant) -> Window {
        self.watch(held, moved, now);
        let (is_busy, whole) = (self.busy_until.is_some(), self.whole);
        let in_use = (held.bytes * WHOLE / whole.bytes).max(held.messages * WHOLE / whole.messages);
        let mut part = 0;
        self.recount(|others| {
            let busy = others.busy + usize::from(is_busy);
            let wanted = if is_busy || others.open < FEW { FEW * WHOLE / busy.max(1) } else { 0 };
            // A power of two seldom changes, so the partner seldom has to be told.
            let most = wanted.min(WHOLE).min(POOL.saturating_sub(others.lent));
            part = most.checked_ilog2().map_or(0, |power| 1 << power);
            let is_over_least = held.bytes > 2 * LEAST.bytes || held.messages > 2 * LEAST.messages;
            let lent = part.max(if is_over_least { in_use.min(WHOLE) } else { 0 });
            Totals { open: 1, busy: is_busy.into(), lent }
        });
        let of = |whole: usize, least| (whole * part / WHOLE).max(least).min(whole);
        Window { messages: of(whole.messages, LEAST.messages), bytes: of(whole.bytes, LEAST.bytes) }
    }

    /// When it stops being busy, unless more moves.
    pub fn timer(&self) -> Option<Instant> {
        self.busy_until
    }

    fn watch(&mut self, held: Window, moved: Tally, now: Instant) {
        let (lately, since) = &mut self.lately;
        if *since + SPELL <= now {
            (*lately, *since) = (Tally::default(), now);
        }
        lately.messages += moved.messages;
        lately.bytes += moved.bytes;
        let (messages, bytes) = (lately.messages as usize, lately.bytes as usize);
        if 2 * (held.messages + messages) >= LEAST.messages
            || 2 * (held.bytes + bytes) >= LEAST.bytes
        {
            (self.busy_until, self.lately) = (Some(now + SPELL), (Tally::default(), now));
        }
        self.busy_until.take_if(|until| *until <= now);
    }

    /// `count` is given the totals of all other connections.
    fn recount(&mut self, count: impl FnOnce(Totals) -> Totals) {
        let mut all = self.pool.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Totals { open, busy, lent } = self.counted;
        let others = Totals { open: all.open - open, busy: all.busy - busy, lent: all.lent - lent };
        self.counted = count(others);
        let Totals { open, busy, lent } = self.counted;
        *all =
            Totals { open: others.open + open, busy: others.busy + busy, lent: others.lent + lent };
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.recount(|_| Totals::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Window = Window { messages: 32_000, bytes: 16 << 20 };
    const NOTHING: Window = Window { messages: 0, bytes: 0 };

    fn open(pool: &Pool, count: usize, now: Instant) -> Vec<Share> {
        let mut shares: Vec<_> = (0..count).map(|_| Share::new(pool.clone(), USUAL, now)).collect();
        settle(&mut shares, NOTHING, now);
        shares
    }

    /// Twice round, so that each has seen the others.
    fn settle(shares: &mut [Share], held: Window, now: Instant) -> Vec<Window> {
        let mut round =
            || shares.iter_mut().map(|it| it.window(held, Tally::default(), now)).collect();
        let _: Vec<_> = round();
        round()
    }

    #[test]
    fn a_few_have_their_whole_windows_and_those_that_have_gone_do_not_count() {
        let (pool, now) = (Pool::default(), Instant::now());
        settle(&mut open(&pool, 100, now), USUAL, now);
        let mut few = open(&pool, FEW, now);
        assert_eq!(settle(&mut few, NOTHING, now), [USUAL; FEW]);
        assert_eq!(settle(&mut few, USUAL, now), [USUAL; FEW]);
    }

    #[test]
    fn among_many_the_busy_divide_the_pool_and_give_it_back() {
        let now = Instant::now();
        let mut all = open(&Pool::default(), 1000, now);
        assert_eq!(settle(&mut all, NOTHING, now), [LEAST; 1000]);
        assert_eq!(settle(&mut all[..1], LEAST, now), [USUAL]);
        let sixteenth = Window { messages: 2000, bytes: 1 << 20 };
        assert_eq!(settle(&mut all[..64], LEAST, now), [sixteenth; 64]);
        assert_eq!(settle(&mut all, NOTHING, now + SPELL), [LEAST; 1000]);
    }

    #[test]
    fn a_long_line_is_busy_though_little_is_held_at_a_time() {
        let now = Instant::now();
        let mut all = open(&Pool::default(), 10, now);
        let mut move_1k = |at| all[0].window(NOTHING, Tally { messages: 1, bytes: 1 << 10 }, at);
        assert!((0..50).all(|step| move_1k(now + SPELL * step / 8) == LEAST));
        assert_eq!((0..16).map(|_| move_1k(now + SPELL * 9)).last(), Some(USUAL));
    }

    #[test]
    fn connections_that_fill_their_windows_and_pause_stay_within_the_pool() {
        let (pool, now) = (Pool::default(), Instant::now());
        let (mut paused, mut bytes) = (Vec::new(), 0);
        for _ in 0..1000 {
            let mut share = open(&pool, 1, now);
            let granted = settle(&mut share, LEAST, now)[0];
            settle(&mut share, granted, now);
            bytes += granted.bytes;
            paused.push(share);
        }
        assert!(bytes <= POOL / WHOLE * USUAL.bytes + 1000 * LEAST.bytes, "{bytes}");
    }
}
