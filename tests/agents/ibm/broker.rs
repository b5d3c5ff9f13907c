//! Tests of queued publish/subscribe, which is driven by commands in MQRFH headers.

use super::*;
use base64::Engine;
use serde_json::Value as Json;

const CONTROL: &str = "SYSTEM.BROKER.CONTROL.QUEUE";
const STREAM: &str = "SYSTEM.BROKER.DEFAULT.STREAM";
const RESULTS: &str = "SAMPLE.BROKER.RESULTS.STREAM";
const SUCCESS: &str = "MQPSCompCode 0 MQPSReason 0 MQPSReasonText MQRC_NONE";

fn pair() -> Pair {
    let pair = Pair::new();
    pair.paris.append("[[queue]]\nname = 'REPLIES'");
    pair.london.append(&format!(
        "[[queue]]\nname = 'REPLIES'\n\
         [[queue]]\nname = 'SMALL'\nmax_depth = 1\nmax_message_size = 200\n\
         [ibm]\nbroker = true\nstreams = ['{RESULTS}', 'OWN']\n\
         topic = [{{ name = 'OWN', topic = 'Own' }}]"
    ));
    pair
}

fn start_london() -> Pair {
    let mut pair = pair();
    pair.london.start();
    pair
}

fn put(folder: &Agent, queue: &str, command: &str, data: &str, settings: &[&str]) {
    let text = format!("MQPSCommand {command}");
    run_program(
        folder,
        "tests/agents/ibm/c/command.c",
        &[&[queue, &text, data, "REPLIES"], settings].concat(),
    )
    .ok();
}

/// Returns the names and values in a message's MQRFH, followed by a bar and the data if it has any.
fn describe(message: &Json) -> String {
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

/// Puts a command, and returns its response.
fn request(folder: &Agent, queue: &str, command: &str, settings: &[&str]) -> String {
    put(folder, queue, command, "data", settings);
    describe(&folder.next("REPLIES"))
}

#[track_caller]
fn assert_accepted(folder: &Agent, queue: &str, command: &str) {
    assert_eq!(request(folder, queue, command, &[]), SUCCESS, "{command}");
}

/// Deregisters the subscriber on INBOX, and returns what it has received. Deregistering delivers
/// what is still on its way, so nothing can come later.
fn leave(agent: &Agent) -> Vec<String> {
    assert_accepted(agent, CONTROL, "DeregSub MQPSRegOpts DeregAll MQPSQName INBOX");
    agent.get_all("INBOX").iter().map(describe).collect()
}

#[test]
fn the_football_examples_meet_on_their_stream_and_other_clients_receive_them() {
    let Pair { london, .. } = &start_london();
    london.sh("subscription add native Sport/Soccer/#").ok();
    let mut subscriber =
        program(london, "mqi/examples/football_subscriber.c", &["INBOX"]).spawn().unwrap();
    await_line(&mut subscriber, "registered\n");
    run_program(london, "mqi/examples/football_publisher.c", &[]).ok();
    let expected = "MatchStarted: Rovers v United\nScoreUpdate: Rovers 1-0 United\n\
         MatchEnded: Rovers have won\n";
    assert_eq!(CommandResult::wait_for(subscriber).text(), expected);
    let received = london.sh("subscribe Sport/Soccer/# --durable native --count 3 --json").json();
    assert_eq!(bodies(&received), ["Rovers v United", "Rovers 1-0 United", "Rovers have won"]);
    assert_eq!(received[1]["topic"], "Sport/Soccer/Event/ScoreUpdate");
    assert_eq!(london.status()["subscriptions"].as_array().unwrap().len(), 1);
}

#[test]
fn a_subscriber_gets_one_copy_of_what_its_wildcards_match_on_its_stream() {
    let Pair { london, .. } = &start_london();
    assert_accepted(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic a/?x MQPSTopic a/b* MQPSTopic 100%%",
    );
    for topic in ["a/bx", "a/cx", "a/cy", "a/b/c/d", "100%%", "b"] {
        assert_accepted(london, STREAM, &format!("Publish MQPSTopic {topic}"));
    }
    assert_accepted(london, RESULTS, "Publish MQPSTopic a/bx");
    assert_accepted(
        london,
        STREAM,
        "Publish MQPSTopic \"a/b \"\"c\" MQPSIntData 1 MQPSIntData 2 Own word",
    );
    london.run(&["publish", "a/bx", "native", "--property", "MQRFH=MQPSTopic forged"]).ok();
    assert_accepted(london, CONTROL, "DeregSub MQPSQName INBOX MQPSTopic a/b*");
    london.sh("publish a/b late").ok();
    let expected = [
        "a/bx|data",
        "a/cx|data",
        "a/b/c/d|data",
        "100%%|data",
        "\"a/b \"\"c\" MQPSIntData 1 MQPSIntData 2 Own word|data",
        "a/bx|native",
    ];
    assert_eq!(leave(london), expected.map(|rest| format!("MQPSTopic {rest}")));
}

#[test]
fn retained_publications_are_given_asked_for_and_deleted() {
    let Pair { london, .. } = &start_london();
    assert_accepted(london, STREAM, "Publish MQPSPubOpts RetainPub MQPSTopic s/1 MQPSTopic s/2");
    london.sh("publish s/3 native --retain").ok();
    assert_accepted(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic s/1 MQPSRegOpts InformIfRet MQPSRegOpts InclStreamName",
    );
    assert_accepted(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic s/2 MQPSRegOpts NewPubsOnly",
    );
    assert_accepted(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic s/3 MQPSRegOpts PubOnReqOnly",
    );
    london.sh("publish s/3 unasked").ok();
    assert_accepted(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic s/3");
    assert_accepted(london, STREAM, "DeletePub MQPSTopic ?/3 MQPSTopic s/1");
    assert_has(
        &request(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic s/1", &[]),
        &["2 MQPSReason 3077 MQPSReasonText MQRCCF_NO_RETAINED_MSG"],
    );
    assert_accepted(london, CONTROL, "ReqUpdate MQPSQName INBOX MQPSTopic *");
    let first = format!("MQPSPubOpts IsRetainedPub MQPSStreamName {STREAM} MQPSTopic s/1|data");
    assert_eq!(leave(london), [&first, "MQPSTopic s/3|native", "MQPSTopic s/2|data"]);
    assert_eq!(london.sh("retained get # --json").json().len(), 1);
}

#[test]
fn identities_share_a_queue_by_their_correlation_ids_and_choose_their_persistence() {
    let Pair { london, .. } = &start_london();
    for (id, option) in [("one", "NonPers"), ("two", "PersAsPub")] {
        let command = format!(
            "RegSub MQPSQName INBOX MQPSStreamName OWN MQPSTopic t MQPSRegOpts CorrelAsId \
             MQPSRegOpts {option}"
        );
        assert_eq!(request(london, CONTROL, &command, &[&format!("correlation={id}")]), SUCCESS);
    }
    let command =
        "Publish MQPSTopic t MQPSQName INBOX MQPSPubOpts OtherSubsOnly MQPSPubOpts CorrelAsId";
    assert_eq!(request(london, "OWN", command, &["correlation=two"]), SUCCESS);
    london.sh("publish Own/t native").ok();
    london.await_depth("INBOX", 3);
    let mut got: Vec<_> = london
        .get_all("INBOX")
        .iter()
        .map(|message| {
            format!("{} {} {}", message["correlation_id"], message["persistent"], describe(message))
        })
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
    let Pair { london, .. } = &start_london();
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
            &request(london, queue, command, &[]),
            &[&format!("MQPSCompCode 2 MQPSReason {reason}")],
        );
    }
    assert_accepted(london, CONTROL, "RegPub MQPSTopic a MQPSRegOpts Anon");
    assert_accepted(london, CONTROL, "DeregPub MQPSRegOpts DeregAll");
    // With NAN only a failure gets a response, and with PAN only a success. The last command asks
    // to be discarded.
    for (command, report) in [("Publish MQPSTopic a", 2), ("Publish", 1), ("Publish", 0x800_0000)] {
        put(london, STREAM, command, "", &[&format!("report={report}")]);
    }
    london.run(&["put", STREAM, "no header"]).ok();
    assert_has(&request(london, STREAM, "Publish", &["report=2"]), &["2339"]);
    assert_eq!(request(london, STREAM, "Publish MQPSTopic a", &["report=1"]), SUCCESS);
    let dead = london.await_dead_letters(2);
    assert_has(&dead[0]["dead_letter"].to_string(), &["MQRC_RFH_PARM_MISSING"]);
    assert_has(&dead[1]["dead_letter"].to_string(), &["Format must be MQHRF"]);
}

#[test]
fn a_full_subscriber_holds_up_no_other_and_loses_nothing_when_the_agent_is_killed() {
    let Pair { london, .. } = &mut start_london();
    for queue in ["SMALL", "INBOX"] {
        assert_accepted(london, CONTROL, &format!("RegSub MQPSQName {queue} MQPSTopic n"));
    }
    london.run(&["publish", "n", &"x".repeat(200)]).ok();
    london.feed(&["publish", "n", "--lines"], numbered_lines(1..=3000).as_bytes()).ok();
    london.kill();
    london.start();
    london.await_log("will retry: queue SMALL on LONDON is full");
    london.await_depth("INBOX", 3001);
    assert_has(&london.await_dead_letters(1)[0]["dead_letter"].to_string(), &["too_big"]);
    london.edit("max_depth = 1\n", "");
    london.reload();
    london.await_depth("SMALL", 3000);
    let expected: Vec<_> = (1..=3000).map(|n| format!("MQPSTopic n|{n}")).collect();
    assert_eq!(london.get_all("SMALL").iter().map(describe).collect::<Vec<_>>(), expected);
    assert_eq!(leave(london)[1..], expected);
}

#[test]
fn a_waiting_subscriber_collects_only_its_own_and_has_it_when_it_leaves() {
    let Pair { london, .. } = &start_london();
    assert_accepted(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a/x* MQPSTopic b/y");
    london.sh("queue inhibit INBOX").ok();
    for topic in ["b/y", "c", "a/z"] {
        london.run(&["publish", topic, "early"]).ok();
    }
    assert_accepted(london, RESULTS, "Publish MQPSTopic b/y");
    london.await_log("cannot deliver the publications of subscription");
    assert_eq!(london.status()["subscriptions"][0]["depth"], 2);
    assert_accepted(
        london,
        CONTROL,
        "RegSub MQPSQName INBOX MQPSTopic a/z MQPSRegOpts NewPubsOnly",
    );
    london.sh("publish a/z late").ok();
    london.sh("queue allow INBOX").ok();
    assert_eq!(leave(london), ["MQPSTopic b/y|early", "MQPSTopic a/z|late"]);
}

#[test]
fn a_subscribers_wildcards_are_limited() {
    let Pair { london, .. } = &start_london();
    let register = |n| format!("RegSub MQPSTopic *{n}{}", "a".repeat(449));
    for n in 1..=9 {
        assert_accepted(london, CONTROL, &register(n));
    }
    assert_has(&request(london, CONTROL, &register(0), &[]), &["3072"]);
}

#[test]
fn a_registration_ends_with_its_expiry_and_a_reload_starts_the_broker() {
    let Pair { london, .. } = &mut Pair::new();
    london.start();
    london.append("[[queue]]\nname = 'REPLIES'\n[ibm]\nbroker = true");
    assert_has(&london.reload(), &["ibm: changed"]);
    put(london, CONTROL, "RegSub MQPSTopic a", "", &["expiry=20"]);
    assert_eq!(describe(&london.next("REPLIES")), SUCCESS);
    until("it has ended", || london.status()["subscriptions"] == serde_json::json!([]));
}

#[test]
fn a_subscriber_on_another_agent_needs_an_entry_and_is_served_over_the_channel() {
    let pair = pair().started();
    let Pair { london, paris, .. } = &pair;
    let control = format!("{CONTROL}@LONDON");
    paris.sh(&format!("put {control} a")).ok();
    assert_has(&london.await_dead_letters(1)[0].to_string(), &["not_authorized", "`allow_queues`"]);
    london.add_keys(RETURN_CHANNEL, "allow_queues = '*'");
    london.reload();
    let register = "RegSub MQPSQName INBOX MQPSTopic Sport/*";
    assert_has(&request(paris, &control, register, &[]), &["3081"]);
    assert_accepted(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic local");
    let leave = "DeregSub MQPSQName INBOX MQPSQMgrName LONDON MQPSRegOpts DeregAll";
    assert_has(&request(paris, &control, leave, &[]), &["3078"]);
    paris.sh("put INBOX who").ok();
    london.append(&format!(
        "[[access]]\nuser = {}\nsubscribe = 'Sport/#'\nput = 'SYSTEM.BROKER.*'",
        paris.next("INBOX")["context"]["user"]
    ));
    london.allow_puts_by("mover");
    // The user that the partner names has the permission. That is not enough while the channel has
    // no user, or a different one.
    for keys in ["", "user = 'mover'"] {
        london.add_keys(RETURN_CHANNEL, keys);
        london.reload();
        assert_has(&request(paris, &control, register, &[]), &["3081"]);
    }
    london.add_keys(RETURN_CHANNEL, "put_authority = 'message'");
    london.reload();
    for wider in [
        "RegSub MQPSTopic Sport*",
        "RegSub MQPSTopic Sport/a MQPSQMgrName LONDON",
        "RegPub MQPSTopic Sport/a",
    ] {
        assert_has(&request(paris, &control, wider, &[]), &["3081"]);
    }
    assert_accepted(paris, &control, register);
    london.sh("publish Sport/Golf far").ok();
    assert_eq!(describe(&paris.next("INBOX")), "MQPSTopic Sport/Golf|far");
}

#[test]
fn a_user_publishes_and_deregisters_only_what_is_its_own() {
    let mut pair = pair();
    let app = new_client_folder(
        &pair,
        "put = 'SYSTEM.BROKER.*'\nget = 'REPLIES'\npublish = 'mine/#'\nsubscribe = '#'",
    );
    pair.london.start();
    assert_accepted(&pair.london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic *");
    assert_has(&request(&app, CONTROL, "DeregSub MQPSQName INBOX MQPSTopic *", &[]), &["3078"]);
    assert_has(&request(&app, CONTROL, "RegSub MQPSQName SMALL MQPSTopic *", &[]), &["3081"]);
    assert_has(&request(&app, STREAM, "Publish MQPSTopic mine/a MQPSTopic other", &[]), &["3081"]);
    assert_has(&request(&app, STREAM, "DeletePub MQPSTopic *", &[]), &["3081"]);
    assert_accepted(&app, STREAM, "Publish MQPSTopic mine/b");
    assert_eq!(leave(&pair.london), ["MQPSTopic mine/b|data"]);
}

#[test]
fn a_response_that_its_queue_refuses_is_a_dead_letter() {
    let Pair { london, .. } = &start_london();
    london.sh("queue inhibit REPLIES").ok();
    put(london, CONTROL, "RegSub MQPSQName INBOX MQPSTopic a", "", &[]);
    assert_eq!(reasons(&london.await_dead_letters(1)), ["put_inhibited"]);
    london.sh("queue allow REPLIES").ok();
    london.sh("dlq replay --all").ok();
    assert_eq!(describe(&london.next("REPLIES")), SUCCESS);
}
