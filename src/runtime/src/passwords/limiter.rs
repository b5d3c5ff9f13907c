//! Slowing down wrong passwords, without locking anyone out.
//!
//! Every attempt needs a slot in two buckets: one for its address and user, and one for its
//! address. A right password frees its slots immediately. Wrong passwords queue up to free theirs,
//! at a fixed rate. So a client waits for a guesser only if they share a bucket that is full, and
//! then they are served in the order that they came.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

struct Rate {
    slots: usize,
    interval: Duration,
}

const PER_USER: Rate = Rate { slots: 256, interval: Duration::from_secs(1) };
const PER_ADDRESS: Rate = Rate { slots: 1024, interval: Duration::from_millis(100) };

/// The bucket for all users at an address has no user in its key.
type BucketKey = (IpAddr, Option<String>);

/// A bucket exists only while an attempt is in it.
#[derive(Default)]
pub struct LoginLimiter(Mutex<BTreeMap<BucketKey, Weak<Bucket>>>);

struct Bucket {
    limiter: Arc<LoginLimiter>,
    key: BucketKey,
    slots: Arc<Semaphore>,
    /// An attempt holds this lock while it waits for its hash, so that the bucket has only one
    /// attempt in the hashing queue.
    hashing: tokio::sync::Mutex<()>,
    interval: Duration,
    last_turn: Mutex<Instant>,
}

struct Slot {
    bucket: Arc<Bucket>,
    _permit: Option<OwnedSemaphorePermit>,
}

/// Dropping an attempt says that its password was right.
pub struct Attempt {
    per_user: Slot,
    per_address: Slot,
}

impl LoginLimiter {
    fn buckets(&self) -> MutexGuard<'_, BTreeMap<BucketKey, Weak<Bucket>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn begin(self: &Arc<Self>, from: IpAddr, user: &str) -> Attempt {
        let from = match from {
            // One host commonly has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => from,
        };
        let per_user = self.take_slot((from, Some(format!("{user:.256}"))), &PER_USER).await;
        let per_address = self.take_slot((from, None), &PER_ADDRESS).await;
        Attempt { per_user, per_address }
    }

    async fn take_slot(self: &Arc<Self>, key: BucketKey, rate: &Rate) -> Slot {
        let bucket = self.bucket(key, rate);
        Slot { _permit: bucket.slots.clone().acquire_owned().await.ok(), bucket }
    }

    fn bucket(self: &Arc<Self>, key: BucketKey, rate: &Rate) -> Arc<Bucket> {
        let mut buckets = self.buckets();
        if let Some(bucket) = buckets.get(&key).and_then(Weak::upgrade) {
            return bucket;
        }
        let bucket = Arc::new(Bucket {
            limiter: self.clone(),
            key: key.clone(),
            slots: Arc::new(Semaphore::new(rate.slots)),
            hashing: tokio::sync::Mutex::default(),
            interval: rate.interval,
            last_turn: Mutex::new(Instant::now()),
        });
        buckets.insert(key, Arc::downgrade(&bucket));
        bucket
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let mut buckets = self.limiter.buckets();
        // A later attempt may have made a new bucket under this key already.
        if buckets.get(&self.key).is_some_and(|bucket| bucket.strong_count() == 0) {
            buckets.remove(&self.key);
        }
    }
}

impl Slot {
    async fn wait_for_turn(self) {
        let turn = {
            let mut last = self.bucket.last_turn.lock().unwrap_or_else(PoisonError::into_inner);
            *last = Instant::now().max(*last) + self.bucket.interval;
            *last
        };
        sleep_until(turn).await;
    }
}

impl Attempt {
    /// Runs `hashing` when no other attempt of the same buckets is hashing. So a burst of guesses
    /// does not get ahead of other users or addresses in the queue for the one hashing thread.
    pub async fn hash_in_turn<T>(&self, hashing: impl Future<Output = T>) -> T {
        let _user_turn = self.per_user.bucket.hashing.lock().await;
        let _address_turn = self.per_address.bucket.hashing.lock().await;
        hashing.await
    }

    /// Returns when the client may be told that the password was wrong.
    pub async fn fail(self) {
        tokio::join!(self.per_user.wait_for_turn(), self.per_address.wait_for_turn());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    const GUESSER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));
    const OTHER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 2));

    /// Returns how many guesses are let through in a minute of the paused clock.
    async fn guess_for_a_minute(limiter: &Arc<LoginLimiter>, user: fn(usize) -> String) -> usize {
        let end = Instant::now() + Duration::from_millis(60_050);
        let mut count = 0;
        while let Ok(attempt) =
            tokio::time::timeout_at(end, limiter.begin(GUESSER, &user(count))).await
        {
            tokio::spawn(attempt.fail());
            count += 1;
        }
        count
    }

    #[tokio::test(start_paused = true)]
    async fn guesses_at_one_user_are_paced_and_block_nobody_else() {
        let limiter = Arc::default();
        assert_eq!(guess_for_a_minute(&limiter, |_| "ann".into()).await, 256 + 60);
        assert!(limiter.begin(OTHER, "ann").now_or_never().is_some());
        assert!(limiter.begin(GUESSER, "bob").now_or_never().is_some());
        tokio::time::sleep(Duration::from_secs(257)).await;
        assert!(limiter.buckets().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn guesses_at_many_users_are_paced_too() {
        let count = guess_for_a_minute(&Arc::default(), |n| n.to_string()).await;
        assert_eq!(count, 1024 + 600);
    }
}
