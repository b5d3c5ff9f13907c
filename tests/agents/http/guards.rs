//! Tests of who may connect, of what each user may do, and of limits.

use super::*;
use std::io::{Read, Write};

const INBOX: &str = "/v1/queues/INBOX/messages";
const DISCARD: &str = "/v1/dead-letters/discard?all=true";

#[test]
fn a_stranger_gets_only_the_probes_and_the_pages() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = add_listener(&london, &mut net, "");
    london.append(&access_table(&london, "ann", ""));
    london.start();
    let description = http.get("/openapi.json").assert_status(200);
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let response = Response::read_from(http.send_head(&line, 0));
            let is_open = operation["security"] == json!([]);
            assert_eq!(response.status, if is_open { 200 } else { 401 }, "{line}");
            assert_eq!(response.head.contains("www-authenticate: basic"), !is_open, "{line}");
        }
    }
    assert_has(&http.get("/").head, &["200 ok", "frame-ancestors 'none'", "nosniff"]);
    for (name, password) in [("ann", "guess"), ("app", ""), ("nobody", "sesame")] {
        http.with_password(name, password).get("/v1/status").assert_refused(
            401,
            "not_authorized",
            "or the password is wrong",
        );
    }
    assert_eq!(
        http.with_password("ann", "sesame").get("/v1/status").assert_status(200)["name"],
        "LONDON"
    );
    http.with_password("ann", "guess").get("/v1/status").assert_status(401);
    assert_has(&london.log(), &["refused a request from 127.0.0.1: user ann"]);
    assert!(!london.log().contains("guess"));
}

#[test]
fn looking_needs_less_than_reading_and_reading_less_than_acting() {
    let (london, http, _net) = start_london("");
    for (name, keys) in [("looker", ""), ("reader", "browse = 'INBOX'"), ("boss", "admin = true")] {
        london.append(&access_table(&london, name, keys));
    }
    london.reload();
    let [viewer, reader, admin] =
        ["looker", "reader", "boss"].map(|name| http.with_password(name, "sesame"));
    http.post_body(INBOX, "secret").assert_status(201);
    for path in ["/v1/status", "/v1/history", "/v1/routes", "/metrics"] {
        assert_eq!(viewer.get(path).status, 200, "{path}");
    }
    viewer.get(INBOX).assert_refused(403, "not_authorized", "browse");
    assert_eq!(bodies(&reader.get(INBOX).messages()), ["secret"]);
    for path in
        [INBOX, DISCARD, "/v1/queues/INBOX/leases", "/v1/topics/a/messages", "/v1/channels/C/stop"]
    {
        reader.post(path).assert_refused(403, "not_authorized", "reader does not have permission");
    }
    reader.get("/v1/dead-letters").assert_refused(
        403,
        "not_authorized",
        "reader does not have permission",
    );
    assert_eq!(
        admin.get("/v1/user").assert_status(200),
        json!({ "user": "boss", "anonymous": false, "admin": true })
    );
    admin.post(DISCARD).assert_status(200);

    let lease = http.post("/v1/queues/INBOX/leases?lease=1h").assert_status(200);
    let acknowledge = format!("/v1/leases/{}/acknowledge", lease["lease"].as_str().unwrap());
    reader.post(&acknowledge).assert_refused(
        404,
        "unknown_lease",
        "reader does not have this lease",
    );
    london.edit("user = 'reader'", "user = 'another'");
    london.reload();
    reader.get(INBOX).assert_status(401);
    assert_eq!(london.depth("INBOX"), 1);
}

#[test]
fn a_reload_ends_the_wait_and_the_lease_of_one_who_may_no_longer_get() {
    let (london, http, _net) = start_london("");
    http.post_body(INBOX, "held").assert_status(201);
    let held = http.post("/v1/queues/INBOX/leases?lease=1h").assert_status(200);
    let waiting = http.send_head("POST /v1/queues/INBOX/leases?wait=5m", 0);
    until("it waits", || london.queue("INBOX")["consumers"] == 2);
    london.edit("get = '*'", "");
    london.reload();
    Response::read_from(waiting).assert_refused(
        403,
        "not_authorized",
        "does not have permission to get",
    );
    let renew = format!("/v1/leases/{}/renew", held["lease"].as_str().unwrap());
    http.post(&renew).assert_refused(404, "unknown_lease", "revoked");
    assert_eq!(london.sh("get INBOX --wait 1m").text(), "held");
}

#[test]
fn another_site_can_neither_act_nor_read() {
    let (london, http, _net) = start_london("");
    let own = format!("Origin: http://{}", http.host());
    for header in ["Origin: http://other.example", "Origin: null", "Sec-Fetch-Site: same-site"] {
        let response = http.with_header(header).post_body(INBOX, "forged");
        assert!(!response.head.contains("access-control"));
        response.assert_refused(403, "cross_site", "another site");
    }
    http.with_host("other.example").get("/v1/status").assert_refused(
        403,
        "unknown_host",
        "`hosts`",
    );
    http.with_header(&own).post_body(INBOX, "own").assert_status(201);
    http.with_host("localhost:1").get("/v1/status").assert_status(200);
    london.edit("anonymous = 'app'", "anonymous = 'app'\nhosts = 'MQ.example'");
    london.reload();
    http.with_host("mq.example:80").get("/v1/status").assert_status(200);
    assert_eq!(bodies(&london.get_all("INBOX")), ["own"]);
}

#[test]
fn clients_past_the_limit_are_told_so_and_the_probes_still_answer() {
    let (london, http, _net) = start_london("");
    london.edit("anonymous = 'app'", "anonymous = 'app'\nmax_connections = 1");
    london.reload();
    let waiting = http.send_head("POST /v1/queues/INBOX/leases?wait=5m", 0);
    until("it waits", || london.queue("INBOX")["consumers"] == 1);
    let refused = http.get("/v1/user");
    assert_has(&refused.head, &["retry-after", "connection: close"]);
    refused.assert_refused(503, "unavailable", "max_connections");
    assert_eq!(http.metric("xmitq_listener_well"), 0.0);
    http.get("/readyz").assert_status(200);
    drop(waiting);
    until("there is room", || http.get("/v1/user").status == 200);
}

#[test]
fn slow_and_senseless_clients_are_sent_away() {
    let (london, http, _net) = start_london("");
    london.edit("anonymous = 'app'", "anonymous = 'app'\nidle_timeout = '1s'");
    london.reload();
    let mut silent = http.connect();
    let stalled = http.send_head(&format!("POST {INBOX}"), 10);
    let long = http.with_header(&format!("X: {}", "x".repeat(200_000)));
    assert_eq!(long.get("/v1/status").status, 431);
    let mut noisy = http.connect();
    noisy.write_all(&[b"\x01", &random_bytes(1, 1000)[..]].concat()).unwrap();
    assert_eq!(Response::read_from(noisy).status, 400);
    Response::read_from(stalled).assert_refused(
        408,
        "bad_request",
        "waiting for the rest of the request body",
    );
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(london.depth("INBOX"), 0);
}

#[test]
fn the_listener_has_tls_unless_told_otherwise() {
    let (london, http, _net) = start_london("");
    london.edit("tls = false\nanonymous", "anonymous");
    london.reload();
    http.get("/v1/status").assert_refused(400, "bad_request", "https://");
}

#[test]
fn a_guesser_waits_in_line_and_the_real_user_does_not() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = add_listener(&london, &mut net, "");
    london.append(&access_table(&london, "ann", ""));
    london.start();
    let guess = |n: usize| http.with_password("ann", &n.to_string()).send_head("GET /v1/user", 0);
    let guesses: Vec<_> = (0..60).map(guess).collect();
    london.await_log("the password is wrong");
    assert_eq!(
        http.with_password("ann", "sesame").get("/v1/user").assert_status(200)["user"],
        "ann"
    );
    let is_waiting = |guess: &std::net::TcpStream| {
        guess.set_nonblocking(true).unwrap();
        guess.peek(&mut [0]).is_err()
    };
    assert!(guesses.iter().any(is_waiting));
}
