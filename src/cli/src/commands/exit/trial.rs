//! Passes samples between two connected ends, and reports what the exit did to them.

use super::loopback::{ChannelEnd, failed};
use crate::failure::{ExitStatus, Outcome};
use crate::terminal::print_line;
use bytes::Bytes;
use serde_json::{Value as Json, json};
use xmitq_core::exit_call::{ExitCall, ExitReply, FailedDelivery, MessageVerdicts, Retry, Stop};
use xmitq_core::message::json::MessageJson;
use xmitq_core::message::text::{count, duration, size};
use xmitq_core::message::{
    Address, BodyKind, Content, Envelope, Headers, Id, Message, Name, Reason, Refusal,
};
use xmitq_exit_host::Hook;

const ATTEMPTS: u32 = 8;
/// The most bytes of a changed body that are printed.
const MAX_PREVIEW: usize = 200;

pub struct Sample {
    label: String,
    message: Message,
}

impl Sample {
    /// Makes the message as `put` would have made it.
    pub fn new(label: &str, headers: &Headers, to: &Name, body: &[u8]) -> Outcome<Self> {
        let destination = format!("INBOX@{to}").parse::<Address>().ok();
        let mut headers = Headers {
            id: Some(Id::Uuid(uuid::Uuid::new_v4())),
            persistent: true,
            addressed_to: destination.clone(),
            ..headers.clone()
        };
        if headers.charset.is_some() || str::from_utf8(body).is_ok() {
            headers.body_kind = BodyKind::TEXT;
        }
        headers.context.user = Some("test".into());
        headers.context.application = Some("xmitq exit test".into());
        let content = Content::new(&headers, body)
            .map_err(|why| ExitStatus::Usage.because(Refusal::from(why)))?;
        let message =
            Message { envelope: Envelope { destination, ..Envelope::default() }, content };
        Ok(Self { label: format!("{label} ({})", size(body.len())), message })
    }

    pub fn size(&self) -> usize {
        self.message.content.body().len()
    }
}

pub struct Trial {
    pub sender: ChannelEnd,
    pub receiver: ChannelEnd,
    pub one_way: bool,
}

impl Trial {
    pub fn security(&self, tokens: usize) -> Outcome {
        let user = |end: &ChannelEnd| {
            Some(format!("; the user on {} is {}", end.name, end.context.user()?))
        };
        let users: String = [&self.sender, &self.receiver].into_iter().filter_map(user).collect();
        print_line(format_args!(
            "  both ends accepted the connection, after exchanging {}{users}",
            count(tokens, "token")
        ))
    }

    pub fn segments(&mut self, Sample { label, message }: &Sample) -> Outcome {
        let body = message.content.body();
        let wire_bytes = transfer(&mut self.sender, &mut self.receiver, label, body)?;
        transfer(&mut self.receiver, &mut self.sender, label, body)?;
        print_line(format_args!(
            "  {label}: {} on the wire; arrived unchanged in both directions",
            size(wire_bytes)
        ))
    }

    pub fn message(&mut self, Sample { label, message }: &Sample) -> Outcome {
        let sent = run_message_exits(&mut self.sender, label, message.clone())?;
        let on_the_way = size(sent.content.body().len());
        let arrived =
            if self.one_way { sent } else { run_message_exits(&mut self.receiver, label, sent)? };
        let body = arrived.content.body();
        let is_same = arrived.content.body() == message.content.body();
        let outcome = match (self.one_way, is_same) {
            (false, true) => format!("{on_the_way} in transit; the body arrived unchanged"),
            (false, false) => {
                let why = format!(
                    "{label} arrived with a different body than was sent; the received body is: {}",
                    preview(body)
                );
                return Err(failed(why)
                    .with_note("if the exit is meant to change message bodies, add `--one-way`"));
            }
            (true, true) => "the body is unchanged".into(),
            (true, false) => format!("the body became {}", preview(body)),
        };
        print_line(format_args!("  {label}: {outcome}{}", differences(message, &arrived)))
    }

    pub fn retry(&mut self, Sample { message, .. }: &Sample) -> Outcome {
        for reason in [Reason::QueueFull, Reason::UnknownQueue] {
            let mut decisions = Vec::new();
            for attempts in 1..=ATTEMPTS {
                let failure = FailedDelivery {
                    message: message.clone(),
                    why: reason.clone().because("a simulated failure"),
                    attempts,
                };
                let ExitReply::Retry { retry, last_call } =
                    call_exit(&mut self.receiver, ExitCall::Retry(Box::new(failure)))?
                else {
                    return Err(failed("the exit returned no result"));
                };
                decisions.push(match retry {
                    Retry::After(delay) => format!("wait {}", duration(delay)),
                    Retry::GiveUp => "give up".into(),
                });
                if last_call {
                    return print_line(format_args!(
                        "  {}: {}; the exit asked not to be called again",
                        reason.as_str(),
                        decisions.join(", ")
                    ));
                }
                if retry == Retry::GiveUp {
                    break;
                }
            }
            print_line(format_args!("  {}: {}", reason.as_str(), decisions.join(", ")))?;
        }
        Ok(())
    }
}

fn call_exit(end: &mut ChannelEnd, call: ExitCall) -> Outcome<ExitReply> {
    match end.control.call(call) {
        ExitReply::Close(why)
        | ExitReply::Messages(MessageVerdicts {
            stop: Some(Stop::Close(why) | Stop::Pause(why)),
            ..
        }) => Err(failed(why)),
        reply => Ok(reply),
    }
}

fn run_message_exits(end: &mut ChannelEnd, label: &str, message: Message) -> Outcome<Message> {
    let ExitReply::Messages(MessageVerdicts { mut verdicts, .. }) =
        call_exit(end, ExitCall::Messages(vec![message.clone()]))?
    else {
        return Err(failed("the exit returned no result"));
    };
    match verdicts.pop().ok_or_else(|| failed("the exit returned no result"))? {
        Ok(changed) => Ok(changed.map_or(message, |changed| *changed)),
        Err(why) => Err(failed(format_args!("{label} would become a dead letter: {}", why.detail))),
    }
}

/// Sends the body as segments, and returns the bytes that crossed between the ends. Like a real
/// segment, each starts with a byte that is not zero.
fn transfer(
    from: &mut ChannelEnd,
    to: &mut ChannelEnd,
    label: &str,
    body: &[u8],
) -> Outcome<usize> {
    let pieces = body.chunks(from.segment_capacity - 1).chain(body.is_empty().then_some(body));
    let mut transfer_one = |piece: &[u8]| {
        let segment = Bytes::from([&[1], piece].concat());
        let sent = run_segment_exits(from, Hook::Send, segment.clone())?;
        match run_segment_exits(to, Hook::Receive, sent.clone())? {
            received if received == segment => Ok(sent.len()),
            received => Err(failed(format_args!(
                "{label}: the received segment differs from the sent segment ({} sent, {} received); \
             the exit's `receive` hook must undo what its `send` hook does",
                count(segment.len(), "byte"),
                count(received.len(), "byte")
            ))),
        }
    };
    pieces.map(&mut transfer_one).sum()
}

fn run_segment_exits(end: &mut ChannelEnd, hook: Hook, segment: Bytes) -> Outcome<Bytes> {
    let (mut passed, close) = end.segments.run(hook, vec![segment]);
    passed.pop().ok_or_else(|| failed(close.unwrap_or_default()))
}

fn preview(body: &[u8]) -> String {
    let more = if body.len() > MAX_PREVIEW {
        format!("... ({})", size(body.len()))
    } else {
        String::new()
    };
    match str::from_utf8(body) {
        Ok(text) => format!("{:?}{more}", &text[..text.floor_char_boundary(MAX_PREVIEW)]),
        Err(_) => format!("hex {}{more}", hex::encode(&body[..body.len().min(MAX_PREVIEW)])),
    }
}

/// Describes the changes to everything but the body, with the field names of `get --json`.
fn differences(before: &Message, after: &Message) -> String {
    let before = json_fields(before);
    let after = json_fields(after);
    let set = after.iter().filter(|field| !before.contains(field));
    let gone = before.iter().filter(|(name, _)| after.iter().all(|(kept, _)| kept != name));
    (set.map(|(name, value)| format!("; {name} = {value}")))
        .chain(gone.map(|(name, _)| format!("; {name} removed")))
        .collect()
}

fn json_fields(message: &Message) -> Vec<(String, Json)> {
    let Json::Object(all) = json!(MessageJson::new(message, Some(false))) else {
        return Vec::new();
    };
    let flatten = |(name, value): (String, Json)| match value {
        Json::Object(inner) => {
            inner.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
        }
        value => vec![(name, value)],
    };
    all.into_iter().filter(|(name, _)| !name.starts_with("body")).flat_map(flatten).collect()
}
