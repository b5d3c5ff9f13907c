//! One run of two or three agents, from its seed to its result.

use crate::checker::{Findings, Violation};
use crate::consumers::Source;
use crate::host::Host;
use crate::plan::Plan;
use crate::world::{Event, World};
use fastrand::Rng;
use std::time::Duration;

/// The healthy phase may go on for this long with no message moving.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// This is far more than any run needs. It ends a run that spins while its clock stands still.
const MAX_STEPS: u64 = 2_000_000;

pub fn run(seed: u64) -> Findings {
    simulate(seed, false).checker.finish()
}

/// Runs a seed like [`run`], and also returns the log of every step.
pub fn run_traced(seed: u64) -> (Findings, String) {
    let world = simulate(seed, true);
    (world.checker.finish(), world.trace.unwrap())
}

fn simulate(seed: u64, is_traced: bool) -> World {
    let mut world = set_up(seed, is_traced);
    for _ in 0..MAX_STEPS {
        let Some(((time, _), event)) = world.schedule.pop_first() else { break };
        let is_stalled = time > world.last_progress_at + STALL_TIMEOUT;
        if is_stalled || (world.is_drained && !world.is_auditing()) {
            break;
        }
        world.now = time;
        world.handle(event);
    }
    if !world.is_drained {
        let left: Vec<_> =
            world.hosts.iter().map(|host| (&host.config.name, host.stored_serials())).collect();
        let detail = format!("after {:?}, these are left: {left:?}", world.now);
        world.checker.report(Violation::Stuck, detail);
    }
    world
}

fn set_up(seed: u64, is_traced: bool) -> World {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::random(&mut rng);
    let mut world = World::new(rng, plan, is_traced);
    world.checker.allowed_reasons = world.plan.dead_letter_reasons();
    for host in 0..world.hosts.len() {
        world.schedule_at(world.now, Event::Boot(host));
        world.schedule_in(0..100, Event::Produce(host));
        for source in Source::ALL {
            world.schedule_in(0..100, Event::Consume(host, source));
        }
    }
    for channel in 0..world.channels.len() {
        world.schedule_in(0..100, Event::Connect(channel));
    }
    world.schedule_in(0..500, Event::Fault);
    world.schedule_at(world.plan.faults_until, Event::Inspect);
    world
}

impl World {
    /// Runs throughout the healthy phase. It notes whether messages still move, and makes the
    /// repairs that an operator would make. Once the disks are empty, each host's status must say
    /// so too.
    pub fn inspect(&mut self) {
        let stored_serials: Vec<_> = self.hosts.iter().map(Host::stored_serials).collect();
        self.is_drained = !self.is_producing()
            && self.hosts.iter().all(Host::is_up)
            && stored_serials.iter().all(Vec::is_empty);
        if stored_serials != self.last_stored_serials {
            self.last_stored_serials = stored_serials;
            self.last_progress_at = self.now;
        }
        self.repair_all();
        self.schedule_in(300..600, Event::Inspect);
    }
}
