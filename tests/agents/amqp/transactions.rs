//! Transactions whose frames cross the end of a link.

use super::*;
use serde_amqp::Value;

/// With a coordinator on handle 0, and a message for INBOX in a transaction.
fn begun(port: u16) -> (Peer, Value) {
    let mut peer = Peer::open(port);
    peer.sender(0, None);
    peer.sender(1, Some("INBOX"));
    let id = peer.declare(0);
    peer.put_in(1, &data(b"sent"), list(0x34, [id.clone()]));
    (peer, id)
}

fn commit(peer: &mut Peer, id: Value) -> String {
    format!("{:?}", peer.put(0, &command(list(0x32, [id]))))
}

fn detach(peer: &mut Peer, handle: u32) {
    peer.send(list(0x16, [handle.into(), true.into()]));
}

#[test]
fn a_receive_counts_until_its_client_has_detached() {
    let (london, port, _net) = served("");
    london.add_queue("WORK", "");
    london.reload();
    for is_late in [false, true] {
        london
            .feed(&["put", "WORK", "--lines"], format!("a\n{}\n", "b".repeat(2000)).as_bytes())
            .ok();
        let (mut peer, id) = begun(port);
        peer.receiver(2, "WORK", 1000);
        peer.credit(2, (0, 2), false);
        drop((peer.message(), peer.detached()));
        if is_late {
            detach(&mut peer, 2);
        }
        peer.settle((0, 0), list(0x34, [id.clone(), list(0x24, [])]));
        assert_has(&commit(&mut peer, id), &[if is_late { "Rollback" } else { "Accepted" }]);
        assert_eq!(
            (london.take("WORK").len(), london.take("INBOX").len()),
            if is_late { (2, 0) } else { (1, 1) }
        );
    }
}

#[test]
fn a_send_that_has_not_come_whole_undoes_its_transaction() {
    let (london, port, _net) = served("");
    for way in ["unfinished", "detached", "after the agent's detach"] {
        let (mut peer, id) = begun(port);
        let state = list(0x34, [id.clone()]);
        if way == "after the agent's detach" {
            peer.send(list(
                0x12,
                [
                    "n".into(),
                    2u32.into(),
                    false.into(),
                    NULL,
                    NULL,
                    NULL,
                    list(0x29, ["NONE".into()]),
                ],
            ));
            drop((peer.next(), peer.detached()));
            peer.part(2, &data(b"lost"), (false, false), state);
        } else {
            peer.part(1, &data(b"lost")[..9], (true, false), state);
        }
        if way == "detached" {
            detach(&mut peer, 1);
            peer.next();
        }
        assert_has(&commit(&mut peer, id), &["Rollback", "has not come whole"]);
    }
    assert_eq!(london.depth("INBOX"), 0);
}
