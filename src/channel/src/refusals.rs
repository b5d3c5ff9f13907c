//! The refusals that both ends make or interpret in the same way.

use std::fmt::Display;
use xmitq_core::message::{Reason, Refusal};
use xmitq_core::wire::{CloseKind, CloseReason};

/// Turns a refusal by the queue manager into a reason to close. A refusal that only an operator
/// can lift blocks the channel. The detail of any other refusal goes to `otherwise`.
pub fn close_reason(
    refusal: Refusal,
    otherwise: impl FnOnce(String) -> CloseReason,
) -> CloseReason {
    match refusal.reason {
        Reason::InDoubt | Reason::TwoCopies => CloseKind::Blocked.because(refusal.detail),
        _ => otherwise(refusal.detail),
    }
}

/// Makes the dead-letter reason for a message that an operator has skipped.
pub fn skipped_refusal(operator: &str, cause: impl Display) -> Refusal {
    Reason::Skipped.because(format!(
        "{operator} skipped this message, which was blocking the channel: {cause}"
    ))
}
