//! IBM's security dialogue, in the turns of the handshake.
//!
//! The end that answers has the first turn in both. An accept is what IBM calls a null response.

use super::call::{Said, Slot};
use crate::{Answered, ExitContext, Halt, MAX_TOKEN};
use xmitq_core::config::ChannelType;
use xmitq_core::exit_call::SecurityStep;
use xmitq_ibm_structures::*;

pub struct Dialogue {
    pub partner_has_exit: bool,
    /// There, even a partner with an exit must answer when that is asked for.
    is_clients: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// No token has passed. The exit's first call has this reason.
    Silent(i32),
    /// It has sent the first token, and has the last word.
    Leading,
    /// It has received the first token.
    Following { awaits_answer: bool },
}

impl Dialogue {
    pub fn new(site: &ExitContext) -> Self {
        let has_requested = site.dialled && site.channel_type == ChannelType::Requester.word();
        let first = if has_requested { MQXR_SEC_MSG } else { MQXR_INIT_SEC };
        let is_clients = site.channel_type == ChannelType::Client.word();
        Self { partner_has_exit: false, is_clients, state: State::Silent(first) }
    }

    /// None if the exit has no more to say. `token` is empty if the partner has accepted.
    pub fn reason_for(&mut self, token: &[u8]) -> Option<i32> {
        match (self.state, token.is_empty()) {
            (State::Silent(reason), true) => return Some(reason),
            (State::Following { awaits_answer: false }, true) => return None,
            (State::Leading, _) => {}
            _ => self.state = State::Following { awaits_answer: false },
        }
        Some(MQXR_SEC_MSG)
    }

    /// An exit that has asked for an answer judges a null response itself, so the handshake
    /// requires one only of a partner with no exit.
    pub fn take(&mut self, turn: SecurityStep) -> SecurityStep {
        let SecurityStep::Token { token, required } = turn else { return turn };
        self.state = match self.state {
            State::Following { .. } => State::Following { awaits_answer: required },
            _ => State::Leading,
        };
        SecurityStep::Token {
            token,
            required: required && (self.is_clients || !self.partner_has_exit),
        }
    }
}

pub fn turn(said: &Said, slot: &Slot) -> Answered<SecurityStep> {
    match said.response() {
        MQXCC_OK => Ok(SecurityStep::Accept),
        MQXCC_SUPPRESS_FUNCTION => Err(Halt::Refuse(said.explanation())),
        response @ (MQXCC_SEND_SEC_MSG | MQXCC_SEND_AND_REQUEST_SEC_MSG) => {
            Ok(SecurityStep::Token {
                token: slot.output(said, MAX_TOKEN)?.to_vec().into(),
                required: response == MQXCC_SEND_AND_REQUEST_SEC_MSG,
            })
        }
        _ => Err(said.closes()),
    }
}
