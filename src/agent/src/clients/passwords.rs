//! Checking passwords, for every kind of client.

use super::guesses::Guesses;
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
    /// Of this process alone, so that the passwords themselves need not be kept.
    key: hmac::Key,
    /// For each user, the last password that was right, and the hash that it fitted. HTTP sends a
    /// password with every request, and Argon2 is slow on purpose.
    known: Mutex<BTreeMap<String, (hmac::Tag, PasswordHash)>>,
    guesses: Arc<Guesses>,
}

impl Default for Passwords {
    fn default() -> Self {
        let secret = [uuid::Uuid::new_v4().into_bytes(), uuid::Uuid::new_v4().into_bytes()];
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_flattened()),
            known: Mutex::default(),
            guesses: Arc::default(),
        }
    }
}

impl Passwords {
    fn known(&self) -> MutexGuard<'_, BTreeMap<String, (hmac::Tag, PasswordHash)>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A refusal takes as long and says the same whether or not the user exists.
    pub async fn check(
        &self,
        access: &Access,
        from: IpAddr,
        user: &str,
        Password(password): Password,
    ) -> Checked<PasswordHash> {
        let attempt = self.guesses.begin(from, user).await;
        let wanted = access.password(user).cloned();
        if let Some((tag, hash)) = self.known().get(user)
            && wanted.as_ref() == Some(hash)
            && hmac::verify(&self.key, password.as_bytes(), tag.as_ref()).is_ok()
        {
            return Ok(hash.clone());
        }
        let tag = hmac::sign(&self.key, password.as_bytes());
        // In a task of its own, so that a guesser gains nothing by hanging up.
        let checking = tokio::spawn(async move {
            let fitted = attempt.in_turn(verify(password, wanted)).await;
            if fitted.is_none() {
                attempt.fail().await;
            }
            fitted
        });
        let hash = checking.await.ok().flatten().ok_or_else(|| {
            Reason::NotAuthorized
                .because(format!("user {user:.100} is unknown, or the password is wrong"))
        })?;
        self.known().insert(user.into(), (tag, hash.clone()));
        Ok(hash)
    }
}

async fn verify(password: String, wanted: Option<PasswordHash>) -> Option<PasswordHash> {
    let _turn = HASHING.acquire().await;
    let verify = move || match wanted {
        Some(hash) => hash.is_of(&password).then_some(hash),
        None => PasswordHash::new(&password).ok().and(None),
    };
    tokio::task::spawn_blocking(verify).await.ok().flatten()
}
