//! Tests of running under a service manager, and of what a package installs.

use crate::support::*;
use serde_json::Value as Json;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

fn json_lines(log: &str) -> Vec<Json> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn the_service_manager_is_told_of_readiness_once_commands_work() {
    let ([mut london], _net) = Net::new(["LONDON"]);
    let path = london.dir.join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(TIMEOUT)).unwrap();
    let next_notification = || {
        let mut buffer = [0; 100];
        let len = manager.recv(&mut buffer).unwrap();
        String::from_utf8_lossy(&buffer[..len]).trim().to_owned()
    };
    london.environment.push(("NOTIFY_SOCKET", path.into()));
    london.launch();
    assert_eq!(next_notification(), "READY=1");
    london.feed(&["put", "INBOX"], b"at once").ok();
    london.stop();
    assert_eq!(next_notification(), "STOPPING=1");
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let ([mut london, paris], _net) = Net::new(["LONDON", "PARIS"]);
    london.link_to(&paris, "", "");
    london.environment.push(("XMITQ_LOG_FORMAT", "JSON".into()));
    london.start();
    london.await_log("will retry");
    london.edit("name =", "\"na\\u001bme\" =");
    london.run(&["reload"]);
    london.stop();
    let lines = json_lines(&london.log());
    let retry =
        lines.iter().find(|line| line["channel"] == CHANNEL && line["level"] == "warn").unwrap();
    assert!(retry["message"].as_str().unwrap().starts_with("will retry: cannot connect"));
    assert!(humantime::parse_rfc3339(retry["time"].as_str().unwrap()).is_ok());

    let refused = london.run(&["run", "--log-format", "json"]).fails(2, &["xmitq.toml"]);
    let [line] = &json_lines(&refused.stderr)[..] else { panic!("{}", refused.stderr) };
    assert_eq!(line["level"], "error");
}

#[test]
fn a_volume_that_is_not_mounted_gets_no_new_store() {
    let ([mut london], _net) = Net::new(["LONDON"]);
    let data = london.dir.join("data");
    let away = london.dir.join("away");
    london.start();
    london.feed(&["put", "INBOX"], b"kept").ok();
    london.stop();
    london.append("[store]\ncreate = false");
    std::fs::rename(&data, &away).unwrap();
    london.run(&["run"]).fails(1, &["create = false", "mount"]);
    assert!(!data.exists());
    std::fs::create_dir(&data).unwrap();
    london.run(&["run"]).fails(1, &["create = false"]);
    assert_has(&london.run(&["check"]).ok().stderr, &["warning", "create = false"]);
    assert_eq!(data.read_dir().unwrap().count(), 0);
    std::fs::rename(&away, &data).unwrap();
    london.start();
    assert_eq!(bodies(&london.get_all("INBOX")), ["kept"]);
}

#[test]
fn an_agent_that_has_run_makes_a_new_store_only_when_told_to() {
    let ([mut london], _net) = Net::new(["LONDON"]);
    let data = london.dir.join("data");
    london.start();
    london.stop();
    std::fs::remove_dir_all(&data).unwrap();
    london.sh("run").fails(1, &["has run before", "delete", "xmitq-LONDON.started"]);
    assert_has(&london.sh("check").ok().stderr, &["has run before"]);
    london.environment = vec![("XMITQ_STATE_DIR", london.dir.join("state").into())];
    london.launch();
    assert_eq!(london.await_exit(), Some(1));
    london.environment.clear();
    london.allow_new_store();
    london.start();
    london.stop();
    std::fs::remove_dir_all(&data).unwrap();
    london.sh("run").fails(1, &["has run before"]);
    london.append("[store]\ncreate = true");
    london.start();
}

#[test]
fn the_store_is_remembered_in_the_state_folder_or_the_log_says_that_it_cannot_be() {
    let ([mut london], net) = Net::new(["LONDON"]);
    london.environment = vec![("XMITQ_STATE_DIR", london.dir.join("xmitq.toml/below").into())];
    london.start();
    london.stop();
    assert_has(&london.log(), &["cannot write the file that records that this agent has a store"]);
    london.environment = vec![("XMITQ_STATE_DIR", net.dir.path().join("state").into())];
    london.start();
    london.stop();
    std::fs::remove_dir_all(london.dir.join("data")).unwrap();
    london.launch();
    assert_eq!(london.await_exit(), Some(1));
    assert_has(&london.log(), &["state/xmitq-LONDON.started"]);
}

#[test]
fn a_body_that_has_been_got_is_in_no_backup_and_leaves_the_store() {
    let ([mut london], _net) = Net::new(["LONDON"]);
    london.start();
    london.sh("put INBOX SECRET").ok();
    let large = format!("SECRET{0}\nstays{0}\n", " ".repeat(100_000));
    london.feed(&["put", "INBOX", "--lines", "--atomic"], large.as_bytes()).ok();
    london.sh("get INBOX --count 2").ok();
    london.sh("backup copy").ok();
    until("it has left the files", || !london.store_contains("SECRET"));
    london.stop();
    london.copy_data("copy", "data");
    assert!(!london.store_contains("SECRET") && london.store_contains("stays"));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let dir = tempfile::tempdir().unwrap();
    let run = |args: &[&str]| xmitq(dir.path(), args, b"").text();
    let complete = |words: &str, at: usize| {
        let call = format!(
            "COMP_WORDS=({words}); COMP_CWORD={at}; _xmitq xmitq \"${{COMP_WORDS[{at}]}}\" \
             \"${{COMP_WORDS[{at}-1]}}\""
        );
        let script = dir.path().join("script");
        std::fs::write(
            &script,
            format!("{}\n{call}; echo ${{COMPREPLY[*]}}", run(&["completions", "bash"])),
        )
        .unwrap();
        String::from_utf8(Command::new("bash").arg(script).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("xmitq ex", 1), "exit\n");
    assert_eq!(complete("xmitq dlq replay --fo", 3), "--force\n");
    assert_has(&run(&["completions", "Zsh"]), &["#compdef xmitq", "--dedupe-key"]);
    assert_has(&run(&["man"]), &[".TH xmitq 1", "xmitq\\-channel(1)", "XMITQ_CONFIG"]);
    run(&["man", "--dir", "pages"]);
    assert_has(
        &std::fs::read_to_string(dir.path().join("pages/xmitq-dlq-replay.1")).unwrap(),
        &["force"],
    );
    assert!(!dir.path().join("pages/xmitq-exit-helper.1").exists());
}
