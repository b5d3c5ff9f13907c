//! Measuring how far the partner's clock is from this host's.
//!
//! An expiry or a delivery time refers to the clock of the agent that holds the message. The
//! sending end converts both to the partner's clock, so that a lifetime or a delay keeps its
//! length. It asks for a reading before its first message. The reply asks for a reading in turn,
//! so that both ends know the difference.

use std::time::{Duration, Instant};
use xmitq_core::wire::ClockReading;
use xmitq_manager::Now;

/// Clocks that differ by no more than this count as equal, and times then cross unchanged.
const TOLERANCE_MILLIS: i64 = 250;
/// The sending end measures this often. A clock that is being corrected gradually moves by less
/// than the tolerance in this time.
const INTERVAL: Duration = Duration::from_secs(300);

pub struct ClockSkew {
    opened_at: Instant,
    is_sender: bool,
    /// The latest time that was observed on this host.
    now: Option<Now>,
    last_request_at: Option<Instant>,
    /// This is `None` until the partner has replied, which an agent of the first release never
    /// does.
    partner_ahead_millis: Option<i64>,
}

impl ClockSkew {
    pub fn new(is_sender: bool, opened_at: Instant) -> Self {
        Self { opened_at, is_sender, now: None, last_request_at: None, partner_ahead_millis: None }
    }

    /// Returns how far the partner's clock is ahead. The result is negative if the partner's clock
    /// is behind, and zero within the tolerance.
    pub fn partner_ahead_millis(&self) -> i64 {
        self.partner_ahead_millis.filter(|&ahead| exceeds_tolerance(ahead)).unwrap_or(0)
    }

    /// Returns a reading to send, if one is due or this host's clock has just been set.
    pub fn observe(&mut self, now: Now) -> Option<ClockReading> {
        let jump = self.now.replace(now).map_or(0, |last| {
            let elapsed = (now.instant - last.instant).as_millis() as u64;
            difference(now.wall, last.wall.saturating_add(elapsed))
        });
        let was_set = exceeds_tolerance(jump);
        if was_set && let Some(ahead) = &mut self.partner_ahead_millis {
            *ahead = ahead.saturating_sub(jump);
        }
        let is_due = self.is_sender
            && self.last_request_at.is_none_or(|last| now.instant - last >= INTERVAL);
        if !was_set && !is_due {
            return None;
        }
        self.last_request_at = Some(now.instant);
        Some(ClockReading { wall: now.wall, age: self.age(now), echo: None, wants_answer: true })
    }

    /// Takes the partner's reading. Returns the reply to send, if the partner wants one.
    pub fn handle_reading(&mut self, theirs: ClockReading) -> Option<ClockReading> {
        let now = self.now?;
        if let Some(round_trip) = theirs.echo.and_then(|echo| self.age(now).checked_sub(echo)) {
            // The partner read its clock at some moment of the round trip. A slow network widens
            // these bounds, and must not change an estimate that is still within them.
            let min = difference(theirs.wall, now.wall);
            let max = min.saturating_add_unsigned(round_trip);
            let bounds =
                min.saturating_sub(TOLERANCE_MILLIS)..=max.saturating_add(TOLERANCE_MILLIS);
            let estimate = match self.partner_ahead_millis {
                Some(previous) if bounds.contains(&previous) => previous,
                _ if bounds.contains(&0) => 0,
                _ => min,
            };
            self.partner_ahead_millis = Some(estimate);
        }
        theirs.wants_answer.then(|| ClockReading {
            wall: now.wall,
            age: self.age(now),
            echo: Some(theirs.age),
            wants_answer: theirs.echo.is_none(),
        })
    }

    /// Returns the age of the connection in milliseconds.
    fn age(&self, now: Now) -> u64 {
        (now.instant - self.opened_at).as_millis() as u64
    }
}

fn exceeds_tolerance(millis: i64) -> bool {
    millis.unsigned_abs() > TOLERANCE_MILLIS as u64
}

fn difference(a: u64, b: u64) -> i64 {
    a.wrapping_sub(b).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ends, and the number of milliseconds by which the clock of each is wrong.
    struct Connection {
        ends: [ClockSkew; 2],
        errors: [i64; 2],
        opened: Instant,
        elapsed: u64,
    }

    impl Connection {
        fn new(errors: [i64; 2]) -> Self {
            let opened = Instant::now();
            let ends = [ClockSkew::new(true, opened), ClockSkew::new(false, opened)];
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
                reading = self.ends[end].handle_reading(sent);
            }
            self.ends.each_ref().map(ClockSkew::partner_ahead_millis)
        }
    }

    #[test]
    fn a_slow_line_is_not_taken_for_a_wrong_clock() {
        assert_eq!(Connection::new([0, 0]).run(0, [20_000, 3000]), [0, 0]);
    }

    #[test]
    fn both_ends_learn_of_a_wrong_clock_and_of_its_correction() {
        let mut connection = Connection::new([-300_000, 0]);
        assert_eq!(connection.run(0, [0, 0]), [300_000, -300_000]);
        connection.elapsed += 400_000;
        assert_eq!(connection.run(0, [90_000, 10]), [300_000, -300_000]);
        connection.errors[1] = 60_000;
        assert_eq!(connection.run(1, [0, 0]), [360_000, -360_000]);
        connection.errors[0] = 60_000;
        assert_eq!(connection.run(0, [0, 0]), [0, 0]);
    }
}
