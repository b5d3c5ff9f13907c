//! Puts or publishes the body of a request.

use crate::params::{Params, parse_bool, parse_text};
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::Json;
use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use http_body_util::BodyExt;
use serde::Serialize;
use xmitq_core::config::{Permission, Queues};
use xmitq_core::message::text::{duration, size};
use xmitq_core::message::{
    Address, BodyKind, Content, Headers, Id, MAX_BODY, Reason, Refusal, Topic, media, user_input,
};
use xmitq_core::wire::command::{Dedupe, NewMessage, PutOptions, Stored};
use xmitq_manager::ClientRequest;
use xmitq_platform::wall_clock;
use xmitq_runtime::LARGE_BODY;
use xmitq_session::Stamper;
use xmitq_session::put::{Destination, check_times};

/// The result of a put or a publication.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Receipt {
    /// The message's id. If the dedupe key was used before, this is the id of the original message,
    /// or null if xmitq 0.1.0 stored the key.
    id: Option<String>,
    /// Whether the dedupe key was used before, so that the message was not stored again.
    repeated: bool,
    /// Whether at least one subscription received the publication.
    #[serde(rename = "heard", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schema(nullable = false))]
    has_subscriber: Option<bool>,
}

/// The largest body that a destination accepts. It is found before the body is read, so that a body
/// that would be refused is not read.
struct BodyLimit {
    bytes: usize,
    /// The queue or config table that sets the limit.
    set_by: String,
}

pub async fn put(request: ApiRequest, http_headers: HeaderMap, body: Body) -> ApiResult {
    let destination: Address = request.params.path("queue", str::parse)?;
    request.authorize(Permission::Put(&destination))?;
    let limit = body_limit(&request.agent.config().queues, &destination)?;
    let options = PutOptions { to: vec![destination], ..PutOptions::default() };
    store_message(request, options, &http_headers, body, limit).await
}

pub async fn publish(mut request: ApiRequest, http_headers: HeaderMap, body: Body) -> ApiResult {
    // A topic's slashes need no escaping, so the route captures the whole rest of the path.
    let path = request.params.path("topic", parse_text)?;
    let topic = path.strip_suffix("/messages").ok_or_else(Problem::unknown_path)?;
    let topic: Topic = topic
        .parse()
        .map_err(|why| Problem::bad_request(format!("the topic is not valid: {why}")))?;
    request.authorize(Permission::Publish(&topic.clone().into()))?;
    let retain = request.params.flag("retain")?;
    let bytes = request.agent.config().queues.topics.queue.max_message_size();
    let limit = BodyLimit { bytes, set_by: "[topics]".into() };
    let options = PutOptions { topic: Some(topic), retain, ..PutOptions::default() };
    store_message(request, options, &http_headers, body, limit).await
}

/// Returns the lowest limit among the queues that `destination` leads to.
fn body_limit(queues: &Queues, destination: &Address) -> ApiResult<BodyLimit> {
    let targets = queues.resolve(destination)?;
    let defs = targets.iter().filter_map(|target| queues.by_name.get_key_value(&target.queue));
    Ok(match defs.map(|(name, def)| (def.max_message_size(), name)).min() {
        Some((bytes, name)) => BodyLimit { bytes, set_by: name.to_string() },
        None => BodyLimit { bytes: MAX_BODY, set_by: destination.to_string() },
    })
}

/// Reads the rest of the request, and stores its message.
async fn store_message(
    mut request: ApiRequest,
    mut options: PutOptions,
    http_headers: &HeaderMap,
    body: Body,
    limit: BodyLimit,
) -> ApiResult {
    options.user = Some(request.principal.user().into());
    let params = &mut request.params;
    options.expiry = params.optional("expiry", user_input::lifetime)?;
    options.delay = params.optional("delay", user_input::duration)?;
    check_times(&options).map_err(Refusal::from)?;
    check_not_encoded(http_headers)?;
    let mut headers = message_headers(params, http_headers)?;
    let lease = params.optional("lease", str::parse)?;
    params.finish_allowing_body()?;
    let mut dedupe = dedupe_key(http_headers)?;
    let body = read_body(body, limit, &request).await?;
    request.meter().set_incoming(0, body.len());
    if let Some(dedupe) = &mut dedupe {
        dedupe.taken_from = request.state.leases.taken_from(request.principal.user(), lease)?;
    } else if lease.is_some() {
        let detail = "the parameter `lease` can be used only with an Idempotency-Key header; add \
                      the header, or omit `lease`";
        return Err(Problem::bad_request(detail));
    }

    // A reload may have happened while the body arrived.
    request.authorize(Permission::UseAgent)?;
    let queues = &request.agent.config().queues;
    Stamper::new(&request.principal, queues, &options, Destination::Shared, wall_clock())
        .and_then(|stamper| stamper.stamp(&mut headers, dedupe.as_deref_mut()))
        .map_err(Refusal::from)?;
    let content = encode(&headers, body)?;

    request.check_store()?;
    let is_publication = options.topic.is_some();
    let messages = vec![NewMessage { content: content.clone(), dedupe }];
    let put = |reply| ClientRequest::Put { options, messages, reply };
    let stored = request.agent.store.ask(put).await.map_err(Problem::from_attempted_change)?;
    let status = status_code(&stored, headers.persistent)?;
    let is_new = stored.repeated == 0;
    if is_new {
        request.state.connections.traffic.add(&content);
    }
    let id = if is_new { content.headers().id } else { stored.first_id().cloned() };
    let receipt = Receipt {
        id: id.map(|id| id.to_string()),
        repeated: !is_new,
        has_subscriber: (is_new && is_publication).then_some(stored.unmatched == 0),
    };
    Ok((status, Json(receipt)).into_response())
}

/// Takes the body by value, so that it is freed before the request waits for the store.
fn encode(headers: &Headers, body: Vec<u8>) -> Result<Content, Refusal> {
    let encode = || Content::new(headers, &body).map_err(Refusal::from);
    if body.len() > LARGE_BODY { tokio::task::block_in_place(encode) } else { encode() }
}

fn status_code(stored: &Stored, is_persistent: bool) -> ApiResult<StatusCode> {
    match stored {
        Stored { refusal: Some(refusal), .. } => Err(refusal.clone().into()),
        Stored { repeated: 1.., .. } => Ok(StatusCode::OK),
        _ if is_persistent => Ok(StatusCode::CREATED),
        _ => Ok(StatusCode::ACCEPTED),
    }
}

fn check_not_encoded(http_headers: &HeaderMap) -> ApiResult<()> {
    for (name, allowed) in [("Content-Encoding", "identity"), ("Transfer-Encoding", "chunked")] {
        let coding = single_header(http_headers, name)?;
        if coding.is_some_and(|coding| !coding.eq_ignore_ascii_case(allowed)) {
            return Err(Problem::bad_request(format!(
                "the value of the {name} header is not supported, because the agent stores the \
                 body exactly as it is sent; omit the {name} header, or set it to `{allowed}`"
            )));
        }
    }
    Ok(())
}

fn message_headers(params: &mut Params, http_headers: &HeaderMap) -> ApiResult<Headers> {
    let content_type = single_header(http_headers, CONTENT_TYPE.as_str())?;
    let text_type = content_type.filter(|content_type| media::is_text(content_type));
    Ok(Headers {
        priority: params.optional("priority", user_input::priority)?.unwrap_or_default(),
        persistent: params.optional("persistent", parse_bool)?.unwrap_or(true),
        correlation_id: params.optional("correlation_id", parse_text)?.map(Id::String),
        reply_to: params.optional("reply_to", str::parse)?,
        message_type: params.optional("type", parse_text)?,
        group: params.optional("group", parse_text)?.map(Id::String),
        properties: user_input::distinct(&params.repeated("property", user_input::property)?)
            .map_err(Problem::bad_request)?,
        body_kind: if text_type.is_some() { BodyKind::TEXT } else { BodyKind::BYTES },
        charset: text_type.and_then(media::charset),
        content_type: content_type.map(String::from),
        ..Headers::default()
    })
}

/// Returns the value of a header that may appear at most once.
fn single_header<'a>(http_headers: &'a HeaderMap, name: &str) -> ApiResult<Option<&'a str>> {
    let mut values = http_headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match str::from_utf8(value.as_bytes()) {
        Ok(text) if values.next().is_none() => Ok(Some(text)),
        _ => Err(Problem::bad_request(format!(
            "the {name} header is repeated or is not valid UTF-8; send the header only once, as \
             UTF-8"
        ))),
    }
}

fn dedupe_key(http_headers: &HeaderMap) -> ApiResult<Option<Box<Dedupe>>> {
    let Some(key) = single_header(http_headers, "idempotency-key")? else { return Ok(None) };
    // Some clients write the key in quotes.
    let key = key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(key);
    let key = key.parse().map_err(|why| {
        Problem::bad_request(format!("the Idempotency-Key header is not valid: {why}"))
    })?;
    Ok(Some(Dedupe::new(key)))
}

/// Grows a body's buffer in few steps, and never beyond the body's length if that is known. Each
/// step leaves a freed buffer behind, which the memory budget does not count.
fn make_room(bytes: &mut Vec<u8>, arriving: usize, remaining: Option<u64>) {
    let needed = bytes.len() + arriving;
    if let Some(remaining) = remaining
        && needed > bytes.capacity()
    {
        bytes.reserve_exact(arriving + (64 * needed).min(remaining as usize));
    }
}

/// Reads the whole body. It stops as soon as the body is known to exceed the limit.
async fn read_body(mut body: Body, limit: BodyLimit, request: &ApiRequest) -> ApiResult<Vec<u8>> {
    let idle_timeout = request.idle_timeout;
    let timeout_problem = || {
        let detail = format!(
            "timed out after {} waiting for the rest of the request body",
            duration(idle_timeout)
        );
        Problem::bad_request(detail).with_status(StatusCode::REQUEST_TIMEOUT)
    };
    let mut bytes = Vec::new();
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= limit.bytes as u64 {
        let frame = match tokio::time::timeout(idle_timeout, body.frame()).await {
            Ok(frame) => frame,
            Err(_) if request.meter().is_waiting() => continue,
            Err(_) => return Err(timeout_problem()),
        };
        match frame {
            Some(Ok(frame)) => {
                if let Some(data) = frame.data_ref() {
                    make_room(&mut bytes, data.len(), body.size_hint().exact());
                    bytes.extend_from_slice(data);
                }
            }
            Some(Err(_)) => {
                if let Some(why) = request.meter().eviction() {
                    return Err(Problem::unavailable(why));
                }
                let detail = "the request body is incomplete, or its chunked encoding is malformed";
                return Err(Problem::bad_request(detail));
            }
            None => return Ok(bytes),
        }
    }
    let remedy = if limit.bytes < MAX_BODY {
        "; to allow larger messages, raise its `max_message_size` (for a transmission queue, this \
         setting is on the queue's channel)"
    } else {
        ""
    };
    let detail = format!(
        "the message is too large: {} accepts a body of up to {}{remedy}",
        limit.set_by,
        size(limit.bytes)
    );
    Err(Reason::TooBig.because(detail).into())
}
