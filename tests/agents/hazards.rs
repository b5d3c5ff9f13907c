//! Tests of partners that stall, races, clients that die, and clocks that jump.

use crate::support::*;
use rustix::process::Signal;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::time::{Duration, Instant};

#[test]
fn a_frozen_partner_is_noticed_at_either_end_and_the_channel_recovers_alone() {
    let pair = Pair::with("heartbeat = \"400ms\"", "").started();
    pair.london.await_state("running", &[]);
    pair.paris.signal(Signal::STOP);
    pair.send(&numbered_lines(1..=100));
    pair.london.await_state("retrying", &["PARIS has sent no data and no heartbeat for 1 s"]);
    pair.paris.signal(Signal::CONT);
    pair.assert_delivered(&numbered_lines(1..=100));
    pair.paris.await_state("running", &[]);
    pair.london.signal(Signal::STOP);
    pair.paris.await_state("inactive", &["LONDON has sent no data and no heartbeat for 1 s"]);
    pair.london.signal(Signal::CONT);
    pair.send("a\n");
    pair.assert_delivered("a\n");
}

#[test]
fn a_partner_that_beats_and_never_confirms_is_shown_dropped_and_reconnected() {
    let pair = Pair::with("tls = false\nheartbeat = \"2s\"", "tls = false");
    let proxy = pair.proxy();
    let pair = pair.started();
    pair.london.await_state("running", &[]);
    proxy.faults().lose_confirmations = true;
    // Each new connection settles what has been sent, so one more message stalls it again.
    let mut sent = 0;
    until("the status tells", || {
        if pair.london.depth("PARIS") == 0 {
            sent = pair.send_more(sent, 1);
        }
        let channel = pair.london.channel();
        channel["state"] == "paused"
            && channel["reason"] == "PARIS has not confirmed any message for more than 3 s"
    });
    pair.london.await_log("PARIS is still connected, but has made no progress for 5 s");
    pair.assert_delivered(&numbered_lines(1..=sent));
}

#[test]
fn a_thousand_cuts_with_the_window_full_leave_all_of_it_usable() {
    const WINDOW: usize = 16;
    let pair = Pair::with("tls = false\nbatch_size = 1", "tls = false");
    pair.reconnect_after("10ms");
    let proxy = pair.proxy();
    let mut pair = pair;
    let lines = numbered_lines(1..=17_000);
    *proxy.faults() =
        Faults { lose_confirmations: true, cut_after: Some(WINDOW), ..Faults::default() };
    pair.london.start();
    pair.send(&lines);
    pair.paris.start();
    for cuts in [250, 500, 750, 1000] {
        until("the link has been cut", || proxy.faults().messages_per_connection.len() >= cuts);
    }
    let carried = std::mem::take(&mut *proxy.faults()).messages_per_connection;
    assert_eq!(carried[..1000], [WINDOW; 1000]);
    pair.assert_delivered(&lines);
}

/// Changes the heartbeat, so that the next reload makes the channel reconnect.
fn change_channel(agent: &Agent, original: &str, heartbeat: u64) {
    let text = original.replace("heartbeat = \"9s\"", &format!("heartbeat = \"{heartbeat}s\""));
    agent.replace_config(&text);
}

fn run_random_commands(agent: &Agent, config: &str, mut rng: fastrand::Rng) {
    for _ in 0..25 {
        let run = match rng.choice(["start", "start", "stop", "ping", "reload"]).unwrap() {
            "reload" => {
                change_channel(agent, config, rng.u64(10..100));
                agent.sh("reload").ok()
            }
            verb => agent.run(&["channel", verb, CHANNEL]),
        };
        assert!(matches!(run.code, Some(0..=2)), "{}", run.stderr);
    }
}

#[test]
fn commands_that_race_leave_a_channel_that_stops_and_starts() {
    let keys = "heartbeat = \"9s\"\nmessage_exits = [\"stamp\"]";
    let pair = Pair::with(keys, keys).started();
    let agents = [&pair.london, &pair.paris];
    let mut rng = fastrand::Rng::with_seed(0);
    let configs = agents.map(Agent::config);
    let load = Load::on(&pair);
    for _ in 0..3 {
        std::thread::scope(|scope| {
            for (agent, config) in agents.iter().zip(&configs).cycle().take(6) {
                let rng = rng.fork();
                scope.spawn(|| run_random_commands(agent, config, rng));
            }
        });
        for agent in agents {
            let is_in_state = |state: &str| agent.channel()["state"] == state;
            until("its state is final", || !is_in_state("stopping") && !is_in_state("connecting"));
            agent.reload();
            agent.run(&["channel", "stop", CHANNEL]).ok();
            agent.await_state("stopped", &[]);
            until("its helpers have gone", || agent.process().children().is_empty());
        }
        for agent in agents {
            agent.run(&["channel", "start", CHANNEL]).ok();
        }
        for agent in agents {
            agent.await_state("running", &[]);
        }
        load.await_flow();
    }
    load.finish_and_check(&pair);
}

#[test]
fn a_put_that_lands_as_the_idle_link_closes_is_not_stranded() {
    let mut pair = Pair::with("start = \"on_message\"\nidle_disconnect = \"100ms\"", "");
    // With this, no retry can be what rescues a stranded message.
    pair.reconnect_after("1h");
    pair.paris.start();
    pair.london.start();
    let mut put = spawn(&pair.london.dir, &["put", "INBOX@PARIS", "--lines"]);
    let mut get = spawn(&pair.paris.dir, &["get", "INBOX", "--lines", "--all", "--wait", "90s"]);
    let mut got = BufReader::new(get.stdout.take().unwrap()).lines();
    let mut wait = Duration::from_millis(95);
    let mut had_closed = false;
    let mut crossings = 0;
    let mut numbers = 1..;
    let closes = || pair.london.log().matches("disconnected: idle").count();
    // The wait homes in on the moment of the close, from both sides.
    let started = Instant::now();
    while crossings < 20 {
        assert!(started.elapsed() < TIMEOUT, "no puts have landed just before it and just after");
        let n = numbers.next().unwrap();
        let before = closes();
        std::thread::sleep(wait);
        put.stdin.as_mut().unwrap().write_all(format!("{n}\n").as_bytes()).unwrap();
        assert_eq!(got.next().expect("it is stranded").unwrap(), n.to_string());
        let has_closed = closes() > before;
        let step = Duration::from_millis(1);
        wait = if has_closed { wait.saturating_sub(step) } else { wait + step };
        crossings += u32::from(std::mem::replace(&mut had_closed, has_closed) != has_closed);
    }
    CommandResult::wait_for(put).ok();
    get.kill().and_then(|()| get.wait()).unwrap();
}

#[test]
fn what_a_dead_client_held_returns_in_order_and_is_counted() {
    let mut pair = Pair::new();
    pair.london.start();
    let put = |numbers: std::ops::Range<usize>| {
        let lines: String = numbers.map(|n| n.to_string().repeat(100_000) + "\n").collect();
        pair.london.feed(&["put", "INBOX", "--lines"], lines.as_bytes()).ok();
    };
    put(0..5);
    for round in 1..=2 {
        // The command leases all five messages, and then blocks on its pipe.
        let mut get = spawn(&pair.london.dir, &["get", "INBOX", "--count", "5"]);
        get.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        put(4 + round..5 + round);
        get.kill().and_then(|()| get.wait()).unwrap();
        until("it is missed", || pair.london.queue("INBOX")["consumers"] == 0);
    }
    pair.london.restart();
    let got = pair.london.get_all("INBOX");
    let counts: Vec<_> =
        got.iter().map(|message| message["delivery_count"].as_u64().unwrap()).collect();
    assert_eq!(bodies(&got).iter().map(|body| &body[..1]).collect::<String>(), "0123456");
    assert_eq!(counts, [2, 2, 2, 2, 2, 0, 0]);
}

#[test]
fn a_clock_that_jumps_moves_expiry_and_nothing_else() {
    const DAY: i64 = 86_400;
    let mut pair = Pair::new();
    pair.london.preload("clock");
    let mut pair = pair.started();
    let clock = pair.london.dir.join("clock");
    let set_clock = |offset: i64| {
        fs::write(clock.with_extension("new"), offset.to_string()).unwrap();
        fs::rename(clock.with_extension("new"), &clock).unwrap();
    };
    pair.london.sh("put INBOX@PARIS once --dedupe-key k").ok();
    pair.assert_delivered("once\n");
    until("both channels run", || {
        pair.london.status_row("channels", RETURN_CHANNEL)["state"] == "running"
    });
    pair.london.sh("put INBOX brief --expiry 1d").ok();
    pair.london.sh("put INBOX lasting --expiry 3d").ok();
    for (offset, direction) in [(2 * DAY, "forwards"), (-2 * DAY, "back")] {
        let connections = pair.london.log().matches("connected to").count();
        set_clock(offset);
        pair.send(&numbered_lines(1..=100));
        pair.london.await_log(&format!("the system clock has jumped {direction}"));
        pair.london.await_depth("INBOX", 1);
        pair.london.sh("get DLQ --wait 1s").fails(4, &[]);
        pair.london.sh("put INBOX@PARIS once --dedupe-key k").ok();
        pair.assert_delivered(&numbered_lines(1..=100));
        assert_eq!(pair.london.log().matches("connected to").count(), connections);
    }
    set_clock(-60);
    pair.london.restart();
    pair.send("a\n");
    pair.assert_delivered("a\n");
    assert_eq!(bodies(&pair.london.get_all("INBOX")), ["lasting"]);
}
