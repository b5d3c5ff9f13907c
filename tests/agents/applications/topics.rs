//! Tests of publishing and subscribing.

use super::*;
use rustix::process::Signal;
use std::io::{BufRead, BufReader};
use std::task::{Context, Waker};
use xmitq::{Consumer, Message, Subscription};

/// Gets everything that waits for a durable subscription, and creates the subscription if it is
/// new.
fn drain_durable(agent: &Agent, name: &str, pattern: &str) -> Vec<String> {
    let run = agent.run(&["subscribe", pattern, "--durable", name, "--all", "--lines"]);
    if run.code == Some(4) { Vec::new() } else { run.text().lines().map(String::from).collect() }
}

async fn drain(consumer: &mut Consumer) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some(got) = consumer.get(NOW).await.unwrap() {
        texts.push(got.text().unwrap().into());
        got.acknowledge().await.unwrap();
    }
    texts
}

/// Makes `to` also publish whatever `from` publishes under Sport.
fn bridge(from: &Agent, to: &Agent) {
    to.add_queue("SPORT", "type = \"topic\"\ntopic = \"Sport/#\"");
    from.append(&format!(
        "[[subscription]]\nname = \"out\"\ntopic = \"Sport/#\"\nqueue = \"SPORT@{}\"",
        to.name()
    ));
}

#[test]
fn a_durable_subscriber_on_a_second_agent_gets_what_was_published_while_it_and_the_link_were_down()
{
    let pair = Pair::new();
    bridge(&pair.london, &pair.paris);
    bridge(&pair.paris, &pair.london);
    let mut pair = pair.started();
    for agent in [&pair.london, &pair.paris] {
        agent.sh("subscription add fan Sport/Soccer/#").ok();
    }
    pair.paris.kill();
    let publish = |agent: &Agent, topic, numbers| {
        agent.feed(&["publish", topic, "--lines"], numbered_lines(numbers).as_bytes()).ok()
    };
    publish(&pair.london, "Sport/Soccer/Event/ScoreUpdate", 1..=3000);
    publish(&pair.london, "Sport/Tennis", 1..=5);
    pair.london.kill();
    pair.london.start();
    publish(&pair.london, "Sport/Soccer", 3001..=6000);
    pair.london.sh("publish Sport/Soccer/Table 6001 --retain").ok();
    pair.paris.start();
    until("some have come", || pair.paris.status_row("subscriptions", "fan")["depth"] != 0);
    pair.paris.kill();
    pair.paris.start();
    pair.london.await_depth("PARIS", 0);
    // Each publication has also gone back to LONDON, which must not publish it again.
    pair.paris.await_depth("LONDON", 0);
    for agent in [&pair.london, &pair.paris] {
        assert!(
            drain_durable(agent, "fan", "Sport/Soccer/#")
                .into_iter()
                .eq((1..=6001).map(|n| n.to_string()))
        );
        assert_eq!((agent.sh("retained get #").text(), agent.depth("DLQ")), ("6001".into(), 0));
    }
}

#[test]
fn a_topic_queue_takes_only_publications_of_its_topics() {
    let pair = Pair::new();
    bridge(&pair.london, &pair.paris);
    pair.london.edit("topic = \"Sport/#\"", "topic = \"#\"");
    let pair = pair.started();
    pair.paris.sh("subscription add all #").ok();
    pair.paris.sh("put SPORT a").fails(1, &["is a topic queue"]);
    pair.paris.sh("get SPORT").fails(1, &["is a topic queue"]);
    pair.london.sh("put SPORT@PARIS forged").ok();
    pair.london.sh("publish News late").ok();
    assert_eq!(reasons(&pair.paris.await_dead_letters(2)), ["wrong_type", "not_authorized"]);
    pair.paris.edit("topic = \"Sport/#\"", "topic = [\"Sport/#\", \"News\"]");
    pair.paris.reload();
    pair.paris.sh("dlq replay --all").fails(1, &["left 1 message"]);
    assert_eq!(drain_durable(&pair.paris, "all", "#"), ["late"]);
    pair.paris.append("[[subscription]]\nname = \"loop\"\ntopic = \"#\"\nqueue = \"SPORT\"");
    pair.paris.sh("check").fails(2, &["would be published here again"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn subscriptions_are_plain_durable_or_shared() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    let subscribe = async |subscription: Subscription| client.subscribe(subscription).await;
    let durable = Subscription::new("运动/#").durable("d").selector("n > 1");
    let shared = Subscription::new("#").shared("s");
    let mut plain = subscribe("运动/+".into()).await.unwrap();
    let kept = subscribe(durable.clone()).await.unwrap();
    let mut sharers =
        [subscribe(shared.clone()).await.unwrap(), subscribe(shared.clone()).await.unwrap()];
    for other in
        [durable.clone(), durable.clone().selector("n > 2"), Subscription::new("a").shared("s")]
    {
        assert_eq!(subscribe(other).await.err().unwrap().reason(), Some("in_use"));
    }
    london.sh("subscribe # --shared s --all").fails(1, &["belongs to the user app"]);
    assert_eq!(client.unsubscribe("d").await.unwrap_err().reason(), Some("in_use"));
    drop(kept);
    for (topic, n) in ["运动/足球", "运动", "运动/足球/比分"].into_iter().zip(1..) {
        client.publish(topic, &Message::new(topic).with("n", n)).await.unwrap();
    }
    assert_eq!(drain(&mut plain).await, ["运动/足球"]);
    let held = sharers[0].receive().await.unwrap();
    assert_eq!(drain(&mut sharers[1]).await, ["运动", "运动/足球/比分"]);
    let kinds = |agent: &Agent| {
        agent
            .sh("subscription list --json")
            .json()
            .iter()
            .map(|subscription| subscription["type"].to_string())
            .collect::<String>()
    };
    assert_eq!(kinds(&london), r#""plain""durable""shared""#);
    drop((plain, sharers, held));
    until("only the durable one is left", || kinds(&london) == r#""durable""#);

    london.restart();
    let client = connect(&app).await;
    let mut kept = client.subscribe(durable).await.unwrap();
    kept.receive().await.unwrap().acknowledge().await.unwrap();
    assert_eq!(
        london.sh("subscription remove d --force").text(),
        "removed subscription d, and deleted its 1 message\n"
    );
    assert_eq!(kept.receive().await.unwrap_err().reason(), Some("unknown_subscription"));
    london.restart();
    assert_eq!(kinds(&london), "");
    assert_has(
        &london.sh("publish a b").ok().stderr,
        &["no subscription matched the message published to a"],
    );
}

#[test]
fn subscribe_goes_on_until_it_is_interrupted() {
    let (mut london, app, _net) = served("");
    london.start();
    let mut child = spawn(&app.dir, &["subscribe", "a/#", "--json"]);
    let mut notices = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(notices.next().unwrap().unwrap(), "subscribed to a/#");
    app.sh("publish a/b hello --dedupe-key k").ok();
    app.sh("publish a/b hello --dedupe-key k").ok();
    app.sh("publish a/+ hello").fails(2, &["wildcard"]);
    let mut written = BufReader::new(child.stdout.take().unwrap()).lines();
    let got: serde_json::Value = serde_json::from_str(&written.next().unwrap().unwrap()).unwrap();
    assert_eq!((&got["body"], &got["topic"]), (&"hello".into(), &"a/b".into()));
    until("it has been got", || london.status()["subscriptions"][0]["depth"] == 0);
    Process(child.id()).signal(Signal::INT);
    assert!(written.next().is_none());
    CommandResult::wait_for(child).ok();
    assert_eq!(london.sh("subscription list").text(), "");
}

#[test]
fn a_subscriber_that_fails_says_what_has_become_of_the_publication() {
    let (mut london, _, _net) = served("");
    london.start();
    assert_has(&london.sh("publish a b --retain").ok().stderr, &["is retained"]);
    london.sh("subscribe a --exec false").fails(1, &["not durable"]);
    london.sh("subscribe a --durable d --exec false").fails(1, &["still on the subscription"]);
    assert_eq!(drain_durable(&london, "d", "a"), ["b"]);
}

#[test]
fn the_last_retained_publication_of_each_topic_is_kept_until_it_is_deleted() {
    let (mut london, app, _net) = served("");
    london.start();
    app.feed(&["publish", "a/1", "--lines", "--retain"], b"old\nnew\n").ok();
    for line in [
        "a/2 two --retain",
        "a/2 passing",
        "b old --retain",
        "b fleeting --retain --non-persistent",
        "a/3 brief --retain --expiry 1ms",
    ] {
        app.sh(&format!("publish {line}")).ok();
    }
    london.await_depth("SYSTEM.RETAINED", 3);
    london.restart();
    app.sh("publish a/3 three --retain").ok();
    let initial = app.sh("subscribe # --all --json").json();
    assert_eq!(
        (bodies(&initial), &initial[0]["retained"]),
        (vec!["new", "two", "three"], &true.into())
    );
    app.sh("subscribe # --all --new-only").fails(4, &[]);
    assert_eq!(drain_durable(&app, "d", "a/2"), ["two"]);
    assert_eq!(
        drain_durable(&app, "d", "a/2"),
        [""; 0],
        "only a new subscription begins with them"
    );
    assert_eq!(app.sh("retained delete a/2").text(), "deleted 1 retained publication\n");
    london.restart();
    assert_eq!(app.sh("retained get +/+ --lines").text(), "new\nthree\n");
    london.sh("queue clear SYSTEM.RETAINED --all").ok();
    app.sh("retained delete #").fails(4, &[]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn content_is_stored_and_held_once_however_many_subscribe() {
    let (mut london, _, _net) = served("");
    london.start();
    let client = connect(&london).await;
    let mut all = Vec::new();
    let body = random_bytes(1, 1 << 20);
    for _ in 0..200 {
        all.push(client.subscribe("a").await.unwrap());
    }
    let waits = all.iter_mut().map(|consumer| {
        std::pin::pin!(consumer.receive()).poll(&mut Context::from_waker(Waker::noop()))
    });
    assert!(waits.into_iter().all(|wait| wait.is_pending()));
    london.process().cap_memory(96);
    let mut message = Message::new(body.clone());
    message.retain = true;
    client.publish("a", &message).await.unwrap();
    let files = london.dir.join("data/content").read_dir().unwrap();
    assert_eq!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() >> 20, 1);
    for consumer in &mut all {
        let got = consumer.receive().await.unwrap();
        assert!(got.body == message.body && !got.retained);
        got.acknowledge().await.unwrap();
    }
    assert!(london.sh("retained get a").ok().stdout == body);
}

#[test]
fn a_full_subscriber_fails_the_publish_or_gets_a_dead_letter() {
    let (mut london, app, _net) = served("");
    london.append(
        "[topics]\nmax_depth = 1\nwhen_full = \"fail\"\n[[subscription]]\nname = \"log\"\n\
         topic = \"#\"\nqueue = \"INBOX\"",
    );
    london.add_queue("DLQ", "max_depth = 1");
    london.start();
    app.sh("subscription add slow a").ok();
    let publish = |lines: &[u8]| app.feed(&["publish", "a", "--lines"], lines);
    publish(b"1\n2\n").fails(
        1,
        &["subscription slow cannot accept the publication", "queue_full", "the first 1 message"],
    );
    assert_eq!(london.depth("INBOX"), 1);
    assert_has(
        &london.sh("status").text(),
        &["subscription slow is full: it has reached `max_depth` in [topics]\n"],
    );
    london.edit("\"fail\"", "\"dead_letter\"");
    assert_has(&london.reload(), &["topics: changed"]);
    publish(b"2\n3\n").fails(1, &["cannot become a dead letter", "the first 1 message"]);
    assert_eq!(
        (bodies(&london.get_all("INBOX")), reasons(&london.await_dead_letters(1))),
        (vec!["1", "2"], vec!["queue_full"])
    );
    assert_eq!(drain_durable(&app, "slow", "a"), ["1"]);
    london.sh("dlq replay --all").ok();
    assert_eq!((drain_durable(&app, "slow", "a"), london.depth("INBOX")), (vec!["2".into()], 0));
}

#[test]
fn a_publication_that_comes_by_two_routes_is_published_once_whatever_its_id() {
    let ([mut first, mut middle, mut last], _net) = Net::new(["FIRST", "MIDDLE", "LAST"]);
    for (from, to) in [(&first, &middle), (&first, &last), (&middle, &last)] {
        from.link_to(to, "", "");
        let name = to.name();
        from.append(&format!(
            "[[subscription]]\nname = '{name}'\ntopic = '#'\nqueue = 'IN@{name}'"
        ));
    }
    for agent in [&middle, &last] {
        agent.add_queue("IN", "type = 'topic'\ntopic = '#'");
    }
    last.append("[[subscription]]\nname = 'all'\ntopic = '#'\nqueue = 'INBOX'");
    start_all([&mut first, &mut last]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async {
        let client = connect(&first).await;
        for text in ["a", "b"] {
            let mut message = xmitq::Message::new(text);
            message.id = Some("the same".into());
            client.publish("news", &message).await.unwrap();
        }
    });
    last.await_depth("INBOX", 2);
    last.restart();
    middle.start();
    first.await_depth("MIDDLE", 0);
    middle.await_depth("LAST", 0);
    assert_eq!(bodies(&last.get_all("INBOX")), ["a", "b"]);
}

#[test]
fn a_durable_subscription_that_nobody_reads_is_a_warning() {
    let (mut london, _, _net) = served("");
    london.append("[topics]\nwarn_depth = 3");
    london.start();
    london.sh("subscription add forgotten #").ok();
    london.feed(&["publish", "news", "--lines"], b"a\nb\n").ok();
    assert_eq!(london.status()["warnings"].to_string(), "[]");
    london.feed(&["publish", "news", "--lines"], b"c\nd\n").ok();
    assert_has(&london.status()["warnings"].to_string(), &["subscription forgotten"]);
}
