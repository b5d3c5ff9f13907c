//! The state of a simulation, and the schedule of events that drives it.

use crate::channel::Channel;
use crate::checker::Checker;
use crate::clients::Client;
use crate::cluster::ClusterScenario;
use crate::consumers::Source;
use crate::endpoint::Endpoint;
use crate::host::Host;
use crate::plan::Plan;
use crate::producers::Put;
use crate::response::Output;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};
use xmitq_channel::Input;
use xmitq_core::exit_call::ExitReply;
use xmitq_manager::SessionId;

/// An index into [`World::hosts`].
pub type HostId = usize;
/// An index into [`World::channels`].
pub type ChannelId = usize;

pub struct World {
    pub rng: Rng,
    pub plan: Plan,
    /// The real instant that represents the start of the run.
    pub start: Instant,
    /// The simulated time since the start.
    pub now: Duration,
    /// The coming events, sorted by time and then by the order in which they were scheduled.
    pub schedule: BTreeMap<(Duration, u64), Event>,
    last_id: u64,
    pub hosts: Vec<Host>,
    pub channels: Vec<Channel>,
    pub endpoints: BTreeMap<SessionId, Endpoint>,
    /// The clients that wait for a response, each with its host.
    pub clients: BTreeMap<SessionId, (HostId, Client)>,
    pub checker: Checker,
    /// The serial numbers on each host's disk at the last inspection.
    pub last_stored_serials: Vec<Vec<usize>>,
    /// The last time that an inspection found `last_stored_serials` changed.
    pub last_progress_at: Duration,
    pub is_drained: bool,
    pub cluster: ClusterScenario,
    /// The log of every step, if the run is traced.
    pub trace: Option<String>,
}

#[derive(Debug)]
pub enum Event {
    Boot(HostId),
    /// A host's store thread handles its waiting requests.
    Turn(HostId),
    /// A host's output reaches the client or the endpoint that owns the session.
    Deliver(SessionId, Box<Output>),
    Connect(ChannelId),
    /// Bytes from the network reach an endpoint.
    Receive(SessionId, Vec<u8>),
    /// An endpoint learns that its connection is gone.
    Reset(SessionId),
    ExitReply(SessionId, ExitReply),
    Tick(SessionId),
    Produce(HostId),
    RetryPut(HostId, Put),
    Consume(HostId, Source),
    Fault,
    Inspect,
}

impl World {
    /// Makes a world in which nothing is scheduled yet.
    pub fn new(mut rng: Rng, plan: Plan, is_traced: bool) -> Self {
        let hosts: Vec<_> = plan.configs.iter().map(|text| Host::new(text, &mut rng)).collect();
        let channels =
            plan.channels.iter().map(|&(from, to)| Channel::from_configs(&hosts, from, to));
        Self {
            start: Instant::now(),
            now: Duration::ZERO,
            schedule: BTreeMap::new(),
            last_id: 0,
            channels: channels.collect(),
            endpoints: BTreeMap::new(),
            clients: BTreeMap::new(),
            checker: Checker::default(),
            last_stored_serials: Vec::new(),
            last_progress_at: plan.faults_until,
            is_drained: false,
            cluster: ClusterScenario::default(),
            trace: is_traced.then(|| plan.configs.join("\n")),
            rng,
            plan,
            hosts,
        }
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Boot(host) => self.boot(host),
            Event::Turn(host) => self.take_turn(host),
            Event::Deliver(session, output) => self.deliver(session, *output),
            Event::Connect(channel) => self.try_connect(channel),
            Event::Receive(endpoint, bytes) => self.receive_bytes(endpoint, &bytes),
            Event::Reset(endpoint) => self.lose_connection(endpoint, "the line was reset"),
            Event::ExitReply(endpoint, reply) => self.drive(endpoint, Input::Exit(reply)),
            Event::Tick(endpoint) => self.tick(endpoint),
            Event::Produce(host) => self.produce(host),
            Event::RetryPut(host, put) => self.put(host, put),
            Event::Consume(host, source) => self.consume(host, source),
            Event::Fault => self.inject_random_fault(),
            Event::Inspect => self.inspect(),
        }
    }

    fn deliver(&mut self, session: SessionId, output: Output) {
        self.log(format_args!("{session:?} hears {output:?}"));
        match output {
            Output::Client(response) => {
                // A client whose host has crashed meanwhile is gone.
                if let Some((host, client)) = self.clients.remove(&session) {
                    self.resume_client(session, host, client, Some(response));
                }
            }
            Output::Channel(event) => self.drive(session, Input::Queue(event)),
        }
    }

    pub fn is_fault_phase(&self) -> bool {
        self.now < self.plan.faults_until
    }

    /// Returns true one time in `one_in` during the fault phase, and never after it.
    pub fn is_unlucky(&mut self, one_in: u32) -> bool {
        self.is_fault_phase() && self.rng.u32(..one_in) == 0
    }

    pub fn instant(&self) -> Instant {
        self.start + self.now
    }

    pub fn new_session(&mut self) -> SessionId {
        SessionId(self.new_id())
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn random_delay(&mut self, millis: Range<u64>) -> Duration {
        Duration::from_micros(self.rng.u64(millis.start * 1000..=millis.end * 1000))
    }

    pub fn schedule_at(&mut self, time: Duration, event: Event) {
        let sequence = self.new_id();
        self.schedule.insert((time.max(self.now), sequence), event);
    }

    /// Schedules the event after a random delay.
    pub fn schedule_in(&mut self, millis: Range<u64>, event: Event) {
        let time = self.now + self.random_delay(millis);
        self.schedule_at(time, event);
    }

    /// Adds a line to the trace, if the run is traced.
    pub fn log(&mut self, line: fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:>11.6} {line}", self.now.as_secs_f64()).unwrap();
        }
    }
}
