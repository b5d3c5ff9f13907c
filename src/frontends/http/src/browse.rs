//! Reading messages without removing them.

use super::call::Call;
use super::params::{self, Params};
use super::problem::Answered;
use super::shown::{Shown, bytes, with_messages};
use serde_json::json;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Address, Filter, MAX_BODY, typed};
use xmitq_core::wire::command::{BATCH_BYTES, Browse, Cursor};
use xmitq_session::consume;

/// In one response.
pub const MAX_MESSAGES: usize = 1000;
/// Of the store's pages. A selector that takes little of a long queue is answered in steps.
const MAX_PAGES: usize = 25;

pub async fn queue(call: Call) -> Answered {
    let queue = call.params.in_path("queue", str::parse)?;
    page(call, queue).await
}

pub async fn dead_letters(call: Call) -> Answered {
    let queue = call.agent.config().queues.set_aside.clone();
    page(call, queue.into()).await
}

pub fn filter(params: &mut Params) -> Answered<Filter> {
    Ok(Filter {
        id: params.one("id", params::text)?,
        correlation_id: params.one("correlation_id", params::text)?,
        selector: params.one("selector", typed::selector)?,
        topic: None,
    })
}

async fn page(mut call: Call, queue: Address) -> Answered {
    let limit = call.params.number("limit", 1..=MAX_MESSAGES)?.unwrap_or(100);
    let max_body = call.params.number("max_body", 0..=MAX_BODY)?.unwrap_or(MAX_BODY);
    let cursor = call.params.one("cursor", read_cursor)?.unwrap_or_default();
    let mut browse = Browse { cursor, ..Browse::new(queue, filter(&mut call.params)?) };
    call.params.finish()?;
    let (mut found, mut is_end) = (Vec::new(), false);
    for _ in 0..MAX_PAGES {
        browse.max = limit - found.len();
        let request =
            consume::browse_request(&call.principal, &call.agent.config().queues.access, &browse)?;
        let page = xmitq_runtime::filter_page(&mut browse, call.agent.store.ask(request).await?);
        is_end = page.is_none();
        found.extend(page.into_iter().flatten().map(|it| Shown::of(it, max_body)));
        if is_end || found.len() >= limit || bytes(&found) >= BATCH_BYTES {
            break;
        }
    }
    let next = (!is_end).then(|| joined(*browse.cursor, "."));
    Ok(with_messages(json!({ "next": next }), found))
}

fn read_cursor(text: &str) -> Result<Cursor, &'static str> {
    let numbers: Option<Vec<u64>> = text.split('.').map(|n| n.parse().ok()).collect();
    numbers.and_then(|all| all.try_into().ok()).ok_or("give the `next` of the page before")
}
