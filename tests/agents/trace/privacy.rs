//! Tests of what users and partners may not learn from a trace.

use super::*;

#[test]
fn a_partner_sees_only_its_own_copy() {
    let ([mut hub, mut one, mut two], _net) = Net::new(["HUB", "ONE", "TWO"]);
    hub.link_to(&one, "", "");
    hub.link_to(&two, "", "");
    start_all([&mut hub, &mut one, &mut two]);
    let id = hub.id_from("put INBOX@ONE,INBOX@TWO,INBOX hello");
    one.await_depth("INBOX", 1);
    two.await_depth("INBOX", 1);
    let events = one.await_steps(&id, &["HUB put", "HUB sent", "ONE arrived INBOX => waiting"]);
    assert!(events.iter().all(|event| event["user"].is_null()));
    assert!(!one.sh(&format!("trace {id}")).text().contains("TWO"));
}

#[test]
fn a_partner_cannot_learn_of_a_message_by_sending_one_with_the_same_id() {
    let pair = Pair::new();
    pair.paris.add_queue("PAYROLL", "");
    let pair = pair.started();
    let line = br#"{"id":"shared","body":"x"}"#;
    pair.paris.feed(&["queue", "import", "PAYROLL"], line).ok();
    pair.london.feed(&["queue", "import", "INBOX@PARIS"], line).ok();
    pair.london.await_steps(
        "shared",
        &["LONDON put PARIS", "LONDON sent PARIS", "PARIS arrived INBOX => waiting"],
    );
}

#[test]
fn a_partner_is_not_told_who_got_copies_or_where_an_operator_moved_its_message() {
    let pair = Pair::new();
    for queue in ["AUDIT", "QUARANTINE"] {
        pair.paris.add_queue(queue, "");
    }
    pair.paris.add_queue("BOTH", "type = 'alias'\ntarget = ['INBOX', 'AUDIT']");
    let pair = pair.started();
    let sent = ["LONDON put PARIS", "LONDON sent PARIS"];

    let moved = pair.london.id_from("put INBOX@PARIS hello");
    pair.paris.await_depth("INBOX", 1);
    pair.paris.sh("queue move INBOX QUARANTINE --all").ok();
    let there = ["PARIS arrived INBOX", "PARIS moved redirected => not_permitted"];
    pair.london.await_steps(&moved, &[&sent[..], &there].concat());

    let copied = pair.london.id_from("put BOTH@PARIS hello");
    pair.london.await_steps(&copied, &[&sent[..], &["PARIS arrived => not_permitted"]].concat());
    assert_eq!(
        pair.paris.trace(&copied).iter().filter(|event| event["now"].is_object()).count(),
        2
    );
    for id in [moved, copied] {
        let text = pair.london.sh(&format!("trace {id}")).text();
        assert!(!text.contains("AUDIT") && !text.contains("QUARANTINE"), "{text}");
    }
}

#[test]
fn a_partner_is_not_told_who_subscribes_to_its_publication() {
    let ([mut hub, mut one, mut two], _net) = Net::new(["HUB", "ONE", "TWO"]);
    one.link_to(&hub, "", "allow_queues = ['NEWS']");
    hub.link_to(&two, "", "");
    hub.add_queue("NEWS", "type = 'topic'\ntopic = 'news'");
    hub.append("[[subscription]]\nname = 'only'\ntopic = 'news'\nqueue = 'INBOX@TWO'");
    one.append("[[subscription]]\nname = 'up'\ntopic = 'news'\nqueue = 'NEWS@HUB'");
    start_all([&mut hub, &mut one, &mut two]);
    let id = one.id_from("publish news hello");
    two.await_depth("INBOX", 1);
    one.await_steps(
        &id,
        &["ONE put HUB published", "ONE sent HUB", "HUB arrived published => not_permitted"],
    );
    assert!(!one.sh(&format!("trace {id}")).text().contains("TWO"));
}

#[test]
fn a_user_sees_only_the_queues_that_it_may_browse() {
    let ([mut a], net) = Net::new(["A"]);
    a.add_queue("PAYROLL", "");
    a.append("[[channel]]\nname = 'CLIENTS'\ntype = 'client'");
    a.append(
        "[[access]]\nuser = 'reader'\nbrowse = 'INBOX'\n[[access]]\nuser = 'writer'\nput = '*'",
    );
    let [reader, writer] = ["reader", "writer"].map(|user| {
        xmitq(net.dir.path(), &["client", "new", user, &format!("A=127.0.0.1:{}", a.port)], b"")
            .ok();
        Agent::new(net.dir.path().join(user), a.port)
    });
    a.start();

    let id = writer.id_from("put INBOX,PAYROLL hello");
    writer.sh(&format!("trace {id}")).fails(1, &["does not have permission to trace", "`browse`"]);
    let events = reader.await_steps(&id, &["A put INBOX => waiting"]);
    assert_eq!(events[0]["user"], "writer");
    a.sh("queue move INBOX PAYROLL --all").ok();
    reader.await_steps(&id, &["A put INBOX => not_permitted"]);

    let hidden = writer.id_from("put PAYROLL hello");
    reader
        .sh(&format!("trace {hidden}"))
        .fails(4, &["only the queues that user reader may browse"]);
    reader.sh("connections").fails(1, &["`admin = true`"]);
}
