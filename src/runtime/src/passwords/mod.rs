//! Checking passwords, for every kind of client.

mod limiter;

use limiter::LoginLimiter;
use ring::hmac;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Semaphore;
use xmitq_core::config::{Access, PasswordHash};
use xmitq_core::message::Reason;
use xmitq_core::wire::command::Password;
use xmitq_manager::Checked;

/// One hash is computed at a time, which bounds the memory and the processor time.
static HASHING: Semaphore = Semaphore::const_new(1);

pub struct Passwords {
    /// This key never leaves the process. Keeping tags made with it avoids keeping passwords.
    key: hmac::Key,
    /// This caches the last right password of each user, with the hash that it matched. HTTP sends
    /// a password with every request, and Argon2 is slow on purpose.
    verified: Mutex<BTreeMap<String, (hmac::Tag, PasswordHash)>>,
    limiter: Arc<LoginLimiter>,
}

impl Default for Passwords {
    fn default() -> Self {
        let secret = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()];
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_flattened()),
            verified: Mutex::default(),
            limiter: Arc::default(),
        }
    }
}

impl Passwords {
    fn verified(&self) -> MutexGuard<'_, BTreeMap<String, (hmac::Tag, PasswordHash)>> {
        self.verified.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A refusal takes as long and says the same whether or not the user exists.
    pub async fn check(
        &self,
        access: &Access,
        from: IpAddr,
        user: &str,
        Password(password): Password,
    ) -> Checked<PasswordHash> {
        let attempt = self.limiter.begin(from, user).await;
        let stored = access.password(user).cloned();
        if let Some((tag, hash)) = self.verified().get(user)
            && stored.as_ref() == Some(hash)
            && hmac::verify(&self.key, password.as_bytes(), tag.as_ref()).is_ok()
        {
            return Ok(hash.clone());
        }
        let tag = hmac::sign(&self.key, password.as_bytes());
        // This runs in a task of its own, so that a guesser gains nothing by hanging up.
        let checking = tokio::spawn(async move {
            let matched = attempt.hash_in_turn(verify(password, stored)).await;
            if matched.is_none() {
                attempt.fail().await;
            }
            matched
        });
        let hash = checking.await.ok().flatten().ok_or_else(|| {
            Reason::NotAuthorized
                .because(format!("user {user:.100} is unknown, or the password is wrong"))
        })?;
        self.verified().insert(user.into(), (tag, hash.clone()));
        Ok(hash)
    }
}

async fn verify(password: String, stored: Option<PasswordHash>) -> Option<PasswordHash> {
    let _turn = HASHING.acquire().await;
    let verify = move || match stored {
        Some(hash) => hash.verify(&password).then_some(hash),
        // Hashing anyway makes an unknown user take as long as a known one.
        None => PasswordHash::new(&password).ok().and(None),
    };
    tokio::task::spawn_blocking(verify).await.ok().flatten()
}
