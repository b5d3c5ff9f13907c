//! The cryptographic primitives that the built-ins use.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::{digest, hkdf, hmac};
use x25519_dalek::{PublicKey, StaticSecret};

/// The length of GCM's authentication tag.
pub const TAG_LEN: usize = 16;

pub fn random() -> Result<[u8; 32], String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| format!("cannot get random bytes from the system: {error}"))?;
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
pub struct Cipher(LessSafeKey);

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, key).expect("AES-256 takes a key of 32 bytes");
        Self(LessSafeKey::new(key))
    }

    fn nonce(count: u64) -> Nonce {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&count.to_be_bytes());
        Nonce::assume_unique_for_key(nonce)
    }

    /// Encrypts in place, and returns the tag. A key must never be given the same count twice.
    pub fn seal(&self, count: u64, aad: &[u8], data: &mut [u8]) -> [u8; TAG_LEN] {
        let tag = self.0.seal_in_place_separate_tag(Self::nonce(count), Aad::from(aad), data);
        let tag = tag.expect("no message is near GCM's limit of 64 GiB");
        tag.as_ref().try_into().expect("GCM's tag has a fixed length")
    }

    /// Repeats an earlier [`Self::seal`] that returned `tag`, and returns whether it could.
    ///
    /// This is the one safe way to use a count twice. The tag comes out the same only if the data
    /// and `aad` are the same, and then the ciphertext is one that has been seen before. Any other
    /// ciphertext is decrypted again here, so it never leaves this function.
    pub fn seal_again(&self, count: u64, aad: &[u8], data: &mut [u8], tag: &[u8; TAG_LEN]) -> bool {
        let new_tag = self.seal(count, aad, data);
        // Comparing hashes keeps the time of the comparison from revealing any part of the new tag.
        let is_same = sha256(&new_tag).as_ref() == sha256(tag).as_ref();
        if !is_same {
            self.open(count, aad, data, &new_tag).expect("what has just been sealed can be opened");
        }
        is_same
    }

    /// Decrypts in place. Returns `None`, and wipes the data, if the data, `aad` or the count does
    /// not match the tag.
    pub fn open(&self, count: u64, aad: &[u8], data: &mut [u8], tag: &[u8; TAG_LEN]) -> Option<()> {
        let nonce = Self::nonce(count);
        let opened =
            self.0.open_in_place_separate_tag(nonce, Aad::from(aad), (*tag).into(), data, 0..);
        opened.ok().map(drop)
    }
}
