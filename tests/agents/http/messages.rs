//! Putting, publishing, browsing and leasing.

use super::*;
use serde_json::Value as Json;
use std::io::Write;

const INBOX: &str = "/v1/queues/INBOX/messages";
const LEASES: &str = "/v1/queues/INBOX/leases";

fn on(lease: &Json, action: &str) -> String {
    format!("/v1/leases/{}/{action}", lease["lease"].as_str().unwrap())
}

#[test]
fn a_put_keeps_its_body_and_labels_through_a_kill() {
    let (mut london, http, _net) = served("");
    let labels = "priority=7&correlation_id=c%201&type=order&property=shop:=12&property=till=a";
    let typed = http.with("Content-Type: application/json").with("User-Agent: till/2");
    let receipt = typed.send(&format!("{INBOX}?{labels}"), r#"{"é":1}"#).is(201);
    http.send(INBOX, [0xff, 0]).is(201);
    http.send(&format!("{INBOX}?persistent=FALSE"), "fleeting").is(202);
    london.kill();
    london.start();

    let [order, bytes] = &london.take("INBOX")[..] else { panic!("two should be left") };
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
    let (mut london, http, _net) = served("");
    let keyed = http.with("Idempotency-Key: order-1");
    let first = keyed.send(INBOX, "one").is(201);
    assert_eq!(first["repeated"], false);
    london.kill();
    london.start();
    let quoted = http.with("Idempotency-Key: \"order-1\"");
    assert_eq!(quoted.send(INBOX, "one").is(200), json!({ "id": first["id"], "repeated": true }));
    keyed.send(INBOX, "other").refuses(422, "key_reused", "new key");
    // The agent's own user has keys of its own.
    london.feed(&["put", "INBOX", "--dedupe-key", "order-1"], b"another's").ok();
    http.with("Idempotency-Key:").send(INBOX, "two").refuses(400, "bad_request", "empty");
    assert_eq!(bodies(&london.take("INBOX")), ["one", "another's"]);
}

#[test]
fn a_refusal_has_its_reason_and_stores_nothing() {
    let (london, http, _net) =
        served("[[queue]]\nname = 'A/B'\nmax_depth = 1\nmax_message_size = '1KiB'");
    let small = "/v1/queues/A%2FB/messages";
    // Its body is not waited for.
    Answer::on(http.begin(&format!("POST {small}"), 1 << 30)).refuses(
        413,
        "too_big",
        "max_message_size",
    );
    Answer::on(http.begin("POST /v1/topics/a/messages", 5 << 20))
        .refuses(413, "too_big", "[topics]");
    http.send(small, [0; 1024]).is(201);
    let full = http.send(small, "x");
    assert_has(&full.head, &["retry-after: 1"]);
    full.refuses(429, "queue_full", "A/B");
    http.send("/v1/queues/A/B/messages", "x").refuses(404, "unknown_path", "%2F");
    http.send("/v1/queues/NONE/messages", "x").refuses(404, "unknown_queue", "NONE");
    http.send("/v1/queues/INBOX@ROME/messages", "x").refuses(404, "unknown_manager", "ROME");
    for (query, words) in [
        ("priorty=1", "priority"),
        ("priority=10", "0 to 9"),
        ("priority=1&priority=2", "twice"),
        ("expiry=1s&delay=2s", "expire"),
        ("delay=-1s", "such as 30s"),
        ("property=a", "KEY=TEXT"),
    ] {
        http.send(&format!("{INBOX}?{query}"), "x").refuses(400, "bad_request", words);
    }
    http.with("Content-Encoding: gzip").send(INBOX, "x").refuses(400, "bad_request", "Encoding");
    Answer::on(http.begin(&format!("DELETE {INBOX}"), 0)).refuses(405, "wrong_method", "DELETE");
    let mut cut = http.begin(&format!("POST {INBOX}"), 10);
    cut.write_all(b"half").and(cut.shutdown(std::net::Shutdown::Write)).unwrap();
    Answer::on(cut).refuses(400, "bad_request", "cut short");
    london.run(&["queue", "inhibit", "INBOX", "--put"]).ok();
    http.send(INBOX, "x").refuses(409, "put_inhibited", "INBOX");
    assert_eq!((london.depth("INBOX"), london.depth("A/B")), (0, 1));
}

#[test]
fn a_publication_reaches_its_subscriptions() {
    let (london, http, _net) =
        served("[[subscription]]\nname = 's'\ntopic = 'Sport/#'\nqueue = 'INBOX'");
    assert_eq!(
        http.send("/v1/topics/Sport/Tennis/messages?retain=true", "15-0").is(201)["heard"],
        true
    );
    assert_eq!(http.send("/v1/topics/Sport%2FGolf/messages", "par").is(201)["heard"], true);
    assert_eq!(http.send("/v1/topics/News/messages", "none").is(201)["heard"], false);
    http.send("/v1/topics/Sport/%23/messages", "x").refuses(400, "bad_request", "topic");
    let got = london.take("INBOX");
    assert_eq!([&got[0]["topic"], &got[1]["topic"]], ["Sport/Tennis", "Sport/Golf"]);
    assert_eq!(bodies(&london.run(&["retained", "get", "#", "--json"]).json()), ["15-0"]);
}

#[test]
fn browsing_goes_by_pages_and_removes_nothing() {
    let (london, http, _net) = served("");
    london.feed(&["put", "INBOX", "--lines"], numbered(1..=250).as_bytes()).ok();
    http.send(&format!("{INBOX}?property=n:=1"), "naïve").is(201);
    let (mut seen, mut path) = (String::new(), INBOX.to_owned());
    loop {
        let page = http.get(&path).is(200);
        let messages = page["messages"].as_array().unwrap();
        assert!(messages.len() <= 100);
        seen.extend(bodies(messages).iter().map(|body| format!("{body}\n")));
        let Some(next) = page["next"].as_str() else { break };
        path = format!("{INBOX}?cursor={next}");
    }
    assert_eq!(seen, numbered(1..=250) + "naïve\n");
    let [cut] = &http.get(&format!("{INBOX}?selector=n+%3D+1&max_body=3")).messages()[..] else {
        panic!("one should match")
    };
    assert_eq!(json!([cut["body"], cut["size"], cut["truncated"]]), json!(["na", 6, true]));
    http.get(&format!("{INBOX}?cursor=1")).refuses(400, "bad_request", "`next`");
    http.get(&format!("{INBOX}?selector=n+%3D")).refuses(400, "bad_request", "selector");
    assert_eq!(london.depth("INBOX"), 251);
}

#[test]
fn a_body_that_is_cut_takes_no_room_from_its_page() {
    let (_london, http, _net) = served("");
    http.send(INBOX, vec![b'x'; 4 << 20]).is(201);
    http.send(INBOX, "small").is(201);
    assert_eq!(bodies(&http.get(&format!("{INBOX}?max_body=5")).messages()), ["xxxxx", "small"]);
}

#[test]
fn a_lease_holds_its_messages_until_it_is_settled() {
    let (mut london, http, _net) = served("");
    http.post(LEASES).is(204);
    london.feed(&["put", "INBOX", "--lines"], b"1\n2\n3\n").ok();
    let first = http.post(&format!("{LEASES}?limit=2&lease=1h")).is(200);
    let second = http.post(&format!("{LEASES}?limit=2&lease=1h")).is(200);
    assert_eq!(bodies(first["messages"].as_array().unwrap()), ["1", "2"]);
    http.post(LEASES).is(204);
    http.post(&on(&first, "renew")).is(204);
    http.post(&on(&first, "acknowledge")).is(204);
    http.post(&on(&first, "acknowledge")).is(204);
    http.post(&on(&first, "release")).refuses(404, "unknown_lease", "are gone");
    http.post(&on(&second, "release")).is(204);
    http.post(&on(&second, "acknowledge")).refuses(404, "unknown_lease", "back on their queue");

    let third = http.post(&format!("{LEASES}?lease=1h")).is(200);
    assert_eq!(third["messages"][0]["delivery_count"], 1);
    london.kill();
    london.start();
    http.post(&on(&third, "acknowledge")).refuses(404, "unknown_lease", "restarted");
    let [again] = &london.take("INBOX")[..] else { panic!("one should be left") };
    assert_eq!(json!([again["body"], again["delivery_count"]]), json!(["3", 1]));
}

#[test]
fn a_lease_that_runs_out_goes_to_whoever_waits() {
    let (london, http, _net) = served("");
    http.send(INBOX, "work").is(201);
    let late = http.post(&format!("{LEASES}?lease=100ms")).is(200);
    let again = http.post(&format!("{LEASES}?wait=1m&lease=1h")).messages();
    assert_eq!(json!([again[0]["body"], again[0]["redelivered"]]), json!(["work", true]));
    http.post(&on(&late, "acknowledge")).refuses(404, "unknown_lease", "ran out");
    assert_eq!(london.depth("INBOX"), 1);
}

#[test]
fn a_long_poll_ends_with_a_message_a_hangup_or_the_agent() {
    let (mut london, http, _net) = served("");
    let poll = |london: &Agent| {
        until("none waits", || london.queue("INBOX")["consumers"] == 0);
        let stream = http.begin(&format!("POST {LEASES}?wait=5m"), 0);
        until("it waits", || london.queue("INBOX")["consumers"] == 1);
        stream
    };
    drop(poll(&london));
    let waiting = poll(&london);
    http.send(INBOX, "news").is(201);
    let lease = Answer::on(waiting).is(200);
    assert_eq!(lease["messages"][0]["redelivered"], false);
    http.post(&on(&lease, "acknowledge")).is(204);
    let waiting = poll(&london);
    london.stop();
    Answer::on(waiting).refuses(503, "unavailable", "stopping");
    assert!(!london.log().contains("has not finished"));
}

#[test]
fn a_put_with_the_key_of_a_leased_message_must_say_whether_it_puts_that_back() {
    let (london, http, _net) = served("");
    let keyed = http.with("Idempotency-Key: k");
    keyed.send(INBOX, "job").is(201);
    let lease = http.post("/v1/queues/INBOX/leases").is(200)["lease"].clone();
    let lease = lease.as_str().unwrap();
    keyed.send(INBOX, "job").refuses(409, "in_use", "name its lease");
    keyed.send(&format!("{INBOX}?lease={lease}"), "job").is(201);
    http.post(&format!("/v1/leases/{lease}/acknowledge")).is(204);
    keyed.send(INBOX, "job").is(200);
    assert_eq!(bodies(&london.take("INBOX")), ["job"]);
}
