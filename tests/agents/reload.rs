//! Tests that `reload` applies all of a change or none of it, and disturbs no message.

use crate::support::*;
use rustix::process::Signal;
use serde_json::json;
use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Runs the steps while messages flow, and waits for more to arrive after each. Returns what was
/// sent.
fn under_load(pair: &Pair, steps: &[&dyn Fn()]) -> String {
    /// Stops the producer even if a step panics.
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let mut put = spawn(&pair.london.dir, &["put", "INBOX@PARIS", "--lines"]);
    let mut input = put.stdin.take().unwrap();
    let done = AtomicBool::new(false);
    let mut sent = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                // A short backlog is load enough, and keeps the test quick.
                if pair.paris.depth("INBOX") + 2000 > sent {
                    input.write_all(numbered_lines(sent + 1..=sent + 1000).as_bytes()).unwrap();
                    sent += 1000;
                }
            }
        });
        let _finish = SetOnDrop(&done);
        let await_more = || {
            let depth = pair.paris.depth("INBOX");
            until("more have arrived", || pair.paris.depth("INBOX") > depth + 3000);
        };
        await_more();
        for step in steps {
            step();
            await_more();
        }
    });
    drop(input);
    CommandResult::wait_for(put).ok();
    numbered_lines(1..=sent)
}

/// Waits until the channel runs, and returns the time at which it began to.
fn running_since(agent: &Agent, channel: &str) -> serde_json::Value {
    until("it runs", || agent.status_row("channels", channel)["state"] == "running");
    agent.status_row("channels", channel)["since"].clone()
}

#[test]
fn keys_rotate_under_load() {
    let [auth, encrypt, sign] = ["auth", "encrypt", "sign"]
        .map(|exit| format!("{{ name = \"{exit}\", key_file = [\"old.key\"] }}"));
    let keys = format!(
        "security_exit = {auth}\nsend_receive_exits = [{encrypt}]\n\
         message_exits = [{sign}, {encrypt}]"
    );
    let pair = Pair::with(&keys, &keys);
    pair.share_key("old", "secret");
    let new = pair.share_key("new", "secret");
    let pair = pair.started();
    let london = &pair.london;
    let paris = &pair.paris;
    let return_channel_since = running_since(london, RETURN_CHANNEL);
    let change = |agent: &Agent, from: &str, to: &str| {
        for _ in 0..4 {
            agent.edit(&format!("[{from}]"), &format!("[{to}]"));
        }
        assert_eq!(agent.reload(), "channel LONDON.TO.PARIS: its definition changed\n");
    };
    let lists =
        ["\"old.key\"", "\"old.key\", \"new.key\"", "\"new.key\", \"old.key\"", "\"new.key\""];
    let lines = under_load(
        &pair,
        &[
            &|| change(paris, lists[0], lists[1]),
            &|| change(london, lists[0], lists[2]),
            &|| change(paris, lists[1], lists[3]),
            &|| change(london, lists[2], lists[3]),
        ],
    );
    pair.assert_delivered(&lines);
    assert_eq!(paris.channel()["exits"][0]["keys"], json!([new]));
    assert_eq!(
        (paris.depth("DLQ"), running_since(london, RETURN_CHANNEL)),
        (0, return_channel_since)
    );
    assert!(!london.log().contains("does not have"));
}

#[test]
fn a_library_is_replaced_under_load() {
    for isolate in [true, false] {
        let keys = format!("message_exits = [{{ name = \"mine\", isolate = {isolate} }}]");
        let pair = Pair::with(&keys, &keys);
        let place = |agent: &Agent, name: &str| {
            agent.install_exit(name);
            let path = agent.dir.join("exits/mine.so");
            fs::rename(path.with_file_name(format!("{name}.so")), &path).unwrap();
            sha256(&fs::read(path).unwrap())
        };
        let old = [&pair.london, &pair.paris].map(|agent| place(agent, "pass"));
        let pair = pair.started();
        let replace = |agent: &Agent| {
            let new = place(agent, "stamp");
            assert_eq!(agent.channel()["exits"][0]["sha256"], old[0], "status shows what runs");
            assert_has(&agent.reload(), &["the file of exit mine", &new[..12]]);
            assert_eq!(agent.channel()["exits"][0]["sha256"], new);
        };
        let lines = under_load(&pair, &[&|| replace(&pair.london), &|| replace(&pair.paris)]);
        let got = pair.delivered();
        assert!(bodies(&got).into_iter().eq(lines.lines()));
        let marks =
            |index: usize| got[index]["properties"].as_object().map_or(0, |marks| marks.len());
        assert_eq!((marks(0), marks(got.len() - 1)), (0, 2));
    }
}

#[test]
fn what_does_not_load_leaves_everything_as_it_was() {
    let pair = Pair::with("message_exits = [\"stamp\"]", "").started();
    let agent = &pair.london;
    let before = running_since(&pair.london, CHANNEL);
    let library = agent.dir.join("exits/stamp.so");
    agent.insert_tables("[[queue]]\nname = \"NEW\"");
    let refused = |explanation: &str| {
        agent.run(&["reload"]).fails(2, &[explanation, "nothing was reloaded"]);
    };
    fs::write(&library, "half a file").unwrap();
    refused("is not a shared library");
    compile_faulty_exit(&["ABORT", "AT_LOAD"], &library);
    refused("while it was being loaded");
    agent.install_exit("stamp");
    for (from, to, explanation) in [
        ("name = \"LONDON\"", "name = \"ROME\"", "`name` cannot change"),
        ("name = \"NEW\"", "name = NEW", "xmitq.toml:"),
        ("london.key", "lost.key", "lost.key"),
    ] {
        agent.edit(from, to);
        refused(explanation);
        agent.edit(to, from);
    }
    agent.run(&["put", "NEW", "a"]).fails(1, &["NEW"]);
    pair.send("a\n");
    assert!(pair.delivered()[0]["properties"]["sent_by"].is_string());
    assert_eq!(running_since(agent, CHANNEL), before);
}

#[test]
fn queues_come_and_go_but_not_with_their_messages() {
    let pair = Pair::new().started();
    let agent = &pair.paris;
    agent.insert_tables("[[queue]]\nname = \"NEW\"\nmax_depth = 1");
    assert_has(&agent.run(&["reload", "--dry-run"]).text(), &["queue NEW: added"]);
    agent.run(&["put", "NEW", "a"]).fails(1, &["NEW"]);
    agent.signal(Signal::HUP);
    agent.await_log("reloaded queue NEW: added");
    pair.london.feed(&["put", "NEW@PARIS", "--lines"], b"a\nb\n").ok();
    pair.london.await_state("paused", &["NEW"]);
    agent.edit("max_depth = 1", "max_depth = 2");
    agent.reload();
    agent.await_depth("NEW", 2);

    agent.edit("name = \"NEW\"", "name = \"NEWER\"");
    agent.run(&["reload"]).fails(2, &["NEW", "2 messages"]);
    assert_eq!(bodies(&agent.get_all("NEW")), ["a", "b"]);
    assert_has(&agent.reload(), &["queue NEWER: added", "queue NEW: removed"]);
    agent.run(&["put", "NEW", "a"]).fails(1, &["NEW"]);
}

#[test]
fn a_channel_is_swapped_for_another_on_the_same_queue() {
    let pair = Pair::new().started();
    let rename = |agent: &Agent| {
        agent.edit(&format!("name = \"{CHANNEL}\""), "name = \"SECOND\"");
        assert_has(&agent.reload(), &["channel SECOND: added", "channel LONDON.TO.PARIS: removed"]);
    };
    let rename_both = || {
        rename(&pair.paris);
        rename(&pair.london);
    };
    let lines = under_load(&pair, &[&rename_both]);
    pair.assert_delivered(&lines);
}

#[test]
fn a_stopped_channel_stays_stopped() {
    let pair = Pair::new().started();
    pair.london.run(&["channel", "stop", CHANNEL]).ok();
    pair.london.install_exit("stamp");
    pair.london.add_keys(CHANNEL, "message_exits = [\"stamp\"]");
    pair.london.run(&["channel", "start", CHANNEL]).fails(1, &["run `xmitq reload` first"]);
    pair.london.reload();
    pair.send("a\n");
    assert_eq!(pair.london.channel()["state"], "stopped");
    pair.london.run(&["channel", "start", CHANNEL]).ok();
    assert!(pair.delivered()[0]["properties"]["sent_by"].is_string());
}

#[test]
fn certificates_and_the_port_are_replaced() {
    let pair = Pair::new().started();
    let next = Pair::new();
    pair.london.await_state("running", &[]);
    let renew = |agent: &Agent, from: &Agent| {
        for file in fs::read_dir(from.dir.join("certs")).unwrap().flatten() {
            fs::copy(file.path(), agent.dir.join("certs").join(file.file_name())).unwrap();
        }
        agent.edit(&format!(":{}\"", pair.paris.port), &format!(":{}\"", next.paris.port));
        agent.reload()
    };
    assert_has(&renew(&pair.london, &next.london), &["the certificates in use changed"]);
    pair.send("a\n");
    pair.london.await_state("retrying", &[]);
    assert_has(&renew(&pair.paris, &next.paris), &["its certificates changed", "listen: "]);
    pair.assert_delivered("a\n");
    assert_has(&pair.paris.run(&["reload"]).ok().stderr, &["nothing has changed since"]);
}

#[test]
fn a_channel_that_is_told_to_try_now_keeps_its_library() {
    let mut pair = Pair::with("message_exits = [\"stamp\"]", "");
    pair.london.start();
    pair.london.await_state("retrying", &["cannot connect"]);
    fs::write(pair.london.dir.join("exits/stamp.so"), "half a file").unwrap();
    pair.london.run(&["channel", "start", CHANNEL]).ok();
    pair.paris.start();
    pair.send("a\n");
    pair.assert_delivered("a\n");
}

#[test]
fn a_new_folder_of_exits_is_a_change() {
    let pair = Pair::with("message_exits = [\"stamp\"]", "").started();
    let agent = &pair.london;
    agent.await_state("running", &[]);
    fs::rename(agent.dir.join("exits"), agent.dir.join("moved")).unwrap();
    agent.edit("\n[tls]", "exits_dir = \"moved\"\n[tls]");
    assert_has(&agent.reload(), &["exits_dir: ", "the path of exit stamp changed"]);
    assert_has(agent.channel()["exits"][0]["path"].as_str().unwrap(), &["moved/stamp.so"]);
}
