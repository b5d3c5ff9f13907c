//! Tests of how long the agent keeps what an AMQP client sends or subscribes to.

use super::*;
use serde_amqp::Value;
use serde_amqp::primitives::{Symbol, Timestamp};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const HOUR: i64 = 3_600_000;

fn attached_to_inbox() -> (Agent, Peer, Net) {
    let (london, port, net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    (london, peer, net)
}

/// Encodes a message whose expiry and creation times are this many milliseconds from now.
fn timed_message(ttl: Option<u32>, expiry: i64, created: Option<i64>) -> Vec<u8> {
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let time = |offset| Value::Timestamp(Timestamp::from_milliseconds(now + offset));
    let header = list(HEADER, [NULL, NULL, ttl.map_or(NULL, Value::from)]);
    let mut fields = [NULL; 10];
    fields[8] = time(expiry);
    fields[9] = created.map_or(NULL, time);
    [encode(&header), encode(&list(PROPERTIES, fields)), data(b"a")].concat()
}

/// Returns the time from now until `time`, to the nearest hour.
fn hours_until(time: &serde_json::Value) -> u64 {
    let time = humantime::parse_rfc3339(time.as_str().unwrap()).unwrap();
    (time.duration_since(SystemTime::now()).unwrap() + Duration::from_secs(1800)).as_secs() / 3600
}

#[test]
fn what_is_accepted_outlasts_a_crash_though_it_is_not_durable() {
    let (mut london, mut peer, _net) = attached_to_inbox();
    assert!(peer.put(0, &data(b"a")).is_accepted());
    london.kill();
    london.start();
    assert_eq!(bodies(&london.get_all("INBOX")), ["a"]);
}

#[test]
fn the_earlier_end_counts_and_a_wrong_clock_does_no_harm() {
    let (london, mut peer, _net) = attached_to_inbox();
    for (message, hours) in [
        (timed_message(Some(5 * HOUR as u32), 2 * HOUR, None), 2),
        (timed_message(Some(HOUR as u32), 2 * HOUR, None), 1),
        (timed_message(None, -7 * HOUR, Some(-10 * HOUR)), 3),
    ] {
        assert!(peer.put(0, &message).is_accepted());
        assert_eq!(hours_until(&london.next("INBOX")["expiry"]), hours);
    }
    let past = peer.put(0, &timed_message(Some(HOUR as u32), -HOUR, None));
    assert_has(
        &error_text(past.rejected_or(()).unwrap().error),
        &["absolute-expiry-time is in the past"],
    );
    assert_eq!(london.depth("INBOX"), 0);
}

#[test]
fn a_delivery_delay_is_honoured() {
    let (london, mut peer, _net) = attached_to_inbox();
    let delay = map(
        MESSAGE_ANNOTATIONS,
        Value::Symbol(Symbol::from("x-opt-delivery-delay")),
        (2 * HOUR).into(),
    );
    assert!(peer.put(0, &[delay, data(b"a")].concat()).is_accepted());
    london.sh("get INBOX").fails(4, &[]);
    assert_eq!(hours_until(&london.sh("browse INBOX --json").json()[0]["delivery_time"]), 2);
}

#[test]
fn a_durable_subscription_ends_as_its_expiry_policy_asks() {
    let (mut london, port, _net) = start_london("");
    london.edit("get = '*'", "subscribe = '#'");
    london.reload();
    let mut peer = Peer::open(port);
    for (handle, policy) in (0..).zip(["link-detach", "connection-close", "session-end", "never"]) {
        let address = format!("topic://{policy}");
        let policy = Value::Symbol(policy.into());
        peer.attach(handle, true, list(SOURCE, [address.into(), 2u32.into(), policy]), NULL, 0);
        peer.send(list(DETACH, [handle.into(), false.into()]));
        assert!(matches!(peer.next(), Performative::Detach(_)));
    }
    let topics = |london: &Agent| {
        let all = london.sh("subscription list --json").json();
        let mut topics: Vec<_> = all
            .iter()
            .map(|subscription| subscription["topic"].as_str().unwrap().to_owned())
            .collect();
        topics.sort();
        topics
    };
    until("the first has ended", || {
        topics(&london) == ["connection-close", "never", "session-end"]
    });
    peer.close();
    until("the second has ended", || topics(&london) == ["never", "session-end"]);

    // A timeout outlasts a crash, and runs from the next start.
    let mut peer = Peer::open(port);
    for (handle, (topic, seconds)) in (7..).zip([("brief", 1u32), ("lasting", 3600)]) {
        let address = format!("topic://{topic}");
        let policy = Value::Symbol("link-detach".into());
        let source = list(SOURCE, [address.into(), 2u32.into(), policy, seconds.into()]);
        peer.attach(handle, true, source, NULL, 0);
    }
    london.kill();
    london.start();
    until("the brief one has ended", || topics(&london) == ["lasting", "never", "session-end"]);
}

#[test]
fn a_poison_message_dies_though_its_consumer_closes_in_good_order() {
    let (london, port, _net) = start_london("");
    london.add_keys("INBOX", "max_deliveries = 2");
    london.reload();
    london.feed(&["put", "INBOX", "--lines"], b"poison\nb\nc\n").ok();
    for _ in 0..2 {
        let mut peer = Peer::open(port);
        peer.attach_receiver(0, "INBOX", 0);
        peer.grant_credit(0, 0, 3, false);
        for _ in 0..3 {
            peer.next_message();
        }
        peer.close();
    }
    assert_eq!(bodies(&london.await_dead_letters(1)), ["poison"]);
    let left = london.sh("browse INBOX --json").json();
    assert_eq!(bodies(&left), ["b", "c"]);
    assert!(left.iter().all(|message| message["delivery_count"] == 0));
}

#[test]
fn what_a_reader_held_at_a_crash_is_marked_and_not_counted() {
    let (mut london, port, _net) = start_london("");
    london.add_keys("INBOX", "max_deliveries = 1");
    london.reload();
    london.feed(&["put", "INBOX", "--lines"], b"held\n").ok();
    for _ in 0..2 {
        let mut peer = Peer::open(port);
        peer.attach_receiver(0, "INBOX", 0);
        peer.grant_credit(0, 0, 1, false);
        peer.next_message();
        london.kill();
        london.start();
    }
    london.sh("put INBOX new").ok();
    let got = london.get_all("INBOX");
    assert_eq!(bodies(&got), ["held", "new"]);
    assert_eq!([&got[0]["redelivered"], &got[1]["redelivered"]], [true, false]);
}
