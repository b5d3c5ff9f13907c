//! Tests of send and receive exits.

use super::*;

const REPLACE: &str = "send = \"replace\", receive = \"replace\", reserve = 1";

fn with_segment_exits(probes: &[String]) -> Pair {
    let keys = format!("tls = false\nsend_receive_exits = [{}]", probes.join(", "));
    Pair::with(&keys, &keys)
}

/// Starts the pair, and asserts that a message of several segments arrives. Returns whether its
/// body could be read on the network.
fn is_visible_on_the_wire(pair: &mut Pair) -> bool {
    let proxy = pair.proxy();
    pair.paris.start();
    pair.london.start();
    let body = format!("{}\n", "visible ".repeat(30_000));
    pair.send(&body);
    pair.assert_delivered(&body);
    pair.london.stop();
    proxy.faults().sent_by_clients.windows(7).any(|bytes| bytes == b"visible")
}

#[test]
fn pass_leaves_segments_alone_and_sees_both_directions() {
    let mut pair = with_segment_exits(&[probe("A", "")]);
    assert!(is_visible_on_the_wire(&mut pair));
    let end = probe_log(&pair.london, "A end").remove(0);
    assert!(!end.contains("sent=0") && !end.contains("received=0"), "{end}");
}

#[test]
fn replace_changes_the_segments_and_the_receiving_side_runs_backwards() {
    assert!(!is_visible_on_the_wire(&mut with_segment_exits(
        &["A", "B", "C"].map(|label| probe(label, REPLACE))
    )));
}

#[test]
fn one_way_lists_run_as_they_are_written() {
    let [a, b] = ["A", "B"].map(|label| probe(label, REPLACE));
    let mut pair =
        Pair::with(&format!("send_exits = [{a}, {b}]"), &format!("receive_exits = [{b}, {a}]"));
    is_visible_on_the_wire(&mut pair);
    assert_has(&probe_log(&pair.london, "A end")[0], &["received=0"]);

    let pair = Pair::with(&format!("send_exits = [{a}]"), "").started();
    pair.london.await_state(
        "retrying",
        &["PARIS cannot read the data from LONDON", "send and receive exits"],
    );
}

#[test]
fn skip_rest_hides_a_segment_from_the_exits_after() {
    let skip = probe("A", "send = \"pass+skip\", receive = \"pass+skip\"");
    let close = probe("B", "send = \"close\", receive = \"close\"");
    let mut pair = Pair::with(
        &format!("send_exits = [{skip}, {close}]"),
        &format!("receive_exits = [{skip}, {close}]"),
    );
    is_visible_on_the_wire(&mut pair);
    assert_has(&probe_log(&pair.london, "B end")[0], &["sent=0"]);
}

#[test]
fn last_call_takes_effect_on_its_segment_and_then_ends_the_calls() {
    let mut pair = with_segment_exits(&[probe(
        "A",
        "send = \"replace+last\", receive = \"replace+last\", reserve = 1",
    )]);
    assert!(is_visible_on_the_wire(&mut pair));
    assert_has(&probe_log(&pair.london, "A end")[0], &["sent=1 received=1"]);
}

#[test]
fn close_and_wrong_answers_end_the_connection_and_lose_nothing() {
    let cases = [
        (
            "send_exits",
            "send = \"close\"",
            "send exit `probe` on PARIS closed the channel: A was told to close",
        ),
        (
            "receive_exits",
            "receive = \"close\"",
            "receive exit `probe` on PARIS closed the channel",
        ),
        (
            "receive_exits",
            "receive = \"reject\"",
            "the receive hook returned 0x3, which is not a valid result",
        ),
        ("send_exits", "send = 0", "the send hook returned 0x0, which is not a valid result"),
    ];
    for (list, settings, explanation) in cases {
        let pair = Pair::with("", &format!("{list} = [{}]", probe("A", settings))).started();
        pair.send("a\n");
        pair.london.await_state("retrying", &["PARIS says", explanation]);
        assert_eq!(pair.paris.depth("INBOX"), 0);
        heal(&pair.paris);
        pair.assert_delivered("a\n");
    }
}

#[test]
fn growth_must_be_reserved_and_must_leave_room() {
    let pair =
        with_segment_exits(&[probe("A", "send = \"replace\", receive = \"replace\"")]).started();
    pair.fill_a_segment();
    pair.london.await_state(
        "retrying",
        &["the output is longer than 65536 bytes; call `reserve` in the init hook"],
    );

    let pair = with_segment_exits(&[probe("A", "reserve = 65000")]).started();
    pair.london.await_state("retrying", &["reserve 65000 of the 65536 bytes in a segment"]);
}

#[test]
fn an_exit_that_hangs_is_blamed_and_not_the_partner() {
    let pair = Pair::with(
        &format!("heartbeat = \"300ms\"\nsend_exits = [{}]", probe("A", "send = \"block pass\"")),
        "",
    )
    .started();
    pair.send("a\n");
    pair.london.await_log(
        "will retry: send/receive exit probe on LONDON has not returned for more than 300 ms",
    );
    heal(&pair.london);
    pair.assert_delivered("a\n");
}
