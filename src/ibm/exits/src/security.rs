//! Maps IBM's security dialogue to the turns of xmitq's handshake.
//!
//! In both protocols, the end that accepted the connection has the first turn.
//! `SecurityStep::Accept` is what IBM calls a null response.

use crate::call::{CallResult, HookState};
use xmitq_core::config::ChannelType;
use xmitq_core::exit_call::SecurityStep;
use xmitq_exit_base::{ExitContext, ExitResult, MAX_TOKEN};
use xmitq_ibm_structures::*;

pub struct Dialogue {
    pub partner_has_exit: bool,
    is_client_channel: bool,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    /// No token has been sent or received. `first_reason` is the `ExitReason` of the exit's first
    /// call.
    NotStarted { first_reason: i32 },
    /// This end sent the first token, so its exit is called for every reply, even a null response.
    Leading,
    /// This end received the first token.
    Following { awaits_reply: bool },
}

impl Dialogue {
    pub fn new(context: &ExitContext) -> Self {
        let is_requester =
            context.dialled && context.channel_type == ChannelType::Requester.as_str();
        let first_reason = if is_requester { MQXR_SEC_MSG } else { MQXR_INIT_SEC };
        Self {
            partner_has_exit: false,
            is_client_channel: context.channel_type == ChannelType::Client.as_str(),
            state: State::NotStarted { first_reason },
        }
    }

    /// Takes the partner's token, which is empty if the partner has accepted. Returns the reason
    /// with which to call the exit, or `None` if the exit has finished.
    pub fn receive(&mut self, token: &[u8]) -> Option<i32> {
        match self.state {
            State::NotStarted { first_reason } if token.is_empty() => return Some(first_reason),
            State::Following { awaits_reply: false } if token.is_empty() => return None,
            State::Leading => {}
            State::NotStarted { .. } | State::Following { .. } => {
                self.state = State::Following { awaits_reply: false };
            }
        }
        Some(MQXR_SEC_MSG)
    }

    /// Takes the exit's step, and returns the step for the handshake.
    ///
    /// An exit that has asked for a reply judges a null response itself. So the handshake requires
    /// a reply only from a partner that has no exit, or on a client channel.
    pub fn send(&mut self, step: SecurityStep) -> SecurityStep {
        let SecurityStep::Token { token, required } = step else { return step };
        self.state = match self.state {
            State::Following { .. } => State::Following { awaits_reply: required },
            State::NotStarted { .. } | State::Leading => State::Leading,
        };
        let required = required && (self.is_client_channel || !self.partner_has_exit);
        SecurityStep::Token { token, required }
    }
}

/// Interprets the response of a security exit.
pub fn read_step(result: &CallResult, state: &HookState) -> ExitResult<SecurityStep> {
    match result.response() {
        MQXCC_OK => Ok(SecurityStep::Accept),
        MQXCC_SUPPRESS_FUNCTION => Err(result.to_refuse_halt()),
        response @ (MQXCC_SEND_SEC_MSG | MQXCC_SEND_AND_REQUEST_SEC_MSG) => {
            Ok(SecurityStep::Token {
                token: state.output(result, MAX_TOKEN)?.to_vec().into(),
                required: response == MQXCC_SEND_AND_REQUEST_SEC_MSG,
            })
        }
        _ => Err(result.to_close_halt()),
    }
}
