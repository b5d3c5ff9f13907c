//! Tests of large messages that continue after a cut, and that let urgent messages pass.

use super::*;
use std::io::Write;

fn cut_after(bytes: usize) -> LineState {
    LineState { cut_after: Some(bytes), ..LineState::default() }
}

fn slow() -> LineState {
    LineState { rate: Some(20_000), ..LineState::default() }
}

#[test]
fn a_message_continues_on_every_pairing() {
    let pairings = [
        ("sender", "receiver", true),
        ("sender", "requester", true),
        ("server", "receiver", true),
        ("server", "requester", false),
    ];
    for (sending, receiving, sender_connects) in pairings {
        let ([mut london, mut paris], _net) = Net::new(["LONDON", "PARIS"]);
        let (keys, target) = match sender_connects {
            true => ([paris.connect_keys(), String::new()], &paris),
            false => ([String::new(), london.connect_keys()], &london),
        };
        london.add_channel(CHANNEL, sending, &paris, &keys[0]);
        paris.add_channel(CHANNEL, receiving, &london, &keys[1]);
        let connecting = if sender_connects { &london } else { &paris };
        let line = insert_line(connecting, target.port, cut_after(MIB));
        start_all([&mut paris, &mut london]);
        assert_arrives(&paris, &put_large(&london, 3 * MIB));
        assert!(line.state().connections > 3, "{sending} to {receiving}");
    }
}

#[test]
fn a_message_continues_through_message_exits_and_segment_exits() {
    let [sign, encrypt] = ["sign", "encrypt"].map(|exit| exit_with_key(exit, "k.key"));
    let keys = format!(
        "message_exits = [\"stamp\", \"audit\", {sign}, {encrypt}]\n\
         send_receive_exits = [\"checksum\", {encrypt}]"
    );
    let pair = Pair::with(&keys, &keys);
    pair.share_key("k", "secret");
    let line = insert_line(&pair.london, pair.paris.port, cut_after(MIB));
    let pair = pair.started();
    assert_arrives(&pair.paris, &put_large(&pair.london, 3 * MIB));
    assert!(line.state().connections > 3);
    assert!(pair.delivered().is_empty());
}

#[test]
fn a_non_persistent_message_survives_a_cut_before_its_last_part() {
    let (pair, line) = pair_on_line("", "", slow());
    let body = random_bytes(1, MIB);
    pair.london.feed(&["put", "INBOX@PARIS", "--non-persistent"], &body).ok();
    await_transfer(&pair.paris);
    line.state().cut_after = Some(0);
    until("the line has been cut", || line.state().connections > 1);
    *line.state() = LineState::default();
    assert_arrives(&pair.paris, &body);
    assert_eq!(pair.london.queue("PARIS")["dropped"], 0);
}

#[test]
fn a_message_arrives_intact_if_either_agent_restarts_halfway() {
    let keys = format!("message_exits = [{}]", exit_with_key("encrypt", "k.key"));
    let pair = Pair::with(&keys, &keys);
    pair.share_key("k", "secret");
    let line = insert_line(&pair.london, pair.paris.port, slow());
    let mut pair = pair.started();
    let body = put_large(&pair.london, 2 * MIB);
    await_transfer(&pair.paris);
    pair.paris.kill();
    pair.paris.start();
    await_transfer(&pair.paris);
    pair.london.kill();
    line.state().rate = None;
    pair.london.start();
    assert_arrives(&pair.paris, &body);
    assert!(pair.delivered().is_empty());
}

#[test]
fn an_urgent_message_passes_large_ones_and_the_status_shows_their_progress() {
    let (pair, line) = pair_on_line("", "", slow());
    let bodies = [3 * MIB, 3 * MIB + 1].map(|len| put_large(&pair.london, len));
    await_transfer(&pair.paris);
    pair.london.sh("put INBOX@PARIS usual").ok();
    pair.london.sh("put INBOX@PARIS urgent --priority 9").ok();
    assert_arrives(&pair.paris, b"urgent");

    for agent in [&pair.london, &pair.paris] {
        let channel = agent.channel();
        assert_eq!(
            (&channel["transfer"]["size"], &channel["state"]),
            (&(3 * MIB).into(), &"running".into())
        );
        assert!(channel["bytes_per_s"].as_u64() > Some(0), "{channel}");
        assert!(channel["round_trip_s"].as_f64() > Some(0.0), "{channel}");
    }
    assert!(pair.london.channel()["backlog_s"].as_f64() > Some(0.0));
    let shown =
        ["/s, round trip ", "large message at ", " of 3.0 MiB (", "backlog clears in about "];
    assert_has(&pair.london.sh("status").text(), &shown);

    line.state().rate = None;
    for body in [&bodies[0][..], &bodies[1], b"usual"] {
        assert_arrives(&pair.paris, body);
    }
}

#[test]
fn an_urgent_message_passes_data_that_does_not_compress_after_data_that_does() {
    let keys = "send_receive_exits = [\"compress\"]\nmax_rate = \"20kB/s\"";
    let (pair, line) = pair_on_line(keys, keys, LineState::default());
    let zeros = vec![0; 4 * MIB];
    pair.london.feed(&["put", "INBOX@PARIS"], &zeros).ok();
    put_large(&pair.london, 3 * MIB);
    assert_arrives(&pair.paris, &zeros);
    await_transfer(&pair.london);
    let sent = pair.london.channel()["transfer"]["bytes"].as_u64().unwrap() as usize;
    assert!(sent < line.state().bytes + MIB / 4, "{sent} bytes have been sent or wait in buffers");
    pair.london.sh("put INBOX@PARIS urgent --priority 9").ok();
    assert_arrives(&pair.paris, b"urgent");
}

#[test]
fn a_channel_that_keeps_reconnecting_and_delivers_nothing_is_unhealthy() {
    let old_partner = LineState { hides_parts: true, ..cut_after(MIB) };
    let (pair, line) = pair_on_line("tls = false", "tls = false", old_partner);
    let body = put_large(&pair.london, 3 * MIB);
    until("three connections have failed", || line.state().connections > 3);
    line.state().rate = slow().rate;
    for agent in [&pair.london, &pair.paris] {
        agent.await_state("running", &["before they delivered any message", "older version"]);
        agent.sh("status --check").fails(1, &[CHANNEL]);
    }
    *line.state() = LineState { hides_parts: true, ..LineState::default() };
    assert_arrives(&pair.paris, &body);
    pair.london.await_healthy();
    pair.paris.await_healthy();
}

#[test]
fn a_message_that_keeps_starting_again_makes_the_channel_unhealthy_though_others_pass_it() {
    let pair = Pair::with("message_exits = [\"varying\"]", "");
    let library = pair.london.dir.join("exits/varying.so");
    compile("tests/agents/libraries/varying.c", &["-shared"], &library);
    let line = insert_line(&pair.london, pair.paris.port, slow());
    let pair = pair.started();
    put_large(&pair.london, 3 * MIB);
    for round in 0..3 {
        if round > 0 {
            let before = line.state().connections;
            line.state().cut_after = Some(0);
            until("the line has been cut", || line.state().connections > before);
            line.state().cut_after = None;
        }
        pair.london.sh("put INBOX@PARIS urgent --priority 9").ok();
        assert_arrives(&pair.paris, b"urgent");
        await_transfer(&pair.paris);
        pair.london.await_depth("PARIS", 1);
    }
    for agent in [&pair.london, &pair.paris] {
        agent.await_state("running", &["starts again on each connection"]);
        agent.sh("status --check").fails(1, &[CHANNEL]);
    }
    line.state().rate = None;
    pair.paris.await_depth("INBOX", 1);
    pair.london.await_healthy();
    pair.paris.await_healthy();
}

#[test]
fn a_bad_part_closes_only_its_connection() {
    let mut pair = Pair::with("tls = false", "tls = false");
    pair.paris.start();
    let headers = raw::content(0, b"abcdef");
    let begin = |body_len| {
        let position = [raw::number(1, 9), raw::field(2, [3; 16]), raw::number(3, 1)].concat();
        let envelope = raw::field(4, raw::field(1, "INBOX@PARIS"));
        let headers = raw::field(5, &headers[..headers.len() - 6]);
        raw::frame(raw::BEGIN, &[position, envelope, headers, raw::number(6, body_len)])
    };
    let part = |data: &str| raw::frame(raw::PART, &[raw::number(1, 4), raw::field(2, data)]);
    let cases = [
        (vec![begin(1 << 50)], "larger than the agreed maximum size"),
        (vec![begin(6), part("abc"), part("defg")], "more of a message than it had announced"),
        (vec![part("abc")], "had not begun"),
    ];
    for (frames, explanation) in cases {
        let mut stream = raw::connect(&pair.paris);
        stream.write_all(&raw::opening_with(&raw::number(19, 1))).unwrap();
        pair.paris.await_state("running", &[]);
        stream.write_all(&raw::data(&frames.concat())).unwrap();
        assert_has(&raw::read_until_closed(stream), &[explanation]);
        pair.paris.await_state("inactive", &[explanation]);
    }
    pair.london.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
}
