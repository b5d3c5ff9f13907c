//! Libraries that cannot be used, each with a message of its own.

use crate::support::*;
use std::fs;
use std::path::Path;

fn broken(flags: &[&str], to: &Path) {
    compile("tests/agents/libraries/broken.c", flags, to);
}

/// `check` and the status both explain it, nothing moves, and a good library then heals it.
#[track_caller]
fn assert_refused(explanation: &[&str], make: impl FnOnce(&Path)) {
    let pair = Pair::with("message_exits = [\"mine\"]", "");
    let path = pair.london.dir.join("exits/mine.so");
    make(&path);
    let checked = pair.london.run(&["check"]).fails(2, explanation);
    assert_has(&checked.err, &["exit mine ", "xmitq.toml:21", "help: "]);
    let pair = pair.started();
    pair.send("a\n");
    pair.london.await_state("retrying", explanation);
    assert_eq!(
        (&pair.paris.channel()["state"], pair.paris.depth("INBOX")),
        (&"inactive".into(), 0)
    );

    fs::remove_file(path.with_file_name("libmine.so")).ok();
    pair.london.install("stamp");
    fs::rename(path.with_file_name("stamp.so"), path).unwrap();
    assert_eq!(pair.delivered()[0]["properties"]["sent_by"], "LONDON/LONDON.TO.PARIS");
}

#[test]
fn missing() {
    assert_refused(&["is missing", "exits has no mine.so"], |_| {});
    assert_refused(&["is missing", "did you mean mina?"], |path| {
        fs::write(path.with_file_name("libmina.so"), "").unwrap()
    });
}

#[test]
fn not_a_library() {
    let explained = |what| ["is not a shared library", what];
    assert_refused(&explained("some other kind of file"), |path| {
        fs::write(path, "int main(void) { return 0; }\n").unwrap()
    });
    assert_refused(&explained("some other kind of file"), |path| fs::write(path, "").unwrap());
    assert_refused(&explained("an object file"), |path| broken(&["-c"], path));
    assert_refused(&explained("a program"), |path| broken(&[], path));
    assert_refused(&explained("cut short"), |path| {
        broken(&["-shared", "-DNO_HOOK"], path);
        fs::write(path, &fs::read(path).unwrap()[..5000]).unwrap();
    });
}

#[test]
fn lacks_a_dependency() {
    assert_refused(&["lacks a dependency", "libhelper.so"], |path| {
        let elsewhere = tempfile::tempdir().unwrap();
        broken(&["-shared", "-DHELPER"], &elsewhere.path().join("libhelper.so"));
        broken(
            &[
                "-shared",
                "-DNEEDS_HELPER",
                &format!("-L{}", elsewhere.path().display()),
                "-lhelper",
            ],
            path,
        );
    });
    assert_refused(&["lacks a dependency", "exits/mine.so: undefined symbol: helper"], |path| {
        broken(&["-shared", "-DNEEDS_HELPER"], path)
    });
}

#[test]
fn lacks_the_entry_symbol() {
    assert_refused(&["lacks the entry symbol", "xmitq_exit_entry"], |path| {
        broken(&["-shared", "-DHELPER"], path)
    });
}

#[test]
fn speaks_another_version() {
    assert_refused(&["speaks version 99", "this xmitq speaks version 1"], |path| {
        broken(&["-shared", "-DOTHER_VERSION"], path)
    });
}

#[test]
fn describes_itself_badly() {
    assert_refused(&["returned NULL"], |path| broken(&["-shared", "-DNO_DESCRIPTION"], path));
    assert_refused(&["too small"], |path| broken(&["-shared", "-DTOO_SMALL"], path));
    assert_refused(&["has no message hook"], |path| broken(&["-shared", "-DNO_HOOK"], path));
}

#[test]
fn a_name_with_two_meanings() {
    assert_refused(&["could be either"], |path| {
        [path, &path.with_file_name("libmine.so")]
            .iter()
            .for_each(|path| fs::write(path, "").unwrap());
    });
    let pair = Pair::with("send_receive_exits = [\"compress\"]", "");
    fs::write(pair.london.dir.join("exits/compress.so"), "").unwrap();
    pair.london.run(&["check"]).fails(2, &["is built in, and is also the library"]);
}

#[test]
fn a_receiver_without_its_exit_takes_nothing_and_says_so_at_both_ends() {
    let pair = Pair::with("", "message_exits = [\"late\"]").started();
    pair.send("a\n");
    pair.paris.await_state("retrying", &["exit late is missing"]);
    pair.london.await_state(
        "retrying",
        &["does not run on PARIS for LONDON, because an exit cannot be loaded"],
    );
    pair.paris.install("stamp");
    fs::rename(pair.paris.dir.join("exits/stamp.so"), pair.paris.dir.join("exits/liblate.so"))
        .unwrap();
    assert_eq!(pair.delivered()[0]["properties"]["received_by"], "PARIS/LONDON.TO.PARIS");
}

#[test]
fn check_finds_every_bad_setting_at_once() {
    let keys = "send_receive_exits = [{ name = \"compress\", level = 0 }]\nretry_exit = { name = \"schedule\", delays_ms = [\"soon\"] }";
    let pair = Pair::with(
        "message_exits = [{ name = \"stamp\", nte = \"x\" }, { name = \"stamp\", note = { env = \"XMITQ_UNSET\" } }]",
        keys,
    );
    pair.london
        .run(&["check"])
        .fails(2, &["has no setting `nte`", "did you mean `note`?", "XMITQ_UNSET"]);
    pair.paris.run(&["check"]).fails(2, &["`level` must be", "entry 1 of delays_ms"]);
}

#[test]
fn overwriting_a_loaded_library_does_not_touch_the_running_code() {
    let pair = Pair::with("message_exits = [\"stamp\"]", "").started();
    pair.london.await_state("running", &[]);
    fs::write(pair.london.dir.join("exits/stamp.so"), "gone").unwrap();
    pair.send("a\n");
    assert!(pair.delivered()[0]["properties"]["sent_by"].is_string());
}
