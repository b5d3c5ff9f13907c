//! The sending end's record of each transmission queue.

use super::{Decoded, PROGRESS, load, set};
use xmitq_core::config::ChannelKey;
use xmitq_core::message::fields::{Record, WriteFields};
use xmitq_core::message::{Position, Priority, QueueId, RunId, StoreId};
use xmitq_store::{Change, Result, Store};

/// How far a transmission queue's persistent lanes have got with one partner store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub partner: Option<StoreId>,
    /// For each priority, the highest `n` that may have been sent.
    pub horizon: [u64; Priority::COUNT],
    /// For each priority, the last position that the partner confirmed.
    pub confirmed: [Option<Position>; Priority::COUNT],
    /// An operator has run `channel resolve`, so messages within `horizon` no longer count as in
    /// doubt. `horizon` is kept in case the store `partner` connects again.
    pub resolved: bool,
    /// The store has been restored from an older copy, and the messages that the partner already
    /// has are not all set aside yet.
    pub restored: bool,
    /// How many messages of this queue the partner has settled in all, if it keeps count.
    pub settled: Option<u64>,
    /// The channel that last sent from the queue, with its partner. `channel resolve` finds
    /// messages in doubt by this once that channel has been changed or removed.
    pub sent_by: Option<ChannelKey>,
}

impl Progress {
    /// Puts every message in doubt. A store that has gone backwards cannot know what was sent.
    pub fn doubt_all(&mut self, last_n: u64) {
        self.horizon = [last_n; Priority::COUNT];
        self.resolved = false;
        self.restored = true;
    }

    pub fn load(store: &mut dyn Store, queue: QueueId) -> Result<Self> {
        Ok(load(store, PROGRESS, &queue.0, Self::read)?.unwrap_or_default())
    }

    fn read(record: &Record) -> Decoded<Self> {
        let partner = record.get(1).map(|id| id.array().map(StoreId)).transpose()?;
        let mut progress = Self {
            partner,
            resolved: record.flag(3)?,
            restored: record.flag(4)?,
            settled: record.get(5).map(|field| field.number()).transpose()?,
            sent_by: match record.text(6)? {
                Some(name) => Some(ChannelKey { name, partner: record.text(7)? }),
                None => None,
            },
            ..Self::default()
        };
        for lane in record.all(2) {
            let lane = Record::new(lane.nested())?;
            let index = lane.required(1, "priority")?.number::<Priority>()?.index();
            progress.horizon[index] = lane.number(2)?;
            if let Some(run) = lane.get(3) {
                progress.confirmed[index] =
                    Some(Position { run: RunId(run.array()?), n: lane.number(4)? });
            }
        }
        Ok(progress)
    }

    pub fn save(&self, queue: QueueId) -> Change {
        set(PROGRESS, queue.0, |out| {
            out.optional(1, self.partner.map(|id| id.0));
            out.nonzero(3, self.resolved);
            out.nonzero(4, self.restored);
            out.optional_number(5, self.settled);
            if let Some(ChannelKey { name, partner }) = &self.sent_by {
                out.field(6, name);
                out.optional(7, partner.as_ref());
            }
            for priority in Priority::all() {
                let horizon = self.horizon[priority.index()];
                let confirmed = self.confirmed[priority.index()];
                out.nested(2, |lane| {
                    lane.number(1, priority);
                    lane.nonzero(2, horizon);
                    lane.optional(3, confirmed.map(|position| position.run.0));
                    lane.optional_number(4, confirmed.map(|position| position.n));
                });
            }
        })
    }
}
