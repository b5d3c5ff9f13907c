//! Recognising a publication that arrives by a second route.
//!
//! The agent that first passes a publication on gives it a stamp, and each agent that publishes it
//! remembers the stamp. A message id would not do, since a producer may give many messages one id.

use super::{Dedupe, sha256};
use crate::catalog::Catalog;
use crate::ids::Ids;
use crate::records::SeenStamps;
use crate::stage::Stage;
use std::time::Duration;
use xmitq_core::message::{Envelope, Stamp};
use xmitq_store::{Result, Store};

/// The slower of two routes may be down for a long weekend.
const MIN_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);
/// An honest agent gives out 256 tokens in a group. This bounds what a faulty or hostile agent can
/// make this one store.
const MAX_TOKENS: usize = 1024;
/// Each new time of last use adds an entry to the index, so that time is rounded up to the hour.
const HOUR_MS: u64 = 3_600_000;

/// How long a stamp is remembered.
pub fn stamp_retention(catalog: &Catalog) -> Duration {
    catalog.definitions().dedupe_window.max(MIN_MEMORY)
}

impl Dedupe {
    pub fn new_stamp(&mut self, ids: &mut Ids) -> Stamp {
        let index = self.next_stamp_index;
        if index == 0 {
            self.stamp_group = ids.random();
        }
        self.next_stamp_index = index.wrapping_add(1);
        let [a, b, c, ..] = ids.random();
        Stamp { group: self.stamp_group, token: [index, a, b, c] }
    }

    /// Call this before the messages are placed, since placing a message cannot read the store.
    pub fn load_stamps<'a>(
        &mut self,
        store: &mut dyn Store,
        envelopes: impl Iterator<Item = &'a Envelope>,
    ) -> Result<()> {
        let stamps = envelopes.filter_map(|envelope| envelope.stamp);
        self.stamps.load(store, stamps.map(|stamp| sha256(&stamp.group)))
    }

    /// Whether the publication has come back to this agent, or has already come by another route.
    pub fn has_published(&self, catalog: &Catalog, envelope: &Envelope) -> bool {
        let is_seen = |stamp: Stamp| {
            let seen = self.stamps.get(&sha256(&stamp.group));
            seen.is_some_and(|seen| seen.tokens.contains(&stamp.token))
        };
        envelope.published_at.contains(catalog.name()) || envelope.stamp.is_some_and(is_seen)
    }

    pub fn remember_stamp(&mut self, stage: &mut Stage, stamp: Stamp) {
        let key = sha256(&stamp.group);
        let mut tokens = self.stamps.get(&key).cloned().unwrap_or_default().tokens;
        if tokens.len() < MAX_TOKENS {
            tokens.push(stamp.token);
            let last_seen = stage.wall().next_multiple_of(HOUR_MS);
            self.stamps.set(key, Some(SeenStamps { tokens, last_seen }));
            stage.require_commit(false);
            self.forget_soon(stage.instant());
        }
    }
}
