//! Tests of clients that go past the limits in `docs/reference/limits.md`, against an agent with
//! little memory.

use crate::support::raw::*;
use crate::support::*;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Instant;

fn start_paris_with_little_memory(keys: &str) -> Pair {
    let mut pair = Pair::with(keys, keys);
    pair.paris.start();
    pair.paris.process().cap_memory(96);
    pair
}

fn assert_serves_its_partner(mut pair: Pair) {
    pair.london.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
}

#[test]
fn a_partner_is_refused_at_the_first_sign_of_too_much() {
    let pair = start_paris_with_little_memory("tls = false");
    let announced = |len: u32| [&[MESSAGE][..], &len.to_be_bytes()].concat();
    let probe = frame(14, &[field(1, "[".repeat(1_000_000))]);
    let cases = [
        (b"XMQD\0\x01\0\x01".to_vec(), "segment declares a length of 65537 bytes"),
        ([clear(&frame(12, &[field(1, "bye")])), b"XMQD\xff\xff\xff\xff".into()].concat(), "bye"),
        (data(&announced(u32::MAX)), "frame declares a length of 4294967295 bytes"),
        (data(&announced((6 << 20) + 1)), "the limit is 6291456"),
        (
            data(&message(1, &content(0, &vec![0; (4 << 20) + 1]))),
            "larger than the agreed maximum size",
        ),
        (data(&message(1, &content(1001, b""))), "more than 1000 properties"),
        (data(&frame(8, &[field(99, []).repeat(2_000_000)])), "more than 131072 fields"),
        (data(&probe), "field 1 has an invalid value"),
    ];
    for (bytes, why) in cases {
        let mut stream = connect(&pair.paris);
        stream.write_all(&opening()).unwrap();
        pair.paris.await_state("running", &[]);
        stream.write_all(&bytes).ok();
        read_until_closed(stream);
        pair.paris.await_state("inactive", &[why]);
    }
    let mut stream = connect(&pair.paris);
    stream.write_all(&opening()).unwrap();
    pair.paris.await_state("running", &[]);
    stream.write_all(&data(&message(1, &content(1000, &vec![0; 4 << 20])))).unwrap();
    assert_eq!(pair.paris.next("INBOX")["properties"].as_object().unwrap().len(), 1000);
    assert_serves_its_partner(pair);
}

#[test]
fn a_partner_that_ignores_the_window_is_dropped() {
    let pair = start_paris_with_little_memory("tls = false");
    pair.paris.sh("queue inhibit INBOX").ok();
    for body in [vec![0; 1 << 20], Vec::new()] {
        let mut stream = connect(&pair.paris);
        let content = content(0, &body);
        stream.write_all(&opening()).unwrap();
        pair.paris.await_state("running", &[]);
        let limit = (1 << 30) / (body.len() as u64 + 100);
        assert!((1..limit).any(|n| stream.write_all(&data(&message(n, &content))).is_err()));
        pair.paris.await_state("inactive", &["window"]);
    }
    pair.paris.sh("queue allow INBOX").ok();
    assert_serves_its_partner(pair);
}

#[test]
fn a_partner_that_asks_for_replies_and_never_reads_them_is_dropped() {
    let pair = start_paris_with_little_memory("tls = false");
    let ping = frame(21, &[]);
    let clock = frame(129, &[number(4, 1)]);
    for request in [ping, clock] {
        let mut stream = connect(&pair.paris);
        stream.write_all(&opening_with(&number(19, 1))).unwrap();
        pair.paris.await_state("running", &[]);
        let requests = data(&request.repeat(8000));
        let is_dropped = || pair.paris.channel()["state"] != "running";
        assert!((0..2000).any(|_| stream.write_all(&requests).is_err() || is_dropped()));
        pair.paris.await_state("inactive", &["is not reading"]);
    }
    assert_serves_its_partner(pair);
}

#[test]
fn a_local_client_is_refused_at_the_first_sign_of_too_much() {
    let pair = start_paris_with_little_memory("");
    let connect_locally = |then: &[u8]| {
        let mut stream = UnixStream::connect(pair.paris.dir.join("data/xmitq.sock")).unwrap();
        stream.write_all(&[&frame(32, &[number(1, 4)]), then].concat()).ok();
        stream
    };
    let many = frame(33, &[field(1, content(0, b""))]).repeat(100_001);
    let cases = [
        (vec![33, 255, 255, 255, 255], "frame declares a length of"),
        (frame(33, &[field(1, content(1001, b""))]), "more than 1000 properties"),
        (frame(38, &[field(1, "[".repeat(1_000_000))]), "cannot read the client's command"),
        (many, "100000 messages"),
        (random_bytes(0, 1000), "cannot read the client's command"),
    ];
    // Each of these announces a frame that the limit allows, and that would not fit in memory.
    let _announcers: Vec<_> = (0..20).map(|_| connect_locally(&[33, 6, 0, 0, 0, 1])).collect();
    for (bytes, why) in cases {
        assert_has(&read_until_closed(connect_locally(&bytes)), &[why]);
    }
    let properties = (0..=1000).map(|n| format!(" --property p{n}=")).collect::<String>();
    pair.paris.sh(&format!("put INBOX a{properties}")).fails(1, &["1001 properties", "1000"]);
    assert_serves_its_partner(pair);
}

#[test]
fn many_silent_or_slow_clients_do_not_keep_the_partner_out_and_are_dropped() {
    let mut pair = Pair::new();
    pair.paris.append(
        "[[channel]]\nname = \"OPEN\"\ntype = \"receiver\"\npartner = \"LONDON\"\ntls = false",
    );
    pair.paris.start();
    pair.paris.process().cap_memory(96);
    let half_of_tls = [&b"\x16\x03\x01\x3f\xff\x01\0\x3f\xfb"[..], &[0; 8000]].concat();
    let half_a_segment = clear(&frame(1, &[vec![0; 65_000]]))[..60_000].to_vec();
    let starts = [Vec::new(), half_of_tls, half_a_segment, hello("OPEN", &[])];
    let join = |start: &Vec<u8>| {
        let mut stream = connect(&pair.paris);
        stream.write_all(start).ok();
        stream
    };
    let mut streams: Vec<_> = starts.iter().cycle().take(600).map(join).collect();
    pair.paris.await_log(
        "more than 256 incoming connections are in their handshake at the same time; dropped a \
         connection from 127.0.0.1",
    );
    pair.london.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    // A byte now and then buys no time.
    until("the slow are sent away", || {
        streams[593].write_all(&[0]).is_err() & streams[594].write_all(&[0]).is_err()
    });
    for stream in streams.drain(..) {
        read_until_closed(stream);
    }
    assert_has(&pair.paris.log(), &["did not start the handshake within 30 s"]);
    assert!(pair.paris.log().lines().count() < 20, "{}", pair.paris.log());
}

#[test]
fn failures_are_logged_at_a_bounded_rate_however_they_differ() {
    let pair = start_paris_with_little_memory("tls = false");
    let started = Instant::now();
    let clients: [fn(u64) -> Vec<u8>; 4] = [
        |n| random_bytes(n, 100),
        |n| hello(&format!("C{n}"), &[]),
        |n| hello(CHANNEL, &field(13, format!("exit{n}"))),
        |n| [opening(), data(&frame(12, &[field(1, n.to_string())]))].concat(),
    ];
    for (client, max_lines) in clients.into_iter().zip([25, 25, 25, 125]) {
        let before = pair.paris.log().lines().count();
        for n in 0..300 {
            let mut stream = connect(&pair.paris);
            stream.write_all(&client(n)).unwrap();
            read_until_closed(stream);
        }
        let lines = (pair.paris.log().lines().count() - before) as u64;
        assert!(lines <= max_lines * (1 + started.elapsed().as_secs() / 60), "{lines} lines");
    }
    assert_serves_its_partner(pair);
}
