//! A putter and a getter work at once.

use super::cargo::Cargo;
use super::drain;
use super::meters::{self, rise};
use super::report::{Case, Figures, Unit};
use super::setup::{Setup, start_all};
use crate::Outcome;
use crate::failure::Code;
use crate::lab::{PATIENCE, Pair, check_interrupt};
use std::sync::mpsc;
use std::time::Instant;

/// The putter stays within this many messages, and this many bytes, of the getter. It would
/// otherwise build a backlog, and the flow would not be steady.
const LEAD: (u64, u64) = (50_000, 64 << 20);

pub fn cases(setup: &Setup) -> Vec<Vec<Case<'_>>> {
    let cases = |size| {
        let cargo = drain::cargo(setup, size);
        vec![drain::case(setup, cargo), Case::new("flow", cargo, move || measure(setup, cargo))]
    };
    setup.sizes(&[256, 2 << 10, 64 << 10]).into_iter().map(cases).collect()
}

fn measure(setup: &Setup, cargo: Cargo) -> Outcome<Figures> {
    let mut pair = setup.pair(cargo)?;
    start_all(&mut pair)?;
    let (written, busy) = (meters::written(pair.dir.path()), meters::machine_time());
    let (mut audit, started, (report, got)) = (cargo.audit(1), Instant::now(), mpsc::channel());
    let mut reader = pair.paris.reader(cargo.count, PATIENCE)?;
    std::thread::scope(|scope| {
        let putting = scope.spawn(|| put(&pair, cargo, got));
        let mut get = |report: mpsc::Sender<u64>| {
            while let batch @ [_, ..] = &reader.next()?[..] {
                check_interrupt()?;
                batch.iter().try_for_each(|delivery| audit.check(&delivery.message))?;
                let _ = report.send(batch.len() as u64);
            }
            Ok(())
        };
        get(report).and(putting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    let figures = Figures::of_rate(cargo.count, cargo.size, started.elapsed());
    let busy = rise(busy, meters::machine_time(), cargo.count as f64);
    let written = rise(written, meters::written(pair.dir.path()), cargo.payload());
    let figures = meters::with_peaks(figures, meters::peaks(&pair))
        .with("cpu_s", "processor time of the machine for each message", Unit::Seconds, busy)
        .with(
            "written",
            "bytes written to disk per byte of body, at both ends",
            Unit::Ratio,
            written,
        );
    Ok(figures.audited(audit.finish_pair(&pair)?))
}

fn put(pair: &Pair, cargo: Cargo, got: mpsc::Receiver<u64>) -> Outcome {
    let (mut make, mut allowed) = (cargo.maker(0), LEAD.0.min(LEAD.1 / cargo.size as u64).max(2));
    pair.london.load("INBOX@PARIS", cargo.count, move |number| {
        while number > allowed {
            allowed += got.recv().map_err(|_| Code::Failed.because("the getter has stopped"))?;
        }
        make(number)
    })
}
