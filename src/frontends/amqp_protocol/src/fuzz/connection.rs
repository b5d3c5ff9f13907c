//! Runs a connection against a queue manager, with any bytes as what the client sends.
//!
//! The first byte says whether the rest is raw frames, or a script for well-formed frames.

use super::script::{self, Step};
use crate::frame::{self, Layer, MAX_FRAME_SIZE};
use crate::{
    Completion, CompletionSink, Connection, ConnectionError, Error, Host, Open, OpenSettings,
    Performative, amqp_error,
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
/// A longer script reaches nothing new, and is slow.
const MAX_SCRIPT_LEN: usize = 400;
/// This `open` has the container id "c" and a `max-frame-size` of 512.
const CLIENT_OPEN: &str = "005310 c00a03 a10163 40 7000000200";

pub fn check(input: &[u8]) {
    let Some((mode, input)) = input.split_first() else { return };
    if mode % 2 == 0 {
        run(input.chunks(97).map(|chunk| Step { bytes: chunk.to_vec(), waits_for_store: true }));
    } else {
        run(script::steps(&input[..input.len().min(MAX_SCRIPT_LEN)]));
    }
}

pub fn specimens() -> Vec<Vec<u8>> {
    let mut raw = vec![0];
    raw.extend(script::steps(script::SAMPLE).flat_map(|step| step.bytes));
    let scripted = [&[1], script::SAMPLE].concat();
    vec![raw, scripted]
}

/// Allows everything, so that no input ends early at a check of permission.
struct PermissiveHost(Principal);

impl Default for PermissiveHost {
    fn default() -> Self {
        let account = LocalAccount { id: Vec::new(), is_privileged: true };
        Self(Principal::new("u".into(), "amqp", "fuzz".into()).with_account(account))
    }
}

impl Host for PermissiveHost {
    fn principal(&self) -> &Principal {
        &self.0
    }

    fn config(&self) -> Arc<Config> {
        CONFIG.clone()
    }

    fn log_refusal(&self, _: &Refusal) {}

    fn log_rejected_message(&self, _: &Error) {}

    fn count_message(&self, _: &Content) {}
}

/// Takes the place of the connection's driver.
struct Harness {
    connection: Connection,
    rig: Rig,
    completions: mpsc::Receiver<Completion>,
    input: BytesMut,
    output: BytesMut,
}

impl Harness {
    fn new() -> Self {
        let rig = Rig::loaded();
        let (open, _) = frame::decode::<Open>(&script::from_hex(CLIENT_OPEN).into()).unwrap();
        let settings =
            OpenSettings { agent_name: CONFIG.name.clone(), idle_timeout: Duration::from_secs(60) };
        let (sender, completions) = mpsc::channel();
        let sink = CompletionSink::new(move |completion| sender.send(completion).unwrap());
        let host = Box::new(PermissiveHost::default());
        Self {
            connection: Connection::new(host, &settings, open, sink, rig.now),
            rig,
            completions,
            input: BytesMut::with_capacity(MAX_FRAME_SIZE / 64),
            output: BytesMut::new(),
        }
    }

    fn advance_connection(&mut self) {
        self.connection.receive(&mut self.input, self.rig.now);
        self.connection.advance(self.rig.now);
    }

    /// Runs the connection and the queue manager until neither has work. All that the agent writes
    /// must be frames that its client can accept.
    fn run_until_idle(&mut self) {
        for _ in 0..10_000 {
            self.advance_connection();
            let requests: Vec<_> = std::iter::from_fn(|| self.connection.next_request()).collect();
            let written = self.connection.output().pending().to_vec();
            if requests.is_empty() && written.is_empty() {
                return;
            }
            self.connection.output().advance(written.len());
            self.output.extend(written);
            while let Some(frame) =
                frame::read(&mut self.output, Layer::Amqp, script::CLIENT_MAX_FRAME_SIZE).unwrap()
            {
                frame::decode::<Performative>(&frame.body).unwrap();
            }
            self.rig.ask_all(SESSION, requests).unwrap();
            for completion in self.completions.try_iter() {
                self.connection.complete(completion, self.rig.now);
            }
        }
        panic!("the connection does not become idle");
    }

    /// Only a closed session window may keep a drain from ending.
    fn assert_drains_are_over(&mut self) {
        for (id, link) in &self.connection.links {
            let session = self.connection.sessions.get_mut(id.channel).unwrap();
            let is_draining = link.sender().is_some_and(|sender| sender.is_draining);
            assert!(!is_draining || session.remote_incoming_window == 0, "{id:?} is draining");
        }
    }

    fn assert_no_leases_are_held(&mut self) {
        let (sender, released) = mpsc::channel();
        let reply = Reply::new(move |result| sender.send(result).unwrap());
        let release = ClientRequest::Release { leases: (1..2000).collect(), seen: Seen::No, reply };
        self.rig.ask(SESSION, release).unwrap();
        assert_eq!(released.try_recv(), Ok(Ok(0)), "leases have been forgotten");
    }
}

fn run(steps: impl Iterator<Item = Step>) {
    let mut harness = Harness::new();
    for step in steps {
        harness.input.extend(step.bytes);
        harness.advance_connection();
        if step.waits_for_store {
            harness.run_until_idle();
            harness.assert_drains_are_over();
        }
    }
    harness.run_until_idle();
    harness.connection.close(amqp_error(ConnectionError::ConnectionForced, "end"));
    harness.run_until_idle();
    assert!(harness.connection.is_closed());
    assert_eq!(harness.connection.partial_bytes(), 0);
    assert!(!harness.connection.failure().unwrap_or_default().contains("amqp:internal-error"));
    harness.assert_no_leases_are_held();
    assert!(harness.completions.try_recv().is_err(), "a request has outlived the close");
}

#[test]
fn no_order_of_frames_loses_a_lease_or_a_drain() {
    for seed in 0..1500 {
        let mut script = vec![0; MAX_SCRIPT_LEN];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        run(script::steps(&script));
    }
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
