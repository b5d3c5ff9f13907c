//! Tests of commands that cannot reach their agent, and of waiting for it with `--wait`.

use crate::support::*;
use std::io::{BufRead, BufReader};
use std::process::Child;

/// Starts a command, and returns once it has said that it is waiting for the agent.
fn start_waiting(agent: &Agent, args: &[&str]) -> Child {
    let mut command = spawn(&agent.dir, args);
    let mut note = String::new();
    BufReader::new(command.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    assert_has(&note, &["waiting up to 90 s", "the agent is not running"]);
    command
}

#[test]
fn commands_that_start_before_the_agent_succeed_once_it_runs() {
    let pair = Pair::new();
    pair.paris.add_queue("REQUESTS", "");
    let get = start_waiting(&pair.paris, &["get", "INBOX", "--wait", "90s"]);
    let subscribe = start_waiting(&pair.paris, &["subscribe", "T", "--count=1", "--wait=90s"]);
    let request = start_waiting(&pair.paris, &["request", "REQUESTS", "ping", "--wait", "90s"]);
    let status = start_waiting(&pair.paris, &["status", "--check", "--json", "--wait", "90s"]);

    let pair = pair.started();
    pair.send("hello\n");
    pair.paris.sh("publish T news --retain").ok();
    let asked = pair.paris.next("REQUESTS");
    pair.paris.run(&["put", asked["reply_to"].as_str().unwrap(), "pong"]).ok();

    assert_eq!(read_output(get), "hello");
    assert_eq!(read_output(subscribe), "news");
    assert_eq!(read_output(request), "pong");
    let status = CommandResult::wait_for(status).json().remove(0);
    let channels = status["channels"].as_array().unwrap();
    assert_eq!(channels.iter().map(|row| &row["state"]).collect::<Vec<_>>(), ["running"; 2]);
}

fn read_output(command: Child) -> String {
    CommandResult::wait_for(command).text()
}

#[test]
fn a_wait_that_runs_out_reports_what_is_still_wrong() {
    let mut pair = Pair::new();
    for command in ["get INBOX", "subscribe T", "request INBOX ping", "status"] {
        pair.london.sh(&format!("{command} --wait 100ms")).fails(3, &["the agent is not running"]);
    }
    pair.london.start();
    pair.london.await_state("retrying", &["connection refused"]);
    let unhealthy = pair.london.sh("status --check --wait 100ms").fails(1, &[CHANNEL]);
    assert_has(&String::from_utf8(unhealthy.stdout).unwrap(), &["INBOX", CHANNEL]);
}

#[test]
fn an_agent_that_has_lost_its_data_directory_is_not_simply_called_stopped() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.london.stop();
    pair.london.sh("status").fails(3, &["the agent is not running (", "start it with `xmitq run`"]);
    pair.london.start();
    std::fs::rename(pair.london.dir.join("data"), pair.london.dir.join("moved")).unwrap();
    pair.london.sh("status").fails(3, &["or has lost its data directory", "read its log"]);
}

#[test]
fn a_mistake_is_reported_without_waiting() {
    let mut pair = Pair::new();
    pair.london.start();
    for (arguments, status, cause) in
        [("INBOX -c missing.toml", 2, "missing.toml"), ("NOSUCH", 1, "unknown_queue")]
    {
        let failed = pair.london.sh(&format!("get {arguments} --wait 90s")).fails(status, &[cause]);
        assert!(!failed.stderr.contains("waiting up to"), "{}", failed.stderr);
    }
}
