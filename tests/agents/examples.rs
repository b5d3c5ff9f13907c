//! The example exits and the built-in one do what they say.

use crate::support::*;
use serde_json::json;
use std::fs;

fn allowlist(address: &str, token: &str) -> String {
    format!(
        "security_exit = {{ name = \"allowlist\", addresses = [\"192.0.2.1\", \"{address}\"], token = {token} }}"
    )
}

#[test]
fn allowlist_admits_the_right_token_and_never_prints_it() {
    let pair = Pair::with(
        &allowlist("127.0.0.1", "{ file = \"token\" }"),
        &allowlist("127.0.0.1", "\"sesame\""),
    );
    fs::write(pair.london.dir.join("token"), "sesame\r\n").unwrap();
    let pair = pair.started();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    assert_eq!(pair.paris.channel()["user"], "LONDON");
    assert!(
        !format!("{}{}{}", pair.london.log(), pair.paris.log(), pair.london.run(&["check"]).text())
            .contains("sesame")
    );
}

#[test]
fn allowlist_refuses_a_wrong_token_a_wrong_address_and_no_exit() {
    let right = allowlist("127.0.0.1", "\"sesame\"");
    let cases = [
        (allowlist("127.0.0.1", "\"sesamo\""), right.clone(), "LONDON has the wrong token"),
        (right.clone(), allowlist("192.0.2.2", "\"sesame\""), "127.0.0.1 is not a listed address"),
        (String::new(), right.clone(), "required a reply, and LONDON gave none"),
        (right, String::new(), "PARIS does not run this exit"),
    ];
    for (london, paris, explanation) in cases {
        let pair = Pair::with(&london, &paris).started();
        pair.send("a\n");
        pair.london.await_state("retrying", &[explanation]);
        pair.paris.await_state("inactive", &[explanation]);
        assert_eq!(pair.paris.depth("INBOX"), 0);
    }
}

#[test]
fn checksum_catches_a_flipped_bit_and_the_message_is_sent_again() {
    let keys = "tls = false\nsend_receive_exits = [\"checksum\"]";
    let pair = Pair::with(keys, keys);
    let (proxy, pair) = (pair.proxy(), pair.started());
    proxy.faults().flip_at = Some(100_000);
    let body = noise(1, 300_000);
    pair.london.feed(&["put", "INBOX@PARIS"], &body).ok();
    assert!(pair.paris.run(&["get", "INBOX", "--wait", "90s"]).ok().out == body);
    pair.paris.await_log("a segment from LONDON is damaged");
    assert!(pair.delivered().is_empty());
}

#[test]
fn stamp_marks_both_ends() {
    let pair = Pair::with(
        "message_exits = [{ name = \"stamp\", note = \"night run\" }]",
        "message_exits = [\"stamp\"]",
    )
    .started();
    pair.send("a\n");
    let expected = json!({ "sent_by": "LONDON/LONDON.TO.PARIS", "note": "night run", "received_by": "PARIS/LONDON.TO.PARIS" });
    assert_eq!(pair.delivered()[0]["properties"], expected);
}

#[test]
fn schedule_gives_up_at_its_end() {
    let pair = Pair::with("", "retry_exit = { name = \"schedule\", delays_ms = [1, 2, 3] }");
    pair.paris.set("INBOX", "max_depth = 1");
    let pair = pair.started();
    pair.london.run(&["put", "NOPE@PARIS", "lost"]).ok();
    pair.send("a\nb\n");
    assert_eq!(bodies(&pair.delivered()), ["a"]);
    assert_eq!(bodies(&pair.paris.take("DLQ")), ["lost", "b"]);
}

#[test]
fn compress_shrinks_text_and_barely_grows_noise() {
    let keys = "tls = false\nsend_receive_exits = [\"compress\", \"checksum\"]";
    let pair = Pair::with(keys, keys);
    let (proxy, pair) = (pair.proxy(), pair.started());
    for (body, most) in
        [(b"all work and no play ".repeat(50_000), 50_000), (noise(2, 1_000_000), 1_002_000)]
    {
        proxy.faults().seen.clear();
        pair.london.feed(&["put", "INBOX@PARIS"], &body).ok();
        assert!(pair.paris.run(&["get", "INBOX", "--wait", "90s"]).ok().out == body);
        let seen = proxy.faults().seen.len();
        assert!(seen < most, "{seen}");
    }
}
