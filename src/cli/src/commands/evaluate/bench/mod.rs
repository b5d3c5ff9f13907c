//! `xmitq bench` measures real agents on this host. `docs/reference/performance.md` gives the
//! method and the figures.

mod args;
mod backlog;
mod baseline;
mod callers;
mod drain;
mod exits;
mod files;
mod flow;
mod history;
mod idle;
mod large;
mod latency;
mod link;
mod lookup;
mod meters;
mod partners;
mod polling;
mod programs;
mod proxy;
mod report;
mod setup;
mod subscribers;
mod workload;

use super::testbed::check_interrupt;
use crate::failure::Outcome;
use crate::terminal::{print_note, value_name};
pub use args::BenchArgs;
use args::{Measure, check_options};

use report::Case;
use setup::BenchSetup;
use workload::Workload;

use std::time::Duration;

pub fn run(args: &BenchArgs) -> Outcome {
    check_options(args)?;
    let setup = BenchSetup::new(args)?;
    if xmitq_platform::files::is_in_memory(&setup.dir) {
        print_note(format_args!(
            "warning: {} is on an in-memory file system, so the results do not include the cost of \
             disk syncs; choose a folder on a disk with `--dir`",
            setup.dir.display()
        ));
    }
    let rtt = Duration::from_millis(50);
    let time = Duration::from_secs(30);
    let groups = match args.measure {
        Measure::Drain => drain::cases(&setup),
        Measure::Flow => flow::cases(&setup),
        Measure::Callers => vec![callers::cases(&setup, args.callers.unwrap_or(64))],
        Measure::Latency => vec![latency::cases(&setup)],
        Measure::Delay => vec![drain::delayed_cases(&setup, args.rtt.unwrap_or(rtt))],
        Measure::Backlog => vec![backlog::cases(&setup)],
        Measure::Idle => vec![idle::cases(&setup, args.time.unwrap_or(time))],
        Measure::Partners => vec![partners::cases(&setup, args.partners.unwrap_or(1000))],
        Measure::Large => vec![large::cases(&setup)],
        Measure::Files => files::cases(&setup),
        Measure::Link => vec![link::cases(&setup, args.time.unwrap_or(2 * time))],
        Measure::Exits => vec![exits::cases(&setup, &args.case)?],
        Measure::Subscribers => vec![subscribers::cases(&setup, args.subscribers.unwrap_or(1000))],
        Measure::Lookup => vec![lookup::cases(&setup)],
        Measure::History => history::cases(&setup),
        Measure::Polling => vec![polling::cases(&setup)],
    };
    print_note(format_args!(
        "running real agents in {}; each message is persistent, synced to disk, and checked on \
         arrival",
        setup.dir.display()
    ));
    let measure = |cases: &Vec<Case>| {
        if let Some(case) = cases.last() {
            // A file is not one message, so its size needs no other settings.
            let size = if args.measure == Measure::Files { 1 } else { case.workload.size };
            drain::check_settings(&setup, Workload { size, ..case.workload })?;
        }
        report::compare(&value_name(args.measure), cases, args.runs, args.json)
    };
    // Ctrl-C stops the agents too, so report the interruption and not the failure that it causes.
    groups.iter().try_for_each(measure).or_else(|failure| check_interrupt().and(Err(failure)))
}
