//! Tests of credit, windows and syncs, and of what a channel does to an AMQP message.

use super::*;
use serde_amqp::Value;

fn accepted() -> Value {
    list(ACCEPTED, [])
}

#[test]
fn no_message_is_held_beyond_credit_or_sent_beyond_the_window() {
    let (london, port, _net) = start_london("");
    london
        .feed(&["put", "INBOX", "--lines"], format!("{}\nb\nc\n", "a".repeat(2000)).as_bytes())
        .ok();
    let mut peer = Peer::open(port);
    peer.attach_receiver(0, "INBOX", 0);
    peer.window = 2;
    peer.grant_credit(0, 0, 2, false);
    assert!(peer.next_transfer().0.more && peer.next_transfer().0.more);
    assert_eq!(peer.next_flow().handle, None);
    assert_eq!(bodies(&london.get_all("INBOX")), ["c"]);

    // The client takes its credit back. It still gets the rest of the first message, and the second
    // is free again.
    peer.window = 100;
    peer.grant_credit(0, 1, 0, false);
    assert!(peer.next_message().ends_with(b"aaa"));
    assert_eq!(london.next("INBOX")["redelivered"], false);

    peer.grant_credit(0, 1, 5, false);
    peer.assert_quiet();
    peer.grant_credit(0, 1, 5, true);
    let drained = peer.next_flow();
    assert_eq!(
        (drained.delivery_count, drained.link_credit, drained.drain),
        (Some(6), Some(0), true)
    );
    london.sh("put INBOX d").ok();
    peer.assert_quiet();
}

#[test]
fn only_the_oldest_message_of_a_lost_client_counts_towards_its_limit() {
    let (mut london, port, _net) = start_london("");
    london.add_keys("INBOX", "max_deliveries = 2");
    london.reload();
    london.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    let take = || {
        let mut peer = Peer::open(port);
        peer.attach_receiver(0, "INBOX", 0);
        peer.grant_credit(0, 0, 2, false);
        peer.next_message();
        peer.next_message();
        peer
    };
    let counts = |london: &Agent| {
        let all = london.sh("browse INBOX --json").json();
        all.iter().map(|message| message["delivery_count"].as_u64().unwrap()).collect::<Vec<_>>()
    };
    take().close();
    assert_eq!(counts(&london), [1, 0]);
    for _ in 0..2 {
        let _held = take();
        london.restart();
        assert_eq!(counts(&london), [1, 1]);
    }
    drop(take());
    assert_eq!(bodies(&london.await_dead_letters(1)), ["a"]);
    assert_eq!(counts(&london), [1]);
}

#[test]
fn a_message_too_large_for_the_link_stays() {
    let (london, port, _net) = start_london("");
    london.feed(&["put", "INBOX", "--lines"], format!("a\n{}\n", "b".repeat(2000)).as_bytes()).ok();
    let mut peer = Peer::open(port);
    peer.attach_receiver(0, "INBOX", 1000);
    peer.grant_credit(0, 0, 9, false);
    assert!(peer.next_message().ends_with(b"a"));
    assert_has(&peer.detach_error(), &["MessageSizeExceeded", "the message stays on its queue"]);
    peer.settle(0, 0, accepted());
    peer.close();
    let left = london.get_all("INBOX");
    assert_eq!((left.len(), &left[0]["delivery_count"]), (1, &0.into()));
}

#[test]
fn a_connection_that_holds_all_it_may_waits_until_it_settles() {
    let (london, port, _net) = start_london("");
    london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=65_537).as_bytes()).ok();
    let mut peer = Peer::open(port);
    peer.attach_receiver(0, "INBOX", 0);
    peer.grant_credit(0, 0, 70_000, false);
    for _ in 0..65_536 {
        peer.next_message();
    }
    peer.assert_quiet();
    // The range wraps around.
    peer.settle(u32::MAX, 9, accepted());
    assert!(peer.next_message().ends_with(b"65537"));
    assert_eq!(london.depth("INBOX"), 65_527);
}

#[test]
fn nothing_is_accepted_or_committed_before_it_is_synced() {
    for is_transacted in [false, true] {
        let ([mut london], mut net) = Net::new(["LONDON"]);
        let port = add_listener(&london, &mut net, "tls = false\nanonymous = 'app'");
        london.preload("unsynced");
        london.start();
        let mut peer = Peer::open(port);
        let message = [DURABLE_HEADER, &data(b"a")].concat();
        peer.attach_sender(0, Some("INBOX"));
        peer.attach_sender(1, None);

        let id = peer.declare(1);
        peer.put_with_state(0, &message, list(TRANSACTIONAL_STATE, [id.clone()]));

        std::fs::write(london.dir.join("unsynced"), "").unwrap();
        if is_transacted {
            peer.send_transfer(1, &value_section(list(DISCHARGE, [id])), Part::Last, NULL);
        } else {
            peer.send_transfer(0, &message, Part::Last, NULL);
        }
        assert_has(&peer.close_error(), &["ConnectionForced", "store_unavailable"]);
    }
}

#[test]
fn a_bare_message_crosses_a_channel_with_exits_byte_for_byte() {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    let exits = format!(
        "message_exits = ['compress', {}, {}]",
        exit_with_key("encrypt", "k.key"),
        exit_with_key("sign", "k.key")
    );
    london.new_key("k", "secret");
    std::fs::copy(london.dir.join("k.key"), paris.dir.join("k.key")).unwrap();
    london.add_channel(CHANNEL, "sender", &paris, &(paris.connect_keys() + &exits));
    paris.add_channel(CHANNEL, "receiver", &london, &exits);
    let ports = [&london, &paris]
        .map(|agent| add_listener(agent, &mut net, "tls = false\nanonymous = 'app'"));
    london.start();

    let properties = encode(&list(
        PROPERTIES,
        [NULL, NULL, NULL, NULL, "INBOX".into(), NULL, NULL, Value::Symbol("private".into())],
    ));
    let application = b"\0\x53\x74\xd1\0\0\0\x0c\0\0\0\x02\xa1\x01n\x71\0\0\0\x07";
    let bare =
        [&properties, &application[..], &data(&[b'a'; 5000]), &data(b"b"), b"\0\x53\x78\xc1\x01\0"]
            .concat();
    let mut sender = Peer::open(ports[0]);
    sender.attach_sender(0, Some("INBOX@PARIS"));
    assert!(sender.put(0, &[DURABLE_HEADER, &bare].concat()).is_accepted());
    london.kill();
    london.start();
    paris.start();

    let mut receiver = Peer::open(ports[1]);
    receiver.attach_receiver(0, "INBOX", 0);
    receiver.grant_credit(0, 0, 1, false);
    assert!(receiver.next_message().ends_with(&bare));
    let arrived = paris.sh("browse INBOX --json").json().remove(0);
    assert_eq!(
        (&arrived["properties"]["n"], &arrived["reply_to"]),
        (&7.into(), &"INBOX@LONDON".into())
    );
    assert_eq!(arrived["context"]["put_application_type"], "amqp");
}

#[test]
fn a_delayed_message_waits_across_a_restart_and_holds_up_no_other() {
    let (mut london, _, _net) = start_london("");
    for line in ["put INBOX later --delay 1h", "put INBOX soon --delay 300ms"] {
        london.sh(line).ok();
    }
    london.restart();
    assert_eq!(london.next("INBOX")["body"], "soon");
    assert_eq!((london.get_all("INBOX").len(), london.depth("INBOX")), (0, 1));
    london.sh("put INBOX x --delay 1h --expiry 1m").fails(2, &["expire before"]);
    for line in ["put INBOX x --delay 5", "get INBOX --wait 5", "request INBOX x --wait 5"] {
        london.sh(line).fails(2, &["such as 30s"]);
    }
}

#[test]
fn convert_leaves_a_map_as_it_is() {
    let ([mut london, mut paris], mut net) = Net::new(["LONDON", "PARIS"]);
    london.link_to(&paris, "", "message_exits = [{ name = 'convert', from = '819', to = '37' }]");
    let port = add_listener(&london, &mut net, "tls = false\nanonymous = 'app'");
    start_all([&mut london, &mut paris]);
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX@PARIS"));
    assert!(peer.put(0, &map(AMQP_VALUE, "total".into(), 19.into())).is_accepted());
    assert_eq!(paris.next("INBOX")["values"], serde_json::json!({ "total": 19 }));
}
