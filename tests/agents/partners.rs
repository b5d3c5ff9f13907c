//! Tests of one channel definition for many partners, as `init` writes it.

use crate::support::*;
use serde_json::Value as Json;
use std::fs;

/// Makes the hub HQ, and shops that do not listen.
fn hub_and_shops<const N: usize>(shops: [&str; N]) -> (Agent, [Agent; N], Net) {
    let ([placeholder], net) = Net::new(["PLACEHOLDER"]);
    let hub = format!("HQ=127.0.0.1:{}", placeholder.port);
    xmitq(net.dir.path(), &[&["init", "site", &hub], &shops[..]].concat(), b"").ok();
    let agent =
        |name: &str, port| Agent::new(net.dir.path().join("site").join(name.to_lowercase()), port);
    let shops = shops.map(|name| agent(name, 0));
    for (shop, kind) in
        shops.iter().flat_map(|shop| [(shop, "\"sender\"\n"), (shop, "\"requester\"\n")])
    {
        shop.edit(kind, &format!("{kind}reconnect_max = \"100ms\"\n"));
    }
    (agent("HQ", placeholder.port), shops, net)
}

/// Returns the name, the partner and the state of each channel, sorted.
fn rows(agent: &Agent) -> Vec<String> {
    let row =
        |row: &Json| ["name", "partner", "state"].map(|key| row[key].as_str().unwrap()).join(" ");
    let mut rows: Vec<_> = agent.status()["channels"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[track_caller]
fn await_row(agent: &Agent, row: &str) {
    until(row, || rows(agent).iter().any(|known| known == row));
}

#[test]
fn a_name_without_an_address_connects_for_both_directions() {
    let (mut hq, [mut shop], _net) = hub_and_shops(["SHOP"]);
    start_all([&mut hq, &mut shop]);
    for (from, to) in [(&hq, &shop), (&shop, &hq)] {
        from.sh(&format!("put INBOX@{} a", to.name())).ok();
        assert_eq!(to.next("INBOX")["received_from"], from.name());
        from.sh(&format!("route INBOX@{}", to.name())).ok();
    }
    assert!(!shop.log().contains("listening"));
}

#[test]
fn each_shop_gets_only_its_own_and_has_rows_and_switches_of_its_own() {
    let (mut hq, [mut one, mut two], _net) = hub_and_shops(["S1", "S2"]);
    assert_has(&hq.sh("check").text(), &["4 queues, 2 channels"]);
    hq.start();
    assert_eq!(rows(&hq), ["FROM.HQ S1 inactive", "FROM.HQ S2 inactive", "TO.HQ * inactive"]);
    assert_has(
        &hq.sh("channel stop TO.HQ --partner S2").ok().stderr,
        &["no partner named S2 has connected"],
    );
    hq.restart();
    start_all([&mut one, &mut two]);
    for shop in [&one, &two] {
        hq.sh(&format!("put INBOX@{0} {0}", shop.name())).ok();
        shop.sh("put INBOX@HQ sold").ok();
        assert_eq!(shop.next("INBOX")["body"], shop.name());
    }
    assert_eq!(hq.next("INBOX")["received_from"], "S1");
    until("S2 is told", || two.status().to_string().contains("channel start TO.HQ --partner S2"));
    assert_eq!(
        rows(&hq),
        ["FROM.HQ S1 running", "FROM.HQ S2 running", "TO.HQ S1 running", "TO.HQ S2 stopped"]
    );
    assert_eq!(hq.sh("channel ping FROM.HQ").text().lines().count(), 2);
    hq.sh("channel skip FROM.HQ").fails(1, &["--partner"]);
    hq.sh("channel stop FROM.HQ --partner S3").fails(1, &["has no partner S3"]);

    assert_has(&hq.sh("channel stop TO.HQ").ok().stderr, &["stopped for 2 partners"]);
    hq.sh("channel start TO.HQ --partner S2").ok();
    hq.restart();
    assert_eq!(hq.next("INBOX")["received_from"], "S2");
    one.sh("channel ping TO.HQ").fails(1, &["TO.HQ was stopped by an operator on HQ"]);
    hq.sh("channel stop TO.HQ --partner S2").ok();
    assert_has(
        &hq.sh("channel start TO.HQ").ok().stderr,
        &["TO.HQ (S2) was stopped with `--partner`, so it is still stopped"],
    );
    await_row(&hq, "TO.HQ S1 running");
    await_row(&hq, "TO.HQ S2 stopped");
    hq.sh("channel start TO.HQ --partner S2").ok();
    hq.await_healthy();
}

#[test]
fn a_new_shop_joins_by_a_certificate_a_file_and_a_reload_that_disturbs_no_other() {
    let (mut hq, [mut one, _two], net) = hub_and_shops(["S1", "S2"]);
    hq.edit("[\"INBOX\", \"SYSTEM.TEMP.*\"]", "[\"SALES.{partner}\"]");
    hq.add_queue("SALES.S1", "");
    start_all([&mut hq, &mut one]);
    await_row(&hq, "TO.HQ S1 running");
    await_row(&hq, "FROM.HQ S1 running");
    let site = net.dir.path().join("site");
    xmitq(&site, &["cert", "issue", "S3"], b"").ok();
    xmitq(&site, &["cert", "issue", "S3"], b"").fails(2, &["will not be overwritten"]);
    let text = fs::read_to_string(one.dir.join("xmitq.toml")).unwrap();
    fs::write(site.join("s3/xmitq.toml"), text.replace("S1", "S3").replace("s1", "s3")).unwrap();
    let mut three = Agent::new(site.join("s3"), 0);
    three.start();
    until("S3 is told", || {
        three.status().to_string().contains("HQ has no transmission queue named S3")
    });

    let queues = "\u{feff}[[queue]]\r\nname = 'S3'\r\ntype = 'Transmission'\r\n[[queue]]\r\n\
         name = 'SALES.S3'";
    fs::write(hq.dir.join("partners/s3.toml"), format!("{queues}\r\nmax_dept = 1")).unwrap();
    hq.sh("reload").fails(2, &["partners/s3.toml:6"]);
    fs::write(hq.dir.join("partners/s3.toml"), queues).unwrap();
    assert_has(&hq.reload(), &["channel FROM.HQ (S3): added"]);
    hq.sh("put INBOX@S3 welcome").ok();
    assert_eq!(three.next("INBOX")["body"], "welcome");
    three.sh("put SALES.S1@HQ,SALES.S3@HQ sold").ok();
    assert_eq!(hq.next("SALES.S3")["body"], "sold");
    assert_eq!(
        (reasons(&hq.await_dead_letters(1)), hq.depth("SALES.S1")),
        (vec!["not_authorized"], 0)
    );
    assert_eq!(hq.log().matches("(S1): connected").count(), 2);

    hq.edit("partner = \"*\"\nlisted_only = true", "partner = [\"S1\", \"S2\"]");
    assert_has(&hq.reload(), &["channel TO.HQ (S3): removed"]);
    until("S3 is told", || {
        three.status().to_string().contains("S3 is not a partner of channel TO.HQ on HQ")
    });
}

#[test]
fn a_shop_cannot_take_another_shops_name_nor_get_a_row_without_its_key() {
    let (mut hq, [mut one, mut two], _net) = hub_and_shops(["S1", "S2"]);
    one.edit("name = \"S1\"", "name = \"S2\"");
    hq.add_keys("TO.HQ", &format!("security_exit = {}", exit_with_key("auth", "{partner}.key")));
    hq.new_key("S2", "secret");
    hq.start();
    hq.sh("put INBOX@S2 secret").ok();
    one.start();
    until("S1 is told", || {
        one.status().to_string().contains("has the name [S1], but HQ expects S2")
    });
    assert_eq!(one.depth("INBOX"), 0);
    two.start();
    assert_eq!(two.next("INBOX")["body"], "secret");
    hq.await_log("exit `auth`");
    assert!(rows(&hq).contains(&"TO.HQ * inactive".into()));
    fs::copy(hq.dir.join("S2.key"), two.dir.join("S2.key")).unwrap();
    two.add_keys("TO.HQ", &format!("security_exit = {}", exit_with_key("auth", "S2.key")));
    two.reload();
    await_row(&hq, "TO.HQ S2 running");
    fs::write(hq.dir.join("S2.key"), "half a k").unwrap();
    hq.sh("reload").fails(2, &["S2.key"]);
    assert!(rows(&hq).contains(&"TO.HQ S2 running".into()));
    fs::remove_file(hq.dir.join("S2.key")).unwrap();
    assert_has(&hq.reload(), &["channel TO.HQ (S2): removed"]);
    hq.await_log("refused a connection from 127.0.0.1: exit auth");
}

#[test]
fn a_stopped_partner_stays_out_under_another_spelling_or_as_the_only_one() {
    let (mut hq, [mut one, _two], _net) = hub_and_shops(["S1", "S2"]);
    hq.edit("listed_only = true", "partner_cert_name = \"{partner}\"");
    hq.start();
    hq.sh("channel stop TO.HQ --partner S1").ok();
    one.edit("name = \"S1\"", "name = \"s1\"");
    one.start();
    hq.await_log("TO.HQ was stopped by an operator on HQ");
    one.sh("channel ping TO.HQ").fails(1, &["TO.HQ was stopped by an operator on HQ"]);
    hq.edit("\"receiver\"\npartner = \"*\"", "\"receiver\"\npartner = \"S1\"");
    hq.reload();
    await_row(&hq, "TO.HQ S1 stopped");
    hq.sh("channel start TO.HQ").ok();
    hq.restart();
    await_row(&hq, "TO.HQ S1 inactive");
}

#[test]
fn a_name_that_was_typed_in_the_wrong_case_does_not_keep_the_real_partner_out() {
    let (mut hq, [mut one, _two], _net) = hub_and_shops(["S1", "S2"]);
    hq.edit("listed_only = true", "");
    hq.start();
    hq.sh("channel stop TO.HQ --partner s1").ok();
    hq.sh("channel stop TO.HQ").ok();
    hq.sh("channel start TO.HQ --partner s1").ok();
    hq.sh("channel stop TO.HQ --partner S1").ok();
    hq.restart();
    assert_eq!(rows(&hq)[2..], ["TO.HQ S1 stopped"]);
    hq.sh("channel start TO.HQ --partner s1").ok();
    one.start();
    await_row(&hq, "TO.HQ S1 running");
    assert_eq!(rows(&hq).iter().filter(|row| row.starts_with("TO.HQ")).count(), 1);
    hq.sh("channel stop TO.HQ --partner s1").fails(1, &["differs only in letter case"]);

    hq.add_queue("s1", "type = \"transmission\"");
    hq.sh("reload").fails(2, &["S1 and s1, whose names differ only in letter case", "xmitq.toml:"]);
}

#[test]
fn only_the_loss_of_its_own_key_removes_a_partner_and_a_server_wants_its_queue_gone_too() {
    let (mut hq, [mut one, _two], _net) = hub_and_shops(["S1", "S2"]);
    let auth = |files| format!("security_exit = {{ name = 'auth', key_file = {files} }}");
    let path = |name: &str| hq.dir.join(name);
    let keys = path("keys");
    let own = path("keys/S1.key");
    let common = path("common.key");
    let queue = path("partners/s1.toml");
    fs::create_dir(&keys).unwrap();
    for name in ["keys/S1", "keys/S2", "common"] {
        hq.new_key(name, "secret");
    }
    fs::copy(&own, one.dir.join("own.key")).unwrap();
    hq.add_keys("TO.HQ", &auth("['keys/{partner}.key', 'common.key']"));
    one.add_keys("TO.HQ", &auth("'own.key'"));
    start_all([&mut hq, &mut one]);
    await_row(&hq, "TO.HQ S1 running");
    for shared in [&common, &keys] {
        fs::rename(shared, hq.dir.join("away")).unwrap();
        hq.sh("reload").fails(2, &["cannot read"]);
        fs::rename(hq.dir.join("away"), shared).unwrap();
    }
    hq.add_keys("FROM.HQ", &auth("'keys/{partner}.key'"));
    hq.reload();
    fs::remove_file(own).unwrap();
    hq.sh("reload").fails(2, &["to remove the partner S1, remove its transmission queue too"]);
    fs::remove_file(queue).unwrap();
    assert_has(&hq.reload(), &["TO.HQ (S1): removed", "FROM.HQ (S1): removed"]);
}

#[test]
fn a_receiver_that_expects_no_connection_is_healthy_before_the_first_and_after_a_shop_has_stopped()
{
    let (mut hq, [mut one, _two], _net) = hub_and_shops(["S1", "S2"]);
    hq.add_keys("TO.HQ", "start = 'on_message'");
    hq.start();
    let is_resting = || {
        let row = hq.status_row("channels", "TO.HQ");
        row["state"] == "inactive" && row["reason"].is_null()
    };
    assert!(is_resting());
    one.start();
    await_row(&hq, "TO.HQ S1 running");
    one.stop();
    until("the receiver rests", is_resting);
}

#[test]
fn a_head_office_holds_less_than_a_window_for_each_shop_and_serves_them_all() {
    const SHOPS: [&str; 14] =
        ["A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L", "M", "N"];
    let (mut hq, mut shops, _net) = hub_and_shops(SHOPS);
    hq.add_keys("TO.HQ", "window = \"1MiB\"");
    hq.start();
    hq.sh("queue inhibit INBOX --put").ok();
    // A hundred of these messages fill a window.
    let lines = format!("{}\n", "x".repeat(10_400)).repeat(120);
    for shop in &mut shops {
        shop.start();
        shop.feed(&["put", "INBOX@HQ", "--lines"], lines.as_bytes()).ok();
        await_row(&hq, &format!("TO.HQ {} paused", shop.name()));
    }
    let in_doubt = shops
        .each_ref()
        .map(|shop| shop.status_row("channels", "TO.HQ")["in_doubt"].as_u64().unwrap());
    assert!(in_doubt.iter().sum::<u64>() < 900, "{in_doubt:?}");
    hq.sh("queue allow INBOX").ok();
    hq.await_depth("INBOX", 14 * 120);
}

#[test]
fn the_hub_admits_only_its_listed_shops_and_only_to_its_inbox() {
    let (mut hq, [mut one, _two], _net) = hub_and_shops(["S1", "S2"]);
    hq.add_queue("PAYROLL", "");
    start_all([&mut hq, &mut one]);
    one.sh("put PAYROLL@HQ,INBOX@HQ a").ok();
    assert_eq!(reasons(&hq.await_dead_letters(1)), ["not_authorized"]);
    assert_eq!(hq.next("INBOX")["body"], "a");

    fs::remove_file(hq.dir.join("partners/s1.toml")).unwrap();
    assert_has(&hq.reload(), &["TO.HQ (S1): removed"]);
    one.sh("put INBOX@HQ b").ok();
    one.sh("channel ping TO.HQ").fails(1, &["HQ has no transmission queue named S1"]);
    assert_eq!((one.depth("HQ"), hq.depth("INBOX")), (1, 0));
}

#[test]
fn the_dead_letter_queue_takes_a_partners_message_only_if_it_is_listed() {
    let pair = Pair::new().started();
    pair.london.sh("put DLQ@PARIS a").ok();
    assert_eq!(reasons(&pair.paris.await_dead_letters(1)), ["not_authorized"]);
    pair.paris.get_all("DLQ");
    pair.paris.add_keys(CHANNEL, "allow_queues = 'DLQ'");
    pair.paris.reload();
    pair.london.sh("put DLQ@PARIS b").ok();
    assert!(pair.paris.next("DLQ").get("dead_letter").is_none());
}
