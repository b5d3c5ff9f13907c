//! Tests of `exit new`, `exit test` and `exit list`, in a folder with no agent and no checkout.

use crate::support::*;
use serde_json::json;
use std::fs;
use std::path::Path;
use std::process::Command;

fn run_exit_command(dir: &Path, args: &str) -> CommandResult {
    xmitq(dir, &["exit"].into_iter().chain(args.split(' ')).collect::<Vec<_>>(), b"")
}

/// Runs a compiler, and asserts that it gives no warning.
fn build(dir: &Path, line: &str) {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output =
        command.args(words).current_dir(dir).env_remove("CARGO_TARGET_DIR").output().unwrap();
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !diagnostics.contains("warning"), "{diagnostics}");
}

fn assert_starter_works(dir: &Path, library: &str) {
    assert_has(
        &run_exit_command(dir, &format!("test {library}")).text(),
        &["checked_by", "passed"],
    );
    run_exit_command(dir, &format!("test {library} --set limit=3 --text four"))
        .fails(1, &["the body is larger than 3 bytes"]);
    run_exit_command(dir, &format!("test {library} --set limit=lots")).fails(1, &["limit"]);
    run_exit_command(dir, &format!("test {library} --set limt=3"))
        .fails(2, &["did you mean `limit`?"]);
}

#[test]
fn a_new_c_project_builds_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    run_exit_command(dir.path(), "new mine --lang c").ok();
    run_exit_command(dir.path(), "new mine --lang c").fails(2, &["will not be overwritten"]);
    run_exit_command(dir.path(), "new library --lang c").fails(2, &["cannot start with `lib`"]);
    run_exit_command(dir.path(), "new sign --lang c").fails(2, &["already uses that name"]);
    // This is the command of its Makefile. The tests cannot assume that make is installed.
    build(&dir.path().join("mine"), "cc -Wall -Wextra -shared -fPIC -o mine.so mine.c");
    assert_starter_works(dir.path(), "mine/mine.so");
}

#[test]
fn a_new_rust_project_builds_as_it_is_and_its_panics_are_caught() {
    let dir = tempfile::tempdir().unwrap();
    run_exit_command(dir.path(), "new my-exit --lang rust").ok();
    let project = dir.path().join("my-exit");
    let library = "target/debug/libmy_exit.so";
    build(&project, "cargo build --offline --all-targets");
    assert_starter_works(&project, library);
    run_exit_command(&project, &format!("test {library} --set limit=9 --set limit=3"))
        .fails(1, &["a single value"]);

    let source = fs::read_to_string(project.join("src/lib.rs")).unwrap();
    let panicking = source.replace(
        "message.set_property(",
        "assert!(self.limit == 0, \"oh dear\");\nmessage.set_property(",
    );
    fs::write(project.join("src/lib.rs"), panicking).unwrap();
    build(&project, "cargo build --offline");
    run_exit_command(&project, &format!("test {library} --no-isolate"))
        .fails(1, &["closed the channel", "oh dear"]);
}

#[test]
fn test_passes_what_gives_the_input_back() {
    let pair = Pair::with("# \"checksum\" \"allowlist\" \"schedule\"", "");
    pair.london.new_key("k", "secret");
    pair.london.new_key("ed", "ed25519");
    for args in [
        "checksum",
        "exits/allowlist.so --set addresses=127.0.0.1 --set token=sesame",
        "schedule --set delays_ms=1 --set delays_ms=20",
        "compress --sender algorithm=zstd --file xmitq.toml",
        "encrypt --set key_file=k.key",
        "sign --sender key_file=ed.key --receiver key_file=ed.pub",
        "auth --set key_file=k.key",
        "convert --sender to=IBM500 --receiver to=UTF-8 --text Größe",
        "convert --set to=IBM500 --text Größe --one-way",
        "backoff",
        "route --set rules=[{set={seen=true}}]",
    ] {
        assert_has(
            &run_exit_command(&pair.london.dir, &format!("test {args}")).text(),
            &["passed"],
        );
    }
}

#[test]
fn test_fails_what_does_not() {
    let pair = Pair::with("# \"probe\"", "");
    let dir = &pair.london.dir;
    compile_faulty_exit(&["SEGFAULT"], &dir.join("crash.so"));
    compile_faulty_exit(&["HANG"], &dir.join("hang.so"));
    for (args, explanation) in [
        (
            "probe --kind segment --set send=replace --set reserve=5",
            "`receive` hook must undo what its `send` hook does",
        ),
        ("convert --set to=IBM500 --text Größe", "--one-way"),
        ("crash.so --kind message --text poison", "crashed with SIGSEGV"),
        ("crash.so --set in=end", "in its end hook"),
        ("hang.so --set in=send --timeout 200ms", "hung for more than"),
    ] {
        run_exit_command(dir, &format!("test {args}")).fails(1, &[explanation]);
    }
    run_exit_command(dir, "test audit").fails(2, &["--set file=FILE"]);
    assert!(!dir.join("audit.jsonl").exists());
}

#[test]
fn list_shows_built_ins_libraries_and_what_does_not_load() {
    let pair = Pair::with("# \"probe\"", "");
    let dir = &pair.london.dir;
    compile_faulty_exit(&["ABORT", "AT_LOAD"], &dir.join("exits/crash.so"));
    let listed = run_exit_command(dir, "list --json").json();
    let entry = |name: &str| listed.iter().find(|entry| entry["name"] == name).unwrap();
    assert_eq!(listed.len(), 11);
    assert_eq!(entry("compress")["kinds"], json!(["send", "receive", "message"]));
    let hash = sha256(&fs::read(dir.join("exits/probe.so")).unwrap());
    assert_eq!(json!([entry("probe")["version"], entry("probe")["sha256"]]), json!(["7.7", hash]));
    assert_has(entry("crash")["error"].as_str().unwrap(), &["SIGABRT"]);
    assert_has(&run_exit_command(dir, "list").text(), &["built in", &hash[..12], "exits/probe.so"]);
}
