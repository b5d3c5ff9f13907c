//! Tests that a library which goes wrong harms only its own channel, and leaves nothing behind.

use crate::exits::{probe, probe_log};
use crate::support::*;
use rustix::process::Signal;
use std::fs;

/// Starts a pair in which `faulty.so` has this fault. Both agents also run a good library on the
/// return channel, which must stay healthy.
fn beside_a_healthy_channel(fault: &str, london: &str, paris: &str) -> Pair {
    let pair = Pair::with(london, paris);
    for agent in [&pair.london, &pair.paris] {
        compile_faulty_exit(&[fault], &agent.dir.join("exits/faulty.so"));
        agent.install_exit("pass");
        agent.add_keys(RETURN_CHANNEL, "message_exits = [\"pass\"]");
    }
    let pair = pair.started();
    for agent in [&pair.london, &pair.paris] {
        until("the channel back runs", || {
            agent.status_row("channels", RETURN_CHANNEL)["state"] == "running"
        });
    }
    pair
}

#[track_caller]
fn assert_return_channel_works(pair: &Pair) {
    let lines = numbered_lines(1..=500);
    pair.paris.feed(&["put", "INBOX@LONDON", "--lines"], lines.as_bytes()).ok();
    pair.paris.await_depth("LONDON", 0);
    assert_eq!(pair.london.run(&["get", "INBOX", "--all", "--lines"]).text(), lines);
}

fn assert_contained(fault: &str, settings: &str, explanation: &str) {
    let keys = format!("message_exits = [{{ name = \"faulty\"{settings} }}]");
    for (london, paris) in [(&*keys, ""), ("", &*keys)] {
        let pair = beside_a_healthy_channel(fault, london, paris);
        let agent = if paris.is_empty() { &pair.london } else { &pair.paris };
        let since = agent.status_row("channels", RETURN_CHANNEL)["since"].clone();
        let lines = format!("{}poison\n{}", numbered_lines(1..=100), numbered_lines(101..=200));
        pair.send(&lines);
        let waiting = pair.london.run(&["browse", "PARIS", "--json"]).json();
        let id = waiting.iter().find(|message| message["body"] == "poison").unwrap()["id"].clone();
        let id = format!("(message {})", id.as_str().unwrap());
        pair.london.await_state(
            "retrying",
            &["message exit `faulty` on", explanation, "message hook", &id],
        );
        until("the fault has recurred", || {
            agent.log().matches("exit faulty printed: last words").count() > 2
        });
        assert_return_channel_works(&pair);

        fs::copy(agent.dir.join("exits/pass.so"), agent.dir.join("exits/faulty.so")).unwrap();
        agent.reload();
        pair.assert_delivered(&lines);
        assert_eq!(
            agent.status_row("channels", RETURN_CHANNEL)["since"],
            since,
            "the healthy channel never stopped"
        );
    }
}

#[test]
fn a_segfault_is_contained() {
    assert_contained("SEGFAULT", "", "crashed with SIGSEGV");
}

#[test]
fn an_abort_is_contained() {
    assert_contained("ABORT", "", "crashed with SIGABRT");
}

#[test]
fn a_call_of_exit_is_contained() {
    assert_contained("EXIT", "", "called exit(0)");
}

#[test]
fn a_hang_is_contained() {
    assert_contained("HANG", ", timeout = \"1s\"", "hung for more than its `timeout` of 1 s");
}

#[test]
fn an_invalid_result_is_contained() {
    assert_contained("INVALID", "", "returned 0x7777, which is not a valid result");
}

#[test]
fn a_crash_in_any_hook_names_the_hook() {
    let places = [
        ("init", "message_exits"),
        ("connected", "send_exits"),
        ("security", "security_exit"),
        ("send", "send_exits"),
        ("receive", "receive_exits"),
        ("retry", "retry_exit"),
    ];
    for (hook, key) in places {
        let keys = format!("{key} = {{ name = \"faulty\", in = \"{hook}\" }}");
        let pair = beside_a_healthy_channel("SEGFAULT", "", &keys);
        pair.london.run(&["put", "NOWHERE@PARIS", "a"]).ok();
        pair.london.await_state(
            "retrying",
            &["exit `faulty` on PARIS crashed", &format!("in its {hook} hook")],
        );
        assert_return_channel_works(&pair);
        assert_eq!((pair.london.depth("PARIS"), pair.paris.depth("DLQ")), (1, 0));
    }
    let mut pair =
        beside_a_healthy_channel("ABORT", "", "retry_exit = { name = \"faulty\", in = \"end\" }");
    pair.paris.await_state("running", &[]);
    pair.london.stop();
    pair.paris.await_log("in its end hook");
}

#[test]
fn a_crash_in_a_message_hook_loses_no_non_persistent_message() {
    let keys = "message_exits = [\"faulty\"]";
    for (london, paris) in [(keys, ""), ("", keys)] {
        let pair = beside_a_healthy_channel("SEGFAULT", london, paris);
        let agent = if paris.is_empty() { &pair.london } else { &pair.paris };
        let lines = format!("{}poison\n{}", numbered_lines(1..=200), numbered_lines(201..=400));
        pair.send_non_persistent(&lines);
        pair.paris.await_depth("INBOX", 200);
        pair.london.await_log("crashed with SIGSEGV");
        fs::copy(agent.dir.join("exits/pass.so"), agent.dir.join("exits/faulty.so")).unwrap();
        agent.reload();
        pair.assert_delivered(&lines);
    }
}

#[test]
fn status_names_a_hang_even_while_the_next_attempt_runs() {
    let keys = "message_exits = [{ name = \"faulty\", timeout = \"1s\" }]";
    let pair = beside_a_healthy_channel("HANG", "", keys);
    pair.send("poison\n");
    for agent in [&pair.london, &pair.paris] {
        until("it warns", || {
            agent.status()["warnings"].to_string().contains("in its message hook")
        });
    }
    fs::copy(pair.paris.dir.join("exits/pass.so"), pair.paris.dir.join("exits/faulty.so")).unwrap();
    pair.paris.reload();
    pair.assert_delivered("poison\n");
    until("all is healthy", || pair.london.run(&["status", "--check"]).code == Some(0));
}

#[test]
fn a_helper_that_hangs_ends_with_its_connection() {
    let keys = "message_exits = [{ name = \"faulty\", timeout = \"10m\" }]";
    let pair = beside_a_healthy_channel("HANG", keys, "");
    pair.send("poison\n");
    pair.london.await_log("last words");
    pair.london.run(&["channel", "stop", CHANNEL]).ok();
    until("only the other channel has one", || pair.london.process().children().len() == 1);
}

#[test]
fn a_helper_outlasts_the_signal_that_stops_a_service() {
    let mut pair = Pair::with("", &format!("message_exits = [{}]", probe("B", ""))).started();
    pair.paris.await_state("running", &[]);
    pair.paris.process().children()[0].signal(Signal::TERM);
    pair.send("a\n");
    pair.assert_delivered("a\n");
    pair.paris.stop();
    assert_eq!(
        [probe_log(&pair.paris, "B init").len(), probe_log(&pair.paris, "B end").len()],
        [1, 1]
    );
}

#[test]
fn a_flood_of_lines_is_cut_short_and_counted() {
    let dir = tempfile::tempdir().unwrap();
    compile_faulty_exit(&["FLOOD"], &dir.path().join("flood.so"));
    let run = xmitq(dir.path(), &["exit", "test", "flood.so", "--set", "in=init"], b"");
    let output = run.fails(1, &["4000 more lines not logged"]).stderr;
    assert_eq!(output.matches("and more").count(), 999);
}

#[test]
fn a_crash_in_the_end_hook_fails_a_check() {
    let pair =
        Pair::with("message_exits = [{ name = \"faulty\", in = \"end\", isolate = false }]", "");
    compile_faulty_exit(&["SEGFAULT"], &pair.london.dir.join("exits/faulty.so"));
    pair.london.run(&["check"]).fails(2, &["SIGSEGV", "in its end hook"]);
}

#[test]
fn a_crash_while_loading_never_reaches_the_agent() {
    let pair = Pair::with("message_exits = [{ name = \"faulty\", isolate = false }]", "");
    compile_faulty_exit(&["SEGFAULT", "AT_LOAD"], &pair.london.dir.join("exits/faulty.so"));
    let explanation = ["exit faulty crashed with SIGSEGV", "while it was being loaded"];
    pair.london.run(&["check"]).fails(2, &explanation);
    pair.started().london.await_state("retrying", &explanation);
}

#[test]
fn a_library_that_is_not_isolated_has_no_helper() {
    for (isolate, helpers) in [(true, 1), (false, 0)] {
        let pair = Pair::with(
            &format!("message_exits = [{{ name = \"stamp\", isolate = {isolate} }}]"),
            "",
        )
        .started();
        pair.send("a\n");
        assert!(pair.delivered()[0]["properties"]["sent_by"].is_string());
        assert_eq!(pair.london.process().children().len(), helpers);
        assert_eq!(pair.london.channel()["exits"][0]["isolated"], isolate);
    }
}

#[test]
fn no_helper_outlives_its_agent_even_in_a_call_that_hangs() {
    for end in [Agent::kill, Agent::stop] {
        let keys = "message_exits = [{ name = \"faulty\", timeout = \"10m\" }]";
        let mut pair = beside_a_healthy_channel("HANG", keys, "");
        pair.send("poison\n");
        pair.london.await_log("last words");
        assert_return_channel_works(&pair);
        let helpers = pair.london.process().children();
        assert_eq!(helpers.len(), 2);
        end(&mut pair.london);
        until("the helpers have ended", || !helpers.iter().any(|helper| helper.is_alive()));
    }
}

#[test]
fn a_thousand_reconnections_leave_nothing_behind() {
    let segments =
        format!("send_receive_exits = [\"compress\", {}]", exit_with_key("encrypt", "k.key"));
    let pair = Pair::with(
        &format!("{segments}\nmessage_exits = [{}]", probe("A", "isolate = false")),
        &format!("{segments}\nmessage_exits = [{}]", probe("B", "")),
    );
    pair.share_key("k", "secret");
    pair.reconnect_after("10ms");
    let pair = pair.started();
    pair.london.run(&["put", "INBOX@PARIS", "a", "--property", "B=close"]).ok();
    let agents = [(&pair.london, "A"), (&pair.paris, "B")];
    let usage_after = |connections: usize| {
        pair.london.run(&["channel", "start", CHANNEL]).ok();
        for step in (50..=connections).step_by(50) {
            until("it has reconnected", || probe_log(&pair.paris, "B connected").len() >= step);
        }
        pair.london.run(&["channel", "stop", CHANNEL]).ok();
        agents.map(|(agent, label)| {
            let calls = |hook| probe_log(agent, &format!("{label} {hook}")).len();
            until("each init has its end", || {
                calls("init") == calls("end") && agent.process().children().is_empty()
            });
            let process = agent.process();
            (process.memory_kib(), process.threads(), process.descriptors())
        })
    };
    let early = usage_after(100);
    let late = usage_after(1100);
    println!("KiB, threads and descriptors went from {early:?} to {late:?}");
    for ((agent, _), (memory, threads, descriptors)) in agents.into_iter().zip(early) {
        let process = agent.process();
        until("they are as few as before", || {
            process.threads() <= threads && process.descriptors() <= descriptors
        });
        until("the memory is as low as before", || process.memory_kib() < memory + 4096);
    }
}
