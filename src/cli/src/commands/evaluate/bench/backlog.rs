//! Measures how the length of a backlog affects the rate, memory, `status` and startup.

use super::meters::higher;
use super::report::{Case, Figures, percentile};
use super::setup::BenchSetup;
use super::workload::Workload;
use super::{drain, meters};
use crate::commands::evaluate::testbed::AgentProcess;
use crate::failure::Outcome;
use std::time::{Duration, Instant};

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    let whole = setup.workload(256, 10_000_000, 2_560_000_000);
    let case = |name, workload| Case::new(name, workload, move || measure(setup, workload));
    vec![
        case("a tenth", Workload { count: whole.count.div_ceil(10), ..whole }),
        case("the whole", whole),
    ]
}

/// Restarts each end while it holds the whole backlog, and reports the worse of the two.
fn measure(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    pair.london.start()?;
    pair.paris.start()?;
    workload.load(&pair)?;
    let while_loading = meters::peak_memory(&pair.london);
    let (sender_start_time, sender_status_time) = restart(&mut pair.london)?;
    let figures = drain::time_transfer(&pair, workload)?;
    let [sender_peak, receiver_peak] = meters::peaks(&pair);
    pair.london.wait_until_all_sent()?;
    let (receiver_start_time, receiver_status_time) = restart(&mut pair.paris)?;
    let changed = workload.verifier(1).finish(&pair.paris)?;

    let peaks = [
        higher(sender_peak, while_loading),
        higher(receiver_peak, meters::peak_memory(&pair.paris)),
    ];
    Ok(meters::with_peaks(figures, peaks)
        .time(
            "start_s",
            "time for a killed agent to start again and respond",
            sender_start_time.max(receiver_start_time),
        )
        .time(
            "status_s",
            "time for `xmitq status`, slowest of five runs",
            sender_status_time.max(receiver_status_time),
        )
        .with_changed_bodies(changed))
}

/// Kills and starts the agent. Returns the time to start, and the slowest time of `xmitq status`.
fn restart(agent: &mut AgentProcess) -> Outcome<(Duration, Duration)> {
    agent.kill();
    let start = timed(|| agent.start())?;
    let statuses: Outcome<Vec<_>> = (0..5).map(|_| timed(|| agent.run(&["status"]))).collect();
    Ok((start, percentile(&statuses?, 100)))
}

fn timed(step: impl FnOnce() -> Outcome) -> Outcome<Duration> {
    let started = Instant::now();
    step()?;
    Ok(started.elapsed())
}
