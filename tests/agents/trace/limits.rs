//! Tests of how much the history keeps, and of what a trace says when that is not enough.

use super::*;

const SMALL: &str = "[history]\nmax_size = '64KiB'";

fn flood(agent: &Agent) {
    for _ in 0..4 {
        agent.feed(&["put", "INBOX", "--lines"], "x\n".repeat(3000).as_bytes()).ok();
    }
}

#[test]
fn an_unknown_id_says_how_far_back_the_history_goes() {
    let (a, _net) = alone("");
    a.sh("trace nothing")
        .fails(4, &["nothing is known of message nothing", "the history of A is empty"]);
    let first = a.trace(&a.id_from("put INBOX hello")).remove(0);
    let reach = format!("the history of A goes back to {}", first["time"].as_str().unwrap());
    assert!(a.sh("trace nothing --json").fails(4, &[&reach]).stdout.is_empty());
    a.sh("trace --correlation-id nothing").fails(4, &[&reach]);
    a.sh("trace").fails(2, &["<ID>"]);
}

#[test]
fn the_oldest_events_give_way_and_later_events_of_their_messages_are_still_found() {
    let (mut a, _net) = alone(&format!("[[queue]]\nname = 'OLD'\n{SMALL}"));
    let old = a.id_from("put OLD hello");
    flood(&a);
    let new = a.id_from("put OLD hello");
    a.restart();
    a.sh(&format!("trace {old}")).fails(4, &["goes back to"]);
    a.await_steps(&new, &["A put OLD => waiting"]);
    a.sh("get OLD").ok();
    let events = a.await_steps(&old, &["A got OLD => delivered"]);
    assert_eq!(events[0]["before"]["state"], "too_old");
}

#[test]
fn events_are_deleted_at_their_age_even_if_nothing_else_happens() {
    let (a, _net) = alone("[history]\nkeep = '1s'\n[[queue]]\nname = 'OTHER'");
    // The history has the whole id only if the message has a correlation id.
    let line = br#"{"id":"FORGET-THIS-ID","correlation_id":"c","body":""}"#;
    a.feed(&["queue", "import", "INBOX", "--again"], line).ok();
    a.sh("get INBOX").ok();
    until("the history is empty", || a.sh("trace FORGET-THIS-ID").stderr.contains("is empty"));
    until("the id has been erased", || !a.store_contains("FORGET-THIS-ID"));
}

#[test]
fn a_partner_says_whether_its_history_is_too_short_or_turned_off() {
    let pair = Pair::new();
    pair.paris.append(SMALL);
    let pair = pair.started();
    let id = pair.london.id_from("put INBOX@PARIS hello");
    pair.paris.await_depth("INBOX", 1);
    flood(&pair.paris);
    pair.london.await_steps(&id, &["LONDON put PARIS", "LONDON sent PARIS => too_old"]);

    pair.paris.edit(SMALL, "");
    pair.paris.add_keys("PARIS", "history = false");
    assert_has(&pair.paris.reload(), &["history: changed"]);
    pair.london.await_steps(&id, &["LONDON put PARIS", "LONDON sent PARIS => no_history"]);
    let unrecorded = pair.paris.id_from("put INBOX hello");
    pair.paris.sh(&format!("trace {unrecorded}")).fails(4, &["`history = false`"]);

    pair.paris.edit("history = false", "");
    pair.paris.reload();
    pair.paris.sh(&format!("trace {unrecorded}")).fails(4, &["the history of PARIS is empty"]);
}

#[test]
fn a_backup_has_the_history() {
    let (mut a, _net) = alone("");
    let id = a.id_from("put INBOX hello");
    a.sh("get INBOX").ok();
    a.sh("backup copy").ok();
    a.stop();
    a.copy_data("copy", "data");
    a.start();
    a.await_steps(&id, &["A put INBOX", "A got INBOX => delivered"]);
}

#[test]
fn mistakes_in_the_table_are_explained() {
    let ([a], _net) = Net::new(["A"]);
    let clean = a.config();
    for (table, words) in [
        ("[history]\nkeep = '0s'", "keep"),
        ("[history]\nmax_size = '1KiB'", "64"),
        ("[history]\nmaxsize = '1GiB'", "did you mean"),
    ] {
        a.replace_config(&format!("{clean}{table}"));
        a.sh("check").fails(2, &[words]);
    }
    a.replace_config(&format!("history = 'off'\n{clean}"));
    a.sh("check").fails(2, &["false to keep no history"]);
}
