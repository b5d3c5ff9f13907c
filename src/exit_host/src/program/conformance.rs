//! Checks that a host follows the protocol in the cases that a channel meets only rarely.
//!
//! The checks cannot know what the exit should answer. They accept any answer that the protocol
//! allows, including a rejection or an exception.

use super::answers::{Call, Problem};
use super::instance::ProgramExit;
use super::protocol::Request;
use super::values::{pack_data, pack_message};
use bytes::Bytes;
use serde_json::json;
use xmitq_core::exit_call::Partner;
use xmitq_core::message::{Content, Envelope, Headers, Message, Value};
use xmitq_core::wire::Chunks;
use xmitq_exit_base::{Exit, Halt, Hook, MAX_DELAY};

const SEGMENT_SIZE: usize = 64 << 10;
/// This is more than a socket holds, so a host gets it only by reading several times.
const LARGE_BODY: usize = 1 << 20;

type Check = fn(&mut ProgramExit) -> Result<(), String>;

const CHECKS: [(&str, Check); 3] = [
    ("answers an unknown call with an error", refuses_unknown_call),
    ("answers and counts each call of a request with an unknown member", answers_each_call),
    ("ends its process after `end`", ends),
];

/// Returns what the host has been seen to do, or the first thing that it failed to do.
pub fn check(
    mut exit: ProgramExit,
    certificate: Option<Bytes>,
) -> Result<Vec<&'static str>, String> {
    let partner = Partner { certificate, segment_size: SEGMENT_SIZE, ..Partner::default() };
    let started = exit.init().and_then(|_| exit.connected(&partner));
    started.map_err(|halt| format!("the exit failed to start: it {}", explain(halt)))?;
    let run = |(what, check): (&'static str, Check)| match check(&mut exit) {
        Ok(()) => Ok(what),
        Err(why) => Err(format!("the host fails the check that it {what}: it {why}")),
    };
    CHECKS.into_iter().map(run).collect()
}

fn explain(halt: Halt) -> String {
    match halt {
        Halt::Fault { problem, .. } => problem,
        Halt::Close(why) | Halt::Refuse(why) | Halt::Pause(why) => format!("stopped: {why}"),
    }
}

fn refuses_unknown_call(exit: &mut ProgramExit) -> Result<(), String> {
    let request = json!({ "call": "from_a_later_version" });
    let mut calls = exit.exchange("unknown", request, Chunks::default(), 0).map_err(explain)?;
    match calls.remove(0).plain("unknown") {
        Err(Problem::Raised(_)) => Ok(()),
        _ => Err("did not answer with the result `error`".into()),
    }
}

fn answers_each_call(exit: &mut ProgramExit) -> Result<(), String> {
    let hook = exit.setup.hooks[0];
    let (request, bodies): (_, &[usize]) = match hook {
        Hook::Security => (Request::Security { turn: 1 }, &[0]),
        Hook::Send => (Request::Send, &[1, SEGMENT_SIZE / 2, 100]),
        Hook::Receive => (Request::Receive, &[1, SEGMENT_SIZE / 2, 100]),
        Hook::Message => (Request::Message, &[0, LARGE_BODY, 100]),
        Hook::Retry => (Request::Retry { attempts: 1, reason: "queue_full", detail: "" }, &[100]),
    };
    let mut request = json!(request);
    request["from_a_later_version"] = json!({ "list": [1.5, null, "text"] });
    let samples: Vec<_> = bodies.iter().map(|&len| sample(len)).collect();
    let mut unanswered = &samples[..];
    // A host may answer only the start of a request, and is then asked about the rest.
    while !unanswered.is_empty() {
        let mut items = Chunks::default();
        for message in unanswered {
            match hook {
                Hook::Message | Hook::Retry => pack_message(message, &mut items),
                _ => pack_data(message.content.body(), &mut items),
            }
        }
        let calls = exit.exchange(hook.as_str(), &request, items, unanswered.len());
        let calls = calls.map_err(explain)?;
        let answered = unanswered.split_off(..calls.len()).unwrap_or_default();
        for (call, message) in calls.into_iter().zip(answered) {
            if let Some(Problem::Invalid(why)) = problem_of(call, hook, message) {
                return Err(format!("gave an invalid answer: {why}"));
            }
        }
    }
    Ok(())
}

fn problem_of(call: Call, hook: Hook, message: &Message) -> Option<Problem> {
    match hook {
        Hook::Security => call.security().err(),
        Hook::Send | Hook::Receive => call.segment(hook.as_str(), SEGMENT_SIZE).err(),
        Hook::Message => call.message(message.clone()).err(),
        Hook::Retry => call.retry(MAX_DELAY).err(),
    }
}

fn ends(exit: &mut ProgramExit) -> Result<(), String> {
    let request = Request::End { reason: "the check of the host is over" };
    exit.exchange("end", request, Chunks::default(), 0).map_err(explain)?;
    if exit.wait_for_end() { Ok(()) } else { Err("kept running".into()) }
}

/// Returns a message that has a property of every type.
pub fn sample(body_len: usize) -> Message {
    let values = [
        Value::Null,
        Value::Bool(true),
        Value::I8(i8::MIN),
        Value::I16(i16::MIN),
        Value::I32(i32::MIN),
        Value::I64(i64::MIN),
        Value::U8(u8::MAX),
        Value::U16(u16::MAX),
        Value::U32(u32::MAX),
        Value::U64(u64::MAX),
        Value::F32(f32::NEG_INFINITY),
        Value::F64(1e300),
        Value::String("\"Grüße\"\n\u{1f600}".into()),
        Value::Bytes(Bytes::from_static(b"\0\xff")),
        Value::Uuid(uuid::Uuid::max()),
        Value::Timestamp(i64::MAX),
        Value::Other(16, Bytes::from_static(b"\x45")),
    ];
    let properties = (0..).zip(values).map(|(index, value)| (format!("p{index}"), value)).collect();
    let content =
        Content::new(&Headers { properties, ..Headers::default() }, &vec![b'a'; body_len]);
    let envelope = Envelope { destination: "INBOX".parse().ok(), ..Envelope::default() };
    Message { envelope, content: content.expect("the sample is far below the limits") }
}
