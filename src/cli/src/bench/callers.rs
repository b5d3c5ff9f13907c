//! Callers that each wait for one put before they make the next. They share syncs.

use super::cargo::Cargo;
use super::meters::{self, rise};
use super::report::{Case, Figures, Unit};
use super::setup::{Setup, start_all};
use crate::Outcome;
use crate::blocking::Client;
use crate::lab::{check_interrupt, parsed};
use std::time::Instant;
use xmitq_core::message::text::count;
use xmitq_core::wire::command::PutOptions;

/// Each caller puts the same number of messages.
pub fn cases(setup: &Setup, callers: u16) -> Vec<Case<'_>> {
    let cargo = setup.cargo(256, 3000, 10_000_000);
    let case = |callers| {
        let run = move || measure(setup, cargo, callers);
        Case::new(count(callers, "caller"), cargo, run).counted(" from each")
    };
    vec![case(1), case(callers)]
}

fn measure(setup: &Setup, cargo: Cargo, callers: u16) -> Outcome<Figures> {
    let all = Cargo { count: cargo.count * u64::from(callers), ..cargo };
    let mut pair = setup.pair(all)?;
    start_all(&mut pair)?;
    let clients = (0..callers).map(|_| pair.london.client()).collect::<Outcome<Vec<_>>>()?;
    let (written, started) = (meters::written(pair.dir.path()), Instant::now());
    std::thread::scope(|scope| {
        let start = |(stream, client)| scope.spawn(move || call(client, cargo, stream));
        let threads: Vec<_> = (0..).zip(clients).map(start).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    // A channel that had fallen behind would have left the callers its share of the machine.
    pair.await_arrivals(all.count)?;
    let figures = Figures::of_rate(all.count, all.size, started.elapsed());
    let written = rise(written, meters::written(pair.dir.path()), all.payload());
    let label = "bytes written to disk per byte of body, at both ends";
    let figures = figures.with("written", label, Unit::Ratio, written);
    Ok(figures.audited(cargo.audit(callers).finish_pair(&pair)?))
}

fn call(client: Client, cargo: Cargo, stream: u16) -> Outcome {
    let options = PutOptions { to: vec![parsed("INBOX@PARIS")?], ..PutOptions::default() };
    let mut make = cargo.maker(stream);
    (1..=cargo.count).try_for_each(|number| {
        check_interrupt()?;
        Ok(client.put(options.clone(), make(number)?).map(drop)?)
    })
}
