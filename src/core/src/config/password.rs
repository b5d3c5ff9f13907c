//! Hashes passwords, and checks them against their hashes.

use argon2::Argon2;
use argon2::password_hash::phc;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use std::fmt;
use std::str::FromStr;

/// An Argon2 hash, which is written as a PHC string. `Debug` hides it.
#[derive(Clone, PartialEq)]
pub struct PasswordHash(phc::PasswordHash);

impl PasswordHash {
    /// Hashes a password with a new salt.
    pub fn new(password: &str) -> Result<Self, impl std::error::Error + use<>> {
        Argon2::default().hash_password(password.as_bytes()).map(Self)
    }

    /// Whether this is the hash of `password`. The check takes tens of milliseconds and 19 MiB.
    pub fn verify(&self, password: &str) -> bool {
        Argon2::default().verify_password(password.as_bytes(), &self.0).is_ok()
    }

    /// Returns the PHC string. There is no `Display`, so that a hash cannot be logged by accident.
    pub fn to_text(&self) -> String {
        self.0.to_string()
    }
}

impl FromStr for PasswordHash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_usable = |hash: &phc::PasswordHash| {
            hash.hash.is_some()
                && argon2::Algorithm::new(hash.algorithm.as_str()).is_ok()
                && argon2::Params::try_from(hash).is_ok()
        };
        let hash = phc::PasswordHash::new(text.trim()).ok().filter(is_usable);
        hash.map(Self).ok_or(
            "expected a password hash, not the password itself; use the whole line that \
             `xmitq client password` prints",
        )
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}
