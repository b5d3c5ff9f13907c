//! `encrypt`: AES-256-GCM on the segments of one connection, or on messages from end to end.

mod message;
mod segment;

use super::*;

pub const EXIT: Builtin = Builtin {
    name: "encrypt",
    hooks: &[Hook::Send, Hook::Receive, Hook::Message],
    settings: &["key_file", "key", "unknown_key"],
    read: |options| {
        if options.is_for_messages() { message::read(options) } else { segment::read(options) }
    },
};

/// A key is replaced once it has covered this many bytes, which is far inside GCM's limits.
const VOLUME: u64 = if cfg!(test) { 1 << 20 } else { 1 << 30 };

/// What a piece of data takes of a key's volume. Even an empty one takes some.
fn weight(len: usize) -> u64 {
    len as u64 + 64
}
