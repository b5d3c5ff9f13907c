//! The conversions and the checksum that both databases use for stored values.

/// Returns the CRC-32 of a key and its value, so that a value under the wrong key is noticed too.
pub fn checksum(key: &[u8], value: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize()
}

/// Converts to the signed integer that both databases use. Only the open end of a span or a limit
/// is too large for that, and it becomes the maximum.
pub fn to_i64(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
