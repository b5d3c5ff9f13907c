//! Remembering how recent large messages were encrypted.
//!
//! A message can continue on a new connection only if it has the same bytes as before. So `encrypt`
//! seals such a message with the same session and number again. That keeps no copy of the message.

use crate::builtin::crypto::TAG_LEN;
use std::sync::{Mutex, MutexGuard, PoisonError};
use xmitq_core::message::Id;

/// A smaller message is simply sent again.
const MIN_BODY_LEN: usize = 8 << 10;
const MAX_ENTRIES: usize = 64;

/// How one message was sealed. `S` is the session.
#[derive(Clone)]
pub struct Seal<S> {
    pub session: S,
    pub count: u64,
    pub tag: [u8; TAG_LEN],
}

/// The seals of a channel. They last from one connection to the next, until the exit is reloaded.
pub struct History<S>(Mutex<State<S>>);

struct State<S> {
    entries: Vec<Entry<S>>,
    /// The bytes of all the messages that have been remembered.
    total_bytes: u64,
}

struct Entry<S> {
    id: Option<Id>,
    body_len: usize,
    seal: Seal<S>,
    /// The entry with the lowest value goes first. It grows with the message's size, so a very
    /// large message outlasts the many smaller ones that overtake it.
    rank: u64,
}

impl<S: Clone> History<S> {
    pub fn new() -> Self {
        Self(Mutex::new(State { entries: Vec::new(), total_bytes: 0 }))
    }

    fn lock(&self) -> MutexGuard<'_, State<S>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the seals of messages with this id and size, newest first, that `is_eligible`
    /// accepts. Any of them may be for other bytes, which only its tag can show.
    pub fn find(
        &self,
        id: &Option<Id>,
        body_len: usize,
        is_eligible: impl Fn(&S) -> bool,
    ) -> Vec<Seal<S>> {
        if body_len < MIN_BODY_LEN {
            return Vec::new();
        }
        let state = self.lock();
        let similar = state
            .entries
            .iter()
            .rev()
            .filter(|entry| entry.body_len == body_len && entry.id == *id);
        similar
            .map(|entry| &entry.seal)
            .filter(|seal| is_eligible(&seal.session))
            .cloned()
            .collect()
    }

    pub fn remember(&self, id: &Option<Id>, body_len: usize, seal: &Seal<S>) {
        if body_len < MIN_BODY_LEN {
            return;
        }
        let mut state = self.lock();
        let lowest = (0..state.entries.len()).min_by_key(|&index| state.entries[index].rank);
        if let Some(lowest) = lowest.filter(|_| state.entries.len() == MAX_ENTRIES) {
            state.entries.remove(lowest);
        }
        state.total_bytes += body_len as u64;
        let rank = state.total_bytes + body_len as u64 * MAX_ENTRIES as u64;
        state.entries.push(Entry { id: id.clone(), body_len, seal: seal.clone(), rank });
    }
}
