//! The cryptographic primitives that the built-ins use.

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use ring::{digest, hkdf, hmac};
use x25519_dalek::{PublicKey, StaticSecret};

/// The length of GCM's authentication tag.
pub const TAG_LEN: usize = 16;

pub fn random() -> Result<[u8; 32], String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| format!("the system gives no random bytes: {error}"))?;
    Ok(bytes)
}

pub fn sha256(data: &[u8]) -> digest::Digest {
    digest::digest(&digest::SHA256, data)
}

/// Derives a key with HKDF-SHA256. The parts of `info` are joined, so all but one of them must have
/// a fixed length.
pub fn derive(secret: &[u8], salt: &[u8], info: &[&[u8]]) -> [u8; 32] {
    let prk = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(secret);
    let mut key = [0; 32];
    let expanded = prk.expand(info, hkdf::HKDF_SHA256).and_then(|okm| okm.fill(&mut key));
    expanded.expect("HKDF can always give one hash's length");
    key
}

/// Derives a separate HMAC key for each label, so that one secret can serve several exits.
pub fn mac_key(secret: &[u8; 32], label: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &derive(secret, &[], &[label.as_bytes()]))
}

/// Agrees on a secret with X25519. Returns `None` if the public key is one of the few that would
/// make the result known to everyone.
pub fn agree(private: &StaticSecret, public: [u8; 32]) -> Option<[u8; 32]> {
    let shared = private.diffie_hellman(&PublicKey::from(public));
    shared.was_contributory().then(|| shared.to_bytes())
}

/// AES-256-GCM whose nonce is a count, after four zero bytes.
pub struct Cipher(Aes256Gcm);

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(Aes256Gcm::new(key.into()))
    }

    fn nonce(count: u64) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&count.to_be_bytes());
        nonce
    }

    /// Encrypts in place, and returns the tag. A key must never be given the same count twice.
    pub fn seal(&self, count: u64, aad: &[u8], data: &mut [u8]) -> [u8; TAG_LEN] {
        let tag = self.0.encrypt_inout_detached(&Self::nonce(count).into(), aad, data.into());
        tag.expect("no message is near GCM's limit of 64 GiB").into()
    }

    /// Decrypts in place. Returns `None` if the data, `aad` or the count does not match the tag.
    pub fn open(&self, count: u64, aad: &[u8], data: &mut [u8], tag: &[u8; TAG_LEN]) -> Option<()> {
        self.0.decrypt_inout_detached(&Self::nonce(count).into(), aad, data.into(), tag.into()).ok()
    }
}
