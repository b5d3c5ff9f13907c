//! Tests that messages arrive once, whole and in order, or are kept with the reason.

use crate::support::*;
use serde_json::json;

#[test]
fn a_hundred_thousand_messages_survive_twenty_kills() {
    // A small window stretches each round, so that its kill falls among commits.
    let mut pair = Pair::with("window = \"4KiB\"", "").started();
    let mut sent = 0;
    let mut kills = 0;
    while kills < 20 {
        assert!(sent < 1_000_000, "no kill finds messages on their way");
        sent = pair.send_more(sent, 5000);
        // A kill counts only if it has left messages to deliver.
        if kills % 2 == 0 {
            pair.paris.kill();
            kills += u32::from(pair.london.depth("PARIS") > 0);
            pair.paris.start();
        } else {
            pair.london.kill();
            kills += u32::from(pair.paris.depth("INBOX") < sent);
            pair.london.start();
        }
    }
    assert!(sent >= 100_000);
    pair.assert_delivered(&numbered_lines(1..=sent));
    assert_eq!((pair.london.depth("DLQ"), pair.paris.depth("DLQ")), (0, 0));
    assert_eq!(
        (&pair.london.status()["warnings"], &pair.paris.status()["warnings"]),
        (&json!([]), &json!([]))
    );
}

#[test]
fn puts_wait_for_a_partner_that_is_down_and_then_flow() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.send(&numbered_lines(1..=500));
    let channel = pair
        .london
        .await_state("retrying", &["cannot connect to PARIS at 127.0.0.1", "connection refused"]);
    assert_eq!((&channel["in_doubt"], &channel["messages"]), (&json!(0), &json!(0)));
    until("a retry is announced", || pair.london.channel()["next_retry_s"].is_f64());
    assert_has(&pair.london.run(&["status"]).text(), &["retrying", "connection refused", "500"]);
    pair.london.run(&["status", "--check"]).fails(1, &["LONDON.TO.PARIS is retrying"]);

    pair.paris.start();
    pair.assert_delivered(&numbered_lines(1..=500));
    for agent in [&pair.london, &pair.paris] {
        until("all is healthy", || agent.run(&["status", "--check"]).code == Some(0));
        let channel = agent.channel();
        assert_eq!(
            (&channel["messages"], &channel["bytes"], &channel["reason"]),
            (&json!(500), &json!(1392), &json!(null))
        );
    }
}

#[test]
fn bodies_of_every_size_arrive_byte_for_byte() {
    let largest = "max_message_size = \"100MiB\"";
    let pair = Pair::with(largest, largest);
    pair.paris.add_keys("INBOX", largest);
    let pair = pair.started();
    for size in [0, 1, 1023, 1024, 65_400, 65_536, 200_000, 17 << 20, 100 << 20] {
        let body = random_bytes(size as u64, size);
        pair.london.feed(&["put", "INBOX@PARIS"], &body).ok();
        assert!(
            pair.paris.run(&["get", "INBOX", "--wait", "90s"]).ok().stdout == body,
            "size {size}"
        );
    }
    pair.london
        .feed(&["put", "INBOX@PARIS"], &vec![0; (100 << 20) + 1])
        .fails(1, &["too_big", "nothing was put"]);
}

#[test]
fn higher_priorities_go_first_and_each_keeps_its_order() {
    let mut pair = Pair::new();
    pair.london.start();
    let puts = [
        ("1", "low 1"),
        ("9", "high 1"),
        ("4", "mid 1"),
        ("9", "high 2"),
        ("1", "low 2"),
        ("4", "mid 2"),
    ];
    for (priority, body) in puts {
        pair.london.run(&["put", "INBOX@PARIS", body, "--priority", priority]).ok();
    }
    pair.paris.add_keys("INBOX", "max_depth = 1");
    pair.paris.start();
    let arrived =
        pair.paris.run(&["get", "INBOX", "--count", "6", "--lines", "--wait", "90s"]).text();
    assert_eq!(arrived, "high 1\nhigh 2\nmid 1\nmid 2\nlow 1\nlow 2\n");
}

#[test]
fn a_remote_queue_carries_headers_and_context_both_ways() {
    let pair = Pair::new();
    pair.paris.insert_tables(
        "[[queue]]\nname = \"HOME\"\ntype = \"remote\"\nremote_queue = \"INBOX\"\n\
         remote_manager = \"LONDON\"",
    );
    let pair = pair.started();
    let properties = ["z=a=b", "n:=-7", "f:=1.5", "t:=true", "none:=null"]
        .map(|property| format!("--property={property}"));
    let mut args = vec![
        "put",
        "HOME",
        "héllo",
        "--correlation-id",
        "c1",
        "--reply-to",
        "INBOX@PARIS",
        "--priority",
        "7",
    ];
    args.extend(properties.iter().map(String::as_str));
    pair.paris.run(&args).ok();

    let message = pair.london.run(&["get", "INBOX", "--json", "--wait", "90s"]).json().remove(0);
    assert_eq!(
        message["properties"].to_string(),
        r#"{"z":"a=b","n":-7,"f":1.5,"t":true,"none":null}"#
    );
    let expected = json!({
        "body": "héllo", "priority": 7, "persistent": true, "correlation_id": "c1",
        "reply_to": "INBOX@PARIS", "delivery_count": 0, "received_from": "PARIS",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&message[key], value, "{key}");
    }
    assert_eq!(message["id"].as_str().unwrap().len(), 36);
    assert_eq!(message["context"]["put_application"], "xmitq put");
    assert!(message["context"]["user"].is_string() && message["context"]["put_time"].is_string());
}

#[test]
fn non_persistent_messages_flow_but_do_not_outlive_a_restart() {
    let mut pair = Pair::new().started();
    pair.london.feed(&["put", "INBOX@PARIS", "--lines", "--non-persistent"], b"a\nb\n").ok();
    pair.send("kept\n");
    pair.london.await_depth("PARIS", 0);
    assert_eq!(pair.paris.run(&["browse", "INBOX", "--lines"]).text(), "a\nb\nkept\n");
    pair.paris.restart();
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["kept"]);
}

#[test]
fn a_stop_at_either_end_of_a_paused_channel_keeps_non_persistent_messages() {
    let pair = Pair::new();
    pair.paris.add_keys("INBOX", "max_depth = 10");
    let pair = pair.started();
    let lines = numbered_lines(1..=200);
    pair.send_non_persistent(&lines);
    for agent in [&pair.london, &pair.paris] {
        pair.london.await_state("paused", &["queue_full"]);
        agent.run(&["channel", "stop", CHANNEL]).ok();
        until("it has closed", || pair.london.channel()["state"] != "paused");
        agent.run(&["channel", "start", CHANNEL]).ok();
    }
    pair.paris.edit("max_depth = 10", "");
    pair.paris.reload();
    pair.assert_delivered(&lines);
}

#[test]
fn a_full_queue_pauses_the_channel_and_order_is_kept() {
    let pair = Pair::with("", "put_retry_interval = \"1h\"");
    pair.paris.add_keys("INBOX", "max_depth = 10");
    let pair = pair.started();
    pair.send(&numbered_lines(1..=200));
    pair.paris.await_state("paused", &["INBOX on PARIS is full", "queue_full"]);
    pair.london.await_state("paused", &["PARIS has paused", "INBOX on PARIS is full"]);
    assert_eq!(pair.paris.depth("INBOX"), 10);
    // With an hour between retries, only the room itself can wake the channel.
    assert_eq!(
        pair.paris.run(&["get", "INBOX", "--count", "200", "--lines", "--wait", "90s"]).text(),
        numbered_lines(1..=200)
    );
    pair.london.await_state("running", &[]);
    assert_eq!(pair.paris.depth("DLQ"), 0);
}

#[test]
fn a_full_queue_makes_dead_letters_once_the_retries_run_out() {
    let pair = Pair::with("", "put_retries = 2\nput_retry_interval = \"5ms\"");
    pair.paris.add_keys("INBOX", "max_depth = 1");
    let pair = pair.started();
    pair.send("a\nb\nc\n");
    assert_eq!(bodies(&pair.delivered()), ["a"]);
    let dead = pair.paris.get_all("DLQ");
    assert_eq!(
        (bodies(&dead), &dead[0]["dead_letter"]["reason"]),
        (vec!["b", "c"], &json!("queue_full"))
    );
}

#[test]
fn what_cannot_be_put_becomes_a_dead_letter_and_the_rest_flows() {
    let pair = Pair::with("", "max_message_size = \"100B\"");
    pair.paris.add_keys("INBOX", "max_message_size = \"10B\"");
    pair.paris.insert_tables(
        "[[queue]]\nname = \"BACK\"\ntype = \"remote\"\nremote_queue = \"INBOX\"\n\
         remote_manager = \"LONDON\"",
    );
    let pair = pair.started();
    let long = "x".repeat(101);
    for (queue, body) in [
        ("NOPE", "a"),
        ("INBOX", "eleven long"),
        ("BACK", "c"),
        ("INBOX", &long),
        ("INBOX", "fine"),
    ] {
        pair.london.run(&["put", &format!("{queue}@PARIS"), body]).ok();
    }
    assert_eq!(bodies(&pair.delivered()), ["fine"]);
    assert_has(&pair.paris.status()["warnings"].to_string(), &["DLQ contains 3 dead letters"]);
    let summary = |message: &serde_json::Value| {
        ["reason", "queue", "manager"]
            .map(|key| message["dead_letter"][key].to_string())
            .join(" ")
            .replace('"', "")
    };
    let at_receiver: Vec<_> = pair.paris.get_all("DLQ").iter().map(summary).collect();
    assert_eq!(
        at_receiver,
        ["unknown_queue NOPE PARIS", "too_big INBOX PARIS", "not_authorized BACK PARIS"]
    );
    let at_sender = pair.london.get_all("DLQ");
    assert_eq!(
        (bodies(&at_sender), summary(&at_sender[0])),
        (vec![&*long], "too_big INBOX PARIS".into())
    );
}

#[test]
fn with_no_dead_letter_queue_the_channel_pauses_until_the_queue_exists() {
    let pair = Pair::new();
    pair.paris.add_keys("PARIS", "dead_letter_queue = false");
    let mut pair = pair.started();
    pair.london.run(&["put", "LATER@PARIS", "first"]).ok();
    pair.send("second\n");
    pair.london.await_state("paused", &["no queue LATER", "dead_letter_queue = false"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
    pair.paris.insert_tables("[[queue]]\nname = \"LATER\"");
    pair.paris.restart();
    pair.assert_delivered("second\n");
    assert_eq!(bodies(&pair.paris.get_all("LATER")), ["first"]);
}
