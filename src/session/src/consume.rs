//! The permission checks and requests for getting, subscribing and browsing.

use crate::Principal;
use xmitq_core::config::{Access, Permission};
use xmitq_core::message::{Address, DynamicQueueKind, TopicPattern};
use xmitq_core::wire::command::{BATCH_BYTES, Browse, Delivery, MAX_BATCH, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, Reply};
use xmitq_store::Limit;

/// Checks that the client may get from a queue, or subscribe. Check again after each reload, since
/// a reader may wait for a long time.
pub fn authorize_reader(principal: &Principal, access: &Access, from: &ReadFrom) -> Checked {
    let subscription = match from {
        ReadFrom::Queue { address, .. } => {
            return principal.check(access, Permission::to_get(address));
        }
        ReadFrom::Topic(subscription) => subscription,
    };
    principal.check(access, Permission::Subscribe(&subscription.topic))?;
    match &subscription.queue {
        // The queue manager checks that a temporary queue is the client's own, so such a queue
        // needs no permission here.
        Some(queue) if !is_local_temporary(queue) => {
            principal.check(access, Permission::Put(queue))
        }
        _ => Ok(()),
    }
}

fn is_local_temporary(address: &Address) -> bool {
    address.manager.is_none() && address.queue.dynamic_kind() == Some(DynamicQueueKind::Temporary)
}

/// Makes the request that opens a reader, which [`authorize_reader`] must have allowed.
pub fn open_reader(
    principal: &Principal,
    reader: u32,
    mut from: ReadFrom,
    reply: Reply<()>,
) -> ClientRequest {
    if let ReadFrom::Topic(subscription) = &mut from {
        subscription.is_restricted = !principal.is_privileged();
    }
    ClientRequest::OpenReader { reader, from: Box::new(from), user: principal.user().into(), reply }
}

/// Checks that the client may browse a queue. An operator may browse any. A subscriber may browse
/// the retained publications, if it limits itself to `topics` that it may subscribe to.
pub fn authorize_browse(
    principal: &Principal,
    access: &Access,
    queue: &Address,
    topics: Option<&TopicPattern>,
) -> Checked {
    let permission = match (queue.queue.dynamic_kind(), topics) {
        (Some(DynamicQueueKind::Retained), Some(topics)) => Permission::Subscribe(topics),
        _ => Permission::to_browse(queue),
    };
    principal.check(access, Permission::Admin).or_else(|_| principal.check(access, permission))
}

/// Returns the request for the next page of a browse, if the client may browse.
pub fn browse_request(
    principal: &Principal,
    access: &Access,
    browse: &Browse,
) -> Checked<impl FnOnce(Reply<Vec<Delivery>>) -> ClientRequest + use<>> {
    let Browse { queue, filter, max, cursor, scope } = browse.clone();
    authorize_browse(principal, access, &queue, filter.topic.as_ref())?;
    let messages = if filter.matches_all() { max.clamp(1, MAX_BATCH) } else { MAX_BATCH };
    let limit = Limit { messages, bytes: BATCH_BYTES };
    Ok(move |reply| ClientRequest::Browse { queue, limit, cursor, scope, reply })
}

/// Returns the messages of a page that pass the browse's filter, and moves its cursor. Returns
/// `None` at the end of the queue.
///
/// The filter runs here, and not in the queue manager, so that it blocks no commit. A selector
/// may take long over a whole page.
pub fn filter_page(browse: &mut Browse, page: Vec<Delivery>) -> Option<Vec<Delivery>> {
    if page.is_empty() {
        return None;
    }
    let mut matches = Vec::new();
    for delivery in page {
        browse.cursor[delivery.lane.index()] = delivery.n;
        if browse.filter.matches(&delivery.message) {
            matches.push(delivery);
        }
        if matches.len() >= browse.max.clamp(1, MAX_BATCH) {
            break;
        }
    }
    Some(matches)
}
