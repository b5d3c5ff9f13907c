//! Tests of the status, the metrics, and an operator's actions.

use super::*;

/// Starts LONDON and PARIS, with a channel from the first to the second. Every HTTP client is an
/// administrator.
fn start_pair(sending: &str) -> ([Agent; 2], [Http; 2], Net) {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    london.link_to(&paris, sending, "");
    let listeners = [&london, &paris].map(|agent| {
        agent.append("[[access]]\nuser = 'app'\nadmin = true");
        add_listener(agent, &mut net, "anonymous = 'app'")
    });
    start_all([&mut london, &mut paris]);
    london.await_healthy();
    ([london, paris], listeners, net)
}

#[test]
fn metrics_follow_a_channel_through_an_outage() {
    let ([london, mut paris], [http, _], _net) = start_pair("");
    let put = || http.post_body("/v1/queues/INBOX@PARIS/messages", "12345").assert_status(201);
    let queue = london.channel()["transmission_queue"].as_str().unwrap().to_owned();
    let queue_metric = |name: &str| http.metric(&format!("xmitq_queue_{name}{{queue=\"{queue}\""));
    let channel_metric = |name: &str| http.metric(&format!("xmitq_channel_{name}{{"));
    put();
    until("it is confirmed", || channel_metric("messages_total") == 1.0);
    assert_eq!(["well", "reconnections_total", "in_doubt"].map(channel_metric), [1.0, 0.0, 0.0]);
    assert!(http.metric("xmitq_store_sync_seconds_count") >= 1.0);
    assert!(http.metric("xmitq_disk_free_bytes") > 0.0);
    let expiry =
        |role| http.metric(&format!("xmitq_certificate_expiry_timestamp_seconds{{role=\"{role}\""));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(now < expiry("own") && expiry("own") < expiry("ca") && now < expiry("partner"));

    paris.stop();
    until("it is unhealthy", || channel_metric("well") == 0.0);
    put();
    assert_eq!(["depth", "arrivals_total", "departures_total"].map(queue_metric), [1.0, 2.0, 1.0]);
    until("it has aged", || queue_metric("oldest_age_seconds") > 0.0);
    assert!(http.get("/v1/status").assert_status(200)["channels"][0]["reason"].is_string());
    http.get("/readyz").assert_status(200);
    paris.start();
    until("it is confirmed", || channel_metric("messages_total") == 2.0);
    assert_eq!(["well", "reconnections_total"].map(channel_metric), [1.0, 1.0]);
}

#[test]
fn an_exit_has_its_calls_and_its_failures_counted() {
    let ([london, paris], [http, _], _net) = start_pair("");
    compile_faulty_exit(&["SEGFAULT"], &london.dir.join("exits/faulty.so"));
    london.add_keys(CHANNEL, "message_exits = ['faulty']");
    london.reload();
    let exit_metric = |name: &str| http.metric(&format!("xmitq_exit_{name}_total{{"));
    http.post_body("/v1/queues/INBOX@PARIS/messages", "sound").assert_status(201);
    paris.await_depth("INBOX", 1);
    assert!(exit_metric("calls") >= 1.0 && exit_metric("seconds") > 0.0);
    assert_eq!(exit_metric("failures"), 0.0);
    http.post_body("/v1/queues/INBOX@PARIS/messages", "poison").assert_status(201);
    until("it has failed", || exit_metric("failures") >= 1.0);
}

#[test]
fn a_channel_is_stopped_started_and_pinged() {
    let ([london, _paris], [http, _], _net) = start_pair("");
    let channel_command = |action: &str| http.post(&format!("/v1/channels/{CHANNEL}/{action}"));
    assert_has(
        channel_command("ping").assert_status(200)["notes"][0].as_str().unwrap(),
        &["PARIS"],
    );
    channel_command("stop").assert_status(200);
    assert_eq!(london.channel()["state"], "stopped");
    assert_has(&london.log(), &["stop requested by app"]);
    channel_command("resolve").assert_refused(400, "bad_request", "resolution=resend");
    channel_command("explode").assert_refused(404, "unknown_path", "openapi.json");
    http.post("/v1/channels/NONE/start").assert_refused(404, "unknown_channel", "NONE");
    channel_command("start").assert_status(200);
    london.await_healthy();
}

#[test]
fn dead_letters_are_listed_replayed_and_discarded() {
    let ([_london, paris], [london, http], _net) = start_pair("");
    let put = |body| london.post_body("/v1/queues/LATE@PARIS/messages", body).assert_status(201);
    let first = put("one");
    put("two");
    paris.await_dead_letters(2);
    assert_eq!(reasons(&http.get("/v1/dead-letters").messages()), ["unknown_queue"; 2]);
    assert_eq!(http.metric("xmitq_dead_letters"), 2.0);
    let repair = |query: &str| http.post(&format!("/v1/dead-letters/{query}"));
    assert_eq!(repair("replay?all=true").assert_status(200)["left"][0]["count"], 2);
    // A mistake must not widen what is done.
    for mistake in ["", "all=true&dryrun=true", "all=true&id=1", "id=", "selector="] {
        assert_eq!(
            repair(&format!("discard?{mistake}")).assert_status(400)["reason"],
            "bad_request"
        );
    }
    http.post_body("/v1/dead-letters/discard?all=true", "dry_run=true").assert_refused(
        400,
        "bad_request",
        "URL",
    );
    assert_eq!(repair("discard?all=true&dry_run=true").assert_status(200)["done"], 2);
    let replay = format!("replay?to=INBOX&id={}", first["id"].as_str().unwrap());
    assert_eq!(repair(&replay).assert_status(200)["done"], 1);
    assert_eq!(repair(&replay).assert_status(200)["missing"], json!([first["id"]]));
    assert_eq!(repair("discard?reason=unknown_queue").assert_status(200)["done"], 1);
    assert_eq!(bodies(&paris.get_all("INBOX")), ["one"]);
}
