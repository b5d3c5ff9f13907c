//! Tests of dedupe keys from the commands and the Rust client. `amqp/keys.rs` covers keys of
//! several users.

use crate::support::*;
use std::time::Duration;
use xmitq::{Client, Message, Settings};

fn start_london() -> Pair {
    let mut pair = Pair::new();
    pair.london.start();
    pair
}

async fn connect(agent: &Agent) -> Client {
    Client::connect(&Settings::load(agent.dir.join("xmitq.toml")).unwrap()).await.unwrap()
}

fn with_key(text: &str, key: &str) -> Message {
    let mut message = Message::new(text);
    message.dedupe_key = Some(key.into());
    message
}

#[test]
fn only_the_same_data_may_come_again_under_a_key() {
    let Pair { london, .. } = &start_london();
    london.sh("put INBOX a --dedupe-key k --property shop=1 --property till=2").ok();
    let retry = "put INBOX a --dedupe-key k --property till=2 --property shop=1";
    london.sh(&format!("{retry} --property traceparent=00-ab --expiry 1h")).ok();
    for other in ["b --property shop=1 --property till=2", "a --property shop=1", "a"] {
        london.sh(&format!("put INBOX {other} --dedupe-key k")).fails(1, &["key_reused"]);
    }
    for blank in ["", " "] {
        london.run(&["put", "INBOX", "a", "--dedupe-key", blank]).fails(2, &["key"]);
    }
    assert_eq!(bodies(&london.get_all("INBOX")), ["a"]);
}

#[test]
fn a_message_that_stays_keeps_only_its_own_key() {
    let mut pair = Pair::new();
    pair.london.add_keys("LONDON", "dedupe_window = '1s'");
    pair.london.start();
    let london = &pair.london;
    london.sh("put INBOX stays --dedupe-key first").ok();
    london.sh("put INBOX goes --dedupe-key second --correlation-id c").ok();
    london.sh("get INBOX --correlation-id c").ok();
    until("the second key has lapsed", || {
        london.sh("put INBOX new --dedupe-key second").code == Some(0)
    });
    london.sh("put INBOX new --dedupe-key first").fails(1, &["key_reused"]);
    assert_eq!(bodies(&london.get_all("INBOX")), ["stays", "new"]);
}

#[test]
fn the_command_of_a_get_may_put_its_message_back() {
    let Pair { london, .. } = &start_london();
    london.sh("put INBOX job --dedupe-key k").ok();
    let put_back = format!("'{}' put INBOX job --dedupe-key k", env!("CARGO_BIN_EXE_xmitq"));
    for _ in 0..2 {
        london.run(&["get", "INBOX", "--exec", &put_back]).ok();
        assert_eq!(london.depth("INBOX"), 1);
    }
    london.sh("put INBOX job --dedupe-key k").ok();
    assert_eq!(bodies(&london.get_all("INBOX")), ["job"]);
}

#[test]
fn a_message_that_has_been_a_dead_letter_can_be_put_back_too() {
    let Pair { london, .. } = &start_london();
    london.add_keys("INBOX", "max_deliveries = 1");
    london.reload();
    london.sh("put INBOX job --dedupe-key k").ok();
    let put_back = format!("'{}' put INBOX job --dedupe-key k", env!("CARGO_BIN_EXE_xmitq"));
    london.sh("get INBOX --exec false").fails(1, &[]);
    london.sh("dlq replay --all").ok();
    london.run(&["get", "INBOX", "--exec", &put_back]).ok();
    london.sh("get INBOX --exec false").fails(1, &[]);
    london.run(&["get", "DLQ", "--exec", &put_back]).ok();
    assert_eq!((london.depth("INBOX"), london.depth("DLQ")), (1, 0));
}

#[test]
fn a_command_that_forwards_to_another_agent_twice_stores_one() {
    let pair = Pair::new().started();
    pair.london.sh("put INBOX job").ok();
    let xmitq = env!("CARGO_BIN_EXE_xmitq");
    let forward = format!("'{xmitq}' -c ../paris/xmitq.toml put INBOX job --dedupe-key k; false");
    for _ in 0..2 {
        pair.london.run(&["get", "INBOX", "--exec", &forward]).fails(1, &[]);
    }
    assert_eq!(pair.paris.depth("INBOX"), 1);
}

#[test]
fn a_reload_that_shortens_the_window_has_old_keys_lapse() {
    let Pair { london, .. } = &start_london();
    london.sh("put INBOX a --dedupe-key k").ok();
    london.get_all("INBOX");
    london.add_keys("LONDON", "dedupe_window = '1s'");
    london.reload();
    until("it has lapsed", || london.sh("put INBOX b --dedupe-key k").code == Some(0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_repeat_has_the_first_id_and_only_the_holder_puts_back() {
    let Pair { london, .. } = &start_london();
    let producer = connect(london).await;
    let consumer = connect(london).await;
    let first = producer.put("INBOX", &with_key("job", "k")).await.unwrap();
    let refused = producer.put("INBOX", &with_key("other", "k")).await.unwrap_err();
    assert_eq!(refused.reason(), Some("key_reused"));
    assert!(matches!(
        producer.put("INBOX", &with_key("a", "")).await,
        Err(xmitq::Error::Invalid(_))
    ));

    let held = consumer.get("INBOX", Duration::ZERO).await.unwrap().unwrap();
    assert_eq!(producer.put("INBOX", &with_key("job", "k")).await.unwrap(), first);
    assert_eq!(london.depth("INBOX"), 1);
    assert_ne!(consumer.put("INBOX", &with_key("job", "k")).await.unwrap(), first);
    held.acknowledge().await.unwrap();
    assert_eq!(bodies(&london.get_all("INBOX")), ["job"]);
}
