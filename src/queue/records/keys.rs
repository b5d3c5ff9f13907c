//! The records of dedupe keys.

use super::*;
use crate::store::LaneKey;

/// A hash of the putter's key and the destinations.
pub type Key = [u8; 32];

pub struct KeyUse {
    /// The checksum of the body that it was put with.
    pub body: u32,
    /// The queues that the message may still be on.
    pub watches: u64,
}

impl KeyUse {
    /// These are about to be loaded.
    pub fn expect<'a>(store: &mut dyn Store, keys: impl Iterator<Item = &'a Key>) -> Result<()> {
        let keys: Vec<&[u8]> = keys.map(|key| &key[..]).collect();
        if keys.len() > 1 { store.expect_records(KEYS, &keys) } else { Ok(()) }
    }

    pub fn load(store: &mut dyn Store, key: &Key) -> Result<Option<Self>> {
        load(store, KEYS, key, |record| {
            Ok(Self { body: record.number(1)?, watches: record.number(2)? })
        })
    }

    pub fn save(&self, key: &Key) -> Change {
        set(KEYS, key, |out| {
            out.number(1, self.body);
            out.number(2, self.watches);
        })
    }
}

/// Where the message of a key is.
pub struct Watch {
    pub lane: LaneKey,
    pub n: u64,
    pub key: Key,
}

fn place(lane: LaneKey, n: u64) -> Vec<u8> {
    [&lane.queue.0[..], &[lane.lane.index() as u8], &n.to_be_bytes()].concat()
}

impl Watch {
    pub fn save(&self) -> Change {
        set(WATCHES, place(self.lane, self.n), |out| {
            out.field(1, self.lane.queue.0);
            out.number(2, self.lane.lane);
            out.number(3, self.n);
            out.field(4, self.key);
        })
    }

    pub fn forget(&self) -> Change {
        remove(WATCHES, place(self.lane, self.n))
    }

    pub fn first_of_next_lane(
        store: &mut dyn Store,
        after: Option<LaneKey>,
    ) -> Result<Option<Self>> {
        let from = after.map(|lane| place(lane, u64::MAX)).unwrap_or_default();
        Ok(Self::page(store, &from, 1)?.pop())
    }

    pub fn before(store: &mut dyn Store, lane: LaneKey, n: u64, limit: usize) -> Result<Vec<Self>> {
        let mut page = Self::page(store, &place(lane, 0), limit)?;
        page.retain(|watch| watch.lane == lane && watch.n < n);
        Ok(page)
    }

    fn page(store: &mut dyn Store, from: &[u8], limit: usize) -> Result<Vec<Self>> {
        let read = |key: &[u8], record: &Record| {
            let queue = QueueId(record.need(1, "queue")?.array()?);
            let lane = LaneKey { queue, lane: record.need(2, "lane")?.number()? };
            let watch = Self { lane, n: read_n(record, 3)?, key: record.need(4, "key")?.array()? };
            // Under another key it could never be removed, and would be swept for ever.
            (place(lane, watch.n) == key).then_some(watch).ok_or(Malformed::Invalid(3))
        };
        let page = store.records(WATCHES, from, limit)?;
        page.iter().map(|(key, value)| decode(value, |record| read(key, record))).collect()
    }
}

/// Notes when the message of a key was found to have left.
pub fn key_left(key: &Key, time: u64) -> Change {
    set(KEYS_LEFT, [&time.to_be_bytes()[..], key].concat(), |out| {
        out.number(1, time);
        out.field(2, key);
    })
}

/// What forgets each key whose message left by `time`, and when the next one's did.
pub fn lapsed_keys(
    store: &mut dyn Store,
    time: u64,
    limit: usize,
) -> Result<(Vec<[Change; 2]>, Option<u64>)> {
    let mut lapsed = Vec::new();
    // Most looks find nothing, so the first is read alone.
    for limit in [1, limit] {
        lapsed.clear();
        for (place, value) in store.records(KEYS_LEFT, &[], limit)? {
            let (left, key): (u64, Key) =
                decode(&value, |record| Ok((record.number(1)?, record.need(2, "key")?.array()?)))?;
            if left > time {
                return Ok((lapsed, Some(left)));
            }
            lapsed.push([remove(KEYS_LEFT, place), remove(KEYS, key)]);
        }
    }
    Ok((lapsed, None))
}
