//! Tests that `get` removes only what the reader of its output has taken.

use crate::support::*;
use std::process::{Command, Stdio};

fn start_with_messages(count: u64) -> Pair {
    let mut pair = Pair::new();
    pair.london.start();
    pair.london.feed(&["put", "INBOX", "--lines"], numbered_lines(1..=count).as_bytes()).ok();
    pair
}

/// Runs a shell script, in which `$X` is the path of `xmitq`.
fn shell(agent: &Agent, script: &str) -> CommandResult {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(&agent.dir).env_remove("XMITQ_CONFIG");
    command.env("X", env!("CARGO_BIN_EXE_xmitq")).stdout(Stdio::piped()).stderr(Stdio::piped());
    CommandResult::wait_for(command.spawn().unwrap())
}

#[test]
fn a_reader_that_leaves_early_costs_no_message() {
    let Pair { london, .. } = &start_with_messages(20_000);
    // `head` reads the next message only once it has written the last, and may drop none.
    assert_eq!(shell(london, "$X get INBOX --all --lines | head -1").text(), "1\n");
    let next = shell(london, "$X get INBOX --all --lines | head -5000").text();
    let rest = london.sh("get INBOX --all --lines").text();
    let mut all: Vec<u64> = next.lines().chain(rest.lines()).map(|n| n.parse().unwrap()).collect();
    let seen = all.len();
    all.sort_unstable();
    all.dedup();
    assert_eq!(all, Vec::from_iter(2..=20_000));
    assert!(seen - all.len() <= 64, "{} came twice", seen - all.len());
}

#[test]
fn a_reader_that_takes_all_leaves_none() {
    let Pair { london, .. } = &start_with_messages(20_000);
    assert!(shell(london, "$X get INBOX --all --lines | cat").text() == numbered_lines(1..=20_000));
    assert_eq!(london.depth("INBOX"), 0);
}

#[test]
fn an_output_that_is_closed_or_unread_removes_nothing() {
    let Pair { london, .. } = &start_with_messages(3);
    shell(london, "$X get INBOX --all >&-").fails(1, &["closed"]);
    assert_has(&shell(london, "$X get INBOX --all | true").ok().stderr, &["still on the queue"]);
    assert_eq!(bodies(&london.get_all("INBOX")), ["1", "2", "3"]);
}

#[test]
fn an_interruption_ends_the_wait_for_a_reader_that_does_not_read() {
    let Pair { london, .. } = &start_with_messages(2);
    let mut get = spawn(&london.dir, &["get", "INBOX", "--all"]);
    let output = get.stdout.take().unwrap();
    until("it has written", || rustix::io::ioctl_fionread(&output).unwrap() > 0);
    Process(get.id()).signal(rustix::process::Signal::TERM);
    CommandResult::wait_for(get).fails(1, &["interrupted"]);
    let left = london.get_all("INBOX");
    assert_eq!([&left[0]["redelivered"], &left[1]["redelivered"]], [true, false]);
}

#[test]
fn an_empty_message_is_not_removed_for_a_reader_that_has_gone() {
    let Pair { london, .. } = &start_with_messages(0);
    let mut get = spawn(&london.dir, &["get", "INBOX", "--wait", "90s"]);
    drop(get.stdout.take());
    london.run(&["put", "INBOX", ""]).ok();
    CommandResult::wait_for(get).fails(1, &["cannot write the output"]);
    assert_eq!(london.depth("INBOX"), 1);
}
