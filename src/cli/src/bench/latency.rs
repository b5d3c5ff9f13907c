//! One message at a time, from the call of a put to the return of a get at the other end.

use super::cargo::{Audit, Cargo};
use super::floor::Pace;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::{Setup, start_all};
use crate::Outcome;
use crate::failure::cannot;
use crate::lab::{Agent, PATIENCE, check_interrupt, parsed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use xmitq_core::wire::command::PutOptions;

/// Between messages, so that each finds the agents asleep.
const REST: Duration = Duration::from_millis(10);

pub fn cases(setup: &Setup) -> Vec<Case<'_>> {
    let cargo = setup.cargo(256, 1000, 1_000_000_000);
    vec![Case::new("latency", cargo, move || measure(setup, cargo))]
}

fn measure(setup: &Setup, cargo: Cargo) -> Outcome<Figures> {
    let mut pair = setup.pair(cargo)?;
    start_all(&mut pair)?;
    let (mut audit, mut left) = (cargo.audit(1), 0..cargo.count);
    let times =
        trips(&pair.london, (&pair.paris, "PARIS"), cargo, &mut audit, || left.next().is_some())?;
    let median = percentile(&times, 50);
    let mut figures = Figures::default()
        .time("median_s", "median", median)
        .time("p99_s", "99th percentile", percentile(&times, 99))
        .audited(audit.finish_pair(&pair)?);
    drop(pair);
    let tries = cargo.count.min(300);
    for (rest, key, how) in
        [(Duration::ZERO, "", "back to back"), (REST, "rested_", "after the same rest")]
    {
        let pace = Pace { tries, rest };
        let sync = pace.sync(&setup.dir).map_err(cannot("time a sync"))?;
        let trip = pace.round_trip().map_err(cannot("time a round trip"))?;
        let (ratio, label) =
            (median.div_duration_f64(2 * sync + trip), "two of those syncs and a round trip");
        figures = figures
            .time(&format!("{key}sync_s"), &format!("a bare sync, {how}"), sync)
            .time(&format!("{key}round_trip_s"), &format!("a bare round trip, {how}"), trip)
            .with(&format!("{key}floors"), &format!("times {label}"), Unit::Ratio, ratio);
    }
    Ok(figures)
}

/// Times one message after another, for as long as `goes_on` says.
pub fn trips(
    from: &Agent,
    (to, name): (&Agent, &str),
    cargo: Cargo,
    audit: &mut Audit,
    mut goes_on: impl FnMut() -> bool,
) -> Outcome<Vec<Duration>> {
    let (client, mut reader) = (from.client()?, to.reader(u64::MAX, PATIENCE)?);
    let (address, stop) = (parsed(&format!("INBOX@{name}"))?, reader.interrupter());
    let options = PutOptions { to: vec![address], ..PutOptions::default() };
    let (report, arrivals) = mpsc::channel();
    let get = move || -> Outcome {
        while let batch @ [_, ..] = &reader.next()?[..] {
            let _ = report.send(Instant::now());
            batch.iter().try_for_each(|delivery| audit.check(&delivery.message))?;
        }
        Ok(())
    };
    let mut make = cargo.maker(0);
    let mut trip = |number| {
        check_interrupt()?;
        let content = make(number)?;
        std::thread::sleep(REST);
        let started = Instant::now();
        client.put(options.clone(), content)?;
        loop {
            match arrivals.recv_timeout(Duration::from_secs(1)) {
                Ok(arrived) => return Ok(arrived - started),
                Err(mpsc::RecvTimeoutError::Timeout) => check_interrupt()?,
                Err(_) => return Err(from.failed("a message did not arrive")),
            }
        }
    };
    std::thread::scope(|scope| {
        let getting = scope.spawn(get);
        let times: Outcome<_> = (1..).take_while(|_| goes_on()).map(&mut trip).collect();
        stop();
        getting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(times)
    })
}
