//! Maps xmitq's reasons to IBM's reason and feedback codes.

use crate::constants::*;
use xmitq_core::message::{Headers, Reason, Refusal, Value};

/// A refusal has no numeric field, so an exit's feedback code travels in its text, after this
/// prefix. Dead letters store the text, so changing the prefix would lose their feedback codes.
const WITH_FEEDBACK: &str = "it answered MQXCC_SUPPRESS_FUNCTION, with feedback ";

/// Returns the MQRC or MQFB code that is closest to a reason.
pub fn code_for(reason: &Reason) -> i32 {
    match reason {
        Reason::QueueFull => MQRC_Q_FULL,
        Reason::DiskFull => MQRC_Q_SPACE_NOT_AVAILABLE,
        Reason::PutInhibited => MQRC_PUT_INHIBITED,
        Reason::GetInhibited => MQRC_GET_INHIBITED,
        Reason::UnknownQueue => MQRC_UNKNOWN_OBJECT_NAME,
        Reason::UnknownManager | Reason::TooManyHops => MQRC_UNKNOWN_REMOTE_Q_MGR,
        Reason::UnknownChannel => MQRC_UNKNOWN_CHANNEL_NAME,
        Reason::UnknownSubscription => MQRC_NO_SUBSCRIPTION,
        Reason::WrongType => MQRC_Q_TYPE_ERROR,
        Reason::TooBig => MQRC_MSG_TOO_BIG_FOR_Q,
        Reason::NotAuthorized => MQRC_NOT_AUTHORIZED,
        Reason::RejectedByExit => MQFB_STOPPED_BY_MSG_EXIT,
        Reason::TooManyDeliveries => MQRC_BACKOUT_THRESHOLD_REACHED,
        Reason::RejectedByConsumer | Reason::Skipped => MQFB_NOT_DELIVERED,
        Reason::Expired => MQFB_EXPIRATION,
        Reason::Damaged | Reason::Unreadable => MQRC_OBJECT_DAMAGED,
        Reason::InUse => MQRC_OBJECT_IN_USE,
        Reason::ChannelDown => MQRC_CHANNEL_NOT_AVAILABLE,
        Reason::StoreUnavailable => MQRC_RESOURCE_PROBLEM,
        _ => MQRC_UNEXPECTED_ERROR,
    }
}

/// Returns the code for a refusal, preferring the feedback code that an exit gave.
pub fn code_for_refusal(why: &Refusal) -> i32 {
    let feedback = why.detail.rsplit_once(WITH_FEEDBACK).and_then(|(_, code)| code.parse().ok());
    feedback.filter(|_| why.reason == Reason::RejectedByExit).unwrap_or(code_for(&why.reason))
}

/// Returns the refusal for a message that an exit has diverted with MQXCC_SUPPRESS_FUNCTION.
pub fn suppression_refusal(feedback: i32) -> Refusal {
    let feedback = if feedback == 0 { MQFB_STOPPED_BY_MSG_EXIT } else { feedback };
    Reason::RejectedByExit.because(format!("{WITH_FEEDBACK}{feedback}"))
}

/// Returns a message's Feedback. For an exception report that has none, the code is derived from
/// the properties `reason` and `detail`.
pub(crate) fn feedback_of(headers: &Headers) -> i32 {
    let text = |name| match headers.property(name) {
        Some(Value::String(text)) => text.as_str(),
        _ => "",
    };
    if headers.feedback != 0 || text("report") != "exception" {
        return headers.feedback.cast_signed();
    }
    let Ok(reason) = text("reason").parse::<Reason>();
    code_for_refusal(&reason.because(text("detail")))
}

/// Returns the name of the constant with this prefix and value, or else the number as text.
pub fn name(prefix: &str, number: i32) -> String {
    let known = NAMED.iter().find(|(name, known)| *known == number && name.starts_with(prefix));
    known.map_or(number.to_string(), |(name, _)| (*name).into())
}
