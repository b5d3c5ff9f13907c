//! Tests of the built-ins in real chains. `tests/agents/built_ins` tests them between agents.

mod messages;
mod segments;
mod vectors;

use super::{crypto, mark};
use crate::fixtures::*;
use crate::{ControlExits, Hook, SegmentExits};
use xmitq_core::exit_call::{ExitCall, ExitReply, FailedDelivery, Partner, Retry, SecurityStep};
use xmitq_core::message::{Content, Headers, Id, Message, Reason, Refusal, Value};

fn control(sends: bool, exits: &str) -> ControlExits {
    ChannelEnd::new(sends, exits).control(0)
}

fn segments(dialled: bool, binding: u8, list: &str) -> SegmentExits {
    ChannelEnd::new(dialled, &format!("send_receive_exits = [{list}]")).segments(binding)
}

fn edited(message: &Message, edit: impl FnOnce(&mut Headers, &mut Vec<u8>)) -> Message {
    let mut headers = message.content.headers();
    let mut body = message.content.body().to_vec();
    edit(&mut headers, &mut body);
    Message { content: Content::new(&headers, &body).unwrap(), ..message.clone() }
}

/// Runs a message through a new instance of one exit.
fn run_exit(sends: bool, exit: &str, message: &Message) -> Result<Message, Refusal> {
    run_message(&mut control(sends, &format!("message_exits = [{exit}]")), message)
}

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn backoff_grows_to_its_cap_and_gives_up_as_told() {
    let delays = |settings: &str, reason: Reason| {
        let mut exits = control(false, &format!("retry_exit = {{ name = 'backoff'{settings} }}"));
        [1, 2, 3, 4, 5, u32::MAX].map(|attempts| {
            let failure =
                FailedDelivery { message: message(b""), why: reason.clone().because(""), attempts };
            match exits.call(ExitCall::Retry(Box::new(failure))) {
                ExitReply::Retry { retry: Retry::After(delay), .. } => delay.as_millis(),
                ExitReply::Retry { retry: Retry::GiveUp, .. } => 0,
                other => panic!("{other:?}"),
            }
        })
    };
    assert_eq!(delays("", Reason::QueueFull), [1000, 2000, 4000, 8000, 16000, 60000]);
    assert_eq!(delays("", Reason::UnknownQueue), [0; 6]);
    let all =
        ", delay = '250ms', factor = 3, cap = '5s', attempts = 4, reasons = ['Unknown_Queue']";
    assert_eq!(delays(all, Reason::UnknownQueue), [250, 750, 2250, 5000, 0, 0]);
    assert_eq!(delays(all, Reason::QueueFull), [0; 6]);
}
