//! Any bytes, as what an AMQP client sends. The first says whether the rest is its frames, or a script
//! of well-formed ones.

pub mod decoding;
mod script;

use super::frame::{self, Layer, MAX_FRAME};
use super::session::End;
use super::{
    Completion, CompletionSink, Connection, ConnectionError, Host, Offer, Open, Performative, fault,
};
use bytes::BytesMut;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use xmitq_core::config::Config;
use xmitq_core::message::{Content, Refusal};
use xmitq_manager::fuzz::{CONFIG, Rig};
use xmitq_manager::{ClientRequest, Reply, Seen};
use xmitq_session::{LocalAccount, Principal};

const SESSION: u64 = 99;
/// A longer one reaches nothing new, and is slow.
const MAX_SCRIPT: usize = 400;

pub fn check(input: &[u8]) {
    let Some((mode, input)) = input.split_first() else { return };
    match mode % 2 {
        0 => converse(input.chunks(97).map(|part| (part.to_vec(), true))),
        _ => converse(script::frames(&input[..input.len().min(MAX_SCRIPT)])),
    }
}

pub fn specimens() -> Vec<Vec<u8>> {
    let frames = script::frames(script::TOUR).flat_map(|(frame, _)| frame);
    vec![[0].into_iter().chain(frames).collect(), [&[1], script::TOUR].concat()]
}

/// Allows everything, so that no input ends early at a check of permission.
struct Anyone(Principal);

impl Default for Anyone {
    fn default() -> Self {
        let account = LocalAccount { id: Vec::new(), is_privileged: true };
        Self(Principal::new("u".into(), "amqp", "fuzz".into()).with_account(account))
    }
}

impl Host for Anyone {
    fn principal(&self) -> &Principal {
        &self.0
    }

    fn config(&self) -> Arc<Config> {
        CONFIG.clone()
    }

    fn log_refusal(&self, _: &Refusal) {}

    fn log_rejected_message(&self, _: &super::Error) {}

    fn count(&self, _: &Content) {}
}

struct Pair {
    connection: Connection,
    rig: Rig,
    completions: mpsc::Receiver<Completion>,
    input: BytesMut,
    output: BytesMut,
}

impl Pair {
    /// Runs until both rest. All that the agent says must be a frame that its client can take.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            self.connection.receive(&mut self.input, self.rig.now);
            self.connection.advance(self.rig.now);
            let requests: Vec<_> = std::iter::from_fn(|| self.connection.next_request()).collect();
            let said = self.connection.output().pending().to_vec();
            if requests.is_empty() && said.is_empty() {
                return;
            }
            self.connection.output().advance(said.len());
            self.output.extend(said);
            while let Some(frame) =
                frame::read(&mut self.output, Layer::Amqp, script::FRAME).unwrap()
            {
                frame::decode::<Performative>(&frame.body).unwrap();
            }
            self.rig.ask_all(SESSION, requests).unwrap();
            for completion in self.completions.try_iter() {
                self.connection.complete(completion, self.rig.now);
            }
        }
        panic!("the connection does not come to rest");
    }

    fn assert_drains_are_over(&self) {
        for (id, link) in &self.connection.links {
            let is_open = self.connection.sessions[&id.channel].window > 0;
            assert!(
                !matches!(&link.end, End::Out(outlet) if outlet.is_draining && is_open),
                "{id:?} is draining"
            );
        }
    }
}

/// Each part comes with whether the store answers before the next.
fn converse(parts: impl Iterator<Item = (Vec<u8>, bool)>) {
    let (rig, open) = (Rig::loaded(), script::bytes("005310 c00a03 a10163 40 7000000200"));
    let (open, _) = frame::decode::<Open>(&open.into()).unwrap();
    let offer = Offer { manager: CONFIG.name.clone(), idle_timeout: Duration::from_secs(60) };
    let (sender, completions) = mpsc::channel();
    let sink = CompletionSink::new(move |completion| sender.send(completion).unwrap());
    let connection = Connection::new(Box::new(Anyone::default()), &offer, open, sink, rig.now);
    let mut pair = Pair {
        connection,
        rig,
        completions,
        input: BytesMut::with_capacity(MAX_FRAME / 64),
        output: BytesMut::new(),
    };
    for (bytes, is_answered) in parts {
        pair.input.extend(bytes);
        pair.connection.receive(&mut pair.input, pair.rig.now);
        pair.connection.advance(pair.rig.now);
        if is_answered {
            pair.settle();
            pair.assert_drains_are_over();
        }
    }
    pair.settle();
    pair.connection.close(fault(ConnectionError::ConnectionForced, "end"));
    pair.settle();
    assert!(pair.connection.is_over() && pair.connection.partial_bytes() == 0);
    assert!(!pair.connection.trouble().unwrap_or_default().contains("amqp:internal-error"));
    let (sender, released) = mpsc::channel();
    let reply = Reply::new(move |result| sender.send(result).unwrap());
    let all = ClientRequest::Release { leases: (1..2000).collect(), seen: Seen::No, reply };
    pair.rig.ask(SESSION, all).unwrap();
    assert_eq!(released.try_recv(), Ok(Ok(0)), "leases have been forgotten");
    assert!(pair.completions.try_recv().is_err(), "a request has outlived the close");
}

#[test]
fn no_order_of_frames_loses_a_lease_or_a_drain() {
    for seed in 0..1500 {
        let mut script = vec![0; MAX_SCRIPT];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        converse(script::frames(&script));
    }
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
