//! Message and retry exits that give every answer that a real one may, and take their time.

use super::faults::Fault;
use super::*;
use xmitq_core::exit_call::{ExitCall, MessageVerdicts, Retry, Stop};
use xmitq_core::message::Reason;

impl World {
    pub(super) fn call_exit(&mut self, id: SessionId, call: ExitCall) {
        let reply = match call {
            ExitCall::Messages(batch) => {
                self.ends.get_mut(&id).unwrap().screening = batch.into();
                ExitReply::Messages(self.screen(id))
            }
            ExitCall::MoreMessages => ExitReply::Messages(self.screen(id)),
            ExitCall::Retry(_) => {
                let retry = if self.rng.u8(..4) == 0 {
                    Retry::GiveUp
                } else {
                    Retry::After(self.delay(1..300))
                };
                ExitReply::Retry { retry, last_call: self.rng.u8(..10) == 0 }
            }
            call => unreachable!("{call:?}"),
        };
        let longest = if self.exit_fails(30) { 2000 } else { 5 };
        self.soon(0..longest, Happening::Exit(id, reply));
    }

    fn exit_fails(&mut self, one_in: u32) -> bool {
        self.plan.faults.contains(&Fault::Exits) && self.mishap(one_in)
    }

    /// A message may be rejected at one sight and passed at the next.
    fn screen(&mut self, id: SessionId) -> MessageVerdicts {
        let (mut verdicts, mut stop) = (Vec::new(), None);
        while !self.ends[&id].screening.is_empty() && (verdicts.is_empty() || self.rng.u8(..8) > 0)
        {
            if self.exit_fails(30) {
                let why = "the exit says so".to_owned();
                stop = Some(if self.rng.bool() { Stop::Pause(why) } else { Stop::Close(why) });
                break;
            }
            let message = self.ends.get_mut(&id).unwrap().screening.pop_front();
            verdicts.push(match self.exit_fails(5) {
                true => {
                    self.ledger.reasons.push(Reason::RejectedByExit);
                    Err(Box::new(Reason::RejectedByExit.because("the exit says so")))
                }
                false => Ok(message.filter(|_| self.rng.bool()).map(Box::new)),
            });
        }
        MessageVerdicts { verdicts, stop }
    }
}
