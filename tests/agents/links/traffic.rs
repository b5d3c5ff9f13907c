//! Tests of `max_rate` and `schedule`. `xmitq bench link` measures how closely the rate is kept.

use super::*;
use std::time::SystemTime;

const PAUSED: &str = "schedule = [{ paused = true }]";

fn await_waiting(agent: &Agent, parts: &[&str]) -> serde_json::Value {
    until("the channel waits", || agent.channel()["waiting"].is_string());
    let channel = agent.channel();
    assert_has(channel["waiting"].as_str().unwrap(), parts);
    channel
}

#[test]
fn the_lower_rate_holds_and_a_reload_changes_it_on_the_same_connection() {
    let limit = "max_rate = \"10kB/s\"\nheartbeat = \"2s\"";
    let (pair, line) = pair_on_line("max_rate = \"100MB/s\"", limit, LineState::default());
    let body = put_large(&pair.london, 4 * MIB);
    await_transfer(&pair.paris);
    pair.london.sh("put INBOX@PARIS urgent --priority 9").ok();
    assert_arrives(&pair.paris, b"urgent");
    assert_eq!(
        [pair.london.channel()["max_rate"].clone(), pair.paris.channel()["max_rate"].clone()],
        [10_000; 2]
    );
    assert!(line.state().bytes < MIB);

    pair.paris.edit("max_rate = \"10kB/s\"", "");
    assert_has(&pair.paris.reload(), &["its rate or its schedule changed"]);
    assert_arrives(&pair.paris, &body);
    assert_eq!(pair.london.channel()["max_rate"], 100_000_000);
    assert_eq!(line.state().connections, 1);
}

#[test]
fn messages_below_the_minimum_priority_wait_and_can_be_cleared_or_sent_later() {
    let busy_hours = "schedule = [{ min_priority = 5, max_rate = \"1MB/s\" }]";
    let pair = Pair::with("", busy_hours).started();
    pair.london.sh("put INBOX@PARIS dropped").ok();
    pair.london.sh("put INBOX@PARIS urgent --priority 5").ok();
    assert_arrives(&pair.paris, b"urgent");
    let channel = await_waiting(&pair.london, &["messages below priority 5", "on PARIS"]);
    assert_eq!((&channel["state"], &channel["max_rate"]), (&"running".into(), &1_000_000.into()));
    pair.london.await_healthy();

    pair.london.await_depth("PARIS", 1);
    pair.london.sh("queue clear PARIS --all").ok();
    pair.send("a\nb\n");
    pair.paris.edit(busy_hours, "");
    pair.paris.reload();
    pair.assert_delivered("a\nb\n");
    assert!(pair.london.channel()["waiting"].is_null());
}

#[test]
fn a_channel_that_waits_for_its_hours_is_healthy_and_starts_by_the_clock() {
    // Both agents take it to be noon on Sunday, 3 January 2027, in Paris.
    let mut pair = Pair::with(
        "heartbeat = \"1s\"\ntime_zone = \"Europe/Paris\"\nschedule = [{ days = \"Sun\", paused = true }]",
        "",
    );
    let set_clock = |agent: &Agent, time: &str| {
        let seconds = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() as i64
        };
        let offset = seconds(humantime::parse_rfc3339(time).unwrap()) - seconds(SystemTime::now());
        std::fs::write(agent.dir.join("clock.new"), offset.to_string()).unwrap();
        std::fs::rename(agent.dir.join("clock.new"), agent.dir.join("clock")).unwrap();
    };
    for agent in [&mut pair.london, &mut pair.paris] {
        agent.add_keys(CHANNEL, "tls = false");
        agent.preload("clock");
        set_clock(agent, "2027-01-03T11:00:00Z");
    }
    pair.london.start();
    pair.send("a\n");
    until("the partner is found to be absent", || {
        pair.london.channel()["waiting"]
            .as_str()
            .is_some_and(|text| text.contains("connection refused"))
    });
    assert!(pair.london.channel()["reason"].is_null());

    pair.paris.start();
    await_waiting(&pair.paris, &["all messages are waiting until", "on LONDON"]);
    for agent in [&pair.london, &pair.paris] {
        until("the channel is healthy", || agent.channel()["reason"].is_null());
        assert_eq!(agent.channel()["waiting_until"], "2027-01-03T23:00:00.000Z");
    }
    assert_has(&pair.london.sh("status").text(), &["waiting until Mon 2027-01-04 00:00 CET"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);

    set_clock(&pair.london, "2027-01-03T22:59:59Z");
    pair.assert_delivered("a\n");
}

#[test]
fn a_pause_hides_no_fault_of_the_configuration() {
    let pair = Pair::with(&format!("tls = false\n{PAUSED}"), "").started();
    pair.london.await_state("retrying", &["TLS"]);
}

#[test]
fn with_a_schedule_at_each_end_the_time_is_only_the_earliest() {
    let set = |day| {
        format!(
            "time_zone = \"UTC\"\nschedule = [{{ days = \"{day}\", min_priority = 9 }}, {{ min_priority = 1 }}]"
        )
    };
    let pair = Pair::with(&set("Mon"), &set("Tue")).started();
    pair.london.await_state("running", &[]);
    await_waiting(&pair.london, &["until at least"]);
}

#[test]
fn a_receiver_enforces_what_it_can_on_a_sender_that_is_too_old_for_limits() {
    let old_partner = LineState { hides_parts: true, ..LineState::default() };
    let (pair, _line) = pair_on_line("tls = false", &format!("tls = false\n{PAUSED}"), old_partner);
    pair.london.await_state("paused", &["`schedule` allows no messages"]);
    pair.send("a\nb\n");
    until("one message has been sent", || pair.london.channel()["in_doubt"] == 1);
    assert!(await_waiting(&pair.paris, &["all messages"])["reason"].is_null());
    assert_eq!(pair.paris.depth("INBOX"), 0);

    pair.paris.edit("paused = true", "min_priority = 5, max_rate = \"1MB/s\"");
    pair.paris.reload();
    pair.paris.await_state("running", &["cannot follow `min_priority`", "upgrade xmitq on LONDON"]);
    pair.assert_delivered("a\nb\n");
}

#[test]
fn a_limited_sender_stops_without_loss_though_its_receiver_is_too_old_for_flow_control() {
    let old_partner = LineState { hides_parts: true, ..LineState::default() };
    let (pair, _line) =
        pair_on_line("tls = false\nmax_rate = \"10kB/s\"", "tls = false", old_partner);
    let lines = numbered_lines(1..=3000);
    pair.send_non_persistent(&lines);
    until("some have arrived", || pair.paris.depth("INBOX") > 0);
    pair.london.run(&["channel", "stop", CHANNEL]).ok();
    pair.london.edit("max_rate = \"10kB/s\"", "");
    pair.london.reload();
    pair.london.run(&["channel", "start", CHANNEL]).ok();
    pair.assert_delivered(&lines);
}

#[test]
fn a_secret_file_may_have_a_name_that_looks_like_a_login() {
    let pair = Pair::with("proxy = { file = \"proxy@london\" }", "");
    pair.london.sh("check").fails(2, &["names no file"]);
    std::fs::write(pair.london.dir.join("proxy@london"), "http://proxy.example:3128\n").unwrap();
    pair.london.sh("check").ok();
}

#[test]
fn a_bad_value_is_refused_with_its_line_and_shows_no_password() {
    let cases = [
        ("max_rate = \"2Mbit/s\"", "may mean bits"),
        ("schedule = [{ hours = \"8-20\" }]", "24-hour clock"),
        ("time_zone = \"Paris\"", "not a known time zone"),
        ("proxy = \"ann:sesame@proxy.example:3128\"", "expected http://HOST:PORT"),
        ("proxy = \"http://ann:sesame@proxy.example:3128", "not valid TOML"),
        ("proxy = { env = \"http://ann:sesame@proxy.example:3128\" }", "the URL itself"),
        ("porxy = \"http://ann:sesame@10.0.0.1:3128\"", "did you mean `proxy`"),
        ("proxy = { env = \"XMITQ_TEST_UNSET\" }", "is not set"),
    ];
    let pair = Pair::new();
    let original = pair.london.config();
    for (line, explanation) in cases {
        pair.london.replace_config(&original);
        pair.london.add_keys(CHANNEL, line);
        let number = pair.london.config().lines().position(|found| found == line).unwrap() + 1;
        let error =
            pair.london.sh("check").fails(2, &[explanation, &format!("xmitq.toml:{number}")]);
        assert!(!error.stderr.contains("sesame"), "{}", error.stderr);
    }
}
