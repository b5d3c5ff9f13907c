//! Recognising repeats: a put by its dedupe key ([`keys`]), and a publication by its stamp
//! ([`stamps`]). Both are all on disk, so any number take no memory. [`lapse`] forgets them.

mod keys;
mod lapse;
mod stamps;

pub use keys::{KeyClaim, KeySpace, KnownPut, NewMessages, PendingKeys};
pub use stamps::stamp_memory;

use crate::records::{Key, KeyUse, LapsingTable, SeenStamps};
use ring::digest;
use std::time::Instant;
use xmitq_store::Change;

pub struct Dedupe {
    /// Whoever changes either table must also require a commit, or the change may wait for ever.
    keys: LapsingTable<KeyUse>,
    stamps: LapsingTable<SeenStamps>,
    /// The group from which this agent is giving out stamps.
    stamp_group: [u8; 16],
    next_stamp_index: u8,
    /// When the tables are next looked over for records to forget.
    lapse_due: Option<Instant>,
}

impl Dedupe {
    pub fn new(now: Instant) -> Self {
        Self {
            keys: LapsingTable::default(),
            stamps: LapsingTable::default(),
            stamp_group: [0; 16],
            next_stamp_index: 0,
            lapse_due: Some(now),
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
