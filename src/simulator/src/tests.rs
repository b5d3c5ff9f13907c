use super::faults::Fault;
use super::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use xmitq_manager::rules::{BROKEN, Rule};

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|number| number.parse().expect(name))
}

/// Runs them on every core, and returns the sum of their tallies.
fn run_all(seeds: Range<u64>) -> BTreeMap<String, u64> {
    let (next, found) =
        (AtomicU64::new(seeds.start), Mutex::new((BTreeMap::new(), BTreeMap::new())));
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < seeds.end)
        {
            let verdict = std::panic::catch_unwind(|| run(seed, false));
            let (failures, tally) = &mut *found.lock().unwrap();
            let Ok(verdict) = verdict else {
                failures.insert(seed, "it panics".to_owned());
                continue;
            };
            failures.extend(
                verdict.flaws.first().map(|flaw| (seed, format!("{:.200}", format!("{flaw:?}")))),
            );
            verdict
                .tally
                .into_iter()
                .for_each(|(what, count)| *tally.entry(what).or_default() += count);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let (failures, tally) = found.into_inner().unwrap();
    let first: Vec<_> = failures.iter().take(25).collect();
    assert!(
        failures.is_empty(),
        "{} seeds fail; XMITQ_SEED replays one: {first:#?}",
        failures.len()
    );
    tally
}

/// `XMITQ_SEEDS` runs so many. `XMITQ_SEED` runs that one alone, and prints all that happens in it.
#[test]
fn the_promise_holds() {
    if let Some(seed) = setting("XMITQ_SEED") {
        let verdict = run(seed, true);
        println!("{}", verdict.trace.unwrap());
        return assert_eq!(verdict.flaws, []);
    }
    let tally = run_all(0..setting("XMITQ_SEEDS").unwrap_or(0).max(400));
    tally.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    let struck = Fault::ALL
        .into_iter()
        .filter(|fault| !matches!(fault, Fault::Expiry | Fault::Exits | Fault::Readers));
    let met = [
        "cut Late",
        "cut HalfOpen",
        "ending Blocked",
        "ending Idle",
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
    for what in struck.map(|fault| format!("fault {fault:?}")).chain(met.map(String::from)) {
        assert!(tally.contains_key(&what), "no run has met {what}");
    }
}

#[test]
fn a_seed_replays_its_run() {
    let traces: Vec<_> = [1, 2, 3, 1, 2, 3].map(|seed| run(seed, true).trace).into();
    assert!(traces[..3] == traces[3..] && traces[0] != traces[1]);
}

#[test]
fn each_broken_rule_is_caught() {
    let harms = [
        (Rule::SendOnlySynced, Flaw::Lost),
        (Rule::PassOverNothing, Flaw::Lost),
        (Rule::SettleWithMark, Flaw::Repeated),
        (Rule::KeepUntilConfirmed, Flaw::Lost),
        (Rule::ShutOutOld, Flaw::Repeated),
        (Rule::HoldInDoubt, Flaw::TwoFates),
        (Rule::CommitAsOne, Flaw::Lost),
    ];
    for (rule, harm) in harms {
        let shows = |seed, broken| {
            BROKEN.set(broken);
            run(seed, false).flaws.iter().any(|(flaw, _)| *flaw == harm)
        };
        let seed = (0..5000)
            .find(|&seed| shows(seed, Some(rule)))
            .unwrap_or_else(|| panic!("{rule:?} is not missed"));
        assert!(!shows(seed, None));
        println!("without {rule:?}, seed {seed} shows {harm:?}");
    }
}
