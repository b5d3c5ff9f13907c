//! Recognising repeats: a put by its dedupe key ([`keys`]), and a publication by its stamp
//! ([`stamps`]). Keys and stamps are kept on disk, so memory does not grow with their number.
//! [`forget`] removes old ones.

mod forget;
mod keys;
mod stamps;

pub use keys::{KeyClaim, KeySpace, KnownPut, NewMessages, PendingKeys};
pub use stamps::stamp_retention;

use crate::records::{AgingTable, Key, KeyUse, SeenStamps};
use ring::digest;
use std::time::Instant;
use xmitq_store::Change;

pub struct Dedupe {
    /// Whoever changes either table must also require a commit, or the change may wait forever.
    keys: AgingTable<KeyUse>,
    stamps: AgingTable<SeenStamps>,
    /// The group from which this agent is giving out stamps.
    stamp_group: [u8; 16],
    next_stamp_index: u8,
    /// When the tables are next looked over for records to forget.
    forget_due: Option<Instant>,
}

impl Dedupe {
    pub fn new(now: Instant) -> Self {
        Self {
            keys: AgingTable::default(),
            stamps: AgingTable::default(),
            stamp_group: [0; 16],
            next_stamp_index: 0,
            forget_due: Some(now),
        }
    }

    /// Drops the records that earlier requests have only read.
    pub fn forget_reads(&mut self) {
        self.keys.forget_reads();
        self.stamps.forget_reads();
    }

    /// Returns the changes for the next commit.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Change> {
        self.keys.take_changes().into_iter().chain(self.stamps.take_changes())
    }
}

fn sha256(bytes: &[u8]) -> Key {
    let mut key = Key::default();
    key.copy_from_slice(digest::digest(&digest::SHA256, bytes).as_ref());
    key
}
