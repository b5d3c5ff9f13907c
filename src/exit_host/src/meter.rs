//! Counting an exit's calls, time and failures, over all its connections.

use super::*;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use xmitq_core::wire::status::Effort;

#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Effort>>);

impl Meter {
    pub fn read(&self) -> Effort {
        *self.effort()
    }

    pub fn watch(&self, exit: Box<dyn Exit>) -> Box<dyn Exit> {
        Box::new(Metered { exit, meter: self.clone() })
    }

    fn effort(&self) -> MutexGuard<'_, Effort> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each outcome is one call: whether it rejected, or how it halted.
    fn record<'a>(&self, began: Instant, outcomes: impl Iterator<Item = Result<bool, &'a Halt>>) {
        let mut effort = self.effort();
        effort.seconds += began.elapsed().as_secs_f64();
        for outcome in outcomes {
            effort.calls += 1;
            match outcome {
                Ok(false) | Err(Halt::Pause(_)) => {}
                Ok(true) | Err(Halt::Refuse(_)) => effort.rejections += 1,
                Err(Halt::Close(_) | Halt::Fault { .. }) => effort.failures += 1,
            }
        }
    }
}

struct Metered {
    exit: Box<dyn Exit>,
    meter: Meter,
}

impl Metered {
    fn one<T>(&mut self, call: impl FnOnce(&mut dyn Exit) -> Answered<T>) -> Answered<T> {
        let (began, answer) = (Instant::now(), call(self.exit.as_mut()));
        self.meter.record(began, [answer.as_ref().map(|_| false)].into_iter());
        answer
    }

    fn batch<T>(&mut self, call: impl FnOnce(&mut dyn Exit) -> Answers<T>) -> Answers<T> {
        let (began, answers) = (Instant::now(), call(self.exit.as_mut()));
        let rejects = |answer: &Answer<_>| matches!(answer.value, Verdict::Reject(_));
        self.meter.record(began, answers.iter().map(|answer| answer.as_ref().map(rejects)));
        answers
    }
}

impl Exit for Metered {
    fn init(&mut self) -> Answered<usize> {
        self.one(|exit| exit.init())
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.one(|exit| exit.connected(partner))
    }

    fn end(&mut self, why: &str) -> Answered<()> {
        self.one(|exit| exit.end(why))
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> Answered<SecurityStep> {
        self.one(|exit| exit.security(turn, token))
    }

    fn credentials(&mut self, given: Credentials) -> Answered<Credentials> {
        self.one(|exit| exit.credentials(given))
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        self.batch(|exit| exit.segments(hook, batch))
    }

    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        self.batch(|exit| exit.messages(batch))
    }

    fn retry(&mut self, failure: &FailedDelivery) -> Answered<Answer<Retry>> {
        self.one(|exit| exit.retry(failure))
    }
}
