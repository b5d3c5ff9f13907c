//! Tests of `put`, `get`, `browse`, `status` and `demo`.

use crate::support::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::io::{Read, Write};

fn start_london(inbox_keys: &str) -> Pair {
    let mut pair = Pair::new();
    pair.london.add_keys("INBOX", inbox_keys);
    pair.london.start();
    pair
}

#[test]
fn an_agent_that_is_not_running_is_exit_status_3() {
    let mut pair = start_london("");
    pair.london.kill();
    for agent in [&pair.london, &pair.paris] {
        for args in [
            &["put", "INBOX", "a"][..],
            &["get", "INBOX"],
            &["browse", "INBOX"],
            &["status"],
            &["channel", "stop", CHANNEL],
        ] {
            agent.run(args).fails(3, &["the agent is not running", "xmitq run"]);
        }
    }
}

#[test]
fn refusals_name_the_cause_and_store_nothing() {
    let pair = start_london("max_message_size = \"3B\"");
    let agent = &pair.london;
    agent
        .run(&["put", "INBX", "a"])
        .fails(1, &["no queue INBX; did you mean INBOX?", "unknown_queue", "nothing was put"]);
    agent.run(&["put", "INBX", "--lines"]).fails(1, &["unknown_queue"]);
    agent.run(&["put", "INBOX@ROME", "a"]).fails(1, &["no route to INBOX@ROME"]);
    agent.run(&["put", "PARIS", "a"]).fails(1, &["as in INBOX@PARIS"]);
    agent.run(&["put", "INBOX", "four"]).fails(1, &["4 bytes", "max_message_size", "too_big"]);
    agent
        .feed(&["put", "INBOX@PARIS"], &vec![0; (4 << 20) + 1])
        .fails(1, &["both ends of the queue's channel"]);
    agent.run(&["put", "INBOX", "--file", "absent"]).fails(1, &["cannot read absent"]);
    agent.run(&["put", "IN BOX", "a"]).fails(2, &["cannot contain ' '"]);
    agent.run(&["put", "INBOX", "a", "--priority", "10"]).fails(2, &["0 to 9"]);
    agent.run(&["put", "INBOX", "a", "--property", "k:=[1]"]).fails(2, &["a single value"]);
    agent
        .run(&["put", "INBOX", "a", "--property", "k:=99999999999999999999"])
        .fails(2, &["64 bits"]);
    agent
        .run(&["put", "INBOX", "a", "--property", "k=1", "--property", "k=2"])
        .fails(2, &["given twice"]);
    agent.run(&["get", "INBX"]).fails(1, &["did you mean INBOX?"]);
    agent.run(&["get", "PARIS"]).fails(1, &["transmission queue", "browse PARIS"]);
    agent.run(&["get", "INBOX"]).fails(4, &["no message"]);
    agent.run(&["get", "INBOX", "--wait", "20ms"]).fails(4, &["no message"]);
    agent.run(&["browse", "PARIS"]).fails(4, &["no message"]);
}

#[test]
fn lines_are_the_same_however_they_were_saved() {
    let pair = start_london("");
    for saved in ["a\nb c\n", "a\nb c", "\u{feff}a\r\nb c\r\n", "\na\n\n\r\nb c\n\n"] {
        pair.london.feed(&["put", "INBOX", "--lines"], saved.as_bytes()).ok();
        assert_eq!(bodies(&pair.london.get_all("INBOX")), ["a", "b c"], "{saved:?}");
    }
    pair.london
        .feed(&["put", "INBOX", "--lines"], b"\xff\xfea\0\n\0")
        .fails(1, &["UTF-16", "nothing was put"]);
    pair.london
        .feed(&["put", "INBOX", "--lines"], b"a\rb\r")
        .fails(1, &["CR with no LF", "nothing was put"]);
    assert_eq!(pair.london.depth("INBOX"), 0);
}

#[test]
fn a_stream_of_puts_stops_at_its_first_refusal_with_no_gap() {
    let pair = start_london("max_message_size = \"6B\"");
    let lines = format!("{}too long\n{}", numbered_lines(1..=9000), numbered_lines(9001..=50_000));
    pair.london
        .feed(&["put", "INBOX", "--lines"], lines.as_bytes())
        .fails(1, &["too_big", "stored the first 9000 messages, and none of the rest"]);
    assert!(
        pair.london.run(&["get", "INBOX", "--all", "--lines"]).text() == numbered_lines(1..=9000)
    );
}

#[test]
fn a_slow_stream_is_stored_as_it_comes_and_an_interrupt_is_counted() {
    let pair = start_london("");
    let mut put = spawn(&pair.london.dir, &["put", "INBOX", "--lines"]);
    let mut input = put.stdin.take().unwrap();
    input.write_all(b"a\nb\nhalf a li").unwrap();
    pair.london.await_depth("INBOX", 2);
    kill_process(Pid::from_child(&put), Signal::INT).unwrap();
    CommandResult::wait_for(put)
        .fails(1, &["interrupted", "stored the first 2 messages, and none of the rest"]);
}

#[test]
fn browse_leaves_what_get_removes() {
    let pair = start_london("");
    let agent = &pair.london;
    agent.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=10_000).as_bytes()).ok();
    assert!(agent.run(&["browse", "INBOX", "--lines"]).text() == numbered_lines(1..=10_000));
    assert_eq!(agent.run(&["browse", "INBOX", "--count", "2"]).text(), "12");
    assert_eq!(agent.run(&["get", "INBOX"]).text(), "1");
    assert!(
        agent.run(&["get", "INBOX", "--count", "4001", "--lines"]).text()
            == numbered_lines(2..=4002)
    );
    assert_eq!(agent.depth("INBOX"), 5998);
}

#[test]
fn a_message_that_could_not_be_written_stays_as_it_was() {
    let pair = start_london("");
    let mut get = spawn(&pair.london.dir, &["get", "INBOX", "--wait", "90s"]);
    drop(get.stdout.take());
    until("the get is waiting", || pair.london.queue("INBOX")["consumers"] == 1);
    pair.london.feed(&["put", "INBOX"], &[0xff; 1 << 20]).ok();
    CommandResult::wait_for(get).fails(1, &["cannot write the output", "still on the queue"]);
    let message = pair.london.run(&["get", "INBOX", "--json", "--wait", "90s"]).json().remove(0);
    assert_eq!((&message["delivery_count"], message.get("body")), (&json!(0), None));
    assert!(message["body_base64"].as_str().unwrap().starts_with("////"));
}

#[test]
fn an_interrupted_get_has_removed_just_what_was_read() {
    let pair = start_london("");
    pair.london.feed(&["put", "INBOX", "--lines"], b"a\nb\n").ok();
    let mut get = spawn(&pair.london.dir, &["get", "INBOX", "--all", "--lines", "--wait", "1h"]);
    let mut read = [0; 4];
    get.stdout.as_mut().unwrap().read_exact(&mut read).unwrap();
    assert_eq!(&read, b"a\nb\n");
    pair.london.await_depth("INBOX", 0);
    kill_process(Pid::from_child(&get), Signal::TERM).unwrap();
    assert_eq!(
        CommandResult::wait_for(get).fails(1, &["interrupted after 2 messages"]).stdout,
        b""
    );
}

#[test]
fn json_has_the_documented_fields_and_no_raw_control_character() {
    let pair = start_london("");
    pair.london.run(&["put", "INBOX@PARIS", "\x1b[2J\u{9b}\u{202e}"]).ok();
    let text = pair.london.run(&["browse", "PARIS", "--json"]).text();
    assert!(text.is_ascii(), "{text}");
    let keys = |object: &serde_json::Value| {
        object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
    };
    let message = serde_json::from_str(&text).unwrap();
    let status = pair.london.status();
    assert_eq!(
        keys(&message),
        "id body priority persistent correlation_id reply_to properties delivery_count \
         redelivered received_from hops context body_kind destination in_doubt"
    );
    assert_eq!(
        (&message["body"], &message["destination"]),
        (&json!("\x1b[2J\u{9b}\u{202e}"), &json!("INBOX@PARIS"))
    );
    assert_eq!(
        keys(&status),
        "name store store_open standby disk_free dead_letter_queue queues channels \
         subscriptions listeners cluster stranded files warnings"
    );
    assert_eq!(
        keys(&status["queues"][0]),
        "name type depth oldest_age_s consumers put_inhibited get_inhibited max_depth \
         arrivals departures dropped"
    );
    assert_eq!(
        keys(&status["channels"][0]),
        "name type state since partner transmission_queue user connections messages bytes \
         in_doubt reconnections next_retry_s reason blocker transfer bytes_per_s max_rate \
         round_trip_s backlog_s waiting waiting_until exits"
    );
    assert!(pair.london.queue("PARIS")["oldest_age_s"].is_f64());
}

#[test]
fn messages_that_no_channel_will_move_are_a_warning() {
    let mut pair = Pair::new();
    pair.london.insert_tables("[[queue]]\nname = \"ROME\"\ntype = \"transmission\"");
    pair.london.start();
    pair.london.run(&["put", "INBOX@ROME", "a"]).ok();
    assert_has(
        &pair.london.run(&["status"]).text(),
        &["warning: transmission queue ROME has 1 message, but no channel sends from it"],
    );
}

#[test]
fn the_demo_passes() {
    let dir = tempfile::tempdir().unwrap();
    assert_has(
        &xmitq(dir.path(), &["demo"], b"").text(),
        &["killed PARIS", "100000 messages, each stamped at both ends"],
    );
}
