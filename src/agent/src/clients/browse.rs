//! One page of a browse. The filter is applied here, where it holds up no commit.

use super::Caller;
use crate::Shared;
use crate::storage::out_of_turn;
use xmitq_core::config::Permission;
use xmitq_core::message::DynamicQueueKind;
use xmitq_core::wire::command::{BATCH_BYTES, Browse, Delivery, MAX_BATCH};
use xmitq_manager::{Checked, Event, Request};
use xmitq_store::Limit;

/// What to ask of the store, if the caller may.
pub fn request(shared: &Shared, caller: &Caller, browse: &Browse) -> Checked<Request> {
    let Browse { queue, filter, max, cursor, among } = browse.clone();
    let right = match (queue.queue.dynamic_kind(), &filter.topic) {
        (Some(DynamicQueueKind::Retained), Some(topic)) => Permission::Subscribe(topic),
        _ => Permission::to_browse(&queue),
    };
    caller.check(shared, Permission::Admin).or_else(|_| caller.check(shared, right))?;
    let messages = if filter.takes_all() { max.clamp(1, MAX_BATCH) } else { MAX_BATCH };
    let limit = Limit { messages, bytes: BATCH_BYTES };
    Ok(Request::Browse { queue, limit, cursor, among })
}

/// What is wanted of the store's answer, or None at the end of the queue. Moves the cursor.
pub fn sift(browse: &mut Browse, answer: Event) -> Checked<Option<Vec<Delivery>>> {
    let Event::Messages(page) = answer else { return Err(out_of_turn()) };
    if page.is_empty() {
        return Ok(None);
    }
    let Browse { filter, max, cursor, .. } = browse;
    let passed = page.into_iter().inspect(|delivery| cursor[delivery.lane.index()] = delivery.n);
    let wanted = passed.filter(|delivery| filter.takes(&delivery.message));
    let collect = || wanted.take((*max).clamp(1, MAX_BATCH)).collect();
    Ok(Some(if filter.takes_all() { collect() } else { tokio::task::block_in_place(collect) }))
}
