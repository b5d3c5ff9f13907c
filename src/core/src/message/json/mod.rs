//! Builds the JSON that people and scripts read: the output of commands, the HTTP API's messages
//! and the audit file. Scripts depend on the field names.

mod export;
mod message;
mod sized;
mod values;

pub use export::{ExportedMessage, ImportedMessage};
pub use message::{ContextJson, MessageJson};
pub use sized::{SizedMessage, SizedMessageJson};
pub use values::to_text;

use super::text::is_unprintable;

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
