//! Tests of puts and gets in a script that may be interrupted and run again.

use crate::support::*;
use serde_json::json;
use std::fs;
use std::io::Write;

fn start_london() -> Pair {
    let mut pair = Pair::new();
    pair.london.start();
    pair
}

#[test]
fn an_interrupted_batch_of_files_is_rerun_with_its_keys_and_arrives_once() {
    let mut pair = Pair::new().started();
    let dir = pair.london.dir.clone();
    let names = (1..=40).map(|n| format!("{n:02}.csv")).collect::<Vec<_>>();
    for name in &names {
        fs::write(dir.join(name), format!("{name}\n")).unwrap();
    }
    let batch = || {
        names.iter().all(|name| {
            xmitq(&dir, &["put", "INBOX@PARIS", "--file", name, "--dedupe-key", name], b"").code
                == Some(0)
        })
    };
    let mut got = String::new();
    for reached in [5, 15] {
        std::thread::scope(|scope| {
            scope.spawn(batch);
            got += &pair.paris.sh(&format!("get INBOX --count {reached} --wait 90s")).text();
            pair.london.kill();
        });
        pair.london.start();
    }
    assert!(batch());
    pair.london.await_depth("PARIS", 0);
    got += &pair.paris.sh("get INBOX --all").text();
    assert_eq!(got, names.join("\n") + "\n");
}

#[test]
fn a_stream_of_lines_resumes_by_its_key_and_a_changed_line_is_refused() {
    let pair = start_london();
    let put = |lines: &str| {
        pair.london
            .feed(&["put", "INBOX", "--lines", "--dedupe-key", "k"], lines.as_bytes())
            .ok()
            .stderr
    };
    put("a\nb\n");
    assert_has(&put("a\r\n\r\nb\r\nc\r\n"), &["put 1 message", "skipped 2 messages already put"]);
    pair.london
        .feed(&["put", "INBOX", "--lines", "--dedupe-key", "k"], b"a\nB\n")
        .fails(1, &["key_reused", "the first 1 message"]);
    assert_eq!(pair.london.sh("get INBOX --all").text(), "abc");
    pair.london
        .sh("put INBOX a --dedupe-key k --non-persistent")
        .fails(2, &["cannot be used with"]);
}

#[test]
fn a_key_is_forgotten_once_its_window_has_passed() {
    let mut pair = Pair::new();
    pair.london.add_keys("LONDON", "dedupe_window = \"1s\"");
    pair.london.start();
    pair.london.sh("put INBOX a --dedupe-key k").ok();
    assert_has(&pair.london.sh("put INBOX a --dedupe-key k").ok().stderr, &["was already put"]);
    assert_eq!(pair.london.get_all("INBOX").len(), 1);
    until("it is taken again", || {
        pair.london.sh("put INBOX a --dedupe-key k").ok().stderr.is_empty()
    });
    assert_eq!(pair.london.depth("INBOX"), 1);
}

#[test]
fn an_atomic_put_stores_all_or_none() {
    let mut pair = Pair::new();
    pair.london.add_keys("INBOX", "max_depth = 9000\nmax_message_size = \"10B\"");
    pair.london.start();
    let atomic = ["put", "INBOX", "--lines", "--atomic"];
    let put = |lines: String| pair.london.feed(&atomic, lines.as_bytes());
    put(numbered_lines(1..=9001)).fails(1, &["no room for 9001 more", "nothing was put"]);
    put(numbered_lines(1..=8000) + "far too long\n").fails(1, &["too_big", "nothing was put"]);
    put(numbered_lines(1..=100_001)).fails(1, &["at most 100000 messages", "nothing was put"]);
    let mut cut_off = spawn(&pair.london.dir, &atomic);
    // This is more than a pipe and the put's buffer hold, so some of it has reached the agent.
    let input = "a\n".repeat(8000) + &"\n".repeat(2 << 20);
    cut_off.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
    cut_off.kill().and_then(|()| cut_off.wait()).unwrap();
    put(numbered_lines(1..=9000)).ok();
    assert_eq!(pair.london.sh("get INBOX --all --lines").text(), numbered_lines(1..=9000));
}

#[test]
fn exec_removes_what_succeeds_and_a_poison_message_is_moved_aside() {
    let mut pair = Pair::new();
    pair.london.add_keys("INBOX", "max_deliveries = 2");
    pair.london.start();
    let london = &pair.london;
    london
        .feed(&["put", "INBOX", "--lines", "--correlation-id", "$(touch ran)"], b"a\nbad\nc\n")
        .ok();
    let work = || {
        london.run(&[
            "get",
            "INBOX",
            "--all",
            "--exec",
            "b=$(cat); echo \"$b $XMITQ_DELIVERY_COUNT $XMITQ_CORRELATION_ID\"; [ $b != bad ]",
        ])
    };
    assert_eq!(
        work().fails(1, &["the `--exec` command failed", "removed 1 message"]).stdout,
        b"a 0 $(touch ran)\nbad 0 $(touch ran)\n"
    );
    assert_eq!(work().fails(1, &[]).stdout, b"bad 1 $(touch ran)\n");
    assert_eq!(work().text(), "c 0 $(touch ran)\n");
    assert_eq!(reasons(&london.await_dead_letters(1)), ["too_many_deliveries"]);
    london.sh("dlq replay --all").ok();
    london.run(&["get", "INBOX", "--exec", " "]).fails(2, &["empty"]);
    let again = london.next("INBOX");
    assert_eq!((&again["body"], &again["delivery_count"]), (&json!("bad"), &json!(0)));
    assert!(!london.dir.join("ran").exists());
}

#[test]
fn dir_writes_a_file_for_each_message_in_order_and_keeps_what_it_cannot_write() {
    let pair = start_london();
    pair.london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=12).as_bytes()).ok();
    pair.london.sh("get INBOX --dir xmitq.toml").fails(1, &["cannot create the folder"]);
    pair.london.sh("get INBOX --all --lines --dir out/today").ok();
    let entries = pair.london.dir.join("out/today").read_dir().unwrap();
    let mut files: Vec<_> = entries.map(|file| file.unwrap().path()).collect();
    files.sort();
    assert_eq!(
        files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<String>(),
        numbered_lines(1..=12)
    );
    assert_eq!((files.len(), pair.london.depth("INBOX")), (12, 0));
}

#[test]
fn a_get_that_fails_counts_against_one_message_only() {
    let mut pair = Pair::new();
    pair.london.add_keys("INBOX", "max_deliveries = 1");
    pair.london.start();
    pair.london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=50).as_bytes()).ok();
    let mut get = std::process::Command::new(env!("CARGO_BIN_EXE_xmitq"));
    get.args(["get", "INBOX", "--all"])
        .current_dir(&pair.london.dir)
        .stdout(fs::File::create("/dev/full").unwrap());
    assert_eq!(get.output().unwrap().status.code(), Some(1));
    assert_eq!((pair.london.depth("INBOX"), pair.london.depth("DLQ")), (49, 1));
}

#[test]
fn a_key_outlasts_a_change_of_route() {
    let mut pair = Pair::new();
    pair.london.add_queue("LIST", "type = \"alias\"\ntarget = [\"INBOX\"]");
    pair.london.start();
    pair.london.sh("put LIST a --dedupe-key k").ok();
    pair.london.edit("[\"INBOX\"]", "[\"INBOX\", \"INBOX@PARIS\"]");
    pair.london.reload();
    pair.london.sh("put LIST a --dedupe-key k").ok();
    assert_eq!(pair.london.depth("INBOX"), 1);
}
