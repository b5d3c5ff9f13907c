//! Tests of which end opens the connection, and when.

use crate::support::*;
use serde_json::json;

/// Returns keys with an exit of each kind, for the sending end and for the receiving end.
fn all_exits(london: &Agent, paris: &Agent) -> [String; 2] {
    london.new_key("k", "secret");
    std::fs::copy(london.dir.join("k.key"), paris.dir.join("k.key")).unwrap();
    for agent in [london, paris] {
        agent.install_exit("checksum");
    }
    let [auth, sign, encrypt] =
        ["auth", "sign", "encrypt"].map(|exit| exit_with_key(exit, "k.key"));
    let both = format!(
        "window = \"4KiB\"\nsecurity_exit = {auth}\nmessage_exits = [{sign}]\n\
         send_receive_exits = [\"checksum\", {encrypt}]\n"
    );
    [both.clone(), both + "retry_exit = { name = \"backoff\", delay = \"10ms\", factor = 1 }\n"]
}

/// Makes LONDON and PARIS with one channel. Each end is given as its type, and whether it has
/// `connect`.
fn define_channel(sends: (&str, bool), receives: (&str, bool)) -> ([Agent; 2], Net) {
    let ([london, paris], net) = Net::new(["LONDON", "PARIS"]);
    let connect =
        |connects: bool, to: &Agent| if connects { to.connect_keys() } else { String::new() };
    london.add_channel(CHANNEL, sends.0, &paris, &connect(sends.1, &paris));
    paris.add_channel(CHANNEL, receives.0, &london, &connect(receives.1, &london));
    ([london, paris], net)
}

fn assert_exactly_once_under_kills(sends: (&str, bool), receives: (&str, bool), start: &str) {
    let ([mut london, mut paris], _net) = define_channel(sends, receives);
    let [sending, receiving] = all_exits(&london, &paris);
    london.add_keys(CHANNEL, &(sending + start));
    paris.add_keys(CHANNEL, &receiving);
    start_all([&mut london, &mut paris]);
    paris.sh("queue inhibit INBOX").ok();
    london.sh("put INBOX@PARIS 1").ok();
    london.await_state("paused", &["retry exit `backoff`", "put_inhibited"]);
    paris.sh("queue allow INBOX").ok();
    let mut sent = 1;
    let mut kills = 0;
    while kills < 6 {
        assert!(sent < 500_000, "no kill finds messages on their way");
        london
            .feed(
                &["put", "INBOX@PARIS", "--lines"],
                numbered_lines(sent + 1..=sent + 2000).as_bytes(),
            )
            .ok();
        until("some have arrived", || paris.depth("INBOX") > sent);
        sent += 2000;
        // A kill counts only if it has left messages to deliver.
        if kills % 2 == 0 {
            paris.kill();
            kills += u32::from(london.depth("PARIS") > 0);
            paris.start();
        } else {
            london.kill();
            kills += u32::from(paris.depth("INBOX") < sent);
            london.start();
        }
    }
    london.await_depth("PARIS", 0);
    assert!(paris.sh("get INBOX --all --lines").text() == numbered_lines(1..=sent));
    assert_eq!((london.depth("DLQ"), paris.depth("DLQ")), (0, 0));
    for agent in [&london, &paris] {
        agent.await_healthy();
        assert_has(
            &agent.sh(&format!("channel ping {CHANNEL}")).text(),
            &["responded", "TLS", "checksum, encrypt"],
        );
    }
}

#[test]
fn sender_and_receiver() {
    assert_exactly_once_under_kills(("sender", true), ("receiver", false), "");
}

#[test]
fn server_and_the_requester_that_connects_to_it() {
    assert_exactly_once_under_kills(("server", false), ("requester", true), "");
}

#[test]
fn server_that_connects_to_a_receiver() {
    assert_exactly_once_under_kills(("server", true), ("receiver", false), "");
}

#[test]
fn server_that_connects_to_a_requester() {
    assert_exactly_once_under_kills(("server", true), ("requester", false), "");
}

#[test]
fn server_and_requester_that_connect_to_each_other() {
    assert_exactly_once_under_kills(("server", true), ("requester", true), "");
}

/// A manual sender does not connect by itself after a restart, so only the callback can move
/// messages.
#[test]
fn sender_that_calls_a_requester_back() {
    assert_exactly_once_under_kills(("sender", true), ("requester", true), "start = \"manual\"");
}

#[test]
fn a_sender_gives_a_requester_nothing_but_a_callback_to_its_configured_address() {
    let ([mut london, mut paris, absent], _net) = Net::new(["LONDON", "PARIS", "ABSENT"]);
    london.add_channel(CHANNEL, "sender", &paris, &absent.connect_keys());
    paris.add_channel(CHANNEL, "requester", &london, &london.connect_keys());
    london.start();
    london.sh("put INBOX@PARIS a").ok();
    paris.start();
    paris.await_state("retrying", &["waiting for LONDON to connect back"]);
    london.await_state("retrying", &["connection refused; check that the agent"]);
    assert_eq!(paris.depth("INBOX"), 0);

    paris.edit("listen =", "# listen =");
    paris.reload();
    paris.await_state("retrying", &["PARIS has no `listen`", "type on LONDON to \"server\""]);
    london.await_log("PARIS has no `listen`");
}

#[test]
fn a_wrong_pairing_or_name_is_explained_at_both_ends() {
    let cases = [
        (("sender", true), ("server", false), "is a server on PARIS and a sender on LONDON"),
        (
            ("requester", true),
            ("receiver", false),
            "is a receiver on PARIS and a requester on LONDON",
        ),
        (("sender", true), ("sender", true), "one end must be a sender or a server"),
        (
            ("requester", true),
            ("server", false),
            "with the same name; did you mean LONDON.TO.PARIS2?",
        ),
    ];
    for (connecting, accepting, explanation) in cases {
        let ([mut london, mut paris], _net) = define_channel(connecting, accepting);
        if explanation.contains("same name") {
            paris.edit(CHANNEL, "LONDON.TO.PARIS2");
        }
        start_all([&mut paris, &mut london]);
        for agent in [&london, &paris] {
            until(explanation, || {
                agent.status()["channels"][0]["reason"].to_string().contains(explanation)
            });
        }
        london.sh(&format!("channel ping {CHANNEL}")).fails(1, &[explanation]);
    }
}

#[test]
fn addresses_are_tried_in_order_past_one_that_is_down_and_one_that_is_another_agent() {
    let ([mut london, mut paris, mut rome, absent], _net) =
        Net::new(["LONDON", "PARIS", "ROME", "ABSENT"]);
    let list = [&absent, &rome, &paris].map(|agent| format!("127.0.0.1:{}", agent.port));
    london.add_channel(
        CHANNEL,
        "sender",
        &paris,
        &format!("connect = {list:?}\nreconnect_max = \"100ms\""),
    );
    paris.add_channel(CHANNEL, "receiver", &london, "");
    rome.add_channel(CHANNEL, "receiver", &london, "");
    start_all([&mut rome, &mut london]);
    london.sh("put INBOX@PARIS a").ok();
    london.await_state("retrying", &[&list[0], "has the name [ROME]", &list[2]]);
    paris.start();
    assert_eq!((&paris.next("INBOX")["body"], rome.depth("INBOX")), (&json!("a"), 0));
}

fn await_idle(agent: &Agent) {
    until("the channel is idle", || {
        let channel = agent.channel();
        channel["state"] == "inactive" && channel["reason"].is_null()
    });
}

#[test]
fn a_channel_that_starts_on_a_message_is_healthy_while_it_rests_and_strands_nothing() {
    let on_message = "start = \"on_message\"\n";
    let pair =
        Pair::with(on_message, &format!("{on_message}idle_disconnect = \"100ms\"")).started();
    for agent in [&pair.london, &pair.paris] {
        await_idle(agent);
    }
    pair.london.await_healthy();
    assert_has(&pair.london.sh("route INBOX@PARIS").text(), &["PARIS: INBOX@PARIS arrives"]);
    assert!(!pair.london.log().contains("LONDON.TO.PARIS: connected"));
    for n in 1..=3 {
        pair.send(&format!("{n}\n"));
        pair.paris.await_depth("INBOX", n);
        for agent in [&pair.london, &pair.paris] {
            await_idle(agent);
        }
    }
    assert!(pair.london.log().matches("disconnected: idle for 100 ms").count() >= 3);
    pair.assert_delivered("1\n2\n3\n");
}

#[test]
fn going_idle_with_nothing_sent_is_no_failure_to_back_off_from() {
    let mut pair = Pair::with("idle_disconnect = \"100ms\"", "");
    pair.reconnect_after("1h");
    pair.paris.start();
    pair.london.start();
    pair.london.await_log("disconnected: idle");
    pair.send("a\n");
    pair.paris.await_depth("INBOX", 1);
}

#[test]
fn a_requester_that_has_gone_idle_reconnects_and_its_server_says_what_waits() {
    let ([mut london, mut paris], _net) = define_channel(("server", false), ("requester", true));
    paris.edit("\"100ms\"", "\"1h\"\nidle_disconnect = \"100ms\"");
    start_all([&mut london, &mut paris]);
    for agent in [&london, &paris] {
        await_idle(agent);
    }
    assert!(paris.channel()["next_retry_s"].as_f64().unwrap() > 3000.0);
    london.sh("put INBOX@PARIS a").ok();
    london.await_state("inactive", &["waiting for PARIS to connect and fetch 1 message"]);
    london.sh(&format!("channel ping {CHANNEL}")).fails(1, &["only PARIS can open the connection"]);
    paris.edit("\"1h\"", "\"200ms\"");
    paris.reload();
    assert_eq!(paris.next("INBOX")["body"], "a");
    await_idle(&paris);
    london.sh("put INBOX@PARIS b").ok();
    assert_eq!(paris.next("INBOX")["body"], "b");
}

#[test]
fn a_ping_tries_the_keys_and_leaves_the_connection_alone() {
    let exits = format!("send_receive_exits = [{}]", exit_with_key("encrypt", "k.key"));
    let pair = Pair::with(&exits, &exits);
    pair.share_key("k", "secret");
    let pair = pair.started();
    let ping = format!("channel ping {CHANNEL}");
    let since = pair.paris.await_state("running", &[])["since"].clone();
    assert_has(&pair.london.sh(&ping).text(), &["PARIS responded", "a new connection"]);
    assert_has(&pair.paris.sh(&ping).text(), &["LONDON responded", "the existing connection"]);
    assert_eq!(pair.paris.channel()["since"], since);

    pair.london.sh(&format!("channel stop {CHANNEL}")).ok();
    pair.london.sh(&ping).ok();
    std::fs::remove_file(pair.london.dir.join("k.key")).unwrap();
    pair.london.new_key("k", "secret");
    pair.london.sh(&ping).fails(1, &["exit `encrypt`", "does not have"]);
}
