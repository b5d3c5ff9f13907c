//! Two agents that are connected and have nothing to move: when new, and after work.

use super::cargo::Cargo;
use super::meters::{self, rise};
use super::report::{Case, Figures, Unit};
use super::setup::{Setup, start_all};
use crate::Outcome;
use crate::lab::{Pair, check_interrupt};
use std::time::{Duration, Instant};

pub fn cases(setup: &Setup, time: Duration) -> Vec<Case<'_>> {
    let cargo = setup.cargo(2 << 10, 100_000, 250_000_000);
    let case = |name, cargo| Case::new(name, cargo, move || measure(setup, cargo, time));
    vec![case("idle from the start", Cargo { count: 0, ..cargo }), case("idle after work", cargo)]
}

/// The higher figure of the two agents counts.
fn measure(setup: &Setup, cargo: Cargo, time: Duration) -> Outcome<Figures> {
    let mut pair = setup.pair(cargo)?;
    start_all(&mut pair)?;
    cargo.load(&pair)?;
    let changed = cargo.audit(1).finish_pair(&pair)?;
    // Giving back the disk and the memory is part of the work.
    rest(time / 6)?;
    let before = pair.agents().map(meters::processor_time);
    rest(time)?;
    let busy = |end: usize| rise(before[end], meters::processor_time(pair.agents()[end]), 1.0);
    let label = "processor time meanwhile, in steps of 10 ms";
    Ok(Figures::default()
        .time("seconds", "watched", time)
        .with("cpu_s", label, Unit::Seconds, higher([0, 1].map(busy)))
        .with("memory", "memory", Unit::Bytes, higher(Pair::agents(&pair).map(meters::memory)))
        .audited(changed))
}

fn higher([a, b]: [Option<f64>; 2]) -> Option<f64> {
    Some(a?.max(b?))
}

fn rest(time: Duration) -> Outcome {
    let until = Instant::now() + time;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        check_interrupt()?;
        std::thread::sleep(left.min(Duration::from_millis(100)));
    }
    Ok(())
}
