//! The warnings and failures with which an MQI call can end.

use xmitq_client::Error;
use xmitq_core::message::Reason;
use xmitq_core::message::text::printable;
use xmitq_ibm_structures::descriptor::BadField;
use xmitq_ibm_structures::*;

pub type Outcome<T = ()> = Result<T, Failure>;

/// A completion code other than MQCC_OK. After a warning, the call's results are still valid.
#[derive(Debug)]
pub struct Failure {
    pub completion: i32,
    pub reason: i32,
    /// An explanation for the log, since the MQI returns only numbers.
    pub detail: String,
}

pub fn failed(reason: i32, detail: impl Into<String>) -> Failure {
    Failure { completion: MQCC_FAILED, reason, detail: detail.into() }
}

pub fn warning(reason: i32, detail: impl Into<String>) -> Failure {
    Failure { completion: MQCC_WARNING, ..failed(reason, detail) }
}

/// Fails with `reason` unless the condition is true.
pub fn require(condition: bool, reason: i32, detail: &str) -> Outcome {
    if condition { Ok(()) } else { Err(failed(reason, detail)) }
}

/// Refuses options that are not `supported`, and more than one option from any of the `groups`.
pub fn check_options(options: i32, supported: i32, groups: &[i32]) -> Outcome {
    if options & !supported != 0 {
        let detail =
            format!("the option bits {:#x} are not supported in this call", options & !supported);
        return Err(failed(MQRC_OPTIONS_ERROR, detail));
    }
    match groups.iter().map(|group| options & group).find(|chosen| chosen.count_ones() > 1) {
        Some(chosen) => Err(failed(
            MQRC_OPTIONS_ERROR,
            format!(
                "the options whose values add up to {chosen:#x} cannot be used together; look them \
                 up in the MQI headers, and pass only one"
            ),
        )),
        None => Ok(()),
    }
}

impl Failure {
    /// Replaces a general reason with the more specific one that this call has for it.
    pub(crate) fn refine(self, general: i32, specific: i32) -> Self {
        Self { reason: if self.reason == general { specific } else { self.reason }, ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reason = match &error {
            Error::Refused { reason, .. } => {
                let Ok(reason) = reason.parse::<Reason>();
                reasons::code_for(&reason)
            }
            Error::Unreachable(_) => MQRC_Q_MGR_NOT_AVAILABLE,
            Error::Invalid(_) => MQRC_CHANNEL_CONFIG_ERROR,
            _ => MQRC_CONNECTION_BROKEN,
        };
        failed(reason, error.to_string())
    }
}

impl From<BadField> for Failure {
    fn from(BadField { reason, problem }: BadField) -> Self {
        failed(reason, problem)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = reasons::name("MQRC_", self.reason);
        let detail = printable(&self.detail);
        write!(f, "{} ({name}): {detail}", self.reason)
    }
}

/// Returns the failure for a reply of the wrong kind from the agent.
pub fn unexpected_reply() -> Failure {
    Error::unexpected_reply().into()
}
