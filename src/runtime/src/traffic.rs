//! Counting the messages that clients send and receive.

use std::sync::atomic::{AtomicU64, Ordering};
use xmitq_core::message::Content;

/// Counts messages in both directions, for the status of a listener or a client channel.
#[derive(Default)]
pub struct TrafficCounter {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl TrafficCounter {
    pub fn add(&self, content: &Content) {
        self.messages.fetch_add(1, Ordering::Relaxed);
        self.bytes.fetch_add(content.body().len() as u64, Ordering::Relaxed);
    }

    pub fn messages(&self) -> u64 {
        self.messages.load(Ordering::Relaxed)
    }

    /// Returns the bytes of the bodies, without headers.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }
}
