//! The exit `encrypt`, which applies AES-256-GCM to the segments of one connection, or to messages
//! from end to end.

mod history;
mod message;
mod segment;
mod usage;

use super::declaration::BuiltIn;
use xmitq_exit_base::{Capability, Hook};

pub const EXIT: BuiltIn = BuiltIn {
    name: "encrypt",
    hooks: &[Hook::Send, Hook::Receive, Hook::Message],
    settings: &["key_file", "key", "unknown_key"],
    capabilities: &[Capability::Encrypts],
    configure: |options| {
        if options.is_for_messages() {
            message::configure(options)
        } else {
            segment::configure(options)
        }
    },
};
