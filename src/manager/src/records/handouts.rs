//! The records that say which messages readers may have seen.

use super::{HANDOUTS, load_all, remove, set};
use xmitq_core::message::fields::{Malformed, WriteFields};
use xmitq_core::message::{Lane, QueueId};
use xmitq_store::{CacheId, Change, Result, Span, Store};

/// Messages of one queue that have been handed to a reader.
pub struct Handout {
    /// This tells the records of one queue apart.
    pub number: u64,
    pub queue: QueueId,
    pub spans: Vec<(Lane, Span)>,
    /// If set, readers have also been handed messages whose records were only in this cache.
    pub cache: Option<CacheId>,
}

/// Each span is stored as its lane and its two ends.
const SPAN_BYTES: usize = 17;

fn key(queue: QueueId, number: u64) -> Vec<u8> {
    [&queue.0[..], &number.to_be_bytes()].concat()
}

impl Handout {
    pub fn save(&self) -> Change {
        set(HANDOUTS, key(self.queue, self.number), |out| {
            out.field(1, self.queue.0);
            out.number(2, self.number);
            out.open_field(3, self.spans.len() * SPAN_BYTES);
            for (lane, span) in &self.spans {
                out.push(lane.index() as u8);
                out.extend(span.after.to_be_bytes());
                out.extend(span.through.to_be_bytes());
            }
            out.optional(4, self.cache.map(|cache| cache.0));
        })
    }

    pub fn forget(queue: QueueId, number: u64) -> Change {
        remove(HANDOUTS, key(queue, number))
    }

    pub fn load_all(store: &mut dyn Store) -> Result<Vec<Self>> {
        load_all(store, HANDOUTS, |record| {
            let (spans, _) = record.required(3, "spans")?.data.as_chunks::<SPAN_BYTES>();
            Ok(Self {
                queue: QueueId(record.required(1, "queue")?.array()?),
                number: record.number(2)?,
                spans: spans
                    .iter()
                    .map(read_span)
                    .collect::<Option<_>>()
                    .ok_or(Malformed::Invalid(3))?,
                cache: record.get(4).map(|cache| cache.array().map(CacheId)).transpose()?,
            })
        })
    }
}

fn read_span([lane, ends @ ..]: &[u8; SPAN_BYTES]) -> Option<(Lane, Span)> {
    let after = u64::from_be_bytes(*ends.first_chunk()?);
    let through = u64::from_be_bytes(*ends.last_chunk()?);
    Some((u64::from(*lane).try_into().ok()?, Span { after, through }))
}
