//! Getting messages by lease, with a long poll, and settling the lease.

use super::browse::{MAX_MESSAGES, filter};
use super::call::Call;
use super::leases::{Action, Lease, LeaseSession};
use super::problem::{Answered, Problem};
use super::shown::{Shown, with_messages};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;
use std::time::Duration;
use xmitq_core::config::Permission;
use xmitq_core::message::text::timestamp;
use xmitq_core::message::{Address, MAX_BODY};
use xmitq_core::wire::command::{BATCH_BYTES, Delivery, ReadFrom};
use xmitq_manager::{ClientRequest, Reply, Seen};
use xmitq_platform::wall_clock;
use xmitq_session::consume;
use xmitq_store::Limit;

const MAX_WAIT: Duration = Duration::from_secs(300);
const TERMS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(12 * 3600);
const USUAL_TERM: Duration = Duration::from_secs(30);
const READER: u32 = 1;

pub async fn take(mut call: Call) -> Answered {
    let queue: Address = call.params.in_path("queue", str::parse)?;
    let messages = call.params.number("limit", 1..=MAX_MESSAGES)?.unwrap_or(1);
    let wait = call.params.duration("wait", Duration::ZERO..=MAX_WAIT)?.unwrap_or_default();
    let term = call.params.duration("lease", TERMS)?.unwrap_or(USUAL_TERM);
    let from = ReadFrom::Queue { address: queue.clone(), filter: filter(&mut call.params)? };
    call.params.finish()?;
    call.check(Permission::to_get(&queue))?;
    let (agent, user) = (&call.agent, call.principal.user().to_owned());
    call.http.leases.check_room(&user)?;

    let mut session = agent.store.session();
    session.ask(|reply| consume::open_reader(&call.principal, READER, from, reply)).await?;
    let limit = Limit { messages, bytes: BATCH_BYTES };
    let reply = session.reply_as(|result| result);
    session.send(ClientRequest::Get { reader: READER, limit, wait, reply });
    let got = await_messages(&call, &queue, &mut session).await?;
    if got.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    got.iter().for_each(|delivery| call.http.connections.traffic.add(&delivery.message.content));
    let expires = timestamp(wall_clock() + term.as_millis() as u64);
    let lease = Lease { session, numbers: numbers(&got), term, holder: call.principal, queue };
    let about =
        json!({ "lease": lease.begin(call.agent, call.http).to_string(), "expires": expires });
    Ok(with_messages(about, got.into_iter().map(|it| Shown::of(it, MAX_BODY)).collect()))
}

fn numbers(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery.n).collect()
}

/// The wait ends early if the agent stops, or a reload takes the caller's authority away.
async fn await_messages(
    call: &Call,
    queue: &Address,
    session: &mut LeaseSession,
) -> Answered<Vec<Delivery>> {
    let (agent, mut reloads) = (&call.agent, call.agent.watch_snapshot());
    let may_go_on = || match agent.is_stopping() {
        true => Err(Problem::unavailable(format!("agent {} is stopping", agent.name))),
        false => call.check(Permission::to_get(queue)),
    };
    let event = loop {
        tokio::select! {
            event = session.next() => break event,
            _ = reloads.changed() => {}
            () = agent.stopping() => {}
        }
        if may_go_on().is_err() {
            // Its answer may already be on the way, with messages.
            session.send(ClientRequest::CloseReader { reader: READER, reply: Reply::ignore() });
            break session.next().await;
        }
    };
    let got = event??;
    may_go_on().inspect_err(|_| {
        session.send(ClientRequest::Release {
            leases: numbers(&got),
            seen: Seen::No,
            reply: Reply::ignore(),
        })
    })?;
    Ok(got)
}

pub async fn settle(call: Call) -> Answered {
    let action = call.params.action(&[
        ("acknowledge", Action::Acknowledge),
        ("release", Action::Release),
        ("renew", Action::Renew),
    ])?;
    let token = call.params.in_path("lease", |text| {
        text.parse().or(Err("give the `lease` that came with the messages"))
    })?;
    call.params.finish()?;
    call.http.leases.act(call.principal.user(), token, action).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
