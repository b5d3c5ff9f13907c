//! Limits how many lines one source may write to the log.

use crate::message::text::count;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// Keeps a fault that repeats, or lines that an outsider can cause, from flooding the log.
pub struct Throttle {
    max_lines: usize,
    period: Duration,
    window: Window,
    allows_repeats: bool,
    /// The lines that still count against `max_lines`, oldest first.
    recent: VecDeque<LoggedLine>,
    /// How many lines were refused since the last line that was admitted.
    suppressed: u64,
}

/// When a logged line stops counting against the limit.
enum Window {
    /// Each line expires one period after it was logged.
    Sliding,
    /// All lines expire together, one period after `start`.
    Fixed { start: Instant },
}

struct LoggedLine {
    time: Instant,
    /// The text is kept only if repeats must be recognised.
    text: Option<String>,
}

/// The default is [`Throttle::for_faults`].
impl Default for Throttle {
    fn default() -> Self {
        Self::for_faults()
    }
}

impl Throttle {
    /// Admits 20 different lines in any minute. A line that repeats within that minute is
    /// suppressed.
    pub fn for_faults() -> Self {
        Self { allows_repeats: false, ..Self::new(20, MINUTE, Window::Sliding) }
    }

    /// Admits 120 lines in any minute. Repeats are admitted, because each event, such as a
    /// connection, is worth recording.
    pub fn for_events() -> Self {
        Self::new(120, MINUTE, Window::Sliding)
    }

    /// Admits the first 1000 lines of every 10 seconds, for the output of an exit. A flood then
    /// leaves unbroken runs of lines, with one gap in each period.
    pub fn for_output() -> Self {
        Self::new(1000, Duration::from_secs(10), Window::Fixed { start: Instant::now() })
    }

    fn new(max_lines: usize, period: Duration, window: Window) -> Self {
        Self {
            max_lines,
            period,
            window,
            allows_repeats: true,
            recent: VecDeque::new(),
            suppressed: 0,
        }
    }

    /// Logs the line if it is admitted, and returns whether it was.
    pub fn info(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::info!("{line}"))
    }

    /// Like [`Throttle::info`], for a warning.
    pub fn warn(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::warn!("{line}"))
    }

    /// Like [`Throttle::info`], for an error.
    pub fn error(&mut self, line: &str) -> bool {
        self.log(line, |line| tracing::error!("{line}"))
    }

    /// Calls `write` if the line is admitted, and returns whether it was. After a gap, the line
    /// ends with the number of lines that were suppressed.
    pub fn log(&mut self, line: &str, write: impl FnOnce(&str)) -> bool {
        let Some(suppressed) = self.admit(line) else { return false };
        if suppressed == 0 {
            write(line);
        } else {
            write(&format!("{line} ({} not logged)", count(suppressed, "similar line")));
        }
        true
    }

    /// Returns `None` if the line must not be logged. Otherwise it returns how many lines were
    /// suppressed just before this line, which the caller should report.
    pub fn admit(&mut self, line: &str) -> Option<u64> {
        self.admit_at(line, Instant::now())
    }

    /// Returns how many suppressed lines have not been reported yet, and resets that count.
    pub fn take_suppressed(&mut self) -> u64 {
        std::mem::take(&mut self.suppressed)
    }

    fn admit_at(&mut self, line: &str, now: Instant) -> Option<u64> {
        self.expire(now);
        if self.recent.len() >= self.max_lines || self.is_unwanted_repeat(line) {
            self.suppressed += 1;
            return None;
        }
        let text = (!self.allows_repeats).then(|| line.to_owned());
        self.recent.push_back(LoggedLine { time: now, text });
        Some(self.take_suppressed())
    }

    fn is_unwanted_repeat(&self, line: &str) -> bool {
        !self.allows_repeats && self.recent.iter().any(|known| known.text.as_deref() == Some(line))
    }

    fn expire(&mut self, now: Instant) {
        match &mut self.window {
            Window::Sliding => self.recent.retain(|line| now - line.time < self.period),
            Window::Fixed { start } => {
                if now - *start > self.period {
                    *start = now;
                    self.recent.clear();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a function from a number of seconds to that time after now.
    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |seconds| start + Duration::from_secs(seconds)
    }

    /// Offers a line several times, and returns how often it was admitted.
    fn flood(throttle: &mut Throttle, times: usize, now: Instant) -> usize {
        (0..times).filter_map(|_| throttle.admit_at("again", now)).count()
    }

    #[test]
    fn a_fault_is_logged_once_a_minute() {
        let mut throttle = Throttle::for_faults();
        let at = clock();
        assert_eq!(throttle.admit_at("disk full", at(0)), Some(0));
        assert_eq!(throttle.admit_at("disk full", at(1)), None);
        assert_eq!(throttle.admit_at("no route", at(2)), Some(1));
        assert_eq!(throttle.admit_at("disk full", at(59)), None);
        assert_eq!(throttle.admit_at("disk full", at(60)), Some(1));
    }

    #[test]
    fn different_faults_share_one_limit() {
        let mut throttle = Throttle::for_faults();
        let now = Instant::now();
        let admitted = (0..30).filter_map(|number| throttle.admit_at(&number.to_string(), now));
        assert_eq!(admitted.count(), 20);
    }

    #[test]
    fn events_may_repeat_and_expire_one_by_one() {
        let mut throttle = Throttle::for_events();
        let at = clock();
        assert_eq!(flood(&mut throttle, 20, at(0)), 20);
        assert_eq!(flood(&mut throttle, 200, at(30)), 100);
        assert_eq!(flood(&mut throttle, 200, at(60)), 20);
    }

    #[test]
    fn output_expires_all_at_once() {
        let mut throttle = Throttle::for_output();
        let at = clock();
        assert_eq!(flood(&mut throttle, 1, at(0)), 1);
        assert_eq!(flood(&mut throttle, 1500, at(5)), 999);
        assert_eq!(throttle.admit_at("next period", at(11)), Some(501));
        assert_eq!(flood(&mut throttle, 1002, at(12)), 999);
        assert_eq!(throttle.take_suppressed(), 3);
        assert_eq!(throttle.take_suppressed(), 0);
    }

    #[test]
    fn the_line_after_a_gap_says_how_many_are_missing() {
        let mut throttle = Throttle::default();
        let mut written = Vec::new();
        let admitted = ["a", "a", "a", "b", "c"]
            .map(|line| throttle.log(line, |line| written.push(line.to_owned())));
        assert_eq!(admitted, [true, false, false, true, true]);
        assert_eq!(written, ["a", "b (2 similar lines not logged)", "c"]);
    }
}
