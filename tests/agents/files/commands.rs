//! Tests of `xmitq file`.

use super::*;
use std::os::unix::fs::symlink;

#[test]
fn send_leaves_the_files_and_its_status_says_whether_all_were_confirmed() {
    let pair = Pair::new();
    pair.paris.add_inbox("inbox", "");
    let pair = pair.started();
    let london = &pair.london;
    for name in ["one", "tree/.hidden", "tree/sub/two"] {
        london.place(format!("docs/{name}"), name);
    }
    let sent = london.sh("file send docs/one docs/tree/ --to FILES@PARIS --wait").ok();
    assert_has(&sent.stderr, &["sent 3 files"]);
    assert!(contents(&pair.paris.dir.join("inbox")) == contents(&london.dir.join("docs")));
    assert_has(&london.sh("status").text(), &["files: 0 to send", "3 sent"]);

    london.sh("file send docs/one typo --to FILES@PARIS").fails(2, &["cannot send typo"]);
    london.sh("file send docs/one --to FILES@PARIS --wait 30s").fails(2, &["use `--timeout`"]);
    london.sh("file send docs/one --to FILES@ROME").fails(1, &["no route to FILES@ROME"]);
    fs::create_dir(london.dir.join("nothing")).unwrap();
    london.sh("file send nothing --to FILES@PARIS").fails(1, &["no file to send"]);
    london.sh("file cancel 12").fails(1, &["no unfinished transfer has the id 12"]);
    assert_eq!(pair.paris.file_count("received"), 3);

    symlink("one", london.dir.join("docs/link")).unwrap();
    london.sh("file send docs/link docs/one --to FILES@PARIS,TYPO@PARIS --wait").fails(
        1,
        &[
            "link: the file cannot be sent: it is a symbolic link",
            "no queue TYPO",
            "2 transfers failed",
        ],
    );
    pair.paris.await_names("inbox", &["one", "one.2", "tree/.hidden", "tree/sub/two"]);
    london.await_warning(&["could not send 1 file"]);
    let id = london.await_transfer("one", "failed", &[])["id"].clone();
    london.run(&["file", "cancel", id.as_str().unwrap()]).ok();
    london.await_healthy();
    pair.paris.await_healthy();
}

#[test]
fn a_wait_outlasts_a_restart_and_a_timeout_leaves_the_transfer_running() {
    let mut pair = Pair::new();
    pair.paris.add_inbox("inbox", "");
    pair.london.start();
    let large = random_bytes(1, LARGE);
    pair.london.place("first", &large);
    pair.london.place("second", "small");
    pair.london.sh("file send first --to FILES@PARIS --wait --timeout 100ms").fails(5, &["go on"]);
    let waiting =
        spawn(&pair.london.dir, &["file", "send", "second", "--to", "FILES@PARIS", "--wait"]);
    pair.london.await_transfer("second", "waiting", &["channel LONDON.TO.PARIS"]);
    assert_eq!(pair.london.file_count("bytes_left"), LARGE as u64 + 5);
    pair.london.kill();
    let pair = pair.started();
    CommandResult::wait_for(waiting).ok();
    pair.paris.await_names("inbox", &["first", "second"]);
    assert!(pair.paris.read("inbox/first") == large);
}

#[test]
fn a_cancelled_file_is_not_delivered_and_stays_until_it_changes() {
    let mut pair = folder_pair("", "");
    pair.london.place("outbox/small", "old");
    pair.london.start();
    pair.london.await_depth("PARIS", 1);
    pair.london.place("outbox/large", random_bytes(1, LARGE));
    pair.london.await_depth("PARIS", 5);
    for row in pair.london.transfers() {
        let cancelled = pair.london.run(&["file", "cancel", row["id"].as_str().unwrap()]).text();
        assert_has(&cancelled, &["cancelled it"]);
        assert_eq!(cancelled.contains("may still arrive"), row["name"] == "small");
    }
    pair.london.restart();
    pair.paris.start();
    pair.london.place("outbox/later", "");
    pair.london.await_names("outbox", &["large", "small"]);
    pair.london.await_transfer("later", "done", &[]);
    assert_eq!(pair.paris.names_in("inbox"), ["later"]);
    pair.london.await_healthy();

    pair.london.place("outbox/small", "newer");
    pair.london.await_names("outbox", &["large"]);
    assert_eq!(pair.paris.read("inbox/small"), b"newer");
}

#[test]
fn small_files_and_ordinary_messages_pass_a_large_file_and_its_receiver_can_cancel_it() {
    let pair = folder_pair("", "");
    pair.london.add_keys(CHANNEL, "max_rate = '1MiB/s'");
    let path = pair.london.place("outbox/huge", "");
    fs::File::options().write(true).open(path).unwrap().set_len(200 << 20).unwrap();
    let pair = pair.started();
    let arriving = pair.paris.await_transfer("huge", "running", &[]);
    assert!(arriving["bytes_per_s"].is_u64() && arriving["left_s"].is_f64(), "{arriving}");
    let chunks = pair.london.sh("browse PARIS --json --count 1").json();
    assert_eq!((&chunks[0]["priority"], &chunks[0]["persistent"]), (&0.into(), &true.into()));
    pair.send("urgent\n");
    assert_eq!(pair.paris.next("INBOX")["body"], "urgent");
    pair.london.place("outbox/small", "small");
    pair.london.await_names("outbox", &["huge"]);
    assert_has(&pair.london.sh("status").text(), &["huge", "to FILES@PARIS", "running", " left"]);

    pair.paris.run(&["file", "cancel", arriving["id"].as_str().unwrap()]).ok();
    pair.london.await_transfer("huge", "cancelled", &["receiving agent"]);
    assert_eq!(pair.paris.names_in("inbox"), ["small"]);
}
