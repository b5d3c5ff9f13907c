//! Tests of dedupe keys over AMQP, and between users.

use super::*;
use fe2o3_amqp_types::messaging::DeliveryState;

/// Encodes a message that has a dedupe key.
fn with_key(key: &str, body: &str) -> Vec<u8> {
    [map(APPLICATION_PROPERTIES, "xmitq_dedupe_key".into(), key.into()), data(body.as_bytes())]
        .concat()
}

fn refusal(outcome: DeliveryState) -> String {
    error_text(outcome.rejected_or(()).unwrap().error)
}

#[test]
fn a_key_is_checked_and_a_put_back_is_stored() {
    let (london, port, _net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    for _ in 0..2 {
        assert!(peer.put(0, &with_key("k", "job")).is_accepted());
    }
    assert_has(&refusal(peer.put(0, &with_key("k", "other"))), &["key_reused"]);
    assert_has(&refusal(peer.put(0, &with_key("", "job"))), &["key"]);
    assert_eq!(london.depth("INBOX"), 1);

    peer.attach_receiver(1, "INBOX", 0);
    peer.grant_credit(1, 0, 1, false);
    peer.next_message();
    assert!(peer.put(0, &with_key("k", "job")).is_accepted());
    peer.settle(0, 0, list(ACCEPTED, []));
    peer.close();
    assert_eq!(bodies(&london.get_all("INBOX")), ["job"]);
}

#[test]
fn users_share_keys_only_where_the_queue_says_so() {
    let (london, port, _net) = start_london("");
    london.add_queue("SHARED", "dedupe_scope = 'queue'");
    london.reload();
    let mut peer = Peer::open(port);
    for (handle, (queue, stored)) in (0..).zip([("INBOX", 2), ("SHARED", 1)]) {
        london.feed(&["put", queue, "--dedupe-key", "k"], b"job").ok();
        peer.attach_sender(handle, Some(queue));
        assert!(peer.put(handle, &with_key("k", "job")).is_accepted());
        assert_eq!(london.depth(queue), stored);
    }
}

#[test]
fn a_message_that_is_sent_on_as_it_was_delivered_is_no_repeat() {
    let (london, port, _net) = start_london("");
    let mut peer = Peer::open(port);
    peer.attach_sender(0, Some("INBOX"));
    assert!(peer.put(0, &with_key("k", "job")).is_accepted());
    peer.attach_receiver(1, "INBOX", 0);
    peer.grant_credit(1, 0, 1, false);
    let delivered = peer.next_message();
    peer.settle(0, 0, list(ACCEPTED, []));
    london.await_depth("INBOX", 0);
    for _ in 0..2 {
        assert!(peer.put(0, &delivered).is_accepted());
    }
    assert_eq!(bodies(&london.get_all("INBOX")), ["job"]);
}
