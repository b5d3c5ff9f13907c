//! Tests of each way in which a message can end on one agent.

use super::*;

#[test]
fn every_way_of_leaving_a_queue_is_recorded() {
    let (a, _net) =
        alone("[[queue]]\nname = 'OTHER'\n[[queue]]\nname = 'FRAGILE'\nmax_deliveries = 1");
    let id = a.id_from("put INBOX hello --expiry 1ms");
    a.await_steps(&id, &["A put INBOX", "A expired INBOX => expired"]);

    let id = a.id_from("put INBOX hello");
    a.sh("queue move INBOX OTHER --all").ok();
    a.sh("queue clear OTHER --all").ok();
    let events = a.await_steps(
        &id,
        &["A put INBOX", "A moved OTHER redirected", "A discarded OTHER => discarded"],
    );
    assert!(events.iter().all(|event| event["user"].is_string()));

    let id = a.id_from("put FRAGILE hello");
    a.sh("get FRAGILE --exec false").fails(1, &[]);
    a.await_steps(&id, &["A put FRAGILE", "A dead_letter DLQ too_many_deliveries => dead_letter"]);

    let id = a.id_from("publish nobody hello");
    a.await_steps(&id, &["A put", "A discarded no_subscriber => discarded"]);

    a.sh("subscription add durable news").ok();
    let id = a.id_from("publish news hello");
    a.sh("subscription remove durable").ok();
    assert_eq!(a.trace(&id)[1]["reason"], "queue_deleted");

    let id = a.id_from("publish price 1 --retain");
    a.sh("publish price 2 --retain").ok();
    assert_eq!(a.trace(&id)[1]["reason"], "retention_ended");
}

#[test]
fn a_message_that_a_receiver_drops_is_not_silently_missing() {
    let pair = Pair::new().started();
    let id = pair.london.id_from("put NOWHERE@PARIS hello --discard-undeliverable");
    let sent = ["LONDON put PARIS", "LONDON sent PARIS", "PARIS arrived"];
    pair.london
        .await_steps(&id, &[&sent[..], &["PARIS discarded unknown_queue => discarded"]].concat());
}

#[test]
fn a_message_is_shown_with_its_consumer_and_as_gone_after_a_restart() {
    let (mut a, _net) = alone("");
    let id = a.id_from("put INBOX hello --non-persistent");
    let trace = format!("'{}' trace {id} --json > seen; false", env!("CARGO_BIN_EXE_xmitq"));
    a.run(&["get", "INBOX", "--exec", &trace]).fails(1, &[]);
    assert_has(&std::fs::read_to_string(a.dir.join("seen")).unwrap(), &["\"state\":\"leased\""]);
    a.stop();
    a.start();
    let events = a.await_steps(&id, &["A put INBOX => gone"]);
    assert_has(events[0]["now"]["detail"].as_str().unwrap(), &["non-persistent"]);
}

#[test]
fn the_user_who_put_a_message_is_recorded_whatever_its_context_says() {
    let (a, _net) = alone("");
    let real = a.trace(&a.id_from("put INBOX hello")).remove(0);
    let forged =
        a.trace(&a.id_from("put INBOX hello --context set-identity --set user=alice")).remove(0);
    assert!(real["user"].is_string());
    assert_eq!(forged["user"], real["user"]);
}

#[test]
fn put_prints_the_id_of_each_stored_message_and_the_first_id_of_a_repeat() {
    let (a, _net) = alone("[[queue]]\nname = 'SMALL'\nmax_depth = 2");
    let ids = |lines: &[Json]| lines.iter().map(|line| line["id"].clone()).collect::<Vec<_>>();
    for more in ["--dedupe-key=plain", "--dedupe-key=atomic --atomic"] {
        let put = format!("put INBOX --lines --json {more}");
        let put: Vec<_> = put.split(' ').collect();
        let first = a.feed(&put, b"a\n\nb\n").json();
        let second = a.feed(&put, b"a\nb\nc\n").json();
        assert_eq!(ids(&second), ids(&a.get_all("INBOX")));
        assert_eq!(ids(&first), ids(&second[..2]));
        let repeated: Vec<_> = second.iter().map(|line| line["repeated"] == true).collect();
        assert_eq!(repeated, [true, true, false]);
    }
    let refused =
        a.feed(&["put", "SMALL", "--lines", "--json"], b"a\nb\nc\n").fails(1, &["queue_full"]);
    assert_eq!(String::from_utf8(refused.stdout).unwrap().lines().count(), 2);
}

#[test]
fn a_delay_is_named_and_an_id_may_be_given_as_jms_shows_it() {
    let ([mut a], _net) = Net::new(["A"]);
    a.start();
    let id = a.id_from("put INBOX hello --delay 1h");
    let text = a.sh(&format!("trace ID:AMQP_UUID:{id}")).text();
    assert_has(&text, &["waiting on queue INBOX on A for its delivery time"]);
}
