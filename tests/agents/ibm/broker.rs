//! Queued publish/subscribe.

use super::*;
use base64::Engine;
use serde_json::Value as Json;

const CONTROL: &str = "SYSTEM.BROKER.CONTROL.QUEUE";
const STREAM: &str = "SYSTEM.BROKER.DEFAULT.STREAM";
const RESULTS: &str = "SAMPLE.BROKER.RESULTS.STREAM";
const DONE: &str = "MQPSCompCode 0 MQPSReason 0 MQPSReasonText MQRC_NONE";

fn pair() -> Pair {
    let pair = Pair::new();
    pair.paris.append("[[queue]]\nname = 'REPLIES'");
    pair.london.append(&format!(
        "[[queue]]\nname = 'REPLIES'\n[[queue]]\nname = 'SMALL'\nmax_depth = 1\nmax_message_size = 200\n\
         [ibm]\nbroker = true\nstreams = ['{RESULTS}', 'OWN']\ntopic = [{{ name = 'OWN', topic = 'Own' }}]"
    ));
    pair
}

fn started() -> Pair {
    let mut pair = pair();
    pair.london.start();
    pair
}

fn put(folder: &Agent, queue: &str, command: &str, data: &str, settings: &[&str]) {
    let text = format!("MQPSCommand {command}");
    run(
        folder,
        "tests/agents/ibm/c/command.c",
        &[&[queue, &text, data, "REPLIES"], settings].concat(),
    )
    .ok();
}

/// The names and values of its MQRFH, and its data after a bar.
fn shown(message: &Json) -> String {
    let body =
        base64::prelude::BASE64_STANDARD.decode(message["body_base64"].as_str().unwrap()).unwrap();
    let len = i32::from_ne_bytes(body[8..12].try_into().unwrap()) as usize;
    let [text, data] = [&body[32..len], &body[len..]].map(String::from_utf8_lossy);
    assert_eq!((&message["format"], len % 4), (&"MQHRF".into(), 0));
    format!(
        "{}{}{data}",
        text.trim_end().trim_start_matches("MQPSCommand Publish "),
        if data.is_empty() { "" } else { "|" }
    )
}

/// Returns the response.
fn ask(folder: &Agent, queue: &str, command: &str, settings: &[&str]) -> String {
    put(folder, queue, command, "data", settings);
    shown(&folder.next("REPLIES"))
}

#[track_caller]
fn obey(folder: &Agent, queue: &str, command: &str) {
    assert_eq!(ask(folder, queue, command, &[]), DONE, "{command}");
}

/// Deregistering delivers what is still on its way, so nothing can come later.
fn leave(agent: &Agent) -> Vec<String> {
    obey(agent, CONTROL, "DeregSub MQPSRegOpts DeregAll MQPSQName INBOX");
    agent.take("INBOX").iter().map(shown).collect()
}

#[test]
fn the_football_examples_meet_on_their_stream_and_other_clients_hear_them() {
    let Pair { london, .. } = &started();
    london.sh("subscription add native Sport/Soccer/#").ok();
    let mut subscriber =
        program(london, "mqi/examples/football_subscriber.c", &["INBOX"]).spawn().unwrap();
    await_line(&mut subscriber, "registered\n");
    run(london, "mqi/examples/football_publisher.c", &[]).ok();
    let expected = "MatchStarted: Rovers v United\nScoreUpdate: Rovers 1-0 United\nMatchEnded: Rovers have won\n";
    assert_eq!(Run::of(subscriber).text(), expected);
    let heard = london.sh("subscribe Sport/Soccer/# --durable native --count 3 --json").json();
    assert_eq!(bodies(&heard), ["Rovers v United", "Rovers 1-0 United", "Rovers have won"]);
    assert_eq!(heard[1]["topic"], "Sport/Soccer/Event/ScoreUpdate");
    assert_eq!(london.status()["subscriptions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_subscriber_gets_one_copy_of_what_its_wildcards_match_on_its_stream() {
    let Pair { london, .. } = &started();
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a/?x MQPSTopic a/b* MQPSTopic 100%%");
    for topic in ["a/bx", "a/cx", "a/cy", "a/b/c/d", "100%%", "b"] {
        obey(london, STREAM, &format!("Publish MQPSTopic {topic}"));
    }
    obey(london, RESULTS, "Publish MQPSTopic a/bx");
    obey(london, STREAM, "Publish MQPSTopic \"a/b \"\"c\" MQPSIntData 1 MQPSIntData 2 Own word");
    london.run(&["publish", "a/bx", "native", "--property", "MQRFH=MQPSTopic forged"]).ok();
    obey(london, CONTROL, "DeregSub MQPSQName INBOX MQPSTopic a/b*");
    london.sh("publish a/b late").ok();
    let expected = [
        "a/bx|data",
        "a/cx|data",
        "a/b/c/d|data",
        "100%%|data",
        "\"a/b \"\"c\" MQPSIntData 1 MQPSIntData 2 Own word|data",
        "a/bx|native",
    ];
    assert_eq!(leave(london), expected.map(|it| format!("MQPSTopic {it}")));
}

#[test]
fn retained_publications_are_given_asked_for_and_deleted() {
    let Pair { london, .. } = &started();
    obey(london, STREAM, "Publish MQPSPubOpts RetainPub MQPSTopic s/1 MQPSTopic s/2");
    london.sh("publish s/3 native --retain").ok();
    obey(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic s/1 MQPSRegOpts InformIfRet MQPSRegOpts InclStreamName",
    );
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic s/2 MQPSRegOpts NewPubsOnly");
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic s/3 MQPSRegOpts PubOnReqOnly");
    london.sh("publish s/3 unasked").ok();
    obey(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic s/3");
    obey(london, STREAM, "DeletePub MQPSTopic ?/3 MQPSTopic s/1");
    assert_has(
        &ask(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic s/1", &[]),
        &["2 MQPSReason 3077 MQPSReasonText MQRCCF_NO_RETAINED_MSG"],
    );
    obey(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic *");
    let first = format!("MQPSPubOpts IsRetainedPub MQPSStreamName {STREAM} MQPSTopic s/1|data");
    assert_eq!(leave(london), [&first, "MQPSTopic s/3|native", "MQPSTopic s/2|data"]);
    assert_eq!(london.sh("retained get # --json").json().len(), 1);
}

#[test]
fn identities_share_a_queue_by_their_correlation_ids_and_choose_their_persistence() {
    let Pair { london, .. } = &started();
    for (id, option) in [("one", "NonPers"), ("two", "PersAsPub")] {
        let command = format!(
            "RegSub MQPSQName INBOX MQPSStreamName OWN MQPSTopic t MQPSRegOpts CorrelAsId MQPSRegOpts {option}"
        );
        assert_eq!(ask(london, CONTROL, &command, &[&format!("correlation={id}")]), DONE);
    }
    let command =
        "Publish MQPSTopic t MQPSQName INBOX MQPSPubOpts OtherSubsOnly MQPSPubOpts CorrelAsId";
    assert_eq!(ask(london, "OWN", command, &["correlation=two"]), DONE);
    london.sh("publish Own/t native").ok();
    london.await_depth("INBOX", 3);
    let mut got: Vec<_> = london
        .take("INBOX")
        .iter()
        .map(|it| format!("{} {} {}", it["correlation_id"], it["persistent"], shown(it)))
        .collect();
    got.sort();
    assert_eq!(
        got,
        [
            "\"one\" false MQPSTopic t|data",
            "\"one\" false MQPSTopic t|native",
            "\"two\" true MQPSTopic t|native"
        ]
    );
}

#[test]
fn a_bad_command_is_answered_with_its_reason_or_becomes_a_dead_letter() {
    let Pair { london, .. } = &started();
    for (queue, command, reason) in [
        (CONTROL, "Dance", "2336"),
        (CONTROL, "RegSub MQPSTopic", "2335"),
        (CONTROL, "RegSub", "2339"),
        (
            CONTROL,
            "RegSub MQPSTopic a MQPSSubName s",
            "2337 MQPSReasonText MQRC_RFH_PARM_ERROR MQPSSubName s",
        ),
        (CONTROL, "RegSub MQPSTopic a MQPSQName A MQPSQName B", "2338"),
        (CONTROL, "RegSub MQPSTopic 5%", "3072"),
        (CONTROL, "RegSub MQPSTopic a MQPSRegOpts Local", "3083"),
        (CONTROL, "RegSub MQPSTopic a MQPSRegOpts CorrelAsId", "3080"),
        (CONTROL, "RegSub MQPSTopic a MQPSQName NONE", "3076"),
        (CONTROL, "RegSub MQPSTopic a MQPSQName OWN", "3076"),
        (CONTROL, "RegSub MQPSTopic a MQPSQMgrName ROME", "3074"),
        (CONTROL, "RegPub MQPSTopic a MQPSStreamName NONE", "3082"),
        (CONTROL, "RegPub MQPSTopic a*", "3072"),
        (CONTROL, "DeregSub MQPSTopic a", "3073"),
        (CONTROL, "ReqUpdate MQPSTopic a", "3073"),
        (CONTROL, "Publish MQPSTopic a", "3079"),
        (STREAM, "RegSub MQPSTopic a", "3079"),
        (STREAM, "Publish MQPSTopic a MQPSStreamName OWN", "3075"),
        (STREAM, "Publish MQPSTopic a MQPSPubOpts IsRetainedPub", "3084"),
    ] {
        assert_has(
            &ask(london, queue, command, &[]),
            &[&format!("MQPSCompCode 2 MQPSReason {reason}")],
        );
    }
    obey(london, CONTROL, "RegPub MQPSTopic a MQPSRegOpts Anon");
    obey(london, CONTROL, "DeregPub MQPSRegOpts DeregAll");
    // With NAN only a failure is answered, with PAN only a success, and the last asks to be discarded.
    for (command, report) in [("Publish MQPSTopic a", 2), ("Publish", 1), ("Publish", 0x800_0000)] {
        put(london, STREAM, command, "", &[&format!("report={report}")]);
    }
    london.run(&["put", STREAM, "no header"]).ok();
    assert_has(&ask(london, STREAM, "Publish", &["report=2"]), &["2339"]);
    assert_eq!(ask(london, STREAM, "Publish MQPSTopic a", &["report=1"]), DONE);
    let dead = london.dead_letters(2);
    assert_has(&dead[0]["dead_letter"].to_string(), &["MQRC_RFH_PARM_MISSING"]);
    assert_has(&dead[1]["dead_letter"].to_string(), &["Format is not MQHRF"]);
}

#[test]
fn a_full_subscriber_holds_up_no_other_and_loses_nothing_when_the_agent_is_killed() {
    let Pair { london, .. } = &mut started();
    for queue in ["SMALL", "INBOX"] {
        obey(london, CONTROL, &format!("RegSub MQPSQName {queue} MQPSTopic n"));
    }
    london.run(&["publish", "n", &"x".repeat(200)]).ok();
    london.feed(&["publish", "n", "--lines"], numbered(1..=3000).as_bytes()).ok();
    london.kill();
    london.start();
    london.await_log("waits: SMALL on LONDON is full");
    london.await_depth("INBOX", 3001);
    assert_has(&london.dead_letters(1)[0]["dead_letter"].to_string(), &["too_big"]);
    london.edit("max_depth = 1\n", "");
    london.reload();
    london.await_depth("SMALL", 3000);
    let expected: Vec<_> = (1..=3000).map(|n| format!("MQPSTopic n|{n}")).collect();
    assert_eq!(london.take("SMALL").iter().map(shown).collect::<Vec<_>>(), expected);
    assert_eq!(leave(london)[1..], expected);
}

#[test]
fn a_waiting_subscriber_collects_only_its_own_and_has_it_when_it_leaves() {
    let Pair { london, .. } = &started();
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a/x* MQPSTopic b/y");
    london.sh("queue inhibit INBOX").ok();
    for topic in ["b/y", "c", "a/z"] {
        london.run(&["publish", topic, "early"]).ok();
    }
    obey(london, RESULTS, "Publish MQPSTopic b/y");
    london.await_log("waits");
    assert_eq!(london.status()["subscriptions"][0]["depth"], 2);
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a/z MQPSRegOpts NewPubsOnly");
    london.sh("publish a/z late").ok();
    london.sh("queue allow INBOX").ok();
    assert_eq!(leave(london), ["MQPSTopic b/y|early", "MQPSTopic a/z|late"]);
}

#[test]
fn a_subscribers_wildcards_are_limited() {
    let Pair { london, .. } = &started();
    let register = |n| format!("RegSub MQPSTopic *{n}{}", "a".repeat(449));
    (1..=9).for_each(|n| obey(london, CONTROL, &register(n)));
    assert_has(&ask(london, CONTROL, &register(0), &[]), &["3072"]);
}

#[test]
fn a_registration_ends_with_its_expiry_and_a_reload_starts_the_broker() {
    let Pair { london, .. } = &mut Pair::new();
    london.start();
    london.append("[[queue]]\nname = 'REPLIES'\n[ibm]\nbroker = true");
    assert_has(&london.reload(), &["ibm: changed"]);
    put(london, CONTROL, "RegSub MQPSTopic a", "", &["expiry=20"]);
    assert_eq!(shown(&london.next("REPLIES")), DONE);
    until("it has ended", || london.status()["subscriptions"] == serde_json::json!([]));
}

#[test]
fn a_subscriber_on_another_agent_needs_an_entry_and_is_served_over_the_channel() {
    let pair = pair().started();
    let (Pair { london, paris, .. }, control) = (&pair, format!("{CONTROL}@LONDON"));
    paris.sh(&format!("put {control} a")).ok();
    assert_has(&london.dead_letters(1)[0].to_string(), &["not_authorized", "`allow_queues`"]);
    london.set(BACK, "allow_queues = '*'");
    london.reload();
    let register = "RegSub MQPSQName INBOX MQPSTopic Sport/*";
    assert_has(&ask(paris, &control, register, &[]), &["3081"]);
    obey(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic local");
    let leave = "DeregSub MQPSQName INBOX MQPSQMgrName LONDON MQPSRegOpts DeregAll";
    assert_has(&ask(paris, &control, leave, &[]), &["3078"]);
    paris.sh("put INBOX who").ok();
    london.append(&format!(
        "[[access]]\nuser = {}\nsubscribe = 'Sport/#'\nput = 'SYSTEM.BROKER.*'",
        paris.next("INBOX")["context"]["user"]
    ));
    london.let_put("mover");
    // The user that the partner names has the authority, and the channel has no user, or another.
    for keys in ["", "user = 'mover'"] {
        london.set(BACK, keys);
        london.reload();
        assert_has(&ask(paris, &control, register, &[]), &["3081"]);
    }
    london.set(BACK, "put_authority = 'message'");
    london.reload();
    for wider in [
        "RegSub MQPSTopic Sport*",
        "RegSub MQPSTopic Sport/a MQPSQMgrName LONDON",
        "RegPub MQPSTopic Sport/a",
    ] {
        assert_has(&ask(paris, &control, wider, &[]), &["3081"]);
    }
    obey(paris, &control, register);
    london.sh("publish Sport/Golf far").ok();
    assert_eq!(shown(&paris.next("INBOX")), "MQPSTopic Sport/Golf|far");
}

#[test]
fn a_user_publishes_and_deregisters_only_what_is_its_own() {
    let mut pair = pair();
    let app = client(
        &pair,
        "put = 'SYSTEM.BROKER.*'\nget = 'REPLIES'\npublish = 'mine/#'\nsubscribe = '#'",
    );
    pair.london.start();
    obey(&pair.london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic *");
    assert_has(&ask(&app, CONTROL, "DeregSub MQPSQName INBOX MQPSTopic *", &[]), &["3078"]);
    assert_has(&ask(&app, CONTROL, "RegSub MQPSQName SMALL MQPSTopic *", &[]), &["3081"]);
    assert_has(&ask(&app, STREAM, "Publish MQPSTopic mine/a MQPSTopic other", &[]), &["3081"]);
    assert_has(&ask(&app, STREAM, "DeletePub MQPSTopic *", &[]), &["3081"]);
    obey(&app, STREAM, "Publish MQPSTopic mine/b");
    assert_eq!(leave(&pair.london), ["MQPSTopic mine/b|data"]);
}

#[test]
fn a_response_that_its_queue_refuses_is_a_dead_letter() {
    let Pair { london, .. } = &started();
    london.sh("queue inhibit REPLIES").ok();
    put(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a", "", &[]);
    assert_eq!(reasons(&london.dead_letters(1)), ["put_inhibited"]);
    london.sh("queue allow REPLIES").ok();
    london.sh("dlq replay --all").ok();
    assert_eq!(shown(&london.next("REPLIES")), DONE);
}
