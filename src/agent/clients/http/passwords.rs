//! Passwords that have been checked. HTTP sends one with every request, and Argon2 is slow on purpose.

use crate::agent::Shared;
use crate::agent::clients::caller::check_password;
use crate::config::Hashed;
use crate::queue::Checked;
use crate::wire::command::Password;
use ring::hmac;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Passwords {
    /// Of this process alone, so that the passwords themselves need not be kept.
    key: hmac::Key,
    /// For each user, the last password that was right, and the hash that it fitted.
    known: Mutex<BTreeMap<String, (hmac::Tag, Hashed)>>,
}

impl Default for Passwords {
    fn default() -> Self {
        let secret = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()];
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_flattened()),
            known: Mutex::default(),
        }
    }
}

impl Passwords {
    fn known(&self) -> MutexGuard<'_, BTreeMap<String, (hmac::Tag, Hashed)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A wrong password always takes the slow way, so guessing is no faster.
    pub async fn check(&self, shared: &Shared, user: &str, password: &str) -> Checked<Hashed> {
        let (current, known) = (shared.current(), self.known().get(user).cloned());
        if let Some((tag, hash)) = known
            && current.config.queues.access.password(user) == Some(&hash)
            && hmac::verify(&self.key, password.as_bytes(), tag.as_ref()).is_ok()
        {
            return Ok(hash);
        }
        let hash = check_password(shared, user, Password(password.into())).await?;
        let tag = hmac::sign(&self.key, password.as_bytes());
        self.known().insert(user.into(), (tag, hash.clone()));
        Ok(hash)
    }
}
