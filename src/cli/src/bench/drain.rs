//! A backlog crosses the channel, directly or through a proxy that delays.

use super::cargo::Cargo;
use super::meters::{self, rise};
use super::proxy::Proxy;
use super::report::{Case, Figures, Unit};
use super::setup::{Setup, check_not_failing, connect};
use crate::Outcome;
use crate::lab::{Agent, Pair, depth};
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;
use xmitq_core::wire::status::Status;

const SIZES: [usize; 3] = [256, 2 << 10, 64 << 10];

pub fn cargo(setup: &Setup, size: usize) -> Cargo {
    setup.cargo(size, 600_000, 1_000_000_000)
}

pub fn cases(setup: &Setup) -> Vec<Vec<Case<'_>>> {
    setup.sizes(&SIZES).into_iter().map(|size| vec![case(setup, cargo(setup, size))]).collect()
}

pub fn case(setup: &Setup, cargo: Cargo) -> Case<'_> {
    Case::new("drain", cargo, move || measure(setup.pair(cargo)?, cargo))
}

pub fn delayed_cases(setup: &Setup, rtt: Duration) -> Vec<Case<'_>> {
    let cargo = cargo(setup, SIZES[0]);
    let case = |name: String, rtt: Duration| {
        Case::new(name, cargo, move || {
            let pair = setup.pair(cargo)?;
            let _proxy = Proxy::before(&pair, rtt)?;
            measure(pair, cargo)
        })
    };
    vec![
        case("no delay".into(), Duration::ZERO),
        case(format!("{} round trip", duration(rtt)), rtt),
    ]
}

/// One message shows at once, and with the cause, if the user's settings do not let such pass.
pub fn try_settings(setup: &Setup, cargo: Cargo) -> Outcome {
    let one = Cargo { count: 1, ..cargo };
    if setup.has_own_keys() { measure(setup.pair(one)?, one).map(drop) } else { Ok(()) }
}

pub fn measure(mut pair: Pair, cargo: Cargo) -> Outcome<Figures> {
    pair.london.start()?;
    pair.paris.start()?;
    let before = meters::written(pair.dir.path());
    cargo.load(&pair)?;
    let written = rise(before, meters::written(pair.dir.path()), cargo.payload());
    let figures = meters::with_peaks(cross(&pair, cargo)?, meters::peaks(&pair));
    let label = "bytes written to disk per byte of body, in the put";
    let figures = figures.with("put_written", label, Unit::Ratio, written);
    Ok(figures.audited(cargo.audit(1).finish_pair(&pair)?))
}

/// Starts the channel of two agents that run. The clock stops when INBOX holds all, synced.
pub fn cross(pair: &Pair, cargo: Cargo) -> Outcome<Figures> {
    let (ordered, dir) = (Instant::now(), pair.dir.path());
    let (written, busy) = (meters::written(dir), meters::machine_time());
    let started = connect(pair)?;
    let (london, mut last) = (pair.london.client()?, 0);
    let arrived = |status: &Status| {
        let arrived = depth(status, "INBOX");
        if std::mem::replace(&mut last, arrived) == arrived && arrived < cargo.count {
            let theirs = london.status()?;
            check_none_dead(&pair.paris, status).and(check_none_dead(&pair.london, &theirs))?;
            check_not_failing(&theirs)?;
        }
        Ok(arrived)
    };
    pair.paris.await_count(cargo.count, "messages stopped arriving", arrived)?;
    let figures = Figures::of_rate(cargo.count, cargo.size, started.elapsed());
    let busy = rise(busy, meters::machine_time(), cargo.count as f64);
    let written = rise(written, meters::written(dir), cargo.payload());
    Ok(figures
        .time("connect_s", "to connect, before the clock starts", started - ordered)
        .with("cpu_s", "processor time of the machine for each message", Unit::Seconds, busy)
        .with(
            "drain_written",
            "bytes written to disk per byte of body, in the drain",
            Unit::Ratio,
            written,
        ))
}

/// What an exit has rejected will never arrive.
fn check_none_dead(agent: &Agent, status: &Status) -> Outcome {
    match depth(status, &status.dead_letter_queue) {
        0 => Ok(()),
        _ => Err(agent.failed(&format!(
            "{} has made dead letters, and the exits and limits must pass every message",
            status.name
        ))),
    }
}
