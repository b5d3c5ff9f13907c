//! Slowing down wrong passwords, with no lockout.
//!
//! Every attempt needs a place in two lines: that of its address and user, and that of its address.
//! A right password gives its places up at once. A wrong one keeps them until its turn, and turns
//! come at a fixed pace. So a caller waits for a guesser only if they share a line and that is full,
//! and then in the order that they came.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

struct Pace {
    places: usize,
    interval: Duration,
}

const FOR_ONE_USER: Pace = Pace { places: 256, interval: Duration::from_secs(1) };
const FOR_ALL_USERS: Pace = Pace { places: 1024, interval: Duration::from_millis(100) };

/// An address, and a user unless the line is for all of them.
type Key = (IpAddr, Option<String>);

/// A line exists only while someone is in it.
#[derive(Default)]
pub struct Guesses(Mutex<BTreeMap<Key, Weak<Line>>>);

struct Line {
    guesses: Arc<Guesses>,
    key: Key,
    places: Arc<Semaphore>,
    /// Held by the one attempt of this line that is waiting for its hash to be computed.
    hashing: tokio::sync::Mutex<()>,
    interval: Duration,
    last_turn: Mutex<Instant>,
}

struct Place {
    line: Arc<Line>,
    _permit: Option<OwnedSemaphorePermit>,
}

/// Dropping it says that the password was right.
pub struct Attempt([Place; 2]);

impl Guesses {
    fn lines(&self) -> MutexGuard<'_, BTreeMap<Key, Weak<Line>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn begin(self: &Arc<Self>, from: IpAddr, user: &str) -> Attempt {
        let from = match from {
            // One host commonly has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => from,
        };
        let for_user = self.join((from, Some(format!("{user:.256}"))), &FOR_ONE_USER).await;
        Attempt([for_user, self.join((from, None), &FOR_ALL_USERS).await])
    }

    async fn join(self: &Arc<Self>, key: Key, pace: &Pace) -> Place {
        let line = self.line(key, pace);
        Place { _permit: line.places.clone().acquire_owned().await.ok(), line }
    }

    fn line(self: &Arc<Self>, key: Key, pace: &Pace) -> Arc<Line> {
        let mut lines = self.lines();
        lines.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Line {
                guesses: self.clone(),
                key: key.clone(),
                places: Semaphore::new(pace.places).into(),
                hashing: Default::default(),
                interval: pace.interval,
                last_turn: Instant::now().into(),
            });
            lines.insert(key, Arc::downgrade(&line));
            line
        })
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut lines = self.guesses.lines();
        // A newcomer may have begun a new line under this key already.
        if lines.get(&self.key).is_some_and(|line| line.strong_count() == 0) {
            lines.remove(&self.key);
        }
    }
}

impl Place {
    async fn wait_for_turn(self) {
        let turn = {
            let mut last = self.line.last_turn.lock().unwrap_or_else(PoisonError::into_inner);
            *last = Instant::now().max(*last) + self.line.interval;
            *last
        };
        sleep_until(turn).await;
    }
}

impl Attempt {
    /// Each line has one attempt at a time in the queue for hashing. So a burst of guesses does not
    /// stand ahead of other users or other addresses there.
    pub async fn in_turn<T>(&self, hashing: impl Future<Output = T>) -> T {
        let Self([for_user, for_all]) = self;
        let _turns = (for_user.line.hashing.lock().await, for_all.line.hashing.lock().await);
        hashing.await
    }

    /// Returns when the caller may be told that the password was wrong.
    pub async fn fail(self) {
        let Self([for_user, for_all]) = self;
        tokio::join!(for_user.wait_for_turn(), for_all.wait_for_turn());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    const GUESSER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));
    const OTHER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 2));

    /// How many guesses are let through in a minute of the paused clock.
    async fn guess_for_a_minute(guesses: &Arc<Guesses>, user: fn(usize) -> String) -> usize {
        let (end, mut count) = (Instant::now() + Duration::from_millis(60_050), 0);
        while let Ok(attempt) =
            tokio::time::timeout_at(end, guesses.begin(GUESSER, &user(count))).await
        {
            tokio::spawn(attempt.fail());
            count += 1;
        }
        count
    }

    #[tokio::test(start_paused = true)]
    async fn guesses_at_one_user_are_paced_and_hold_up_nobody_else() {
        let guesses = Arc::default();
        assert_eq!(guess_for_a_minute(&guesses, |_| "ann".into()).await, 256 + 60);
        assert!(guesses.begin(OTHER, "ann").now_or_never().is_some());
        assert!(guesses.begin(GUESSER, "bob").now_or_never().is_some());
        tokio::time::sleep(Duration::from_secs(257)).await;
        assert!(guesses.lines().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn guesses_at_many_users_are_paced_too() {
        let count = guess_for_a_minute(&Arc::default(), |n| n.to_string()).await;
        assert_eq!(count, 1024 + 600);
    }
}
