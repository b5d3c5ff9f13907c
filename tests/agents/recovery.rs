//! Broken links, lost confirmations, and stores that are not what they were.

use crate::support::*;
use rustix::process::Signal;
use std::io::Write;

/// Leaves `lines` delivered at PARIS and in doubt at LONDON.
fn lose_confirmations(pair: &Pair, proxy: &Proxy, lines: &str) {
    pair.london.await_state("running", &[]);
    proxy.faults().lose_replies = true;
    pair.send(lines);
    pair.paris.await_depth("INBOX", lines.lines().count() as u64);
    assert_eq!(pair.london.channel()["in_doubt"], lines.lines().count());
}

fn copy_data(agent: &Agent, from: &str, to: &str) {
    std::fs::remove_dir_all(agent.dir.join(to)).ok();
    assert!(
        std::process::Command::new("cp")
            .args(["-R", from, to])
            .current_dir(&agent.dir)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_lost_confirmation_repeats_nothing_even_after_the_message_is_consumed() {
    let pair = Pair::new();
    let (proxy, mut pair) = (pair.proxy(), pair.started());
    lose_confirmations(&pair, &proxy, "a\nb\n");
    assert_eq!(bodies(&pair.paris.take("INBOX")), ["a", "b"]);
    pair.paris.kill();
    pair.london.kill();
    proxy.faults().lose_replies = false;
    let pair = pair.started();
    pair.send("c\n");
    pair.assert_delivered("c\n");
    assert_has(&pair.london.log(), &["PARIS already has 2 messages"]);
}

#[test]
fn a_new_connection_replaces_one_that_is_half_open() {
    // So long that no timer can be what clears the old connection.
    let pair = Pair::with("heartbeat = \"1h\"", "heartbeat = \"1h\"");
    let (proxy, mut pair) = (pair.proxy(), pair.started());
    pair.paris.await_state("running", &[]);
    proxy.faults().hide_close = true;
    pair.london.kill();
    assert_eq!(pair.paris.channel()["state"], "running");
    pair.london.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
}

#[test]
fn a_frozen_partner_is_noticed_and_the_channel_recovers_alone() {
    let pair = Pair::with("heartbeat = \"400ms\"", "").started();
    pair.london.await_state("running", &[]);
    pair.paris.signal(Signal::STOP);
    pair.send(&numbered(1..=100));
    pair.london.await_state("retrying", &["PARIS has been silent for 1 s"]);
    pair.paris.signal(Signal::CONT);
    pair.assert_delivered(&numbered(1..=100));
}

#[test]
fn another_store_stops_the_channel_until_the_doubt_is_resolved() {
    for (decision, expected) in [("--resend", "a\nb\nc\n"), ("--discard", "c\n")] {
        let pair = Pair::new();
        let (proxy, mut pair) = (pair.proxy(), pair.started());
        lose_confirmations(&pair, &proxy, "a\nb\n");
        pair.paris.kill();
        pair.london.await_state("retrying", &[]);
        pair.send("c\n");
        std::fs::remove_dir_all(pair.paris.dir.join("data")).unwrap();
        proxy.faults().lose_replies = false;
        pair.paris.start();

        pair.london.await_state(
            "stopped",
            &["2 messages may have reached its former store", "channel resolve"],
        );
        let listed = pair.london.run(&["channel", "resolve", CHANNEL]).json();
        assert_eq!((bodies(&listed), &listed[0]["in_doubt"]), (vec!["a", "b"], &true.into()));
        pair.london.run(&["channel", "resolve", CHANNEL, decision]).ok();
        pair.assert_delivered(expected);
    }
}

#[test]
fn either_end_may_be_made_anew_when_nothing_is_in_doubt() {
    let mut pair = Pair::new().started();
    for remake_sender in [false, true] {
        pair.send("before\n");
        pair.assert_delivered("before\n");
        let agent = if remake_sender { &mut pair.london } else { &mut pair.paris };
        agent.stop();
        std::fs::remove_dir_all(agent.dir.join("data")).unwrap();
        agent.start();
        pair.send("after\n");
        pair.assert_delivered("after\n");
    }
    assert_has(&pair.london.log(), &["nothing was in doubt"]);
}

#[test]
fn a_restored_sender_sets_aside_what_was_already_delivered() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.send("a\nb\n");
    pair.london.stop();
    copy_data(&pair.london, "data", "backup");
    let mut pair = pair.started();
    pair.assert_delivered("a\nb\n");
    pair.london.stop();
    copy_data(&pair.london, "backup", "data");
    pair.london.start();
    pair.send("c\n");
    pair.assert_delivered("c\n");
    let aside = pair.london.take("DLQ");
    assert_eq!(
        (bodies(&aside), &aside[0]["dead_letter"]["reason"]),
        (vec!["a", "b"], &"already_delivered".into())
    );
    assert_has(&pair.london.status()["warnings"].to_string(), &["as after a restore"]);
}

#[test]
fn a_restored_receiver_is_reported() {
    let mut pair = Pair::new().started();
    pair.paris.stop();
    copy_data(&pair.paris, "data", "backup");
    pair.paris.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    pair.paris.stop();
    copy_data(&pair.paris, "backup", "data");
    pair.paris.start();
    pair.send("b\n");
    pair.assert_delivered("b\n");
    assert_has(
        &pair.london.status()["warnings"].to_string(),
        &["has forgotten messages that it confirmed"],
    );
}

#[test]
fn a_put_that_loses_its_agent_says_how_many_are_safe() {
    let mut pair = Pair::new();
    pair.london.start();
    let mut put = spawn(&pair.london.dir, &["put", "INBOX", "--lines"]);
    let mut input = put.stdin.take().unwrap();
    let feeder = std::thread::spawn(move || {
        (0..)
            .find(|n| input.write_all(numbered(n * 1000 + 1..=n * 1000 + 1000).as_bytes()).is_err())
    });
    until("the put is under way", || pair.london.depth("INBOX") > 50_000);
    pair.london.kill();
    let run = Run::of(put);
    feeder.join().unwrap();

    let figures: Vec<u64> =
        run.err.split([' ', ';']).filter_map(|word| word.parse().ok()).collect();
    let (safe, unknown) = (figures[0], figures.get(1).copied().unwrap_or(0));
    assert_eq!(run.code, Some(if unknown > 0 { 5 } else { 3 }), "{}", run.err);
    pair.london.start();
    let depth = pair.london.depth("INBOX");
    assert!((safe..=safe + unknown).contains(&depth), "{depth} after: {}", run.err);
    assert!(pair.london.run(&["get", "INBOX", "--all", "--lines"]).text() == numbered(1..=depth));
}

#[test]
fn doubt_that_can_settle_itself_is_not_discarded_lightly_nor_sent_twice() {
    let pair = Pair::new();
    let (proxy, mut pair) = (pair.proxy(), pair.started());
    lose_confirmations(&pair, &proxy, "a\nb\n");
    pair.paris.kill();
    pair.london.await_state("retrying", &[]);
    assert_has(
        &pair.london.run(&["channel", "resolve", CHANNEL]).ok().err,
        &["finds out by itself"],
    );
    pair.london
        .run(&["channel", "resolve", CHANNEL, "--discard"])
        .fails(1, &["stop the channel first"]);
    pair.london.run(&["channel", "resolve", CHANNEL, "--resend"]).ok();
    pair.london.restart();
    assert_eq!(pair.london.channel()["in_doubt"], 0);
    proxy.faults().lose_replies = false;
    pair.paris.start();
    pair.assert_delivered("a\nb\n");
    assert_eq!(pair.london.status()["warnings"].to_string(), "[]");
}

#[test]
fn a_file_that_cannot_be_read_stops_only_its_readers_and_only_for_so_long() {
    let mut pair = Pair::new();
    pair.london.start();
    let body = format!("{}\n", "x".repeat(200_000));
    pair.send(&body);
    pair.london.stop();
    let file =
        pair.london.dir.join("data/content").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::rename(&file, pair.dir.path().join("aside")).unwrap();
    std::fs::create_dir(&file).unwrap();
    let pair = pair.started();
    pair.london.await_state("retrying", &["cannot read data/content/", "move the file away"]);
    pair.london.run(&["browse", "PARIS"]).fails(1, &["unreadable"]);
    pair.london.run(&["put", "INBOX", "a"]).ok();
    pair.london.run(&["channel", "stop", CHANNEL]).ok();
    std::fs::remove_dir(&file).unwrap();
    std::fs::rename(pair.dir.path().join("aside"), &file).unwrap();
    pair.london.run(&["channel", "start", CHANNEL]).ok();
    pair.assert_delivered(&body);
    assert!(!pair.london.log().contains("is closed"));
}

#[test]
fn a_failed_write_closes_the_store_until_it_can_be_opened_again() {
    let pair = Pair::new().started();
    let (content, body) =
        (pair.paris.dir.join("data/content"), format!("a\n{}\n", "x".repeat(200_000)));
    std::fs::remove_dir(&content).unwrap();
    std::fs::write(&content, "in the way").unwrap();
    pair.send(&body);
    until("the status tells", || {
        pair.paris.status()["warnings"].to_string().contains("the store of PARIS is closed")
    });
    pair.paris.run(&["put", "INBOX", "b"]).fails(3, &["is closed", "nothing was put"]);
    std::fs::remove_file(content).unwrap();
    pair.assert_delivered(&body);
}

#[test]
fn lost_commits_are_reported_even_by_a_start_that_fails() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.london.run(&["put", "INBOX", "kept"]).ok();
    pair.london.restart();
    pair.london.run(&["put", "INBOX", "lost"]).ok();
    pair.london.kill();
    std::fs::remove_file(pair.london.dir.join("data/store.db-wal")).unwrap();
    pair.london.edit("name = \"INBOX\"", "name = \"OTHER\"");
    pair.london.run(&["run"]).fails(2, &["gone backwards"]);
    pair.london.edit("name = \"OTHER\"", "name = \"INBOX\"");
    pair.london.start();
    assert_has(&pair.london.status()["warnings"].to_string(), &["gone backwards"]);
}

#[test]
fn an_empty_sender_may_be_renamed_without_alarm() {
    let mut pair = Pair::with("tls = false", "tls = false").started();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    pair.london.stop();
    pair.london.edit("name = \"LONDON\"", "name = \"LEEDS\"");
    pair.paris.edit("\"receiver\"\npartner = \"LONDON\"", "\"receiver\"\npartner = \"LEEDS\"");
    pair.paris.restart();
    pair.london.start();
    pair.send("b\n");
    pair.assert_delivered("b\n");
    assert!(!pair.london.log().contains("forgotten"));
}
