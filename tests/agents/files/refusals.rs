//! Tests of files and messages that must not be delivered, and of lost messages.

use super::*;
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::net::UnixListener;
use xmitq_core::message::fields::WriteFields;

/// Puts a message as a program that imitates an agent would. It is given as tags and their data.
fn put_forged(agent: &Agent, to: &str, message_type: &str, fields: &[(u64, &[u8])]) {
    let mut body = Vec::new();
    fields.iter().for_each(|(tag, data)| body.field(*tag, data));
    agent.feed(&["put", to, "--type", message_type, "--reply-to", "INBOX"], &body).ok();
}

#[test]
fn a_bad_file_fails_alone_and_stays() {
    let pair = folder_pair("", "");
    let (london, paris) = (&pair.london, &pair.paris);
    for name in ["aux.txt", "good", "linked/file", "plain/file"] {
        london.place(format!("outbox/{name}"), name);
    }
    symlink("../certs/london.key", london.dir.join("outbox/link")).unwrap();
    symlink("../certs", london.dir.join("outbox/links")).unwrap();
    let _socket = UnixListener::bind(london.dir.join("outbox/socket")).unwrap();
    paris.place("inbox/plain", "a file");
    symlink("../exits", paris.dir.join("inbox/linked")).unwrap();
    let pair = pair.started();
    let (london, paris) = (&pair.london, &pair.paris);

    let failures = [
        ("aux.txt", "PARIS cannot store the file: its name is one that Windows reserves"),
        ("link", "it is a symbolic link"),
        ("linked/file", "linked in its path is a symbolic link"),
        ("links", "it is a symbolic link"),
        ("plain/file", "plain in its path is a file"),
        ("socket", "a device, a pipe or a socket"),
    ];
    for (name, cause) in failures {
        london.await_transfer(name, "failed", &[cause]);
    }
    london.await_names("outbox", &failures.map(|(name, _)| name));
    assert_eq!(paris.names_in("inbox"), ["good", "linked", "plain"]);
    assert_eq!(paris.names_in("exits").iter().find(|name| *name == "file"), None);
    paris.await_transfer("aux.txt", "failed", &["Windows reserves"]);

    fs::remove_dir_all(london.dir.join("outbox/linked")).unwrap();
    for name in ["aux.txt", "link", "links", "plain/file", "socket"] {
        fs::remove_file(london.dir.join("outbox").join(name)).unwrap();
    }
    london.place("outbox/last", "");
    london.await_healthy();
}

#[test]
fn forged_and_foreign_messages_write_nothing() {
    let pair = folder_pair("", "").started();
    let (london, paris) = (&pair.london, &pair.paris);
    let outside = paris.dir.join("escaped");
    let hash = hex::decode(sha256(b"x")).unwrap();
    let cases = [
        ("../escaped", 1, &hash[..], "leads out of the folder"),
        (outside.to_str().unwrap(), 1, &hash, "leads out of the folder"),
        ("short", 2, &hash, "do not add up to its size"),
        ("altered", 1, &[0; 32], "SHA-256 differs"),
    ];
    for (number, (name, size, hash, cause)) in (1..).zip(cases) {
        let chunk: [(_, &[u8]); _] = [
            (1, &[1]),
            (2, &[number; 32]),
            (4, name.as_bytes()),
            (5, &[size]),
            (7, hash),
            (9, b"x"),
        ];
        put_forged(london, "FILES@PARIS", "xmitq.file", &chunk);
        paris.await_transfer(name, "failed", &[cause]);
    }
    put_forged(london, "FILES@PARIS", "xmitq.file", &[(1, &[1])]);
    london.sh("put FILES@PARIS hello").ok();
    let dead = Json::from(paris.await_dead_letters(2)).to_string();
    assert_has(&dead, &["cannot be decoded", "it is not a part of a file", "hello"]);
    paris.sh("get FILES").fails(1, &["in_use"]);

    london.place("outbox/good", "good");
    london.await_names("outbox", &[]);
    assert_eq!(paris.names_in("inbox"), ["good"]);
    assert!(!outside.exists());
}

#[test]
fn a_receipt_needs_the_token_and_the_hash() {
    let mut pair = folder_pair("", "");
    pair.london.place("outbox/file", "precious");
    pair.london.start();
    pair.london.await_depth("PARIS", 1);
    let id = pair.london.sh("browse PARIS --json").json()[0]["id"].clone();
    let ticket = hex::decode(id.as_str().unwrap()).unwrap()[..32].to_vec();
    let guessed = [&ticket[..16], &[0; 16]].concat();
    let hash = hex::decode(sha256(b"precious")).unwrap();
    for (ticket, hash) in [(&guessed, &hash[..]), (&ticket, &[0; 32])] {
        let receipt: [(_, &[u8]); _] = [(1, &[5]), (2, ticket), (7, hash)];
        put_forged(&pair.london, "SYSTEM.FILE.RECEIPTS", "xmitq.file.receipt", &receipt);
    }
    pair.london.await_transfer("file", "failed", &["another file's SHA-256"]);
    assert_eq!(pair.london.names_in("outbox"), ["file"]);

    pair.london.reload();
    pair.london.await_depth("PARIS", 2);
    pair.paris.start();
    pair.london.await_names("outbox", &[]);
    pair.london.await_depth("PARIS", 0);
    pair.paris.await_depth("FILES", 0);
    assert_eq!(pair.paris.names_in("inbox"), ["file"]);
}

#[test]
fn a_transfer_recovers_from_lost_chunks_and_from_lost_receipts() {
    let mut pair = folder_pair("", "");
    let large = random_bytes(1, LARGE);
    pair.london.place("outbox/small", "small");
    pair.london.start();
    pair.london.await_depth("PARIS", 1);
    pair.london.place("outbox/large", &large);
    pair.london.await_depth("PARIS", 5);
    pair.london.sh("queue clear PARIS --all").ok();
    pair.paris.start();
    pair.london.await_names("outbox", &[]);
    assert!(pair.paris.read("inbox/large") == large);

    pair.paris.sh(&format!("channel stop {RETURN_CHANNEL}")).ok();
    pair.paris.await_depth("LONDON", 0);
    pair.london.place("outbox/taken", "taken");
    pair.paris.await_depth("LONDON", 1);
    fs::remove_file(pair.paris.dir.join("inbox/taken")).unwrap();
    pair.paris.sh("queue clear LONDON --all").ok();
    pair.paris.sh(&format!("channel start {RETURN_CHANNEL}")).ok();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["large", "small"]);
}

#[test]
fn a_file_that_its_receiver_may_have_forgotten_is_not_sent_again() {
    let mut pair = folder_pair("", "");
    pair.london.preload("clock");
    pair.london.place("outbox/old", "perhaps delivered");
    pair.london.start();
    pair.london.await_depth("PARIS", 1);
    pair.london.sh("queue clear PARIS --all").ok();
    pair.london.place("clock", (61 * 24 * 3600).to_string());
    pair.paris.start();
    pair.london.await_warning(&["could not send 1 file", "find out whether the file arrived"]);
    pair.london.restart();
    pair.london.place("outbox/new", "");
    pair.london.await_transfer("new", "done", &[]);
    pair.london.await_names("outbox", &["old"]);
    assert_eq!(pair.paris.names_in("inbox"), ["new"]);
}

#[test]
fn a_partial_file_is_checked_after_a_restart_and_orphans_are_removed() {
    let mut pair = folder_pair("", "");
    pair.paris.add_keys(RETURN_CHANNEL, "start = 'manual'");
    let large = random_bytes(1, LARGE);
    pair.london.place("outbox/large", &large);
    pair = pair.started();
    until("a part is stored", || {
        pair.paris.transfers().iter().any(|row| row["bytes"] == FIRST_WINDOW)
    });
    pair.paris.kill();
    let partial = files_below(&pair.paris.dir.join("inbox")).remove(0);
    assert!(is_hidden(&partial));
    fs::copy(&partial, partial.with_extension("orphan.part")).unwrap();
    fs::File::options().write(true).open(&partial).unwrap().write_all_at(b"damage", 1000).unwrap();
    pair.paris.start();
    pair.paris.sh(&format!("channel start {RETURN_CHANNEL}")).ok();
    pair.london.await_log("SHA-256 differs");
    pair.london.reload();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["large"]);
    assert!(pair.paris.read("inbox/large") == large);
}

#[test]
fn a_partial_file_is_removed_after_a_week_or_with_its_folder() {
    for removes_folder in [false, true] {
        let mut pair = folder_pair("", "");
        pair.paris.add_keys(RETURN_CHANNEL, "start = 'manual'");
        pair.paris.preload("clock");
        pair.london.place("outbox/large", random_bytes(1, LARGE));
        let pair = pair.started();
        until("a part is stored", || {
            pair.paris.transfers().iter().any(|row| row["bytes"] == FIRST_WINDOW)
        });
        if removes_folder {
            pair.paris.edit("[[folder]]\nreceive = 'FILES'\ninto = 'inbox'", "");
            pair.paris.reload();
        } else {
            pair.paris.place("clock", (8 * 24 * 3600).to_string());
        }
        pair.paris.await_names("inbox", &[]);
    }
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_full_disk_fails_only_the_file_that_does_not_fit() {
    let pair = folder_pair("", "");
    let disk = Disk::at(&pair.paris, "inbox", 32);
    pair.london.place("outbox/huge", vec![1; 40 << 20]);
    pair.london.place("outbox/small", "fits");
    let pair = pair.started();
    pair.london.await_transfer(
        "huge",
        "failed",
        &["PARIS cannot store the file: the disk is too full"],
    );
    pair.london.await_names("outbox", &["huge"]);

    disk.fill();
    pair.london.place("outbox/later", "fits later");
    pair.london.await_transfer("later", "failed", &["the disk is too full"]);
    pair.paris.await_warning(&["cannot store the files from LONDON in", "free some space"]);
    pair.send("still running\n");
    assert_eq!(pair.paris.next("INBOX")["body"], "still running");
    disk.make_room();
    pair.london.await_names("outbox", &["huge"]);
    pair.paris.await_names("inbox", &["later", "small"]);
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn a_sent_file_is_moved_to_another_disk_once_that_has_room() {
    let pair = folder_pair("move_to = 'sent'", "");
    let disk = Disk::at(&pair.london, "sent", 32);
    disk.fill();
    let large = random_bytes(1, LARGE);
    pair.london.place("outbox/large", &large);
    let pair = pair.started();
    pair.london.await_warning(&["cannot remove 1 sent file", "cannot be moved to"]);
    disk.make_room();
    pair.london.await_names("outbox", &[]);
    assert_eq!(pair.london.names_in("sent"), ["large"]);
    assert!(pair.london.read("sent/large") == large);
    assert_eq!(pair.paris.names_in("inbox"), ["large"]);
}
