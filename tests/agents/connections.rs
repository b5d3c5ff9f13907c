//! Tests of `xmitq connections`. The tests of HTTP and of Proton cover those kinds of client.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

#[test]
fn a_frozen_consumer_is_listed_with_what_it_holds_and_can_be_closed() {
    let ([mut a], _net) = Net::new(["A"]);
    a.start();
    assert_has(&a.sh("connections").ok().stderr, &["no other client is connected"]);
    let mut consumer = spawn(&a.dir, &["get", "INBOX", "--wait", "90s"]);
    until("it waits", || a.queue("INBOX")["consumers"] == 1);
    kill_process(Pid::from_child(&consumer), Signal::STOP).unwrap();
    // The message is larger than the socket's buffer, so the agent is stuck writing it.
    a.feed(&["put", "INBOX"], &random_bytes(1, 3 << 20)).ok();

    let holds = json!([{"queue": "INBOX", "subscription": null, "consumers": 1, "leased": 1, "temporary": false}]);
    let mut listed = Vec::new();
    until("it holds the message", || {
        listed = a.sh("connections --json").json();
        listed.len() == 1 && listed[0]["queues"] == holds
    });
    assert_eq!(listed[0]["application"], "xmitq get");
    assert_has(
        &a.sh("connections").text(),
        &["this host", "INBOX: 1 consumer, 1 unacknowledged message"],
    );

    let close = format!("connections --close {}", listed[0]["id"]);
    a.sh(&close).ok();
    assert_eq!(a.sh("get INBOX --json").json()[0]["redelivered"], true);
    a.sh(&close).fails(1, &["there is no connection"]);
    a.await_log("has closed connection");
    consumer.kill().unwrap();
    consumer.wait().unwrap();
}

#[test]
fn a_remote_subscriber_is_shown_with_its_address_and_told_why_it_was_closed() {
    let ([mut a], net) = Net::new(["A"]);
    a.append(
        "[[channel]]\nname = 'CLIENTS'\ntype = 'client'\n[[access]]\nuser = 'app'\nsubscribe = '#'",
    );
    xmitq(net.dir.path(), &["client", "new", "app", &format!("A=127.0.0.1:{}", a.port)], b"").ok();
    a.start();
    let subscriber =
        spawn(&net.dir.path().join("app"), &["subscribe", "news", "--durable", "mine"]);
    until("it has subscribed", || {
        a.sh("connections").text().contains("subscription mine: 1 consumer")
    });
    let listed = a.sh("connections --json").json().remove(0);
    assert_eq!(
        [&listed["user"], &listed["from"], &listed["protocol"]],
        ["app", "127.0.0.1", "client"]
    );
    a.sh(&format!("connections --close {}", listed["id"])).ok();
    assert_has(
        &CommandResult::wait_for(subscriber).stderr,
        &["an operator has closed this connection"],
    );
}
