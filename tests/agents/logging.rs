//! Tests of what each log level shows.

use crate::support::*;

/// No level may log these.
const BODY: &str = "a-private-body";
const PROPERTY_VALUE: &str = "a-private-value";

/// The steps that the sending agent logs for a new connection and its first batch, in order.
const SENDER_STEPS: &[&str] = &[
    "sending a hello to 127.0.0.1:",
    "received a hello from 127.0.0.1:",
    "agreed on connection settings with 127.0.0.1:",
    "LONDON.TO.PARIS: asking PARIS for its marks",
    "LONDON.TO.PARIS: PARIS reported the marks",
    "LONDON.TO.PARIS: resynchronised with PARIS",
    "LONDON.TO.PARIS: sending 1 message, up to ",
    "LONDON.TO.PARIS: PARIS confirmed 1 message, up to ",
];

/// The steps that the receiving agent logs for the same connection and batch, in order.
const RECEIVER_STEPS: &[&str] = &[
    "accepted a connection from 127.0.0.1:",
    "received a hello from 127.0.0.1:",
    "agreed on connection settings with 127.0.0.1:",
    "sending a hello to 127.0.0.1:",
    "LONDON.TO.PARIS: LONDON asked for the marks",
    "LONDON.TO.PARIS: reporting the marks",
    "LONDON.TO.PARIS: committing 1 message",
    " new_messages=1 ",
    " is done: ",
    "LONDON.TO.PARIS: committed 1 message; confirming up to ",
];

/// Runs two agents with these arguments, and sends one message from LONDON to PARIS. Returns
/// LONDON's log, and then PARIS's.
fn logs_of_one_transfer(run_args: &[&'static str]) -> [String; 2] {
    let ([mut london, mut paris], _net) = Net::new(["LONDON", "PARIS"]);
    london.link_to(&paris, "", "");
    for agent in [&mut paris, &mut london] {
        agent.run_args = run_args.to_vec();
        agent.start();
    }
    let property = format!("note={PROPERTY_VALUE}");
    london.feed(&["put", "INBOX@PARIS", "--property", &property], BODY.as_bytes()).ok();
    london.await_depth("PARIS", 0);
    assert_eq!(paris.run(&["get", "INBOX"]).text(), BODY);
    [london, paris].map(|mut agent| {
        agent.stop();
        agent.log()
    })
}

/// Asserts that the log has a debug line for each step, in this order. Other lines may come between
/// them.
#[track_caller]
fn assert_debug_steps(log: &str, steps: &[&str]) {
    let mut debug_lines = log.lines().filter(|line| line.contains(" DEBUG "));
    for step in steps {
        let is_logged = debug_lines.any(|line| line.contains(step));
        assert!(is_logged, "{step:?} is missing or out of order in:\n{log}");
    }
}

#[test]
fn the_debug_level_follows_a_handshake_and_a_commit() {
    let [sender_log, receiver_log] = logs_of_one_transfer(&["--log-level", "debug"]);
    assert_debug_steps(&sender_log, SENDER_STEPS);
    assert_debug_steps(&receiver_log, RECEIVER_STEPS);
    for log in [sender_log, receiver_log] {
        assert!(!log.contains(BODY) && !log.contains(PROPERTY_VALUE), "{log}");
    }
}

#[test]
fn the_default_level_logs_none_of_those_steps() {
    for log in logs_of_one_transfer(&[]) {
        assert_has(&log, &[" INFO ", CHANNEL]);
        assert!(!log.contains(" DEBUG "), "{log}");
        for step in SENDER_STEPS.iter().chain(RECEIVER_STEPS) {
            assert!(!log.contains(step), "{step:?} is in:\n{log}");
        }
    }
}
