//! Tests of the built-in send and receive exits.

use super::*;
use crate::exits::probe;

/// Starts a pair that has these exits at both ends, and a proxy that sees their segments.
fn start_without_tls(list: &str) -> (Pair, Proxy) {
    let keys = format!("tls = false\nsend_receive_exits = [{list}]");
    let pair = Pair::with(&keys, &keys);
    pair.share_key("link", "secret");
    let proxy = pair.proxy();
    (pair.started(), proxy)
}

#[test]
fn encrypt_leaves_no_plaintext_even_after_a_library_that_skips() {
    let encrypt = exit_with_key("encrypt", "link.key");
    let skipping = probe("A", "send = \"pass+skip\"");
    for (list, is_visible) in [(skipping.clone(), true), (format!("{skipping}, {encrypt}"), false)]
    {
        let (pair, proxy) = start_without_tls(&list);
        pair.london.run(&["put", "INBOX@PARIS", "the salary", "--property", "staff=payroll"]).ok();
        assert_eq!(bodies(&pair.delivered()), ["the salary"]);
        for text in ["the salary", "payroll", "INBOX"] {
            assert_eq!(contains(&proxy.faults().sent_by_clients, text), is_visible, "{text}");
        }
    }
}

#[test]
fn compress_shrinks_text_and_barely_grows_noise() {
    for algorithm in ["deflate", "lz4", "zstd"] {
        let encrypt = exit_with_key("encrypt", "link.key");
        let (pair, proxy) = start_without_tls(&format!(
            "{{ name = \"compress\", algorithm = \"{algorithm}\" }}, {encrypt}"
        ));
        for (body, max_len) in [
            (b"all work and no play ".repeat(50_000), 50_000),
            (random_bytes(2, 1_000_000), 1_002_000),
        ] {
            proxy.faults().sent_by_clients.clear();
            assert_arrives_unchanged(&pair, &body);
            let seen = proxy.faults().sent_by_clients.len();
            assert!(seen < max_len, "{algorithm}: {seen}");
        }
    }
}

#[test]
fn tampering_closes_the_channel_and_every_message_arrives_once() {
    for tamper in [Tamper::Flip, Tamper::Replay, Tamper::Drop, Tamper::Reflect] {
        let (pair, proxy) = start_without_tls(&exit_with_key("encrypt", "link.key"));
        pair.london.await_state("running", &[]);
        proxy.faults().tamper = Some((5, tamper));
        let lines = numbered_lines(1..=20_000);
        pair.send(&lines);
        let from = if tamper == Tamper::Reflect { "PARIS" } else { "LONDON" };
        pair.london.await_log(&format!("from {from} failed authentication"));
        pair.assert_delivered(&lines);
        assert_eq!(pair.paris.depth("DLQ"), 0);
    }
}

#[test]
fn a_wrong_key_is_named_at_both_ends() {
    let keys =
        format!("tls = false\nsend_receive_exits = [{}]", exit_with_key("encrypt", "link.key"));
    let pair = Pair::with(&keys, &keys);
    let ids = [&pair.london, &pair.paris].map(|agent| agent.new_key("link", "secret"));
    let pair = pair.started();
    pair.send("a\n");
    let parts = ["encrypts with the key", &ids[0], &ids[1], "does not have", "`key_file`"];
    pair.london.await_state("retrying", &parts);
    pair.paris.await_state("inactive", &parts);

    fs::copy(pair.london.dir.join("link.key"), pair.paris.dir.join("link.key")).unwrap();
    pair.paris.reload();
    pair.assert_delivered("a\n");
}

#[test]
fn a_client_without_the_key_does_not_displace_the_partner() {
    let (pair, _proxy) = start_without_tls(&exit_with_key("encrypt", "link.key"));
    let since = pair.paris.await_state("running", &[])["since"].clone();
    let mut strangers = Pair::with(
        &format!("tls = false\nsend_receive_exits = [{}]", exit_with_key("encrypt", "own.key")),
        "",
    );
    let stranger = &mut strangers.london;
    stranger.new_key("own", "secret");
    stranger.edit(&format!(":{}\"", strangers.paris.port), &format!(":{}\"", pair.paris.port));
    stranger.start();
    stranger.await_state("retrying", &["which PARIS does not have"]);
    pair.send("a\n");
    pair.assert_delivered("a\n");
    assert_eq!(pair.paris.channel()["since"], since);
    assert_eq!(pair.paris.log().matches("LONDON.TO.PARIS: connected").count(), 1);
}
