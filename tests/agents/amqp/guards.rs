//! Tests that bad input ends its own message or connection, and nothing else.

use super::*;

#[test]
fn a_bad_frame_closes_its_connection_alone() {
    let (london, port, _net) = start_london("");
    let mut bystander = Peer::open(port);
    bystander.attach_sender(0, Some("INBOX"));
    let flow = |inner: &[u8]| frame(0, &[b"\0\x53\x13", inner].concat());
    let frame_of = |performative| frame(0, &encode(&performative));
    for (bytes, words) in [
        (b"\xff\xff\xff\xff\x02\0\0\0".to_vec(), ["FramingError", "the limit is 256.0 KiB"]),
        (b"\0\0\0\x04\x02\0\0\0".to_vec(), ["FramingError", "frame size 4)"]),
        (frame(1, b"\x40"), ["FramingError", "(type 1,"]),
        (flow(&nested_lists(10_000)), ["DecodeError", "deeper than the limit of 64 levels"]),
        (flow(b"\xb0\xff\xff\xff\xff"), ["DecodeError", "length"]),
        (flow(b"\xc0\x0b\x01\xf0\0\0\0\x05\xff\xff\xff\xff\x40"), ["DecodeError", "count"]),
        (frame_of(list(FLOW, ["x".repeat(70_000).into()])), ["ResourceLimitExceeded", "64.0 KiB"]),
        (frame_of(list(0x99, [])), ["DecodeError", "cannot decode the AMQP frame"]),
        (frame_of(list(DETACH, [7u32.into()])), ["UnattachedHandle", "handle 7"]),
        (frame_of(list(OPEN, ["again".into()])), ["IllegalState", "already open"]),
    ] {
        let mut peer = Peer::open(port);
        peer.write(&bytes);
        assert_has(&peer.close_error(), &words);
        assert!(peer.read_to_close().is_empty());
        assert!(bystander.put(0, &data(b"fine")).is_accepted());
    }
    assert_eq!(london.depth("INBOX"), 10);
}

#[test]
fn a_deeply_nested_message_is_refused_without_harm() {
    let (london, port, _net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    peer.attach_sender(1, None);
    let value = |depth| [&b"\0\x53\x77"[..], &nested_lists(depth)].concat();
    for (handle, depth) in [(0, 64), (0, 10_000), (0, 1_000_000), (1, 10_000)] {
        assert_has(
            &format!("{:?}", peer.put(handle, &value(depth))),
            &["DecodeError", "deeper than the limit of 64 levels"],
        );
    }
    assert!(peer.put(0, &value(63)).is_accepted());
    let messages = london.get_all("INBOX");
    assert_eq!(
        messages[0]["values"].to_string(),
        format!("{}null{}", "[".repeat(63), "]".repeat(63))
    );
}

#[test]
fn a_message_without_end_loses_its_link() {
    let (london, port, _net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    for _ in 0..410 {
        peer.send_transfer(0, &[0; 258_000], Part::More, NULL);
    }
    assert_has(&peer.detach_error(), &["MessageSizeExceeded", "100.0 MiB"]);
    peer.attach_sender(1, Some("INBOX"));
    peer.send_transfer(1, &data(b"given up")[..9], Part::More, NULL);
    peer.send_transfer(1, b"", Part::Aborted, NULL);
    assert!(peer.put(1, &data(b"whole")).is_accepted());
    assert_eq!(bodies(&london.get_all("INBOX")), ["whole"]);
}

#[test]
fn other_protocols_are_told_which_is_spoken() {
    let (london, port, _net) = start_london("");
    for (greeting, words) in [
        (&b"AMQP\0\0\x09\x01"[..], "such as 0-9-1"),
        (b"GET / HTTP/1.1\r\n\r\n", "does not use AMQP"),
        (b"\x16\x03\x01\0\0\0\0\0", "[amqp] has `tls = false`"),
    ] {
        let mut peer = Peer::connect(port);
        peer.write(greeting);
        assert_eq!(peer.read_to_close(), SASL);
        drop(peer);
        london.await_log(words);
    }
}

/// A decoder that did not skip the type of an empty array would read it as the start of a symbol,
/// and come out among the bytes of the binary that follows.
#[test]
fn nesting_cannot_hide_behind_an_empty_array() {
    let (_london, port, _net) = start_london("");
    let hidden = [&[0; 0xb0 - 4][..], &b"\0\x44".repeat(30_000)].concat();
    let sized =
        |code: &[u8], data: &[u8]| [code, &(data.len() as u32).to_be_bytes(), data].concat();
    let trap = [&b"\0\0\0\x04\xe0\x02\0\xa3"[..], &sized(b"\xb0", &hidden), b"\x40\x40"].concat();
    let properties =
        sized(b"\xd1", &[&b"\0\0\0\x02\xa3\x01k"[..], &sized(b"\xd0", &trap)].concat());
    // These are the fields of an open frame, whose capabilities are empty arrays too.
    let fields = [
        &b"\0\0\0\x0a\xa1\x01c\x40\x70\0\0\x02\0\x40\x40\x40\x40\xe0\x02\0\xa3\xe0\x02\0\xa3"[..],
        &properties,
    ]
    .concat();
    let mut peer = Peer::connect(port);
    peer.write(&[AMQP, &frame(0, &sized(b"\0\x53\x10\xd0", &fields))].concat());
    assert_eq!(peer.read(8), AMQP);
    assert!(matches!(peer.next(), Performative::Open(_)));
    peer.close();
}

#[test]
fn many_links_to_a_long_message_take_bounded_memory() {
    let (london, port, _net) = start_london("");
    london.feed(&["put", "INBOX"], &random_bytes(1, 4 << 20)).ok();
    london.process().cap_memory(160);
    let mut peer = Peer::open(port);
    let copy = || serde_amqp::Value::Symbol("copy".into());
    peer.window = 0;
    for handle in 100..200u32 {
        let source = list(SOURCE, ["INBOX".into(), NULL, NULL, NULL, NULL, NULL, copy()]);
        peer.send(list(
            ATTACH,
            [handle.to_string().into(), handle.into(), true.into(), NULL, NULL, source],
        ));
        peer.next();
        peer.grant_credit(handle, 0, 1, false);
    }
    peer.assert_quiet();
    assert_eq!(london.depth("INBOX"), 1);
}
