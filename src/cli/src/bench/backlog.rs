//! What the length of a backlog does to the rate, memory, status and start.

use super::cargo::Cargo;
use super::report::{Case, Figures, percentile};
use super::setup::Setup;
use super::{drain, meters};
use crate::Outcome;
use crate::lab::Agent;
use std::time::{Duration, Instant};

pub fn cases(setup: &Setup) -> Vec<Case<'_>> {
    let whole = setup.cargo(256, 10_000_000, 2_560_000_000);
    let case = |name, cargo| Case::new(name, cargo, move || measure(setup, cargo));
    vec![
        case("a tenth", Cargo { count: whole.count.div_ceil(10), ..whole }),
        case("the whole", whole),
    ]
}

/// Each end is tried while it holds the whole backlog, and the worse of the two counts.
fn measure(setup: &Setup, cargo: Cargo) -> Outcome<Figures> {
    let mut pair = setup.pair(cargo)?;
    pair.london.start()?;
    pair.paris.start()?;
    cargo.load(&pair)?;
    let while_loading = meters::peak_memory(&pair.london);
    let (start, status) = restart(&mut pair.london)?;
    let figures = drain::cross(&pair, cargo)?;
    let [sender, receiver] = meters::peaks(&pair);
    pair.london.await_all_sent()?;
    let (their_start, their_status) = restart(&mut pair.paris)?;
    let changed = cargo.audit(1).finish(&pair.paris)?;
    let most = |a: Option<f64>, b: Option<f64>| Some(a?.max(b?));
    let peaks = [most(sender, while_loading), most(receiver, meters::peak_memory(&pair.paris))];
    Ok(meters::with_peaks(figures, peaks)
        .time(
            "start_s",
            "from a start after a kill until the agent answers",
            start.max(their_start),
        )
        .time("status_s", "`xmitq status`, the slowest of five", status.max(their_status))
        .audited(changed))
}

fn restart(agent: &mut Agent) -> Outcome<(Duration, Duration)> {
    agent.kill();
    let start = timed(|| agent.start())?;
    let statuses: Outcome<Vec<_>> = (0..5).map(|_| timed(|| agent.run(&["status"]))).collect();
    Ok((start, percentile(&statuses?, 100)))
}

fn timed(step: impl FnOnce() -> Outcome) -> Outcome<Duration> {
    let started = Instant::now();
    step().map(|()| started.elapsed())
}
