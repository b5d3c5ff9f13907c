//! Errors as AMQP names them.

use fe2o3_amqp_types::definitions::{self, AmqpError, ErrorCondition, Fields, LinkError};
use serde_amqp::Value;
use xmitq_core::message::amqp::Invalid;
use xmitq_core::message::text::clipped;
use xmitq_core::message::{Reason, Refusal};

pub use definitions::Error;

pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn fault(condition: impl Into<ErrorCondition>, description: impl AsRef<str>) -> Error {
    Error::new(condition, clipped(description.as_ref()), None)
}

/// The stable reason ends the description, and is in the error's `info`.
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
    let error =
        fault(condition, format!("{} ({reason})", &detail[..detail.floor_char_boundary(900)]));
    with_info(error, "reason", reason.as_str().into())
}

/// For a refusal of one message.
pub fn from_put(refusal: Refusal) -> Error {
    let is_too_big = refusal.reason == Reason::TooBig;
    let mut error = from_refusal(refusal);
    if is_too_big {
        error.condition = LinkError::MessageSizeExceeded.into();
    }
    error
}

pub fn undecodable(what: &str, why: Invalid) -> Error {
    fault(AmqpError::DecodeError, format!("the {what} cannot be read: {why}"))
}

/// What JMS knows as an invalid client id.
pub fn name_taken(container: &str) -> Error {
    let why = format!(
        "another connection has the client id {container:.200}; close it, or choose another"
    );
    with_info(
        fault(AmqpError::InvalidField, why),
        "invalid-field",
        Value::Symbol("container-id".into()),
    )
}

fn with_info(mut error: Error, key: &str, value: Value) -> Error {
    error.info = Some(Box::new(Fields::from_iter([(key.into(), value)])));
    error
}

/// For a log or a dead letter.
pub fn describe(error: &Error) -> String {
    let condition = match serde_amqp::to_value(&error.condition) {
        Ok(Value::Symbol(name)) => name.0,
        _ => String::new(),
    };
    clipped(
        &error
            .description
            .as_ref()
            .map_or(condition.clone(), |text| format!("{text} [{condition}]")),
    )
}
