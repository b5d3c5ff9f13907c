//! Measures a very large message from put to get, while small ones cross in the other direction.

use super::latency::time_messages;
use super::meters;
use super::proxy::{Impairments, Proxy};
use super::report::{Case, Figures, Unit, percentile};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentPair, join};
use crate::failure::Outcome;
use std::time::{Duration, Instant};
use xmitq_core::message::MAX_BODY;

/// The heartbeat is so short that the channel drops if the message delays it by half a second.
const HEARTBEAT: &str = "200ms";

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    let workload = setup.workload(MAX_BODY, 1, u64::MAX);
    vec![Case::new("large", workload, move || measure(setup, workload))]
}

fn measure(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.with_default("heartbeat", HEARTBEAT).pair(workload)?;
    let proxy = Proxy::insert(&pair, Impairments::default())?;
    start_all(&mut pair)?;
    let small = Workload { size: 256, may_change: false, ..workload };
    let mut verifier = small.verifier(1);
    let mut is_first = true;
    let (moved, times) = std::thread::scope(|scope| {
        let moving = scope.spawn(|| move_all(&pair, workload));
        let should_continue = || std::mem::take(&mut is_first) || !moving.is_finished();
        let times = time_messages(
            &pair.paris,
            &pair.london,
            "LONDON",
            small,
            &mut verifier,
            should_continue,
        );
        (join(moving), times)
    });
    let (time, changed) = moved?;
    let times = times?;
    let figures = Figures::default();
    let reconnections = proxy.connections().saturating_sub(1);
    let figures = figures.time("seconds", "time to put, transfer and get", time);
    Ok(meters::with_peaks(figures, meters::peaks(&pair))
        .with("reconnections", "reconnections of the channel", Unit::Whole, reconnections as f64)
        .with(
            "others",
            "small messages sent in the other direction during the large transfer",
            Unit::Whole,
            times.len() as f64,
        )
        .time("others_median_s", "median latency of the small messages", percentile(&times, 50))
        .time("others_longest_s", "longest latency of the small messages", percentile(&times, 100))
        .with_changed_bodies(changed))
}

/// Returns the time to put, transfer and get the workload, and how many bodies the exits changed.
fn move_all(pair: &AgentPair, workload: Workload) -> Outcome<(Duration, u64)> {
    let started = Instant::now();
    workload.load(pair)?;
    let changed = workload.verifier(1).finish_pair(pair)?;
    Ok((started.elapsed(), changed))
}
