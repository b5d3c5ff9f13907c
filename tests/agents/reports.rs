//! Tests of expiry, and of the reports of what went wrong.

use crate::support::*;
use serde_json::json;

#[test]
fn a_message_expires_at_whichever_hop_it_waits_and_the_putter_is_told() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    a.link_to(&b, "", "allow_queues = [\"*@C\"]");
    b.link_to(&c, "", "");
    c.link_to(&b, "", "allow_queues = [\"*@A\"]");
    b.link_to(&a, "", "");
    a.add_route("C", "B");
    c.add_route("A", "B");
    a.start();
    a.sh("put INBOX@C lasting --expiry 1h").ok();
    let expires_at = |a: &Agent, manager: &str| {
        let mut lifetime_millis = 100;
        // On a slow machine it may expire before it gets that far.
        until(&format!("one expires at {manager}"), || {
            lifetime_millis *= 2;
            a.sh(&format!(
                "put INBOX@C brief --expiry {lifetime_millis}ms --reply-to INBOX --report \
                 expiry --report-body start"
            ))
            .ok();
            let report = a.next("INBOX");
            assert_eq!((&report["body"], &report["feedback"]), (&json!("brief"), &json!(258)));
            report["properties"]
                == json!({"report": "expiry", "manager": manager, "queue": "INBOX@C"})
        });
    };
    expires_at(&a, "A");
    b.start();
    b.await_depth("C", 1);
    expires_at(&a, "B");
    c.start();
    c.await_depth("INBOX", 1);
    expires_at(&a, "C");
    let left = c.get_all("INBOX");
    assert!(bodies(&left) == ["lasting"] && left[0]["expiry"].is_string());
    assert_eq!([&a, &b, &c].map(|agent| agent.depth("DLQ")), [0; 3]);
    assert_has(&a.log(), &["1 message expired on queue B"]);
}

#[test]
fn a_backlog_expires_with_no_reader_and_makes_room() {
    let pair = Pair::with("", "put_retry_interval = \"1h\"");
    pair.paris.add_keys("INBOX", "max_depth = 2500");
    let pair = pair.started();
    pair.paris
        .feed(&["put", "INBOX", "--lines", "--expiry", "1s"], numbered_lines(1..=2500).as_bytes())
        .ok();
    pair.send("later\n");
    pair.london.await_depth("PARIS", 0);
    pair.paris.await_depth("INBOX", 1);
    pair.assert_delivered("later\n");
}

#[test]
fn an_exception_names_the_cause_and_a_discard_is_only_by_the_putters_request() {
    let pair = Pair::new().started();
    let put = |more: &str| {
        pair.london.sh(&format!(
            "put NOPE@PARIS {} --reply-to INBOX --report exception{more}",
            "x".repeat(150)
        ))
    };
    put(" --report-body start").ok();
    let report = pair.london.next("INBOX");
    let dead = pair.paris.await_dead_letters(1);
    assert_eq!(
        (&report["correlation_id"], &report["body"]),
        (&dead[0]["id"], &json!("x".repeat(100)))
    );
    assert_eq!(
        report["properties"],
        json!({
            "report": "exception",
            "manager": "PARIS",
            "queue": "NOPE@PARIS",
            "reason": "unknown_queue",
            "detail": "PARIS has no queue NOPE",
        })
    );
    put(" --report-body all --discard-undeliverable").ok();
    assert_eq!(pair.london.next("INBOX")["body"], "x".repeat(150));
    assert_eq!(pair.paris.depth("DLQ"), 1);
    pair.paris.await_log("dropped 1 message: PARIS has no queue NOPE");
    pair.london.sh("put INBOX a --report arrival").fails(2, &["--reply-to"]);
}

#[test]
fn what_an_exit_rejects_is_kept_and_its_body_is_in_no_report() {
    let pair = Pair::with("", &format!("message_exits = [{}]", exit_with_key("sign", "k.key")));
    pair.share_key("k", "secret");
    let pair = pair.started();
    pair.london
        .sh("put INBOX@PARIS unsigned --reply-to INBOX@PARIS --report exception,delivery \
         --report-body all --discard-undeliverable")
        .ok();
    let report = pair.paris.next("INBOX");
    assert_eq!(
        (&report["body"], &report["properties"]["reason"]),
        (&json!(""), &json!("rejected_by_exit"))
    );
    assert_eq!(bodies(&pair.paris.get_all("DLQ")), ["unsigned"]);
    assert_eq!(pair.paris.depth("INBOX"), 0, "reading a dead letter is no delivery");
}

#[test]
fn a_report_that_cannot_be_put_is_a_dead_letter_and_holds_nothing_up() {
    let pair = Pair::new();
    pair.london.add_queue("REPLIES", "max_depth = 1");
    let pair = pair.started();
    pair.london.sh("put INBOX a --reply-to REPLIES --report arrival,delivery").ok();
    assert_eq!(pair.london.sh("get INBOX").text(), "a");
    assert_eq!(reasons(&pair.london.await_dead_letters(1)), ["queue_full"]);
    assert_eq!(pair.london.next("REPLIES")["properties"]["report"], "arrival");
    pair.london.sh("dlq replay --all").ok();
    assert_eq!(pair.london.next("REPLIES")["properties"]["report"], "delivery");
}

#[test]
fn reports_without_permission_do_not_outgrow_the_dead_letter_queue() {
    let pair = Pair::with("", "allow_queues = [\"INBOX\"]");
    pair.paris.add_queue("VAULT", "");
    pair.paris.add_queue("DLQ", "max_depth = 1");
    let pair = pair.started();
    let put = "put VAULT@PARIS --lines --discard-undeliverable --report exception --report-body \
         all --reply-to VAULT@PARIS";
    pair.london.feed(&put.split(' ').collect::<Vec<_>>(), numbered_lines(1..=50).as_bytes()).ok();
    pair.london.await_depth("PARIS", 0);
    assert_eq!(
        (bodies(&pair.paris.await_dead_letters(1)), pair.paris.depth("VAULT")),
        (vec![""], 0)
    );
    assert_has(
        &pair.paris.status()["warnings"].to_string(),
        &["reports have been dropped", "the partner does not have permission"],
    );
}

#[test]
fn a_report_with_no_way_back_is_not_let_through_by_a_route_that_is_added_later() {
    let pair = Pair::new().started();
    pair.london.sh("put INBOX@PARIS a --reply-to INBOX@HOME --report arrival").ok();
    let dead = pair.paris.await_dead_letters(1);
    assert_eq!(reasons(&dead), ["not_authorized"]);
    assert_has(&dead[0].to_string(), &["which had no route", "PARIS has no"]);
    pair.paris.add_queue("HOME", "type = \"remote\"\nremote_manager = \"LONDON\"");
    pair.paris.reload();
    pair.paris.sh("dlq replay --all").fails(1, &["use `--to` to choose a queue, or `--force`"]);
    pair.paris.sh("dlq replay --all --force").ok();
    assert_eq!(pair.london.next("INBOX")["properties"]["report"], "arrival");
}
