//! Counts how much a key has encrypted, so that it is replaced in time.

/// A key is replaced once it has covered this many bytes, which is far inside GCM's limits.
const MAX_BYTES: u64 = if cfg!(test) { 1 << 20 } else { 1 << 30 };
/// Each use counts this many bytes more than its length, so that empty data uses up a key too.
const BYTES_PER_USE: u64 = 64;

#[derive(Default)]
pub struct KeyUsage {
    bytes: u64,
}

impl KeyUsage {
    /// Counts one segment or message.
    pub fn add(&mut self, len: usize) {
        self.bytes += len as u64 + BYTES_PER_USE;
    }

    pub fn is_exhausted(&self) -> bool {
        self.bytes >= MAX_BYTES
    }
}
