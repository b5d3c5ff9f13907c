//! Measures one message at a time, from the start of a put to the return of a get at the other end.

use super::baseline::Probe;
use super::report::{Case, Figures, Unit, percentile};
use super::setup::{BenchSetup, start_all};
use super::workload::{Verifier, Workload};
use crate::commands::evaluate::testbed::{
    AgentProcess, TIMEOUT, check_interrupt, join, parse_name,
};
use crate::failure::{Outcome, cannot};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use xmitq_core::wire::command::PutOptions;

/// The pause between messages, so that each finds the agents asleep.
const REST: Duration = Duration::from_millis(10);

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    let workload = setup.workload(256, 1000, 1_000_000_000);
    vec![Case::new("latency", workload, move || measure(setup, workload))]
}

fn measure(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    start_all(&mut pair)?;
    let mut verifier = workload.verifier(1);
    let mut left = 0..workload.count;
    let times = time_messages(&pair.london, &pair.paris, "PARIS", workload, &mut verifier, || {
        left.next().is_some()
    })?;
    let median = percentile(&times, 50);
    let mut figures = Figures::default()
        .time("median_s", "median latency", median)
        .time("p99_s", "99th percentile latency", percentile(&times, 99))
        .with_changed_bodies(verifier.finish_pair(&pair)?);
    drop(pair);
    let tries = workload.count.min(300);
    for (rest, key, how) in [
        (Duration::ZERO, "", "when repeated with no pause"),
        (
            REST,
            "rested_",
            "when repeated with the pause that the benchmark leaves between messages",
        ),
    ] {
        let probe = Probe { tries, rest };
        let sync = probe.sync(&setup.dir).map_err(cannot("measure a disk sync"))?;
        let trip = probe.round_trip().map_err(cannot("measure a network round trip"))?;
        let ratio = median.div_duration_f64(2 * sync + trip);
        let label = "the time for two disk syncs and one round trip, as measured in the two lines \
                     above";
        figures = figures
            .time(&format!("{key}sync_s"), &format!("one disk sync without xmitq, {how}"), sync)
            .time(
                &format!("{key}round_trip_s"),
                &format!("one round trip without xmitq, {how}"),
                trip,
            )
            .with(
                &format!("{key}floors"),
                &format!("ratio of the median latency to {label}"),
                Unit::Ratio,
                ratio,
            );
    }
    Ok(figures)
}

/// Times one message after another, for as long as `should_continue` returns true.
pub fn time_messages(
    from: &AgentProcess,
    to: &AgentProcess,
    to_name: &str,
    workload: Workload,
    verifier: &mut Verifier,
    mut should_continue: impl FnMut() -> bool,
) -> Outcome<Vec<Duration>> {
    let client = from.client()?;
    let mut reader = to.reader(u64::MAX, TIMEOUT)?;
    let address = parse_name(&format!("INBOX@{to_name}"))?;
    let stop = reader.interrupter();
    let options = PutOptions { to: vec![address], ..PutOptions::default() };
    let (report, arrivals) = mpsc::channel();
    let get = move || -> Outcome {
        while let batch @ [_, ..] = &reader.next()?[..] {
            let _ = report.send(Instant::now());
            batch.iter().try_for_each(|delivery| verifier.check(&delivery.message))?;
        }
        Ok(())
    };
    let mut make = workload.maker(0);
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
                Err(_) => return Err(from.failure_with_log("a message did not arrive")),
            }
        }
    };
    std::thread::scope(|scope| {
        let getting = scope.spawn(get);
        let times: Outcome<_> = (1..).take_while(|_| should_continue()).map(&mut trip).collect();
        stop();
        join(getting).and(times)
    })
}
