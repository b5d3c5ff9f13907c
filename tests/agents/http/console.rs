//! Tests of the requests that the console makes to find, download and repair messages, and of its
//! sessions.

use super::*;
use serde_json::Value as Json;

/// Starts an agent with these queues, on which every client is an operator.
fn start_for_operator(tables: &str) -> (Agent, Http, Net) {
    start_london(&format!("[[access]]\nuser = 'app'\nadmin = true\n{tables}"))
}

fn with_session(http: &Http, user: &str) -> Http {
    let session = http.with_password(user, "sesame").post("/v1/session").assert_status(200);
    http.with_header(&format!("Authorization: Bearer {}", session["token"].as_str().unwrap()))
}

#[test]
fn a_session_ends_at_sign_out_at_a_new_password_and_at_its_time() {
    let ([mut london], mut net) = Net::new(["LONDON"]);
    let http = add_listener(&london, &mut net, "anonymous = 'app'");
    let ann = access_table(&london, "ann", "get = 'INBOX'");
    london.append(&ann);
    london.start();
    http.post("/v1/session").assert_refused(400, "bad_request", "a user name and a password");
    http.with_password("ann", "wrong").post("/v1/session").assert_status(401);

    let [first, second] = [(); 2].map(|()| with_session(&http, "ann"));
    assert_eq!(first.get("/v1/user").assert_status(200)["user"], "ann");
    first.post("/v1/session").assert_refused(400, "bad_request", "a user name and a password");
    let waiting = first.send_head("POST /v1/queues/INBOX/leases?wait=5m", 0);
    until("the get waits", || london.queue("INBOX")["consumers"] == 1);
    Response::read_from(first.send_head("DELETE /v1/session", 0)).assert_status(204);
    london.sh("put INBOX secret").ok();
    Response::read_from(waiting).assert_refused(401, "not_authorized", "has ended");
    // A session that has ended must not fall back on the anonymous user.
    first.get("/v1/user").assert_refused(401, "not_authorized", "has ended");
    second.get("/v1/user").assert_status(200);

    // The session stays ended even if the old password comes back.
    let changed = access_table(&london, "ann", "");
    for (old, new) in [(&ann, &changed), (&changed, &ann)] {
        london.edit(old, new);
        london.reload();
    }
    second.get("/v1/user").assert_refused(401, "not_authorized", "change of password");

    london.edit("tls = false", "tls = false\nsession_timeout = '1s'");
    london.reload();
    let brief = with_session(&http, "ann");
    until("the session has expired", || brief.get("/v1/user").status == 401);
}

#[test]
fn dead_letters_are_grouped_and_repaired_by_group_without_touching_later_ones() {
    let (london, http, _net) = start_for_operator(
        "[[queue]]\nname = 'A'\nmax_deliveries = 1\n[[queue]]\nname = 'B'\nmax_deliveries = 1",
    );
    let kill = |queue: &str, count: usize| {
        for _ in 0..count {
            http.post_body(&format!("/v1/queues/{queue}/messages"), queue).assert_status(201);
            let lease = http.post(&format!("/v1/queues/{queue}/leases")).assert_status(200);
            http.post(&format!("/v1/leases/{}/release", lease["lease"].as_str().unwrap()))
                .assert_status(204);
        }
    };
    kill("A", 2);
    kill("B", 3);
    let counts = http.get("/v1/dead-letters/groups").assert_status(200);
    assert_eq!(
        (&counts["total"], &counts["reasons"]),
        (&json!(5), &json!({"too_many_deliveries": 5}))
    );
    assert_eq!(
        [&counts["groups"][0]["destination"], &counts["groups"][0]["count"]],
        [&json!("B@LONDON"), &json!(3)]
    );

    let page = http.get("/v1/dead-letters?destination=B@LONDON&limit=2").assert_status(200);
    let rest =
        format!("/v1/dead-letters?destination=B@LONDON&cursor={}", page["next"].as_str().unwrap());
    assert_eq!(bodies(page["messages"].as_array().unwrap()), ["B", "B"]);
    assert_eq!(bodies(&http.get(&rest).messages()), ["B"]);

    let discard = "/v1/dead-letters/discard?destination=A@LONDON";
    let trial = http.post(&format!("{discard}&dry_run=true")).assert_status(200);
    kill("A", 1);
    let done = http
        .post(&format!("{discard}&through={}", trial["through"].as_str().unwrap()))
        .assert_status(200);
    assert_eq!((&trial["done"], &done["done"]), (&json!(2), &json!(2)));
    http.post("/v1/dead-letters/discard?through=99").assert_refused(
        400,
        "bad_request",
        "exactly one way",
    );

    let position = page["messages"][1]["position"].as_str().unwrap();
    http.post(&format!("/v1/queues/DLQ/move?position={position}&to=INBOX")).assert_status(200);
    assert_eq!((london.depth("INBOX"), london.depth("DLQ")), (1, 3));
}

#[test]
fn queue_commands_need_an_operator() {
    let (london, http, _net) = start_london("");
    for command in
        ["clear?all=true", "move?all=true&to=DLQ", "inhibit?operation=put", "allow?operation=get"]
    {
        http.post(&format!("/v1/queues/INBOX/{command}")).assert_refused(
            403,
            "not_authorized",
            "admin",
        );
    }
    london.append("[[access]]\nuser = 'app'\nadmin = true");
    london.reload();
    http.post("/v1/queues/INBOX/inhibit?operation=put").assert_status(204);
    http.post("/v1/queues/INBOX/messages").assert_refused(409, "put_inhibited", "");
    http.post("/v1/queues/INBOX/allow?operation=put").assert_status(204);
    http.post("/v1/queues/INBOX/messages").assert_status(201);
    http.post("/v1/queues/INBOX/clear").assert_refused(400, "bad_request", "all=true");
    assert_eq!(http.post("/v1/queues/INBOX/clear?all=true").assert_status(200)["done"], 1);
}

#[test]
fn a_body_is_converted_for_reading_and_downloaded_as_it_is_stored() {
    let (london, http, _net) = start_london("");
    let page = b"<script>caf\xe9</script>";
    let latin = http.with_header("Content-Type: text/html; charset=ISO-8859-1");
    latin.post_body("/v1/queues/INBOX/messages", page).assert_status(201);
    let message = http.get("/v1/queues/INBOX/messages").messages().remove(0);
    assert_eq!(message["text"], "<script>caf\u{e9}</script>");

    let path = format!("/v1/queues/INBOX/body?position={}", message["position"].as_str().unwrap());
    let mut response = Vec::new();
    std::io::Read::read_to_end(&mut http.send_head(&format!("GET {path}"), 0), &mut response)
        .unwrap();
    assert!(response.ends_with(page));
    let headers =
        ["content-type: application/octet-stream", "content-disposition: attachment", "nosniff"];
    assert_has(&String::from_utf8_lossy(&response), &headers);

    london.sh("put INBOX next").ok();
    london.sh("get INBOX").ok();
    http.get(&path).assert_refused(404, "unknown_message", "no longer");
}

#[test]
fn a_trace_names_the_users_of_the_requests_and_a_lease_can_be_closed() {
    let (london, http, _net) = start_london("");
    let id = http.post("/v1/queues/INBOX/messages").assert_status(201)["id"].clone();
    let trace = || {
        http.get(&format!("/v1/trace?id={}", id.as_str().unwrap())).assert_status(200)["journeys"]
            [0]
        .clone()
    };
    let lease = http.post("/v1/queues/INBOX/leases").assert_status(200);
    assert_eq!(
        (&trace()["events"][0]["user"], &trace()["now"]["state"]),
        (&json!("app"), &json!("leased"))
    );

    let listed: Json = london.sh("connections --json").json().remove(0);
    assert_eq!((&listed["protocol"], &listed["queues"][0]["leased"]), (&json!("http"), &json!(1)));
    london.sh(&format!("connections --close {}", listed["id"])).ok();
    assert_eq!(trace()["now"]["state"], "waiting");
    http.post(&format!("/v1/leases/{}/acknowledge", lease["lease"].as_str().unwrap()))
        .assert_status(404);

    assert_eq!(http.get("/v1/trace?id=unknown").assert_status(200)["journeys"], json!([]));
    http.get("/v1/trace").assert_refused(400, "bad_request", "exactly one");
}
