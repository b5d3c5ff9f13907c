//! Tests of message exits.

use super::*;
use serde_json::{Value as Json, json};

/// Makes a pair with the probes A and B at LONDON, and C and D at PARIS.
fn with_four_probes(more_keys: &str) -> Pair {
    let chain = |first, second| {
        format!("message_exits = [{}, {}]\n{more_keys}", probe(first, ""), probe(second, ""))
    };
    Pair::with(&chain("A", "B"), &chain("C", "D"))
}

/// Puts a message whose properties tell the probes what to do, such as `A=reject`.
fn send(pair: &Pair, body: &str, instructions: &[&str]) {
    let properties = instructions.iter().flat_map(|instruction| ["--property", instruction]);
    pair.london
        .run(&["put", "INBOX@PARIS", body].into_iter().chain(properties).collect::<Vec<_>>())
        .ok();
}

/// Returns, for each message, the labels of the probes that it has passed.
fn trails(messages: &[Json]) -> Vec<&str> {
    messages
        .iter()
        .map(|message| message["properties"]["trail"].as_str().unwrap_or_default())
        .collect()
}

#[test]
fn pass_skip_rest_and_last_call_shape_the_chain() {
    let mut pair = with_four_probes("");
    pair.london.start();
    let cases: [&[&str]; 6] =
        [&[], &["A=pass+skip"], &["D=pass+skip"], &["B=pass+last"], &["C=pass+last"], &[]];
    for instructions in cases {
        send(&pair, "m", instructions);
    }
    pair.paris.start();
    assert_eq!(trails(&pair.delivered()), ["ABDC", "ADC", "ABD", "ABDC", "ADC", "AD"]);
}

#[test]
fn reject_makes_the_original_a_dead_letter_at_that_end() {
    let mut pair = with_four_probes("");
    pair.london.start();
    for (body, instruction) in [
        ("1", "A=pass"),
        ("2", "B=fill reject"),
        ("3", "A=pass"),
        ("4", "C=fill reject"),
        ("5", "A=pass"),
    ] {
        send(&pair, body, &[instruction]);
    }
    pair.paris.start();
    assert_eq!(bodies(&pair.delivered()), ["1", "3", "5"]);
    for (agent, body, trail, detail) in [
        (&pair.london, "2", "", "on LONDON: B was told"),
        (&pair.paris, "4", "AB", "on PARIS: C was told"),
    ] {
        let dead = agent.get_all("DLQ");
        assert_eq!((bodies(&dead), trails(&dead)), (vec![body], vec![trail]));
        assert_has(
            &dead[0]["dead_letter"].to_string(),
            &["rejected_by_exit", detail, "\"queue\":\"INBOX\""],
        );
        agent.await_log("created 1 dead letter");
    }
}

#[test]
fn a_rejection_with_nowhere_to_go_is_not_passed_over() {
    let mut pair = with_four_probes("");
    pair.london.add_keys("LONDON", "dead_letter_queue = false");
    pair.london.start();
    for (body, instruction) in [("1", "A=pass"), ("2", "A=reject"), ("3", "A=pass")] {
        send(&pair, body, &[instruction]);
    }
    pair.paris.start();
    pair.paris.await_state(
        "paused",
        &["LONDON has paused", "rejected_by_exit", "dead_letter_queue = false"],
    );
    pair.london.await_depth("PARIS", 2);
    assert_eq!(bodies(&pair.paris.get_all("INBOX")), ["1"]);
}

#[test]
fn close_and_mistakes_hold_back_their_message_but_not_those_before() {
    let cases = [
        ("B=close", "message exit `probe` on LONDON closed the channel: B was told to close"),
        ("C=close", "message exit `probe` on PARIS closed the channel: C was told to close"),
        ("A=replace", "the message hook returned 0x2, which is not a valid result"),
        ("D=promote pass", "invalid call to `set`: field 5: the field is read-only"),
        ("A=garble pass", "invalid call to `set_property`: the text is not UTF-8"),
        ("A=stray pass", "invalid call to `output`: the function is not allowed in this hook"),
    ];
    for (instruction, explanation) in cases {
        let mut pair = with_four_probes("");
        pair.london.start();
        pair.send(&numbered_lines(1..=10));
        send(&pair, "11", &[instruction]);
        pair.send("12\n");
        pair.paris.start();
        pair.london.await_state("retrying", &[explanation]);
        pair.paris.await_log(explanation);
        assert_eq!(pair.paris.depth("INBOX"), 10);
        for agent in [&pair.london, &pair.paris] {
            heal(agent);
        }
        pair.assert_delivered(&numbered_lines(1..=12));
    }
}

#[test]
fn a_message_that_an_exit_makes_too_big_is_a_dead_letter_as_it_was() {
    let pair = with_four_probes("max_message_size = \"1KiB\"").started();
    for (body, instruction) in [("1", "A=bloat pass"), ("2", "A=lengthen pass"), ("3", "A=pass")] {
        send(&pair, body, &[instruction]);
    }
    assert_eq!(bodies(&pair.delivered()), ["3"]);
    let dead = pair.london.get_all("DLQ");
    assert_eq!(bodies(&dead), ["1", "2"]);
    assert!(dead.iter().all(|message| message["dead_letter"]["reason"] == "too_big"));
}

#[test]
fn an_exit_sees_the_topic_of_a_publication() {
    let pair = with_four_probes("");
    pair.london.append("[[subscription]]\nname = 'out'\ntopic = '#'\nqueue = 'INBOX@PARIS'");
    let pair = pair.started();
    pair.london.run(&["publish", "Sport/Fußball", "1-0", "--property", "D=dump pass"]).ok();
    assert_eq!(bodies(&pair.delivered()), ["1-0"]);
    assert_has(&probe_log(&pair.paris, "D saw ").join("\n"), &["saw 27: 13 0 0 [Sport/Fußball]"]);
}

#[test]
fn every_field_and_type_of_value_can_be_set_and_read() {
    let pair = with_four_probes("");
    pair.paris.insert_tables("[[queue]]\nname = \"OTHER\"");
    let pair = pair.started();
    send(&pair, "original", &["doomed=yes", "A=fill pass", "D=dump pass"]);
    pair.london.await_depth("PARIS", 0);

    let seen = probe_log(&pair.paris, "D saw ").join("\n");
    let sixteen = "[0123456789abcdef]";
    let texts = [3, 4, 8, 9, 10, 11, 17, 18, 19, 20, 22, 23, 24, 26]
        .map(|field| format!("saw {field}: 13 0 0 [f{field}]"));
    let numbers = [12, 14, 15, 16].map(|field| format!("saw {field}: 10 {} 0 []", 100 + field));
    let integers =
        [2, 3, 4, 5, 6, 7, 8, 9, 10, 16].map(|kind| format!("saw p{kind}: {kind} 1 0 []"));
    let data = [13, 14, 15].map(|kind| format!("saw p{kind}: {kind} 0 0 {sixteen}"));
    for line in texts.iter().chain(&numbers).chain(&integers).chain(&data) {
        assert_has(&seen, &[line]);
    }
    assert_has(
        &seen,
        &[
            "saw 1: 14 0 0 [rewritten]",
            "saw 2: 13 0 0 [OTHER@PARIS]",
            "saw 5: 10 4 ",
            "saw 6: 2 1 ",
            "saw 7: 10 0 ",
        ],
    );
    assert_has(
        &seen,
        &["saw 13: 2 1 ", "saw 21: 14 0 0 [abc]", "saw 25: 16 1000 ", "saw 27: 0 0 "],
    );
    assert_has(&seen, &["saw p1: 1 0 0 []", "saw p11: 11 0 0.5 []", "saw p12: 12 0 0.5 []"]);
    assert!(!seen.contains("doomed"));

    let message = pair.paris.get_all("OTHER").remove(0);
    assert_eq!(
        [&message["id"], &message["body"], &message["correlation_id"], &message["reply_to"]],
        ["f3", "rewritten", "f4", "f9"]
    );
    assert_eq!(
        [&message["type"], &message["content_type"], &message["group"]],
        ["f8", "f17", "f11"]
    );
    let context = json!({
        "user": "f20",
        "accounting_token": "616263",
        "identity_data": "f22",
        "put_application_type": "f23",
        "put_application": "f24",
        "put_time": "1970-01-01T00:00:01.000Z",
        "origin_data": "f26",
    });
    assert_eq!(message["context"], context);
}

#[test]
fn an_exit_that_blocks_pauses_the_channel_at_both_ends() {
    for (instruction, at_sender) in [("A=block pass", true), ("C=block pass", false)] {
        let pair = with_four_probes("heartbeat = \"500ms\"").started();
        send(&pair, "a", &[instruction]);
        for agent in [&pair.london, &pair.paris] {
            agent.await_state(
                "paused",
                &["message exit probe or probe has not responded for more than 500 ms"],
            );
        }
        heal(if at_sender { &pair.london } else { &pair.paris });
        pair.assert_delivered("a\n");
    }
}

#[test]
fn what_an_exit_logs_stays_on_one_line() {
    let pair = with_four_probes("").started();
    send(&pair, "a", &["A=shout pass"]);
    pair.london.await_log("ERROR LONDON.TO.PARIS: exit probe: one\\ntwo \\u{1b}[2J\n");
}
