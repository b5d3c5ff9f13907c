//! Credit, windows, syncs, and what a channel does to a message.

use super::*;
use serde_amqp::Value;

fn accepted() -> Value {
    list(0x24, [])
}

#[test]
fn no_message_is_held_beyond_credit_or_sent_beyond_the_window() {
    let (london, port, _net) = served("");
    london
        .feed(&["put", "INBOX", "--lines"], format!("{}\nb\nc\n", "a".repeat(2000)).as_bytes())
        .ok();
    let mut peer = Peer::open(port);
    peer.receiver(0, "INBOX", 0);
    peer.window = 2;
    peer.credit(0, (0, 2), false);
    assert!(peer.transfer().0.more && peer.transfer().0.more);
    assert_eq!(peer.flow().handle, None);
    assert_eq!(bodies(&london.take("INBOX")), ["c"]);

    // With its credit taken back, it gets the rest of the first, and the second is free again.
    peer.window = 100;
    peer.credit(0, (1, 0), false);
    assert!(peer.message().ends_with(b"aaa"));
    assert_eq!(london.next("INBOX")["redelivered"], false);

    peer.credit(0, (1, 5), false);
    peer.assert_quiet();
    peer.credit(0, (1, 5), true);
    let drained = peer.flow();
    assert_eq!(
        (drained.delivery_count, drained.link_credit, drained.drain),
        (Some(6), Some(0), true)
    );
    london.sh("put INBOX d").ok();
    peer.assert_quiet();
}

#[test]
fn only_the_oldest_message_of_a_lost_client_counts_towards_its_limit() {
    let (mut london, port, _net) = served("");
    london.set("INBOX", "max_deliveries = 2");
    london.reload();
    london.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    let take = || {
        let mut peer = Peer::open(port);
        peer.receiver(0, "INBOX", 0);
        peer.credit(0, (0, 2), false);
        drop((peer.message(), peer.message()));
        peer
    };
    let counts = |london: &Agent| {
        let all = london.sh("browse INBOX --json").json();
        all.iter().map(|it| it["delivery_count"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    take().close();
    assert_eq!(counts(&london), [1, 0]);
    for _ in 0..2 {
        let _held = take();
        london.restart();
        assert_eq!(counts(&london), [1, 1]);
    }
    drop(take());
    assert_eq!(bodies(&london.dead_letters(1)), ["a"]);
    assert_eq!(counts(&london), [1]);
}

#[test]
fn a_message_too_large_for_the_link_stays() {
    let (london, port, _net) = served("");
    london.feed(&["put", "INBOX", "--lines"], format!("a\n{}\n", "b".repeat(2000)).as_bytes()).ok();
    let mut peer = Peer::open(port);
    peer.receiver(0, "INBOX", 1000);
    peer.credit(0, (0, 9), false);
    assert!(peer.message().ends_with(b"a"));
    assert_has(&peer.detached(), &["MessageSizeExceeded", "it stays"]);
    peer.settle((0, 0), accepted());
    peer.close();
    let left = london.take("INBOX");
    assert_eq!((left.len(), &left[0]["delivery_count"]), (1, &0.into()));
}

#[test]
fn a_connection_that_holds_all_it_may_waits_until_it_settles() {
    let (london, port, _net) = served("");
    london.feed(&["put", "INBOX", "--lines"], numbered(1..=65_537).as_bytes()).ok();
    let mut peer = Peer::open(port);
    peer.receiver(0, "INBOX", 0);
    peer.credit(0, (0, 70_000), false);
    (0..65_536).for_each(|_| drop(peer.message()));
    peer.assert_quiet();
    // The range wraps around.
    peer.settle((u32::MAX, 9), accepted());
    assert!(peer.message().ends_with(b"65537"));
    assert_eq!(london.depth("INBOX"), 65_527);
}

#[test]
fn nothing_is_accepted_or_committed_before_it_is_synced() {
    for is_transacted in [false, true] {
        let ([mut london], mut net) = Net::new(["LONDON"]);
        let port = listen(&london, &mut net, "tls = false\nanonymous = 'app'");
        london.preload("unsynced");
        london.start();
        let (mut peer, message) = (Peer::open(port), [DURABLE, &data(b"a")].concat());
        peer.sender(0, Some("INBOX"));
        peer.sender(1, None);

        let id = peer.declare(1);
        peer.put_in(0, &message, list(0x34, [id.clone()]));

        std::fs::write(london.dir.join("unsynced"), "").unwrap();
        match is_transacted {
            true => peer.part(1, &command(list(0x32, [id])), (false, false), NULL),
            false => peer.part(0, &message, (false, false), NULL),
        }
        assert_has(&peer.closing(), &["ConnectionForced", "store_unavailable"]);
    }
}

#[test]
fn a_bare_message_crosses_a_channel_with_exits_byte_for_byte() {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    let exits = format!(
        "message_exits = ['compress', {}, {}]",
        keyed("encrypt", "k.key"),
        keyed("sign", "k.key")
    );
    london.new_key("k", "secret");
    std::fs::copy(london.dir.join("k.key"), paris.dir.join("k.key")).unwrap();
    london.add_channel(CHANNEL, "sender", &paris, &(paris.address() + &exits));
    paris.add_channel(CHANNEL, "receiver", &london, &exits);
    let ports =
        [&london, &paris].map(|agent| listen(agent, &mut net, "tls = false\nanonymous = 'app'"));
    london.start();

    let properties = encode(&list(
        0x73,
        [NULL, NULL, NULL, NULL, "INBOX".into(), NULL, NULL, Value::Symbol("private".into())],
    ));
    let application = b"\0\x53\x74\xd1\0\0\0\x0c\0\0\0\x02\xa1\x01n\x71\0\0\0\x07";
    let bare =
        [&properties, &application[..], &data(&[b'a'; 5000]), &data(b"b"), b"\0\x53\x78\xc1\x01\0"]
            .concat();
    let mut near = Peer::open(ports[0]);
    near.sender(0, Some("INBOX@PARIS"));
    assert!(near.put(0, &[DURABLE, &bare].concat()).is_accepted());
    london.kill();
    london.start();
    paris.start();

    let mut far = Peer::open(ports[1]);
    far.receiver(0, "INBOX", 0);
    far.credit(0, (0, 1), false);
    assert!(far.message().ends_with(&bare));
    let shown = paris.sh("browse INBOX --json").json().remove(0);
    assert_eq!(
        (&shown["properties"]["n"], &shown["reply_to"]),
        (&7.into(), &"INBOX@LONDON".into())
    );
    assert_eq!(shown["context"]["put_application_type"], "amqp");
}

#[test]
fn a_delayed_message_waits_across_a_restart_and_holds_up_no_other() {
    let (mut london, _, _net) = served("");
    for line in ["put INBOX later --delay 1h", "put INBOX soon --delay 300ms"] {
        london.sh(line).ok();
    }
    london.restart();
    assert_eq!(london.next("INBOX")["body"], "soon");
    assert_eq!((london.take("INBOX").len(), london.depth("INBOX")), (0, 1));
    london.sh("put INBOX x --delay 1h --expiry 1m").fails(2, &["expire before"]);
    for line in ["put INBOX x --delay 5", "get INBOX --wait 5", "request INBOX x --wait 5"] {
        london.sh(line).fails(2, &["such as 30s"]);
    }
}

#[test]
fn convert_leaves_a_map_as_it_is() {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    london.link(&paris, "", "message_exits = [{ name = 'convert', from = '819', to = '37' }]");
    let port = listen(&london, &mut net, "tls = false\nanonymous = 'app'");
    start_all([&mut london, &mut paris]);
    let mut peer = Peer::open(port);
    peer.sender(0, Some("INBOX@PARIS"));
    assert!(peer.put(0, &map(0x77, "total".into(), 19.into())).is_accepted());
    assert_eq!(paris.next("INBOX")["values"], serde_json::json!({ "total": 19 }));
}
