//! The ways in which a command can fail.

use xmitq_core::message::{Reason, Refusal};
use xmitq_ibm_structures::rfh::BadHeader;
use xmitq_ibm_structures::{MQCC_FAILED, MQCC_WARNING, MQRCCF_NOT_AUTHORIZED, reasons};

/// Why a command has failed, in the terms of its response.
#[derive(Debug)]
pub struct CommandError {
    pub completion_code: i32,
    pub reason_code: i32,
    pub detail: String,
    /// This is the name and value in the command that caused the failure.
    pub parameter: Option<(String, String)>,
}

impl CommandError {
    pub fn new(reason_code: i32, detail: impl Into<String>) -> Self {
        Self { completion_code: MQCC_FAILED, reason_code, detail: detail.into(), parameter: None }
    }

    pub fn with_parameter(self, name: &str, value: impl Into<String>) -> Self {
        Self { parameter: Some((name.into(), value.into())), ..self }
    }

    /// Marks the error of a command that has taken effect in part.
    pub fn into_warning(self) -> Self {
        Self { completion_code: MQCC_WARNING, ..self }
    }
}

impl From<BadHeader> for CommandError {
    fn from(BadHeader(reason_code, detail): BadHeader) -> Self {
        Self::new(reason_code, detail)
    }
}

impl From<Refusal> for CommandError {
    fn from(refusal: Refusal) -> Self {
        let reason_code = match refusal.reason {
            Reason::NotAuthorized => MQRCCF_NOT_AUTHORIZED,
            _ => reasons::code_for(&refusal.reason),
        };
        Self::new(reason_code, refusal.detail)
    }
}

/// Why the handling of a command has stopped.
pub enum HandlerError {
    /// The command is removed, and the failure is reported.
    Command(CommandError),
    /// The command stays on its queue, and is tried again.
    StoreUnavailable(Refusal),
}

impl From<CommandError> for HandlerError {
    fn from(error: CommandError) -> Self {
        Self::Command(error)
    }
}

impl From<Refusal> for HandlerError {
    fn from(refusal: Refusal) -> Self {
        if refusal.reason == Reason::StoreUnavailable {
            Self::StoreUnavailable(refusal)
        } else {
            Self::Command(refusal.into())
        }
    }
}
