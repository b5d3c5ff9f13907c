//! Tests of what watched folders send, and of how files appear.

use super::*;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::{Duration, UNIX_EPOCH};

#[test]
fn files_keep_their_names_and_times_and_then_leave_the_outbox() {
    let pair = Pair::new();
    pair.london.add_outbox("FILES@PARIS", "");
    pair.paris.add_inbox("inbox/{from}", "mode = '660'");
    let large = random_bytes(1, LARGE + 1);
    let time = UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789);
    let path = pair.london.place("outbox/2027/01/large.bin", &large);
    File::open(path).unwrap().set_modified(time).unwrap();
    pair.london.place("outbox/empty", "");
    pair.london.place("outbox/東京 \n\u{1b}[31m.csv", "tokyo");
    pair.london.place(OsStr::from_bytes(b"outbox/caf\xe9.csv"), "latin");
    let sent = contents(&pair.london.dir.join("outbox"));
    let unfinished = [".git/config", ".hidden", "report.csv.PART", "~$sheet.xlsx"];
    for name in unfinished {
        pair.london.place(format!("outbox/{name}"), "not yet");
    }
    let pair = pair.started();

    pair.london.await_names("outbox", &unfinished);
    assert!(contents(&pair.paris.dir.join("inbox/LONDON")) == sent);
    assert_eq!(pair.paris.names_in("inbox").len(), 4);
    let metadata = |path: &str| pair.paris.dir.join(path).metadata().unwrap();
    assert_eq!(metadata("inbox/LONDON/2027/01/large.bin").modified().unwrap(), time);
    let modes =
        ["inbox/LONDON/empty", "inbox/LONDON/2027"].map(|path| metadata(path).permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o660, 0o770]);

    let facts = format!("{} bytes, SHA-256 {}", large.len(), sha256(&large));
    pair.london.await_log(&format!("sent file 2027/01/large.bin to FILES@PARIS: {facts}"));
    pair.paris.await_log(&format!("received file 2027/01/large.bin from LONDON: {facts}"));
    for agent in [&pair.london, &pair.paris] {
        agent.await_transfer("caf\\xe9.csv", "done", &[]);
        let shown = agent.sh("file list").text() + &agent.log();
        assert!(shown.contains("東京 \\n\\u{1b}[31m.csv") && !shown.contains('\u{1b}'), "{shown}");
        agent.await_healthy();
    }
    assert_eq!([pair.london.file_count("sent"), pair.paris.file_count("received")], [4, 4]);
}

#[test]
fn a_taken_name_is_numbered_replaced_or_refused() {
    let pair = folder_pair("pattern = '*.csv'\nmove_to = 'outbox/sent'", "").started();
    let send = |content: &str| {
        let path = pair.london.place("outbox/sub/Sales.CSV", content);
        until("the file has left", || !path.exists());
    };
    pair.london.place("outbox/other.xml", "");
    send("one");
    send("two");
    assert_eq!(pair.paris.names_in("inbox"), ["sub/Sales.2.CSV", "sub/Sales.CSV"]);
    assert_eq!(pair.paris.read("inbox/sub/Sales.CSV"), b"one");

    pair.paris.append("if_exists = 'replace'");
    assert_has(&pair.paris.reload(), &["folders: changed"]);
    send("three");
    assert_eq!(pair.paris.read("inbox/sub/Sales.CSV"), b"three");

    pair.paris.edit("'replace'", "'refuse'");
    pair.paris.reload();
    pair.london.place("outbox/sub/Sales.CSV", "four");
    pair.london.await_transfer("sub/Sales.CSV", "failed", &["its name is taken", "try again"]);
    pair.london.await_warning(&["could not send 1 file", "sub/Sales.CSV"]);
    assert_eq!(pair.paris.read("inbox/sub/Sales.CSV"), b"three");
    fs::remove_file(pair.paris.dir.join("inbox/sub/Sales.CSV")).unwrap();
    pair.london.reload();
    let archive = ["sent/sub/Sales.2.CSV", "sent/sub/Sales.3.CSV", "sent/sub/Sales.4.CSV"];
    pair.london
        .await_names("outbox", &[&["other.xml"], &archive[..], &["sent/sub/Sales.CSV"]].concat());
    assert_eq!(pair.london.read("outbox/sent/sub/Sales.CSV"), b"one");
    assert_eq!(pair.paris.read("inbox/sub/Sales.CSV"), b"four");
    pair.london.await_healthy();
    assert_eq!(pair.paris.file_count("received"), 4);
}

#[test]
fn a_file_waits_until_it_is_renamed_into_place_or_has_settled_and_is_closed() {
    let pair = folder_pair("", "");
    pair.london.edit("'100ms'\n\n", "'1h'\n\n");
    fs::create_dir(pair.london.dir.join("outbox")).unwrap();
    fs::write(pair.london.dir.join("outbox/copied"), "half").unwrap();
    let pair = pair.started();
    // A rename is seen only once the watcher runs, so this repeats it.
    until("a renamed file is sent", || {
        pair.london.place("outbox/renamed", "whole");
        std::thread::sleep(Duration::from_millis(200));
        pair.paris.dir.join("inbox/renamed").exists()
    });
    assert!(pair.london.transfers().iter().all(|row| row["name"] == "renamed"));

    let mut file =
        File::options().append(true).open(pair.london.dir.join("outbox/copied")).unwrap();
    pair.london.edit("'1h'", "'100ms'");
    pair.london.reload();
    pair.london.await_transfer("copied", "waiting", &["open for writing"]);
    file.write_all(b" and half").unwrap();
    drop(file);
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.read("inbox/copied"), b"half and half");
}

#[test]
fn a_file_that_changes_on_its_way_arrives_only_as_the_new_version() {
    for keeps_time in [false, true] {
        let mut pair = folder_pair("", "");
        let path = pair.london.place("outbox/large", random_bytes(1, LARGE));
        pair.london.start();
        until("it is hashed", || {
            pair.london.transfers().iter().any(|row| row["sha256"].is_string())
        });
        pair.london.await_depth("PARIS", 4);

        let new = random_bytes(2, LARGE);
        let file = File::options().write(true).open(&path).unwrap();
        let time = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(&new, 0).unwrap();
        if keeps_time {
            file.set_modified(time).unwrap();
        }
        drop(file);
        pair.paris.start();
        pair.london.await_names("outbox", &[]);
        pair.paris.await_names("inbox", &["large"]);
        assert!(pair.paris.read("inbox/large") == new);
        pair.london.await_transfer("large", "failed", &["changed or replaced"]);
        pair.london.await_healthy();
    }
}

#[test]
fn only_the_version_that_was_confirmed_is_deleted() {
    let mut pair = folder_pair("", "");
    let replaced = pair.london.place("outbox/replaced", "old");
    let same = pair.london.place("outbox/same", "same");
    pair.london.start();
    pair.london.await_depth("PARIS", 2);
    pair.london.stop();

    let time = replaced.metadata().unwrap().modified().unwrap();
    pair.london.place("outbox/replaced", "new");
    File::open(&replaced).unwrap().set_modified(time).unwrap();
    fs::set_permissions(same, fs::Permissions::from_mode(0o444)).unwrap();
    let pair = pair.started();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["replaced", "replaced.2", "same"]);
    assert_eq!(pair.paris.read("inbox/replaced.2"), b"new");
}

#[test]
fn a_folder_that_is_missing_for_a_while_sends_nothing_twice() {
    let mut pair = folder_pair("", "");
    pair.london.place("outbox/file", "once");
    pair.london.start();
    pair.london.await_depth("PARIS", 1);
    let [outbox, away] = ["outbox", "away"].map(|name| pair.london.dir.join(name));
    fs::rename(&outbox, &away).unwrap();
    fs::create_dir_all(&outbox).unwrap();
    pair.paris.start();
    pair.london.await_warning(&["cannot remove 1 sent file", "mount the folder again"]);
    fs::rename(&away, &outbox).unwrap();
    pair.london.restart();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["file"]);
}

#[test]
fn transfers_follow_a_folder_that_is_renamed_and_tell_folders_of_one_name_apart() {
    let mut pair = folder_pair("", "");
    pair.london.add_keys("LONDON", "include = 'more/*.toml'");
    pair.london.place(
        "more/a.toml",
        "[[folder]]\nsend = 'outbox'\nto = 'FILES@PARIS'\nsettle_time = '100ms'",
    );
    pair.london.place("outbox/file", "first");
    pair.london.place("more/outbox/file", "other");
    pair.london.start();
    pair.london.await_depth("PARIS", 2);
    pair.london.stop();
    fs::rename(pair.london.dir.join("outbox"), pair.london.dir.join("renamed")).unwrap();
    pair.london.edit("send = 'outbox'", "send = 'renamed'");
    pair.london.start();
    pair.london.place("renamed/later", "");
    pair.london.await_transfer("later", "waiting", &[]);
    pair.paris.start();
    pair.london.await_names("renamed", &[]);
    pair.london.await_names("more/outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["file", "file.2", "later"]);
}

#[test]
fn a_source_that_is_away_for_a_while_continues_where_it_left_off() {
    let mut pair = Pair::new();
    pair.paris.add_inbox("inbox", "");
    let large = random_bytes(1, LARGE);
    pair.london.place("disk/large", &large);
    pair.london.start();
    pair.london.sh("file send disk/large --to FILES@PARIS").ok();
    pair.london.await_depth("PARIS", 4);
    let [disk, away] = ["disk", "away"].map(|name| pair.london.dir.join(name));
    fs::rename(&disk, &away).unwrap();
    pair.paris.start();
    pair.london.await_transfer("large", "failed", &["mount the folder again", "will try again"]);
    fs::rename(&away, &disk).unwrap();
    pair.london.reload();
    pair.paris.await_names("inbox", &["large"]);
    assert!(pair.paris.read("inbox/large") == large);
    assert!(pair.paris.channel()["bytes"].as_u64().unwrap() < LARGE as u64 + 10_000);
}
