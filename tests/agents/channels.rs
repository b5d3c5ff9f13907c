//! Tests of starting and stopping a channel, and of ends that do not match.

use crate::support::*;

#[test]
fn a_stop_at_either_end_lasts_across_restarts() {
    for at_sender in [true, false] {
        let mut pair = Pair::new().started();
        pair.london.await_state("running", &[]);
        let agent = if at_sender { &mut pair.london } else { &mut pair.paris };
        assert_has(&agent.run(&["channel", "stop", CHANNEL]).ok().stderr, &["is stopped"]);
        agent.kill();
        agent.start();
        agent.await_state("stopped", &["stopped by an operator", "channel start"]);
        pair.send("a\n");
        if !at_sender {
            pair.london.await_state("retrying", &["stopped by an operator on PARIS"]);
        }
        assert_eq!(pair.paris.depth("INBOX"), 0);
        let agent = if at_sender { &pair.london } else { &pair.paris };
        agent.run(&["channel", "start", CHANNEL]).ok();
        pair.assert_delivered("a\n");
    }
}

#[test]
fn a_stop_under_load_leaves_nothing_in_doubt() {
    for at_sender in [true, false] {
        let pair = Pair::with("window = \"4KiB\"", "").started();
        let mut sent = 0;
        let agent = if at_sender { &pair.london } else { &pair.paris };
        until("a stop finds messages on their way", || {
            sent = pair.send_more(sent, 10_000);
            agent.run(&["channel", "stop", CHANNEL]).ok();
            pair.london.await_state(if at_sender { "stopped" } else { "retrying" }, &[]);
            let left = pair.london.depth("PARIS");
            assert_eq!(pair.london.channel()["in_doubt"], 0);
            assert_eq!(left + pair.paris.depth("INBOX"), sent);
            agent.run(&["channel", "start", CHANNEL]).ok();
            left > 0
        });
        pair.assert_delivered(&numbered_lines(1..=sent));
    }
}

#[test]
fn sigterm_settles_and_tells_the_partner() {
    let mut pair = Pair::with("window = \"4KiB\"", "").started();
    let mut sent = 0;
    until("a stop finds messages on their way", || {
        sent = pair.send_more(sent, 10_000);
        pair.london.stop();
        pair.paris.await_state("inactive", &["waiting for LONDON", "agent LONDON is stopping"]);
        let arrived = pair.paris.depth("INBOX");
        pair.london.start();
        arrived < sent
    });
    pair.assert_delivered(&numbered_lines(1..=sent));
    assert!(!pair.london.log().contains("confirmation was lost"));
}

#[test]
fn a_manual_channel_waits_to_be_started() {
    let pair = Pair::with("start = \"manual\"", "").started();
    pair.send("a\n");
    pair.london.await_state("inactive", &["start = \"manual\""]);
    pair.london
        .run(&["channel", "start", "LONDON.TO.PARS"])
        .fails(1, &["did you mean LONDON.TO.PARIS?"]);
    assert_eq!(pair.paris.depth("INBOX"), 0);
    pair.london.run(&["channel", "start", CHANNEL]).ok();
    pair.assert_delivered("a\n");
}

#[test]
fn ends_that_do_not_match_are_explained_at_both() {
    let mismatches = [
        ("name = \"LONDON.TO.PARIS\"", "name = \"OTHER\"", "PARIS has no channel LONDON.TO.PARIS"),
        ("type = \"receiver\"", "type = \"receiver\"\ntls = false", "has `tls = false` on PARIS"),
        (
            "type = \"receiver\"",
            "type = \"receiver\"\nsend_receive_exits = [\"compress\"]",
            "is [compress] on PARIS but [] on LONDON",
        ),
    ];
    for (from, to, explanation) in mismatches {
        let pair = Pair::new();
        pair.paris.edit(from, to);
        let pair = pair.started();
        pair.send("a\n");
        pair.london.await_state("retrying", &["PARIS says", explanation]);
        pair.paris.await_log(explanation);
        if to.contains("receiver") {
            pair.paris.await_state("inactive", &[explanation]);
        }
        assert_eq!((pair.london.depth("PARIS"), pair.paris.depth("INBOX")), (1, 0));
    }
}

#[test]
fn log_lines_contain_the_time_the_level_and_the_channel() {
    let mut pair = Pair::new().started();
    pair.london.await_state("running", &[]);
    pair.london.stop();
    let log = pair.london.log();
    assert_has(
        &log,
        &[
            "INFO  LONDON is running, listening on",
            "INFO  LONDON.TO.PARIS: connected to PARIS",
            "LONDON has stopped",
        ],
    );
    assert!(log.lines().all(|line| humantime::parse_rfc3339(&line[..24]).is_ok()), "{log}");
}
