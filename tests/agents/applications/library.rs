//! Tests of the Rust client library against a real agent.

use super::*;
use futures_core::Stream;
use rustix::process::Signal;
use std::future::poll_fn;
use std::pin::Pin;
use xmitq::{
    Body, Context, Delivery, Destination, Error, Id, Message, Reason, Report, ReportBody, Source,
    Subscription, Value,
};

async fn next(client: &Client, from: impl Into<Source>) -> Delivery {
    client.get(from, LONG).await.unwrap().unwrap()
}

async fn browse(client: &Client, from: impl Into<Source>) -> Vec<String> {
    let mut browser = client.browse(from).unwrap();
    let mut texts = Vec::new();
    while let Some(message) = browser.next().await.unwrap() {
        texts.push(message.text().unwrap().into());
    }
    texts
}

async fn put_all(client: &Client, to: &str, texts: &[&str]) {
    for text in texts {
        client.put(to, &Message::new(*text)).await.unwrap();
    }
}

/// Returns the word for why the call was refused.
fn reason<T>(outcome: Result<T, Error>) -> String {
    outcome.err().unwrap().reason().unwrap().into()
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(outcome: Result<T, Error>, part: &str) {
    assert!(matches!(&outcome, Err(Error::Invalid(why)) if why.contains(part)), "{outcome:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_field_type_and_body_survives_a_hop_and_a_restart() {
    let mut pair = Pair::new().started();
    let values: [Value; 8] = [
        true.into(),
        (-1i8).into(),
        2i16.into(),
        3.into(),
        i64::MIN.into(),
        0.1f32.into(),
        0.1.into(),
        "é".into(),
    ];
    let properties: Vec<_> =
        values.iter().zip(0..).map(|(value, n)| (format!("p{n}"), value.clone())).collect();
    let bodies = [
        Body::Empty,
        "".into(),
        vec![0xff].into(),
        Body::Map(properties.clone()),
        Body::Stream(values.into()),
        Body::Object("o".into()),
    ];
    let client = Client::connect(&settings(&pair.london).application("till")).await.unwrap();
    let mut sent = Vec::new();
    for (body, n) in bodies.into_iter().zip(0..) {
        let mut message = Message::new(body);
        message.properties = properties.clone();
        message.priority = 7;
        message.message_type = Some("t".into());
        message.group = Some("g".into());
        message.sequence = Some(n);
        message.last_in_group = n == 5;
        message.correlation_id = Some(n.into());
        message.lifetime = Some(LONG * 9);
        message.reply_to =
            Some(if n == 0 { Destination::topic("a/b") } else { "INBOX@LONDON".into() });
        message.id = Some(client.put("INBOX@PARIS", &message).await.unwrap());
        message.lifetime = None;
        sent.push(message);
    }
    pair.paris.await_depth("INBOX", 6);
    drop(next(&connect(&pair.paris).await, "INBOX").await.release().await);
    pair.paris.restart();
    let browsed = pair.paris.sh("browse INBOX --json").json();
    assert_eq!(
        (&browsed[3]["values"]["p3"], &browsed[3]["property_types"]["p1"]),
        (&3.into(), &"byte".into())
    );
    let mut consumer = connect(&pair.paris).await.consumer("INBOX").await.unwrap();
    for (sent, n) in sent.iter().zip(0..) {
        let got = consumer.receive().await.unwrap();
        assert_eq!((&got.message, &got.destination), (sent, &Some("INBOX@PARIS".into())));
        assert_eq!((got.redelivered, got.delivery_count), (n == 0, u32::from(n == 0)));
        assert!(got.expiration.unwrap() > got.timestamp.unwrap() + LONG);
        assert!(got.context.application.as_deref() == Some("till") && got.context.user.is_some());
        got.acknowledge().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn puts_are_pipelined_and_messages_are_found_by_their_ids() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    let mut receipts = Vec::new();
    let mut ids = Vec::new();
    for n in 0..5000u64 {
        let mut message = Message::new(n.to_string());
        message.correlation_id = Some((n % 2500).into());
        receipts
            .push(client.send(if n == 7 { "NOWHERE" } else { "INBOX" }, &message).await.unwrap());
    }
    for receipt in receipts {
        ids.push(receipt.await);
    }
    assert_eq!(reason(ids.remove(7)), "unknown_queue");
    let ids: Vec<Id> = ids.into_iter().map(Result::unwrap).collect();
    assert_eq!(
        next(&client, Source::queue("INBOX").message_id(ids[4998].clone())).await.text(),
        Some("4999")
    );
    let nines = Source::queue("INBOX").correlation_id("9");
    let first = next(&client, nines.clone()).await;
    let second = next(&client, nines.clone()).await;
    assert_eq!((first.text(), second.text()), (Some("9"), Some("2509")));
    assert!(client.get(nines.clone(), NOW).await.unwrap().is_none());
    first.acknowledge().await.unwrap();
    assert_eq!(browse(&client, nines).await, ["2509"]);
    drop(second);

    let mut stream = client.consumer("INBOX").await.unwrap().prefetch(100);
    for n in (0..300).filter(|n| ![7, 9].contains(n)) {
        let got =
            poll_fn(|context| Pin::new(&mut stream).poll_next(context)).await.unwrap().unwrap();
        assert_eq!(got.text(), Some(&*n.to_string()));
        drop(got.acknowledge());
    }
    stream.receive().await.unwrap().release().await.unwrap();
    let again = stream.receive().await.unwrap();
    assert_eq!((again.text(), again.delivery_count), (Some("300"), 1));
    drop(stream);
    let unseen = next(&client, "INBOX").await;
    assert_eq!((unseen.text(), unseen.redelivered), (Some("301"), false));
    assert!(matches!(
        client.consumer(Source::queue("INBOX").selector("a >")).await,
        Err(Error::Invalid(_))
    ));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_wait_that_is_cancelled_loses_nothing() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    let mut consumer = client.consumer("INBOX").await.unwrap();
    assert!(tokio::time::timeout(NOW, consumer.receive()).await.is_err());
    assert!(consumer.get(NOW).await.unwrap().is_none());
    assert!(tokio::time::timeout(NOW, consumer.receive()).await.is_err());
    put_all(&client, "INBOX", &["a"]).await;
    drop(consumer);
    assert!(!next(&client, "INBOX").await.redelivered);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_released_message_comes_first_after_a_cancelled_wait() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    let mut consumer = client.consumer("INBOX").await.unwrap();
    assert!(tokio::time::timeout(NOW, consumer.receive()).await.is_err());
    put_all(&client, "INBOX", &["a", "b"]).await;
    drop(consumer.get(NOW).await.unwrap());
    let a = consumer.get(NOW).await.unwrap().unwrap();
    let b = next(&client, "INBOX").await;
    assert_eq!((a.text(), b.text()), (Some("a"), Some("b")));

    assert!(tokio::time::timeout(NOW, consumer.receive()).await.is_err());
    put_all(&client, "INBOX", &["c", "d"]).await;
    drop(a);
    assert_eq!(consumer.receive().await.unwrap().text(), Some("a"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_waiting_get_follows_a_reload() {
    let (mut london, app, _net) = served("");
    london.add_queue("ALIAS", "type = \"alias\"\ntarget = 'DLQ'");
    london.start();
    let client = connect(&app).await;
    let mut aliased = client.consumer("ALIAS").await.unwrap();
    let mut news = client.subscribe("news").await.unwrap();
    for consumer in [&mut aliased, &mut news] {
        assert!(tokio::time::timeout(NOW, consumer.receive()).await.is_err());
    }
    client.publish("other", &Message::new("follows the gets")).await.unwrap();
    london.edit("target = 'DLQ'", "target = 'INBOX'");
    london.edit("subscribe = '#'", "");
    london.reload();
    assert_eq!(reason(tokio::time::timeout(LONG, news.receive()).await.unwrap()), "not_authorized");
    london.sh("put INBOX a").ok();
    let got = tokio::time::timeout(LONG, aliased.receive()).await.unwrap().unwrap();
    got.acknowledge().await.unwrap();

    assert!(tokio::time::timeout(NOW, aliased.receive()).await.is_err());
    client.publish("other", &Message::new("follows the get")).await.unwrap();
    london.edit("get = '*'", "");
    london.reload();
    london.sh("put INBOX secret").ok();
    assert_eq!(reason(aliased.receive().await), "not_authorized");
    assert_eq!(london.next("INBOX")["redelivered"], false);
}

#[test]
fn a_call_fails_once_the_runtime_of_its_connection_has_ended() {
    let (mut london, app, _net) = served("");
    london.start();
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let client = runtime().block_on(connect(&app));
    let outcome = runtime().block_on(async {
        tokio::time::timeout(LONG, client.put("INBOX", &Message::new("a"))).await
    });
    assert!(matches!(outcome, Ok(Err(Error::Disconnected(_)))), "{outcome:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_transaction_is_made_whole_or_not_at_all() {
    let (mut london, app, _net) = served("");
    london.add_queue("ONE", "max_depth = 1");
    london.start();
    let client = connect(&app).await;
    let mut news = client.subscribe("news").await.unwrap();
    let context =
        Context { user: Some("alice".into()), origin_data: Some("o".into()), ..Context::default() };
    client.put("ONE", &Message::new("old").set_context(context.clone())).await.unwrap();
    let held = next(&client, "ONE").await;
    let transact = |puts: &[&str]| {
        let mut transaction = client.transaction();
        transaction.put(Destination::topic("news"), &Message::new("n")).unwrap();
        for &to in puts {
            transaction.put(to, &Message::new("new").pass_context(&held)).unwrap();
        }
        transaction.acknowledge(&held);
        transaction
    };
    drop(transact(&["INBOX"]));
    assert_eq!(reason(transact(&["INBOX", "ONE", "ONE"]).commit().await), "queue_full");
    assert_eq!(reason(transact(&["INBOX", "NOWHERE"]).commit().await), "unknown_queue");
    assert_eq!((london.depth("INBOX"), browse(&client, "ONE").await), (0, vec!["old".into()]));
    assert!(
        news.get(NOW).await.unwrap().is_none() && client.get("ONE", NOW).await.unwrap().is_none()
    );

    transact(&["INBOX", "ONE"]).commit().await.unwrap();
    assert!(matches!(transact(&[]).commit().await, Err(Error::Invalid(_))));
    assert_eq!(news.receive().await.unwrap().text(), Some("n"));
    assert_eq!(
        (browse(&client, "ONE").await, next(&client, "INBOX").await.context.clone()),
        (vec!["new".into()], context)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_temporary_queue_is_its_makers_and_ends_with_it() {
    let (mut london, app, _net) = served("");
    london.start();
    let maker = connect(&app).await;
    let other = connect(&app).await;
    london.signal(Signal::STOP);
    until("it is frozen", || london.process().is_stopped());
    assert!(tokio::time::timeout(NOW, maker.temporary_queue()).await.is_err());
    london.signal(Signal::CONT);
    maker.publish("a", &Message::new("follows the making")).await.unwrap();
    until("that of a cancelled call has gone", || !london.status().to_string().contains("TEMP"));
    let queues = [
        maker.temporary_queue().await.unwrap(),
        maker.temporary_queue().await.unwrap(),
        other.temporary_queue().await.unwrap(),
    ];
    let names = queues.each_ref().map(|queue| queue.name().to_owned());
    for name in &names {
        put_all(&other, name, &["a", "b"]).await;
    }
    assert_eq!(reason(other.get(&queues[0], NOW).await), "not_authorized");
    for command in ["get", "browse"] {
        london.run(&[command, &names[0]]).fails(1, &["only the connection that created it"]);
    }
    assert_eq!(london.queue(&names[0])["type"], "temporary");
    assert_eq!(next(&maker, &queues[0]).await.text(), Some("a"));
    let [dropped, _closed, _crashed] = queues;
    drop(dropped);
    assert_eq!(reason(maker.put(&*names[0], &Message::new("c")).await), "unknown_queue");
    maker.close().await;
    london.run(&["put", &names[1], "c"]).fails(1, &["it was a temporary queue"]);
    london.kill();
    london.start();
    london.run(&["put", &names[2], "c"]).fails(1, &["it was a temporary queue"]);
    let store = rusqlite::Connection::open_with_flags(
        london.dir.join("data/store.db"),
        rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
    )
    .unwrap();
    let left = "SELECT (SELECT count(*) FROM pack) + (SELECT count(*) FROM record WHERE instr(key, 'TEMP'))";
    until("nothing is left of them", || {
        store.query_row(left, [], |row| row.get::<_, i64>(0)) == Ok(0)
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_lost_reply_is_an_unknown_outcome() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    put_all(&client, "INBOX", &["a"]).await;
    let held = next(&client, "INBOX").await;
    let mut keyed = Message::new("b");
    keyed.dedupe_key = Some("k".into());
    london.signal(Signal::STOP);
    until("it is frozen", || london.process().is_stopped());
    let put = client.send("INBOX", &keyed).await.unwrap();
    let removal = held.acknowledge();
    london.kill();
    assert!(matches!((put.await, removal.await), (Err(Error::Unknown(_)), Err(Error::Unknown(_)))));
    london.start();
    assert!(matches!(client.put("INBOX", &keyed).await, Err(Error::Disconnected(_))));
    let client = connect(&app).await;
    assert_eq!(browse(&client, "INBOX").await, ["a"]);
    for _ in 0..2 {
        client.put("INBOX", &keyed).await.unwrap();
    }
    assert_eq!(browse(&client, "INBOX").await, ["a", "b"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_group_stays_with_its_consumer_until_that_goes() {
    let (mut london, app, _net) = served("");
    london.start();
    for group in ["a", "b"] {
        app.feed(&["put", "INBOX", "--lines", "--group", group], b"x\nx\nx\n").ok();
    }
    let one = connect(&app).await;
    let other = connect(&app).await;
    let mut first = one.consumer("INBOX").await.unwrap();
    let mut second = other.consumer("INBOX").await.unwrap();
    let place =
        |got: &Delivery| format!("{}{}", got.group.as_ref().unwrap(), got.sequence.unwrap());
    first.receive().await.unwrap().acknowledge().await.unwrap();
    for expected in ["b1", "b2", "b3"] {
        let got = second.receive().await.unwrap();
        assert_eq!(place(&got), expected);
        got.acknowledge().await.unwrap();
    }
    assert!(second.get(NOW).await.unwrap().is_none());
    let _unfinished = first.receive().await.unwrap();
    one.close().await;
    assert_eq!(place(&second.receive().await.unwrap()), "a2");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_refusal_has_a_typed_reason_beside_its_word() {
    let (mut london, app, _net) = served("");
    london.add_queue("ONE", "max_depth = 1");
    london.start();
    let client = connect(&app).await;
    put_all(&client, "ONE", &["a"]).await;
    for (queue, typed, word) in [
        ("ONE", Reason::QueueFull, "queue_full"),
        ("NOWHERE", Reason::UnknownQueue, "unknown_queue"),
    ] {
        let error = client.put(queue, &Message::new("b")).await.unwrap_err();
        assert_eq!(error.refusal(), Some(typed));
        // Programs match the variant without `..`, so it must gain no field.
        assert!(matches!(error, Error::Refused { reason, detail: _ } if reason == word));
    }
    assert_eq!(client.put("not a name", &Message::new("b")).await.unwrap_err().refusal(), None);
    assert_eq!(Reason::from_word("from_a_later_version"), Reason::Other);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_delayed_message_waits_and_later_ones_pass_it() {
    let (mut london, app, _net) = served("");
    london.start();
    let client = connect(&app).await;
    let delayed = |text: &str, delay| {
        let mut message = Message::new(text);
        message.delay = Some(delay);
        message
    };
    let short = Duration::from_millis(500);
    let mut transaction = client.transaction();
    transaction.put("INBOX", &delayed("much later", LONG * 9)).unwrap();
    transaction.commit().await.unwrap();
    let started = std::time::Instant::now();
    client.put("INBOX", &delayed("soon", short)).await.unwrap();

    let soon = next(&client, "INBOX").await;
    assert_eq!((soon.text(), soon.delay), (Some("soon"), None));
    // The agent's clock counts whole milliseconds.
    assert!(started.elapsed() >= short - Duration::from_millis(10));
    assert!(client.get("INBOX", NOW).await.unwrap().is_none());
    let waiting = client.browse("INBOX").unwrap().next().await.unwrap().unwrap();
    assert!(waiting.delivery_time.unwrap() > waiting.timestamp.unwrap() + LONG);

    let mut doomed = delayed("never", LONG);
    doomed.lifetime = Some(LONG);
    assert_invalid(client.put("INBOX", &doomed).await, "expire before its delay");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn reports_reach_the_reply_queue_with_the_chosen_part_of_the_body() {
    let (mut london, app, _net) = served("");
    london.add_queue("REPORTS", "");
    london.start();
    let client = connect(&app).await;
    let next_report = async |kind: &str, id: &Id| {
        let report = next(&client, "REPORTS").await;
        assert_eq!(report.property("report"), Some(&kind.into()));
        assert_eq!(report.correlation_id.as_ref(), Some(id));
        let body = report.body.clone();
        report.acknowledge().await.unwrap();
        body
    };
    let mut message = Message::new(vec![7; 150]);
    message.reply_to = Some("REPORTS".into());
    message.reports = vec![Report::Arrival, Report::Delivery];
    for (part, len) in [(ReportBody::None, 0), (ReportBody::Start, 100), (ReportBody::All, 150)] {
        message.report_body = part;
        let id = client.put("INBOX", &message).await.unwrap();
        assert_eq!(next_report("arrival", &id).await, vec![7; len].into());
        let delivery = next(&client, "INBOX").await;
        assert_eq!(delivery.reports, []);
        delivery.acknowledge().await.unwrap();
        assert_eq!(next_report("delivery", &id).await, vec![7; len].into());
    }

    message.reports = vec![Report::Expiry];
    message.lifetime = Some(Duration::from_millis(1));
    let id = client.put("INBOX", &message).await.unwrap();
    next_report("expiry", &id).await;

    assert_invalid(client.publish("news", &message).await, "a publication cannot");
    for reply_to in [None, Some(Destination::topic("replies"))] {
        message.reply_to = reply_to;
        assert_invalid(client.put("INBOX", &message).await, "need a reply queue");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_undeliverable_message_is_reported_and_may_be_discarded() {
    let pair = Pair::new().started();
    let client = connect(&pair.london).await;
    for (discard, text) in [(true, "discarded"), (false, "kept")] {
        let mut message = Message::new(text);
        message.reply_to = Some("INBOX".into());
        message.reports = vec![Report::Exception];
        message.discard_undeliverable = discard;
        let id = client.put("NOWHERE@PARIS", &message).await.unwrap();
        let report = next(&client, Source::queue("INBOX").correlation_id(id)).await;
        let Some(Value::String(word)) = report.property("reason") else { panic!("{report:?}") };
        assert_eq!(Reason::from_word(word), Reason::UnknownQueue);
    }
    assert_eq!(browse(&connect(&pair.paris).await, "DLQ").await, ["kept"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_type_has_debug_and_none_shows_a_password() {
    let (mut london, app, _net) = served("");
    let password = "open sesame";
    // `served` ends the file with the entry of `app`, so this line joins that entry.
    london.append(&london.feed(&["client", "password"], password.as_bytes()).text());
    london.start();
    let settings = settings(&app).password("app", password).unwrap();
    let client = Client::connect(&settings).await.unwrap();
    let receipt = client.send("INBOX", &Message::new("a")).await.unwrap();
    let mut transaction = client.transaction();
    transaction.put("INBOX", &Message::new("b")).unwrap();
    let queue = client.temporary_queue().await.unwrap();
    let text = format!(
        "{settings:?} {client:?} {receipt:?} {transaction:?} {queue:?} {:?} {:?} {:?} {:?} {:?}",
        client.consumer("INBOX").await.unwrap(),
        client.browse("INBOX").unwrap(),
        next(&client, "INBOX").await,
        Source::queue("INBOX"),
        Subscription::new("news"),
    );
    for part in
        ["partner: \"LONDON\"", "user: Some(\"app\")", "is_open: true", "puts: 1", queue.name()]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(!text.contains(password), "{text}");
}
