//! Generates the messages of a run, and verifies that each arrives once, intact and in order.

use crate::commands::evaluate::testbed::{AgentPair, AgentProcess};
use crate::failure::{ExitStatus, Outcome, cannot};
use std::io::Write;
use xmitq_core::message::text::count;
use xmitq_core::message::{BodyKind, Content, Headers, Message};

/// The approximate bytes that a stored message needs besides its body.
const OVERHEAD: u64 = 200;
const WORDS: [&str; 8] =
    ["payment", "refund", "transfer", "pending", "settled", "London", "Paris", "Lisbon"];

#[derive(Clone, Copy)]
pub struct Workload {
    pub size: usize,
    /// The number of messages in each stream.
    pub count: u64,
    /// The bodies are JSON records, which compress, instead of random bytes.
    pub is_text: bool,
    /// The user's exits may change bodies.
    pub may_change: bool,
}

impl Workload {
    /// Returns the total bytes of the bodies in one stream.
    pub fn payload(self) -> f64 {
        self.count as f64 * self.size as f64
    }

    /// Returns the approximate bytes that one stream takes in a store.
    pub fn disk(self) -> u64 {
        self.count * (self.size as u64 + OVERHEAD)
    }

    /// Returns a function that makes the message with a given number in one stream.
    pub fn maker(self, stream: u16) -> impl FnMut(u64) -> Outcome<Content> + Send {
        let body_kind = if self.is_text { BodyKind::TEXT } else { BodyKind::BYTES };
        let mut headers = Headers { persistent: true, body_kind, ..Headers::default() };
        let mut body = Vec::new();
        move |number| {
            let sequence = *headers.sequence.insert(u64::from(stream) << 32 | number);
            self.fill(sequence, &mut body);
            Content::new(&headers, &body).map_err(cannot("create a message"))
        }
    }

    /// Derives the body from the sequence number, so that the verifier need not remember it.
    fn fill(self, sequence: u64, body: &mut Vec<u8>) {
        let mut random = fastrand::Rng::with_seed(sequence);
        if !self.is_text {
            body.resize(self.size, 0);
            return random.fill(body);
        }
        body.clear();
        while body.len() < self.size {
            let [kind, state, place] = [0..3, 3..5, 5..8].map(|words| WORDS[random.usize(words)]);
            let id = random.u32(..);
            let account = random.u32(..99_999);
            let cents = random.u32(..999_999);
            // Writing to a vector cannot fail.
            let _ = writeln!(
                body,
                r#"{{"id":"{id:08x}","kind":"{kind}","account":{account},"cents":{cents},"state":"{state}","branch":"{place}"}}"#
            );
        }
        body.truncate(self.size);
    }

    pub fn load(self, pair: &AgentPair) -> Outcome {
        pair.london.put_stream("INBOX@PARIS", self.count, self.maker(0))
    }

    pub fn verifier(self, streams: u16) -> Verifier {
        Verifier { workload: self, arrived: vec![0; streams.into()], changed: 0, body: Vec::new() }
    }
}

pub struct Verifier {
    workload: Workload,
    /// How many messages of each stream have arrived.
    arrived: Vec<u64>,
    changed: u64,
    body: Vec<u8>,
}

impl Verifier {
    pub fn check(&mut self, Message { content, .. }: &Message) -> Outcome {
        let fail = |what: &str| Err(ExitStatus::Failed.because(what));
        let sequence = content.headers().sequence.unwrap_or(u64::MAX);
        let Some(arrived) = self.arrived.get_mut((sequence >> 32) as usize) else {
            return fail("an unexpected message arrived: the benchmark did not put it");
        };
        *arrived += 1;
        let number = sequence & u64::from(u32::MAX);
        if number != *arrived {
            return fail(&format!("expected message {arrived}, but message {number} arrived"));
        }
        self.workload.fill(sequence, &mut self.body);
        self.changed += u64::from(content.body() != self.body);
        if self.changed > 0 && !self.workload.may_change {
            return fail(&format!("message {number} arrived with a different body than was sent"));
        }
        Ok(())
    }

    /// Checks the rest of INBOX, and that nothing is missing. Returns how many bodies were changed.
    pub fn finish(mut self, at: &AgentProcess) -> Outcome<u64> {
        at.take_all(|message| self.check(message))?;
        self.verdict()
    }

    pub fn finish_pair(self, pair: &AgentPair) -> Outcome<u64> {
        pair.london.wait_until_all_sent()?;
        self.finish(&pair.paris)
    }

    /// Fails unless every message has arrived. Returns how many bodies the exits changed.
    pub fn verdict(&self) -> Outcome<u64> {
        match self.arrived.iter().find(|&&arrived| arrived != self.workload.count) {
            Some(arrived) => Err(ExitStatus::Failed.because(format_args!(
                "sent {}, but {arrived} arrived",
                count(self.workload.count, "message")
            ))),
            None => Ok(self.changed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKLOAD: Workload = Workload { size: 100, count: 3, is_text: false, may_change: false };

    fn verifier(workload: Workload, contents: impl IntoIterator<Item = Content>) -> Option<u64> {
        let mut verifier = workload.verifier(1);
        let mut check =
            |content| verifier.check(&Message { envelope: Default::default(), content });
        contents.into_iter().try_for_each(&mut check).and_then(|()| verifier.verdict()).ok()
    }

    fn made(workload: Workload, stream: u16, numbers: &[u64]) -> Vec<Content> {
        numbers.iter().map(|&number| workload.maker(stream)(number).unwrap()).collect()
    }

    #[test]
    fn the_verifier_accepts_only_each_message_once_and_in_order() {
        assert_eq!(verifier(WORKLOAD, made(WORKLOAD, 0, &[1, 2, 3])), Some(0));
        for numbers in
            [&[1, 2][..], &[1, 3], &[1, 3, 2], &[1, 2, 2, 3], &[1, 2, 3, 3], &[1, 2, 3, 4]]
        {
            assert_eq!(verifier(WORKLOAD, made(WORKLOAD, 0, numbers)), None, "{numbers:?}");
        }
        assert_eq!(verifier(WORKLOAD, made(WORKLOAD, 1, &[1, 2, 3])), None, "of another stream");
    }

    #[test]
    fn a_changed_body_fails_unless_the_users_exits_may_have_changed_it() {
        let changed = made(Workload { is_text: true, ..WORKLOAD }, 0, &[1, 2, 3]);
        assert_eq!(verifier(WORKLOAD, changed.clone()), None);
        assert_eq!(verifier(Workload { may_change: true, ..WORKLOAD }, changed), Some(3));
    }
}
