//! The records of dedupe keys, and of the stamps of publications.

use super::aging::{Aging, Key};
use super::{
    Decoded, KEYS, KEYS_LEFT, STAMPS, STAMPS_BY_TIME, WATCHES, decode, load, read_n, remove, set,
};
use xmitq_core::message::fields::{Malformed, Record, WriteFields};
use xmitq_core::message::{Content, Id, QueueId, fingerprint};
use xmitq_store::{Change, LaneKey, Result, Space, Span, Store};

/// What is known of the messages that were stored under one dedupe key.
#[derive(Clone)]
pub struct KeyUse {
    pub first: FirstMessage,
    /// How many copies may still be on their queues. Each has a [`Watch`].
    pub watch_count: u64,
    /// Every copy has its `n` in this span, those that were put back included.
    pub positions: Span,
    /// The copies of the latest put have the positions after this one.
    pub latest_after: u64,
    /// When the last copy was found to have left.
    pub left_at: Option<u64>,
}

impl KeyUse {
    /// Whether a copy is known to have been stored later than the message at `n`.
    pub fn has_put_after(&self, n: u64) -> bool {
        self.latest_after != u64::MAX && n <= self.latest_after
    }
}

/// What is kept of the first message with a key, to tell a repeat from other data.
#[derive(Clone)]
pub enum FirstMessage {
    Described {
        fingerprint: [u8; 16],
        id: Option<Id>,
    },
    /// The first release stored only the CRC-32 of the body.
    BodyChecksum(u32),
}

impl FirstMessage {
    pub fn from_content(content: &Content) -> Self {
        Self::Described { fingerprint: fingerprint(content), id: content.headers().id }
    }

    pub fn is_repeated_by(&self, content: &Content) -> bool {
        match self {
            Self::Described { fingerprint: first, .. } => *first == fingerprint(content),
            Self::BodyChecksum(first) => *first == crc32fast::hash(content.body()),
        }
    }

    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Described { id, .. } => id.as_ref(),
            Self::BodyChecksum(_) => None,
        }
    }
}

impl Aging for KeyUse {
    const RECORDS: Space = KEYS;
    const BY_TIME: Space = KEYS_LEFT;

    fn read(record: &Record) -> Decoded<Self> {
        let first = match record.get(3) {
            Some(fingerprint) => FirstMessage::Described {
                fingerprint: fingerprint.array()?,
                id: record.get(4).map(Id::read).transpose()?,
            },
            None => FirstMessage::BodyChecksum(record.number(1)?),
        };
        // With no positions on record, any message may be a copy and none is known to be the latest.
        let position = |tag| record.get(tag).map_or(Ok(u64::MAX), |field| field.number());
        Ok(Self {
            first,
            watch_count: record.number(2)?,
            positions: Span { after: record.number(5)?, through: position(6)? },
            latest_after: position(7)?,
            left_at: record.get(8).map(|field| field.number()).transpose()?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        match &self.first {
            FirstMessage::BodyChecksum(checksum) => out.number(1, *checksum),
            FirstMessage::Described { fingerprint, id } => {
                out.field(3, fingerprint);
                if let Some(id) = id {
                    id.write(4, out);
                }
            }
        }
        out.nonzero(2, self.watch_count);
        out.nonzero(5, self.positions.after);
        out.number(6, self.positions.through);
        out.number(7, self.latest_after);
        out.optional_number(8, self.left_at);
    }

    fn unused_since(&self) -> Option<u64> {
        self.left_at
    }

    /// The first release stored the time at which a message left only in the index, so any index
    /// entry is valid for its records.
    fn is_indexed_at(&self, indexed_time: u64) -> bool {
        self.left_at.map_or(self.latest_after == u64::MAX, |left_at| left_at == indexed_time)
    }
}

/// The tokens of one group of stamps that have been published here.
#[derive(Clone, Default)]
pub struct SeenStamps {
    pub tokens: Vec<[u8; 4]>,
    pub last_seen: u64,
}

impl Aging for SeenStamps {
    const RECORDS: Space = STAMPS;
    const BY_TIME: Space = STAMPS_BY_TIME;

    fn read(record: &Record) -> Decoded<Self> {
        let (tokens, _) = record.required(1, "tokens")?.data.as_chunks();
        Ok(Self { tokens: tokens.to_vec(), last_seen: record.number(2)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.field(1, self.tokens.as_flattened());
        out.number(2, self.last_seen);
    }

    fn unused_since(&self) -> Option<u64> {
        Some(self.last_seen)
    }
}

/// Where one copy of a message with a dedupe key is.
pub struct Watch {
    pub lane: LaneKey,
    pub n: u64,
    pub key: Key,
}

fn watch_key(lane: LaneKey, n: u64) -> Vec<u8> {
    [&lane.queue.0[..], &[lane.lane.index() as u8], &n.to_be_bytes()].concat()
}

impl Watch {
    pub fn save(&self) -> Change {
        set(WATCHES, watch_key(self.lane, self.n), |out| {
            out.field(1, self.lane.queue.0);
            out.number(2, self.lane.lane);
            out.number(3, self.n);
            out.field(4, self.key);
        })
    }

    pub fn forget(&self) -> Change {
        remove(WATCHES, watch_key(self.lane, self.n))
    }

    /// The key of the message at this position, if it has one.
    pub fn key_at(store: &mut dyn Store, lane: LaneKey, n: u64) -> Result<Option<Key>> {
        load(store, WATCHES, &watch_key(lane, n), |record| record.required(4, "key")?.array())
    }

    /// Every lane that has a watch.
    pub fn lanes(store: &mut dyn Store) -> Result<Vec<LaneKey>> {
        let mut lanes = Vec::new();
        let mut from = Vec::new();
        while let Some(first) = Self::page(store, &from, 1)?.pop() {
            from = watch_key(first.lane, u64::MAX);
            lanes.push(first.lane);
        }
        Ok(lanes)
    }

    /// The first watches in the span, in order.
    pub fn within(
        store: &mut dyn Store,
        lane: LaneKey,
        span: Span,
        limit: usize,
    ) -> Result<Vec<Self>> {
        let limit = usize::try_from(span.through - span.after).map_or(limit, |len| len.min(limit));
        let mut page = Self::page(store, &watch_key(lane, span.after + 1), limit)?;
        page.retain(|watch| watch.lane == lane && watch.n <= span.through);
        Ok(page)
    }

    fn page(store: &mut dyn Store, from: &[u8], limit: usize) -> Result<Vec<Self>> {
        let read = |key: &[u8], record: &Record| {
            let queue = QueueId(record.required(1, "queue")?.array()?);
            let lane = LaneKey { queue, lane: record.required(2, "lane")?.number()? };
            let watch =
                Self { lane, n: read_n(record, 3)?, key: record.required(4, "key")?.array()? };
            // A watch that is stored under the wrong key could never be removed, and would be swept
            // forever.
            (watch_key(lane, watch.n) == key).then_some(watch).ok_or(Malformed::Invalid(3))
        };
        let page = store.records(WATCHES, from, limit)?;
        page.iter().map(|(key, value)| decode(value, |record| read(key, record))).collect()
    }
}
