//! Message and retry exits that give every reply that a real exit may, and take their time.

use crate::faults::Fault;
use crate::messages::mask;
use crate::world::{Event, World};
use xmitq_core::exit_call::{ExitCall, ExitReply, MessageVerdicts, Retry, Stop};
use xmitq_core::message::{Message, Reason};
use xmitq_manager::SessionId;

impl World {
    pub fn call_exit(&mut self, id: SessionId, call: ExitCall) {
        let reply = match call {
            ExitCall::Messages(batch) => {
                self.endpoint_mut(id).awaiting_verdict = batch.into();
                ExitReply::Messages(self.run_message_exit(id))
            }
            ExitCall::MoreMessages => ExitReply::Messages(self.run_message_exit(id)),
            ExitCall::Retry(_) => self.run_retry_exit(),
            call => panic!("a link has made a call that belongs to the handshake: {call:?}"),
        };
        let max_millis = if self.exit_misbehaves(30) { 2000 } else { 5 };
        self.schedule_in(0..max_millis, Event::ExitReply(id, reply));
    }

    fn exit_misbehaves(&mut self, one_in: u32) -> bool {
        self.plan.has(Fault::Exits) && self.is_unlucky(one_in)
    }

    fn run_retry_exit(&mut self) -> ExitReply {
        let gives_up = self.rng.u8(..4) == 0;
        let retry = if gives_up { Retry::GiveUp } else { Retry::After(self.random_delay(1..300)) };
        ExitReply::Retry { retry, last_call: self.rng.u8(..10) == 0 }
    }

    /// Returns verdicts for some of the batch. The verdicts are random, so the exit may reject a
    /// message on one connection and pass it on the next.
    fn run_message_exit(&mut self, id: SessionId) -> MessageVerdicts {
        let mut verdicts = Vec::new();
        while !self.endpoints[&id].awaiting_verdict.is_empty() {
            if !verdicts.is_empty() && self.rng.u8(..8) == 0 {
                break;
            }
            if self.exit_misbehaves(30) {
                let why = "the exit says so".to_owned();
                let stop = if self.rng.bool() { Stop::Pause(why) } else { Stop::Close(why) };
                return MessageVerdicts { verdicts, stop: Some(stop) };
            }
            let message = self.endpoint_mut(id).awaiting_verdict.pop_front().unwrap();
            if self.exit_misbehaves(5) {
                self.checker.allowed_reasons.push(Reason::RejectedByExit);
                verdicts.push(Err(Box::new(Reason::RejectedByExit.because("the exit says so"))));
            } else {
                verdicts.push(Ok(self.rng.bool().then(|| Box::new(self.change(message)))));
            }
        }
        MessageVerdicts { verdicts, stop: None }
    }

    /// Half of the changed messages get other bytes than on any earlier connection.
    fn change(&mut self, message: Message) -> Message {
        let key = if self.rng.bool() { self.rng.u8(1..) } else { 0 };
        Message { content: mask(&message.content, key), ..message }
    }
}
