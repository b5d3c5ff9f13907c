//! Tests of libraries that cannot be used. Each cause has a message of its own.

use crate::support::*;
use std::fs;
use std::path::Path;

fn compile_broken(flags: &[&str], to: &Path) {
    compile("tests/agents/libraries/broken.c", flags, to);
}

/// Asserts that `check` and the status both explain the problem, that nothing moves, and that a
/// good library then fixes it. `make` writes the bad library.
#[track_caller]
fn assert_refused(explanation: &[&str], make: impl FnOnce(&Path)) {
    let pair = Pair::with("message_exits = [\"mine\"]", "");
    let path = pair.london.dir.join("exits/mine.so");
    make(&path);
    let checked = pair.london.run(&["check"]).fails(2, explanation);
    assert_has(&checked.stderr, &["exit mine ", "xmitq.toml:21", "help: "]);
    let pair = pair.started();
    pair.send("a\n");
    pair.london.await_state("retrying", explanation);
    assert_eq!(
        (&pair.paris.channel()["state"], pair.paris.depth("INBOX")),
        (&"inactive".into(), 0)
    );

    fs::remove_file(path.with_file_name("libmine.so")).ok();
    pair.london.install_exit("stamp");
    fs::rename(path.with_file_name("stamp.so"), path).unwrap();
    assert_eq!(pair.delivered()[0]["properties"]["sent_by"], "LONDON/LONDON.TO.PARIS");
}

#[test]
fn a_missing_library_is_refused() {
    assert_refused(&["was not found", "exits` does not contain mine.so"], |_| {});
    assert_refused(&["was not found", "did you mean mina?"], |path| {
        fs::write(path.with_file_name("libmina.so"), "").unwrap()
    });
}

#[test]
fn a_file_that_is_not_a_library_is_refused() {
    let explained = |what| ["is not a shared library", what];
    assert_refused(&explained("not in a recognised library format"), |path| {
        fs::write(path, "int main(void) { return 0; }\n").unwrap()
    });
    assert_refused(&explained("not in a recognised library format"), |path| {
        fs::write(path, "").unwrap()
    });
    assert_refused(&explained("an object file"), |path| compile_broken(&["-c"], path));
    assert_refused(&explained("an executable program"), |path| compile_broken(&[], path));
    assert_refused(&explained("truncated"), |path| {
        compile_broken(&["-shared", "-DNO_HOOK"], path);
        fs::write(path, &fs::read(path).unwrap()[..5000]).unwrap();
    });
}

#[test]
fn a_library_that_lacks_a_dependency_is_refused() {
    assert_refused(&["has a missing dependency", "libhelper.so"], |path| {
        let elsewhere = tempfile::tempdir().unwrap();
        compile_broken(&["-shared", "-DHELPER"], &elsewhere.path().join("libhelper.so"));
        compile_broken(
            &[
                "-shared",
                "-DNEEDS_HELPER",
                &format!("-L{}", elsewhere.path().display()),
                "-lhelper",
            ],
            path,
        );
    });
    assert_refused(
        &["has a missing dependency", "exits/mine.so: undefined symbol: helper"],
        |path| compile_broken(&["-shared", "-DNEEDS_HELPER"], path),
    );
}

#[test]
fn a_library_that_lacks_the_entry_symbol_is_refused() {
    assert_refused(&["has no entry point", "xmitq_exit_entry"], |path| {
        compile_broken(&["-shared", "-DHELPER"], path)
    });
}

#[test]
fn a_library_for_another_version_is_refused() {
    assert_refused(&["uses version 99", "this xmitq supports version 1"], |path| {
        compile_broken(&["-shared", "-DOTHER_VERSION"], path)
    });
}

#[test]
fn a_library_that_describes_itself_badly_is_refused() {
    assert_refused(&["returned NULL"], |path| {
        compile_broken(&["-shared", "-DNO_DESCRIPTION"], path)
    });
    assert_refused(&["too small"], |path| compile_broken(&["-shared", "-DTOO_SMALL"], path));
    assert_refused(&["has no message hook"], |path| {
        compile_broken(&["-shared", "-DNO_HOOK"], path)
    });
}

#[test]
fn a_name_with_two_meanings_is_refused() {
    assert_refused(&["matches two files"], |path| {
        for path in [path, &path.with_file_name("libmine.so")] {
            fs::write(path, "").unwrap();
        }
    });
    let pair = Pair::with("send_receive_exits = [\"compress\"]", "");
    fs::write(pair.london.dir.join("exits/compress.so"), "").unwrap();
    pair.london
        .run(&["check"])
        .fails(2, &["is a built-in exit, but the file", "has the same name"]);
}

#[test]
fn a_receiver_without_its_exit_takes_nothing_and_says_so_at_both_ends() {
    let pair = Pair::with("", "message_exits = [\"late\"]").started();
    pair.send("a\n");
    pair.paris.await_state("retrying", &["exit late was not found"]);
    pair.london.await_state(
        "retrying",
        &["cannot run on PARIS for partner LONDON, because an exit cannot be loaded"],
    );
    pair.paris.install_exit("stamp");
    fs::rename(pair.paris.dir.join("exits/stamp.so"), pair.paris.dir.join("exits/liblate.so"))
        .unwrap();
    assert_eq!(pair.delivered()[0]["properties"]["received_by"], "PARIS/LONDON.TO.PARIS");
}

#[test]
fn check_finds_every_bad_setting_at_once() {
    let keys = "send_receive_exits = [{ name = \"compress\", level = 0 }]\n\
         retry_exit = { name = \"schedule\", delays_ms = [\"soon\"] }";
    let pair = Pair::with(
        "message_exits = [{ name = \"stamp\", nte = \"x\" }, { name = \"stamp\", \
         note = { env = \"XMITQ_UNSET\" } }]",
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
