//! Tests of aliases, lists and hops, and of what a partner may reach.

use crate::support::*;
use serde_json::json;

/// Lets A and C reach each other through B. `sending` and `receiving` are more keys for the channel
/// ends at A and C.
fn chain([a, b, c]: [&Agent; 3], sending: &str, receiving: &str) {
    a.link_to(b, sending, "allow_queues = [\"*@C\"]");
    b.link_to(c, "", receiving);
    c.link_to(b, sending, "allow_queues = [\"*@A\"]");
    b.link_to(a, "", receiving);
    a.add_keys("A", "default_transmission_queue = \"B\"");
    c.add_route("A", "B");
}

#[test]
fn a_request_crosses_three_agents_sealed_and_its_reply_and_reports_come_back() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    let exits = |sign, encrypt| {
        format!(
            "message_exits = [{}, {}]",
            exit_with_key("sign", sign),
            exit_with_key("encrypt", encrypt)
        )
    };
    chain([&a, &b, &c], &exits("sign.key", "far/box.pub"), &exits("far/sign.pub", "box.key"));
    for (own, far) in [(&a, &c), (&c, &a)] {
        std::fs::create_dir(far.dir.join("far")).unwrap();
        for (name, kind) in [("sign", "ed25519"), ("box", "x25519")] {
            own.new_key(name, kind);
            std::fs::copy(
                own.dir.join(format!("{name}.pub")),
                far.dir.join(format!("far/{name}.pub")),
            )
            .unwrap();
        }
    }
    a.add_queue("REPLIES", "");
    start_all([&mut a, &mut b]);
    let put = "put INBOX@C SECRET-QUESTION --property k=SECRET-PROPERTY --reply-to REPLIES \
               --report arrival,delivery --report-body all --context set-identity \
               --set user=alice --set identity_data=till7 --set accounting_token=0a0b";
    a.sh(put).ok();
    b.await_depth("C", 1);
    let held = b.sh("browse C --json").json().remove(0);
    assert!(b.store_contains("alice") && a.store_contains("SECRET-QUESTION"));
    c.start();

    c.await_depth("INBOX", 1);
    let request = c.sh("browse INBOX --json").json().remove(0);
    let expected = json!({
        "body": "SECRET-QUESTION",
        "properties": {"k": "SECRET-PROPERTY"},
        "reply_to": "REPLIES@A",
        "received_from": "B",
        "hops": 2,
        "id": held["id"],
        "context": held["context"],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&request[key], value, "{key}");
    }
    let context = ["user", "identity_data", "accounting_token", "put_application"]
        .map(|key| request["context"][key].clone());
    assert_eq!(context, ["alice", "till7", "0a0b", "xmitq put"]);

    let reply = format!(
        "'{}' put \"$XMITQ_REPLY_TO\" SECRET-ANSWER --correlation-id \"$XMITQ_ID\" --context \
         pass-all",
        env!("CARGO_BIN_EXE_xmitq")
    );
    c.run(&["get", "INBOX", "--exec", &reply]).ok();
    let back = a.sh("get REPLIES --count 3 --json --wait 90s").json();
    assert_eq!(bodies(&back), ["SECRET-QUESTION", "SECRET-ANSWER", "SECRET-QUESTION"]);
    assert!(back.iter().all(|message| message["correlation_id"] == request["id"]));
    for (report, kind) in [(&back[0], "arrival"), (&back[2], "delivery")] {
        assert_eq!(
            report["properties"],
            json!({"report": kind, "manager": "C", "queue": "INBOX@C"})
        );
        assert_eq!(
            (&report["context"]["user"], &report["context"]["put_application"]),
            (&json!("alice"), &json!("C"))
        );
    }
    assert_eq!(back[1]["context"], request["context"]);
    assert!(!b.store_contains("SECRET"));
    for agent in [&a, &b, &c] {
        agent.await_healthy();
    }
}

#[test]
fn a_hop_that_renames_a_signed_message_is_refused_unless_the_verifier_restores_it() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    let sign = format!("message_exits = [{}]", exit_with_key("sign", "../a/k.key"));
    chain([&a, &b, &c], &sign, &sign);
    a.new_key("k", "secret");
    b.add_queue("BANK", "type = \"remote\"\nremote_manager = \"C\"");
    c.add_queue("BANK", "type = \"remote\"\nremote_manager = \"C\"");
    start_all([&mut c, &mut b, &mut a]);
    a.sh("put INBOX@BANK pay").ok();
    assert_has(
        &c.await_dead_letters(1)[0].to_string(),
        &["it was signed for INBOX@BANK, but is now addressed to INBOX@C"],
    );
    c.edit("name = \"sign\",", "name = \"sign\", redirected = \"restore\",");
    c.reload();
    c.sh("dlq replay --all").ok();
    assert_eq!(c.next("INBOX")["body"], "pay");
}

#[test]
fn route_names_the_hop_and_the_cause() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    chain([&a, &b, &c], "", "");
    start_all([&mut c, &mut b, &mut a]);
    for agent in [&a, &b, &c] {
        agent.await_healthy();
    }
    assert_eq!(
        a.sh("route INBOX@C").text(),
        "A: INBOX@C goes through transmission queue B and channel A.TO.B\n  B: INBOX@C goes \
         through transmission queue C and channel B.TO.C\n    C: INBOX@C arrives\n"
    );
    let assert_stops = |address: &str, manager: &str, reason: &str| {
        let run = a
            .sh(&format!("route {address} --json"))
            .fails(1, &[&format!("would stop at agent {manager} ({reason})")]);
        String::from_utf8(run.stdout).unwrap()
    };
    assert_stops("NOPE@C", "C", "unknown_queue");
    assert_stops("NOPE", "A", "unknown_queue");
    // B has a queue INBOX and no queue INBOY, and A must not be able to tell.
    assert_eq!(
        assert_stops("INBOX@B", "B", "not_authorized").replace("INBOX", "INBOY"),
        assert_stops("INBOY@B", "B", "not_authorized")
    );
    c.sh("queue inhibit INBOX").ok();
    assert_stops("INBOX@C", "C", "put_inhibited");
    c.stop();
    b.await_log("B.TO.C: will retry");
    assert_has(&assert_stops("INBOX@C", "B", "channel_down"), &["B.TO.C is retrying"]);
    assert_eq!((b.depth("C"), b.depth("DLQ")), (0, 0));
}

#[test]
fn the_route_to_a_long_list_fits_its_frame_and_keeps_its_stop() {
    let pair = Pair::with("", "allow_queues = [\"*@*\"]");
    let queues: Vec<_> = (0..9999).map(|n| format!("{n:040}")).collect();
    pair.paris.append(
        &queues.iter().map(|name| format!("[[queue]]\nname = \"{name}\"\n")).collect::<String>(),
    );
    pair.paris.add_queue(
        "ALL",
        &format!("type = \"alias\"\ntarget = {:?}", [queues, vec!["INBOX".into()]].concat()),
    );
    let pair = pair.started();
    pair.paris.sh("queue inhibit INBOX").ok();
    let since = pair.london.await_state("running", &[])["since"].clone();
    pair.london.sh("route ALL@PARIS").fails(1, &["would stop at agent PARIS (put_inhibited)"]);
    assert_eq!(pair.london.channel()["since"], since);
}

#[test]
fn a_loop_ends_as_a_dead_letter_that_can_be_replayed_once_it_is_repaired() {
    let ([mut a, mut b], _net) = Net::new(["A", "B"]);
    for (from, to) in [(&a, &b), (&b, &a)] {
        from.link_to(to, "", "allow_queues = [\"*@*\"]");
        from.add_route("FAR", &to.name());
    }
    start_all([&mut a, &mut b]);
    a.sh("put INBOX@FAR round").ok();
    let dead = a.await_dead_letters(1);
    assert_eq!((reasons(&dead), &dead[0]["hops"]), (vec!["too_many_hops"], &json!(16)));
    let output = a.sh("route INBOX@FAR").fails(1, &["too_many_hops"]).stdout;
    assert_has(&String::from_utf8(output).unwrap(), &["a loop: A to B to A"]);
    b.edit("remote_manager = \"FAR\"\ntransmission_queue = \"A\"", "remote_manager = \"B\"");
    b.reload();
    a.sh("dlq replay --reason too_many_hops").ok();
    assert_eq!(b.next("INBOX")["id"], dead[0]["id"]);
}

#[test]
fn a_partner_reaches_only_what_it_was_given_whatever_name_it_uses() {
    let ([mut a, mut b, c], _net) = Net::new(["A", "B", "C"]);
    a.link_to(&b, "", "allow_queues = [\"INBOX\", \"DOOR\", \"BOTH\", \"SALES@C\"]");
    b.link_to(&c, "", "");
    a.add_keys("A", "default_transmission_queue = \"B\"");
    b.add_queue("VAULT", "");
    for (alias, target) in
        [("DOOR", "\"VAULT\""), ("BOTH", "[\"INBOX\", \"VAULT\"]"), ("FRONT", "\"INBOX\"")]
    {
        b.add_queue(alias, &format!("type = \"alias\"\ntarget = {target}"));
    }
    start_all([&mut b, &mut a]);
    a.sh("put VAULT@B,DOOR@B,BOTH@B,VAULT@C,DLQ@B,FRONT@B,SALES@C x").ok();
    a.await_depth("B", 0);
    assert_eq!(reasons(&b.await_dead_letters(5)), ["not_authorized"; 5]);
    b.sh("dlq replay --all")
        .fails(1, &["left 5 messages", "A does not have permission to put to VAULT"]);

    // A report cannot carry a body to a forbidden queue either.
    a.sh("put INBOX@B smuggled --reply-to VAULT@B --report arrival,delivery --report-body all")
        .ok();
    b.await_depth("INBOX", 2);
    assert_eq!(bodies(&b.get_all("FRONT")), ["x", "smuggled"]);
    assert_eq!(reasons(&b.await_dead_letters(7)), ["not_authorized"; 7]);
    b.sh("dlq replay --all").fails(1, &["left 7 messages"]);
    assert_eq!((b.depth("VAULT"), b.depth("C")), (0, 1));
}

#[test]
fn a_list_is_all_or_nothing_and_stored_once() {
    let mut pair = Pair::new();
    let names: Vec<_> =
        (0..20).map(|n| format!("Q{n}@PARIS")).chain(["INBOX".into(), "SMALL".into()]).collect();
    pair.london.add_queue("SMALL", "max_depth = 1");
    pair.london.add_queue("ALL", &format!("type = \"alias\"\ntarget = {names:?}"));
    pair.london.add_keys("PARIS", "max_depth = 39");
    pair.london.start();
    let london = &pair.london;
    let body = random_bytes(1, 1 << 20);
    london.feed(&["put", "ALL,INBOX"], &body).ok();
    let files = london.dir.join("data/content").read_dir().unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 2 << 20);
    london.sh("put INBOX,SMALL b").fails(1, &["SMALL on LONDON is full", "nothing was put"]);
    london.sh("put INBOX,NOPE b").fails(1, &["no queue NOPE"]);
    assert!(london.sh("get SMALL").ok().stdout == body);
    london.sh("put ALL b").fails(1, &["PARIS on LONDON has no room for 20 more"]);
    london.sh("get ALL").fails(1, &["is a list"]);
    assert_eq!(["INBOX", "SMALL", "PARIS"].map(|queue| london.depth(queue)), [1, 0, 20]);
    assert!(london.sh("get INBOX").ok().stdout == body);
}

#[test]
fn a_stream_to_a_long_list_makes_more_copies_than_one_commit_may() {
    let mut pair = Pair::new();
    let list: Vec<_> = (0..200).map(|n| format!("Q{n}@PARIS")).collect();
    pair.london.add_keys("PARIS", "max_depth = 520000");
    pair.london.start();
    std::fs::write(pair.london.dir.join("lines"), numbered_lines(1..=2601)).unwrap();
    let put = format!("put {} --lines --file lines", list.join(","));
    pair.london
        .sh(&format!("{put} --atomic"))
        .fails(1, &["500000 message copies", "nothing was put"]);
    pair.london.sh(&put).fails(1, &["stored the first 2600 messages, and none of the rest"]);
    assert_eq!(pair.london.depth("PARIS"), 520_000);
}

#[test]
fn a_full_transmission_queue_at_a_hop_holds_the_first_channel_and_order_is_kept() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    chain([&a, &b, &c], "", "");
    b.add_keys("C", "max_depth = 10");
    b.add_keys("A.TO.B", "put_retry_interval = \"1h\"");
    start_all([&mut b, &mut a]);
    a.feed(&["put", "INBOX@C", "--lines"], numbered_lines(1..=200).as_bytes()).ok();
    until("A is told", || a.status().to_string().contains("C on B is full"));
    c.start();
    assert_eq!(c.sh("get INBOX --count 200 --lines --wait 90s").text(), numbered_lines(1..=200));
}
