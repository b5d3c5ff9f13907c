//! The key by which a put is recognised when it is repeated.

use std::str::FromStr;

const MAX_BYTES: usize = 1024;

/// A valid dedupe key. Every front end makes its keys through this type, so none can accept a key
/// that another refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DedupeKey(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDedupeKey {
    #[error("the dedupe key is empty; give each message its own key, or omit the key")]
    Blank,
    #[error(
        "the dedupe key is longer than the limit of {MAX_BYTES} bytes; use a shorter key, or a \
         hash of the key"
    )]
    TooLong,
}

impl DedupeKey {
    /// The application property in which an AMQP message carries its key.
    pub const PROPERTY: &str = "xmitq_dedupe_key";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key of one line of `put --lines`. No command-line argument can hold a zero byte, so
    /// this never equals the key of another put.
    pub fn for_line(&self, number: u64) -> Result<Self, InvalidDedupeKey> {
        format!("{}\0{number}", self.0).parse()
    }

    /// The key of one line of `queue import`. The zero byte sets it apart in the same way.
    pub fn for_import(key: &str) -> Result<Self, InvalidDedupeKey> {
        format!("\0import {key}").parse()
    }
}

impl FromStr for DedupeKey {
    type Err = InvalidDedupeKey;

    /// A blank key usually comes from a variable that was not set, and all messages would share it.
    fn from_str(text: &str) -> Result<Self, InvalidDedupeKey> {
        if text.len() > MAX_BYTES {
            Err(InvalidDedupeKey::TooLong)
        } else if text.trim().is_empty() {
            Err(InvalidDedupeKey::Blank)
        } else {
            Ok(Self(text.into()))
        }
    }
}
