//! Keeping what has arrived of large messages from one connection to the next.
//!
//! The bytes are kept in memory only. Losing them costs time and never a message, because the
//! sending end keeps each message until it is confirmed.

use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use xmitq_core::config::ChannelKey;
use xmitq_core::message::{Lane, Position};
use xmitq_core::wire::MAX_PARTIALS;

/// An agent keeps at most this much for all of its disconnected channels together.
const MAX_TOTAL_BYTES: usize = 256 << 20;
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

/// The start of a message's content, or all of it.
pub struct PartialMessage {
    pub lane: Lane,
    pub position: Position,
    pub content: Bytes,
    /// The body begins at this index of `content`.
    pub headers_len: usize,
    /// When the connection that brought the last of these bytes ended.
    pub kept_since: Instant,
}

impl PartialMessage {
    pub fn body(&self) -> &[u8] {
        &self.content[self.headers_len..]
    }

    pub fn has_expired(&self, now: Instant) -> bool {
        self.kept_since + MAX_AGE <= now
    }
}

/// The partial messages of an agent's disconnected channels. Clones refer to the same store.
///
/// A connection takes its channel's messages out of the store, so the bytes that it has reported to
/// its partner cannot change under it.
#[derive(Clone, Default)]
pub struct PartialStore(Arc<Mutex<VecDeque<(ChannelKey, PartialMessage)>>>);

impl PartialStore {
    /// The messages are in the order in which they were kept.
    fn lock(&self) -> MutexGuard<'_, VecDeque<(ChannelKey, PartialMessage)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes and returns the messages of one channel.
    pub(crate) fn take(&self, channel: &ChannelKey) -> Vec<PartialMessage> {
        let mut all = self.lock();
        let (own, others): (VecDeque<_>, _) = all.drain(..).partition(|(key, _)| key == channel);
        *all = others;
        own.into_iter().map(|(_, message)| message).collect()
    }

    /// Replaces a channel's messages with as many of `messages` as fit in `max_bytes`, preferring
    /// the first. To make room, it drops the messages that other channels have left longest.
    pub(crate) fn keep(
        &self,
        channel: &ChannelKey,
        messages: impl Iterator<Item = PartialMessage>,
        max_bytes: usize,
    ) {
        let mut room = max_bytes.min(MAX_TOTAL_BYTES);
        let fits = |message: &PartialMessage| {
            let left = room.checked_sub(message.content.len());
            room = left.unwrap_or(room);
            left.is_some()
        };
        let mut all = self.lock();
        all.retain(|(key, _)| key != channel);
        all.extend(
            messages.filter(fits).take(MAX_PARTIALS).map(|message| (channel.clone(), message)),
        );
        let mut total: usize = all.iter().map(|(_, message)| message.content.len()).sum();
        while total > MAX_TOTAL_BYTES
            && let Some((_, oldest)) = all.pop_front()
        {
            total -= oldest.content.len();
        }
    }

    /// Drops the messages of a channel that has been removed.
    pub fn forget(&self, channel: &ChannelKey) {
        self.take(channel);
    }

    /// Drops the messages whose partners have stayed away for too long.
    pub fn drop_expired(&self, now: Instant) {
        self.lock().retain(|(_, message)| !message.has_expired(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xmitq_core::message::{Priority, RunId};

    fn channel(name: &str) -> ChannelKey {
        ChannelKey { name: name.parse().unwrap(), partner: None }
    }

    fn message(n: u64, content: &Bytes, kept_since: Instant) -> PartialMessage {
        let position = Position { run: RunId([1; 16]), n };
        let lane = Lane::persistent(Priority::LOWEST);
        PartialMessage { lane, position, content: content.clone(), headers_len: 0, kept_since }
    }

    fn take_numbers(store: &PartialStore, name: &str) -> Vec<u64> {
        store.take(&channel(name)).iter().map(|message| message.position.n).collect()
    }

    #[test]
    fn one_channel_keeps_a_limited_number_and_size() {
        let store = PartialStore::default();
        let content = Bytes::from(vec![0; 10]);
        let messages = || (1..1000).map(|n| message(n, &content, Instant::now()));
        store.keep(&channel("A"), messages(), 35);
        store.keep(&channel("B"), messages(), usize::MAX);
        assert_eq!(take_numbers(&store, "A"), [1, 2, 3]);
        assert_eq!(take_numbers(&store, "B").len(), MAX_PARTIALS);
        assert_eq!(take_numbers(&store, "A"), [0; 0]);
    }

    #[test]
    fn the_oldest_goes_when_the_store_is_full_or_a_day_has_passed() {
        let store = PartialStore::default();
        let content = Bytes::from(vec![0; 100 << 20]);
        let start = Instant::now();
        for (n, name) in (0..).zip(["A", "B", "C"]) {
            let kept = message(n, &content, start + Duration::from_secs(n));
            store.keep(&channel(name), [kept].into_iter(), usize::MAX);
        }
        assert_eq!(take_numbers(&store, "A"), [0; 0]);
        store.drop_expired(start + MAX_AGE + Duration::from_secs(1));
        assert_eq!([take_numbers(&store, "B"), take_numbers(&store, "C")], [vec![], vec![2]]);
    }
}
