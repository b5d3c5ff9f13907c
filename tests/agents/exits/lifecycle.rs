//! Tests of how an exit's instance starts and ends, and of what it is told.

use super::*;

#[test]
fn an_instance_is_told_where_it_runs_and_why_it_ends() {
    let mut pair = Pair::with(
        &format!("message_exits = [{}]", probe("A", "")),
        &format!("retry_exit = {}", probe("B", "")),
    )
    .started();
    pair.london.await_state("running", &[]);
    pair.london.restart();
    pair.london.await_state("running", &[]);
    pair.london.stop();
    pair.paris.stop();

    let london = probe_log(&pair.london, "A");
    let paris = probe_log(&pair.paris, "B");
    assert_eq!(
        london[0],
        "A init kind=3 sends=1 dialled=1 checking=0 address=127.0.0.1 LONDON PARIS \
         LONDON.TO.PARIS sender probe"
    );
    assert_eq!(
        paris[0],
        "B init kind=4 sends=0 dialled=0 checking=0 address=127.0.0.1 PARIS LONDON \
         LONDON.TO.PARIS receiver probe"
    );
    assert!(
        london[1].starts_with("A connected der=1 segment=65536 whole=1 random=1 binding="),
        "{london:?}"
    );
    assert_eq!(london[2], "A end sent=0 received=0: agent LONDON is stopping");
    assert_eq!((london.len(), paris.len()), (6, 6));
    let ours = probe_log(&pair.london, "A connected");
    let theirs = probe_log(&pair.paris, "B connected");
    assert_eq!(
        (&ours[0][1..], &ours[1][1..]),
        (&theirs[0][1..], &theirs[1][1..]),
        "the ends share a binding"
    );
    assert_ne!(ours[0], ours[1], "each connection has its own");
}

#[test]
fn check_starts_and_ends_each_exit() {
    let pair = Pair::with(&format!("security_exit = {}", probe("A", "")), "");
    let run = pair.london.run(&["check"]).ok();
    assert_has(
        &run.stderr,
        &["A init kind=1 sends=1 dialled=1 checking=1 address= LONDON", "A end"],
    );
    assert_has(&run.text(), &["exit probe: exits/probe.so, version 7.7"]);
}

#[test]
fn a_close_at_the_start_keeps_the_channel_down_and_every_init_has_its_end() {
    for (hook, list) in [
        ("init", "message_exits"),
        ("connected", "message_exits"),
        ("init", "receive_exits"),
        ("connected", "send_exits"),
    ] {
        let chain =
            [probe("A", ""), probe("B", &format!("{hook} = \"close\"")), probe("C", "")].join(", ");
        let mut pair = Pair::with("", &format!("{list} = [{chain}]")).started();
        pair.send("a\n");
        pair.london.await_state(
            "retrying",
            &["exit `probe` on PARIS closed the channel: B was told to close"],
        );
        until("it has been tried again", || probe_log(&pair.paris, "B init").len() > 2);
        assert_eq!(pair.paris.depth("INBOX"), 0);
        pair.paris.stop();
        for label in ["A", "B", "C"] {
            assert_eq!(
                probe_log(&pair.paris, &format!("{label} init")).len(),
                probe_log(&pair.paris, &format!("{label} end")).len()
            );
        }
    }
}
