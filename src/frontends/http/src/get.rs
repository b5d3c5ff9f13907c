//! Handles the requests that get messages on a lease, and that end or renew the lease.

use crate::leases::{Lease, LeaseAction, LeaseSession};
use crate::messages::{MAX_MESSAGES, json_response};
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use std::ops::RangeInclusive;
use std::time::Duration;
use xmitq_core::config::Permission;
use xmitq_core::message::json::SizedMessage;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Address, MAX_BODY};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery, ReadFrom};
use xmitq_manager::{Checked, ClientRequest, Reply, Seen};
use xmitq_platform::wall_clock;
use xmitq_runtime::memory::Charge;
use xmitq_session::consume;
use xmitq_store::Limit;

pub const DEFAULT_LIMIT: usize = 1;
pub const MAX_WAIT: Duration = Duration::from_secs(300);
pub const TERM_RANGE: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(12 * 3600);
pub const DEFAULT_TERM: Duration = Duration::from_secs(30);
/// The number of the only reader that a lease's session opens.
const READER: u32 = 1;

pub const LEASE_ACTIONS: [(&str, LeaseAction); 3] = [
    ("acknowledge", LeaseAction::Acknowledge),
    ("release", LeaseAction::Release),
    ("renew", LeaseAction::Renew),
];

/// Messages that are leased to the client, and hidden from other consumers until the lease ends.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct LeasedMessages {
    /// The token that identifies the lease. Use it to acknowledge, release or renew the lease.
    #[cfg_attr(test, schema(format = "uuid"))]
    lease: String,
    /// When the messages return to their queue, unless the lease is acknowledged or renewed first.
    #[cfg_attr(test, schema(format = DateTime))]
    expires: String,
    #[cfg_attr(test, schema(value_type = Vec<xmitq_core::message::json::SizedMessageJson>))]
    messages: Vec<SizedMessage>,
}

pub async fn create_lease(mut request: ApiRequest) -> ApiResult {
    let params = &mut request.params;
    let queue: Address = params.path("queue", str::parse)?;
    let max_messages = params.number("limit", 1..=MAX_MESSAGES)?.unwrap_or(DEFAULT_LIMIT);
    let wait = params.duration("wait", Duration::ZERO..=MAX_WAIT)?.unwrap_or_default();
    let term = params.duration("lease", TERM_RANGE)?.unwrap_or(DEFAULT_TERM);
    let source = ReadFrom::Queue { address: queue.clone(), filter: params.filter()? };
    params.finish()?;
    request.authorize(Permission::to_get(&queue))?;
    request.state.leases.check_limit(request.principal.user())?;

    let mut session = request.agent.store.session();
    let listing =
        request.agent.clients.add(&request.principal, Some(request.client_address()), session.id());
    session.ask(|reply| consume::open_reader(&request.principal, READER, source, reply)).await?;
    let limit = Limit { messages: max_messages, bytes: BATCH_BYTES };
    let meter = request.meter().clone();
    let reply = session.reply_as(move |result: Checked<Vec<Delivery>>| {
        result.map(|deliveries| (meter.charge_for(&deliveries), deliveries))
    });
    session.send(ClientRequest::Get { reader: READER, limit, wait, reply });
    let (charge, deliveries) = tokio::select! {
        messages = wait_for_messages(&request, &queue, &mut session) => messages?,
        why = listing.closed_by_operator() => return Err(Problem::unavailable(why.detail)),
    };
    if deliveries.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    for delivery in &deliveries {
        request.state.connections.traffic.add(&delivery.message.content);
    }

    let expires = timestamp(wall_clock() + term.as_millis() as u64);
    let message_numbers = message_numbers(&deliveries);
    let lease = Lease { session, listing, message_numbers, term, holder: request.principal, queue };
    let token = lease.start(request.agent, request.state.leases.clone());
    let messages = deliveries
        .into_iter()
        .map(|delivery| SizedMessage::new(delivery.message, delivery.in_doubt, MAX_BODY))
        .collect();
    let leased = LeasedMessages { lease: token.to_string(), expires, messages };
    let size = leased.messages.iter().map(SizedMessage::stored_size).sum();
    Ok(json_response(&leased, size, charge))
}

pub async fn update_lease(request: ApiRequest) -> ApiResult {
    let action = request.params.action(&LEASE_ACTIONS)?;
    let token = request.params.path("lease", |text| {
        text.parse()
            .or(Err("expected the value of `lease` from the response that contained the messages"))
    })?;
    request.params.finish()?;
    request.state.leases.apply(request.principal.user(), token, action).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Waits for the reply to the session's get.
///
/// The wait ends early if the agent stops, or if a reload takes the user's permission away.
async fn wait_for_messages(
    request: &ApiRequest,
    queue: &Address,
    session: &mut LeaseSession,
) -> ApiResult<(Charge, Vec<Delivery>)> {
    let agent = &request.agent;
    let mut reloads = agent.watch_snapshot();
    let check_still_allowed = || {
        if agent.is_stopping() {
            return Err(Problem::unavailable(format!("agent {} is stopping", agent.name)));
        }
        request.authorize(Permission::to_get(queue))
    };
    let event = loop {
        tokio::select! {
            event = session.next() => break event,
            _ = reloads.changed() => {}
            () = agent.stopping() => {}
        }
        if check_still_allowed().is_err() {
            // The reply may already be on its way with messages, which must then be released.
            session.send(ClientRequest::CloseReader { reader: READER, reply: Reply::ignore() });
            break session.next().await;
        }
    };
    let (charge, deliveries) = event??;
    if let Err(problem) = check_still_allowed() {
        let leases = message_numbers(&deliveries);
        session.send(ClientRequest::Release { leases, seen: Seen::No, reply: Reply::ignore() });
        return Err(problem);
    }
    Ok((charge, deliveries))
}

fn message_numbers(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery.n).collect()
}
