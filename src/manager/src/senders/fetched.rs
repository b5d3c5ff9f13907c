//! The messages that a sending channel holds, with what the history needs to know of them.

use crate::queue::Item;
use crate::stage::Stage;
use std::collections::VecDeque;
use xmitq_core::config::ChannelDef;
use xmitq_history::{Fate, IdDigest, Place};

/// The messages of one lane, in the order of their `n`.
#[derive(Default)]
pub struct Fetched(VecDeque<FetchedMessage>);

struct FetchedMessage {
    n: u64,
    id: Option<IdDigest>,
    /// A message is recorded as sent only once it is confirmed, but with this earlier time. It is
    /// in milliseconds since 1970.
    sent_at: u64,
}

/// Returns the fate of messages that this channel has sent.
pub fn sent_by<'a>(def: &'a ChannelDef, reason: Option<&'static str>) -> Fate<'a> {
    Fate::Sent { channel: &def.name, partner: &def.partner, reason }
}

impl Fetched {
    pub fn push(&mut self, item: &Item, now: u64) {
        let id = IdDigest::of(&item.message.content);
        self.0.push_back(FetchedMessage { n: item.n(), id, sent_at: now });
    }

    fn count_through(&self, n: u64) -> usize {
        self.0.partition_point(|message| message.n <= n)
    }

    /// Notes that the messages after `after`, up to and including `through`, are being sent.
    pub fn mark_sent(&mut self, after: u64, through: u64, now: u64) {
        let end = self.count_through(through);
        let start = self.count_through(after).min(end);
        for message in self.0.range_mut(start..end) {
            message.sent_at = now;
        }
    }

    /// Records the fate of the messages up to `n`, forgets them, and returns how many they were.
    pub fn finish_through(&mut self, stage: &mut Stage, place: Place, n: u64, fate: Fate) -> u64 {
        let finished: Vec<_> = self.0.drain(..self.count_through(n)).collect();
        for batch in finished.chunk_by(|a, b| a.sent_at == b.sent_at) {
            let messages = batch.iter().map(|message| (message.n, message.id));
            stage.recorder().left(batch[0].sent_at, place, messages, fate);
        }
        finished.len() as u64
    }

    /// Forgets the messages after `n`, and returns the `n` of the first of them.
    pub fn release_after(&mut self, n: u64) -> Option<u64> {
        self.0.drain(self.count_through(n)..).next().map(|message| message.n)
    }

    /// Forgets one message, and returns whether it was there.
    pub fn remove(&mut self, n: u64) -> bool {
        let index = self.0.binary_search_by_key(&n, |message| message.n);
        index.is_ok_and(|index| self.0.remove(index).is_some())
    }
}
