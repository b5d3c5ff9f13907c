//! Tests of disks that fill, and of backlogs larger than memory.

use crate::support::*;

/// Returns a line of 1,000 bytes for each number.
fn kilobyte_lines(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|n| format!("{n:0999}\n")).collect()
}

fn stored_mebibytes(agent: &Agent) -> u64 {
    let du =
        std::process::Command::new("du").args(["-sm", "data"]).current_dir(&agent.dir).output();
    String::from_utf8(du.unwrap().stdout).unwrap().split('\t').next().unwrap().parse().unwrap()
}

/// An empty store keeps up to this much: its log, its reserve, and a few free pages.
const EMPTY_MEBIBYTES: u64 = 32;
/// The history outlasts its messages, and must give its space back too as it is trimmed.
const SMALL_HISTORY: &str = "[history]\nmax_size = '512KiB'";

#[test]
fn an_outage_and_a_slow_reader_cost_disk_and_not_memory_and_the_disk_comes_back() {
    const ROUND: u64 = 10_000;
    let mut pair = Pair::new();
    pair.paris.add_keys("INBOX", "max_depth = 10000");
    for agent in [&pair.london, &pair.paris] {
        agent.append(SMALL_HISTORY);
    }
    pair.london.start();
    pair.london.process().cap_memory(128);
    for round in 0..30 {
        pair.send(&kilobyte_lines(round * ROUND..(round + 1) * ROUND));
    }
    assert!(stored_mebibytes(&pair.london) > 300);
    pair.paris.start();
    pair.paris.process().cap_memory(128);
    pair.london.await_state("paused", &["queue_full"]);
    for round in 0..30 {
        let got = pair.paris.sh(&format!("get INBOX --lines --wait 90s --count {ROUND}")).text();
        assert!(got == kilobyte_lines(round * ROUND..(round + 1) * ROUND));
    }
    for agent in [&pair.london, &pair.paris] {
        until("the space is given back", || stored_mebibytes(agent) <= EMPTY_MEBIBYTES);
    }
}

#[test]
fn a_database_that_many_small_messages_have_grown_shrinks_again() {
    let mut pair = Pair::new();
    // Copies for two queues alternate, so each has a row of its own.
    pair.london.insert_tables(
        "[[queue]]\nname = \"COPY\"\n[[queue]]\nname = \"BOTH\"\ntype = \"alias\"\n\
         target = [\"INBOX\", \"COPY\"]",
    );
    pair.london.append(SMALL_HISTORY);
    pair.london.start();
    let length = || pair.london.dir.join("data/store.db").metadata().unwrap().len() >> 20;
    pair.london.process().cap_memory(128);
    pair.london.feed(&["put", "BOTH", "--lines"], numbered_lines(1..=300_000).as_bytes()).ok();
    assert!(length() > 15);
    pair.london.sh("get INBOX --all").ok();
    pair.london.sh("get COPY --all").ok();
    until("the database has shrunk", || length() <= 5);
}

fn assert_full_and_working(agent: &Agent) {
    agent.sh("put INBOX refused").fails(1, &["disk_full", "nothing was put"]);
    assert_has(&agent.status()["warnings"].to_string(), &["of disk space is free"]);
    assert!(!agent.log().contains("is closed"), "{}", agent.log());
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_sender_with_not_a_block_free_refuses_puts_and_still_starts_sends_and_is_read() {
    let mut pair = Pair::with("batch_size = 10", "");
    let disk = Disk::new(&pair.london, 256);
    pair.london.start();
    pair.london.stop();
    std::fs::write(pair.london.dir.join("data/reserve"), "").unwrap();
    disk.fill();
    pair.london
        .sh("run")
        .fails(1, &["cannot open the store", "the disk is too full; free some disk space"]);
    disk.make_room();
    pair.london.start();
    pair.send(&numbered_lines(1..=50_000));
    pair.london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=50_000).as_bytes()).ok();
    disk.fill();
    assert_full_and_working(&pair.london);
    for part in 0..50 {
        disk.fill();
        let got = pair.london.sh("get INBOX --lines --count 1000").text();
        assert!(got == numbered_lines(part * 1000 + 1..=part * 1000 + 1000));
        match part {
            ..10 => continue,
            _ if part % 2 == 0 => pair.london.kill(),
            _ => pair.london.stop(),
        }
        disk.fill();
        pair.london.start();
    }
    disk.fill();
    pair.paris.start();
    pair.assert_delivered(&numbered_lines(1..=50_000));
    assert_full_and_working(&pair.london);
    disk.make_room();
    pair.send("again\n");
    pair.assert_delivered("again\n");
    pair.london.await_healthy();
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn the_database_can_still_grow_while_another_program_takes_every_free_block() {
    let mut pair = Pair::new();
    let disk = Disk::new(&pair.london, 256);
    let london = &mut pair.london;
    london.start();
    std::fs::write(london.dir.join("file"), "").unwrap();
    for number in 0..40 {
        disk.fill();
        london.run(&["subscription", "add", &format!("s{number}"), &"t".repeat(900)]).ok();
        if number % 10 == 9 {
            london.restart();
        }
    }
    london.sh("file send file --to FILES@PARIS").fails(1, &["disk_full"]);
    assert_full_and_working(london);
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_receiver_with_not_a_block_free_pauses_and_still_sends_and_is_read() {
    let pair = Pair::new();
    let disk = Disk::new(&pair.paris, 256);
    let pair = pair.started();
    pair.paris.sh(&format!("channel stop {RETURN_CHANNEL}")).ok();
    pair.paris.sh("put INBOX@LONDON back").ok();
    pair.send(&numbered_lines(1..=1000));
    pair.paris.await_depth("INBOX", 1000);
    disk.fill();
    pair.send(&numbered_lines(1001..=2000));
    pair.london.await_state("paused", &["PARIS has paused", "disk_full"]);
    assert!(pair.paris.sh("get INBOX --all --lines").text() == numbered_lines(1..=1000));
    pair.paris.sh(&format!("channel start {RETURN_CHANNEL}")).ok();
    assert_eq!(pair.london.next("INBOX")["body"], "back");
    assert_full_and_working(&pair.paris);
    disk.make_room();
    pair.assert_delivered(&numbered_lines(1001..=2000));
    pair.paris.await_healthy();
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn messages_alone_fill_both_disks_and_a_reader_is_all_that_it_takes() {
    let pair = Pair::new();
    let _disks = [&pair.london, &pair.paris].map(|agent| Disk::new(agent, 192));
    let pair = pair.started();
    let mut sent = 0;
    until("both disks are full", || {
        let lines = kilobyte_lines(sent..sent + 1000);
        let run =
            pair.london.feed(&["put", "INBOX@PARIS", "--lines", "--atomic"], lines.as_bytes());
        sent += if run.code == Some(0) { 1000 } else { 0 };
        run.stderr.contains("disk_full") && pair.london.channel()["state"] == "paused"
    });
    assert!(
        pair.paris.sh(&format!("get INBOX --lines --wait 90s --count {sent}")).text()
            == kilobyte_lines(0..sent)
    );
    for agent in [&pair.london, &pair.paris] {
        agent.await_healthy();
        assert!(!agent.log().contains("is closed"));
    }
    pair.send("again\n");
    pair.assert_delivered("again\n");
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_disk_that_fills_in_the_middle_of_commits_loses_nothing() {
    let pair = Pair::with("", "put_retry_interval = \"50ms\"");
    let disks = [&pair.london, &pair.paris].map(|agent| Disk::new(agent, 256));
    let pair = pair.started();
    let load = Load::on(&pair);
    for (disk, agent) in disks.iter().zip([&pair.london, &pair.paris]).cycle().take(20) {
        load.await_flow();
        disk.fill();
        until("a put is refused", || {
            agent.sh("put DLQ --non-persistent x").stderr.contains("disk_full")
        });
        disk.make_room();
    }
    load.finish_and_check(&pair);
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn dead_letters_wait_for_room_and_leave_the_reserve_alone() {
    let mut pair = Pair::with("", "max_message_size = \"500B\"");
    let disk = Disk::new(&pair.london, 256);
    pair.london.start();
    pair.london.sh("put INBOX here").ok();
    pair.send(&(kilobyte_lines(0..30_000) + "small\n"));
    disk.fill();
    pair.paris.start();
    pair.london.await_state("paused", &["cannot become a dead letter", "disk of LONDON is full"]);
    assert_eq!(pair.london.next("INBOX")["body"], "here");
    assert_full_and_working(&pair.london);
    disk.make_room();
    pair.assert_delivered("small\n");
    assert_eq!(pair.london.depth("DLQ"), 30_000);
}
