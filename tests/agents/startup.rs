//! Tests of `init`, of `check`, and of what keeps `run` from starting.

use crate::support::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[test]
fn init_writes_folders_that_check_and_overwrites_nothing() {
    let pair = Pair::new();
    assert_has(
        &pair.paris.run(&["check"]).text(),
        &["is valid: agent PARIS, 3 queues, 2 channels"],
    );
    for key in ["ca.key", "london/certs/london.key"] {
        assert_eq!(
            fs::metadata(pair.dir.path().join(key)).unwrap().permissions().mode() & 0o077,
            0
        );
    }
    assert!(!pair.london.dir.join("certs/ca.key").exists());
    let init = |dir, first, second| xmitq(pair.dir.path(), &["init", dir, first, second], b"");
    init(".", "LONDON=a:1", "ROME=b:1").fails(2, &["never overwrites files"]);
    init("new", "A=a:1", "a=b:1").fails(2, &["the same name, ignoring letter case"]);
    init("new", "A=a:1", "B=a:1").fails(2, &["a different port"]);
    init("new", "A=a", "B=b:1").fails(2, &["HOST:PORT"]);
    init("new", "../A=a:1", "B=b:1").fails(2, &["cannot contain /"]);
    assert!(!pair.dir.path().join("new").exists() && !pair.dir.path().join("rome").exists());
}

#[test]
fn a_mistake_in_the_file_shows_its_line_and_remedy() {
    let pair = Pair::new();
    pair.london.add_keys("INBOX", "max_dept = 5");
    for command in ["check", "run"] {
        pair.london.run(&[command]).fails(
            2,
            &["xmitq.toml:13\n", "| max_dept = 5\n   | ^^^^^^^^\n", "did you mean `max_depth`?"],
        );
    }
    pair.london
        .run(&["check", "-c", "absent.toml"])
        .fails(2, &["cannot read absent.toml", "xmitq init"]);
}

#[test]
fn a_file_as_windows_saves_it_works() {
    let pair = Pair::new();
    for file in ["xmitq.toml", "certs/london.pem", "certs/london.key", "certs/ca.pem"] {
        let path = pair.london.dir.join(file);
        let text = fs::read_to_string(&path).unwrap().replace("\"sender\"", "\"Sender\"");
        fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    let pair = pair.started();
    pair.send("a\n");
    pair.assert_delivered("a\n");
}

#[test]
fn certificates_that_cannot_be_used_are_named() {
    let faults = [
        ("certs/london.pem", "certs/absent.pem", "cannot read the certificate certs/absent.pem"),
        ("certs/ca.pem", "certs", "cannot read the certificate certs"),
        (
            "certs/london.pem",
            "certs/london.key",
            "certs/london.key does not contain a valid certificate",
        ),
        (
            "certs/london.key",
            "certs/london.pem",
            "certs/london.pem does not contain a valid private key",
        ),
        (
            "certs/london.key",
            "../ca.key",
            "../ca.key does not match the certificate certs/london.pem",
        ),
    ];
    for (from, to, explanation) in faults {
        let pair = Pair::new();
        pair.london.edit(from, to);
        for command in ["check", "run"] {
            let result = pair.london.run(&[command]).fails(2, &[explanation, "xmitq.toml:"]);
            assert!(!result.stderr.contains("PRIVATE KEY"));
        }
    }
}

#[test]
fn a_port_or_a_data_directory_in_use_is_explained_and_left_alone() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.london.run(&["run"]).fails(1, &["another agent is using the data directory `data`"]);
    pair.paris.edit(&format!(":{}\"", pair.paris.port), &format!(":{}\"", pair.london.port));
    pair.paris.run(&["run"]).fails(1, &["cannot listen on 127.0.0.1", "in use", "change `listen`"]);
    pair.send("still served\n");
}

#[test]
fn a_queue_that_holds_messages_cannot_be_defined_away() {
    let mut pair = Pair::new();
    pair.london.start();
    pair.london.run(&["put", "INBOX", "a"]).ok();
    pair.london.stop();
    pair.london.edit("name = \"INBOX\"", "name = \"OTHER\"");
    pair.london.run(&["run"]).fails(2, &["INBOX still contains 1 message"]);
    pair.london.edit("name = \"OTHER\"", "name = \"INBOX\"");
    pair.london.start();
    assert_eq!(bodies(&pair.london.get_all("INBOX")), ["a"]);
}

#[test]
fn commands_reach_an_agent_in_a_deep_folder_from_anywhere() {
    let mut pair = Pair::new();
    pair.london.add_keys("LONDON", &format!("data_dir = \"{}\"", "deep/".repeat(40)));
    pair.london.start();
    xmitq(pair.dir.path(), &["-c", "london/xmitq.toml", "put", "INBOX", "a"], b"").ok();
    assert_eq!(
        xmitq(pair.dir.path(), &["get", "INBOX", "-c", "london/xmitq.toml"], b"").text(),
        "a"
    );
}

#[test]
fn messages_are_private_even_in_a_folder_that_is_not() {
    let mut pair = Pair::new();
    fs::create_dir(pair.london.dir.join("data")).unwrap();
    pair.london.start();
    for name in ["store.db", "store.db-wal", "content"] {
        let mode =
            fs::metadata(pair.london.dir.join("data").join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[test]
fn check_warns_of_a_permission_that_can_allow_nothing() {
    let pair = Pair::with("", "user = \"mover\"\nallow_queues = [\"INBX\", \"INBOX\", \"NEW*\"]");
    let warnings = pair.paris.sh("check").ok().stderr;
    assert_has(&warnings, &["mover, who has no [[access]] entry", "has INBX in `allow_queues`"]);
    assert_eq!(warnings.lines().count(), 2);
}
