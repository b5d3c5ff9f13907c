//! Tests that the example exits do what they say.

use crate::support::*;
use serde_json::json;
use std::fs;
use std::path::Path;
use std::process::Command;

fn allowlist(address: &str, token: &str) -> String {
    format!(
        "security_exit = {{ name = \"allowlist\", addresses = [\"192.0.2.1\", \
         \"{address}\"], token = {token} }}"
    )
}

#[test]
fn allowlist_admits_the_right_token_and_never_prints_it() {
    let pair = Pair::with(
        &allowlist("127.0.0.1", "{ file = \"token\" }"),
        &allowlist("127.0.0.1", "\"sesame\""),
    );
    fs::write(pair.london.dir.join("token"), "sesame\r\n").unwrap();
    pair.paris.allow_puts_by("LONDON");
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
        (allowlist("127.0.0.1", "\"sesamo\""), right.clone(), "LONDON sent the wrong token"),
        (right.clone(), allowlist("192.0.2.2", "\"sesame\""), "127.0.0.1 is not in `addresses`"),
        (String::new(), right.clone(), "required a reply, but LONDON did not send one"),
        (right, String::new(), "both ends need this exit, but PARIS does not have it"),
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
    let proxy = pair.proxy();
    let pair = pair.started();
    proxy.faults().flip_at = Some(100_000);
    let body = random_bytes(1, 300_000);
    pair.london.feed(&["put", "INBOX@PARIS"], &body).ok();
    assert!(pair.paris.run(&["get", "INBOX", "--wait", "90s"]).ok().stdout == body);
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
    let expected = json!({
        "sent_by": "LONDON/LONDON.TO.PARIS",
        "note": "night run",
        "received_by": "PARIS/LONDON.TO.PARIS",
    });
    assert_eq!(pair.delivered()[0]["properties"], expected);
}

#[test]
fn schedule_gives_up_at_its_end() {
    let pair = Pair::with("", "retry_exit = { name = \"schedule\", delays_ms = [1, 2, 3] }");
    pair.paris.add_keys("INBOX", "max_depth = 1");
    let pair = pair.started();
    pair.london.run(&["put", "NOPE@PARIS", "lost"]).ok();
    pair.send("a\nb\n");
    assert_eq!(bodies(&pair.delivered()), ["a"]);
    assert_eq!(bodies(&pair.paris.get_all("DLQ")), ["lost", "b"]);
}

/// Compiles example exits with rustc alone, so that the test needs no manifest and none of Cargo's
/// locks.
fn build_in_rust(names: &[&str], to: &Path) {
    let rustc = |source: &str, kind: &str, name: &str| {
        let mut rustc = Command::new("rustc");
        rustc.current_dir(env!("CARGO_MANIFEST_DIR")).env("CARGO_PKG_VERSION", "1.2.3");
        rustc.args([source, "--edition=2024", "--crate-type", kind, "--crate-name", name]);
        rustc.args(["--extern", "xmitq_exit", "-L"]).arg(to).arg("--out-dir").arg(to);
        let output = rustc.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    rustc("exits/sdk/src/lib.rs", "rlib", "xmitq_exit");
    for name in names {
        rustc(&format!("exits/examples/{name}.rs"), "cdylib", name);
    }
}

#[test]
fn the_rust_examples_work_together() {
    let segments = "send_receive_exits = [\"compress\", \"pad\"]";
    let pair = Pair::with(
        &format!(
            "{segments}\nmessage_exits = [{{ name = \"mask\", digits = 8, isolate = false }}]"
        ),
        &format!(
            "{segments}\nretry_exit = \"triage\"\n\
             security_exit = {{ name = \"pin\", certificate = \"pinned\" }}"
        ),
    );
    build_in_rust(&["mask", "pad", "pin", "triage"], &pair.paris.dir.join("exits"));
    pair.london.add_keys("LONDON", "exits_dir = \"../paris/exits\"");
    pair.paris.add_keys("INBOX", "max_depth = 1");
    pair.paris.allow_puts_by("london");
    let pin = |pair: &Pair, whose: &Path| {
        let der = pem::parse(fs::read(whose).unwrap()).unwrap();
        fs::write(pair.paris.dir.join("pinned"), der.contents()).unwrap();
    };
    pin(&pair, &pair.paris.dir.join("certs/paris.pem"));
    let pair = pair.started();
    pair.london.await_state("retrying", &["LONDON did not present the pinned certificate"]);
    pin(&pair, &pair.london.dir.join("certs/london.pem"));
    let test = "exit test pin --set certificate=pinned --certificate ../london/certs/london.pem";
    assert_has(&pair.paris.run(&test.split(' ').collect::<Vec<_>>()).text(), &["is london"]);
    assert_eq!(pair.paris.await_state("running", &[])["user"], "london");

    pair.send("card 4111111111111111, shop 1234567\ncheap\n");
    pair.paris.await_depth("DLQ", 1);
    pair.london.run(&["put", "INBOX@PARIS", "urgent", "--priority", "7"]).ok();
    pair.paris.await_state("paused", &[]);
    assert_eq!(pair.paris.run(&["get", "INBOX"]).text(), "card ************1111, shop 1234567");
    assert_eq!(bodies(&pair.delivered()), ["urgent"]);
    assert_eq!(bodies(&pair.paris.get_all("DLQ")), ["cheap"]);
}
