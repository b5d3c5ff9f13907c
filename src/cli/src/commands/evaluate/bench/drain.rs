//! Measures how fast a backlog crosses the channel, directly or through a proxy that adds delay.

use super::meters::{self, increase_per};
use super::proxy::{Impairments, Proxy};
use super::report::{Case, Figures, Unit};
use super::setup::{BenchSetup, check_not_failing, connect};
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentPair, AgentProcess, depth};
use crate::failure::Outcome;
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;
use xmitq_core::wire::status::Status;

const SIZES: [usize; 3] = [256, 2 << 10, 64 << 10];

pub fn workload(setup: &BenchSetup, size: usize) -> Workload {
    setup.workload(size, 600_000, 1_000_000_000)
}

pub fn cases(setup: &BenchSetup) -> Vec<Vec<Case<'_>>> {
    setup.sizes(&SIZES).into_iter().map(|size| vec![case(setup, workload(setup, size))]).collect()
}

pub fn case(setup: &BenchSetup, workload: Workload) -> Case<'_> {
    Case::new("drain", workload, move || measure(setup.pair(workload)?, workload))
}

pub fn delayed_cases(setup: &BenchSetup, rtt: Duration) -> Vec<Case<'_>> {
    let workload = workload(setup, SIZES[0]);
    let case = |name: String, rtt: Duration| {
        Case::new(name, workload, move || {
            let pair = setup.pair(workload)?;
            let _proxy =
                Proxy::insert(&pair, Impairments { round_trip: rtt, ..Impairments::default() })?;
            measure(pair, workload)
        })
    };
    vec![
        case("no delay".into(), Duration::ZERO),
        case(format!("{} round trip", duration(rtt)), rtt),
    ]
}

/// Sends one message first, so that settings which block messages fail immediately and with their
/// cause.
pub fn check_settings(setup: &BenchSetup, workload: Workload) -> Outcome {
    let one = Workload { count: 1, ..workload };
    if setup.has_user_keys() {
        measure(setup.pair(one)?, one)?;
    }
    Ok(())
}

pub fn measure(mut pair: AgentPair, workload: Workload) -> Outcome<Figures> {
    pair.london.start()?;
    pair.paris.start()?;
    let before = meters::written(pair.dir.path());
    workload.load(&pair)?;
    let written = increase_per(before, meters::written(pair.dir.path()), workload.payload());
    let figures = meters::with_peaks(time_transfer(&pair, workload)?, meters::peaks(&pair));
    let label = "bytes written to disk per byte of body, during the puts";
    let figures = figures.with("put_written", label, Unit::Ratio, written);
    Ok(figures.with_changed_bodies(workload.verifier(1).finish_pair(&pair)?))
}

/// Starts the channel between two running agents, and times it until INBOX has synced every
/// message.
pub fn time_transfer(pair: &AgentPair, workload: Workload) -> Outcome<Figures> {
    let requested_at = Instant::now();
    let dir = pair.dir.path();
    let written = meters::written(dir);
    let cpu_time = meters::machine_time();
    let started = connect(pair)?;
    let london = pair.london.client()?;
    let mut previously_arrived = 0;
    let arrived = |status: &Status| {
        let arrived = depth(status, "INBOX");
        let has_stalled = arrived == previously_arrived;
        previously_arrived = arrived;
        if has_stalled && arrived < workload.count {
            let sender_status = london.status()?;
            check_no_dead_letters(&pair.paris, status)?;
            check_no_dead_letters(&pair.london, &sender_status)?;
            check_not_failing(&sender_status)?;
        }
        Ok(arrived)
    };
    pair.paris.wait_for_count(workload.count, "messages stopped arriving", arrived)?;
    let figures = Figures::from_rate(workload.count, workload.size, started.elapsed());
    let cpu_time = increase_per(cpu_time, meters::machine_time(), workload.count as f64);
    let written = increase_per(written, meters::written(dir), workload.payload());
    Ok(figures
        .time(
            "connect_s",
            "time for the channel to connect (not counted in the other figures)",
            started - requested_at,
        )
        .with("cpu_s", "CPU time per message, for the whole machine", Unit::Seconds, cpu_time)
        .with(
            "drain_written",
            "bytes written to disk per byte of body, while the channel sends the backlog",
            Unit::Ratio,
            written,
        ))
}

/// Fails if there are dead letters, since a message that an exit rejected will never arrive.
fn check_no_dead_letters(agent: &AgentProcess, status: &Status) -> Outcome {
    match depth(status, &status.dead_letter_queue) {
        0 => Ok(()),
        _ => Err(agent.failure_with_log(&format!(
            "agent {} has dead letters, but the benchmark needs the exits and limits to accept \
             every message",
            status.name
        ))),
    }
}
