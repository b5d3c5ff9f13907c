//! Describes a message as JSON, as `get --json` prints it and the HTTP API returns it.
//!
//! The doc comments of the structs and their fields are copied to `docs/openapi.json`, so they are
//! written for users of the API.

use super::values::{body_values, to_text, type_name, value_to_json};
use crate::message::text::timestamp;
use crate::message::{BodyKind, Context, Envelope, Message, Retention};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Map, Value as Json};

/// A message. An optional field is omitted if it does not apply to the message.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = MessageFields))]
pub struct MessageJson<'a> {
    id: Option<String>,
    /// The body as text. Present only if the body is valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    body: Option<&'a str>,
    /// The body, encoded in Base64. Present only if the body is not valid UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    body_base64: Option<String>,
    /// The priority, from 0 to 9. Messages with a higher priority are delivered first.
    priority: u64,
    persistent: bool,
    correlation_id: Option<String>,
    /// The queue to send replies to, as QUEUE or QUEUE@AGENT.
    reply_to: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = HashMap<String, Value>))]
    properties: Map<String, Json>,
    /// How many times the message was delivered from this queue before, without being acknowledged.
    delivery_count: u32,
    /// Whether `delivery_count` is greater than 0.
    redelivered: bool,
    /// The partner agent that sent the message to this agent, or null if it did not arrive on a
    /// channel.
    received_from: Option<String>,
    /// How many channels the message has crossed.
    hops: u32,
    context: ContextJson,
    /// The type of each property, keyed by the property's name.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = HashMap<String, String>))]
    property_types: Map<String, Json>,
    body_kind: BodyKindJson,
    /// The decoded contents of the body, if `body_kind` is `map`, `stream` or `value`.
    #[serde(skip_serializing_if = "Json::is_null")]
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    values: Json,
    /// The topic that the message was published to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    topic: Option<String>,
    /// Whether this is a retained publication.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retained: bool,
    /// The topic to publish replies to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    reply_topic: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    message_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    content_type: Option<String>,
    /// IBM MQ's name for the format of the body, such as `MQSTR`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    charset: Option<String>,
    /// The id of the message group that the message belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    group: Option<String>,
    /// The message's sequence number within its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    sequence: Option<u64>,
    /// Whether this is the last message of its group.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    last_in_group: bool,
    /// For a report message, the IBM MQ feedback code that says what happened to the original
    /// message.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    feedback: Option<u32>,
    /// When the message expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    expiry: Option<String>,
    /// The earliest time at which a consumer can get the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    delivery_time: Option<String>,
    /// When the message was created, according to its producer. For the time that the agent
    /// recorded, see `context.put_time`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    created: Option<String>,
    /// The queue that the message is being sent to. Present only for a message on a transmission
    /// queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    destination: Option<Destination>,
    /// Whether the message is in doubt: sent, but not yet confirmed by the partner. Present only
    /// for a message on a transmission queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    in_doubt: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    dead_letter: Option<DeadLetterJson>,
}

/// The message's context: which user put the message, from which application, and when.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Context))]
pub struct ContextJson {
    user: Option<String>,
    /// The accounting token, in hexadecimal.
    accounting_token: Option<String>,
    identity_data: Option<String>,
    put_application_type: Option<String>,
    put_application: Option<String>,
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    put_time: Option<String>,
    origin_data: Option<String>,
}

/// A queue, as QUEUE or QUEUE@AGENT, or null if the message has no destination.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct Destination(Option<String>);

/// The kind of body: `bytes`, `text`, `empty`, `map`, `stream`, `object` or `value`. A kind that
/// this version of xmitq does not recognise is shown as a number.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = BodyKind))]
#[serde(untagged)]
enum BodyKindJson {
    Name(&'static str),
    Number(u32),
}

/// Why a message became a dead letter, and what its destination was.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = DeadLetter))]
struct DeadLetterJson {
    /// The reason code, such as `queue_full`.
    reason: String,
    /// An explanation of the reason, for people to read.
    detail: String,
    /// The queue that the message was addressed to.
    queue: Option<String>,
    /// The agent that the message was addressed to.
    manager: Option<String>,
    /// The channel that could not deliver the message, or null if no channel was involved.
    channel: Option<String>,
    /// When the message became a dead letter.
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    time: Option<String>,
    /// The names of the channel's message exits, if the message has not passed through them yet.
    exits: Vec<String>,
}

impl<'a> MessageJson<'a> {
    /// `in_doubt` is `None` unless the message is on a transmission queue. Only such a message
    /// shows its `destination`.
    pub fn new(message: &'a Message, in_doubt: Option<bool>) -> Self {
        let headers = message.content.headers();
        let envelope = &message.envelope;
        let body = message.content.body();
        let text = str::from_utf8(body).ok();
        let properties = headers.properties.iter();
        Self {
            id: to_text(&headers.id),
            body: text,
            body_base64: text.is_none().then(|| BASE64_STANDARD.encode(body)),
            priority: headers.priority.into(),
            persistent: headers.persistent,
            correlation_id: to_text(&headers.correlation_id),
            reply_to: to_text(&headers.reply_to),
            properties: properties
                .clone()
                .map(|(name, value)| (name.clone(), value_to_json(value)))
                .collect(),
            delivery_count: envelope.deliveries,
            redelivered: envelope.deliveries > 0,
            received_from: to_text(&envelope.received_from),
            hops: envelope.hops,
            context: ContextJson::from(&headers.context),
            property_types: properties
                .map(|(name, value)| (name.clone(), type_name(value).into()))
                .collect(),
            body_kind: headers.body_kind.into(),
            values: body_values(&message.content, &headers),
            topic: to_text(&headers.topic),
            retained: envelope.retention == Retention::Retained,
            reply_topic: to_text(&headers.reply_topic),
            message_type: headers.message_type,
            content_type: headers.content_type,
            format: headers.format,
            charset: headers.charset,
            group: to_text(&headers.group),
            sequence: headers.sequence,
            last_in_group: headers.last_in_group,
            feedback: (headers.feedback != 0).then_some(headers.feedback),
            expiry: envelope.expiry.map(timestamp),
            delivery_time: envelope.delivery_time.map(timestamp),
            created: headers.created.map(timestamp),
            destination: in_doubt.is_some().then(|| Destination(to_text(&envelope.destination))),
            in_doubt,
            dead_letter: dead_letter(envelope),
        }
    }
}

impl From<&Context> for ContextJson {
    fn from(context: &Context) -> Self {
        Self {
            user: context.user.clone(),
            accounting_token: context.accounting_token.as_ref().map(hex::encode),
            identity_data: context.identity_data.clone(),
            put_application_type: context.application_type.clone(),
            put_application: context.application.clone(),
            put_time: context.put_time.map(timestamp),
            origin_data: context.origin_data.clone(),
        }
    }
}

/// The name of each [`BodyKind`], in the order of their numbers.
pub const BODY_KINDS: [&str; 7] = ["bytes", "text", "empty", "map", "stream", "object", "value"];

impl From<BodyKind> for BodyKindJson {
    fn from(BodyKind(kind): BodyKind) -> Self {
        BODY_KINDS.get(kind as usize).map_or(Self::Number(kind), |name| Self::Name(name))
    }
}

fn dead_letter(envelope: &Envelope) -> Option<DeadLetterJson> {
    let dead = envelope.dead_letter.as_ref()?;
    let destination = envelope.destination.as_ref();
    Some(DeadLetterJson {
        reason: dead.why.reason.as_str().into(),
        detail: dead.why.detail.clone(),
        queue: destination.map(|address| address.queue.to_string()),
        manager: destination.and_then(|address| to_text(&address.manager)),
        channel: to_text(&dead.channel),
        time: dead.time.map(timestamp),
        exits: dead.exits.clone(),
    })
}
