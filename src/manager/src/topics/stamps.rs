//! Recognising a publication that arrives by a second route.
//!
//! The agent that first passes a publication on gives it a stamp, and each agent that publishes it
//! remembers the stamp. A message id would not do, since a producer may give many messages one id.

use crate::Manager;
use crate::dedupe::sha256;
use crate::records::SeenStamps;
use std::time::Duration;
use xmitq_core::message::{Envelope, Stamp};
use xmitq_store::{Result, Store};

/// The slower of two routes may be down for a long weekend.
const MIN_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);
/// An honest agent gives out 256 tokens in a group. This bounds what any other can make us store.
const MAX_TOKENS: usize = 1024;

/// The group from which this agent is giving out stamps.
#[derive(Default)]
pub struct Stamper {
    group: [u8; 16],
    next_index: u8,
}

impl Manager {
    pub(super) fn new_stamp(&mut self) -> Stamp {
        let stamper = &mut self.topics.stamper;
        let index = stamper.next_index;
        if index == 0 {
            stamper.group = (self.random)();
        }
        stamper.next_index = index.wrapping_add(1);
        let [a, b, c, ..] = (self.random)();
        Stamp { group: stamper.group, token: [index, a, b, c] }
    }

    pub(crate) fn stamp_memory(&self) -> Duration {
        self.definitions.dedupe_window.max(MIN_MEMORY)
    }

    /// Call it before these messages are placed, since placing a message cannot read the store.
    pub(crate) fn load_stamps<'a>(
        &mut self,
        store: &mut dyn Store,
        envelopes: impl Iterator<Item = &'a Envelope>,
    ) -> Result<()> {
        let stamps = envelopes.filter_map(|envelope| envelope.stamp);
        self.stage.stamps.load(store, stamps.map(|stamp| sha256(&stamp.group)))
    }

    /// Whether the publication has come back to this agent, or has already come by another route.
    pub(crate) fn has_published(&self, envelope: &Envelope) -> bool {
        let is_seen = |stamp: Stamp| {
            let seen = self.stage.stamps.get(&sha256(&stamp.group));
            seen.is_some_and(|seen| seen.tokens.contains(&stamp.token))
        };
        envelope.published_at.contains(&self.name) || envelope.stamp.is_some_and(is_seen)
    }

    pub(super) fn remember_stamp(&mut self, stamp: Stamp) {
        let key = sha256(&stamp.group);
        let mut tokens = self.stage.stamps.get(&key).cloned().unwrap_or_default().tokens;
        if tokens.len() < MAX_TOKENS {
            tokens.push(stamp.token);
            // Each new time adds an entry to the index, so it changes only once an hour.
            let last_seen = self.stage.wall().next_multiple_of(3_600_000);
            self.stage.stamps.set(key, Some(SeenStamps { tokens, last_seen }));
            self.stage.hurry(false);
            self.lapse_soon();
        }
    }
}
