//! A very large message is put, crosses and is got, while the channel back carries small ones.

use super::cargo::Cargo;
use super::latency::trips;
use super::meters;
use super::proxy::Proxy;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::{Setup, start_all};
use crate::Outcome;
use crate::lab::Pair;
use std::time::{Duration, Instant};
use xmitq_core::message::MAX_BODY;

/// So short that the channel is dropped if the message holds up its heartbeats for half a second.
const HEARTBEAT: &str = "200ms";

pub fn cases(setup: &Setup) -> Vec<Case<'_>> {
    let cargo = setup.cargo(MAX_BODY, 1, u64::MAX);
    vec![Case::new("large", cargo, move || measure(setup, cargo))]
}

fn measure(setup: &Setup, cargo: Cargo) -> Outcome<Figures> {
    let mut pair = setup.with_default("heartbeat", HEARTBEAT).pair(cargo)?;
    let proxy = Proxy::before(&pair, Duration::ZERO)?;
    start_all(&mut pair)?;
    let small = Cargo { size: 256, may_change: false, ..cargo };
    let (mut audit, mut is_first) = (small.audit(1), true);
    let (moved, times) = std::thread::scope(|scope| {
        let moving = scope.spawn(|| move_all(&pair, cargo));
        let goes_on = || std::mem::take(&mut is_first) || !moving.is_finished();
        let times = trips(&pair.paris, (&pair.london, "LONDON"), small, &mut audit, goes_on);
        (moving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), times)
    });
    let ((time, changed), times) = (moved?, times?);
    let (figures, breaks) = (Figures::default(), proxy.connections().saturating_sub(1));
    let figures = figures.time("seconds", "to put, cross and get", time);
    Ok(meters::with_peaks(figures, meters::peaks(&pair))
        .with("reconnections", "times that the channel was dropped", Unit::Whole, breaks as f64)
        .with(
            "others",
            "small messages that crossed back meanwhile",
            Unit::Whole,
            times.len() as f64,
        )
        .time("others_median_s", "their median latency", percentile(&times, 50))
        .time("others_longest_s", "their longest", percentile(&times, 100))
        .audited(changed))
}

fn move_all(pair: &Pair, cargo: Cargo) -> Outcome<(Duration, u64)> {
    let started = Instant::now();
    cargo.load(pair)?;
    cargo.audit(1).finish_pair(pair).map(|changed| (started.elapsed(), changed))
}
