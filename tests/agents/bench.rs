//! Tests of each measure of `xmitq bench`, at sizes too small to say anything about speed.

use crate::support::*;
use serde_json::{Value as Json, json};

/// Runs the command, and asserts that it leaves no files behind, even if it fails.
fn bench(args: &[&str]) -> CommandResult {
    let dir = tempfile::tempdir().unwrap();
    let run = xmitq(dir.path(), &[&["bench", "--dir", "."], args].concat(), b"");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    run
}

fn cases(line: &str) -> Vec<Json> {
    bench(&line.split(' ').chain(["--json"]).collect::<Vec<_>>()).json()
}

#[track_caller]
fn figure(case: &Json, key: &str) -> f64 {
    case[key].as_f64().unwrap_or_else(|| panic!("no {key} in {case}"))
}

/// Asserts that the rate, which is rounded to a whole number, matches this number of messages.
#[track_caller]
fn assert_moved(case: &Json, messages: f64) {
    let rate = messages / figure(case, "seconds");
    assert!((figure(case, "messages_per_s") - rate).abs() <= 0.51, "{case}");
}

#[test]
fn a_drain_reports_what_it_was_asked_and_the_median_of_its_runs() {
    let [drain] = &cases("--size 2KiB --count 3000 --runs 3")[..] else { panic!() };
    assert_eq!([&drain["size"], &drain["count"]], [&json!(2048), &json!(3000)]);
    assert_moved(drain, 3000.0);
    let runs = drain["runs"].as_array().unwrap();
    let mut times: Vec<_> = runs.iter().map(|run| figure(run, "seconds")).collect();
    times.sort_by(f64::total_cmp);
    assert_eq!((times.len(), times[1]), (3, figure(drain, "seconds")));
}

#[test]
fn a_second_case_is_compared_with_the_first() {
    for (line, moved) in [
        ("flow --size 300 --count 500", [500.0, 500.0]),
        ("callers --callers 5 --count 20", [20.0, 100.0]),
        ("delay --rtt 20ms --count 500", [500.0, 500.0]),
        ("backlog --count 500", [50.0, 500.0]),
        ("polling --count 500", [500.0, 500.0]),
    ] {
        let [first, second] = &cases(line)[..] else { panic!("{line}") };
        assert_moved(first, moved[0]);
        assert_moved(second, moved[1]);
        let rates = [moved[0] / figure(first, "seconds"), moved[1] / figure(second, "seconds")];
        assert!((figure(second, "share") * rates[0] / rates[1] - 1.0).abs() < 1e-6, "{line}");
    }
}

#[test]
fn files_are_compared_with_rsync_if_that_is_installed() {
    let cases = cases("files --size 300KiB --count 3");
    let (own, others) = cases.split_last().unwrap();
    assert_eq!((&own["case"], &own["count"]), (&json!("xmitq"), &json!(3)));
    assert!((figure(own, "files_per_s") * figure(own, "seconds") - 3.0).abs() < 1e-6, "{own}");
    for rsync in others {
        let share = figure(rsync, "seconds") / figure(own, "seconds");
        assert!((figure(own, "share") / share - 1.0).abs() < 1e-6, "{own}");
    }
}

#[test]
fn latency_is_set_against_the_machines_own_syncs() {
    let [case] = &cases("latency --count 9")[..] else { panic!() };
    let floor = 2.0 * figure(case, "sync_s") + figure(case, "round_trip_s");
    assert!((figure(case, "floors") * floor / figure(case, "median_s") - 1.0).abs() < 1e-6);
    assert!(figure(case, "p99_s") >= figure(case, "median_s"));
}

#[test]
fn subscribers_and_lookups_are_timed_at_each_size() {
    let all = cases("subscribers --subscribers 12 --count 3");
    assert_eq!(
        all.iter().map(|case| case["case"].clone()).collect::<Vec<_>>(),
        ["1 subscriber", "10 subscribers", "12 subscribers"]
    );
    assert!((figure(&all[2], "each_s") * 12.0 / figure(&all[2], "median_s") - 1.0).abs() < 1e-3);
    let [shallow, deep] = &cases("lookup --count 40")[..] else { panic!() };
    assert_eq!([&shallow["count"], &deep["count"]], [1, 40]);
    assert!(figure(deep, "removed_s") > figure(deep, "median_s"));
}

#[test]
fn the_history_is_compared_with_none_and_then_searched() {
    let [without, with, full, trace] = &cases("history --count 200")[..] else { panic!() };
    for case in [without, with, full] {
        assert_moved(case, 200.0);
    }
    assert!(figure(trace, "trace_s") > 0.0 && figure(trace, "put_beside_s") > 0.0);
}

#[test]
fn many_partners_move_all_in_both_directions() {
    let [case] = &cases("partners --partners 6 --count 100")[..] else { panic!() };
    assert_moved(case, 1200.0);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_that_of_the_agents() {
    let [large] = &cases("large --size 30MiB")[..] else { panic!() };
    for end in ["sender_peak_memory", "receiver_peak_memory"] {
        assert!((31e6..200e6).contains(&figure(large, end)), "{large}");
    }
    assert!(figure(large, "others") >= 1.0);
    let [new_agent, _] = &cases("idle --time 10ms --count 10")[..] else { panic!() };
    assert!(figure(new_agent, "memory") < figure(large, "receiver_peak_memory"));
}

#[test]
fn each_bad_link_is_measured() {
    let [slow, cut, encrypted, limited, idle] =
        &cases("link --size 600KiB --count 1 --time 200ms")[..]
    else {
        panic!()
    };
    assert!(figure(slow, "urgent_longest_s") >= figure(slow, "urgent_median_s"));
    for case in [cut, encrypted] {
        assert!(figure(case, "connections") >= 3.0 && figure(case, "wire_ratio") > 1.0, "{case}");
    }
    assert!(figure(limited, "wire_share") > figure(limited, "payload_share"));
    assert!(figure(idle, "month_bytes_with_headers") >= figure(idle, "month_bytes"));
}

#[test]
fn every_built_in_exit_is_measured() {
    let listed = xmitq(&std::env::temp_dir(), &["exit", "list", "--json"], b"").json();
    let built_ins: Vec<_> = listed.iter().map(|exit| exit["name"].as_str().unwrap()).collect();
    // The programs need interpreters, so the interoperability tests measure those.
    let all =
        cases(&format!("exits --count 20 --case library --case {}", built_ins.join(" --case ")));
    for case in &all {
        assert_moved(case, 20.0);
    }
    let names: Vec<_> = all.iter().map(|case| case["case"].as_str().unwrap()).collect();
    assert!(built_ins.len() >= 9);
    for name in built_ins {
        assert!(names.iter().any(|case| case.starts_with(name)), "{name} is not in {names:?}");
    }
}

#[test]
fn a_users_settings_are_used_and_a_run_that_they_spoil_gives_no_figure() {
    let drain = |more: &[&str]| bench(&[&["--size", "2KiB", "--count", "5"], more].concat());
    let packed = drain(&["--set-sender", "message_exits = ['encrypt']"]);
    assert_has(&packed.stderr, &["encrypt", "key_file"]);
    assert!(packed.stdout.is_empty());
    drain(&["latency", "--set-receiver", "max_message_size = '1KiB'"])
        .fails(1, &["dead letters", "raise `max_message_size`"]);
    drain(&["--set", "window = '1MiB'", "flow", "--set", "window = '2MiB'"])
        .fails(2, &["set twice"]);
    drain(&["--set", "start = 'auto'"]).fails(2, &["set by `xmitq bench` itself"]);
    drain(&["--rtt", "1s"]).fails(2, &["only for `xmitq bench delay`"]);
    drain(&["--set", "window"]).fails(2, &["not a valid line of channel configuration"]);
    drain(&["--exits-dir", "exits"]).fails(2, &["has no effect unless an exit is named"]);
}
