//! The receiving end's records of what it has settled.

use super::{MARKS, load, read_n, set};
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::{Name, Position, Priority, QueueId, RunId};
use xmitq_core::wire::Mark;
use xmitq_store::{Change, Result, Store};

/// Marks are kept for each origin: one transmission queue of one authenticated partner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub partner: Name,
    pub queue: QueueId,
}

impl Origin {
    fn key(&self, priority: Priority, run: RunId) -> Vec<u8> {
        [self.partner.as_ref(), &[0], &self.queue.0, &run.0, &[priority.index() as u8]].concat()
    }

    fn count_key(&self) -> Vec<u8> {
        [self.partner.as_ref(), &[0], &self.queue.0].concat()
    }

    /// How many of the origin's persistent messages have been settled here. After a restore, this shows
    /// how many have been forgotten.
    pub fn load_settled(&self, store: &mut dyn Store) -> Result<u64> {
        Ok(load(store, MARKS, &self.count_key(), |record| read_n(record, 1))?.unwrap_or(0))
    }

    pub fn save_settled(&self, settled: u64) -> Change {
        set(MARKS, self.count_key(), |out| out.number(1, settled))
    }

    pub fn load_mark(
        &self,
        store: &mut dyn Store,
        priority: Priority,
        run: RunId,
    ) -> Result<Option<Mark>> {
        let n = load(store, MARKS, &self.key(priority, run), |record| record.number(1))?;
        Ok(n.map(|n| Mark { priority, position: Position { run, n } }))
    }

    pub fn save_mark(&self, priority: Priority, run: RunId, n: u64) -> Change {
        set(MARKS, self.key(priority, run), |out| out.number(1, n))
    }
}
