//! Functions that make test data, and that pick fields out of messages.

use serde_json::Value as Json;

/// Returns one line for each number.
pub fn numbered_lines(numbers: impl Iterator<Item = u64>) -> String {
    numbers.map(|n| format!("{n}\n")).collect()
}

/// Returns bytes that do not compress. The same seed gives the same bytes.
pub fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Returns the hash in hexadecimal.
pub fn sha256(data: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, data))
}

/// Returns the TOML for a built-in exit that has one key file.
pub fn exit_with_key(exit: &str, file: &str) -> String {
    format!("{{ name = \"{exit}\", key_file = \"{file}\" }}")
}

pub fn bodies(messages: &[Json]) -> Vec<&str> {
    messages.iter().map(|message| message["body"].as_str().unwrap()).collect()
}

pub fn reasons(dead_letters: &[Json]) -> Vec<&str> {
    dead_letters.iter().map(|dead| dead["dead_letter"]["reason"].as_str().unwrap()).collect()
}
