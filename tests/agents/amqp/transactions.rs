//! Tests of transactions whose frames cross the end of a link.

use super::*;
use serde_amqp::Value;

/// Attaches to the coordinator on handle 0, and sends one message to INBOX in a new transaction.
/// Returns the transaction's id too.
fn begin_transaction(port: u16) -> (Peer, Value) {
    let mut peer = Peer::open(port);
    peer.attach_sender(0, None);
    peer.attach_sender(1, Some("INBOX"));
    let id = peer.declare(0);
    peer.put_with_state(1, &data(b"sent"), list(TRANSACTIONAL_STATE, [id.clone()]));
    (peer, id)
}

fn commit(peer: &mut Peer, id: Value) -> String {
    format!("{:?}", peer.put(0, &value_section(list(DISCHARGE, [id]))))
}

fn detach(peer: &mut Peer, handle: u32) {
    peer.send(list(DETACH, [handle.into(), true.into()]));
}

#[test]
fn a_receive_counts_until_its_client_has_detached() {
    let (london, port, _net) = start_london("");
    london.add_queue("WORK", "");
    london.reload();
    for is_late in [false, true] {
        london
            .feed(&["put", "WORK", "--lines"], format!("a\n{}\n", "b".repeat(2000)).as_bytes())
            .ok();
        let (mut peer, id) = begin_transaction(port);
        peer.attach_receiver(2, "WORK", 1000);
        peer.grant_credit(2, 0, 2, false);
        peer.next_message();
        peer.detach_error();
        if is_late {
            detach(&mut peer, 2);
        }
        peer.settle(0, 0, list(TRANSACTIONAL_STATE, [id.clone(), list(ACCEPTED, [])]));
        assert_has(&commit(&mut peer, id), &[if is_late { "Rollback" } else { "Accepted" }]);
        assert_eq!(
            (london.get_all("WORK").len(), london.get_all("INBOX").len()),
            if is_late { (2, 0) } else { (1, 1) }
        );
    }
}

#[test]
fn a_send_that_has_not_come_whole_undoes_its_transaction() {
    let (london, port, _net) = start_london("");
    for case in ["unfinished", "detached", "after the agent's detach"] {
        let (mut peer, id) = begin_transaction(port);
        let state = list(TRANSACTIONAL_STATE, [id.clone()]);
        if case == "after the agent's detach" {
            peer.send(list(
                ATTACH,
                [
                    "n".into(),
                    2u32.into(),
                    false.into(),
                    NULL,
                    NULL,
                    NULL,
                    list(TARGET, ["NONE".into()]),
                ],
            ));
            peer.next();
            peer.detach_error();
            peer.send_transfer(2, &data(b"lost"), Part::Last, state);
        } else {
            peer.send_transfer(1, &data(b"lost")[..9], Part::More, state);
        }
        if case == "detached" {
            detach(&mut peer, 1);
            peer.next();
        }
        assert_has(
            &commit(&mut peer, id),
            &["Rollback", "a message in the transaction arrived incomplete"],
        );
    }
    assert_eq!(london.depth("INBOX"), 0);
}
