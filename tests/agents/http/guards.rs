//! Who may call, what each may do, and limits.

use super::*;
use std::io::{Read, Write};

const INBOX: &str = "/v1/queues/INBOX/messages";
const DISCARD: &str = "/v1/dead-letters/discard?all=true";

#[test]
fn a_stranger_gets_only_the_probes_and_the_pages() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = listen(&london, &mut net, "");
    london.append(&user(&london, "ann", ""));
    london.start();
    let description = http.get("/openapi.json").is(200);
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let answer = Answer::on(http.begin(&line, 0));
            let is_open = operation["security"] == json!([]);
            assert_eq!(answer.status, if is_open { 200 } else { 401 }, "{line}");
            assert_eq!(answer.head.contains("www-authenticate: basic"), !is_open, "{line}");
        }
    }
    assert_has(&http.get("/").head, &["200 ok", "frame-ancestors 'none'", "nosniff"]);
    for (name, password) in [("ann", "guess"), ("app", ""), ("nobody", "sesame")] {
        http.by(name, password).get("/v1/status").refuses(
            401,
            "not_authorized",
            "or the password is wrong",
        );
    }
    assert_eq!(http.by("ann", "sesame").get("/v1/status").is(200)["name"], "LONDON");
    http.by("ann", "guess").get("/v1/status").is(401);
    assert_has(&london.log(), &["refused a caller from 127.0.0.1: user ann"]);
    assert!(!london.log().contains("guess"));
}

#[test]
fn looking_needs_less_than_reading_and_reading_less_than_acting() {
    let (london, http, _net) = served("");
    for (name, keys) in [("looker", ""), ("reader", "browse = 'INBOX'"), ("boss", "admin = true")] {
        london.append(&user(&london, name, keys));
    }
    london.reload();
    let [looker, reader, boss] = ["looker", "reader", "boss"].map(|name| http.by(name, "sesame"));
    http.send(INBOX, "secret").is(201);
    for path in ["/v1/status", "/v1/history", "/v1/routes", "/metrics"] {
        assert_eq!(looker.get(path).status, 200, "{path}");
    }
    looker.get(INBOX).refuses(403, "not_authorized", "browse");
    assert_eq!(bodies(&reader.get(INBOX).messages()), ["secret"]);
    for path in
        [INBOX, DISCARD, "/v1/queues/INBOX/leases", "/v1/topics/a/messages", "/v1/channels/C/stop"]
    {
        reader.post(path).refuses(403, "not_authorized", "reader may not");
    }
    reader.get("/v1/dead-letters").refuses(403, "not_authorized", "reader may not");
    assert_eq!(
        boss.get("/v1/user").is(200),
        json!({ "user": "boss", "anonymous": false, "admin": true })
    );
    boss.post(DISCARD).is(200);

    let lease = http.post("/v1/queues/INBOX/leases?lease=1h").is(200);
    let acknowledge = format!("/v1/leases/{}/acknowledge", lease["lease"].as_str().unwrap());
    reader.post(&acknowledge).refuses(404, "unknown_lease", "reader holds no");
    london.edit("user = 'reader'", "user = 'another'");
    london.reload();
    reader.get(INBOX).is(401);
    assert_eq!(london.depth("INBOX"), 1);
}

#[test]
fn a_reload_ends_the_wait_and_the_lease_of_one_who_may_no_longer_get() {
    let (london, http, _net) = served("");
    http.send(INBOX, "held").is(201);
    let held = http.post("/v1/queues/INBOX/leases?lease=1h").is(200);
    let waiting = http.begin("POST /v1/queues/INBOX/leases?wait=5m", 0);
    until("it waits", || london.queue("INBOX")["consumers"] == 2);
    london.edit("get = '*'", "");
    london.reload();
    Answer::on(waiting).refuses(403, "not_authorized", "may not get");
    let renew = format!("/v1/leases/{}/renew", held["lease"].as_str().unwrap());
    http.post(&renew).refuses(404, "unknown_lease", "revoked");
    assert_eq!(london.sh("get INBOX --wait 1m").text(), "held");
}

#[test]
fn another_site_can_neither_act_nor_read() {
    let (london, http, _net) = served("");
    let own = format!("Origin: http://{}", http.host());
    for header in ["Origin: http://other.example", "Origin: null", "Sec-Fetch-Site: same-site"] {
        let answer = http.with(header).send(INBOX, "forged");
        assert!(!answer.head.contains("access-control"));
        answer.refuses(403, "cross_site", "another site");
    }
    http.named("other.example").get("/v1/status").refuses(403, "unknown_host", "`hosts`");
    http.with(&own).send(INBOX, "own").is(201);
    http.named("localhost:1").get("/v1/status").is(200);
    london.edit("anonymous = 'app'", "anonymous = 'app'\nhosts = 'MQ.example'");
    london.reload();
    http.named("mq.example:80").get("/v1/status").is(200);
    assert_eq!(bodies(&london.take("INBOX")), ["own"]);
}

#[test]
fn callers_past_the_limit_are_told_so_and_the_probes_still_answer() {
    let (london, http, _net) = served("");
    london.edit("anonymous = 'app'", "anonymous = 'app'\nmax_connections = 1");
    london.reload();
    let waiting = http.begin("POST /v1/queues/INBOX/leases?wait=5m", 0);
    until("it waits", || london.queue("INBOX")["consumers"] == 1);
    let refused = http.get("/v1/user");
    assert_has(&refused.head, &["retry-after", "connection: close"]);
    refused.refuses(503, "unavailable", "max_connections");
    assert_eq!(http.metric("xmitq_listener_well"), 0.0);
    http.get("/readyz").is(200);
    drop(waiting);
    until("there is room", || http.get("/v1/user").status == 200);
}

#[test]
fn slow_and_senseless_callers_are_sent_away() {
    let (london, http, _net) = served("");
    london.edit("anonymous = 'app'", "anonymous = 'app'\nidle_timeout = '1s'");
    london.reload();
    let (mut silent, stalled) = (http.connect(), http.begin(&format!("POST {INBOX}"), 10));
    let long = http.with(&format!("X: {}", "x".repeat(200_000)));
    assert_eq!(long.get("/v1/status").status, 431);
    let mut noisy = http.connect();
    noisy.write_all(&[b"\x01", &noise(1, 1000)[..]].concat()).unwrap();
    assert_eq!(Answer::on(noisy).status, 400);
    Answer::on(stalled).refuses(408, "bad_request", "no more of the body");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(london.depth("INBOX"), 0);
}

#[test]
fn the_listener_has_tls_unless_told_otherwise() {
    let (london, http, _net) = served("");
    london.edit("tls = false\nanonymous", "anonymous");
    london.reload();
    http.get("/v1/status").refuses(400, "bad_request", "https://");
}

#[test]
fn a_guesser_waits_in_line_and_the_real_user_does_not() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = listen(&london, &mut net, "");
    london.append(&user(&london, "ann", ""));
    london.start();
    let guess = |n: usize| http.by("ann", &n.to_string()).begin("GET /v1/user", 0);
    let guesses: Vec<_> = (0..60).map(guess).collect();
    london.await_log("the password is wrong");
    assert_eq!(http.by("ann", "sesame").get("/v1/user").is(200)["user"], "ann");
    let is_waiting = |guess: &std::net::TcpStream| {
        guess.set_nonblocking(true).unwrap();
        guess.peek(&mut [0]).is_err()
    };
    assert!(guesses.iter().any(is_waiting));
}
