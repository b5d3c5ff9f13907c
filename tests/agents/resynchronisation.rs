//! Tests of each row of the resynchronisation table in `docs/internals/delivery.md`, on real data
//! directories.

use crate::support::*;

/// Leaves `lines` delivered at PARIS and in doubt at LONDON.
fn lose_confirmations(pair: &Pair, proxy: &Proxy, lines: &str) {
    pair.london.await_state("running", &[]);
    proxy.faults().lose_replies = true;
    pair.send(lines);
    pair.paris.await_depth("INBOX", lines.lines().count() as u64);
    assert_eq!(pair.london.channel()["in_doubt"], lines.lines().count());
}

#[test]
fn a_lost_confirmation_repeats_nothing_even_after_the_message_is_consumed() {
    let pair = Pair::new();
    let proxy = pair.proxy();
    let mut pair = pair.started();
    lose_confirmations(&pair, &proxy, "a\nb\n");
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["a", "b"]);
    pair.paris.kill();
    pair.london.kill();
    proxy.faults().lose_replies = false;
    let pair = pair.started();
    pair.send("c\n");
    pair.assert_delivered("c\n");
    assert_has(&pair.london.log(), &["PARIS had already received 2 messages"]);
}

#[test]
fn another_store_stops_the_channel_until_the_doubt_is_resolved() {
    for (decision, expected) in [("--resend", "a\nb\nc\n"), ("--discard", "c\n")] {
        let pair = Pair::new();
        let proxy = pair.proxy();
        let mut pair = pair.started();
        lose_confirmations(&pair, &proxy, "a\nb\n");
        pair.paris.kill();
        pair.london.await_state("retrying", &[]);
        pair.send("c\n");
        std::fs::remove_dir_all(pair.paris.dir.join("data")).unwrap();
        pair.paris.allow_new_store();
        proxy.faults().lose_replies = false;
        pair.paris.start();

        pair.london.await_state(
            "stopped",
            &["2 messages in doubt may have reached its former store", "channel resolve"],
        );
        let listed = pair.london.run(&["channel", "resolve", CHANNEL]).json();
        assert_eq!((bodies(&listed), &listed[0]["in_doubt"]), (vec!["a", "b"], &true.into()));
        pair.london.run(&["channel", "resolve", CHANNEL, decision]).ok();
        pair.assert_delivered(expected);
    }
}

#[test]
fn the_list_of_messages_in_doubt_shows_only_the_start_of_a_long_body() {
    let pair = Pair::new();
    let proxy = pair.proxy();
    let pair = pair.started();
    // The limit of 256 bytes falls inside a character of three bytes.
    let long = "€".repeat(1000);
    lose_confirmations(&pair, &proxy, &format!("short\n{long}\n"));

    let listed = pair.london.run(&["channel", "resolve", CHANNEL]).ok();
    assert_has(&listed.stderr, &["at most 256 bytes", "xmitq browse PARIS --json"]);
    let listed = listed.json();
    assert_eq!(bodies(&listed), ["short", &"€".repeat(85)]);
    assert_eq!((&listed[0]["size"], listed[0].get("truncated")), (&5.into(), None));
    assert_eq!((&listed[1]["size"], &listed[1]["truncated"]), (&3000.into(), &true.into()));
    assert_eq!(bodies(&pair.london.sh("browse PARIS --json").json()), ["short", &long]);
}

#[test]
fn either_end_may_be_recreated_when_nothing_is_in_doubt() {
    let mut pair = Pair::new().started();
    for remake_sender in [false, true] {
        pair.send("before\n");
        pair.assert_delivered("before\n");
        let agent = if remake_sender { &mut pair.london } else { &mut pair.paris };
        agent.stop();
        std::fs::remove_dir_all(agent.dir.join("data")).unwrap();
        agent.allow_new_store();
        agent.start();
        pair.send("after\n");
        pair.assert_delivered("after\n");
    }
    assert_has(&pair.london.log(), &["no messages were in doubt"]);
}

#[test]
fn a_restored_sender_sets_aside_what_was_already_delivered() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.send("a\nb\n");
    pair.london.stop();
    pair.london.copy_data("data", "backup");
    let mut pair = pair.started();
    pair.assert_delivered("a\nb\n");
    pair.london.stop();
    pair.london.copy_data("backup", "data");
    pair.london.start();
    pair.send("c\n");
    pair.assert_delivered("c\n");
    let aside = pair.london.get_all("DLQ");
    assert_eq!(
        (bodies(&aside), &aside[0]["dead_letter"]["reason"]),
        (vec!["a", "b"], &"already_delivered".into())
    );
    assert_has(
        &pair.london.status()["warnings"].to_string(),
        &["can happen after this agent's store is restored"],
    );
}

#[test]
fn a_restored_receiver_is_reported() {
    let mut pair = Pair::new().started();
    pair.paris.stop();
    pair.paris.copy_data("data", "backup");
    pair.paris.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    pair.paris.stop();
    pair.paris.copy_data("backup", "data");
    pair.paris.start();
    pair.send("b\n");
    pair.assert_delivered("b\n");
    assert_has(
        &pair.london.status()["warnings"].to_string(),
        &["the partner has lost at least 1 message that it had received and confirmed"],
    );
    assert_has(
        &pair.paris.status()["warnings"].to_string(),
        &["store has lost at least 1 message"],
    );
}

#[test]
fn doubt_that_can_settle_itself_is_not_discarded_lightly_nor_sent_twice() {
    let pair = Pair::new();
    let proxy = pair.proxy();
    let mut pair = pair.started();
    lose_confirmations(&pair, &proxy, "a\nb\n");
    pair.paris.kill();
    pair.london.await_state("retrying", &[]);
    assert_has(
        &pair.london.run(&["channel", "resolve", CHANNEL]).ok().stderr,
        &["the channel resolves this automatically"],
    );
    pair.london
        .run(&["channel", "resolve", CHANNEL, "--discard"])
        .fails(1, &["stop the channel with `xmitq channel stop`, and then discard"]);
    pair.london.run(&["channel", "resolve", CHANNEL, "--resend"]).ok();
    pair.london.restart();
    assert_eq!(pair.london.channel()["in_doubt"], 0);
    proxy.faults().lose_replies = false;
    pair.paris.start();
    pair.assert_delivered("a\nb\n");
    assert_eq!(pair.london.status()["warnings"].to_string(), "[]");
}

#[test]
fn a_sender_restored_from_a_backup_holds_all_in_doubt_until_it_has_the_partners_marks() {
    let pair = Pair::new();
    pair.paris.add_keys("INBOX", "max_depth = 2");
    let mut pair = pair.started();
    pair.london.sh(&format!("channel stop {CHANNEL}")).ok();
    pair.send("a\nb\nc\n");
    pair.london.sh("backup copy").ok();
    pair.london.sh("backup copy").fails(1, &["is not empty"]);
    pair.london.sh(&format!("channel start {CHANNEL}")).ok();
    pair.paris.await_state("paused", &[]);
    pair.london.kill();
    assert_eq!(pair.paris.depth("INBOX"), 2);
    pair.paris.await_state("inactive", &[]);
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["a", "b"]);

    pair.london.copy_data("copy", "data");
    pair.london.start();
    pair.london.restart();
    pair.send("d\n");
    assert_eq!(pair.london.channel()["in_doubt"], 3);
    pair.london
        .sh("queue clear PARIS --all --dry-run")
        .fails(1, &["would leave 3 messages", "in_doubt"]);
    pair.london.sh(&format!("channel start {CHANNEL}")).ok();
    pair.assert_delivered("c\nd\n");
    let aside = pair.london.await_dead_letters(2);
    assert_eq!((bodies(&aside), reasons(&aside)), (vec!["a", "b"], vec!["already_delivered"; 2]));
    assert_has(&pair.london.status()["warnings"].to_string(), &["was restored from a backup"]);
    pair.london
        .sh("dlq replay --all")
        .fails(1, &["the partner has already received the message", "--force"]);
}

#[test]
fn what_the_partner_has_had_is_set_aside_before_anything_is_sent_and_never_expires() {
    let mut pair = Pair::new();
    pair.paris.add_queue("SHUT", "");
    pair.london.start();
    pair.send(&numbered_lines(1..=9000));
    pair.london.sh("put INBOX@PARIS brief --expiry 3s").ok();
    pair.london.sh("backup copy").ok();
    pair.paris.start();
    pair.london.await_depth("PARIS", 0);
    pair.london.stop();
    // On a slow machine the brief one may have expired at LONDON instead.
    let was_delivered = pair.paris.depth("INBOX") == 9001;
    pair.paris.await_depth("INBOX", 9000);
    pair.paris.sh("queue inhibit SHUT").ok();

    pair.london.copy_data("copy", "data");
    pair.london.add_keys(CHANNEL, "start = \"manual\"\nwindow = \"1KiB\"");
    pair.london.start();
    pair.london
        .feed(
            &["put", "SHUT@PARIS", "--lines", "--priority", "9"],
            numbered_lines(1..=100).as_bytes(),
        )
        .ok();
    pair.london.sh(&format!("channel start {CHANNEL}")).ok();
    pair.london.await_state("paused", &["put_inhibited"]);
    assert_eq!(pair.london.depth("PARIS"), 100);
    let aside = pair.london.depth("DLQ");
    assert!(aside == 9001 || (aside == 9000 && !was_delivered), "{aside}");
}

#[test]
fn a_receiver_restored_from_a_backup_is_sent_what_is_in_doubt() {
    let pair = Pair::new();
    let proxy = pair.proxy();
    let mut pair = pair.started();
    pair.paris.sh("backup copy").ok();
    pair.send("confirmed\n");
    pair.assert_delivered("confirmed\n");
    lose_confirmations(&pair, &proxy, "a\nb\n");
    pair.paris.kill();
    pair.paris.copy_data("copy", "data");
    proxy.faults().lose_replies = false;
    pair.paris.start();
    pair.assert_delivered("a\nb\n");
    pair.london
        .await_log("the partner has lost at least 1 message that it had received and confirmed");
}

#[test]
fn a_backup_under_load_is_a_whole_moment_of_the_store() {
    let mut pair = Pair::new();
    pair.london.start();
    let line = |n: u64| format!("{n:01000}\n");
    let lines: String = (0..20_000).map(line).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| pair.london.feed(&["put", "INBOX", "--lines"], lines.as_bytes()).ok());
        until("the put is under way", || pair.london.depth("INBOX") > 4000);
        scope.spawn(|| pair.london.sh("get INBOX --count 3000").ok());
        pair.london.sh("backup copy").ok();
    });
    pair.london.stop();
    pair.london.add_keys("LONDON", "data_dir = \"copy\"");
    pair.london.start();
    let copied = pair.london.sh("get INBOX --all --lines").text();
    assert!(copied.len() > 1_000_000 && lines.contains(&copied));
    assert_eq!(pair.london.status()["warnings"].to_string(), "[]");
}

#[test]
fn a_store_that_is_swapped_for_another_and_back_repeats_nothing() {
    let pair = Pair::new();
    let proxy = pair.proxy();
    let mut pair = pair.started();
    lose_confirmations(&pair, &proxy, "a\nb\n");
    pair.paris.kill();
    proxy.faults().lose_replies = false;
    pair.paris.add_keys("PARIS", "data_dir = \"other\"");
    pair.paris.allow_new_store();
    pair.paris.start();
    pair.london.await_state("stopped", &["may have reached its former store"]);
    pair.send("c\n");
    assert_eq!(pair.paris.depth("INBOX"), 0);
    pair.paris.stop();
    pair.paris.edit("data_dir = \"other\"", "");
    pair.paris.start();
    pair.london.sh(&format!("channel start {CHANNEL}")).ok();
    pair.assert_delivered("a\nb\nc\n");
}

#[test]
fn two_copies_that_connect_stop_the_channel_whichever_way_messages_go() {
    for (connecting, accepting) in [("sender", "receiver"), ("requester", "server")] {
        let ([mut london, mut paris], net) = Net::new(["LONDON", "PARIS"]);
        london.add_channel(CHANNEL, connecting, &paris, &paris.connect_keys());
        london.edit("listen =", "# listen =");
        paris.add_channel(CHANNEL, accepting, &london, "");
        start_all([&mut paris, &mut london]);
        london.stop();
        london.copy_data(".", "../twin");
        let mut twin = Agent::new(net.dir.path().join("twin"), 0);
        start_all([&mut london, &mut twin]);
        paris.await_state(
            "stopped",
            &["two copies of store", "running as agent LONDON", "channel start"],
        );
        twin.await_state("retrying", &["two copies of store"]);
        twin.stop();
        paris.sh(&format!("channel start {CHANNEL}")).ok();
        let (from, to) = if connecting == "sender" { (&london, &paris) } else { (&paris, &london) };
        from.sh(&format!("put INBOX@{} a", to.name())).ok();
        assert_eq!(to.next("INBOX")["body"], "a");
    }
}

#[test]
fn what_a_removed_channel_left_in_doubt_is_shown_and_resolved() {
    for (decision, left) in [("--resend", 2), ("--discard", 0)] {
        let pair = Pair::new();
        let proxy = pair.proxy();
        let mut pair = pair.started();
        lose_confirmations(&pair, &proxy, "a\nb\n");
        let london = &mut pair.london;
        london.kill();
        let text = london.config();
        london.replace_config(&text[..text.find("[[channel]]").unwrap()]);
        london.start();
        let status = london.status();
        assert_eq!(status["stranded"][0]["in_doubt"], 2);
        assert_has(&status["warnings"].to_string(), &["2 messages in doubt", "channel resolve"]);
        assert_eq!(bodies(&london.sh(&format!("channel resolve {CHANNEL}")).json()), ["a", "b"]);
        london.sh(&format!("channel resolve PARIS {decision}")).ok();
        assert_eq!(london.status()["stranded"].to_string(), "[]");
        assert_eq!(london.depth("PARIS"), left);
    }
}

#[test]
fn a_restart_counts_the_non_persistent_messages_that_it_drops() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.send_non_persistent("a\nb\nc\n");
    pair.send("d\n");
    pair.london.restart();
    assert_eq!(pair.london.queue("PARIS")["dropped"], 3);
    assert_has(&pair.london.log(), &["dropped 3 non-persistent messages from queue PARIS"]);
}
