//! Tests of a message that only the sending end has encrypted or compressed.

use crate::support::*;

fn with_exit_at_sender(exit: &str) -> (Pair, String) {
    let exits = format!("message_exits = [{exit}]");
    let pair = Pair::with(&exits, "");
    pair.share_key("k", "secret");
    (pair, exits)
}

#[test]
fn it_reaches_no_reader_and_is_recovered_once_the_exit_is_there() {
    let body = "secret ".repeat(100);
    for (exit, reason) in
        [(exit_with_key("encrypt", "k.key"), "encrypted"), ("'compress'".into(), "compressed")]
    {
        let (pair, exits) = with_exit_at_sender(&exit);
        let pair = pair.started();
        pair.london.run(&["put", "INBOX@PARIS", &body, "--discard-undeliverable"]).ok();
        assert_eq!(reasons(&pair.paris.await_dead_letters(1)), [reason]);
        pair.paris.sh("dlq replay --all").fails(1, &["left 1 message"]);
        assert_eq!(pair.paris.depth("INBOX"), 0);
        pair.paris.add_keys(CHANNEL, &exits);
        pair.paris.reload();
        pair.paris.sh("dlq replay --all").ok();
        assert_eq!(pair.paris.next("INBOX")["body"], body);
    }
}

#[test]
fn a_queue_may_opt_in_and_a_move_decrypts_what_it_holds() {
    let (pair, exits) = with_exit_at_sender(&exit_with_key("encrypt", "k.key"));
    pair.paris.add_queue("SEALED", "allow_encoded = true");
    let pair = pair.started();
    pair.london.sh("put SEALED@PARIS secret").ok();
    pair.paris.await_depth("SEALED", 1);
    pair.paris.sh("queue move SEALED INBOX --all").fails(1, &["encrypted"]);
    pair.paris.add_keys(CHANNEL, &exits);
    pair.paris.reload();
    pair.paris.sh("queue move SEALED INBOX --all").ok();
    assert_eq!(pair.paris.next("INBOX")["body"], "secret");
}
