//! The fuzz target for the agent's side of the exit protocol. Whatever bytes a host sends, the
//! agent must not panic, and must accept only answers that keep the rules of their hook.

use super::answers::{self, Call, Checked, Problem};
use super::conformance::sample;
use super::exception::{Origin, Secrets};
use super::loaded::describe;
use super::protocol::{DescribeReply, HookReply};
use super::values::Typed;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use std::time::Duration;
use xmitq_core::exit_call::{Retry, SecurityStep};
use xmitq_core::message::Content;
use xmitq_core::wire::fuzz::encoded;
use xmitq_exit_base::helper::Reply;
use xmitq_exit_base::helper::frames::{self, FrameParser, ReplyCollector};
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{MAX_DELAY, MAX_TOKEN, Verdict};

const BATCH: usize = 3;
const SEGMENT_SIZE: usize = 64;

/// Runs one input. Its first byte chooses the request, and its second how the rest is split into
/// reads.
pub fn check(input: &[u8]) {
    accepts_an_answer(input);
}

fn accepts_an_answer(input: &[u8]) -> bool {
    let Some((&[request, read_len], stream)) = input.split_first_chunk() else { return false };
    let read_len = usize::from(read_len) + 1;
    if request == 0 {
        let reply = receive::<DescribeReply>(stream, read_len);
        return reply.is_some_and(|(reply, _)| describe(reply).is_ok());
    }
    let Some((value, items)) = receive::<HookReply>(stream, read_len) else { return false };
    let counter_steps = 2 * value.answers.len() as u64;
    let Ok(calls) =
        answers::calls(Reply { value, items, counter_steps }, BATCH, &Secrets::default())
    else {
        return false;
    };
    assert!((1..=BATCH).contains(&calls.len()));
    let origin = Origin::new("/copy.py".as_ref(), "exit.py".as_ref(), None, &Rights::Unconfined);
    let mut is_accepted = false;
    for call in calls {
        match read_answer(request, call) {
            Ok(()) => is_accepted = true,
            Err(Problem::Raised(exception)) => {
                assert!(origin.describe_in_hook(&exception, "message").chars().count() < 1000);
            }
            Err(Problem::Halt(_) | Problem::Invalid(_)) => {}
        }
    }
    is_accepted
}

fn receive<R: DeserializeOwned>(stream: &[u8], read_len: usize) -> Option<(R, Vec<Bytes>)> {
    let mut parser = FrameParser::new(frames::MAX_UNTRUSTED_JSON);
    let mut collector = ReplyCollector::new(BATCH, 1000);
    for piece in stream.chunks(read_len) {
        let mut piece = Bytes::copy_from_slice(piece);
        while let Some(frame) = parser.next(&mut piece).ok()? {
            if let Some(reply) = collector.add(frame, |_, _| {}).ok()? {
                return Some(reply);
            }
        }
    }
    None
}

fn read_answer(request: u8, call: Call) -> Checked<()> {
    match request {
        1 => assert_eq!(call.init(false)?, 0),
        2 => {
            let (step, user) = call.security()?;
            assert!(user.is_none_or(|user| !user.is_empty()));
            assert!(!matches!(step, SecurityStep::Token { token, .. } if token.len() > MAX_TOKEN));
        }
        3 => match call.segment("send", SEGMENT_SIZE)?.value {
            Verdict::Pass => {}
            Verdict::Replace(segment) => assert!(segment.len() <= SEGMENT_SIZE),
            Verdict::Reject(_) => panic!("a segment was rejected"),
        },
        4 => {
            let retry = call.retry(Duration::ZERO)?.value;
            assert!(!matches!(retry, Retry::After(delay) if delay > MAX_DELAY));
        }
        _ => {
            let original = sample(10);
            if let Verdict::Replace(changed) = call.message(original.clone())?.value {
                // The store and the partner must be able to read what the exit has made.
                Content::decode(changed.content.encoded().clone()).unwrap();
                assert_eq!(changed.content.lane(), original.content.lane());
                assert!(changed.envelope.destination.is_some());
            }
        }
    }
    Ok(())
}

/// Returns a valid reply to each request, as seeds for the fuzzer.
pub fn specimens() -> Vec<Vec<u8>> {
    let properties = sample(0).content.headers().properties.into_iter();
    let properties: Json = properties.map(|(name, value)| (name, json!(Typed(value)))).collect();
    let changes = json!({
        "headers": { "destination": "BIG@PARIS", "id": ["i64", "7"], "type": null },
        "properties": properties,
        "remove": ["p1"],
    });
    let error = json!({ "message": "boom", "file": "/copy.py", "line": 3, "traceback": "a\nb" });
    let answers = [
        json!([{ "result": "pass" }]),
        json!([{ "result": "ask", "data": true, "user": "teller" }]),
        json!([{ "result": "pass", "data": true, "skip_rest": true }, { "result": "close" }]),
        json!([{ "result": "retry", "delay_ms": 1000, "last_call": true }]),
        json!([
            { "result": "pass", "data": true, "changes": changes },
            { "result": "reject", "reason": "no" },
            { "result": "error", "error": error },
        ]),
    ];
    let described = json!({ "protocol": 1, "version": "1", "settings": ["a"], "hooks": ["send"] });
    let replies = [described].into_iter().chain(answers.map(|all| json!({ "answers": all })));
    let stream = |(request, reply): (u8, Json)| {
        let reply = reply.to_string();
        let frames = encoded(|out| {
            out.frame(frames::LOG, |out| out.extend(br#"[1,"hello"]"#));
            if reply.contains("\"data\"") {
                out.frame(frames::ITEM, |out| out.extend(b"data"));
            }
            out.frame(frames::CONTROL, |out| out.extend(reply.as_bytes()));
        });
        [&[request, 40], &frames[..]].concat()
    };
    (0..).zip(replies).map(stream).collect()
}

#[test]
fn survives_mutations() {
    assert!(specimens().iter().all(|specimen| accepts_an_answer(specimen)));
    xmitq_testing::mutate(&specimens(), check);
}

#[test]
fn every_type_of_value_survives_its_form_in_json() {
    for (_, value) in sample(0).content.headers().properties {
        assert_eq!(super::values::parse(&json!(Typed(value.clone()))), Some(value));
    }
}
