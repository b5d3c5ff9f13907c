//! Putting and publishing the body of a request.

use super::call::Call;
use super::params::{self, Params};
use super::problem::{Answered, Problem};
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use http_body_util::BodyExt;
use serde_json::json;
use xmitq_core::config::{Permission, Queues};
use xmitq_core::message::text::{duration, size};
use xmitq_core::message::{
    Address, BodyKind, Content, Headers, Id, MAX_BODY, Reason, Refusal, Topic, media, typed,
};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored};
use xmitq_manager::ClientRequest;
use xmitq_platform::wall_clock;
use xmitq_runtime::LARGE_BODY;
use xmitq_session::Stamper;
use xmitq_session::put::{Destination, check_times};

pub async fn put(call: Call, head: HeaderMap, body: Body) -> Answered {
    let to: Address = call.params.in_path("queue", str::parse)?;
    call.check(Permission::Put(&to))?;
    let limit = largest_body(&call.agent.config().queues, &to)?;
    store(call, PutOptions { to: vec![to], ..PutOptions::default() }, &head, body, limit).await
}

/// The topic's slashes may be written as they are.
pub async fn publish(mut call: Call, head: HeaderMap, body: Body) -> Answered {
    let path = call.params.in_path("topic", params::text)?;
    let topic = path.strip_suffix("/messages").ok_or_else(Problem::no_route)?.parse::<Topic>();
    let topic = topic.map_err(|why| Problem::bad(format!("the topic is not valid: {why}")))?;
    call.check(Permission::Publish(&topic.clone().into()))?;
    let (topic, retain) = (Some(topic), call.params.flag("retain")?);
    let limit = call.agent.config().queues.topics.queue.max_message_size();
    let limit = (limit, "[topics]".into());
    store(call, PutOptions { topic, retain, ..PutOptions::default() }, &head, body, limit).await
}

/// The largest body, and what has that limit.
type Limit = (usize, String);

/// So that a body that would be refused is not read.
fn largest_body(queues: &Queues, to: &Address) -> Answered<Limit> {
    let targets = queues.resolve(to)?;
    let defs = targets.iter().filter_map(|target| queues.by_name.get_key_value(&target.queue));
    let least = defs.map(|(name, def)| (def.max_message_size(), name)).min();
    Ok(least.map_or((MAX_BODY, to.to_string()), |(limit, name)| (limit, name.to_string())))
}

async fn store(
    mut call: Call,
    options: PutOptions,
    head: &HeaderMap,
    body: Body,
    limit: Limit,
) -> Answered {
    let (options, mut headers) =
        (with_times(options, &mut call.params)?, labels(&mut call.params, head)?);
    let lease = call.params.one("lease", str::parse)?;
    call.params.finish_with_body()?;
    let mut dedupe = dedupe(head)?;
    let body = read(body, limit, &call).await?;
    if let Some(dedupe) = &mut dedupe {
        dedupe.taken_from = call.http.leases.evidence(call.principal.user(), lease)?;
    } else if lease.is_some() {
        return Err(Problem::bad("`lease` has no effect without the header Idempotency-Key"));
    }
    call.check(Permission::Look)?;
    let queues = &call.agent.config().queues;
    let stamper =
        Stamper::new(&call.principal, queues, &options, Destination::Shared, wall_clock());
    let stamped = stamper.and_then(|stamper| stamper.stamp(&mut headers, dedupe.as_deref_mut()));
    stamped.map_err(Refusal::from)?;
    let encode = || Content::new(&headers, &body).map_err(Refusal::from);
    let content =
        if body.len() > LARGE_BODY { tokio::task::block_in_place(encode) } else { encode() }?;
    drop(body);
    call.check_store()?;
    let is_publication = options.topic.is_some();
    let messages = vec![NewMessage { content: content.clone(), dedupe }];
    let request = |reply| ClientRequest::Put { options, messages, reply };
    let stored = call.agent.store.ask(request).await.map_err(Problem::after_change)?;
    let status = outcome(&stored, headers.persistent)?;
    let is_new = stored.repeated == 0;
    let id = if is_new { content.headers().id } else { stored.first_id.clone() };
    let id = id.map(|id| id.to_string());
    let mut receipt = json!({ "id": id, "repeated": !is_new });
    if is_new {
        call.http.connections.traffic.add(&content);
    }
    if is_new && is_publication {
        receipt["heard"] = (stored.unheard == 0).into();
    }
    Ok((status, Json(receipt)).into_response())
}

fn outcome(stored: &Stored, is_persistent: bool) -> Answered<StatusCode> {
    match stored {
        Stored { refusal: Some(refusal), .. } => Err(refusal.clone().into()),
        Stored { repeated: 1.., .. } => Ok(StatusCode::OK),
        _ if is_persistent => Ok(StatusCode::CREATED),
        _ => Ok(StatusCode::ACCEPTED),
    }
}

fn with_times(options: PutOptions, params: &mut Params) -> Answered<PutOptions> {
    let expiry = params.one("expiry", typed::lifetime)?;
    let delay = params.one("delay", typed::duration)?;
    let options = PutOptions { expiry, delay, ..options };
    check_times(&options).map_err(Refusal::from)?;
    Ok(options)
}

fn labels(params: &mut Params, head: &HeaderMap) -> Answered<Headers> {
    for (name, plain) in [("Content-Encoding", "identity"), ("Transfer-Encoding", "chunked")] {
        if header(head, name)?.is_some_and(|coding| !coding.eq_ignore_ascii_case(plain)) {
            return Err(Problem::bad(format!(
                "a body is stored as it comes; send it with no {name} but {plain}"
            )));
        }
    }
    let content_type = header(head, CONTENT_TYPE.as_str())?;
    let text_type = content_type.filter(|it| media::is_text(it));
    Ok(Headers {
        priority: params.one("priority", typed::priority)?.unwrap_or_default(),
        persistent: params.one("persistent", params::boolean)?.unwrap_or(true),
        correlation_id: params.one("correlation_id", params::text)?.map(Id::String),
        reply_to: params.one("reply_to", str::parse)?,
        message_type: params.one("type", params::text)?,
        group: params.one("group", params::text)?.map(Id::String),
        properties: typed::distinct(&params.all("property", typed::property)?)
            .map_err(Problem::bad)?,
        body_kind: if text_type.is_some() { BodyKind::TEXT } else { BodyKind::BYTES },
        charset: text_type.and_then(media::charset),
        content_type: content_type.map(String::from),
        ..Headers::default()
    })
}

fn header<'a>(head: &'a HeaderMap, name: &str) -> Answered<Option<&'a str>> {
    let mut given = head.get_all(name).iter().map(|value| str::from_utf8(value.as_bytes()));
    match (given.next().transpose(), given.next()) {
        (Ok(text), None) => Ok(text),
        _ => Err(Problem::bad(format!("the header {name} must be given once, in UTF-8"))),
    }
}

/// Some clients write the key in quotes.
fn dedupe(head: &HeaderMap) -> Answered<Option<Box<Dedupe>>> {
    let Some(key) = header(head, "idempotency-key")? else { return Ok(None) };
    let key = key.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(key);
    let invalid = |why| Problem::bad(format!("the header Idempotency-Key is not valid: {why}"));
    Ok(Some(Dedupe::new(key.parse().map_err(invalid)?)))
}

async fn read(mut body: Body, (limit, place): Limit, call: &Call) -> Answered<Vec<u8>> {
    let stalled = |_| {
        let detail = format!("no more of the body has come for {}", duration(call.idle_timeout));
        Problem::bad(detail).with_status(StatusCode::REQUEST_TIMEOUT)
    };
    let mut bytes = Vec::new();
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= limit as u64 {
        match tokio::time::timeout(call.idle_timeout, body.frame()).await.map_err(stalled)? {
            Some(Ok(frame)) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            Some(Err(_)) => {
                return Err(Problem::bad("the body is cut short, or its chunks are malformed"));
            }
            None => return Ok(bytes),
        }
    }
    let remedy = if limit < MAX_BODY {
        "; raise `max_message_size` there, or on its channel if it is a transmission queue"
    } else {
        ""
    };
    Err(Reason::TooBig
        .because(format!("{place} takes a body of up to {}{remedy}", size(limit)))
        .into())
}
