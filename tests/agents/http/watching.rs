//! Status, metrics, and an operator's actions.

use super::*;

/// LONDON sends to PARIS, and anyone is an administrator of either.
fn pair(sending: &str) -> ([Agent; 2], [Http; 2], Net) {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    london.link(&paris, sending, "");
    let listeners = [&london, &paris].map(|agent| {
        agent.append("[[access]]\nuser = 'app'\nadmin = true");
        listen(agent, &mut net, "anonymous = 'app'")
    });
    start_all([&mut london, &mut paris]);
    london.await_well();
    ([london, paris], listeners, net)
}

#[test]
fn metrics_follow_a_channel_through_an_outage() {
    let ([london, mut paris], [http, _], _net) = pair("");
    let put = || http.send("/v1/queues/INBOX@PARIS/messages", "12345").is(201);
    let queue = london.channel()["transmission_queue"].as_str().unwrap().to_owned();
    let of_queue = |name: &str| http.metric(&format!("xmitq_queue_{name}{{queue=\"{queue}\""));
    let of_channel = |name: &str| http.metric(&format!("xmitq_channel_{name}{{"));
    put();
    until("it is confirmed", || of_channel("messages_total") == 1.0);
    assert_eq!(["well", "reconnections_total", "in_doubt"].map(of_channel), [1.0, 0.0, 0.0]);
    assert!(http.metric("xmitq_store_sync_seconds_count") >= 1.0);
    assert!(http.metric("xmitq_disk_free_bytes") > 0.0);
    let expiry =
        |role| http.metric(&format!("xmitq_certificate_expiry_timestamp_seconds{{role=\"{role}\""));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(now < expiry("own") && expiry("own") < expiry("ca") && now < expiry("partner"));

    paris.stop();
    until("it is unwell", || of_channel("well") == 0.0);
    put();
    assert_eq!(["depth", "arrivals_total", "departures_total"].map(of_queue), [1.0, 2.0, 1.0]);
    until("it has aged", || of_queue("oldest_age_seconds") > 0.0);
    assert!(http.get("/v1/status").is(200)["channels"][0]["reason"].is_string());
    http.get("/readyz").is(200);
    paris.start();
    until("it is confirmed", || of_channel("messages_total") == 2.0);
    assert_eq!(["well", "reconnections_total"].map(of_channel), [1.0, 1.0]);
}

#[test]
fn an_exit_has_its_calls_and_its_failures_counted() {
    let ([london, paris], [http, _], _net) = pair("");
    faulty(&["SEGFAULT"], &london.dir.join("exits/faulty.so"));
    london.set(CHANNEL, "message_exits = ['faulty']");
    london.reload();
    let of_exit = |name: &str| http.metric(&format!("xmitq_exit_{name}_total{{"));
    http.send("/v1/queues/INBOX@PARIS/messages", "sound").is(201);
    paris.await_depth("INBOX", 1);
    assert!(of_exit("calls") >= 1.0 && of_exit("seconds") > 0.0);
    assert_eq!(of_exit("failures"), 0.0);
    http.send("/v1/queues/INBOX@PARIS/messages", "poison").is(201);
    until("it has failed", || of_exit("failures") >= 1.0);
}

#[test]
fn a_channel_is_stopped_started_and_pinged() {
    let ([london, _paris], [http, _], _net) = pair("");
    let order = |action: &str| http.post(&format!("/v1/channels/{CHANNEL}/{action}"));
    assert_has(order("ping").is(200)["notes"][0].as_str().unwrap(), &["PARIS"]);
    order("stop").is(200);
    assert_eq!(london.channel()["state"], "stopped");
    assert_has(&london.log(), &["stop ordered by app"]);
    order("resolve").refuses(400, "bad_request", "resolution=resend");
    order("explode").refuses(404, "unknown_path", "openapi.json");
    http.post("/v1/channels/NONE/start").refuses(404, "unknown_channel", "NONE");
    order("start").is(200);
    london.await_well();
}

#[test]
fn dead_letters_are_listed_replayed_and_discarded() {
    let ([_london, paris], [london, http], _net) = pair("");
    let put = |body| london.send("/v1/queues/LATE@PARIS/messages", body).is(201);
    let (first, _) = (put("one"), put("two"));
    paris.dead_letters(2);
    assert_eq!(reasons(&http.get("/v1/dead-letters").messages()), ["unknown_queue"; 2]);
    assert_eq!(http.metric("xmitq_dead_letters"), 2.0);
    let repair = |query: &str| http.post(&format!("/v1/dead-letters/{query}"));
    assert_eq!(repair("replay?all=true").is(200)["left"][0]["count"], 2);
    // A slip must not widen what is done.
    for slip in ["", "all=true&dryrun=true", "all=true&id=1", "id=", "selector="] {
        assert_eq!(repair(&format!("discard?{slip}")).is(400)["reason"], "bad_request");
    }
    http.send("/v1/dead-letters/discard?all=true", "dry_run=true").refuses(
        400,
        "bad_request",
        "URL",
    );
    assert_eq!(repair("discard?all=true&dry_run=true").is(200)["done"], 2);
    let replay = format!("replay?to=INBOX&id={}", first["id"].as_str().unwrap());
    assert_eq!(repair(&replay).is(200)["done"], 1);
    assert_eq!(repair(&replay).is(200)["missing"], json!([first["id"]]));
    assert_eq!(repair("discard?reason=unknown_queue").is(200)["done"], 1);
    assert_eq!(bodies(&paris.take("INBOX")), ["one"]);
}
