//! Building AMQP's errors, mostly from the queue manager's refusals.

use fe2o3_amqp_types::definitions::{self, AmqpError, ErrorCondition, Fields, LinkError};
use serde_amqp::Value;
use xmitq_core::message::amqp::Invalid;
use xmitq_core::message::text::clipped;
use xmitq_core::message::{Reason, Refusal};

pub use definitions::Error;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A refusal's detail is cut to this length, so that clipping never removes the reason after it.
const MAX_DETAIL_BYTES: usize = 900;

/// Creates an error. A long description is clipped.
pub fn amqp_error(condition: impl Into<ErrorCondition>, description: impl AsRef<str>) -> Error {
    Error::new(condition, clipped(description.as_ref()), None)
}

/// Converts a refusal. Its stable reason ends the description, and is also in the error's `info`.
pub fn from_refusal(Refusal { reason, detail }: Refusal) -> Error {
    let condition = match reason {
        Reason::UnknownQueue | Reason::UnknownManager | Reason::UnknownSubscription => {
            AmqpError::NotFound
        }
        Reason::QueueFull | Reason::DiskFull | Reason::TooBig => AmqpError::ResourceLimitExceeded,
        Reason::PutInhibited | Reason::GetInhibited => AmqpError::PreconditionFailed,
        Reason::NotAuthorized => AmqpError::UnauthorizedAccess,
        Reason::InUse => AmqpError::ResourceLocked,
        Reason::BadRequest => AmqpError::InvalidField,
        Reason::WrongType | Reason::TooManyHops | Reason::KeyReused | Reason::Expired => {
            AmqpError::NotAllowed
        }
        _ => AmqpError::InternalError,
    };
    let detail = &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)];
    let error = amqp_error(condition, format!("{detail} ({reason})"));
    with_info(error, "reason", reason.as_str().into())
}

/// Converts the refusal of a put. A message that is too big gets AMQP's more exact condition,
/// `message-size-exceeded`.
pub fn from_put_refusal(refusal: Refusal) -> Error {
    let is_too_big = refusal.reason == Reason::TooBig;
    let mut error = from_refusal(refusal);
    if is_too_big {
        error.condition = LinkError::MessageSizeExceeded.into();
    }
    error
}

pub fn decode_error(what: &str, why: Invalid) -> Error {
    amqp_error(AmqpError::DecodeError, format!("cannot decode the AMQP {what}: {why}"))
}

/// Returns the error that JMS reports as an invalid client id.
pub fn container_id_in_use_error(container_id: &str) -> Error {
    let why = format!(
        "another connection is already using the client id (container-id) {container_id:.200}; \
         close that connection, or use a different client id"
    );
    with_info(
        amqp_error(AmqpError::InvalidField, why),
        "invalid-field",
        Value::Symbol("container-id".into()),
    )
}

fn with_info(mut error: Error, key: &str, value: Value) -> Error {
    error.info = Some(Box::new(Fields::from_iter([(key.into(), value)])));
    error
}

/// Returns an error as one line, for a log or a dead letter.
pub fn describe(error: &Error) -> String {
    let condition = match serde_amqp::to_value(&error.condition) {
        Ok(Value::Symbol(name)) => name.0,
        _ => String::new(),
    };
    match &error.description {
        Some(description) => clipped(&format!("{description} [{condition}]")),
        None => clipped(&condition),
    }
}
