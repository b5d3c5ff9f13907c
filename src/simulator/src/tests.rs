//! The tests that run the simulator over many seeds, and that test the checker itself.

use crate::checker::Violation;
use crate::faults::Fault;
use crate::run::{run, run_traced};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use xmitq_manager::rules::{BROKEN, Rule};

pub fn env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().expect(name))
}

#[derive(Default)]
struct Totals {
    /// The first violation of each seed that has failed.
    failures: BTreeMap<u64, String>,
    counts: BTreeMap<String, u64>,
}

fn run_and_add(seed: u64, totals: &Mutex<Totals>) {
    let result = std::panic::catch_unwind(|| run(seed));
    let mut totals = totals.lock().unwrap();
    let Ok(findings) = result else {
        totals.failures.insert(seed, "it panics".to_owned());
        return;
    };
    if let Some(violation) = findings.violations.first() {
        totals.failures.insert(seed, format!("{violation:?}").chars().take(200).collect());
    }
    for (what, count) in findings.counts {
        *totals.counts.entry(what).or_default() += count;
    }
}

/// Runs this many seeds, on every core.
fn run_seeds(seeds: u64) -> Totals {
    let next_seed = AtomicU64::new(0);
    let totals = Mutex::default();
    let work = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds {
                break;
            }
            run_and_add(seed, &totals);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(work);
        }
    });
    totals.into_inner().unwrap()
}

/// `XMITQ_SEEDS` raises the number of seeds. `XMITQ_SEED` runs only one seed, and prints its
/// trace.
#[test]
fn the_promise_holds() {
    match env_number("XMITQ_SEED") {
        Some(seed) => replay(seed),
        None => check_seeds(env_number("XMITQ_SEEDS").unwrap_or(0).max(400)),
    }
}

fn replay(seed: u64) {
    let (findings, trace) = run_traced(seed);
    println!("{trace}");
    assert_eq!(findings.violations, []);
}

/// Checks that no seed fails, and that the runs together have covered every fault and fate.
fn check_seeds(seeds: u64) {
    let Totals { failures, counts } = run_seeds(seeds);
    let first: Vec<_> = failures.iter().take(25).collect();
    assert!(
        failures.is_empty(),
        "{} seeds fail; XMITQ_SEED replays one: {first:#?}",
        failures.len()
    );
    for (what, count) in &counts {
        println!("{count:>10} {what}");
    }
    let injected_faults = Fault::OPTIONAL
        .into_iter()
        .filter(|fault| !matches!(fault, Fault::Expiry | Fault::Exits | Fault::Readers))
        .map(|fault| format!("fault {fault:?}"));
    let other_events = [
        "cut Late",
        "cut HalfOpen",
        "ending Blocked",
        "ending Idle",
        "large message continued",
        "large message restarted",
        "large message overtaken",
        "messages given back",
        "partial message forgotten",
        "put Refused",
        "put Unknown",
        "reader died",
        "transaction Acknowledged",
        "transaction Refused",
        "transaction Unknown",
        "publication fanned out",
        "publication selected",
        "fate Delivered",
        "fate Expired",
        "fate Moved",
        "fate Dead(RejectedByExit)",
        "fate Dead(QueueFull)",
        "fate Dead(Skipped)",
        "fate Dead(AlreadyDelivered)",
    ];
    for what in injected_faults.chain(other_events.map(String::from)) {
        assert!(counts.contains_key(&what), "no run has met {what}");
    }
}

#[test]
fn a_seed_replays_its_run() {
    let traces = [1, 2, 3, 1, 2, 3].map(|seed| run_traced(seed).1);
    assert!(traces[..3] == traces[3..] && traces[0] != traces[1]);
}

#[test]
fn each_broken_rule_is_caught() {
    // Each search starts at a seed that is known to catch the rule, and goes on if it no longer does.
    let cases = [
        (Rule::SendOnlySynced, Violation::Lost, 7),
        (Rule::PassOverNothing, Violation::Lost, 235),
        (Rule::SettleWithMark, Violation::Repeated, 7),
        (Rule::KeepUntilConfirmed, Violation::Lost, 0),
        (Rule::ShutOutOld, Violation::Repeated, 485),
        (Rule::HoldInDoubt, Violation::TwoFates, 41),
        (Rule::CommitAsOne, Violation::Lost, 1),
        (Rule::ResumeOnlyIfSame, Violation::Altered, 64),
    ];
    for (rule, expected, known_seed) in cases {
        let is_caught = |seed, broken_rule| {
            BROKEN.set(broken_rule);
            run(seed).violations.iter().any(|(violation, _)| *violation == expected)
        };
        let seed = (known_seed..5000)
            .find(|&seed| is_caught(seed, Some(rule)))
            .unwrap_or_else(|| panic!("no seed fails without {rule:?}"));
        assert!(!is_caught(seed, None));
        println!("without {rule:?}, seed {seed} shows {expected:?}");
    }
}
