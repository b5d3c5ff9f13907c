//! Counts an exit's calls, time and failures, over all its connections.

use bytes::Bytes;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use xmitq_core::exit_call::{Credentials, FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::Message;
use xmitq_core::wire::status::ExitCounters;
use xmitq_exit_base::{Answer, BatchAnswers, Exit, ExitResult, Halt, Hook, Verdict};

/// The totals of one exit. Its clones share them.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<ExitCounters>>);

impl Meter {
    pub fn read(&self) -> ExitCounters {
        *self.lock()
    }

    /// Returns an exit that passes each call on to `exit`, and adds it to the totals.
    pub fn wrap(&self, exit: Box<dyn Exit>) -> Box<dyn Exit> {
        Box::new(MeteredExit { exit, meter: self.clone() })
    }

    fn lock(&self) -> MutexGuard<'_, ExitCounters> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds one call for each outcome, and the time since `start`.
    fn record(&self, start: Instant, outcomes: impl IntoIterator<Item = Outcome>) {
        let mut totals = self.lock();
        totals.seconds += start.elapsed().as_secs_f64();
        for outcome in outcomes {
            totals.calls += 1;
            match outcome {
                Outcome::Normal => {}
                Outcome::Rejection => totals.rejections += 1,
                Outcome::Failure => totals.failures += 1,
            }
        }
    }
}

enum Outcome {
    Normal,
    Rejection,
    Failure,
}

impl Outcome {
    fn from_halt(halt: &Halt) -> Self {
        match halt {
            Halt::Pause(_) => Self::Normal,
            Halt::Refuse(_) => Self::Rejection,
            Halt::Close(_) | Halt::Fault { .. } => Self::Failure,
        }
    }
}

struct MeteredExit {
    exit: Box<dyn Exit>,
    meter: Meter,
}

impl MeteredExit {
    fn measure<T>(&mut self, call: impl FnOnce(&mut dyn Exit) -> ExitResult<T>) -> ExitResult<T> {
        let start = Instant::now();
        let result = call(self.exit.as_mut());
        self.meter
            .record(start, [result.as_ref().err().map_or(Outcome::Normal, Outcome::from_halt)]);
        result
    }

    fn measure_batch<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Exit) -> BatchAnswers<T>,
    ) -> BatchAnswers<T> {
        let start = Instant::now();
        let answers = call(self.exit.as_mut());
        let outcomes = answers.iter().map(|answer| match answer {
            Ok(Answer { value: Verdict::Reject(_), .. }) => Outcome::Rejection,
            Ok(_) => Outcome::Normal,
            Err(halt) => Outcome::from_halt(halt),
        });
        self.meter.record(start, outcomes);
        answers
    }
}

impl Exit for MeteredExit {
    fn init(&mut self) -> ExitResult<usize> {
        self.measure(|exit| exit.init())
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.measure(|exit| exit.connected(partner))
    }

    fn end(&mut self, reason: &str) -> ExitResult<()> {
        self.measure(|exit| exit.end(reason))
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        self.measure(|exit| exit.security(turn, token))
    }

    fn credentials(&mut self, given: Credentials) -> ExitResult<Credentials> {
        self.measure(|exit| exit.credentials(given))
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        self.measure_batch(|exit| exit.segments(hook, batch))
    }

    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        self.measure_batch(|exit| exit.messages(batch))
    }

    fn retry(&mut self, failure: &FailedDelivery) -> ExitResult<Answer<Retry>> {
        self.measure(|exit| exit.retry(failure))
    }
}
