//! Tests of following a message from agent to agent.

use super::*;

#[test]
fn a_dead_letter_that_was_replayed_and_read_is_traced_after_every_agent_was_killed() {
    let ([mut a, mut b, mut c], _net) = chain();
    start_all([&mut a, &mut b, &mut c]);
    let id = a.id_from("put ORDERS@C SECRET-BODY --property k=SECRET-PROPERTY");
    c.await_dead_letters(1);
    let first_steps = ["A put B", "A sent B", "B arrived C", "B sent C", "C arrived"];
    let with = |rest: &[&'static str]| [&first_steps, rest].concat();
    a.await_steps(&id, &with(&["C dead_letter DLQ unknown_queue => dead_letter"]));
    c.add_queue("ORDERS", "");
    c.reload();
    c.sh("dlq replay --all").ok();
    c.sh("get ORDERS").ok();
    for agent in [&mut a, &mut b, &mut c] {
        agent.kill();
    }
    start_all([&mut a, &mut b, &mut c]);

    let last_steps =
        ["C dead_letter DLQ unknown_queue", "C moved ORDERS replayed", "C got ORDERS => delivered"];
    let events = a.await_steps(&id, &with(&last_steps));
    let has_user: Vec<_> = events.iter().map(|event| event["user"].is_string()).collect();
    assert_eq!(has_user, [true, false, false, false, false, false, false, false]);
    assert_eq!(events[3]["channel"], "B.TO.C");
    for on_one_agent in events.chunk_by(|a, b| a["manager"] == b["manager"]) {
        assert!(on_one_agent.is_sorted_by_key(|event| event["time"].as_str()), "{on_one_agent:?}");
    }
    let text = a.sh(&format!("trace {id}")).text();
    assert_has(
        &text,
        &["to C on channel B.TO.C", "Now: delivered to a consumer of queue ORDERS on C"],
    );

    // The last agent asks backwards, and knows its own users.
    let earlier = ["A put", "A sent", "B arrived", "B sent", "C arrived"];
    let events = c.await_steps(&id, &[&earlier[..], &last_steps].concat());
    assert!(
        events[0]["user"].is_null()
            && events[6]["user"].is_string()
            && events[7]["user"].is_string()
    );
    until("the message has been erased", || !c.store_contains("SECRET"));

    b.kill();
    let events = a.await_steps(&id, &["A put B", "A sent B => unreachable"]);
    assert_eq!(events[1]["now"]["manager"], "B");
    assert_has(
        &a.sh(&format!("trace {id}")).text(),
        &["Now: unknown; A cannot ask B over channel A.TO.B"],
    );
    assert_eq!(c.trace(&id)[0]["before"]["state"], "unreachable");
}

#[test]
fn a_message_is_found_where_it_waits_on_the_way() {
    let ([mut a, mut b, _c], _net) = chain();
    a.start();
    let id = a.id_from("put INBOX@C hello");
    a.await_steps(&id, &["A put B => waiting"]);
    b.start();
    let events = a.await_steps(&id, &["A put B", "A sent B", "B arrived C => waiting"]);
    assert_has(
        events[2]["now"]["detail"].as_str().unwrap(),
        &["waiting on transmission queue C on B", "its channel to C is"],
    );
}

#[test]
fn a_message_whose_confirmation_is_lost_is_followed_all_the_same() {
    let pair = Pair::with("", "message_exits = [{ name = \"faulty\" }]");
    compile_faulty_exit(&["HANG"], &pair.paris.dir.join("exits/faulty.so"));
    let mut pair = pair.started();
    let id = pair.london.id_from("put INBOX@PARIS poison");
    pair.london.await_steps(&id, &["LONDON put PARIS => in_doubt"]);
    pair.paris.kill();
    pair.london.sh(&format!("channel stop {CHANNEL}")).ok();
    pair.london.sh(&format!("channel resolve {CHANNEL} --discard")).ok();
    let events = pair
        .london
        .await_steps(&id, &["LONDON put PARIS", "LONDON discarded PARIS in_doubt => discarded"]);
    assert!(events[1]["user"].is_string());
}

#[test]
fn each_copy_for_a_list_or_a_topic_has_its_own_journey() {
    let pair = Pair::new();
    pair.paris.add_queue("OTHER", "");
    pair.london.append("[[subscription]]\nname = 'far'\ntopic = 'news'\nqueue = 'INBOX@PARIS'");
    pair.london.append("[[subscription]]\nname = 'near'\ntopic = 'news'\nqueue = 'INBOX'");
    let pair = pair.started();
    let london = &pair.london;

    // Both copies cross the same channel with the same id.
    let id = london.id_from("put INBOX@PARIS,OTHER@PARIS hello");
    pair.paris.next("OTHER");
    let sent = ["LONDON put PARIS", "LONDON sent PARIS"];
    let first = ["PARIS arrived INBOX => waiting"];
    let second = ["PARIS arrived OTHER", "PARIS got OTHER => delivered"];
    let events = london.await_steps(&id, &[&sent[..], &first, &sent, &second].concat());
    assert_eq!((&events[0]["copy"], &events[3]["copy"]), (&1.into(), &2.into()));

    let id = london.id_from("publish news hello");
    let far = ["LONDON put PARIS published", "LONDON sent PARIS", "PARIS arrived INBOX => waiting"];
    london.await_steps(&id, &[&far[..], &["LONDON put INBOX published => waiting"]].concat());
}

#[test]
fn a_request_and_its_reply_are_found_by_their_correlation_id() {
    let pair = Pair::new().started();
    let request = pair.london.id_from("put INBOX@PARIS question --correlation-id order-7");
    pair.london.sh("put INBOX@PARIS unrelated --correlation-id order-70").ok();
    pair.paris.next("INBOX");
    let reply = pair.paris.id_from("put INBOX@LONDON answer --correlation-id order-7");
    pair.london.await_depth("INBOX", 1);
    let expected = [
        "LONDON put PARIS",
        "LONDON sent PARIS",
        "PARIS arrived INBOX",
        "PARIS got INBOX => delivered",
        "PARIS put",
        "PARIS sent",
        "LONDON arrived INBOX => waiting",
    ];
    let events = pair.london.await_steps("--correlation-id order-7", &expected);
    assert_eq!((&events[0]["id"], &events[6]["id"]), (&request.into(), &reply.into()));
}

#[test]
fn a_message_for_a_cluster_is_followed_to_the_member_that_gets_it_in_the_end() {
    let ([mut a, mut b, mut c], _net) = Net::new(["A", "B", "C"]);
    for agent in [&a, &b, &c] {
        agent.append(&format!(
            "[cluster]\nname = 'ALL'\naddress = '127.0.0.1:{}'\nrepositories = 'A=127.0.0.1:{}'\n\
             reconnect_max = '100ms'",
            agent.port, a.port
        ));
    }
    b.add_queue("WORK", "cluster = true");
    c.add_queue("WORK", "cluster = true");
    start_all([&mut a, &mut b]);
    until("A knows of the queue", || a.sh("route WORK").code == Some(0));
    let id = a.id_from("put WORK hello");
    b.await_depth("WORK", 1);
    c.start();
    until("B knows of C", || b.sh("route WORK").stdout.windows(6).any(|text| text == b"WORK@C"));
    b.sh("cluster drain").ok();
    c.await_depth("WORK", 1);
    until("the trace reaches C", || a.trace(&id).last().unwrap()["manager"] == "C");
    let events = a.trace(&id);
    let kinds: Vec<_> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(kinds, ["put", "sent", "arrived", "moved", "sent", "arrived"]);
    assert_eq!(events[3]["reason"], "rerouted");
}

#[test]
fn a_file_is_traced_by_the_id_of_its_transfer() {
    let pair = Pair::new();
    pair.paris.append("[[folder]]\nreceive = 'FILES'\ninto = 'inbox'\nif_exists = 'refuse'");
    std::fs::write(pair.london.dir.join("prices"), random_bytes(1, 600 << 10)).unwrap();
    let pair = pair.started();
    pair.london.sh("file send prices --to FILES@PARIS --wait").ok();
    let transfer = pair.london.sh("file list --json").json().remove(0);
    let id = transfer["id"].as_str().unwrap();
    let steps = [
        "LONDON put PARIS",
        "LONDON sent PARIS",
        "PARIS arrived FILES",
        "PARIS got FILES => delivered",
    ];
    pair.london.await_steps(id, &steps);
    let title = format!("File transfer {id}, the latest of ");
    assert_has(&pair.london.sh(&format!("trace {id}")).text(), &[&title, "has been stored"]);

    std::fs::write(pair.london.dir.join("prices"), "other prices").unwrap();
    pair.london.sh("file send prices --to FILES@PARIS --wait").fails(1, &[]);
    let transfers = pair.london.sh("file list --json").json();
    let failed = transfers.iter().find(|transfer| transfer["state"] == "failed").unwrap();
    let text = pair.london.sh(&format!("trace {}", failed["id"].as_str().unwrap())).text();
    assert_has(&text, &["Now: the transfer has failed: "]);
}

#[test]
fn a_message_that_comes_back_has_one_journey() {
    let ([mut a, mut b], _net) = Net::new(["A", "B"]);
    a.link_to(&b, "", "allow_queues = ['*@A']");
    b.link_to(&a, "", "");
    b.add_queue("BACK", "type = 'remote'\nremote_queue = 'INBOX'\nremote_manager = 'A'");
    start_all([&mut a, &mut b]);
    let id = a.id_from("put BACK@B hello");
    a.await_steps(
        &id,
        &["A put B", "A sent B", "B arrived A", "B sent A", "A arrived INBOX => waiting"],
    );
}
