//! Measures two connected agents that have nothing to move, both when new and after work.

use super::meters::{self, higher, increase_per};
use super::report::{Case, Figures, Unit};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::commands::evaluate::testbed::sleep_interruptibly;
use crate::failure::Outcome;
use std::time::Duration;

pub fn cases(setup: &BenchSetup, time: Duration) -> Vec<Case<'_>> {
    let workload = setup.workload(2 << 10, 100_000, 250_000_000);
    let case = |name, workload| Case::new(name, workload, move || measure(setup, workload, time));
    vec![
        case("idle from the start", Workload { count: 0, ..workload }),
        case("idle after work", workload),
    ]
}

/// Reports the higher figure of the two agents.
fn measure(setup: &BenchSetup, workload: Workload, time: Duration) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    start_all(&mut pair)?;
    workload.load(&pair)?;
    let changed = workload.verifier(1).finish_pair(&pair)?;
    // Releasing disk space and memory counts as part of the work, so wait for it.
    sleep_interruptibly(time / 6)?;
    let before = pair.agents().map(meters::processor_time);
    sleep_interruptibly(time)?;
    let cpu_time_used =
        |end: usize| increase_per(before[end], meters::processor_time(pair.agents()[end]), 1.0);
    let label = "CPU time used while idle, measured in steps of 10 ms";
    Ok(Figures::default()
        .time("seconds", "time watched", time)
        .with("cpu_s", label, Unit::Seconds, higher(cpu_time_used(0), cpu_time_used(1)))
        .with(
            "memory",
            "memory",
            Unit::Bytes,
            higher(meters::memory(&pair.london), meters::memory(&pair.paris)),
        )
        .with_changed_bodies(changed))
}
