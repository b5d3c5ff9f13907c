//! Reads messages without removing them.

use crate::messages::{MAX_MESSAGES, charged_body, json_response};
use crate::params::Position;
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use serde::Serialize;
use xmitq_admin::DeadLetterGroups;
use xmitq_core::message::json::SizedMessage;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Address, MAX_BODY};
use xmitq_core::wire::admin::Selection;
use xmitq_core::wire::command::{Browse, Cursor, Delivery};
use xmitq_runtime::memory::Charge;
use xmitq_runtime::store::StoreSession;
use xmitq_session::consume;

pub const DEFAULT_LIMIT: usize = 100;
/// The most pages that one request reads from the store. If a selector matches little of a long
/// queue, the search is spread over several requests.
const MAX_STORE_PAGES: usize = 25;
/// A request that has this much reads no further page. Requests that each held more while they
/// waited for memory could block each other.
const ENOUGH_BYTES: usize = 64 << 10;

/// One page of a queue's messages.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Page {
    /// The value to send as `cursor` for the next page, or null at the end of the queue. A page can
    /// be empty even if more pages follow.
    next: Option<String>,
    /// About how many messages were looked at to find these.
    examined: usize,
    messages: Vec<BrowsedMessage>,
}

/// A message on a queue.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct BrowsedMessage {
    #[serde(flatten)]
    #[cfg_attr(test, schema(value_type = xmitq_core::message::json::SizedMessageJson))]
    message: SizedMessage,
    /// Names this message on this queue, even if it has no id or shares its id with others.
    position: String,
    /// The body as text, if it is in a character set other than UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schema(nullable = false))]
    text: Option<String>,
}

impl BrowsedMessage {
    fn new(Delivery { n, lane, in_doubt, message }: Delivery, max_body: usize) -> Self {
        let message = SizedMessage::new(message, in_doubt, max_body);
        Self { text: message.converted_text(), position: Position { lane, n }.to_string(), message }
    }

    fn size(&self) -> usize {
        self.message.stored_size() + self.text.as_ref().map_or(0, String::len)
    }
}

pub async fn queue(request: ApiRequest) -> ApiResult {
    let queue = request.params.path("queue", str::parse)?;
    read_page(request, queue, Selection::default()).await
}

pub async fn dead_letters(mut request: ApiRequest) -> ApiResult {
    let queue = request.agent.config().queues.set_aside_queue.clone();
    let group = request.params.dead_letter_group()?;
    read_page(request, queue.into(), group).await
}

pub async fn dead_letter_groups(request: ApiRequest) -> ApiResult<Json<DeadLetterGroups>> {
    request.params.finish()?;
    let ApiRequest { agent, principal, .. } = &request;
    Ok(Json(xmitq_admin::group_dead_letters(agent, principal, request.meter()).await?))
}

/// Only messages that are in `group` are returned.
async fn read_page(mut request: ApiRequest, queue: Address, group: Selection) -> ApiResult {
    let params = &mut request.params;
    let limit = params.number("limit", 1..=MAX_MESSAGES)?.unwrap_or(DEFAULT_LIMIT);
    let max_body = params.number("max_body", 0..=MAX_BODY)?.unwrap_or(MAX_BODY);
    let cursor = params.optional("cursor", parse_cursor)?.unwrap_or_default();
    let position: Option<Position> = params.optional("position", str::parse)?;
    let mut browse = Browse { cursor, ..Browse::new(queue, params.filter()?) };
    params.finish()?;

    let mut page = Page { next: None, examined: 0, messages: Vec::new() };
    let mut charge = request.meter().charge(0);
    let size = |page: &Page| page.messages.iter().map(BrowsedMessage::size).sum();
    if let Some(position) = position {
        let found = read_one(&request, browse, position).await?;
        let found = found.filter(|(delivery, _)| group.matches(delivery));
        page.messages.extend(found.map(|(delivery, _)| BrowsedMessage::new(delivery, max_body)));
        page.examined = 1;
        return Ok(json_response(&page, size(&page), charge));
    }
    let mut session: StoreSession = request.agent.store.session();
    for _ in 0..MAX_STORE_PAGES {
        let wanted = limit - page.messages.len();
        // If only some messages are in the group, the store must supply more than are wanted.
        browse.max = if group == Selection::default() { wanted } else { usize::MAX };
        let (unfiltered, _page_charge) = read_store(&request, &mut session, &browse).await?;
        page.examined += unfiltered.len();
        let mut cursor = browse.cursor.clone();
        let Some(deliveries) = xmitq_runtime::filter_page(&mut browse, unfiltered) else {
            return Ok(json_response(&page, size(&page), charge));
        };
        for delivery in deliveries {
            if page.messages.len() == limit {
                browse.cursor = cursor;
                break;
            }
            cursor[delivery.lane.index()] = delivery.n;
            if group.matches(&delivery) {
                page.messages.push(BrowsedMessage::new(delivery, max_body));
            }
        }
        charge.set(size(&page));
        if page.messages.len() >= limit || size(&page) >= ENOUGH_BYTES {
            break;
        }
    }
    page.next = Some(joined(*browse.cursor, "."));
    Ok(json_response(&page, size(&page), charge))
}

/// Returns the body of one message as a file. Its type is never the message's own, so that no
/// browser shows it as a page of the agent.
pub async fn download(mut request: ApiRequest) -> ApiResult {
    let params = &mut request.params;
    let browse = Browse::new(params.path("queue", str::parse)?, params.filter()?);
    let position = params.optional("position", str::parse)?;
    params.finish()?;
    let position = position.ok_or_else(|| {
        Problem::bad_request("the parameter `position` is required; each browsed message has one")
    })?;
    let Some((delivery, charge)) = read_one(&request, browse, position).await? else {
        let detail = "the message is no longer on this queue";
        return Err(Problem::new(StatusCode::NOT_FOUND, "unknown_message", detail));
    };
    let (_, body) = delivery.message.content.split();
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, charged_body(body, charge)).into_response())
}

/// Returns the message at this position, if it is there and passes the filter.
async fn read_one(
    request: &ApiRequest,
    browse: Browse,
    Position { lane, n }: Position,
) -> ApiResult<Option<(Delivery, Charge)>> {
    let mut only = Browse { max: 1, ..Browse::new(browse.queue, Default::default()) };
    only.cursor.fill(u64::MAX);
    only.cursor[lane.index()] = n.saturating_sub(1);
    let (mut found, charge) =
        read_store(request, &mut request.agent.store.session(), &only).await?;
    let is_wanted =
        |delivery: &Delivery| delivery.n == n && browse.filter.matches(&delivery.message);
    Ok(found.pop().filter(is_wanted).map(|delivery| (delivery, charge)))
}

async fn read_store(
    request: &ApiRequest,
    session: &mut StoreSession,
    browse: &Browse,
) -> ApiResult<(Vec<Delivery>, Charge)> {
    let access = &request.agent.config().queues.access;
    let store_request = consume::browse_request(&request.principal, access, browse)?;
    Ok(session.ask_for_messages(request.meter(), store_request).await?)
}

fn parse_cursor(text: &str) -> Result<Cursor, &'static str> {
    let numbers: Option<Vec<u64>> = text.split('.').map(|number| number.parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or("expected the value of `next` from the previous page")
}
