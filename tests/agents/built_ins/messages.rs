//! Tests of the built-in message and retry exits.

use super::*;
use crate::exits::probe;
use serde_json::{Value as Json, json};

fn with_message_exits(london: &str, paris: &str) -> Pair {
    Pair::with(&format!("message_exits = [{london}]"), &format!("message_exits = [{paris}]"))
}

#[test]
fn an_agent_without_the_key_stores_only_ciphertext() {
    let pair = with_message_exits(&exit_with_key("encrypt", "rome.pub"), "");
    pair.london.new_key("rome", "x25519");
    pair.paris.add_keys("INBOX", "allow_encoded = true");
    let pair = pair.started();
    pair.london.run(&["put", "INBOX@PARIS", "the salary", "--property", "staff=payroll"]).ok();
    pair.paris.await_depth("INBOX", 1);
    let files = fs::read_dir(pair.paris.dir.join("data")).unwrap().flatten();
    let stored: Vec<u8> = files.filter_map(|file| fs::read(file.path()).ok()).flatten().collect();
    assert!(
        contains(&stored, "xmitq.encrypted")
            && !contains(&stored, "the salary")
            && !contains(&stored, "payroll")
    );
}

#[test]
fn what_is_unsigned_altered_or_redirected_is_a_dead_letter() {
    let sign = exit_with_key("sign", "k.key");
    let cases = [
        (String::new(), "the message is not signed"),
        (format!("{sign}, {}", probe("A", "")), "the message was altered"),
        (
            format!("{sign}, \"redirect\""),
            "it was signed for INBOX@PARIS, but is now addressed to DLQ@PARIS",
        ),
    ];
    for (london, explanation) in cases {
        // A library that runs first cannot take a message past the verifier.
        let pair = with_message_exits(
            &london,
            &format!("{}, \"skipper\"", exit_with_key("sign", "k.pub")),
        );
        let source = "tests/agents/libraries/meddler.c";
        compile(source, &["-shared", "-DREDIRECT"], &pair.london.dir.join("exits/redirect.so"));
        compile(source, &["-shared"], &pair.paris.dir.join("exits/skipper.so"));
        pair.share_key("k", "ed25519");
        let pair = pair.started();
        pair.send("a\n");
        assert!(pair.delivered().is_empty());
        let dead = &pair.paris.get_all("DLQ")[0]["dead_letter"];
        assert_eq!(dead["reason"], "rejected_by_exit");
        assert_has(dead["detail"].as_str().unwrap(), &["exit `sign` on PARIS", explanation]);
    }
}

#[test]
fn an_unknown_key_pauses_the_channel_until_it_comes() {
    for (exit, send) in [
        ("sign", Pair::send as fn(&Pair, &str)),
        ("encrypt", Pair::send),
        ("sign", Pair::send_non_persistent),
    ] {
        let pair =
            with_message_exits(&exit_with_key(exit, "new.key"), &exit_with_key(exit, "old.key"));
        let id = pair.share_key("new", "secret");
        pair.share_key("old", "secret");
        let pair = pair.started();
        let lines = numbered_lines(1..=3000);
        send(&pair, &lines);
        for agent in [&pair.london, &pair.paris] {
            agent.await_state("paused", &[&id, "which PARIS does not have", "xmitq reload"]);
        }
        pair.paris.edit("\"old.key\"", "[\"old.key\", \"new.key\"]");
        pair.paris.reload();
        pair.assert_delivered(&lines);
        assert_eq!(pair.paris.depth("DLQ"), 0);
    }
}

#[test]
fn audit_writes_a_line_for_each_message_and_never_its_body() {
    let pair =
        with_message_exits("\"audit\"", "{ name = \"audit\", file = \"seen.log\" }").started();
    pair.london.run(&["put", "INBOX@PARIS", "the salary", "--correlation-id", "a\"\nb"]).ok();
    let got = pair.delivered().remove(0);
    for (agent, file, event) in
        [(&pair.london, "audit.jsonl", "send"), (&pair.paris, "seen.log", "receive")]
    {
        let text = fs::read_to_string(agent.dir.join(file)).unwrap();
        assert!(text.lines().count() == 1 && !text.contains("salary"), "{text}");
        let line: Json = serde_json::from_str(&text).unwrap();
        for key in ["id", "correlation_id", "context"] {
            assert_eq!(line[key], got[key]);
        }
        assert_eq!(
            json!([line["event"], line["size"], line["sha256"], line["route"]["destination"]]),
            json!([event, 10, sha256(b"the salary"), "INBOX@PARIS"])
        );
    }
}

#[test]
fn audit_holds_messages_back_while_it_cannot_write() {
    let pair = with_message_exits("\"audit\"", "").started();
    pair.london.await_state("running", &[]);
    fs::create_dir(pair.london.dir.join("audit.jsonl")).unwrap();
    pair.send("a\n");
    pair.london.await_state("paused", &["exit `audit`", "cannot write to the audit file"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
    fs::remove_dir(pair.london.dir.join("audit.jsonl")).unwrap();
    pair.assert_delivered("a\n");
}

#[test]
fn convert_delivers_ebcdic_and_keeps_what_has_no_mapping() {
    let pair = with_message_exits("", "{ name = \"convert\", to = \"IBM037\" }").started();
    pair.send("Größe\n5 €\n");
    pair.london.feed(&["put", "INBOX@PARIS", "--charset", "latin1"], b"\xf6").ok();
    pair.london.await_depth("PARIS", 0);
    assert_eq!(pair.paris.run(&["get", "INBOX", "--all"]).ok().stdout, b"\xc7\x99\xcc\x59\x85\xcc");
    let dead = pair.paris.get_all("DLQ");
    assert_eq!(bodies(&dead), ["5 €"]);
    assert_has(
        dead[0]["dead_letter"]["detail"].as_str().unwrap(),
        &["U+20AC, has no mapping in IBM037"],
    );
}

#[test]
fn backoff_waits_for_a_queue_that_is_defined_late() {
    let pair = Pair::with(
        "",
        "retry_exit = { name = \"backoff\", delay = \"5ms\", cap = \"50ms\", \
         reasons = [\"unknown_queue\"] }",
    )
    .started();
    pair.london.run(&["put", "LATE@PARIS", "a"]).ok();
    pair.london.await_state("paused", &["LATE", "retry exit `backoff` is waiting 50 ms"]);
    pair.paris.insert_tables("[[queue]]\nname = \"LATE\"");
    pair.paris.reload();
    pair.paris.await_depth("LATE", 1);
    assert_eq!(pair.paris.depth("DLQ"), 0);
}

#[test]
fn convert_reads_common_ccsids_and_ends_lines_with_a_line_feed() {
    let pair = with_message_exits("", "{ name = \"convert\", to = \"1208\" }").started();
    let bodies: [(&str, &[u8], &str); 5] = [
        ("37", b"\xc1\x15\xc2\x25", "A\nB\n"),
        ("1141", b"\x9f\x4a", "€Ä"),
        ("1147", b"\x9f\xc0", "€é"),
        ("5348", b"\x80", "€"),
        ("1200", b"\x20\xac", "€"),
    ];
    for (ccsid, body, text) in bodies {
        pair.london.feed(&["put", "INBOX@PARIS", "--charset", ccsid], body).ok();
        assert_eq!(pair.paris.next("INBOX")["body"], text, "{ccsid}");
    }
}
