//! Measures clients that each wait for one put before making the next, and so share disk syncs.

use super::meters::{self, increase_per};
use super::report::{Case, Figures, Unit};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::blocking::Client;
use crate::commands::evaluate::testbed::{check_interrupt, join, parse_name};
use crate::failure::Outcome;
use std::time::Instant;
use xmitq_core::message::text::count;
use xmitq_core::wire::command::PutOptions;

/// Each client puts the same number of messages.
pub fn cases(setup: &BenchSetup, callers: u16) -> Vec<Case<'_>> {
    let workload = setup.workload(256, 3000, 10_000_000);
    let case = |callers| {
        let run = move || measure(setup, workload, callers);
        Case::new(count(callers, "caller"), workload, run).with_count_suffix(" from each client")
    };
    vec![case(1), case(callers)]
}

fn measure(setup: &BenchSetup, workload: Workload, callers: u16) -> Outcome<Figures> {
    let all = Workload { count: workload.count * u64::from(callers), ..workload };
    let mut pair = setup.pair(all)?;
    start_all(&mut pair)?;
    let clients = (0..callers).map(|_| pair.london.client()).collect::<Outcome<Vec<_>>>()?;
    let written = meters::written(pair.dir.path());
    let started = Instant::now();
    std::thread::scope(|scope| {
        let start =
            |(stream, client)| scope.spawn(move || put_one_by_one(client, workload, stream));
        let threads: Vec<_> = (0..).zip(clients).map(start).collect();
        threads.into_iter().try_for_each(join)
    })?;
    // Wait for the channel, or the clients would seem faster for having used the channel's share of
    // the machine.
    pair.wait_for_arrivals(all.count)?;
    let figures = Figures::from_rate(all.count, all.size, started.elapsed());
    let written = increase_per(written, meters::written(pair.dir.path()), all.payload());
    let label = "bytes written to disk per byte of body, at both ends";
    let figures = figures.with("written", label, Unit::Ratio, written);
    Ok(figures.with_changed_bodies(workload.verifier(callers).finish_pair(&pair)?))
}

fn put_one_by_one(client: Client, workload: Workload, stream: u16) -> Outcome {
    let options = PutOptions { to: vec![parse_name("INBOX@PARIS")?], ..PutOptions::default() };
    let mut make = workload.maker(stream);
    for number in 1..=workload.count {
        check_interrupt()?;
        client.put(options.clone(), make(number)?)?;
    }
    Ok(())
}
