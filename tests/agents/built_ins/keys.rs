//! Tests of `xmitq key new`, and of how exits read their keys.

use super::*;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

#[test]
fn a_new_key_is_private_and_overwrites_nothing() {
    let pair = Pair::new();
    let agent = &pair.london;
    assert_ne!(agent.new_key("a", "secret"), agent.new_key("b", "ed25519"));
    for file in ["a.key", "b.key"] {
        let before = fs::read(agent.dir.join(file)).unwrap();
        assert_eq!(agent.dir.join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        agent.run(&["key", "new", file]).fails(2, &["never overwritten"]);
        assert_eq!(fs::read(agent.dir.join(file)).unwrap(), before);
    }
    agent.run(&["key", "new", "b.other", "--kind", "x25519"]).fails(2, &["b.pub already exists"]);
}

#[test]
fn a_key_is_the_same_however_it_is_saved_or_named() {
    let settings = [
        "key_file = \"{partner}.key\"",
        "key = { file = \"PARIS.key\" }",
        "key = { env = \"THE_KEY\" }",
    ];
    for setting in settings {
        let pair = Pair::with(&format!("message_exits = [{{ name = \"sign\", {setting} }}]"), "");
        let id = pair.london.new_key("PARIS", "secret");
        let path = pair.london.dir.join("PARIS.key");
        let key = fs::read_to_string(&path).unwrap().trim().to_owned();
        for saved in [key.clone(), format!("\u{feff}\r\n{}\r\n\r\n", key.to_uppercase())] {
            fs::write(&path, saved).unwrap();
            let mut check = Command::new(env!("CARGO_BIN_EXE_xmitq"));
            check
                .arg("check")
                .current_dir(&pair.london.dir)
                .env("THE_KEY", &key)
                .env_remove("XMITQ_CONFIG");
            let output = CommandResult::wait_for(
                check.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
            )
            .text();
            assert!(output.contains(&id) && !output.contains(&key), "{output}");
        }
    }
}

#[test]
fn a_key_that_cannot_serve_is_explained_and_not_shown() {
    let cases = [
        ("name = \"sign\"", "`key_file` is missing"),
        ("name = \"sign\", key_file = \"none\"", "none"),
        ("name = \"sign\", key_file = \"short\"", "does not contain a supported key"),
        ("name = \"sign\", key_file = \"ed.pub\"", "contains a public Ed25519 key"),
        ("name = \"encrypt\", key_file = \"ed.key\"", "contains a private Ed25519 key"),
        ("name = \"sign\", key = \"sesame\"", "must not be written in the configuration"),
        (
            "name = \"sign\", key_file = \"ed.key\", unknown_key = \"reject\"",
            "except in `message_exits` at the receiving end",
        ),
        ("name = \"sign\", key_file = \"ed.key\", isolate = true", "`isolate`"),
    ];
    let key = "5e".repeat(32);
    let pasted = format!("name = \"sign\", key_file = \"{key}\"");
    for (settings, explanation) in
        cases.into_iter().chain([(&*pasted, "contains a key instead of a path")])
    {
        let pair = Pair::with(&format!("message_exits = [{{ {settings} }}]"), "");
        pair.london.new_key("ed", "ed25519");
        fs::write(pair.london.dir.join("short"), "sesame").unwrap();
        let output = pair.london.run(&["check"]).fails(2, &[explanation, "help: "]).stderr;
        assert!(!output.contains("sesame") && !output.contains(&key), "{output}");
    }
}
