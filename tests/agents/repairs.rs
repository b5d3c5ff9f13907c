//! Tests of dead letters, moves, inhibits and skips.

use crate::support::*;
use serde_json::{Value as Json, json};

/// Returns the fields of each message that a replay must not change.
fn identities(messages: &[Json]) -> Vec<[&Json; 4]> {
    messages
        .iter()
        .map(|message| ["id", "body", "context", "received_from"].map(|key| &message[key]))
        .collect()
}

#[test]
fn a_full_target_with_no_room_for_dead_letters_loses_nothing_and_resumes_alone() {
    for (agent_keys, dlq_keys, cause) in [
        ("dead_letter_queue = false", "", "dead_letter_queue = false"),
        ("", "max_depth = 1", "DLQ on PARIS is full"),
    ] {
        let pair = Pair::with("", "put_retries = 0\nput_retry_interval = \"1h\"");
        pair.paris.add_keys("PARIS", agent_keys);
        pair.paris.add_keys("INBOX", "max_depth = 5");
        pair.paris.add_queue("DLQ", dlq_keys);
        let pair = pair.started();
        pair.paris.sh("put DLQ filler").ok();
        pair.send(&numbered_lines(1..=50));
        for agent in [&pair.london, &pair.paris] {
            agent.await_state(
                "paused",
                &["INBOX on PARIS is full", "cannot become a dead letter", cause],
            );
        }
        assert_eq!(
            pair.paris.sh("get INBOX --count 50 --lines --wait 90s").text(),
            numbered_lines(1..=50)
        );
        pair.london.await_healthy();
        assert_eq!(pair.paris.depth("DLQ"), 1);
    }
}

#[test]
fn a_replay_keeps_id_context_and_order_and_stops_where_there_is_no_room() {
    let pair = Pair::new().started();
    pair.london.feed(&["put", "LATER@PARIS", "--lines"], b"a\nb\nc\n").ok();
    pair.london.sh("put NEVER@PARIS d").ok();
    let paris = &pair.paris;
    let dead = pair.paris.await_dead_letters(4);
    assert_has(
        &paris.sh("dlq list").text(),
        &["unknown_queue  for LATER@PARIS, from LONDON", "PARIS has no queue NEVER"],
    );
    paris.sh("dlq replay").fails(2, &["--all"]);
    paris.sh("dlq replay --reason unknown_queu").fails(2, &["did you mean unknown_queue?"]);
    paris.sh("dlq replay --id absent").fails(4, &["found no message with id absent"]);
    paris.add_queue("LATER", "max_depth = 2");
    paris.reload();
    for (flag, done, depth) in [(" --dry-run", "would replay 2", 0), ("", "replayed 2", 2)] {
        let run = paris
            .sh(&format!("dlq replay --all{flag}"))
            .fails(1, &["queue_full", "no queue NEVER"]);
        assert_has(&String::from_utf8(run.stdout).unwrap(), &[done]);
        assert_eq!((paris.depth("LATER"), paris.depth("DLQ")), (depth, 4 - depth));
    }
    let mut arrived = paris.get_all("LATER");
    paris.sh(&format!("dlq replay --id {}", dead[2]["id"].as_str().unwrap())).ok();
    paris.sh("dlq replay --all --to LATER").ok();
    arrived.extend(paris.get_all("LATER"));
    assert_eq!(identities(&arrived), identities(&dead));
    assert!(arrived.iter().all(|message| message.get("dead_letter").is_none()));
    let user = dead[0]["context"]["user"].as_str().unwrap();
    assert_has(
        &paris.log(),
        &[&format!("{user} has moved 2 messages from DLQ to their destinations, and left 2")],
    );
}

#[test]
fn a_replay_that_is_killed_leaves_each_message_in_one_place() {
    let mut pair = Pair::new().started();
    pair.london
        .feed(&["put", "LATER@PARIS", "--lines"], numbered_lines(1..=40_000).as_bytes())
        .ok();
    pair.paris.await_depth("DLQ", 40_000);
    pair.paris.add_queue("LATER", "");
    pair.paris.reload();
    let replay = spawn(&pair.paris.dir, &["dlq", "replay", "--all"]);
    until("it is under way", || pair.paris.depth("LATER") > 0);
    pair.paris.kill();
    let code = CommandResult::wait_for(replay).code;
    pair.paris.start();
    assert!(code == Some(5) || pair.paris.depth("DLQ") == 0, "{code:?}");
    assert_eq!(pair.paris.depth("LATER") + pair.paris.depth("DLQ"), 40_000);
    pair.paris.sh("dlq replay --all").ok();
    assert!(pair.paris.sh("get LATER --all --lines").text() == numbered_lines(1..=40_000));
}

#[test]
fn what_a_receiver_rejected_is_replayed_through_its_exits_or_by_force() {
    let exits =
        |key| format!("message_exits = [{{ name = \"encrypt\", key_file = \"{key}\"KEYS }}]");
    let pair = Pair::with(
        &exits("new.key").replace("KEYS", ""),
        &exits("old.key").replace("KEYS", ", unknown_key = \"reject\""),
    );
    for name in ["old", "new"] {
        pair.share_key(name, "secret");
    }
    let pair = pair.started();
    pair.send("first\nsecond\n");
    let paris = &pair.paris;
    let dead = pair.paris.await_dead_letters(2);
    let first = format!("--id {}", dead[0]["id"].as_str().unwrap());
    for line in ["dlq replay --all", "dlq replay --all --to INBOX", "queue move DLQ INBOX --all"] {
        paris.sh(line).fails(1, &["left 2 messages", "which PARIS does not have"]);
    }
    paris.edit("\"old.key\"", "\"new.key\"");
    paris.reload();
    paris.sh(&format!("dlq replay {first}")).ok();
    let opened = paris.next("INBOX");
    assert_eq!(
        (&opened["body"], &opened["id"], &opened["properties"]),
        (&json!("first"), &dead[0]["id"], &json!({}))
    );

    paris.edit("message_exits = [{ name", "# [{ name");
    paris.reload();
    paris.sh("dlq replay --all").fails(1, &["has not passed exit encrypt", "--force"]);
    paris.sh("dlq replay --all --force").ok();
    assert!(paris.next("INBOX")["properties"].get("xmitq.encrypted").is_some());
}

#[test]
fn a_dead_letter_that_is_still_encrypted_waits_for_the_exit() {
    let exits = format!("message_exits = [{}]", exit_with_key("encrypt", "k.key"));
    let pair = Pair::with(&exits, "");
    pair.share_key("k", "secret");
    let pair = pair.started();
    pair.london.sh("put NOPE@PARIS sealed").ok();
    pair.paris.await_dead_letters(1);
    pair.paris.sh("dlq replay --all --to INBOX").fails(1, &["still encrypted"]);
    pair.paris.add_keys(CHANNEL, &exits);
    pair.paris.reload();
    pair.paris.sh("dlq replay --all --to INBOX").ok();
    assert_eq!(pair.paris.next("INBOX")["body"], "sealed");
}

#[test]
fn what_a_sender_rejected_goes_only_where_the_exit_sees_it_again() {
    let pair =
        Pair::with("message_exits = [{ name = \"convert\", to = \"US-ASCII\" }]", "").started();
    pair.send("é\n");
    let london = &pair.london;
    london.await_dead_letters(1);
    london.sh("dlq replay --all --to INBOX").fails(1, &["has not passed exit convert"]);
    assert_eq!(london.sh("dlq replay --all").text(), "replayed 1 message\n");
    assert_eq!(reasons(&london.await_dead_letters(1)), ["rejected_by_exit"]);
    london.edit("US-ASCII", "UTF-8");
    london.reload();
    london.sh("dlq replay --all").ok();
    pair.assert_delivered("é\n");
}

#[test]
fn messages_in_doubt_are_refused_by_every_repair() {
    let pair = Pair::new();
    pair.london.add_queue("SPARE", "type = \"transmission\"");
    let proxy = pair.proxy();
    let mut pair = pair.started();
    pair.london.await_state("running", &[]);
    proxy.faults().lose_replies = true;
    pair.send("a\nb\n");
    pair.paris.await_depth("INBOX", 2);
    let refuse_all = |london: &Agent| {
        for line in [
            "queue clear PARIS --all",
            "queue move PARIS INBOX --all --force",
            "queue move PARIS SPARE --all",
        ] {
            london.sh(line).fails(1, &["left 2 messages", "in_doubt"]);
        }
    };
    refuse_all(&pair.london);
    pair.paris.kill();
    pair.london.await_state("retrying", &[]);
    pair.send("c\n");
    pair.london.sh("queue move PARIS SPARE --all").fails(1, &["left 2 messages"]);
    refuse_all(&pair.london);
    assert_eq!(pair.london.sh("browse SPARE --json").json()[0]["destination"], "INBOX@PARIS");
    proxy.faults().lose_replies = false;
    pair.paris.start();
    pair.london.sh("queue move SPARE --all").ok();
    pair.assert_delivered("a\nb\nc\n");
}

#[test]
fn a_queue_is_emptied_before_it_is_retyped_and_what_a_reader_holds_stays() {
    let mut pair = Pair::new();
    pair.london.add_queue("NEW", "");
    pair.london.start();
    let london = &pair.london;
    london.feed(&["put", "INBOX", "--lines"], b"a\nb\nc\n").ok();
    london.add_keys("INBOX", "type = \"alias\"\ntarget = \"NEW\"");
    london.sh("reload").fails(2, &["INBOX still contains 3 messages", "xmitq queue move"]);
    let inner = format!("! '{}' queue move INBOX NEW --all", env!("CARGO_BIN_EXE_xmitq"));
    assert_has(
        &london.run(&["get", "INBOX", "--exec", &inner]).ok().stderr,
        &["a consumer has received the message and not yet acknowledged it"],
    );
    london.reload();
    assert_eq!(london.sh("browse INBOX --lines").text(), "b\nc\n");
    london.sh("queue clear INBOX --all").fails(1, &["does not store messages"]);
    assert_eq!(london.sh("queue clear NEW --all").text(), "deleted 2 messages\n");
    assert_eq!(london.depth("NEW"), 0);
}

#[test]
fn an_inhibit_pauses_the_channel_refuses_clients_and_lasts_across_restarts() {
    let pair = Pair::with("", "put_retry_interval = \"1h\"");
    pair.paris.add_queue("FRONT", "type = \"alias\"\ntarget = \"INBOX\"");
    let mut pair = pair.started();
    let waiting = spawn(&pair.paris.dir, &["get", "FRONT", "--wait", "90s"]);
    until("it waits", || pair.paris.queue("INBOX")["consumers"] == 1);
    pair.paris.sh("queue inhibit INBOX --put --get").ok();
    CommandResult::wait_for(waiting).fails(1, &["get_inhibited"]);
    pair.paris.restart();
    pair.send("a\n");
    pair.london.await_state("paused", &["put_inhibited", "xmitq queue allow INBOX"]);
    pair.paris.sh("put FRONT b").fails(1, &["put_inhibited"]);
    pair.paris.sh("queue allow INBOX --put").ok();
    pair.paris.await_depth("INBOX", 1);
    assert_eq!(pair.paris.queue("INBOX")["get_inhibited"], true);
    pair.paris.sh("get INBOX").fails(1, &["get_inhibited"]);
    pair.paris.sh("queue allow INBOX").ok();
    pair.paris.sh("queue inhibit FRONT").ok();
    pair.paris.sh("put FRONT b").fails(1, &["inhibited puts on queue FRONT"]);
    pair.paris.sh("put INBOX b").ok();
    pair.paris.sh("queue inhibit LONDON --get").fails(1, &["stop their channel"]);
    pair.assert_delivered("a\nb\n");
}

const SKIP: &str = "channel skip LONDON.TO.PARIS";

#[test]
fn a_skip_frees_a_receiver_even_with_no_dead_letter_queue() {
    let pair = Pair::with("", "put_retry_interval = \"1h\"");
    pair.paris.add_keys("PARIS", "dead_letter_queue = false");
    let pair = pair.started();
    pair.paris.await_state("running", &[]);
    pair.paris.sh(SKIP).fails(1, &["no message is blocking"]);
    pair.london.sh("put NOPE@PARIS stuck").ok();
    pair.send("behind\n");
    pair.london.await_state("paused", &[]);
    pair.london.sh(SKIP).fails(1, &["skip` on the agent that has paused", "PARIS has paused"]);
    pair.paris.sh(SKIP).ok();
    pair.assert_delivered("behind\n");
    assert_has(
        &pair.paris.await_dead_letters(1)[0].to_string(),
        &["stuck", "skipped this message", "no queue NOPE"],
    );
}

#[test]
fn a_skip_frees_a_sender_that_cannot_make_a_dead_letter() {
    let pair = Pair::with("", "max_message_size = \"8B\"");
    pair.london.add_keys("LONDON", "dead_letter_queue = false");
    let pair = pair.started();
    pair.send("far too long\nbehind\n");
    pair.london.await_state("paused", &["too_big"]);
    pair.london.sh(SKIP).ok();
    pair.assert_delivered("behind\n");
    assert_eq!(reasons(&pair.london.get_all("SYSTEM.SET.ASIDE")), ["skipped"]);
}

#[test]
fn a_skip_takes_only_the_message_that_an_exit_waits_on() {
    let sign = |key| format!("message_exits = [{}]", exit_with_key("sign", key));
    let pair = Pair::with(&sign("odd.key"), &sign("k.key"));
    for name in ["odd", "k"] {
        pair.share_key(name, "secret");
    }
    let pair = pair.started();
    pair.send("first\nsecond\n");
    pair.paris.await_state("paused", &["which PARIS does not have"]);
    pair.paris.sh(SKIP).ok();
    assert_eq!(bodies(&pair.paris.await_dead_letters(1)), ["first"]);
    pair.paris.edit("\"k.key\"", "\"odd.key\"");
    pair.paris.reload();
    pair.assert_delivered("second\n");
    pair.paris.sh("dlq replay --reason skipped").ok();
    assert_eq!(pair.paris.next("INBOX")["properties"], json!({}));
}

#[test]
fn a_skip_takes_the_message_that_always_crashes_an_exit_at_either_end() {
    for at_sender in [true, false] {
        let pair = Pair::new();
        let agent = if at_sender { &pair.london } else { &pair.paris };
        agent.add_keys(CHANNEL, "message_exits = [\"faulty\"]");
        compile_faulty_exit(&["SEGFAULT"], &agent.dir.join("exits/faulty.so"));
        let pair = pair.started();
        let agent = if at_sender { &pair.london } else { &pair.paris };
        pair.send("1\n2\n3\npoison\n4\n");
        until("it can be skipped", || agent.sh(SKIP).code == Some(0));
        pair.assert_delivered("1\n2\n3\n4\n");
        assert_eq!(bodies(&agent.await_dead_letters(1)), ["poison"]);
        if !at_sender {
            agent.sh("dlq replay --all").fails(1, &["exit `faulty`", "SIGSEGV"]);
        }
    }
}
