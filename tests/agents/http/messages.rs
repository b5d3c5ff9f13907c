//! Tests of putting, publishing, browsing and leasing.

use super::*;
use serde_json::Value as Json;
use std::io::Write;

const INBOX: &str = "/v1/queues/INBOX/messages";
const LEASES: &str = "/v1/queues/INBOX/leases";

fn lease_path(lease: &Json, action: &str) -> String {
    format!("/v1/leases/{}/{action}", lease["lease"].as_str().unwrap())
}

#[test]
fn a_put_keeps_its_body_and_labels_through_a_kill() {
    let (mut london, http, _net) = start_london("");
    let labels = "priority=7&correlation_id=c%201&type=order&property=shop:=12&property=till=a";
    let typed =
        http.with_header("Content-Type: application/json").with_header("User-Agent: till/2");
    let receipt = typed.post_body(&format!("{INBOX}?{labels}"), r#"{"é":1}"#).assert_status(201);
    http.post_body(INBOX, [0xff, 0]).assert_status(201);
    http.post_body(&format!("{INBOX}?persistent=FALSE"), "fleeting").assert_status(202);
    london.kill();
    london.start();

    let [order, bytes] = &london.get_all("INBOX")[..] else { panic!("two should be left") };
    assert_eq!((&order["id"], &order["body"]), (&receipt["id"], &json!(r#"{"é":1}"#)));
    let labels = ["priority", "correlation_id", "type", "content_type", "properties"];
    assert_eq!(
        json!(labels.map(|label| &order[label])),
        json!([7, "c 1", "order", "application/json", { "shop": 12, "till": "a" }])
    );
    let context = ["user", "put_application", "put_application_type"];
    assert_eq!(context.map(|part| &order["context"][part]), ["app", "till/2", "http"]);
    assert_eq!(bytes["body_base64"], "/wA=");
}

#[test]
fn a_key_makes_a_put_safe_to_repeat() {
    let (mut london, http, _net) = start_london("");
    let keyed = http.with_header("Idempotency-Key: order-1");
    let first = keyed.post_body(INBOX, "one").assert_status(201);
    assert_eq!(first["repeated"], false);
    london.kill();
    london.start();
    let quoted = http.with_header("Idempotency-Key: \"order-1\"");
    assert_eq!(
        quoted.post_body(INBOX, "one").assert_status(200),
        json!({ "id": first["id"], "repeated": true })
    );
    keyed.post_body(INBOX, "other").assert_refused(422, "key_reused", "new dedupe key");
    // The agent's own user has keys of its own.
    london.feed(&["put", "INBOX", "--dedupe-key", "order-1"], b"another's").ok();
    http.with_header("Idempotency-Key:").post_body(INBOX, "two").assert_refused(
        400,
        "bad_request",
        "empty",
    );
    assert_eq!(bodies(&london.get_all("INBOX")), ["one", "another's"]);
}

#[test]
fn a_refusal_has_its_reason_and_stores_nothing() {
    let (london, http, _net) =
        start_london("[[queue]]\nname = 'A/B'\nmax_depth = 1\nmax_message_size = '1KiB'");
    let small = "/v1/queues/A%2FB/messages";
    // The agent refuses this without waiting for its body.
    Response::read_from(http.send_head(&format!("POST {small}"), 1 << 30)).assert_refused(
        413,
        "too_big",
        "max_message_size",
    );
    Response::read_from(http.send_head("POST /v1/topics/a/messages", 5 << 20))
        .assert_refused(413, "too_big", "[topics]");
    http.post_body(small, [0; 1024]).assert_status(201);
    let full = http.post_body(small, "x");
    assert_has(&full.head, &["retry-after: 1"]);
    full.assert_refused(429, "queue_full", "A/B");
    http.post_body("/v1/queues/A/B/messages", "x").assert_refused(404, "unknown_path", "%2F");
    http.post_body("/v1/queues/NONE/messages", "x").assert_refused(404, "unknown_queue", "NONE");
    http.post_body("/v1/queues/INBOX@ROME/messages", "x").assert_refused(
        404,
        "unknown_manager",
        "ROME",
    );
    for (query, words) in [
        ("priorty=1", "priority"),
        ("priority=10", "0 to 9"),
        ("priority=1&priority=2", "more than once"),
        ("expiry=1s&delay=2s", "expire"),
        ("delay=-1s", "such as 30s"),
        ("property=a", "KEY=TEXT"),
    ] {
        http.post_body(&format!("{INBOX}?{query}"), "x").assert_refused(400, "bad_request", words);
    }
    http.with_header("Content-Encoding: gzip").post_body(INBOX, "x").assert_refused(
        400,
        "bad_request",
        "Encoding",
    );
    Response::read_from(http.send_head(&format!("DELETE {INBOX}"), 0)).assert_refused(
        405,
        "wrong_method",
        "DELETE",
    );
    let mut cut = http.send_head(&format!("POST {INBOX}"), 10);
    cut.write_all(b"half").and(cut.shutdown(std::net::Shutdown::Write)).unwrap();
    Response::read_from(cut).assert_refused(400, "bad_request", "body is incomplete");
    london.run(&["queue", "inhibit", "INBOX", "--put"]).ok();
    http.post_body(INBOX, "x").assert_refused(409, "put_inhibited", "INBOX");
    assert_eq!((london.depth("INBOX"), london.depth("A/B")), (0, 1));
}

#[test]
fn a_publication_reaches_its_subscriptions() {
    let (london, http, _net) =
        start_london("[[subscription]]\nname = 's'\ntopic = 'Sport/#'\nqueue = 'INBOX'");
    assert_eq!(
        http.post_body("/v1/topics/Sport/Tennis/messages?retain=true", "15-0").assert_status(201)["heard"],
        true
    );
    assert_eq!(
        http.post_body("/v1/topics/Sport%2FGolf/messages", "par").assert_status(201)["heard"],
        true
    );
    assert_eq!(
        http.post_body("/v1/topics/News/messages", "none").assert_status(201)["heard"],
        false
    );
    http.post_body("/v1/topics/Sport/%23/messages", "x").assert_refused(
        400,
        "bad_request",
        "topic",
    );
    let got = london.get_all("INBOX");
    assert_eq!([&got[0]["topic"], &got[1]["topic"]], ["Sport/Tennis", "Sport/Golf"]);
    assert_eq!(bodies(&london.run(&["retained", "get", "#", "--json"]).json()), ["15-0"]);
}

#[test]
fn browsing_goes_by_pages_and_removes_nothing() {
    let (london, http, _net) = start_london("");
    london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=250).as_bytes()).ok();
    http.post_body(&format!("{INBOX}?property=n:=1"), "naïve").assert_status(201);
    let mut seen = String::new();
    let mut path = INBOX.to_owned();
    loop {
        let page = http.get(&path).assert_status(200);
        let messages = page["messages"].as_array().unwrap();
        assert!(messages.len() <= 100);
        seen.extend(bodies(messages).iter().map(|body| format!("{body}\n")));
        let Some(next) = page["next"].as_str() else { break };
        path = format!("{INBOX}?cursor={next}");
    }
    assert_eq!(seen, numbered_lines(1..=250) + "naïve\n");
    let [cut] = &http.get(&format!("{INBOX}?selector=n+%3D+1&max_body=3")).messages()[..] else {
        panic!("one should match")
    };
    assert_eq!(json!([cut["body"], cut["size"], cut["truncated"]]), json!(["na", 6, true]));
    http.get(&format!("{INBOX}?cursor=1")).assert_refused(400, "bad_request", "`next`");
    http.get(&format!("{INBOX}?selector=n+%3D")).assert_refused(400, "bad_request", "selector");
    assert_eq!(london.depth("INBOX"), 251);
}

#[test]
fn a_body_that_is_cut_takes_no_room_from_its_page() {
    let (_london, http, _net) = start_london("");
    http.post_body(INBOX, vec![b'x'; 4 << 20]).assert_status(201);
    http.post_body(INBOX, "small").assert_status(201);
    assert_eq!(bodies(&http.get(&format!("{INBOX}?max_body=5")).messages()), ["xxxxx", "small"]);
}

#[test]
fn a_lease_holds_its_messages_until_it_is_settled() {
    let (mut london, http, _net) = start_london("");
    http.post(LEASES).assert_status(204);
    london.feed(&["put", "INBOX", "--lines"], b"1\n2\n3\n").ok();
    let first = http.post(&format!("{LEASES}?limit=2&lease=1h")).assert_status(200);
    let second = http.post(&format!("{LEASES}?limit=2&lease=1h")).assert_status(200);
    assert_eq!(bodies(first["messages"].as_array().unwrap()), ["1", "2"]);
    http.post(LEASES).assert_status(204);
    http.post(&lease_path(&first, "renew")).assert_status(204);
    http.post(&lease_path(&first, "acknowledge")).assert_status(204);
    http.post(&lease_path(&first, "acknowledge")).assert_status(204);
    http.post(&lease_path(&first, "release")).assert_refused(
        404,
        "unknown_lease",
        "were removed from their queue",
    );
    http.post(&lease_path(&second, "release")).assert_status(204);
    http.post(&lease_path(&second, "acknowledge")).assert_refused(
        404,
        "unknown_lease",
        "back on their queue",
    );

    let third = http.post(&format!("{LEASES}?lease=1h")).assert_status(200);
    assert_eq!(third["messages"][0]["delivery_count"], 1);
    london.kill();
    london.start();
    http.post(&lease_path(&third, "acknowledge")).assert_refused(404, "unknown_lease", "restarted");
    let [again] = &london.get_all("INBOX")[..] else { panic!("one should be left") };
    assert_eq!(json!([again["body"], again["delivery_count"]]), json!(["3", 1]));
}

#[test]
fn a_lease_that_runs_out_goes_to_whoever_waits() {
    let (london, http, _net) = start_london("");
    http.post_body(INBOX, "work").assert_status(201);
    let late = http.post(&format!("{LEASES}?lease=100ms")).assert_status(200);
    let again = http.post(&format!("{LEASES}?wait=1m&lease=1h")).messages();
    assert_eq!(json!([again[0]["body"], again[0]["redelivered"]]), json!(["work", true]));
    http.post(&lease_path(&late, "acknowledge")).assert_refused(
        404,
        "unknown_lease",
        "the lease expired",
    );
    assert_eq!(london.depth("INBOX"), 1);
}

#[test]
fn a_long_poll_ends_with_a_message_a_hangup_or_the_agent() {
    let (mut london, http, _net) = start_london("");
    let poll = |london: &Agent| {
        until("none waits", || london.queue("INBOX")["consumers"] == 0);
        let stream = http.send_head(&format!("POST {LEASES}?wait=5m"), 0);
        until("it waits", || london.queue("INBOX")["consumers"] == 1);
        stream
    };
    drop(poll(&london));
    let waiting = poll(&london);
    http.post_body(INBOX, "news").assert_status(201);
    let lease = Response::read_from(waiting).assert_status(200);
    assert_eq!(lease["messages"][0]["redelivered"], false);
    http.post(&lease_path(&lease, "acknowledge")).assert_status(204);
    let waiting = poll(&london);
    london.stop();
    Response::read_from(waiting).assert_refused(503, "unavailable", "stopping");
    assert!(!london.log().contains("has not finished"));
}

#[test]
fn a_put_with_the_key_of_a_leased_message_must_say_whether_it_puts_that_back() {
    let (london, http, _net) = start_london("");
    let keyed = http.with_header("Idempotency-Key: k");
    keyed.post_body(INBOX, "job").assert_status(201);
    let lease = http.post("/v1/queues/INBOX/leases").assert_status(200)["lease"].clone();
    let lease = lease.as_str().unwrap();
    keyed.post_body(INBOX, "job").assert_refused(409, "in_use", "name its lease");
    keyed.post_body(&format!("{INBOX}?lease={lease}"), "job").assert_status(201);
    http.post(&format!("/v1/leases/{lease}/acknowledge")).assert_status(204);
    keyed.post_body(INBOX, "job").assert_status(200);
    assert_eq!(bodies(&london.get_all("INBOX")), ["job"]);
}
