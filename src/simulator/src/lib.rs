//! A deterministic simulator: the real `queue`, `channel` and `wire` code of several agents, on
//! simulated disks, lines and clocks. A seed decides all that happens. `docs/reliability.md` has
//! the commands.
//!
//! A run has a stormy phase, and then a healthy one in which every queue must drain. The [`Ledger`]
//! then judges what the clients saw. The simulator stands in for `agent`: its store thread is
//! [`host`], its connections are [`end`] and [`line`], and its supervisor is [`route`].

#![cfg(test)]

mod answer;
mod applications;
mod clients;
mod cluster;
mod end;
mod exits;
mod faults;
mod host;
mod ledger;
mod line;
mod plan;
mod route;
mod tests;

use answer::{Answer, Output};
use clients::Client;
use end::End;
use fastrand::Rng;
use host::Host;
use ledger::{Flaw, Ledger};
use plan::Plan;
use route::Route;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::time::{Duration, Instant};
use xmitq_core::exit_call::ExitReply;
use xmitq_manager::{ClientRequest, OperatorRequest, Reply, Request, SessionId};

/// How long the healthy phase may go on with no message moving.
const PATIENCE: Duration = Duration::from_secs(30);
/// Far more than any run needs. It ends one that spins while its clock stands still.
const MAX_STEPS: u64 = 2_000_000;

struct World {
    rng: Rng,
    plan: Plan,
    start: Instant,
    now: Duration,
    /// By time, and then by the order in which they were planned.
    agenda: BTreeMap<(Duration, u64), Happening>,
    last_id: u64,
    hosts: Vec<Host>,
    routes: Vec<Route>,
    ends: BTreeMap<SessionId, End>,
    /// Each with its host.
    clients: BTreeMap<SessionId, (usize, Client)>,
    ledger: Ledger,
    /// What each disk held when it last changed in the healthy phase, and when that was.
    held: (Vec<Vec<usize>>, Duration),
    is_drained: bool,
    cluster: cluster::Watch,
    trace: Option<String>,
}

/// The numbers are hosts, except where they are named.
#[derive(Debug)]
enum Happening {
    Boot(usize),
    Turn(usize),
    Answer(SessionId, Box<Output>),
    Dial { route: usize },
    Bytes(SessionId, Vec<u8>),
    Reset(SessionId),
    Exit(SessionId, ExitReply),
    Tick(SessionId),
    Produce(usize),
    PutAgain(usize, clients::Put),
    Consume(usize, clients::Feed),
    Fault,
    Inspect,
}

struct Verdict {
    flaws: Vec<(Flaw, String)>,
    /// How often each fault, ending and fate came about.
    tally: BTreeMap<String, u64>,
    trace: Option<String>,
}

fn run(seed: u64, traced: bool) -> Verdict {
    let mut world = World::new(seed, traced);
    for _ in 0..MAX_STEPS {
        let Some(((now, _), happening)) = world.agenda.pop_first() else { break };
        if now > world.held.1 + PATIENCE || (world.is_drained && !world.is_auditing()) {
            break;
        }
        world.now = now;
        world.happen(happening);
    }
    if !world.is_drained {
        let left: Vec<_> =
            world.hosts.iter().map(|host| (&host.config.name, host.serials())).collect();
        world
            .ledger
            .complain(Flaw::Stuck, format!("after {:?}, these are left: {left:?}", world.now));
    }
    let (flaws, tally) = world.ledger.judge();
    Verdict { flaws, tally, trace: world.trace }
}

impl World {
    fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let plan = Plan::draw(&mut rng);
        let mut world = Self::of(rng, plan, traced);
        world.ledger.reasons = world.plan.reasons_to_give_up();
        for host in 0..world.hosts.len() {
            world.at(world.now, Happening::Boot(host));
            world.soon(0..100, Happening::Produce(host));
            clients::FEEDS
                .into_iter()
                .for_each(|feed| world.soon(0..100, Happening::Consume(host, feed)));
        }
        (0..world.routes.len()).for_each(|route| world.soon(0..100, Happening::Dial { route }));
        world.soon(0..500, Happening::Fault);
        world.at(world.plan.storm, Happening::Inspect);
        world
    }

    /// With nothing planned.
    fn of(mut rng: Rng, plan: Plan, traced: bool) -> Self {
        let hosts: Vec<_> = plan.configs.iter().map(|text| Host::new(text, &mut rng)).collect();
        let routes = plan.routes.iter().map(|&(from, to)| Route::new(&hosts, from, to)).collect();
        let (now, agenda, last_id, ends, clients, ledger, is_drained) = Default::default();
        let (start, trace) = (Instant::now(), traced.then(|| plan.configs.join("\n")));
        Self {
            cluster: Default::default(),
            held: (Vec::new(), plan.storm),
            rng,
            plan,
            start,
            now,
            agenda,
            last_id,
            hosts,
            routes,
            ends,
            clients,
            ledger,
            is_drained,
            trace,
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Boot(host) => self.boot(host),
            Happening::Turn(host) => self.turn(host),
            Happening::Answer(session, event) => self.answer(session, *event),
            Happening::Dial { route } => self.dial(route),
            Happening::Bytes(end, bytes) => self.hear(end, &bytes),
            Happening::Reset(end) => self.lose(end, "the line was reset"),
            Happening::Exit(end, reply) => self.drive(end, xmitq_channel::Input::Exit(reply)),
            Happening::Tick(end) => self.tick(end),
            Happening::Produce(host) => self.produce(host),
            Happening::PutAgain(host, put) => self.put(host, put),
            Happening::Consume(host, feed) => self.consume(host, feed),
            Happening::Fault => self.strike(),
            Happening::Inspect => self.inspect(),
        }
    }

    fn answer(&mut self, session: SessionId, output: Output) {
        self.note(format_args!("{session:?} hears {output:?}"));
        match output {
            Output::Client(answer) => {
                if let Some((host, client)) = self.clients.remove(&session) {
                    self.client_hears(session, host, client, Some(answer));
                }
            }
            Output::Channel(event) => self.drive(session, xmitq_channel::Input::Queue(event)),
        }
    }

    /// Mends all that an operator would, until the disks are empty. Then the status must say so too.
    fn inspect(&mut self) {
        let held: Vec<_> = self.hosts.iter().map(Host::serials).collect();
        self.is_drained = !self.is_putting()
            && self.hosts.iter().all(Host::is_up)
            && held.iter().all(Vec::is_empty);
        if held != self.held.0 {
            self.held = (held, self.now);
        }
        self.mend();
        self.soon(300..600, Happening::Inspect);
    }

    fn is_stormy(&self) -> bool {
        self.now < self.plan.storm
    }

    /// True one time in so many, while the storm lasts.
    fn mishap(&mut self, one_in: u32) -> bool {
        self.is_stormy() && self.rng.u32(..one_in) == 0
    }

    fn instant(&self) -> Instant {
        self.start + self.now
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn delay(&mut self, millis: Range<u64>) -> Duration {
        Duration::from_micros(self.rng.u64(millis.start * 1000..=millis.end * 1000))
    }

    fn at(&mut self, time: Duration, happening: Happening) {
        let order = self.new_id();
        self.agenda.insert((time.max(self.now), order), happening);
    }

    fn soon(&mut self, millis: Range<u64>, happening: Happening) {
        let time = self.now + self.delay(millis);
        self.at(time, happening);
    }

    fn note(&mut self, line: std::fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:>11.6} {line}", self.now.as_secs_f64()).unwrap();
        }
    }
}
