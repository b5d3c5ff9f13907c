//! Builds the JSON that commands and the audit share. Scripts depend on these names.

use super::Context;
use super::text::{is_unprintable, timestamp};
use serde_json::{Value as Json, json};

/// Returns the value's text, or null if there is no value.
pub fn shown(value: &Option<impl ToString>) -> Json {
    value.as_ref().map(ToString::to_string).into()
}

pub fn context(context: &Context) -> Json {
    json!({
        "user": context.user,
        "accounting_token": context.accounting_token.as_ref().map(hex::encode),
        "identity_data": context.identity_data,
        "put_application_type": context.application_type,
        "put_application": context.application,
        "put_time": context.put_time.map(timestamp),
        "origin_data": context.origin_data,
    })
}

/// Serializes a value on one line. It also escapes the characters that JSON allows but that could
/// drive a terminal.
pub fn line(json: &impl serde::Serialize) -> String {
    let text = serde_json::to_string(json).unwrap_or_default();
    if !text.contains(is_unprintable) {
        return text;
    }
    text.chars()
        .map(|c| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
        .collect()
}
