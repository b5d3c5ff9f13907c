//! Measuring how far the partner's clock is from this host's.
//!
//! An expiry or a delivery time is a time of the clock of the agent that holds the message. The
//! sending end restates both for the partner's clock, so that a lifetime or a delay keeps its length.
//! It asks for a reading before its first message, and the answer asks for one in turn, so that
//! both ends know.

use std::time::{Duration, Instant};
use xmitq_core::wire::ClockReading;
use xmitq_manager::Now;

/// Clocks that are closer than so many milliseconds count as equal, and times then cross unchanged.
const TOLERANCE: i64 = 250;
/// A clock that is being corrected gradually moves by less than the tolerance in this time.
const INTERVAL: Duration = Duration::from_secs(300);

pub struct Skew {
    opened: Instant,
    sends: bool,
    /// The latest time of this host.
    now: Option<Now>,
    asked: Option<Instant>,
    /// In milliseconds. It is None until the partner has answered, which the first release never does.
    partner_ahead: Option<i64>,
}

impl Skew {
    pub fn new(sends: bool, opened: Instant) -> Self {
        Self { opened, sends, now: None, asked: None, partner_ahead: None }
    }

    /// In milliseconds, and negative if the partner's clock is behind.
    pub fn partner_ahead(&self) -> i64 {
        self.partner_ahead.filter(|ahead| ahead.unsigned_abs() > TOLERANCE as u64).unwrap_or(0)
    }

    /// Returns a reading to send, if one is due or this host's clock has just been set.
    pub fn observe(&mut self, now: Now) -> Option<ClockReading> {
        let step = self.now.replace(now).map_or(0, |last| {
            let elapsed = (now.instant - last.instant).as_millis() as u64;
            difference(now.wall, last.wall.saturating_add(elapsed))
        });
        let was_set = step.unsigned_abs() > TOLERANCE as u64;
        if was_set {
            self.partner_ahead = self.partner_ahead.map(|ahead| ahead.saturating_sub(step));
        }
        let is_due = self.sends && self.asked.is_none_or(|asked| now.instant - asked >= INTERVAL);
        (was_set || is_due).then(|| {
            self.asked = Some(now.instant);
            self.reading(now, None, true)
        })
    }

    /// Returns the answer to send, if the partner wants one.
    pub fn hear(&mut self, theirs: ClockReading) -> Option<ClockReading> {
        let now = self.now?;
        if let Some(round_trip) = theirs.echo.and_then(|echo| self.age(now).checked_sub(echo)) {
            // The partner read its clock at some moment of the round trip. A slow line widens
            // these bounds, and must not change an estimate that still fits them.
            let least = difference(theirs.wall, now.wall);
            let most = least.saturating_add_unsigned(round_trip);
            let fits = |ahead: &i64| {
                (least.saturating_sub(TOLERANCE)..=most.saturating_add(TOLERANCE)).contains(ahead)
            };
            let estimate = self.partner_ahead.into_iter().chain([0]).find(fits);
            self.partner_ahead = Some(estimate.unwrap_or(least));
        }
        theirs.wants_answer.then(|| self.reading(now, Some(theirs.age), theirs.echo.is_none()))
    }

    fn age(&self, now: Now) -> u64 {
        (now.instant - self.opened).as_millis() as u64
    }

    fn reading(&self, now: Now, echo: Option<u64>, wants_answer: bool) -> ClockReading {
        ClockReading { wall: now.wall, age: self.age(now), echo, wants_answer }
    }
}

fn difference(a: u64, b: u64) -> i64 {
    a.wrapping_sub(b).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ends, and by how much the clock of each is wrong.
    struct Line {
        ends: [Skew; 2],
        errors: [i64; 2],
        opened: Instant,
        elapsed: u64,
    }

    impl Line {
        fn new(errors: [i64; 2]) -> Self {
            let opened = Instant::now();
            let ends = [Skew::new(true, opened), Skew::new(false, opened)];
            Self { ends, errors, opened, elapsed: 0 }
        }

        fn observe(&mut self, end: usize) -> Option<ClockReading> {
            let wall = ((1u64 << 40) + self.elapsed).strict_add_signed(self.errors[end]);
            let instant = self.opened + Duration::from_millis(self.elapsed);
            self.ends[end].observe(Now { instant, wall })
        }

        /// Wakes one end, and carries each reading with the delay of its direction.
        fn run(&mut self, mut end: usize, delays: [u64; 2]) -> [i64; 2] {
            let mut reading = self.observe(end);
            while let Some(sent) = reading {
                self.elapsed += delays[end];
                end = 1 - end;
                assert_eq!(self.observe(end), None);
                reading = self.ends[end].hear(sent);
            }
            self.ends.each_ref().map(Skew::partner_ahead)
        }
    }

    #[test]
    fn a_slow_line_is_not_taken_for_a_wrong_clock() {
        assert_eq!(Line::new([0, 0]).run(0, [20_000, 3000]), [0, 0]);
    }

    #[test]
    fn both_ends_learn_of_a_wrong_clock_and_of_its_correction() {
        let mut line = Line::new([-300_000, 0]);
        assert_eq!(line.run(0, [0, 0]), [300_000, -300_000]);
        line.elapsed += 400_000;
        assert_eq!(line.run(0, [90_000, 10]), [300_000, -300_000]);
        line.errors[1] = 60_000;
        assert_eq!(line.run(1, [0, 0]), [360_000, -360_000]);
        line.errors[0] = 60_000;
        assert_eq!(line.run(0, [0, 0]), [0, 0]);
    }
}
