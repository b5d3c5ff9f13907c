//! Tests of kills and power cuts at random moments under load. `docs/internals/testing.md` has the
//! long runs.

use crate::support::*;
use std::time::Duration;

/// Crashes each end in turn, as many times as the environment variable says, or else twenty times.
/// The second argument of `crash` is true for PARIS.
fn endure(mut pair: Pair, variable: &str, crash: impl Fn(&mut Agent, bool)) {
    let crashes = std::env::var(variable).map_or(20, |number| number.parse().expect(variable));
    let load = Load::on(&pair);
    let mut rng = fastrand::Rng::with_seed(0);
    let mut crashes_during_start = 0;
    for is_paris in (0..crashes).map(|n| n % 2 == 1) {
        load.await_flow();
        // This spreads the crashes over every step of a commit.
        std::thread::sleep(Duration::from_micros(rng.u64(..60_000)));
        let agent = if is_paris { &mut pair.paris } else { &mut pair.london };
        crash(agent, is_paris);
        if rng.u8(..5) == 0 {
            agent.launch();
            std::thread::sleep(Duration::from_micros(rng.u64(..40_000)));
            crash(agent, is_paris);
            crashes_during_start += 1;
        }
        agent.start();
    }
    println!(
        "{crashes} crashes under load and {crashes_during_start} during a start: {}",
        load.finish_and_check(&pair)
    );
    for agent in [&pair.london, &pair.paris] {
        assert_eq!(agent.depth("DLQ"), 0);
        let log = agent.log();
        let alarms =
            ["store has lost", "database has lost", "partner has lost", "damaged", "two copies"];
        assert_eq!(log.lines().find(|line| alarms.iter().any(|alarm| line.contains(alarm))), None);
    }
}

#[test]
fn kills_lose_nothing() {
    endure(Pair::new().started(), "XMITQ_KILLS", |agent, _| agent.kill());
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn power_cuts_lose_nothing() {
    let pair = Pair::new();
    let disks = [&pair.london, &pair.paris].map(|agent| Disk::new(agent, 1024));
    endure(pair.started(), "XMITQ_CUTS", |agent, is_paris| {
        disks[usize::from(is_paris)].cut_power(agent)
    });
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_power_cut_shows_a_missing_sync_and_a_kill_does_not() {
    let mut pair = Pair::new();
    let disk = Disk::new(&pair.london, 256);
    let london = &mut pair.london;
    london.start();
    london.sh("put INBOX synced").ok();
    disk.cut_power(london);
    london.start();
    london.stop();
    london.preload("nosync");
    london.start();
    london.sh("put INBOX unsynced").ok();
    london.kill();
    london.start();
    assert_eq!(london.depth("INBOX"), 2);
    disk.cut_power(london);
    london.start();
    assert_eq!(bodies(&london.get_all("INBOX")), ["synced"]);
}
