//! Reading a queue without taking from it.

use crate::queue::{Item, Queue};
use xmitq_core::message::Lane;
use xmitq_core::wire::command::{BrowseScope, Delivery};
use xmitq_store::{Limit, Result, Span, Store};

/// Returns the next page after `cursor`, which is empty only at the end of the queue. A message
/// that has expired is omitted, unless it is in doubt. For each lane, `cursor` holds the last `n`
/// that has been read, and `in_doubt_through` holds the last `n` that is in doubt.
pub fn browse(
    store: &mut dyn Store,
    queue: &Queue,
    scope: BrowseScope,
    in_doubt_through: [u64; Lane::COUNT],
    mut cursor: [u64; Lane::COUNT],
    limit: Limit,
    now: u64,
) -> Result<Vec<Delivery>> {
    let show = |item: Item| {
        let envelope = &item.message.envelope;
        let is_free =
            !queue.is_leased(item.lane, item.n()) && envelope.delayed_until(now).is_none();
        if scope == BrowseScope::Free && !is_free {
            return None;
        }
        let in_doubt =
            queue.is_transmission().then(|| item.n() <= in_doubt_through[item.lane.index()]);
        if envelope.has_expired(now) && in_doubt != Some(true) {
            return None;
        }
        Some(Delivery { n: item.n(), lane: item.lane, in_doubt, message: item.message })
    };
    loop {
        let span_of = |lane: Lane| Span {
            after: cursor[lane.index()],
            through: if scope == BrowseScope::InDoubt {
                in_doubt_through[lane.index()]
            } else {
                u64::MAX
            },
        };
        let items = queue.read(store, span_of, limit)?.items;
        for item in &items {
            cursor[item.lane.index()] = item.n();
        }
        let is_end = items.is_empty();
        let shown: Vec<_> = items.into_iter().filter_map(show).collect();
        if is_end || !shown.is_empty() {
            return Ok(shown);
        }
    }
}
