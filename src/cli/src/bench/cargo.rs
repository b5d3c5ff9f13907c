//! The messages of a run, and the check that each arrives once, whole and in order.

use crate::Outcome;
use crate::failure::{Code, cannot};
use crate::lab::{Agent, Pair};
use std::io::Write;
use xmitq_core::message::{BodyKind, Content, Headers, Message};

/// About what a stored message takes besides its body.
const OVERHEAD: u64 = 200;
const WORDS: [&str; 8] =
    ["payment", "refund", "transfer", "pending", "settled", "London", "Paris", "Lisbon"];

#[derive(Clone, Copy)]
pub struct Cargo {
    pub size: usize,
    /// In each stream.
    pub count: u64,
    /// Records as JSON, which compress, and not random bytes.
    pub is_text: bool,
    /// The user's exits may change bodies.
    pub may_change: bool,
}

impl Cargo {
    pub fn payload(self) -> f64 {
        self.count as f64 * self.size as f64
    }

    pub fn disk(self) -> u64 {
        self.count * (self.size as u64 + OVERHEAD)
    }

    /// Makes the messages of one stream, by their numbers.
    pub fn maker(self, stream: u16) -> impl FnMut(u64) -> Outcome<Content> + Send {
        let body_kind = if self.is_text { BodyKind::TEXT } else { BodyKind::BYTES };
        let mut headers = Headers { persistent: true, body_kind, ..Headers::default() };
        let mut body = Vec::new();
        move |number| {
            let sequence = *headers.sequence.insert(u64::from(stream) << 32 | number);
            self.fill(sequence, &mut body);
            Content::new(&headers, &body).map_err(cannot("make a message"))
        }
    }

    /// The body follows from the sequence number, so that the check need remember nothing.
    fn fill(self, sequence: u64, body: &mut Vec<u8>) {
        let mut random = fastrand::Rng::with_seed(sequence);
        if !self.is_text {
            body.resize(self.size, 0);
            return random.fill(body);
        }
        body.clear();
        while body.len() < self.size {
            let [kind, state, place] = [0..3, 3..5, 5..8].map(|words| WORDS[random.usize(words)]);
            let (id, account, cents) =
                (random.u32(..), random.u32(..99_999), random.u32(..999_999));
            // A vector takes whatever is written to it.
            let _ = writeln!(
                body,
                r#"{{"id":"{id:08x}","kind":"{kind}","account":{account},"cents":{cents},"state":"{state}","branch":"{place}"}}"#
            );
        }
        body.truncate(self.size);
    }

    pub fn load(self, pair: &Pair) -> Outcome {
        pair.london.load("INBOX@PARIS", self.count, self.maker(0))
    }

    pub fn audit(self, streams: u16) -> Audit {
        Audit { cargo: self, arrived: vec![0; streams.into()], changed: 0, body: Vec::new() }
    }
}

pub struct Audit {
    cargo: Cargo,
    /// How many, of each stream.
    arrived: Vec<u64>,
    changed: u64,
    body: Vec<u8>,
}

impl Audit {
    pub fn check(&mut self, Message { content, .. }: &Message) -> Outcome {
        let wrong = |what: &str| Err(Code::Failed.because(what));
        let sequence = content.headers().sequence.unwrap_or(u64::MAX);
        let Some(arrived) = self.arrived.get_mut((sequence >> 32) as usize) else {
            return wrong("a message arrived that was not put");
        };
        *arrived += 1;
        let number = sequence & u64::from(u32::MAX);
        if number != *arrived {
            return wrong(&format!("message {number} arrived in the place of message {arrived}"));
        }
        self.cargo.fill(sequence, &mut self.body);
        self.changed += u64::from(content.body() != self.body);
        if self.changed > 0 && !self.cargo.may_change {
            return wrong(&format!("message {number} arrived with another body"));
        }
        Ok(())
    }

    /// Checks the rest of INBOX, and that nothing is missing. Returns how many bodies had changed.
    pub fn finish(mut self, at: &Agent) -> Outcome<u64> {
        at.take_all(|message| self.check(message))?;
        self.verdict()
    }

    pub fn finish_pair(self, pair: &Pair) -> Outcome<u64> {
        pair.london.await_all_sent().and_then(|()| self.finish(&pair.paris))
    }

    pub fn verdict(&self) -> Outcome<u64> {
        match self.arrived.iter().find(|&&arrived| arrived != self.cargo.count) {
            Some(arrived) => Err(Code::Failed
                .because(format_args!("{} were sent, and {arrived} arrived", self.cargo.count))),
            None => Ok(self.changed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARGO: Cargo = Cargo { size: 100, count: 3, is_text: false, may_change: false };

    fn audit(cargo: Cargo, contents: impl IntoIterator<Item = Content>) -> Option<u64> {
        let mut audit = cargo.audit(1);
        let mut check = |content| audit.check(&Message { envelope: Default::default(), content });
        contents.into_iter().try_for_each(&mut check).and_then(|()| audit.verdict()).ok()
    }

    fn made(cargo: Cargo, stream: u16, numbers: &[u64]) -> Vec<Content> {
        numbers.iter().map(|&number| cargo.maker(stream)(number).unwrap()).collect()
    }

    #[test]
    fn the_audit_passes_nothing_but_each_message_once_and_in_order() {
        assert_eq!(audit(CARGO, made(CARGO, 0, &[1, 2, 3])), Some(0));
        for numbers in
            [&[1, 2][..], &[1, 3], &[1, 3, 2], &[1, 2, 2, 3], &[1, 2, 3, 3], &[1, 2, 3, 4]]
        {
            assert_eq!(audit(CARGO, made(CARGO, 0, numbers)), None, "{numbers:?}");
        }
        assert_eq!(audit(CARGO, made(CARGO, 1, &[1, 2, 3])), None, "of another stream");
    }

    #[test]
    fn a_changed_body_fails_unless_the_users_exits_may_have_changed_it() {
        let changed = made(Cargo { is_text: true, ..CARGO }, 0, &[1, 2, 3]);
        assert_eq!(audit(CARGO, changed.clone()), None);
        assert_eq!(audit(Cargo { may_change: true, ..CARGO }, changed), Some(3));
    }
}
