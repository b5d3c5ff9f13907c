//! Measures a steady flow, in which a producer and a consumer work at the same time.

use super::drain;
use super::meters::{self, increase_per};
use super::report::{Case, Figures, Unit};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentPair, TIMEOUT, check_interrupt, join};
use crate::failure::{ExitStatus, Outcome};
use std::sync::mpsc;
use std::time::Instant;

/// The producer stays within this many messages, and this many bytes, of the consumer. It would
/// otherwise build a backlog, and the flow would not be steady.
const MAX_LEAD_MESSAGES: u64 = 50_000;
const MAX_LEAD_BYTES: u64 = 64 << 20;

pub fn cases(setup: &BenchSetup) -> Vec<Vec<Case<'_>>> {
    let cases = |size| {
        let workload = drain::workload(setup, size);
        vec![
            drain::case(setup, workload),
            Case::new("flow", workload, move || measure(setup, workload)),
        ]
    };
    setup.sizes(&[256, 2 << 10, 64 << 10]).into_iter().map(cases).collect()
}

fn measure(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    let mut pair = setup.pair(workload)?;
    start_all(&mut pair)?;
    let written = meters::written(pair.dir.path());
    let cpu_time = meters::machine_time();
    let mut verifier = workload.verifier(1);
    let started = Instant::now();
    let (report, got) = mpsc::channel();
    let mut reader = pair.paris.reader(workload.count, TIMEOUT)?;
    std::thread::scope(|scope| {
        let putting = scope.spawn(|| put(&pair, workload, got));
        let mut get = |report: mpsc::Sender<u64>| {
            while let batch @ [_, ..] = &reader.next()?[..] {
                check_interrupt()?;
                batch.iter().try_for_each(|delivery| verifier.check(&delivery.message))?;
                let _ = report.send(batch.len() as u64);
            }
            Ok(())
        };
        get(report).and(join(putting))
    })?;
    let figures = Figures::from_rate(workload.count, workload.size, started.elapsed());
    let cpu_time = increase_per(cpu_time, meters::machine_time(), workload.count as f64);
    let written = increase_per(written, meters::written(pair.dir.path()), workload.payload());
    let figures = meters::with_peaks(figures, meters::peaks(&pair))
        .with("cpu_s", "CPU time per message, for the whole machine", Unit::Seconds, cpu_time)
        .with(
            "written",
            "bytes written to disk per byte of body, at both ends",
            Unit::Ratio,
            written,
        );
    Ok(figures.with_changed_bodies(verifier.finish_pair(&pair)?))
}

fn put(pair: &AgentPair, workload: Workload, got: mpsc::Receiver<u64>) -> Outcome {
    let mut make = workload.maker(0);
    let mut highest_allowed_number =
        MAX_LEAD_MESSAGES.min(MAX_LEAD_BYTES / workload.size as u64).max(2);
    pair.london.put_stream("INBOX@PARIS", workload.count, move |number| {
        while number > highest_allowed_number {
            highest_allowed_number +=
                got.recv().map_err(|_| ExitStatus::Failed.because("the consumer has stopped"))?;
        }
        make(number)
    })
}
