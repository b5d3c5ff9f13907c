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

/// A message. An optional field is present only where it applies.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = MessageFields))]
pub struct MessageJson<'a> {
    id: Option<String>,
    /// The body, if it is UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    body: Option<&'a str>,
    /// The body, if it is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    body_base64: Option<String>,
    priority: u64,
    persistent: bool,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    #[cfg_attr(feature = "openapi", schema(value_type = HashMap<String, Value>))]
    properties: Map<String, Json>,
    /// How many earlier gets from this queue were not acknowledged.
    delivery_count: u32,
    redelivered: bool,
    /// The partner that the message came from at its last hop.
    received_from: Option<String>,
    /// How many channels the message has crossed.
    hops: u32,
    context: ContextJson,
    /// The type of each property, by name.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = HashMap<String, String>))]
    property_types: Map<String, Json>,
    body_kind: BodyKindJson,
    /// What a map, stream or value body holds.
    #[serde(skip_serializing_if = "Json::is_null")]
    #[cfg_attr(feature = "openapi", schema(value_type = Value))]
    values: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    topic: Option<String>,
    /// Whether this is a retained publication.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retained: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    group: Option<String>,
    /// The message's number within its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    sequence: Option<u64>,
    /// Whether the message ends its group.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    last_in_group: bool,
    /// In a report, IBM MQ's number for what happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    feedback: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    expiry: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    delivery_time: Option<String>,
    /// When the sender says that it made the message. The agent sets `put_time` in the context.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false, format = DateTime))]
    created: Option<String>,
    /// Where the message is going, if it is on a transmission queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    destination: Option<Destination>,
    /// Whether the message is in doubt, if it is on a transmission queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    in_doubt: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    dead_letter: Option<DeadLetterJson>,
}

/// Who put the message, and from where and when.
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

/// A queue, as QUEUE or QUEUE@MANAGER, or null if the message has no destination.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct Destination(Option<String>);

/// The name of the kind of body, or its number if this version has no name for it.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = BodyKind))]
#[serde(untagged)]
enum BodyKindJson {
    Name(&'static str),
    Number(u32),
}

/// Why a message became a dead letter, and where it was going.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = DeadLetter))]
struct DeadLetterJson {
    reason: String,
    detail: String,
    queue: Option<String>,
    manager: Option<String>,
    /// The channel that gave up on the message, if one did.
    channel: Option<String>,
    #[cfg_attr(feature = "openapi", schema(format = DateTime))]
    time: Option<String>,
    /// The channel's message exits, if the message has yet to go through them.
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

impl From<BodyKind> for BodyKindJson {
    fn from(BodyKind(kind): BodyKind) -> Self {
        let names = ["bytes", "text", "empty", "map", "stream", "object", "value"];
        names.get(kind as usize).map_or(Self::Number(kind), |name| Self::Name(name))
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
